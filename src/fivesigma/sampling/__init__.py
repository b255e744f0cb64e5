"""Ensembles, importance sampling, tallies and the threads that run them. It knows no statistic in particular."""

from .distribution import Audit, Distribution, Tail
from .ensemble import Ensemble, has_prior
from .enumeration import outcomes, sum_exactly
from .sampler import Sampler, ToyOptions
from .statistic import Scores, Statistic

__all__ = [
    "Audit",
    "Distribution",
    "Ensemble",
    "Sampler",
    "Scores",
    "Statistic",
    "Tail",
    "ToyOptions",
    "has_prior",
    "outcomes",
    "sum_exactly",
]

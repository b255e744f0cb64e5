"""Draws from the posterior by Hamiltonian Monte Carlo, with hundreds of chains in each batch of the engine."""

from .density import Density, StrengthPrior
from .geometry import Metric
from .run import CONVERGED, Posterior, PosteriorSample, sample_posterior, split_r_hat

__all__ = [
    "CONVERGED",
    "Density",
    "Metric",
    "Posterior",
    "PosteriorSample",
    "StrengthPrior",
    "sample_posterior",
    "split_r_hat",
]

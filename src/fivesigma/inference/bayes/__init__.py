"""Bayesian limits and intervals, with the nuisances integrated out or profiled."""

from .problem import BayesOptions
from .questions import bayes_interval, bayes_limit

__all__ = ["BayesOptions", "bayes_interval", "bayes_limit"]

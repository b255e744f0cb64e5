"""From a model to yields, likelihoods and batches of fits. All Numba code is in ``kernels``."""

from .covariance import Covariance, covariance
from .fitting import LOOSE, TIGHT, Fits, Fitter
from .hints import Hints
from .kernels.tables import FREE, GAUSSIAN, LOG_NORMAL, POISSON
from .likelihood import Bounds, Likelihood
from .poisson import draw_counts
from .search import Landscape, Minimum, find_minimum, restart

__all__ = [
    "FREE",
    "GAUSSIAN",
    "LOG_NORMAL",
    "LOOSE",
    "POISSON",
    "TIGHT",
    "Bounds",
    "Covariance",
    "Fits",
    "Fitter",
    "Hints",
    "Landscape",
    "Likelihood",
    "Minimum",
    "covariance",
    "draw_counts",
    "find_minimum",
    "restart",
]

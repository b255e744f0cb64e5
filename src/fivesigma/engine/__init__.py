"""From a model to yields, likelihoods and batches of fits. All Numba code is in ``kernels``."""

from .likelihood import Likelihood

__all__ = ["Likelihood"]

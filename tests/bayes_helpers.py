"""Posteriors of small models by direct integration, with none of the package's code."""

import numpy as np
from scipy import stats
from scipy.special import xlogy

import fivesigma as fs


def counting(n, signal, background, nuisances=None):
    """One channel. A sample is its yields, or the keywords of ``sample``."""
    signal, background = (s if isinstance(s, dict) else {"yields": s} for s in (signal, background))
    samples = {"s": fs.sample(signal=True, **signal), "b": fs.sample(**background)}
    return fs.build(c=fs.channel(n, samples), nuisances=nuisances)


def normal_nodes(centre=0.0, size=801, low=-7.0, high=7.0):
    edges = np.linspace(low, high, size + 1)
    theta = (edges[1:] + edges[:-1]) / 2
    return theta, stats.norm.pdf(theta, centre)


def marginal(mu, n, signal, background, weights):
    """The marginal likelihood at each ``mu``, for yields as ``[node, bin]``. Nodes with a negative total are cut."""
    signal, background = (np.reshape(y, (np.size(y) // len(n), len(n))) for y in (signal, background))
    means = mu[:, None, None] * signal + background
    logarithm = (xlogy(n, np.maximum(means, 1e-300)) - means).sum(axis=2)
    logarithm[(means < 0).any(axis=2)] = -np.inf
    return np.exp(logarithm - logarithm.max()) @ weights


def quantile(mu, density, level=0.95):
    below = np.append(0, np.cumsum((density[1:] + density[:-1]) * np.diff(mu)))
    return np.interp(np.multiply(level, below[-1]), below, mu)


def assert_agrees(value, error, exact, sigmas=4):
    """Within the stated error, and the quadrature's own."""
    assert np.all(np.abs(np.subtract(value, exact)) <= sigmas * np.asarray(error) + 3e-4 * np.abs(exact)), (
        value,
        exact,
    )

"""Poisson counts by table look-up, which is several times quicker than NumPy where the means do not change."""

import functools

import numpy as np
from scipy.special import gammaln, xlogy

from ..arrays import Floats
from .kernels.lookup import invert

FEWEST_DRAWS = 100_000
"""A smaller batch is not worth a table."""
MOST_ENTRIES = 300_000
PARTS = 256


def draw_counts(rng: np.random.Generator, means: Floats, size: int) -> Floats:
    """``size`` rows of counts, for one row of means or for a row each."""
    width = means.shape[-1]
    if means.size == width and size * width >= FEWEST_DRAWS and (table := _tabulate(means.tobytes())):
        counts = rng.random((size, width))
        invert(counts, *table)
        return counts
    return rng.poisson(means, (size, width)).astype(float)


@functools.lru_cache(maxsize=8)
def _tabulate(packed_means: bytes) -> tuple[np.ndarray, ...] | None:
    """Each distribution out to where less is left than a uniform number can resolve; ``None`` if that is too much."""
    means = np.frombuffer(packed_means)
    lows, highs = np.floor(np.maximum(means - 9 * np.sqrt(means), 0)), np.ceil(means + 9 * np.sqrt(means) + 25)
    if np.sum(highs - lows) > MOST_ENTRIES or len(means) * PARTS > 3 * MOST_ENTRIES or means.max() > 1e5:
        return None
    firsts, stretches, guides = np.append(0, np.cumsum(highs - lows)[:-1]), [], []
    for mean, low, high, first in zip(means, lows, highs, firsts, strict=True):
        counts = np.arange(low, high)
        cumulative = np.cumsum(np.exp(xlogy(counts, mean) - mean - gammaln(counts + 1)))
        stretches.append(cumulative / cumulative[-1])
        guides.append(first + np.searchsorted(stretches[-1], np.arange(PARTS) / PARTS, side="right"))
    return np.concatenate(stretches), np.array(guides, np.int32), lows - firsts

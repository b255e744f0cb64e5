"""A posterior of one variable as cells with their probabilities, and the limits and intervals that it gives."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...arrays import Floats


class Tabulated(NamedTuple):
    """The probability of each cell between ``edges``, and the density there, which may be a smoothed one."""

    edges: Floats
    masses: Floats
    density: Floats

    @property
    def centres(self) -> Floats:
        return (self.edges[1:] + self.edges[:-1]) / 2

    @property
    def cumulative(self) -> Floats:
        return np.append(0, np.cumsum(self.masses)) / self.masses.sum()

    @property
    def mode(self) -> float:
        peak = int(self.density.argmax())
        return float(
            self.edges[0] if peak == 0 else self.edges[-1] if peak == len(self.masses) - 1 else self.centres[peak]
        )

    def quantile(self, probability: ArrayLike) -> Floats:
        filled = np.flatnonzero(self.masses)
        span = slice(filled[0], filled[-1] + 2)
        return np.asarray(np.interp(np.asarray(probability, float), self.cumulative[span], self.edges[span]))

    def central(self, cl: float) -> Floats:
        """The interval that leaves out the same probability on each side."""
        return self.quantile([(1 - cl) / 2, (1 + cl) / 2])

    def shortest(self, cl: float) -> Floats:
        """The shortest interval. It is found from the density at its ends, which is less noisy than its length."""
        below = np.linspace(0, 1 - cl, 4001)
        middle = (below[1:] + below[:-1]) / 2
        low, high = (np.interp(self.quantile(middle + p), self.centres, self.density) for p in (0, cl))
        floor = 1e-6 * max(low.max(), high.max())
        growth = np.cumsum(1 / np.maximum(high, floor) - 1 / np.maximum(low, floor))
        return self.quantile(below[np.append(0, growth).argmin()] + np.array([0, cl]))

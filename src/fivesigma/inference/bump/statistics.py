"""An ordering as a statistic for the sampler, where the likelihood ratio at every location has a closed form."""

from collections.abc import Callable, Iterator

import numpy as np

from ...arrays import Floats, Ints
from ...sampling import Scores, Statistic
from .linear import Directions
from .orderings import Ordering

CACHED_NUMBERS = 40_000


def chunks(toys: int, signals: int) -> Iterator[slice]:
    """Runs of toys whose curves fit in the processor's cache."""
    size = max(16, CACHED_NUMBERS // signals)
    return (slice(first, first + size) for first in range(0, toys, size))


class CurveStatistic(Statistic):
    """An ordering of the likelihood ratios of many signals."""

    ordering: Ordering

    def straighten(self, values: Floats) -> Floats:
        return np.sqrt(np.maximum(values, 0))

    def estimate(self, data: Floats) -> Floats:
        """Rough values, found quickly."""
        return self(data).values

    def slopes(self, q: Floats) -> Floats:
        """The derivative of the straightened statistic by each q."""
        return self.ordering.slopes(q) / (2 * self.straighten(self.ordering(q))[:, None] + 1e-9)


class ClosedForm(CurveStatistic):
    """``curves`` gives the rows of q for data sets, which rise along ``directions`` from the data set ``centre``."""

    def __init__(
        self, ordering: Ordering, curves: Callable[[Floats], Floats], directions: Directions, centre: Floats
    ) -> None:
        self.ordering, self.curves, self.directions, self.centre = ordering, curves, directions, centre

    def __call__(self, data: Floats) -> Scores:
        return ClosedFormScores(self, data)


class ClosedFormScores(Scores):
    """Their rounding errors are left to the threshold."""

    def __init__(self, statistic: ClosedForm, data: Floats) -> None:
        self.statistic, self.data = statistic, data
        parts = chunks(len(data), len(statistic.ordering.weights))
        self.values = np.concatenate([statistic.ordering(statistic.curves(data[rows])) for rows in parts])
        self.errors, self.failed = np.zeros(len(data)), np.zeros(len(data), bool)

    def gradient(self, rows: Ints) -> Floats:
        statistic, data = self.statistic, self.data[rows]
        q, gradients = statistic.curves(data), statistic.directions.gradients
        return 2 * statistic.slopes(q) * np.copysign(np.sqrt(q), (data - statistic.centre) @ gradients.T) @ gradients

"""The small, mergeable summary of a block of toys."""

from typing import NamedTuple

import numpy as np

from ..arrays import Bools, Floats, Ints


class Tally(NamedTuple):
    """A weighted histogram of a statistic. Bin ``i`` starts at edge ``i - 1``; the first and last are open.

    Sums are kept as logarithms, since the squared weights of a deep tail would underflow. ``draws`` is as in ``Toys``.
    """

    counts: Ints
    log_weight: Floats
    log_square: Floats
    log_largest: Floats
    log_failed: Floats
    failed: int
    draws: Ints

    @classmethod
    def of(cls, edges: Floats, values: Floats, log_weights: Floats, failed: Bools, draws: Ints) -> "Tally":
        """Tally a batch of toys."""
        bins, size = np.searchsorted(edges, values, side="right"), len(edges) + 1
        largest = np.full(size, -np.inf)
        np.maximum.at(largest, bins, log_weights)
        weights = np.exp(log_weights - largest[bins])
        with np.errstate(divide="ignore"):
            weight, square, lost = (np.log(np.bincount(bins, w, size)) for w in (weights, weights**2, weights * failed))
        counts = np.bincount(bins, minlength=size)
        return cls(counts, weight + largest, square + 2 * largest, largest, lost + largest, int(failed.sum()), draws)

    @property
    def toys(self) -> int:
        return int(self.counts.sum())

    def merge(self, other: "Tally") -> "Tally":
        """Both tallies as one. Rounding depends on the order, so blocks are always merged in theirs."""
        return Tally(
            self.counts + other.counts,
            np.logaddexp(self.log_weight, other.log_weight),
            np.logaddexp(self.log_square, other.log_square),
            np.maximum(self.log_largest, other.log_largest),
            np.logaddexp(self.log_failed, other.log_failed),
            self.failed + other.failed,
            self.draws + other.draws,
        )

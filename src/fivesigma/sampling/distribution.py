"""A statistic's distribution, as read from a tally: tail probabilities with their errors, and quantiles."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri_exp

from ..arrays import Floats
from .tally import Tally


class Tail(NamedTuple):
    """The probability of a value at least as large as some threshold.

    ``toys`` of them reached it. ``largest`` is the share of the heaviest one, and ``failed`` is how far toys with
    failed fits could move the probability, relative to it. ``shared_error`` is the part of the relative error
    that more toys would not lessen.
    """

    log_p: float
    relative_error: float = 0.0
    toys: int = 0
    largest: float = 0.0
    failed: float = 0.0
    shared_error: float = 0.0

    @property
    def p(self) -> float:
        return math.exp(self.log_p)

    @property
    def error(self) -> float:
        return self.p * self.relative_error

    @property
    def z(self) -> float:
        """The one-sided significance."""
        return -float(ndtri_exp(self.log_p))

    @property
    def z_error(self) -> float:
        return self.relative_error / relative_error_per_sigma(self.log_p) if -math.inf < self.log_p < 0 else 0.0


def relative_error_per_sigma(log_p: float) -> float:
    """The relative change of a tail probability for a unit change of its significance."""
    return math.exp(-(float(ndtri_exp(log_p)) ** 2) / 2 - log_p) / math.sqrt(2 * math.pi)


class Audit(NamedTuple):
    """The further ``starts`` that the fits of toys got, and the share of the tail that yet more still overturned.

    Past the first ``for_all``, only toys within ``reach`` of the threshold go on. An ``idle`` audit is one in
    which no start moved anything.
    """

    starts: int = 0
    overturned: float = 0.0
    reach: float = math.inf
    idle: bool = False
    for_all: int = 0


NO_AUDIT = Audit()


class Grid(NamedTuple):
    """The edges of a tally. ``atoms`` are the lower edges of narrow bins that each hold one repeating value."""

    edges: Floats
    atoms: Floats


def grid_for(values: Floats, errors: Floats, thresholds: Floats, most: int | None = 600) -> Grid:
    """Edges at the thresholds, around each value that repeats, and at up to ``most`` quantiles of the values.

    With ``most=None`` every value is taken to repeat.
    """
    order = np.argsort(values)
    values, errors = values[order], 3 * errors[order] + 1e-300
    firsts = np.flatnonzero(np.append(True, np.diff(values) > errors[1:] + errors[:-1]))
    low, high = np.minimum.reduceat(values - errors, firsts), np.maximum.reduceat(values + errors, firsts)
    if most is None:
        return Grid(np.unique(np.concatenate([low, high, thresholds])), low)
    sizes = np.diff(firsts, append=len(values))
    single = (sizes > 2) & (high - low < 1e-6 * (1 + np.abs(low)))
    atoms = np.flatnonzero(single)[np.argsort(-sizes[single])[:most]]
    spaced = values[np.linspace(0, len(values) - 1, most).astype(int)]
    spaced = spaced[~np.isin(np.searchsorted(low, spaced, side="right") - 1, atoms)]
    return Grid(np.unique(np.concatenate([low[atoms], high[atoms], spaced, thresholds])), low[atoms])


@dataclass(frozen=True, eq=False)
class Distribution:
    """A tally with its grid. An ``exact`` one holds the probabilities of all outcomes, not the weights of toys.

    Failed fits count against a tail from ``window`` upward: toys below that lie too far from the threshold to reach it.
    """

    grid: Grid
    tally: Tally
    exact: bool = False
    weighted: bool = False
    audit: Audit = NO_AUDIT
    window: float = -math.inf
    shared_error: float = 0.0

    @property
    def toys(self) -> int:
        return 0 if self.exact else self.tally.toys

    @cached_property
    def log_tails(self) -> Floats:
        """The logarithm of the probability at or above each edge."""
        return self._log_sums[0][1:] + self._log_norm

    def tail(self, threshold: float) -> Tail:
        """The tail from a threshold: as counted if that is an edge, and interpolated if it lies between two."""
        edges, (weight, square, largest, failed) = self.grid.edges, self._log_sums
        i = int(np.searchsorted(edges, threshold, side="right"))
        total, reached = float(weight[i]), int(self.tally.counts[i:].sum())
        if reached == self.tally.toys and (i == 0 or edges[i - 1] == threshold):
            return Tail(0.0, toys=0 if self.exact else reached)
        if total == -math.inf:
            return Tail(total)
        log_p = total + self._log_norm
        if 0 < i < len(edges) and threshold > edges[i - 1]:
            share = math.exp(self.tally.log_weight[i] - total)
            log_p += math.log1p(-share * min((threshold - edges[i - 1]) / (edges[i] - edges[i - 1]), 1 - 1e-12))
        lost = math.exp(min(failed[np.searchsorted(edges, min(self.window, threshold), side="right")] - total, 700))
        if self.exact:
            return Tail(min(log_p, 0), failed=lost)
        variance = max(math.exp(square[i] - 2 * total) - 1 / self.tally.toys, 0) + self._acceptance[1]
        error, heaviest = math.sqrt(variance + self.shared_error**2), math.exp(largest[i] - total)
        return Tail(min(log_p, 0), error, reached, heaviest, lost, self.shared_error)

    def threshold_for(self, p: float) -> float:
        """The largest value whose tail holds at least ``p``, as a threshold that includes its ties."""
        edges, tails = self.grid.edges, np.exp(self.log_tails)
        i = max(int(np.count_nonzero(tails >= p * (1 - 1e-12))) - 1, 0)
        if i + 1 == len(edges) or tails[i] < p or self._in_atom(edges[i]):
            return float(edges[i])
        return float(edges[i] + (edges[i + 1] - edges[i]) * (tails[i] - p) / (tails[i] - tails[i + 1]))

    def tie(self, threshold: float) -> float:
        """The probability of the value that a threshold includes, if that value repeats."""
        edges = self.grid.edges
        if not self._in_atom(threshold):
            return 0.0
        above = edges[np.searchsorted(edges[:-1], threshold + 1e-6 * (1 + abs(threshold)))]
        return self.tail(threshold).p - self.tail(above).p

    def _in_atom(self, edge: float) -> bool:
        return bool(np.any(np.abs(self.grid.atoms - edge) <= 1e-6 * abs(edge) + 1e-9))

    @cached_property
    def _log_sums(self) -> tuple[Floats, ...]:
        tally, add = self.tally, np.logaddexp
        columns = (
            (add, tally.log_weight),
            (add, tally.log_square),
            (np.maximum, tally.log_largest),
            (add, tally.log_failed),
        )
        return tuple(operation.accumulate(column[::-1])[::-1] for operation, column in columns)

    @cached_property
    def _log_norm(self) -> float:
        return 0.0 if self.exact else self._acceptance[0] - math.log(self.tally.toys)

    @cached_property
    def _acceptance(self) -> tuple[float, float]:
        """The logarithm of the proposal's chance of acceptance over the ensemble's, and its variance."""
        tried, accepted, plain_tried, _ = map(int, self.tally.draws)
        if not tried:
            return 0.0, 0.0
        return math.log(plain_tried / tried), (2 - accepted / tried - accepted / plain_tried) / accepted

"""A sideband: a second Poisson count m, whose mean is tau times the background."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from ..arrays import Floats, Ints
from . import poisson
from .measurement import MARGIN, Measurement, Region, log_poisson_mean
from .priors import Prior, gamma
from .search import crossing, maximum
from .sums import log_sum, peak_range

STEPS_PER_ROOT = 4
"""Grid points per unit in the root of a Poisson mean: two per standard deviation."""

RUN, SLOW_TERMS = 64, 1000
"""Where terms change only over a thousand counts, each run of 64 is one term, at the mean of its edges."""

TEETH_AT_EACH_END = 30
FAINTEST_RESONANCE, FINEST_FRACTION = 1e-5, 6

UNDERFLOW_SIGMAS = 40
"""Beyond this p underflows, and a coarse search gives its logarithm well enough."""


class Sideband(Measurement):
    """``scale`` is tau. Sums run over the *coarse* count, which has the smaller mean; the other is *fine*."""

    def estimate(self, aux: Floats) -> Floats:
        return aux / self.scale

    def null_fit(self, n: Floats, aux: Floats) -> Floats:
        return (n + aux) / (1 + self.scale)

    def signed_root(self, n: Floats, aux: Floats) -> Floats:
        fit = self.null_fit(n, aux)
        statistic = 2 * (poisson.half_deviance(n, fit) + poisson.half_deviance(aux, self.scale * fit))
        excess = n * self.scale - aux
        return np.sign(excess) * (np.abs(excess) > 1e-15 * aux) * np.sqrt(statistic)

    def prior(self, aux: Floats) -> Prior:
        return gamma((aux + 1) / self.scale, np.sqrt(aux + 1) / self.scale)

    def interval(self, aux: Floats, z: float) -> tuple[Floats, Floats]:
        level = np.full(aux.size, z)
        return poisson.mean_with_tail(aux, level) / self.scale, poisson.mean_with_tail(aux + 1, -level) / self.scale

    def log_probability(self, region: Region, rows: Ints, background: Floats, signal: float = 0.0) -> Floats:
        tau = self.scale[rows]
        over_n = tau >= 1
        means = background + signal, tau * background
        coarse_mean, fine_mean = np.where(over_n, *means), np.where(over_n, *means[::-1])
        slow = coarse_mean > SLOW_TERMS * np.sqrt(fine_mean) * np.maximum(np.abs(region.z[rows]), 1)
        run = RUN if slow.all() else 1
        edges = _Staircase(self, region, run)

        def log_term(at: Ints, index: Floats) -> Floats:
            step, mean, below = edges(rows[at], index), fine_mean[at], over_n[at]
            log_share = np.where(below, 0.0, -np.inf)  # What an edge at infinity leaves.
            for side, tail, shift in ((below, poisson.log_at_most, 1), (~below, poisson.log_at_least, 0)):
                chosen = side & np.isfinite(step)
                if chosen.any():
                    log_share[chosen] = tail(step[chosen] - shift, mean[chosen])
            return poisson.log_mass(run * index + (run - 1) / 2, coarse_mean[at]) + log_share + np.log(run)

        counts = poisson.likely_counts(coarse_mean, np.hypot(region.reach[rows], MARGIN))
        low, high = peak_range(log_term, *(end // run for end in counts), whole=True)
        edges.tabulate(rows, low, high)
        return log_sum(log_term, low, high, smooth=np.zeros(rows.size, bool))[0]

    def log_mean_statistic(self, n: Floats, background: Floats) -> Floats:
        return log_poisson_mean(
            lambda rows, m: np.log(self[rows].signed_root(n[rows], m) ** 2), self.scale * background
        )

    def search_grid(self, region: Region, low: Floats, high: Floats) -> tuple[Ints, Floats]:
        return _ragged([self._grid(region, row, low[row], high[row]) for row in range(low.size)])

    def supremum(self, z: Floats) -> tuple[Floats, Floats]:
        region = self.ratio_region(z)

        def highest(rows: Ints, grids: list[Floats]) -> tuple[Floats, Floats]:
            return maximum(lambda at, background: self.log_probability(region, rows[at], background), *_ragged(grids))

        log_p, place = highest(np.arange(z.size), [self._first_peaks(region, row) for row in range(z.size)])
        for row, tau in enumerate(self.scale):
            for grid in _resonances(z[row], tau, to_beat=log_p[row] - special.log_ndtr(-z[row])):
                (height,), (background,) = highest(np.array([row]), [grid])
                if height > log_p[row]:
                    log_p[row], place[row] = height, background
        return log_p, place

    def _first_peaks(self, region: Region, row: int) -> Floats:
        """Peaks shrink as counts grow, so the grid covers the first ones after the region's corner at m = 0."""
        z, tau = region.z[row], self.scale[row]
        coarse = min(tau, 1)
        corner = np.sqrt(coarse * max(z**2 / (2 * np.log1p(tau)), 1) / (1 + tau))
        grid = self._grid(region, row, max(corner - 3, 0) ** 2 / coarse, (corner + 6) ** 2 / coarse)
        # A slight excess is less than one event until counts reach 1 / z**2, and the first peak may wait for that.
        late = min(4 / z**2, 2e9) / coarse
        if late > grid[-1] and 0.05 < tau < 20:
            grid = np.append(grid, np.geomspace(grid[-1], late, int(10 * np.log(late / grid[-1])) + 2)[1:])
        return grid

    def _grid(self, region: Region, row: int, low: float, high: float) -> Floats:
        """Backgrounds two to a standard deviation of the fine count; if those are many, only near the outer teeth."""
        tau = self.scale[row]
        coarse, fine = min(tau, 1), max(tau, 1)
        start, stop = STEPS_PER_ROOT * np.sqrt(fine * np.array([low, high]))
        steps = np.linspace(start, stop, 25)
        teeth_run_together = coarse * low > 4 * fine / coarse
        representable = region.z[row] < UNDERFLOW_SIGMAS
        if representable and (stop - start < 400 or teeth_run_together):
            steps = np.linspace(start, stop, max(int(stop - start) + 2, 25))
        elif representable:
            first, last = poisson.likely_counts(coarse * np.array([low, high]), region.z[row] + 1)
            counts = np.arange(first[0], min(last[1], first[0] + 1e5) + 1)
            fine_counts = _Staircase(self, region)(np.full(counts.size, row), counts)
            teeth = STEPS_PER_ROOT * np.sqrt(fine * (counts + fine_counts) / (1 + tau))
            teeth = teeth[(fine_counts > 0) & (teeth > start - 4) & (teeth < stop + 16)]
            outer = np.concatenate([teeth[:TEETH_AT_EACH_END], teeth[-TEETH_AT_EACH_END:]])
            near = (np.round(outer)[:, None] + np.arange(-14, 15)).ravel()
            steps = np.union1d(steps, near[(near > start) & (near < stop)])
        return (steps / STEPS_PER_ROOT) ** 2 / fine


class _Staircase:
    """A region's edge: for each coarse count, the first m outside (tau >= 1) or the first n inside (tau < 1).

    With a ``run``, it is the mean edge of each run of so many coarse counts, by the run's index.
    """

    def __init__(self, sideband: Sideband, region: Region, run: int = 1) -> None:
        self.tau, self.region, self.run = sideband.scale, region, run
        self.table: tuple[Floats, Floats] | None = None

    def __call__(self, rows: Ints, coarse: Floats) -> Floats:
        if self.table:
            offsets, steps = self.table
            return steps[(offsets[rows] + coarse).astype(np.int64)]
        _, first, back = np.unique(rows << 42 | coarse.astype(np.int64), return_index=True, return_inverse=True)
        return self._search(rows[first], coarse[first])[back]

    def tabulate(self, rows: Ints, low: Floats, high: Floats) -> None:
        """Solve once for all these ranges of coarse counts, if they overlap enough to make that worthwhile."""
        start, stop = np.full(self.tau.size, np.inf), np.full(self.tau.size, -np.inf)
        np.minimum.at(start, rows, low)
        np.maximum.at(stop, rows, high)
        length = np.maximum(stop - start + 1, 0).astype(np.int64)
        if length.sum() < (high - low).sum():
            offsets = np.cumsum(length) - length - start
            owner = np.repeat(np.arange(length.size), length)
            self.table = offsets, self._search(owner, np.arange(owner.size) - offsets[owner])

    def _search(self, rows: Ints, coarse: Floats) -> Floats:
        rows, coarse = np.repeat(rows, self.run), (self.run * coarse[:, None] + np.arange(self.run)).ravel()
        tau = self.tau[rows]
        over_n = tau >= 1

        def passed(at: Ints, fine: Floats) -> Floats:
            n, m = np.where(over_n[at], coarse[at], fine), np.where(over_n[at], fine, coarse[at])
            depth = self.region.depth(rows[at], n, m)
            return np.where(over_n[at], -depth - 1e-300, depth)

        # The roots of Poisson counts have a variance of 1/4, which places the edge nearly.
        gap = self.region.z[rows] / 2 * np.sqrt(1 + 1 / tau)
        guess = np.where(over_n, tau * np.maximum(np.sqrt(coarse) - gap, 0) ** 2, (np.sqrt(coarse / tau) + gap) ** 2)
        slope = 1 / np.sqrt((guess + 1) * (1 + np.maximum(tau, 1 / tau)))
        steps = crossing(passed, guess, slope, np.zeros(rows.size), np.full(rows.size, 1e25))
        return np.asarray(steps.reshape(-1, self.run).mean(axis=1))


def _resonances(z: float, tau: float, to_beat: float) -> Iterator[Floats]:
    """Grids about the later peaks that might exceed the tail's limit by the fraction ``to_beat``.

    The edge's slope dm/dn rises towards tau. While it passes a simple fraction, the edge runs along a line of outcomes
    and takes them all in at once. That gain falls with the denominator, and the skewness of n, which grows with
    tau - 1, soon outweighs it.
    """
    for slope in {np.floor(parts * tau) / parts for parts in range(1, FINEST_FRACTION + 1) if 0 < tau - 1 < 5 / parts}:
        gap = tau - slope
        if gap > FAINTEST_RESONANCE and gap * (1 + 1 / z) / (tau * (tau + 1)) > to_beat:
            centre = z * np.sqrt(tau * (tau + 1)) / (2 * gap)
            width = min(0.4 / gap, 8 / np.sqrt(gap))
            if centre < 1e4:
                yield np.linspace(max(centre - width, 0), centre + width / 2, 120) ** 2


def _ragged(grids: list[Floats]) -> tuple[Ints, Floats]:
    return np.repeat(np.arange(len(grids)), [grid.size for grid in grids]), np.concatenate(grids)

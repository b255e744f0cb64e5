"""A Gaussian measurement of the background, of known width. Its outcome x may be negative; the background may not."""

from dataclasses import replace

import numpy as np
from scipy import special

from ..arrays import Bools, Floats, Ints
from . import poisson
from .measurement import MARGIN, Measurement, Region
from .priors import Prior, truncated_gaussian
from .search import RowFunction, crossing, maximum, spaced
from .sums import log_integral, log_sum, significant_range

SMOOTH_SIGMA = 0.5
"""From this width on, the tail of the likelihood ratio stays below its limit at infinite background."""

TEETH = np.unique(np.round(np.concatenate([np.arange(1, 16), np.geomspace(16, 1e9, 20)])))
"""The counts whose peaks are looked at first, in the search for a supremum."""


class Gaussian(Measurement):
    """``scale`` is the measurement's standard deviation."""

    def estimate(self, aux: Floats) -> Floats:
        return np.maximum(aux, 0)

    def null_fit(self, n: Floats, aux: Floats) -> Floats:
        variance = self.scale**2
        half = (aux - variance) / 2
        root = np.sqrt(half * half + n * variance)
        fit = np.where(half >= 0, half + root, n * variance / (root - half))
        # Where x is barely pulled, add the pull to it, so that rounding cannot outweigh a tiny sigma.
        return np.where(variance * (n + fit) < 1e-3 * fit * aux, aux + variance * (n - fit) / fit, fit)

    def signed_root(self, n: Floats, aux: Floats) -> Floats:
        sigma, fit = self.scale, self.null_fit(n, aux)
        pull = np.where(sigma**2 < fit, sigma * (n - fit) / fit, (fit - aux) / sigma)
        penalty = np.where(aux < 0, fit * (fit - 2 * aux) / sigma**2, pull * pull)
        return np.sign(n - aux) * np.sqrt(2 * poisson.half_deviance(n, fit) + penalty)

    def prior(self, aux: Floats) -> Prior:
        return truncated_gaussian(aux, self.scale)

    def interval(self, aux: Floats, z: float) -> tuple[Floats, Floats]:
        return np.maximum(aux - z * self.scale, 0), np.maximum(aux + z * self.scale, 0)

    def ratio_region(self, z: Floats) -> Region:
        return replace(super().ratio_region(z), edge=lambda rows, n: _ratio_edge(n, z[rows], self.scale[rows]))

    def observed_ratio_region(self, n: Floats, aux: Floats) -> Region:
        region = super().observed_ratio_region(n, aux)
        return self._through(region, lambda rows, k: _ratio_edge(k, region.z[rows], self.scale[rows]), n, aux)

    def plug_in_region(self, n: Floats, aux: Floats) -> Region:
        level = self.plug_in_sigmas(n, aux)

        def edge(rows: Ints, count: Floats) -> Floats:
            fit = poisson.mean_with_tail(count, level[rows])
            return np.where(fit > 0, fit - self.scale[rows] ** 2 * (count - fit) / fit, -np.inf)

        return self._through(super().plug_in_region(n, aux), edge, n, aux)

    def _through(self, region: Region, edge: RowFunction, n: Floats, aux: Floats) -> Region:
        """The region with an edge that meets the observation exactly, however small sigma is beside the rounding."""
        return replace(
            region,
            reach=np.hypot(region.reach, np.minimum(aux, 0) / self.scale),
            edge=lambda rows, count: np.where(count == n[rows], aux[rows], edge(rows, count)),
        )

    def log_probability(self, region: Region, rows: Ints, background: Floats, signal: float = 0.0) -> Floats:
        sigma, mean, reach = self.scale[rows], background + signal, np.hypot(region.reach[rows], MARGIN)

        def edge(at: Ints, n: Floats) -> Floats:
            if region.edge:
                return region.edge(rows[at], n)
            return _find_edge(region, rows[at], n, sigma[at], background[at], reach[at])

        def log_share(at: Ints, n: Floats) -> Floats:
            return special.log_ndtr((edge(at, n) - background[at]) / sigma[at])

        def scout(at: Ints, n: Floats) -> tuple[Floats, Bools]:
            share = log_share(at, n)
            return poisson.log_mass(n, mean[at]) + share, share > -1e-10

        low, high = significant_range(scout, *poisson.likely_counts(mean, reach), whole=True)
        # The statistic has a kink at x = 0, which a Gauss rule would feel unless the counts are in the millions.
        every = np.arange(rows.size)
        smooth = high > 1e6
        unsure = every[~smooth & (high - low > 50)]
        smooth[unsure] = (low[unsure] > 0) & ((edge(unsure, low[unsure]) > 0) | (edge(unsure, high[unsure]) < 0))
        inside, beyond = log_sum(lambda at, n: scout(at, n)[0], low, high, smooth)
        # Further counts are either wholly in the region or negligible.
        return np.logaddexp(inside, poisson.log_at_least(beyond, mean) + log_share(every, beyond))

    def log_mean_statistic(self, n: Floats, background: Floats) -> Floats:
        def log_integrand(rows: Ints, pull: Floats) -> Floats:
            root = self[rows].signed_root(n[rows], background[rows] + self.scale[rows] * pull)
            return np.log(root * root) - pull * pull / 2 - poisson.LOG_ROOT_TWO_PI

        end = np.full(n.size, MARGIN)
        kinks = -background / self.scale, np.where(n > 0, end, self.scale - background / self.scale)
        return log_integral(log_integrand, np.clip(np.column_stack([-end, *kinks, end]), -MARGIN, MARGIN))

    def search_grid(self, region: Region, low: Floats, high: Floats) -> tuple[Ints, Floats]:
        points = max(int(2 * np.max((high - low) / self.scale)) + 1, 25)
        return np.repeat(np.arange(low.size), points), spaced(low, high, points).ravel()

    def supremum(self, z: Floats) -> tuple[Floats, Floats]:
        log_p, place = np.full(z.size, -np.inf), np.full(z.size, np.inf)
        for row in np.flatnonzero(self.scale < SMOOTH_SIGMA):
            log_p[row], place[row] = _highest_tooth(z[row], self.scale[row])
        return log_p, place


def _highest_tooth(z: float, sigma: float) -> tuple[float, float]:
    """The top of the saw-tooth that the tail traces as the background grows, and where it is.

    Each count n makes one tooth: the tail rises until the background passes the region's edge at n, and then loses
    P(N = n). The tops lie on a smooth curve with one peak, so a sparse ladder of counts is refined around its best.
    """
    measurement = Gaussian(np.array([sigma]))
    region = measurement.ratio_region(np.array([z]))

    def log_tail(_: Ints, background: Floats) -> Floats:
        return measurement.log_probability(region, np.zeros(background.size, np.int64), background)

    counts = TEETH
    while True:
        edge, previous = (_ratio_edge(k, np.array(z), np.array(sigma)) for k in (counts, counts - 1))
        edge = np.maximum(edge, sigma)
        start = np.maximum(edge - np.maximum(8 * sigma, 1e-13 * edge), np.clip(previous, 0, edge - sigma))
        grid = spaced(start, edge + np.minimum(sigma, (edge - start) / 8), 7)
        tops, places = maximum(log_tail, np.repeat(np.arange(counts.size), 7), grid.ravel())
        best = int(tops.argmax())
        low, high = counts[max(best - 1, 0)], counts[min(best + 1, counts.size - 1)]
        only_nears_limit = counts[best] == TEETH[-1]
        if high - low <= max(2, 1e-3 * low) or only_nears_limit:
            return tops[best], places[best]
        counts = np.unique(np.round(np.append(np.geomspace(low, high, 16), counts[best])))


def _ratio_edge(n: Floats, z: Floats, sigma: Floats) -> Floats:
    """The x at which the signed root is z, by Newton's method in u = ln(n / null fit).

    The statistic is convex in u while x > 0 and concave after, so from these starts no step overshoots.
    """
    empty, n = n <= 0, np.maximum(n, 1)
    q, variance = z * z, sigma * sigma
    at_zero = np.log1p(2 * n / variance / (1 + np.sqrt(1 + 4 * n / variance)))
    negative = q > 2 * n * at_zero - (n * np.exp(-at_zero)) ** 2 / variance
    share = q / (2 * n)
    from_above = np.minimum(np.minimum(at_zero, np.log1p(z / sigma)), (share + np.sqrt(share * (share + 8))) / 2)
    u = np.where(negative, np.maximum(at_zero, share), from_above)
    for _ in range(60):
        drop, rise = np.expm1(-u), np.expm1(u)
        penalty = (n * np.exp(-u)) ** 2 / variance
        value = np.where(negative, 2 * n * u - penalty, 2 * n * (u + drop) + variance * rise * rise)
        slope = 2 * np.where(negative, n + penalty, variance * rise * (1 + rise) - n * drop)
        step = (value - q) / slope
        u = u - step
        if not (np.abs(step) > 1e-6 * np.minimum(u, 1)).any():
            break
    return np.where(empty, -np.inf, n * np.exp(-u) - variance * np.expm1(u))


def _find_edge(region: Region, rows: Ints, n: Floats, sigma: Floats, background: Floats, reach: Floats) -> Floats:
    """The highest x inside the region, searched for as far as the measurement can stray from the background."""
    spread = np.sqrt(n + sigma**2)
    lowest = background - reach * sigma
    edge = crossing(
        lambda at, x: -region.depth(rows[at], n[at], x),
        guess=_ratio_edge(n, np.maximum(region.z[rows], 0.1), sigma),
        slope=1 / spread,
        low=lowest,
        high=background + MARGIN * sigma,
        tolerance=1e-7 * min(float(np.min(sigma / spread, initial=1)) * 10, 1),
    )
    return np.where(edge <= lowest, -np.inf, edge)

"""Limits from the large-sample formulae."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from ...arrays import Floats
from ...engine import Landscape
from ...errors import UntrustedResultError
from ..analysis import Analysis
from ..asymptotics import BANDS, AsymptoticCLs, asymptotic_cls, profile_cls
from ..roots import crossing
from ..statistics import build_statistic
from .criterion import BAND_TAILS, FARTHEST, NEAREST, TYPICAL, Criterion, Found, as_curve, as_limits, resolution
from .sums import solve_each

TOLERANCE = 1e-4
"""The size of the root finder's last step. The root itself is then good to about its square."""
CHECK_STARTS = 48
CURVE_POINTS = 32


class Profile:
    """The one-sided profile ratio of one data set, by fits that follow the minima already known."""

    def __init__(self, landscape: Landscape) -> None:
        self.landscape, self.likelihood = landscape, landscape.likelihood
        self._points = [landscape.free().point]

    @property
    def best_strength(self) -> float:
        return float(self.landscape.free().point[self.likelihood.poi])

    def at(self, mu: float, starts: int) -> float:
        """The ratio at one signal strength, with further scattered starts."""
        if mu <= self.best_strength:
            return 0.0
        try:
            held = self.landscape.at(mu, starts)
        except UntrustedResultError:
            if self.likelihood.yields(self.likelihood.at_strength(self._points[0], mu)).min() >= 0:
                raise
            return 1e30  # a signal that takes events away has emptied a bin
        self._points.append(held.point)
        return max(held.deviance - self.landscape.free().deviance, 0.0)

    def rises(self, strengths: Floats) -> Floats:
        """The two-sided ratio at many signal strengths, in one batch, each from the nearest known minimum."""
        known, landscape = np.array(self._points), self.landscape
        starts = known[np.abs(known[:, self.likelihood.poi] - strengths[:, None]).argmin(axis=1)]
        fits = landscape.fitter.fit(landscape.data, starts, self.likelihood.bounds(strengths))
        return np.clip(np.nan_to_num(fits.deviance - landscape.free().deviance, nan=1e30), 0, 1e30)


def asymptotic_limits(analysis: Analysis, statistic: str, ensemble: str, criterion: Criterion, prefit: bool) -> Found:
    """The six limits. With ``prefit`` the Asimov data are the nominal background, not that fitted to the data."""
    if statistic != "lhc":
        return _gaussian_limits(analysis, statistic, ensemble, criterion)
    likelihood, scale = analysis.likelihood, resolution(analysis)
    if prefit:
        point = likelihood.at_strength(likelihood.nominal, 0)
        landscape = Landscape.expected_at(analysis.fitter, point, uncapped=analysis.uncapped)
    else:
        landscape = analysis.asimov()
    observed, asimov = Profile(analysis.observed), Profile(landscape)

    def values(q: float, q_asimov: float) -> Floats:
        return _values(profile_cls(q, q_asimov, capped=not analysis.uncapped), criterion)

    def observed_excess(mu: float, starts: int) -> float:
        return criterion.excess(values(observed.at(mu, starts), asimov.at(mu, starts))[0])

    expected, sigma = _expected_limits(asimov, criterion, scale)
    start = max(observed.best_strength, 0.0 if criterion.ratio else NEAREST * scale)
    at_start = observed_excess(start, 0) if start else criterion.excess(1.0)
    if at_start >= 0 and start == observed.best_strength:  # a level so low that it excludes the best fit
        start, at_start = 0.0, criterion.excess(1.0)
    limit = _checked_crossing(observed_excess, start, at_start, 1.8 * sigma, scale) if at_start < 0 else 0.0
    reach = max((x for x in (limit, *expected) if 0 < x < math.inf), default=5 * scale)
    strengths = np.linspace(0, 1.25 * reach, CURVE_POINTS + 1)[1:]
    ratios = (one.rises(strengths) * (strengths > one.best_strength) for one in (observed, asimov))
    curve = np.array(list(map(values, *ratios)))
    return Found(as_limits([limit, *expected]), as_curve(strengths, curve))


def _expected_limits(asimov: Profile, criterion: Criterion, scale: float) -> tuple[list[float], float]:
    """Each is where the z of the Asimov data reaches a fixed value. Also gives the signal strength for a unit of z."""
    limits, sigma = [], scale
    for reach in (np.array(BANDS) - ndtri(criterion.alpha * (BAND_TAILS if criterion.ratio else 1))).tolist():

        def excess(mu: float, starts: int, reach: float = reach) -> float:
            return math.sqrt(asimov.at(mu, starts)) - reach

        limits.append(_checked_crossing(excess, 0.0, -reach, reach * sigma, scale) if reach > 0 else 0.0)
        sigma = limits[-1] / reach if 0 < limits[-1] < math.inf else sigma
    return limits, sigma


def _values(found: AsymptoticCLs, criterion: Criterion) -> Floats:
    return np.array([found.cls, *found.expected]) * (1 if criterion.ratio else np.append(found.clb, BAND_TAILS))


def _checked_crossing(
    excess: Callable[[float, int], float], start: float, at_start: float, guess: float, scale: float
) -> float:
    """Follow the known minima to the crossing, then search there for lower ones, and go on from any that is found."""

    def following(distance: float) -> float:
        return excess(start + distance, 0) if distance < FARTHEST * scale else at_start

    for _ in range(8):
        guess = crossing(following, at_start, guess, TOLERANCE)
        if guess == math.inf or abs(missed := excess((start + guess) * (1 + 1e-9), CHECK_STARTS)) < 1e-3:
            break
        guess *= float(np.clip(at_start / (at_start - min(missed, 10)), 0.5, 2)) if missed > at_start else 2
    return start + guess


def _gaussian_limits(analysis: Analysis, name: str, ensemble: str, criterion: Criterion) -> Found:
    """For the statistics that are taken to be Gaussian."""

    def values(mu: float) -> Floats:
        return _values(asymptotic_cls(analysis, build_statistic(name, analysis, mu, 0), mu, ensemble), criterion)

    scale = resolution(analysis)
    return solve_each(values, criterion, scale * TYPICAL, scale)

"""The profile likelihood of any one parameter."""

import math
from dataclasses import dataclass
from typing import Unpack

import numpy as np

from ...arrays import Floats
from ...engine import Bounds, Fits, find_minimum
from ...errors import InputError
from ...model import Model
from ...result import Result, Summary, Table
from ..analysis import DataOptions
from ..fit import best_fit_analysis
from .refits import LOWER, Refitter, floating_index, with_reach

REACH = 9.5
"""By default a scan ends where the profile has risen by this much, just beyond three sigma."""
RISE_95 = 3.841458820694124
MOST_POINTS = 2000
STARTS = 12
SEARCHED = 5
"""If there are several minima, this many points get the whole global search."""


@dataclass(frozen=True, kw_only=True)
class Scan(Result):
    """The ``rise`` of -2 ln L above its minimum at each of the parameter's ``values``, with all others fitted.

    ``rise_frozen`` has the others held at the best fit instead. ``interval`` and ``interval_95`` span all values where
    the rise is below 1 and 3.84. The rise is infinite where a yield would be negative.
    """

    parameter: str
    best: float
    interval: tuple[float, float]
    interval_95: tuple[float, float]
    values: Floats
    rise: Floats
    rise_frozen: Floats

    def summary(self) -> Summary:
        rows = [(f"{v:.5g}", f"{r:.3f}") for v, r in zip(self.values, self.rise, strict=True)]
        low, high = self.interval_95
        headline = f"{self.parameter} = {with_reach(self.best, self.interval)}; at 95% within [{low:.4g}, {high:.4g}]"
        step = math.ceil(len(rows) / 21)
        title = f"One point in {step}; all are in the JSON" if step > 1 else ""
        return Summary(headline, [Table(rows[::step], (self.parameter, "rise of -2 ln L"), title)])


def scan(
    model: Model,
    parameter: str | None = None,
    *,
    range: tuple[float, float] | None = None,
    points: int = 61,
    **options: Unpack[DataOptions],
) -> Scan:
    """Profile the likelihood along a parameter, by default the signal strength, over a ``range`` or to three sigma.

    Each point is searched from its neighbours, from every known minimum and from scattered starts.
    """
    if not (2 <= points <= MOST_POINTS and points == int(points)):
        raise InputError(f"points: expected a whole number from 2 to {MOST_POINTS}, not {points}")
    analysis = best_fit_analysis(model, **options)
    p = floating_index(analysis, model.require_poi() if parameter is None else parameter)
    refitter = Refitter(analysis)
    if range is not None:
        (low, high), lowest, highest = range, refitter.bounds.lower[p], refitter.bounds.upper[p]
        if not (math.isfinite(low) and math.isfinite(high) and low < high):
            raise InputError(f"range: expected two finite numbers, the lower first, not {low:g} and {high:g}")
        if low < lowest or high > highest:
            hint = "; --uncapped lets it go negative" if p == analysis.likelihood.poi else ""
            name = analysis.likelihood.names[p]
            raise InputError(f"range: '{name}' of {model.source} lies within [{lowest:g}, {highest:g}]{hint}")
    return refitter.settled(lambda: _scan(refitter, p, range, int(points)))


def _scan(refitter: Refitter, p: int, ends: tuple[float, float] | None, points: int) -> Scan:
    likelihood, best, remarks = refitter.likelihood, float(refitter.best.point[p]), list(refitter.notes())
    if ends is None:
        low, high = refitter.interval(p, REACH)
        far = 100 * likelihood.scales[p]
        ends = low if math.isfinite(low) else best - far, high if math.isfinite(high) else best + far
    values = np.linspace(*ends, points)
    fits = _profile(refitter, refitter.bounds.holding(p, values))
    rise = refitter.rise(fits)
    moved = np.where(np.arange(len(likelihood.names)) == p, values[:, None], refitter.best.point)
    frozen = likelihood.deviance(moved, refitter.analysis.data) - refitter.best.deviance
    for level, name in ((1.0, "68%"), (RISE_95, "95%")):
        if np.any(np.diff(np.flatnonzero(rise < level)) > 1):
            remarks.append(f"The {name} region has a gap, which its interval spans.")
    if missing := np.count_nonzero(np.isinf(rise)):
        remarks.append(f"No fit is possible at {missing} of the points, as where a yield would be negative.")
    return Scan(
        parameter=likelihood.names[p],
        best=best,
        interval=refitter.interval(p, 1.0, scanned=fits),
        interval_95=refitter.interval(p, RISE_95, scanned=fits),
        values=values,
        rise=np.maximum(rise, 0),
        rise_frozen=np.maximum(frozen, 0),
        method="profile likelihood",
        notes=tuple(remarks),
    )


def _profile(refitter: Refitter, bounds: Bounds) -> Fits:
    """The fit at each row of the bounds. A lower branch spreads from point to point for as long as it stays lower."""
    fits = refitter.fit(bounds, starts=STARTS)
    seeds = fits.points.copy()
    for k in np.unique(np.linspace(0, len(seeds) - 1, refitter.wary(SEARCHED)).astype(int)):
        held = Bounds(bounds.lower[k], bounds.upper[k])
        seeds[k] = find_minimum(refitter.fitter, refitter.analysis.data, held, seeds[k]).point
    refitter.improve(fits, bounds, seeds)
    for _ in fits.points:
        before = refitter.rise(fits)
        for shift in (1, -1):
            refitter.improve(fits, bounds, np.roll(fits.points, shift, axis=0))
        if not np.any(refitter.rise(fits) < before - LOWER):
            break
    return fits

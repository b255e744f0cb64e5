"""What it takes to exclude a signal strength, and the six limits that follow: observed, then five expected."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from ...arrays import Floats
from ...errors import InputError
from ..analysis import Analysis
from ..asymptotics import BANDS
from ..limit_results import Curve, Limits

BAND_TAILS = ndtr(np.array(BANDS, float))
"""CLb at each expected result."""
TYPICAL = np.array([2.0, 1.0, 1.4, 2.0, 2.7, 3.7])
"""The six limits of a Gaussian measurement, in units of its error."""
FARTHEST = 1e5
"""A signal this many times what the model could resolve, and still not excluded, never is."""
NEAREST = 0.02
"""CLs+b that excludes a signal this small, in the same units, excludes them all."""


class Criterion(NamedTuple):
    """A signal strength is excluded where CLs, or without ``ratio`` CLs+b, is at most ``alpha``."""

    alpha: float
    ratio: bool = True

    def excess(self, value: float) -> float:
        """How far a value is beyond the level, on a scale that is roughly linear in the signal strength."""
        return float(ndtri(self.alpha / 2) - ndtri(max(value, 1e-300) / 2))


class Found(NamedTuple):
    """Limits, with the curve that they were read from and what a reader should know about them."""

    limits: Limits
    curve: Curve | None = None
    notes: tuple[str, ...] = ()
    untrusted: str | None = None

    @property
    def boldness(self) -> tuple[float, float]:
        """The observed limit on a scale where 10% more is 0.1 less, and its error."""
        observed, unit = min(max(self.limits.observed, 1e-300), 1e300), 0.1 / math.log(1.1)
        return -unit * math.log(observed), unit * self.limits.observed_error / observed


def level(cl: float) -> float:
    """The error rate that a confidence level allows."""
    if not 0 < cl < 1:
        hint = f"; for {cl:g}% give {cl / 100:g}" if 1 < cl < 100 else ""
        raise InputError(f"cl: a level lies between 0 and 1, not at {cl:g}{hint}")
    return 1 - cl


def resolution(analysis: Analysis) -> float:
    """Roughly the smallest signal strength that the model can tell from none."""
    return float(analysis.likelihood.scales[analysis.likelihood.poi])


def ceiling(analysis: Analysis, farthest: float) -> float:
    """``farthest``, or less if a signal that takes events away would by then make a yield negative in every fit."""
    likelihood, best = analysis.likelihood, analysis.observed.free().point
    start = max(analysis.best_strength, 0)
    strengths = start + (farthest - start) * np.geomspace(1e-7, 1, 500)
    points = likelihood.at_strength(np.tile(best, (len(strengths), 1)), strengths)
    if likelihood.yields(points).min() >= -1e-3:
        return farthest
    fits = analysis.fitter.fit(analysis.data, points, likelihood.bounds(strengths))
    allowed = np.logical_and.accumulate(fits.converged & np.isfinite(fits.deviance))
    return float(strengths[max(int(allowed.sum()) - 1, 0)])


def as_limits(values: ArrayLike, errors: ArrayLike | None = None, toys: int = 0, failed: int = 0) -> Limits:
    """From the observed limit and then the expected ones. Those that noise has put out of order are sorted."""
    found = np.asarray(values, float)
    spread = np.zeros(len(found)) if errors is None else np.asarray(errors, float)
    order = 1 + np.argsort(found[1:], kind="stable")
    expected, expected_error = tuple(found[order].tolist()), tuple(spread[order].tolist())
    return Limits(float(found[0]), expected, float(spread[0]), expected_error, toys, failed)


def as_curve(strengths: ArrayLike, values: Floats, errors: ArrayLike = ()) -> Curve:
    """From a row for each signal strength, with the observed value and then the expected ones."""
    observed, *expected = (tuple(column.tolist()) for column in values.T)
    mu, spread = (tuple(np.asarray(array, float).tolist()) for array in (strengths, errors))
    return Curve(mu, observed, spread, tuple(expected))

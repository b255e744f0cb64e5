"""The profile likelihood of two strengths, from fits on a grid."""

import math

import numpy as np

from ...arrays import Floats
from ...engine import find_minimum
from ...errors import UntrustedResultError
from ...sampling.posterior import Density, Metric
from ..bayes.problem import Problem
from ..fit import profile_interval
from .surface import Surface

POINTS = 61
"""Along each axis of the grid of fits."""
MARGIN = 2.5
"""The grid reaches this far past the outermost contour, in -2 ln L."""


def profile_surface(problems: list[Problem], levels: Floats) -> Surface:
    """Fits on a grid. Each starts from the best fits and then from its neighbours, so that a lower branch spreads."""
    problem, thresholds = problems[0], -2 * np.log1p(-levels)
    analysis, likelihood = problem.analysis, problem.likelihood
    columns = [likelihood.names.index(each.name) for each in problems]
    best, free, ranges = analysis.observed.free(), problem.density.bounds, []
    seeds = list(best.minima.points)
    for each, column in zip(problems, columns, strict=True):
        low, high = profile_interval(each.analysis.observed, thresholds[-1] + MARGIN, each.scale)
        if not math.isfinite(high - low):
            source = likelihood.model.source
            raise UntrustedResultError(f"{source}: the data do not bound {each.name}, so no contour closes")
        ranges.append((low, high))
        for end in (low, high):
            seeds.append(
                find_minimum(analysis.fitter, analysis.data, free.holding(column, end), best.minima.points).point
            )
    across = Metric(Density(likelihood, free.holding(columns[1], best.point[columns[1]])), best.point).sigmas[
        columns[0]
    ]
    ys = _axis(*ranges[1], best.point[columns[1]], np.ptp(ranges[1]) / 3)
    xs, values, previous, rows = [], [], best.point, np.arange(POINTS)
    for y in ys:
        ridge = find_minimum(analysis.fitter, analysis.data, free.holding(columns[1], y), np.array(seeds), starts=0)
        xs.append(_axis(*ranges[0], ridge.point[columns[0]], 1.5 * across))
        held = free.holding(columns[1], y).holding(columns[0], xs[-1])
        fits = analysis.fitter.fit(analysis.data, previous, held)
        for seed in ridge.minima.points:
            fits.improve(rows, analysis.fitter.fit(analysis.data, seed, held))
        for shift in (1, -1):
            fits.improve(rows, analysis.fitter.fit(analysis.data, np.roll(fits.points, shift, axis=0), held))
        allowed, previous = np.isfinite(fits.deviance) & (fits.yields.min(axis=1) > -1e-3), fits.points
        values.append(np.where(allowed, best.deviance - fits.deviance, -math.inf))
    return Surface(np.array(xs), np.tile(ys[:, None], POINTS), np.array(values), -thresholds, best.point[columns])


def _axis(low: float, high: float, centre: float, unit: float) -> Floats:
    """Half of the points on each side of the centre, closest together within ``unit`` of it."""
    margin = min(unit, high - low) / 20
    centre, steps = np.clip(centre, low + margin, high - margin), np.linspace(-1, 1, POINTS)
    reach = np.arcsinh(np.where(steps < 0, centre - low, high - centre) / unit)
    return np.concatenate([[low], (centre + unit * np.sinh(steps * reach))[1:-1], [high]])

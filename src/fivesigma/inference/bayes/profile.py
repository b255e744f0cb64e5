"""The profile likelihood times the prior, by quadrature. Without nuisances, this is the posterior itself."""

import math

import numpy as np
from scipy.interpolate import Akima1DInterpolator

from ...arrays import Floats
from ...engine import Fits, restart
from ...errors import InputError
from .problem import Problem
from .tabulated import Tabulated

FARTHEST = 4096.0
"""Fits go out to this many times the best strength plus its scale."""
SPACING = 0.06
KNOTS_AT_ONCE = 32
NEGLIGIBLE = 25.0
"""The walk outward ends where the posterior has fallen by this many powers of e."""
CELLS = 4000


def fit_at(problem: Problem, data: Floats, strengths: Floats, seeds: Floats, starts: int = 0) -> Fits:
    """The best fit at each strength, from each of the seeds and from scattered starts. If none is allowed, infinite."""
    fitter, bounds, rows = problem.analysis.fitter, problem.likelihood.bounds(strengths), np.arange(len(strengths))
    fits = fitter.fit(data, seeds[0], bounds)
    for seed in seeds[1:]:
        fits.improve(rows, fitter.fit(data, seed, bounds))
    if starts and problem.analysis.nuisances.any():
        tiled, rng = np.broadcast_to(data, (len(rows), len(data))), np.random.default_rng(0)
        for row in rows[::4]:
            restart(fitter, tiled, fits, rows[row : row + 1], problem.likelihood.bounds(strengths[row]), starts, rng)
        for shift in (1, 2, -1, -2):
            fits.improve(rows, fitter.fit(data, np.roll(fits.points, shift, axis=0), bounds))
    fits.deviance[~(fits.yields.min(axis=1) > -1e-3) | np.isnan(fits.deviance)] = math.inf
    return fits


def log_profile(problem: Problem, fits: Fits) -> Floats:
    """The logarithm of the profile, with the part of the prior that depends on the nuisances."""
    with np.errstate(divide="ignore"):
        acceptance = np.log(np.abs(problem.density.acceptance(fits.points))) if problem.prior.per_yield else 0
    return acceptance - fits.deviance / 2


def profile_posterior(problem: Problem, data: Floats, minima: Floats, starts: int = 0) -> Tabulated:
    """The posterior for a data set with these minima, the lowest first."""
    best = min(float(minima[0, problem.poi]), problem.highest)
    sides = [_walk(problem, data, minima, best, end, starts) for end in (problem.lowest, problem.highest)]
    knots, order = np.unique(np.concatenate([side[0] for side in sides]), return_index=True)
    values = np.concatenate([side[1] for side in sides])[order]
    knots, values = knots[np.isfinite(values)], values[np.isfinite(values)]
    if len(knots) < 3:
        raise InputError(
            f"{problem.likelihood.model.source}: no signal strength within the prior's range fits the data"
        )
    curve = Akima1DInterpolator(knots, values, method="akima")
    edges = np.interp(np.linspace(0, len(knots) - 1, CELLS), np.arange(len(knots)), knots)
    if knots[0] == 0:
        edges = np.union1d(edges, np.geomspace(1e-14, 1, 300) * edges[30])
    for _ in range(1 if problem.prior.shape is None else 3):  # the prior may be narrower than the cells
        centres = (edges[1:] + edges[:-1]) / 2
        logarithm = curve(centres) + problem.prior.log_shape(centres)
        if not np.isfinite(logarithm.max()):
            raise InputError(f"prior: it is zero wherever the data allow {problem.name} to be")
        density = np.exp(logarithm - logarithm.max())
        masses = density * np.diff(edges)
        table = Tabulated(edges, masses / masses.sum(), density / masses.sum())
        edges = np.union1d(edges, np.linspace(table.quantile(1e-9), table.quantile(1 - 1e-9), CELLS))
    return table


def _walk(
    problem: Problem, data: Floats, minima: Floats, best: float, end: float, starts: int
) -> tuple[Floats, Floats]:
    """Knots from the best strength toward an end, ever farther apart, with the logarithm of the profile at each."""
    side, unit = math.copysign(1, end - best), min(problem.scale, problem.highest) / 4
    reach = min(abs(end - best), FARTHEST * (abs(best) + problem.scale))
    last = math.asinh(reach / unit)
    distances = unit * np.sinh(np.linspace(0, last, math.ceil(last / SPACING) + 1))
    if end == 0 and best > 0:  # with little background, the likelihood changes fastest near zero
        distances = np.union1d(distances[distances < 0.7 * best], best * (1 - np.geomspace(0.3, 1e-6, 50)))
    strengths = np.append(
        best + side * distances[distances < reach * (1 - 1e-9)], end if reach == abs(end - best) else []
    )
    values, seeds, peak = np.zeros(0), minima, -math.inf
    while len(chunk := strengths[len(values) : len(values) + KNOTS_AT_ONCE]):
        fits = fit_at(problem, data, chunk, seeds, starts)
        values, seeds = np.append(values, log_profile(problem, fits)), np.vstack([minima, fits.points[-1]])
        prior = problem.prior.log_shape(np.where(np.abs(chunk) < unit, unit, chunk))  # it may be singular at zero
        masses = values[-len(chunk) :] + prior + np.log(np.abs(chunk - best) + unit)
        peak = max(peak, masses.max())
        if masses[-4:].max() < peak - NEGLIGIBLE and np.all(side * (minima[:, problem.poi] - chunk[-1]) <= 0):
            break
    return strengths[: len(values)], values

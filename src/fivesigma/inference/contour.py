"""Confidence and credible regions for two signal strengths."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Unpack

import numpy as np

from ..arrays import Floats
from ..engine import find_minimum
from ..errors import InputError, UntrustedResultError
from ..model import Model, Parameter
from ..model.editing import edit_effects, renamed, with_channels
from ..model.names import listing, suggestion
from ..result import NOT_IN_JSON, Result, Summary, Table, rounded
from ..sampling.posterior import Density, Metric
from . import notes
from .analysis import choice
from .bayes.marginal import Run
from .bayes.problem import BayesOptions, Problem
from .bayes.tail import about_tail, far_tail
from .fit import profile_interval
from .limit.criterion import level
from .limit_results import percent

METHODS = ("profile", "bayes")
POINTS = 61
"""Along each axis of the grid of fits."""
CELLS = 96
"""Along each axis of the posterior's histogram."""
REPLICAS = 40
MARGIN = 2.5
"""The grid reaches this far past the outermost contour, in -2 ln L."""


@dataclass(frozen=True)
class Region:
    """Where the surface is inside ``threshold``. Each of ``lines`` is a row of (first, second) for each of its points.

    ``extent`` is the range that the region covers in each strength.
    """

    cl: float
    threshold: float
    extent: tuple[tuple[float, float], tuple[float, float]]
    area: float
    area_error: float
    lines: tuple[Floats, ...] = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Regions(Result):
    """Regions for the two strengths in ``names``, about the ``best`` fit or the posterior's mode.

    ``surface[j, i]`` is the rise of -2 ln L, or the posterior density, at ``x[j, i]`` and ``y[j, i]``: the grid
    follows the ridge of correlated strengths.
    """

    names: tuple[str, str]
    best: tuple[float, float]
    regions: tuple[Region, ...]
    convergence: dict[str, float] = field(default_factory=dict)
    x: Floats = field(repr=False, metadata=NOT_IN_JSON)
    y: Floats = field(repr=False, metadata=NOT_IN_JSON)
    surface: Floats = field(repr=False, metadata=NOT_IN_JSON)

    def summary(self) -> Summary:
        where = ", ".join(f"{name} = {value:.4g}" for name, value in zip(self.names, self.best, strict=True))
        rows = [
            (percent(r.cl), *(f"{low:.3g} to {high:.3g}" for low, high in r.extent), rounded(r.area, r.area_error, 3))
            for r in self.regions
        ]
        headline = f"{'Best fit' if self.method == 'profile' else 'Most probable'}: {where}"
        return Summary(headline, [Table(rows, ("region", *self.names, "area"))])


class _Surface(NamedTuple):
    """A function on a grid that is above each threshold inside its region."""

    x: Floats
    y: Floats
    values: Floats
    thresholds: Floats
    best: Floats


def contour(
    model: Model,
    first: str,
    second: str,
    *,
    method: str = "profile",
    cl: float | Sequence[float] = (0.68, 0.95),
    mu_max: float | None = None,
    uncapped: bool = False,
    **options: Unpack[BayesOptions],
) -> Regions:
    """Regions at the levels ``cl`` for two free parameters, or for the strengths of two signal samples, by name.

    ``profile`` uses the chi-square law with two degrees of freedom. ``bayes`` gives the regions of highest posterior
    density for flat priors, cut off at ``mu_max``. The strengths are 0 or more unless ``uncapped``.
    """
    levels = 1 - np.array([level(one) for one in sorted(np.ravel(cl).tolist())])
    if len(levels) == 0:
        raise InputError("cl: give at least one level")
    if choice("method", method, METHODS) == "profile":
        for name in ("mu_max",) * (mu_max is not None) + ("precision",) * (options.get("precision") is not None):
            raise InputError(f"{name}: only the bayes method takes it")
    model = _with_strengths(model, first, second, (-math.inf if uncapped else 0.0, mu_max or math.inf))
    problems = [
        Problem(replace(model, poi=name), options, mu_max=mu_max, uncapped=uncapped) for name in (first, second)
    ]
    problem, remarks = problems[0], list(problems[0].analysis.notes)
    facts: dict[str, Any] = {}
    with problem.sampler:
        if method == "profile":
            surface, errors = _profile(problems, levels), np.zeros(len(levels))
            remarks += notes.about_fits(problem.analysis, None)
        else:
            for each in problems:
                about, reason = about_tail(each, far_tail(each), levels[-1])
                if reason:
                    raise UntrustedResultError(f"{model.source}: {reason}")
                remarks += about
            surface, errors, (facts["convergence"], about_chains, facts["untrusted"]) = _posterior(problems, levels)
            remarks, facts["seed"] = remarks + list(about_chains), problem.sampler.seed
    sign = -1 if method == "profile" else 1
    regions = [
        Region(
            round(float(one), 12), sign * threshold, *_measure(surface, threshold), error, _lines(surface, threshold)
        )
        for one, threshold, error in zip(levels, surface.thresholds.tolist(), errors.tolist(), strict=True)
    ]
    return Regions(
        names=(first, second),
        best=(float(surface.best[0]), float(surface.best[1])),
        regions=tuple(regions),
        x=surface.x,
        y=surface.y,
        surface=sign * surface.values,
        method=method,
        notes=tuple(remarks),
        **facts,
    )


def _with_strengths(model: Model, first: str, second: str, bounds: tuple[float, float]) -> Model:
    """The model with both names as free parameters within the bounds. A signal sample gets a strength of its own."""
    names, old = (first, second), model.poi
    signals = {s.name for channel in model.channels for s in channel.samples if model.is_signal(s)}
    free = [p.name for p in model.parameters if p.constraint is None and not p.fixed]
    if first == second:
        raise InputError(f"{model.source}: a contour needs two different strengths, not {first!r} twice")
    for name in names:
        if name not in free and (name not in signals or name in model.parameter):
            known = [*free, *sorted(signals)]
            raise InputError(
                f"{model.source}: {name!r} is neither a free parameter nor a signal sample, which are "
                f"{listing(known, 8)}{suggestion(name, known)}"
            )
    split = [name for name in names if name not in free]
    parameters = [
        replace(p, bounds=bounds, value=float(np.clip(p.value, *bounds))) if p.name in names else p
        for p in model.parameters
    ]
    if not split:
        return replace(model, parameters=tuple(parameters))
    if model.signal_names != {old}:
        raise InputError(f"{model.source}: formulas depend on {old!r}, so name two free parameters, not samples")
    remarks = model.notes
    if old not in names:
        parameters = [Parameter(p.name, 1.0, fixed=True) if p.name == old else p for p in parameters]
        if others := sorted(signals - set(split)):
            remarks += (f"The other signal samples are held at a strength of 1: {listing(others, 5)}.",)
    elif signals == set(split):
        raise InputError(f"{model.source}: without {split[0]!r}, {old!r} has no sample left to scale")
    channels = edit_effects(model.channels, lambda e, s, _: renamed(e, {str(old): s.name}) if s.name in split else e)
    parameters += [Parameter(name, min(1.0, bounds[1]), bounds) for name in split]
    return with_channels(
        replace(model, channels=channels, parameters=tuple(parameters), poi=first, notes=remarks), channels
    )


def _profile(problems: list[Problem], levels: Floats) -> _Surface:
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
    return _Surface(np.array(xs), np.tile(ys[:, None], POINTS), np.array(values), -thresholds, best.point[columns])


def _axis(low: float, high: float, centre: float, unit: float) -> Floats:
    """Half of the points on each side of the centre, closest together within ``unit`` of it."""
    margin = min(unit, high - low) / 20
    centre, steps = np.clip(centre, low + margin, high - margin), np.linspace(-1, 1, POINTS)
    reach = np.arcsinh(np.where(steps < 0, centre - low, high - centre) / unit)
    return np.concatenate([[low], (centre + unit * np.sinh(steps * reach))[1:-1], [high]])


def _posterior(problems: list[Problem], levels: Floats) -> tuple[_Surface, Floats, tuple[Any, ...]]:
    """The density of the chains' draws, the errors of the regions' areas, and the verdict on the chains."""
    problem = problems[0]
    run = Run(problem, [problem.likelihood.names.index(each.name) for each in problems])
    while True:
        surface, *replicas = _densities(problem, run.draws, run.resampled(REPLICAS), levels)
        areas = np.array([[_measure(one, threshold)[1] for threshold in one.thresholds] for one in replicas])
        errors = areas.std(axis=0, ddof=1)
        shortfall = float(np.max(errors / areas.mean(axis=0)) / problem.precision)
        if not run.extend(shortfall):
            return surface, errors, run.verdict(shortfall)


def _densities(problem: Problem, draws: Floats, weights: Floats, levels: Floats) -> list[_Surface]:
    """The smoothed histogram of all chains and of each replica. A threshold has its level of the draws above it."""
    from scipy.signal import savgol_filter
    from scipy.sparse import coo_array

    def span(values: Floats) -> tuple[float, float]:
        low, high = np.quantile(values, [beyond := min(1 - levels[-1], 0.05) / 50, 1 - beyond])
        return low - 0.05 * (high - low), high + 0.05 * (high - low)

    def row(y: Floats) -> tuple[Floats, Floats]:
        """Where the grid starts and how wide it is, at these values of the second strength."""
        low, high = np.clip(slope * y + left, problem.lowest, None), np.clip(slope * y + right, None, problem.highest)
        width = np.maximum(high - low, min(right - left, problem.highest) / 4)
        return np.minimum(low, problem.highest - width), width

    xs, ys = np.moveaxis(draws, 2, 0)
    correlation = np.corrcoef(xs.ravel(), ys.ravel())[0, 1]
    slope = correlation * xs.std() / ys.std() if abs(correlation) > 0.5 else 0.0
    (left, right), (bottom, top) = span(xs - slope * ys), np.clip(span(ys), problem.lowest, problem.highest)
    starts, widths = row(ys)
    cells = np.floor(CELLS * np.array([(xs - starts) / widths, (ys - bottom) / (top - bottom)])).astype(int)
    steps = np.concatenate([[0], (np.arange(CELLS) + 0.5) / CELLS, [1]])
    y = np.tile(bottom + (top - bottom) * steps[:, None], len(steps))
    starts, widths = row(y)
    x = starts + widths * steps
    inside = np.all([(index >= 0) & (index < CELLS) for index in cells], axis=0)
    places = (np.nonzero(inside)[1], (cells[1] * CELLS + cells[0])[inside])
    counts = coo_array((np.ones(len(places[0])), places), shape=(draws.shape[1], CELLS**2))
    masses = (np.vstack([np.ones(draws.shape[1]), weights]) @ counts / inside.size).reshape(-1, CELLS, CELLS)
    density = masses * CELLS**2 / (widths[1:-1, 1:-1] * (top - bottom))
    # Local parabolas keep peaks and edges. Their window follows the width across the posterior's ridge.
    across = np.diag(np.linalg.inv(np.cov([index[inside] for index in cells]))) ** -0.5
    for axis, width in zip((2, 1), across, strict=True):
        density = savgol_filter(density, min(2 * round(0.9 * width) + 3, CELLS // 3 | 1), 2, axis=axis)
    surfaces = []
    for mass, values in zip(masses, np.maximum(density, 0), strict=True):
        order = np.argsort(-values, axis=None)
        thresholds = np.interp(levels, np.cumsum(mass.ravel()[order]), values.ravel()[order])
        padded = np.pad(values, 1, mode="edge")
        peak = padded.argmax()
        surfaces.append(_Surface(x, y, padded, thresholds, np.array([x.flat[peak], y.flat[peak]])))
    return surfaces


def _tracer(surface: _Surface) -> Any:
    from contourpy import contour_generator

    # Where no yields are allowed, the region ends at the last point that has some.
    return contour_generator(surface.x, surface.y, np.nan_to_num(surface.values, neginf=-1e3))


def _lines(surface: _Surface, threshold: float) -> tuple[Floats, ...]:
    return tuple(_tracer(surface).lines(threshold))


def _measure(surface: _Surface, threshold: float) -> tuple[tuple[tuple[float, float], tuple[float, float]], float]:
    """The extent and the area of a region. Outlines run anticlockwise, and those of holes the other way."""
    pieces, offsets = _tracer(surface).filled(threshold, math.inf)
    rings = [ring for piece, starts in zip(pieces, offsets, strict=True) for ring in np.split(piece, starts[1:-1])]
    if not rings:
        raise UntrustedResultError("a region is too small or too thin for the grid; ask for a higher level")
    area = sum(float(x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2 for x, y in (ring.T for ring in rings))
    (x_low, y_low), (x_high, y_high) = (end(np.vstack(rings), axis=0).tolist() for end in (np.min, np.max))
    return ((x_low, x_high), (y_low, y_high)), area

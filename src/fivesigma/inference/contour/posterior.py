"""The posterior density of two strengths, from Markov chains."""

from typing import Any

import numpy as np

from ...arrays import Floats
from ..bayes.marginal import Run
from ..bayes.problem import Problem
from .surface import Surface

CELLS = 96
"""Along each axis of the posterior's histogram."""
REPLICAS = 40


def posterior_surface(problems: list[Problem], levels: Floats) -> tuple[Surface, Floats, tuple[Any, ...]]:
    """The density of the chains' draws, the errors of the regions' areas, and the verdict on the chains."""
    problem = problems[0]
    run = Run(problem, [problem.likelihood.names.index(each.name) for each in problems])
    while True:
        surface, *replicas = _densities(problem, run.draws, run.resampled(REPLICAS), levels)
        areas = np.array([[one.measure(threshold)[1] for threshold in one.thresholds] for one in replicas])
        errors = areas.std(axis=0, ddof=1)
        shortfall = float(np.max(errors / areas.mean(axis=0)) / problem.precision)
        if not run.extend(shortfall):
            return surface, errors, run.verdict(shortfall)


def _densities(problem: Problem, draws: Floats, weights: Floats, levels: Floats) -> list[Surface]:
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
        surfaces.append(Surface(x, y, padded, thresholds, np.array([x.flat[peak], y.flat[peak]])))
    return surfaces

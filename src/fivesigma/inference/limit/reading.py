"""From the sums of a recycled run to CLs at each node, and to where it crosses the level; all with errors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...arrays import Floats
from ...sampling.distribution import Grid
from .criterion import Criterion
from .recycling import FAILED, GROUPS, OWN, RECYCLED, WITHOUT, Node, Sums

RESAMPLINGS = 160
SLOPES = (0.7, 4.0)
"""The range of the slope of ln(-ln CLs) against ln(distance) with which a crossing beyond the nodes is extrapolated."""


class Reading(NamedTuple):
    """``values`` has a row for each node, and a column for the observed outcome and for each band.

    ``failed`` is the share of the observed tail with signal that failed fits could move, near its crossing.
    """

    values: Floats
    value_errors: Floats
    crossings: Floats
    errors: Floats
    failed: float


def read(
    sums: Sums, nodes: Sequence[Node], grids: Sequence[Grid], distances: Floats, bands: Floats, criterion: Criterion
) -> Reading:
    """The first of the resamplings has every group once, and gives the estimates; the others give their errors."""
    repeats = np.random.default_rng(0).multinomial(GROUPS, np.full(GROUPS, 1 / GROUPS), RESAMPLINGS)
    repeats[0] = 1
    ends = np.cumsum([len(grid.edges) + 1 for grid in grids])
    rows, failed = [], []
    for node, grid, table in zip(nodes, grids, np.split(sums.table / sums.size, ends[:-1], axis=2), strict=True):
        tails = repeats @ np.cumsum(table[..., ::-1], axis=2)[..., ::-1]
        total = np.maximum(tails[WITHOUT, :, :1], 1e-300)
        without, with_signal = tails[WITHOUT] / total, tails[RECYCLED] / total + tails[OWN]
        start = np.searchsorted(grid.edges, node.threshold, side="right")
        pairs = [
            (with_signal[:, start], without[:, start]),
            *(_at_quantile(with_signal, without, grid, p) for p in bands),
        ]
        rows.append([_ratio(*pair) if criterion.ratio else pair[0] for pair in pairs])
        failed.append(tails[FAILED, 0, 0] / max(with_signal[0, start], 1e-300))
    values = np.minimum(rows, 1).transpose(2, 0, 1)
    crossings = _crossings(distances, values, criterion.alpha)
    spread = np.sqrt(GROUPS / (GROUPS - 1))
    nearest = int(np.argmin(np.abs(distances - crossings[0, 0])))
    errors = (spread * resampled[1:].std(axis=0) for resampled in (values, crossings))
    return Reading(values[0], next(errors), crossings[0], next(errors), float(failed[nearest]))


def _ratio(with_signal: Floats, without: Floats) -> Floats:
    return np.where(without > 0, with_signal / np.maximum(without, 1e-300), 1.0)


def _at_quantile(with_signal: Floats, without: Floats, grid: Grid, p: float) -> tuple[Floats, Floats]:
    """Both tails where that without signal holds ``p``. A value that repeats stays whole."""
    rows, last = np.arange(len(without)), without.shape[1] - 1
    low = np.maximum(np.count_nonzero(without >= p, axis=1) - 1, 0)
    high = np.minimum(low + 1, last)
    whole = np.isin(np.append(-np.inf, grid.edges), grid.atoms)[low] | (low == last)
    inside = np.maximum(without[rows, low] - without[rows, high], 1e-300)
    share = np.where(whole, 0, np.clip((without[rows, low] - p) / inside, 0, 1))
    first, second = (tail[rows, low] + share * (tail[rows, high] - tail[rows, low]) for tail in (with_signal, without))
    return first, second


def _crossings(distances: Floats, values: Floats, alpha: float) -> Floats:
    """Interpolate ln(-ln CLs) in ln(distance), which is nearly linear for few events and for many alike.

    The values are first put in order along the nodes, so that noise cannot make a second crossing.
    """
    heights = np.sort(np.log(-np.log(np.clip(values, alpha**4, alpha**0.03))), axis=1) - np.log(-np.log(alpha))
    places, below = np.log(distances), np.count_nonzero(heights < 0, axis=1)
    low = np.clip(below - 1, 0, len(places) - 2)
    first, second = (np.take_along_axis(heights, k[:, None], axis=1)[:, 0] for k in (low, low + 1))
    slope = (second - first) / (places[low + 1] - places[low])
    slope = np.where((below == 0) | (below == len(places)), np.clip(slope, *SLOPES), slope)
    beyond = below == len(places)
    step = np.clip(-np.where(beyond, second, first) / slope, -1.6, np.where(beyond, 1.6, np.inf))
    return np.asarray(np.exp(places[low + beyond] + step))

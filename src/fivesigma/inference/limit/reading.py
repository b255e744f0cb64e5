"""From the sums of a recycled run to CLs at each node, and to where it crosses the level; all with errors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...arrays import Bools, Floats
from ...sampling.distribution import Grid
from .criterion import Criterion
from .recycling import GROUPS, OWN, RECYCLED, WITHOUT, Node, Sums

RESAMPLINGS = 128
SLOPES = (0.7, 4.0)
"""The range of the slope of ln(-ln CLs) against ln(distance) with which a crossing beyond the nodes is extrapolated."""


class Reading(NamedTuple):
    """``values`` has a row for each node, and a column for the observed outcome and for each band.

    ``variances`` are those of the crossings: a row from the toys without signal, and one from those with it. Near the
    observed crossing, failed fits could move a share ``failed`` of the tail with signal, a share ``tied`` ties with
    the data, and ``reached`` says that some toy without signal was in the tail.
    """

    values: Floats
    value_errors: Floats
    crossings: Floats
    variances: Floats
    failed: float
    tied: float
    reached: bool

    @property
    def errors(self) -> Floats:
        return np.sqrt(self.variances.sum(axis=0))


def read(
    sums: Sums, nodes: Sequence[Node], grids: Sequence[Grid], distances: Floats, bands: Floats, criterion: Criterion
) -> Reading:
    """Row 0 of each array has every group once. Then the toys without signal are resampled, and then those with it."""
    repeats = np.ones((3, 1 + 2 * RESAMPLINGS, GROUPS))
    draws = np.random.default_rng(0).multinomial(GROUPS, np.full(GROUPS, 1 / GROUPS), RESAMPLINGS)
    repeats[[WITHOUT, RECYCLED], 1 : 1 + RESAMPLINGS] = repeats[OWN, 1 + RESAMPLINGS :] = draws
    tables = np.split(sums.table, np.cumsum([len(grid.edges) + 1 for grid in grids])[:-1], axis=2)
    rows, observed = [], []
    for node, grid, table, (_, own) in zip(nodes, grids, tables, sums.sizes, strict=True):
        tails = repeats @ np.cumsum(table[..., ::-1], axis=2)[..., ::-1]
        total = np.maximum(tails[WITHOUT, :, :1], 1e-300)
        without, with_signal = tails[WITHOUT] / total, tails[RECYCLED] / total + tails[OWN] / own
        start = np.searchsorted(grid.edges, node.threshold, side="right")
        pairs = [(with_signal[:, start], without[:, start])]
        pairs += [_at_quantile(with_signal, without, grid, p) for p in bands]
        rows.append([_ratio(*pair) if criterion.ratio else pair[0] for pair in pairs])
        tied = -np.diff(with_signal[0], append=0)[start] * _repeating(grid)[start]
        observed.append((max(with_signal[0, start], 1e-300), without[0, start], tied))
    values = np.minimum(rows, 1).transpose(2, 0, 1)
    spreads = np.sqrt(_variances(values))
    value_errors = np.hypot(*spreads)
    allowed = values[0] - 4 * value_errors > criterion.alpha
    crossings = _crossings(distances, values, allowed, criterion.alpha)
    # Between two nodes their noise seems to average out, but the true crossing may lie at one. So both move together.
    low, high = (_crossings(distances, values[0] + sign * spreads, allowed, criterion.alpha) for sign in (-1, 1))
    variances = np.maximum(_variances(crossings), ((high - low) / 2) ** 2)
    k = int(np.argmin(np.abs(distances - crossings[0, 0])))
    above, below, tied = map(float, observed[k])
    failed = float(np.sum(sums.lost[k] / np.maximum(sums.sizes[k], 1))) / above
    return Reading(
        values[0],
        value_errors,
        crossings[0],
        variances,
        failed,
        tied / above,
        below > 0 or not criterion.ratio,
    )


def _variances(resampled: Floats) -> Floats:
    return np.asarray(resampled[1:].reshape(2, RESAMPLINGS, *resampled.shape[1:]).var(axis=1) * GROUPS / (GROUPS - 1))


def _ratio(with_signal: Floats, without: Floats) -> Floats:
    return np.where(without > 0, with_signal / np.maximum(without, 1e-300), 1.0)


def _repeating(grid: Grid) -> Bools:
    """The bins that hold one repeating value."""
    return np.append(False, np.isclose(grid.edges[:, None], grid.atoms, rtol=1e-6, atol=1e-9).any(axis=1))


def _at_quantile(with_signal: Floats, without: Floats, grid: Grid, p: float) -> tuple[Floats, Floats]:
    """Both tails where that without signal holds ``p``. A value that repeats stays whole."""
    rows, last = np.arange(len(without)), without.shape[1] - 1
    low = np.maximum(np.count_nonzero(without >= p, axis=1) - 1, 0)
    high = np.minimum(low + 1, last)
    whole = _repeating(grid)[low] | (low == last)
    inside = np.maximum(without[rows, low] - without[rows, high], 1e-300)
    share = np.where(whole, 0, np.clip((without[rows, low] - p) / inside, 0, 1))
    first, second = (tail[rows, low] + share * (tail[rows, high] - tail[rows, low]) for tail in (with_signal, without))
    return first, second


def _crossings(distances: Floats, values: Floats, allowed: Bools, alpha: float) -> Floats:
    """Interpolate ln(-ln CLs) in ln(distance), which is nearly linear for few events and for many alike.

    Of several crossings it takes the first beyond all the nodes that are surely ``allowed``.
    """
    heights = np.log(-np.log(np.clip(values, alpha**4, alpha**0.03))) - np.log(-np.log(alpha))
    places = np.log(distances)
    excluded = (heights >= 0) & ~np.logical_or.accumulate(allowed[::-1])[::-1]
    below = np.where(excluded.any(axis=1), excluded.argmax(axis=1), len(places))
    low = np.clip(below - 1, 0, len(places) - 2)
    first, second = (np.take_along_axis(heights, k[:, None], axis=1)[:, 0] for k in (low, low + 1))
    slope = (second - first) / (places[low + 1] - places[low])
    slope = np.where((first < 0) & (second >= 0), slope, np.clip(slope, *SLOPES))
    beyond = below == len(places)
    step = np.clip(-np.where(beyond, second, first) / slope, -1.6, np.where(beyond, 1.6, np.inf))
    return np.asarray(np.exp(places[low + beyond] + step))

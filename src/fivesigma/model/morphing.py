"""Read's interpolation between two histograms, for making new templates. Fits have their own, in the engine."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Floats
from ..errors import InputError

if TYPE_CHECKING:
    from .structure import Channel


def axis_of(channel: Channel, source: str) -> Floats:
    """The edges along which the channel's templates can be moved."""
    if len(channel.edges) > 1:
        raise InputError(f"{source}: channel '{channel.name}': new templates are morphed horizontally only in 1D")
    return channel.edges[0] if channel.edges else np.arange(len(channel.observed) + 1.0)


def morph_horizontally(start: Floats, end: Floats, fraction: float, edges: Floats) -> Floats:
    """The histogram ``fraction`` of the way from ``start`` to ``end``. What leaves the range enters the outer bins."""
    total = max((1 - fraction) * start.sum() + fraction * end.sum(), 0.0)
    if not (start.any() and end.any()):
        return (start + end) * (total / (start + end).sum()) if total else np.zeros_like(start)
    cumulatives = [np.cumsum(np.append(0.0, values)) for values in (start, end)]
    cumulatives = [cumulative / cumulative[-1] for cumulative in cumulatives]
    levels = np.union1d(*cumulatives)
    first, second = (_quantiles(cumulative, levels, edges) for cumulative in cumulatives)
    places = np.maximum.accumulate((1 - fraction) * first + fraction * second)
    inner = np.interp(edges[1:-1], places, np.repeat(levels, 2)[1:-1])
    return total * np.diff(inner, prepend=0.0, append=1.0).clip(min=0)


def _quantiles(cumulative: Floats, levels: Floats, edges: Floats) -> Floats:
    """Where each slice between two levels starts and ends. Slices skip empty bins, so that gaps stay empty."""
    index = np.searchsorted(cumulative, levels[:-1], side="right") - 1
    within = (np.stack([levels[:-1], levels[1:]]) - cumulative[index]) / np.diff(cumulative)[index]
    return np.asarray(edges[index] + within * np.diff(edges)[index]).T.ravel()

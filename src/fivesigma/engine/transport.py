"""Cuts the templates of a horizontal morph into pieces of equal cumulative probability (Read's method)."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints


class Pieces(NamedTuple):
    """Intervals of cumulative probability. Each lies within one bin of every template, a row of the 2D arrays."""

    mass: Floats
    bin: Ints
    low: Floats
    high: Floats


def cut(templates: Floats, edges: Floats) -> Pieces:
    """Cut templates at every level at which any of their cumulative distributions has a knot."""
    cumulative = np.cumsum(np.pad(templates, ((0, 0), (1, 0))), axis=1)
    cumulative /= cumulative[:, -1:]
    levels = np.unique(cumulative)
    levels = levels[np.diff(levels, prepend=-1) > 1e-13]
    middle = (levels[:-1] + levels[1:]) / 2
    bins = np.array([np.searchsorted(row, middle) - 1 for row in cumulative])
    start, end = np.take_along_axis(cumulative, bins, 1), np.take_along_axis(cumulative, bins + 1, 1)

    def place(level: Floats) -> Floats:
        fraction = np.where(end - level < 1e-13, 1, np.clip((level - start) / (end - start), 0, 1))
        return edges[bins] * (1 - fraction) + edges[bins + 1] * fraction

    return Pieces(np.diff(levels), bins, place(levels[:-1]), place(levels[1:]))


def strips(templates: Floats, edges: Sequence[Floats]) -> Iterator[tuple[Floats, Floats, Pieces]]:
    """Each strip's lower and upper end in y, for every template, and its pieces along x, of unit mass in all."""
    if len(edges) == 1:
        yield np.zeros(len(templates)), np.ones(len(templates)), cut(templates, edges[0])
        return
    planes = templates.reshape(len(templates), len(edges[0]) - 1, -1)
    along_y = cut(planes.sum(axis=1), edges[1])
    for k, mass in enumerate(along_y.mass):
        along_x = cut(planes[np.arange(len(planes)), :, along_y.bin[:, k]], edges[0])
        yield along_y.low[:, k], along_y.high[:, k], along_x._replace(mass=along_x.mass * mass)

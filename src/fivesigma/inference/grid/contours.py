"""Where CLs crosses a level, between points on a line or in a plane."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from ...arrays import Floats, Ints
from .results import Contour, GridPoint, Line

SMALLEST_CLS = 1e-15


def height(cls: ArrayLike) -> Floats:
    """CLs as a two-sided z. That is about proportional to the signal's size, so it is the thing to interpolate."""
    return -ndtri(np.clip(cls, SMALLEST_CLS, 1) / 2)


def find_contour(labels: Sequence[str], points: Sequence[GridPoint], alpha: float) -> Contour | None:
    """The contour, if the points differ in one or two values, which are numbers, and no two coincide."""
    axes = [k for k in range(len(labels)) if len({point.values[k] for point in points}) > 1]
    values = [tuple(point.values[k] for k in axes) for point in points]
    if len(axes) not in (1, 2) or len(set(values)) < len(values):
        return None
    if not all(isinstance(value, int | float) and np.isfinite(value) for row in values for value in row):
        return None
    places, level = np.array(values, float), float(height(alpha))
    heights = height([(point.cls, *point.expected) for point in points]).T
    scaled = (places - places.mean(axis=0)) / np.ptp(places, axis=0)
    if np.linalg.matrix_rank(scaled, tol=1e-9) == 1:
        axes, places, triangles = axes[:1], places[:, :1], np.zeros((0, 3), int)
        lines = [tuple(_stretches(places[:, 0], row - level)) for row in heights]
    else:
        from scipy.spatial import Delaunay

        triangles = Delaunay(scaled).simplices
        lines = [tuple(_lines(places, triangles, row - level)) for row in heights]
    names = tuple(labels[k] for k in axes)
    return Contour(names, lines[0], tuple(lines[1:]), level, _rows(places), _rows(heights), _rows(triangles))


def _stretches(x: Floats, excess: Floats) -> Iterator[Line]:
    """The stretches over which the excess is not negative."""
    x, excess = np.sort(x), excess[np.argsort(x)]
    inside = excess >= 0
    crossings = [_crossing(x, excess, k, k + 1) for k in np.flatnonzero(np.diff(inside)).tolist()]
    ends = [*x[:1][inside[:1]], *crossings, *x[-1:][inside[-1:]]]
    return (((float(low),), (float(high),)) for low, high in zip(ends[::2], ends[1::2], strict=True))


def _lines(places: Floats, triangles: Ints, excess: Floats) -> Iterator[Line]:
    """The lines on which the excess is zero. A triangle joins its two crossed edges; a loop repeats its start."""
    joined = defaultdict(list)
    for triangle in np.sort(triangles).tolist():
        crossed = [(i, j) for i, j in itertools.combinations(triangle, 2) if (excess[i] >= 0) != (excess[j] >= 0)]
        for edge, other in itertools.permutations(crossed, 2):
            joined[edge].append(other)
    for start in sorted(joined, key=lambda edge: len(joined[edge])):  # the ends of open lines first
        path = [start]
        while joined[path[-1]]:
            path.append(joined[path[-1]].pop())
            joined[path[-1]].remove(path[-2])
        if len(path) > 1:
            yield _rows(np.array([_crossing(places, excess, *edge) for edge in path]))


def _crossing(places: Floats, excess: Floats, i: int, j: int) -> Floats:
    return places[i] + (places[j] - places[i]) * excess[i] / (excess[i] - excess[j])


def _rows(array: np.ndarray) -> tuple[tuple, ...]:
    return tuple(map(tuple, array.tolist()))

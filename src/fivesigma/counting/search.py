"""Roots and maxima of many functions at once.

A *row* is one problem of a batch. Functions take row numbers and as many points, so finished rows cost nothing.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ..arrays import Floats, Ints

RowFunction: TypeAlias = Callable[[Ints, Floats], Floats]

ZOOM_POINTS = 9


def on_grid(function: RowFunction, rows: Ints, grid: Floats) -> Floats:
    """The function on a matrix of points, one line of it per row."""
    return function(np.repeat(rows, grid.shape[1]), grid.ravel()).reshape(grid.shape)


def spaced(low: Floats, high: Floats, points: int) -> Floats:
    """Evenly spaced points, one line per row."""
    return low[:, None] + (high - low)[:, None] * np.linspace(0, 1, points)


def crossing(
    function: RowFunction, guess: Floats, slope: Floats, low: Floats, high: Floats, tolerance: float | None = None
) -> Floats:
    """The first point in [low, high] where a rising function is not negative: infinity if there is none.

    Secant steps start from ``guess`` and a rough ``slope``; bisection takes over where they stall, as at a jump.
    ``tolerance`` is in the function's value. Without one the search is over whole numbers, and exact.
    """
    answer = np.empty(guess.size)
    rows = np.arange(guess.size)
    below, above = np.full(guess.size, -np.inf), np.full(guess.size, np.inf)
    resolution = np.ones(guess.size) if tolerance is None else tolerance / slope
    x = np.clip(np.round(guess) if tolerance is None else guess, low, high)
    last_x = last_value = np.full(guess.size, np.nan)
    step = 0
    while rows.size:
        value = function(rows, x)
        below, above = np.where(value >= 0, below, x), np.where(value >= 0, x, above)
        aim = x - value / ((value - last_value) / (x - last_x) if step else slope)
        done = (above - below <= np.maximum(resolution, 1e-15 * np.abs(x))) | (above <= low) | (below >= high)
        answer[rows] = above
        if tolerance is not None:
            close = (np.abs(value) < tolerance) & (aim >= below) & (aim <= above) & ~done
            answer[rows[close]] = aim[close]
            done |= close
        stride = 2.0**step / slope
        cautious = np.where(np.isinf(below), x - stride, np.where(np.isinf(above), x + stride, (below + above) / 2))
        stalled = step > 6 and step % 3 > 0
        aim = np.where((aim >= below) & (aim <= above) & np.isfinite(aim + last_value if step else aim), aim, cautious)
        aim = cautious if stalled else aim
        if tolerance is None:
            aim = np.clip(np.ceil(aim), below + 1, above - 1)
        state = rows, np.clip(aim, low, high), x, value, below, above, low, high, slope, resolution
        rows, x, last_x, last_value, below, above, low, high, slope, resolution = (part[~done] for part in state)
        step += 1
    return answer


def maximum(function: RowFunction, rows: Ints, grid: Floats) -> tuple[Floats, Floats]:
    """Each row's largest value, and its place, between the ends of a grid that resolves the function's peaks.

    ``rows`` runs upward from 0 and gives the row of each grid point; a row has at least three, in rising order.
    """
    values = function(rows, grid)
    index = np.arange(rows.size)
    first, last = np.searchsorted(rows, rows), np.searchsorted(rows, rows, "right") - 1
    left, right = np.maximum(index - 1, first), np.minimum(index + 1, last)
    middle = np.clip(index, first + 1, last - 1)
    bend = np.abs(values[middle - 1] - 2 * values[middle] + values[middle + 1])
    best = np.maximum.reduceat(values, np.unique(first))[rows]
    is_peak = (values >= values[left]) & (values >= values[right])
    rises_to_the_end = (middle != index) & (values - values[middle] > 2 * bend)
    peaks = np.flatnonzero(is_peak & ~rises_to_the_end & (values + bend / 2 > best + 1e-7))
    if peaks.size:
        values[peaks], places = _climb(function, rows[peaks], grid[left[peaks]], grid[right[peaks]], values[peaks])
        grid = grid.copy()
        grid[peaks] = places
    winners = np.lexsort((values, rows))[np.unique(last)]
    return values[winners], grid[winners]


def _climb(function: RowFunction, rows: Ints, low: Floats, high: Floats, known: Floats) -> tuple[Floats, Floats]:
    """Zoom in on one peak per interval until a parabola through the best three points gives its height."""
    height, place = known.copy(), (low + high) / 2
    pending = np.arange(rows.size)
    for _ in range(12):
        grid = spaced(low, high, ZOOM_POINTS)
        values = on_grid(function, rows[pending], grid)
        lines, top = np.arange(pending.size), values.argmax(axis=1)
        middle = np.clip(top, 1, ZOOM_POINTS - 2)
        before, centre, after = (values[lines, middle + offset] for offset in (-1, 0, 1))
        bend = 2 * centre - before - after
        gain = np.where((top == middle) & (bend > 0) & (bend < 1e-3), (after - before) ** 2 / (8 * bend), 0)
        height[pending], place[pending] = np.maximum(known[pending], values[lines, top] + gain), grid[lines, top]
        low, high = grid[lines, np.maximum(top - 1, 0)], grid[lines, np.minimum(top + 1, ZOOM_POINTS - 1)]
        coarse = np.abs(bend) > 1e-5
        pending, low, high = pending[coarse], low[coarse], high[coarse]
        if not pending.size:
            break
    return height, place

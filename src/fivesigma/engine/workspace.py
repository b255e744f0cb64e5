"""Allocates the memory that kernels work in."""

import threading
from collections.abc import Callable

import numpy as np

from ..arrays import Floats
from .kernels import tables
from .kernels.lanes import LANES
from .kernels.tables import Layout, Search, Work

KEPT_BYTES = 200e6
"""Each thread keeps the memory for its last layout, unless that is more than this."""

_LAST = threading.local()

Sizes = dict[str, tuple[int, int]]
"""For each ``[item, LANES]`` array, its items and those for which there is room in front of it."""


def room_to_evaluate(layout: Layout) -> Work:
    """It holds leftovers, so every lane must be loaded anew."""
    return Work(**_arena(layout, "work", _work_sizes)[1])


def room_to_fit(layout: Layout, own_hessian: bool) -> tuple[Work, Search]:
    """It is cleared, so that no fit depends on what its thread did before."""
    name = "own search" if own_hessian else "search"
    arenas = _arena(layout, "work", _work_sizes), _arena(layout, name, lambda _: _search_sizes(layout, own_hessian))
    for buffer, _ in arenas:
        buffer.fill(0)
    records = {"lanes": np.zeros(LANES, tables.LANE), "flips": np.zeros((LANES, tables.FLIPS), tables.FLIP)}
    return Work(**arenas[0][1]), Search(**arenas[1][1], **records)


def own_hessian_items(layout: Layout) -> tuple[int, int]:
    """The sizes of the Jacobian and of the matrix that a fit's own Hessian needs."""
    return layout.first_local * len(layout.bins), (min(layout.n_global, len(layout.bins)) + 1) ** 2


def _arena(layout: Layout, name: str, sizes_of: Callable[[Layout], Sizes]) -> tuple[Floats, dict[str, Floats]]:
    """One buffer, and the arrays in it, each on a cache line."""
    if getattr(_LAST, "layout", None) is not layout:
        _LAST.layout, _LAST.arenas = layout, {}
    if name in _LAST.arenas:
        return _LAST.arenas[name]
    sizes = sizes_of(layout)
    buffer = np.zeros((sum(map(sum, sizes.values())) + len(sizes) + 1) * LANES)
    arrays, start = {}, -buffer.ctypes.data % 64 // 8
    for key, (items, in_front) in sizes.items():
        start += in_front * LANES
        arrays[key] = buffer[start : start + (items + 1) * LANES].reshape(-1, LANES)[:items]
        start += (items + 1) * LANES
    if buffer.nbytes < KEPT_BYTES:
        _LAST.arenas[name] = buffer, arrays
    return buffer, arrays


def _work_sizes(layout: Layout) -> Sizes:
    bins, parameters = len(layout.bins), len(layout.parameters)
    items = {
        "lower upper": parameters,
        "row partial adjoint": len(layout.rows),
        "reshaping content": len(layout.cells),
        "norm norm_adjoint": len(layout.samples),
        "yields pull weight multiplier": bins,
        "data": bins + parameters,
        "load": bins + parameters - layout.first_local,
        "scalars": 3,
        "scratch": 2 * int(np.max(layout.strips["x_bins"] + layout.strips["y_bins"], initial=0)),
    }
    return _each(items) | dict.fromkeys(("value", "gradient", "curvature", "bend"), (parameters, len(layout.nodes)))


def _search_sizes(layout: Layout, own_hessian: bool) -> Sizes:
    n, bins = layout.n_global, len(layout.bins)
    jacobian, matrix = own_hessian_items(layout) if own_hessian else (0, 0)
    items = {
        "point gradient direction free scaling": n,
        "steps changes": tables.MEMORY * n,
        "signals": 9,
        "coefficients": 2 * tables.MEMORY,
        "vector": 2 * n + 3,
        "spare": bins + 3,
        "matrix": matrix,
    }
    return _each(items) | {"jacobian": (jacobian, len(layout.nodes) * bins * own_hessian)}


def _each(items: dict[str, int]) -> Sizes:
    return {name: (count, 0) for names, count in items.items() for name in names.split()}

"""Allocates the memory that kernels work in."""

import threading

import numpy as np

from .kernels import tables
from .kernels.lanes import LANES
from .kernels.tables import Layout, Search, Work

_LAST = threading.local()


def _lanes(items: int, in_front: int = 0) -> tables.Table:
    """A zeroed ``[items, LANES]`` array on a cache line, with room for ``in_front`` items before it."""
    buffer = np.zeros((items + in_front + 2) * LANES)
    start = -buffer.ctypes.data % 64 // 8 + in_front * LANES
    return buffer[start : start + (items + 1) * LANES].reshape(-1, LANES)[:items]


def new_work(layout: Layout) -> Work:
    """Room for one evaluation."""
    bins, parameters, cells = len(layout.bins), len(layout.parameters), len(layout.cells)
    return Work(
        **{name: _lanes(parameters, len(layout.nodes)) for name in ("value", "gradient", "curvature", "bend")},
        **{name: _lanes(parameters) for name in ("lower", "upper")},
        **{name: _lanes(len(layout.rows)) for name in ("row", "partial", "adjoint")},
        **{name: _lanes(cells) for name in ("reshaping", "content")},
        **{name: _lanes(len(layout.samples)) for name in ("norm", "norm_adjoint")},
        **{name: _lanes(bins) for name in ("yields", "pull", "weight", "multiplier")},
        data=_lanes(bins + parameters),
        load=_lanes(bins + parameters - layout.first_local),
        scalars=_lanes(3),
        scratch=_lanes(2 * int(np.max(layout.strips["x_bins"] + layout.strips["y_bins"], initial=0))),
    )


def reused_work(layout: Layout) -> Work:
    """The same, kept by each thread for its last layout. It holds leftovers, so every lane must be loaded anew."""
    if getattr(_LAST, "layout", None) is not layout:
        _LAST.layout, _LAST.work = layout, new_work(layout)
    return _LAST.work


def own_hessian_items(layout: Layout) -> tuple[int, int]:
    """The sizes of the Jacobian and of the matrix that a fit's own Hessian needs."""
    return layout.first_local * len(layout.bins), (min(layout.n_global, len(layout.bins)) + 1) ** 2


def new_search(layout: Layout, own_hessian: bool) -> Search:
    """Room for the solver."""
    n, bins = layout.n_global, len(layout.bins)
    jacobian, matrix = own_hessian_items(layout) if own_hessian else (0, 0)
    return Search(
        **{name: _lanes(n) for name in ("point", "gradient", "direction", "free", "scaling")},
        **{name: _lanes(tables.MEMORY * n) for name in ("steps", "changes")},
        lanes=np.zeros(LANES, tables.LANE),
        flips=np.zeros((LANES, tables.FLIPS), tables.FLIP),
        signals=_lanes(9),
        coefficients=_lanes(2 * tables.MEMORY),
        vector=_lanes(2 * n + 3),
        spare=_lanes(bins + 3),
        jacobian=_lanes(jacobian, len(layout.nodes) * bins * own_hessian),
        matrix=_lanes(matrix),
    )

"""Horizontal morphing, by Read's method.

A template is cut into segments of fixed mass, whose ends are rows: they move linearly with the parameters. Each
segment is spread evenly over the bins that it covers, and what leaves the axis stays in the end bin. In two
dimensions the template is first cut into strips in y, which move in the same way.
"""

from .jit import inline, kernel
from .lanes import Lanes, Rows, after, all_lanes, any_lane, clip, lanes, maximum, minimum, rows, where
from .tables import Layout, Table, Work


@inline
def _first_bin(edges: Table, origin: int, bins: int, start: Lanes, guess: int) -> int:
    """The lowest bin in which any lane's segment starts."""
    while guess > 0 and any_lane(start < edges[origin + guess]):
        guess -= 1
    while guess < bins - 1 and all_lanes(start >= edges[origin + guess + 1]):
        guess += 1
    return guess


@inline
def _spread(edges: Table, origin: int, bins: int, a: Lanes, b: Lanes, mass: float, out: Rows, guess: int) -> int:
    """Add a segment from ``a`` to ``b`` to ``out``. Returns its first bin, a good guess for the next segment."""
    start = minimum(a, b)
    density = 1 / maximum(abs(b - a), 1e-15)
    i = first = _first_bin(edges, origin, bins, start, guess)
    placed = lanes(0)
    while i < bins - 1 and any_lane(maximum(a, b) > edges[origin + i + 1]):
        below = clip((edges[origin + i + 1] - start) * density, 0, 1)
        out[i] += mass * (below - placed)
        placed = below
        i += 1
    out[i] += mass * (1 - placed)
    return first


@inline
def _gather(
    edges: Table, origin: int, bins: int, a: Lanes, b: Lanes, adjoint: Rows, guess: int
) -> tuple[Lanes, Lanes, int]:
    """The derivatives with respect to the ends of a segment of unit mass, from those with respect to the bins."""
    start = minimum(a, b)
    density = 1 / maximum(abs(b - a), 1e-15)
    i = first = _first_bin(edges, origin, bins, start, guess)
    by_both, by_end = lanes(0), lanes(0)
    while i < bins - 1 and any_lane(maximum(a, b) > edges[origin + i + 1]):
        below = (edges[origin + i + 1] - start) * density
        flow = where((below > 0) & (below < 1), (adjoint[i + 1] - adjoint[i]) * density, 0)
        by_both += flow
        by_end += flow * below
        i += 1
    by_start = by_both - by_end
    return where(a <= b, by_start, by_end), where(a <= b, by_end, by_start), first


@kernel
def _spread_along_x(layout: Layout, strip: Table, row: Rows, out: Rows) -> None:
    i = 0
    for k in range(strip.first, strip.last):
        segment = layout.segments[k]
        i = _spread(
            layout.edges, strip.x_edges, strip.x_bins, row[segment.low], row[segment.high], segment.mass, out, i
        )


@kernel
def _project_strip(layout: Layout, strip: Table, row: Rows, along_x: Rows, along_y: Rows) -> None:
    for i in range(strip.x_bins):
        along_x[i] = 0
    for j in range(strip.y_bins):
        along_y[j] = 0
    _spread_along_x(layout, strip, row, along_x)
    _spread(layout.edges, strip.y_edges, strip.y_bins, row[strip.y_low], row[strip.y_high], 1.0, along_y, 0)


@kernel
def morph(layout: Layout, work: Work) -> None:
    """Add the horizontally morphed templates to their cells."""
    row = rows(work.row)
    for strip in layout.strips:
        cell = after(row, strip.cell)
        if strip.y_bins == 1:
            _spread_along_x(layout, strip, row, cell)
            continue
        along_x = rows(work.scratch)
        along_y = after(along_x, strip.x_bins)
        _project_strip(layout, strip, row, along_x, along_y)
        for j in range(strip.y_bins):
            if any_lane(along_y[j] > 0):
                for i in range(strip.x_bins):
                    cell[i * strip.y_bins + j] += along_x[i] * along_y[j]


@kernel
def chain_morph(layout: Layout, work: Work) -> None:
    """Pass the cells' adjoints on to the ends of the segments and strips."""
    row, adjoint = rows(work.row), rows(work.adjoint)
    for strip in layout.strips:
        by_cell = by_x = after(adjoint, strip.cell)
        if strip.y_bins > 1:
            along_x = rows(work.scratch)
            along_y = after(along_x, strip.x_bins)
            by_x = after(along_y, strip.y_bins)
            by_y = after(by_x, strip.x_bins)
            _project_strip(layout, strip, row, along_x, along_y)
            for j in range(strip.y_bins):
                by_y[j] = 0
            for i in range(strip.x_bins):
                by_x[i] = 0
                for j in range(strip.y_bins):
                    by_x[i] += by_cell[i * strip.y_bins + j] * along_y[j]
                    by_y[j] += by_cell[i * strip.y_bins + j] * along_x[i]
            low, high = row[strip.y_low], row[strip.y_high]
            by_low, by_high, _ = _gather(layout.edges, strip.y_edges, strip.y_bins, low, high, by_y, 0)
            adjoint[strip.y_low] += by_low
            adjoint[strip.y_high] += by_high
        i = 0
        for k in range(strip.first, strip.last):
            segment = layout.segments[k]
            low, high = row[segment.low], row[segment.high]
            by_low, by_high, i = _gather(layout.edges, strip.x_edges, strip.x_bins, low, high, by_x, i)
            adjoint[segment.low] += segment.mass * by_low
            adjoint[segment.high] += segment.mass * by_high

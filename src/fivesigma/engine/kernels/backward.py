"""From each bin's pull back to the parameters: the gradient, and the Jacobian of the yields."""

from .formulas import chain_formulas
from .interpolation import code4_log_slope, even_function
from .jit import inline, kernel
from .lanes import Lanes, Rows, after, clip, lanes, rows, where
from .morphing import chain_morph
from .tables import SMOOTH, Layout, Work


@kernel
def _chain_cells(layout: Layout, work: Work) -> None:
    """The adjoints of the norms and of the rows that act on single cells."""
    row, partial, adjoint, content = rows(work.row), rows(work.partial), rows(work.adjoint), rows(work.content)
    norm, by_norm, pull, n_bins = rows(work.norm), rows(work.norm_adjoint), rows(work.pull), len(layout.bins)
    local = after(rows(work.value), layout.first_local - n_bins)
    for s in range(len(layout.samples)):
        sample, scale, total = layout.samples[s], norm[s], lanes(0)
        for i in range(sample.cells):
            c = sample.cell + i
            load, force = layout.cells[c].load, pull[sample.bin + i]
            factor = local[load] if load >= n_bins else lanes(1)
            content[c] = share = row[c] * factor
            partial[c] = slope = scale * factor
            adjoint[c] = force * slope
            total += force * share
        by_norm[s] = total
    for error in layout.errors:
        sigma = rows(work.load)[error.load]  # it has a corner at zero, from which norms can only rise
        share = local[error.load] * where(sigma > 0, error.variance * norm[error.sample] / sigma, error.variance**0.5)
        content[error.cell] += share
        by_norm[error.sample] += share * pull[layout.rows[error.cell].bin]
    for k in range(len(layout.cell_factors) - 1, -1, -1):
        c, r = layout.cell_factors[k].target, layout.cell_factors[k].row
        row[c] = before = partial[r]
        partial[r], adjoint[r] = partial[c] * before, adjoint[c] * before
        partial[c] *= row[r]
        adjoint[c] *= row[r]
    for how in layout.reshaped:
        sample, mean = layout.samples[how.sample], lanes(0)
        if how.normalise:
            for c in range(sample.cell, sample.cell + sample.cells):
                mean += adjoint[c] * row[c]
            mean *= 1 / how.total
        for c in range(sample.cell, sample.cell + sample.cells):
            adjoint[c] = (adjoint[c] - mean) * rows(work.reshaping)[c]
            partial[c] *= rows(work.reshaping)[c]


@kernel
def _chain_norms(layout: Layout, work: Work) -> None:
    """The adjoints of the rows that scale whole samples."""
    row, partial, adjoint = rows(work.row), rows(work.partial), rows(work.adjoint)
    norm, by_norm, n_cells = rows(work.norm), rows(work.norm_adjoint), len(layout.cells)
    for s in range(len(layout.samples)):
        partial[n_cells + s], adjoint[n_cells + s] = norm[s], norm[s] * by_norm[s]
    later, sample = lanes(1), -1
    for k in range(len(layout.sample_factors) - 1, -1, -1):
        factor = layout.sample_factors[k]
        if factor.target != sample:
            later, sample = lanes(1), factor.target
        partial[factor.row] *= later
        adjoint[factor.row] = partial[factor.row] * by_norm[sample]
        later *= row[factor.row]


@inline
def _add_to_column(layout: Layout, work: Work, column: Rows, r: int, slope: Lanes) -> None:
    """Add to a variable's column of the Jacobian what it does through row ``r``."""
    place, content = layout.rows[r], rows(work.content)
    cell, first, slope = place.cell, place.bin, slope * rows(work.partial)[r]
    if place.cells == 0:
        column[first] += slope
    for i in range(place.cells):
        column[first + i] += slope * content[cell + i]


@kernel
def differentiate(layout: Layout, work: Work, jacobian: Rows, with_jacobian: bool) -> None:
    """Add the bins' share to the gradient and curvature; optionally fill the ``[variable, bin]`` Jacobian too.

    The Jacobian only preconditions fits, so it may be rough: it leaves out renormalising, and follows a horizontal
    morph by its guide terms.
    """
    value, gradient, curvature, bend = rows(work.value), rows(work.gradient), rows(work.curvature), rows(work.bend)
    adjoint, n_cells, n_bins = rows(work.adjoint), len(layout.cells), len(layout.bins)
    for r in range(n_cells + len(layout.samples), len(layout.rows)):
        adjoint[r] = 0
    for v in range(-len(layout.nodes), layout.first_local):
        bend[v] = 0
        if not 0 <= v < layout.n_global:
            gradient[v], curvature[v] = lanes(0), lanes(0)
    if with_jacobian:
        for k in range(-len(layout.nodes) * n_bins, layout.first_local * n_bins):
            jacobian[k] = 0
    _chain_cells(layout, work)
    _chain_norms(layout, work)
    chain_morph(layout, work)
    for basis in layout.bases:
        v, by_slope, by_even = basis.variable, lanes(0), lanes(0)
        _, slope, curve = even_function(basis.kind, basis.width, value[v])
        for k in range(basis.first, basis.last):
            term = layout.terms[k]
            by_slope += term.slope * adjoint[term.row]
            by_even += term.even * adjoint[term.row]
        gradient[v] += by_slope + by_even * slope
        curvature[v] += by_even * curve
        if basis.kind == SMOOTH:
            bend[v] += by_even
        if with_jacobian:
            column = after(jacobian, v * n_bins)
            for k in range(basis.first_guide, basis.last_guide):
                term = layout.terms[k]
                _add_to_column(layout, work, column, term.row, term.slope + term.even * slope)
    for group in layout.rate_groups:
        v, by_slope, by_even = group.variable, lanes(0), lanes(0)
        caution = lanes(0)  # the size of the products' curvature, which the Jacobian does not see
        t, column = clip(value[v], -1, 1), after(jacobian, v * n_bins)
        for k in range(group.first, group.last):
            rate = layout.rates[k]
            r, slope = n_cells + rate.sample, code4_log_slope(rate, t)
            by_slope += adjoint[r] * slope
            by_even += adjoint[r] * rate.even
            if with_jacobian:
                caution += abs(adjoint[r]) * slope * slope
                _add_to_column(layout, work, column, r, slope)
        gradient[v] += by_slope
        curvature[v] += by_even * even_function(SMOOTH, 1.0, t)[2] + caution
        bend[v] += by_even
    chain_formulas(layout, work, gradient, 1)
    if with_jacobian:
        chain_formulas(layout, work, jacobian, n_bins)

"""From the variables to each bin's loads: the forward half of an evaluation."""

from .formulas import evaluate_formulas
from .interpolation import beyond_one, code4, even_function
from .jit import kernel
from .lanes import after, clip, exp, lanes, maximum, rows, sqrt
from .morphing import morph
from .tables import Layout, Work


@kernel
def _sum_rows(layout: Layout, work: Work) -> None:
    value, row = rows(work.value), rows(work.row)
    for r in range(len(layout.rows)):
        row[r] = layout.rows[r].base
    for basis in layout.bases:
        x = value[basis.variable]
        even, _, _ = even_function(basis.kind, basis.width, x)
        for k in range(basis.first, basis.last):
            term = layout.terms[k]
            row[term.row] = row[term.row] + term.slope * x + term.even * even


@kernel
def _multiply_norms(layout: Layout, work: Work) -> None:
    value, row, norm, partial = rows(work.value), rows(work.row), rows(work.norm), rows(work.partial)
    log_norm = after(row, len(layout.cells))
    for s in range(len(layout.samples)):
        norm[s] = 1
    for group in layout.rate_groups:
        t = clip(value[group.variable], -1, 1)
        above, below = beyond_one(value[group.variable])
        for k in range(group.first, group.last):
            rate = layout.rates[k]
            s, log_up, log_down = rate.sample, rate.log_up, rate.log_down
            norm[s] *= code4(rate, t)
            log_norm[s] = log_norm[s] + log_up * above + log_down * below
    for s in range(len(layout.samples)):
        norm[s] *= exp(log_norm[s])
    for factor in layout.sample_factors:
        partial[factor.row] = norm[factor.target]  # the backward pass multiplies in the later factors
        norm[factor.target] *= row[factor.row]


@kernel
def _reshape(layout: Layout, work: Work) -> None:
    """Exponentiate, floor and normalise the templates that ask for it."""
    row, reshaping = rows(work.row), rows(work.reshaping)
    for how in layout.reshaped:
        sample = layout.samples[how.sample]
        cells, summed = range(sample.cell, sample.cell + sample.cells), lanes(0)
        for c in cells:
            content, slope = row[c], lanes(1)
            if how.logarithmic:
                content = slope = layout.cells[c].nominal * exp(content)
            elif how.floor:  # the corner is rounded, so that fits can end on it
                t = clip(content * (1 / layout.cells[c].softness), 0, 1)
                content, slope = maximum(content, 0) * t * (2 - t), t * (4 - 3 * t)
            row[c], reshaping[c] = content, slope
            summed += content
        if how.normalise:
            scale = how.total / maximum(summed, 1e-100)
            for c in cells:
                row[c] *= scale
                reshaping[c] *= scale


@kernel
def compute_loads(layout: Layout, work: Work) -> None:
    """Fill ``work.load``. A bin's yield is its own load, plus each local parameter times that parameter's load."""
    row, norm, load, partial = rows(work.row), rows(work.norm), rows(work.load), rows(work.partial)
    evaluate_formulas(layout, work)
    _sum_rows(layout, work)
    _multiply_norms(layout, work)
    morph(layout, work)
    _reshape(layout, work)
    for factor in layout.cell_factors:
        partial[factor.row] = row[factor.target]
        row[factor.target] *= row[factor.row]
    for i in range(len(work.load)):
        load[i] = 0
    for s in range(len(layout.samples)):
        sample, scale = layout.samples[s], norm[s]
        for c in range(sample.cell, sample.cell + sample.cells):
            load[layout.cells[c].load] += scale * row[c]
    for error in layout.errors:
        load[error.load] += error.variance * norm[error.sample] * norm[error.sample]
    for i in layout.error_loads:
        load[i] = sqrt(load[i])

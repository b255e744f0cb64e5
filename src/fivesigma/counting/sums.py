"""Sums and integrals in log space, for many rows at once, at a cost that hardly grows with the counts."""

import functools
import itertools
from collections.abc import Callable

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..errors import UntrustedResultError
from .search import RowFunction, on_grid, spaced

NEGLIGIBLE = 25.0
"""A term this far below the largest, in its logarithm, is left out."""

SCOUTS = 12
GAUSS_POINTS = 40
TERMS_AT_ONCE = 100_000
MOST_TERMS = 10_000_000


def significant_range(
    scout: Callable[[Ints, Floats], tuple[Floats, Bools]], low: Floats, high: Floats, *, whole: bool
) -> tuple[Floats, Floats]:
    """Shrink [low, high] to where a function with one peak is not negligible.

    ``scout`` gives the function's logarithm, and marks the points beyond which the caller needs no terms.
    """
    low, high = low.copy(), high.copy()
    least = 2 * SCOUTS if whole else 0
    rows = np.flatnonzero(high - low > least)
    column = np.arange(SCOUTS)
    while rows.size:
        width = high[rows] - low[rows]
        grid = spaced(low[rows], high[rows], SCOUTS)
        grid = np.round(grid) if whole else grid
        values, enough = (part.reshape(grid.shape) for part in scout(np.repeat(rows, SCOUTS), grid.ravel()))
        matters = values >= np.nan_to_num(values.max(axis=1, keepdims=True)) - NEGLIGIBLE
        start = np.maximum(matters.argmax(axis=1) - 1, 0)
        stop = np.minimum((matters * column).max(axis=1) + 1, np.where(enough, column, SCOUTS - 1).min(axis=1))
        lines = np.arange(rows.size)
        low[rows], high[rows] = grid[lines, start], grid[lines, np.maximum(start, stop)]
        left = high[rows] - low[rows]
        rows = rows[(left > least) & (left < 0.6 * width)]
    return low, high


def peak_range(log_term: RowFunction, low: Floats, high: Floats, *, whole: bool) -> tuple[Floats, Floats]:
    """``significant_range`` for a caller who needs every term that is not negligible."""
    return significant_range(lambda rows, x: (log_term(rows, x), np.zeros(x.size, bool)), low, high, whole=whole)


def log_sum(log_term: RowFunction, low: Floats, high: Floats, smooth: Bools) -> tuple[Floats, Floats]:
    """ln of the sum of terms over whole numbers from ``low`` to at least ``high``, and the first number left out.

    Where the terms are ``smooth``, a long sum is replaced by a Gauss rule, which calls between the whole numbers.
    """
    length = (high - low + 1).astype(np.int64)
    total = np.empty(low.size)
    by_rule = smooth & (length > 2 * GAUSS_POINTS)
    if by_rule.any():
        rows = np.flatnonzero(by_rule)
        length[rows] = np.ceil(1.1 ** np.ceil(np.log(length[rows]) / np.log(1.1)))  # Few lengths, so few rules.
        lengths, kind = np.unique(length[rows], return_inverse=True)
        nodes, log_weights = np.array([_summation_rule(int(size)) for size in lengths])[kind].transpose(1, 0, 2)
        total[rows] = _log_total(on_grid(log_term, rows, low[rows, None] + nodes) + log_weights)
    direct = np.flatnonzero(~by_rule)
    if length[direct].max(initial=0) > MOST_TERMS:
        raise UntrustedResultError(f"this input needs a sum of over {MOST_TERMS:,} terms")
    batch = np.cumsum(length[direct]) // TERMS_AT_ONCE
    for rows in np.split(direct, np.flatnonzero(np.diff(batch)) + 1) if direct.size else ():
        starts = np.cumsum(length[rows]) - length[rows]
        owner = np.repeat(np.arange(rows.size), length[rows])
        terms = log_term(rows[owner], (low[rows] - starts)[owner] + np.arange(owner.size))
        largest = np.nan_to_num(np.maximum.reduceat(terms, starts))
        total[rows] = largest + np.log(np.add.reduceat(np.exp(terms - largest[owner]), starts))
    return total, low + length


def log_integral(log_integrand: RowFunction, edges: Floats) -> Floats:
    """ln of the integral across panels, within each of which the integrand is smooth. One line of edges per row."""
    nodes, weights = _legendre_rule()
    pieces = []
    for start, stop in itertools.pairwise(edges.T):
        piece = np.full(start.size, -np.inf)
        rows = np.flatnonzero(stop > start)
        if rows.size:
            half = (stop - start)[rows, None] / 2
            values = on_grid(log_integrand, rows, start[rows, None] + half * (1 + nodes))
            piece[rows] = _log_total(values + np.log(half * weights))
        pieces.append(piece)
    return np.logaddexp.reduce(pieces)


def _log_total(terms: Floats) -> Floats:
    largest = np.nan_to_num(terms.max(axis=1))
    return largest + np.log(np.exp(terms - largest[:, None]).sum(axis=1))


def _gauss_rule(recurrence: Floats) -> tuple[Floats, Floats]:
    """Nodes and weights, adding up to 1, of a symmetric measure whose polynomials have this recurrence."""
    nodes, vectors = np.linalg.eigh(np.diag(np.sqrt(recurrence), -1))
    return nodes, vectors[0] ** 2


@functools.cache
def _legendre_rule() -> tuple[Floats, Floats]:
    k = np.arange(1.0, GAUSS_POINTS)
    nodes, weights = _gauss_rule(k**2 / (4 * k**2 - 1))
    return nodes, 2 * weights


@functools.cache
def _summation_rule(length: int) -> tuple[Floats, Floats]:
    """Nodes and log weights that sum a polynomial over 0 to length - 1, from the discrete Chebyshev polynomials."""
    k = np.arange(1.0, GAUSS_POINTS)
    nodes, weights = _gauss_rule(k**2 * (length**2 - k**2) / (4 * (4 * k**2 - 1)))
    return nodes + (length - 1) / 2, np.log(length * weights)

"""Approximate inverse Hessians: one shared by all fits, or each fit's own.

A fit's own Hessian is ``D + J' W J``: the curvature of constraints and interpolations, and the bins' weights carried
through the Jacobian. With ``K = sqrt(W) J / sqrt(D)`` it is factorised as ``1 + K'K`` if there are fewer parameters
than bins, and otherwise through ``1 + KK'`` (Woodbury). Parameters held on a bound have a zero column in ``K``.
"""

from .jit import inline, kernel
from .lanes import Lanes, Rows, after, lanes, maximum, rows, sqrt, where
from .tables import DAMPING, FREE, Layout, Search, Settings, Table, Work

CACHED_COLUMNS = 12
"""Products are summed over this many columns at a time, which then stay in the first-level cache."""


@inline
def dot(a: Rows, b: Rows, length: int) -> Lanes:
    even, odd = lanes(0), lanes(0)
    for i in range(0, length - 1, 2):
        even += a[i] * b[i]
        odd += a[i + 1] * b[i + 1]
    return even + odd + a[length - 1] * b[length - 1] if length % 2 else even + odd


@inline
def _multiply(vector: Rows, matrix: Table, out: Rows) -> None:
    for k in range(len(matrix)):
        a = b = c = lanes(0)
        for j in range(matrix.shape[1]):
            x = vector[j]
            a += matrix[k, j, 0] * x
            b += matrix[k, j, 1] * x
            c += matrix[k, j, 2] * x
        out[3 * k], out[3 * k + 1], out[3 * k + 2] = a, b, c


@kernel
def apply_shared(settings: Settings, search: Search, vector: Rows, out: Rows) -> None:
    """``out = H vector``, with the signal strength projected out of ``H`` in the lanes where it is held."""
    shared, n, poi = settings.shared, len(search.point), settings.poi
    if len(shared.second):
        _multiply(vector, shared.first, rows(search.spare))
        _multiply(rows(search.spare), shared.second, out)
        for i in range(n):
            out[i] = shared.diagonal[i] * vector[i] - out[i]
    else:
        _multiply(vector, shared.first, out)
    if poi >= 0:
        excess = where(rows(search.free)[poi] > 0, 0, out[poi])
        for i in range(n):
            out[i] -= shared.column[i] * excess


@inline
def _gram(k: Rows, size: int, stride: int, length: int, inner_stride: int, out: Rows) -> None:
    """Add the lower triangle of the products of ``size`` vectors. ``out`` has room for an even number of them."""
    width = size + size % 2
    for i in range(0, size, 2):
        a0, a1 = after(k, i * stride), after(k, min(i + 1, size - 1) * stride)
        for j in range(0, i + 1, 2):
            b0, b1 = after(k, j * stride), after(k, min(j + 1, size - 1) * stride)
            s00, s01 = out[i * width + j], out[i * width + j + 1]
            s10, s11 = out[(i + 1) * width + j], out[(i + 1) * width + j + 1]
            for step in range(length):
                n = step * inner_stride
                s00 += a0[n] * b0[n]
                s01 += a0[n] * b1[n]
                s10 += a1[n] * b0[n]
                s11 += a1[n] * b1[n]
            out[i * width + j], out[i * width + j + 1] = s00, s01
            out[(i + 1) * width + j], out[(i + 1) * width + j + 1] = s10, s11


@kernel
def factorise_own(layout: Layout, work: Work, search: Search, bold: bool) -> None:
    """Turn the Jacobian into ``K``, and leave a Cholesky factor, with its diagonal inverted, in ``search.matrix``."""
    k, matrix, scaling, root = rows(search.jacobian), rows(search.matrix), rows(search.scaling), rows(search.spare)
    n_parameters, n_bins = layout.n_global, len(layout.bins)
    damping = rows(search.signals)[DAMPING]
    for b in range(n_bins):
        root[b] = sqrt(rows(work.weight)[b])
    for p in range(n_parameters):
        parameter = layout.parameters[p]
        curvature = rows(work.curvature)[p]
        if bold:  # far from the floor of a valley, the pulls make the interpolations' curvature meaningless
            curvature = lanes((1e-2 if parameter.constraint == FREE else 1.5) / parameter.scale**2)
        if parameter.constraint == FREE:
            curvature = maximum(curvature, 1e-6 / parameter.scale**2)
        else:
            curvature = maximum(curvature, parameter.least_curvature) + damping * (1 / parameter.scale**2)
        scaling[p] = scale = rows(search.free)[p] / sqrt(curvature)
        for b in range(n_bins):
            k[p * n_bins + b] *= scale * root[b]
    size = min(n_parameters, n_bins)
    stride, inner_stride = (n_bins, 1) if n_parameters <= n_bins else (1, n_bins)
    width, length = size + size % 2, max(n_parameters, n_bins)
    for i in range(width * width):
        matrix[i] = 0
    for first in range(0, length, CACHED_COLUMNS):
        _gram(after(k, first * inner_stride), size, stride, min(CACHED_COLUMNS, length - first), inner_stride, matrix)
    for i in range(size):
        row = after(matrix, i * width)
        for j in range(i):
            row[j] = (row[j] - dot(row, after(matrix, j * width), j)) * matrix[j * width + j]
        row[i] = 1 / sqrt(maximum(1 + row[i] - dot(row, row, i), 1 + 1e-14 * row[i]))


@inline
def _solve(matrix: Rows, size: int, x: Rows) -> None:
    width = size + size % 2
    for i in range(size):
        x[i] = (x[i] - dot(after(matrix, i * width), x, i)) * matrix[i * width + i]
    for i in range(size - 1, -1, -1):
        x[i] = solved = x[i] * matrix[i * width + i]
        for j in range(i):
            x[j] -= matrix[i * width + j] * solved


@kernel
def apply_own(layout: Layout, search: Search, vector: Rows, out: Rows) -> None:
    """``out = H vector``, after ``factorise_own``."""
    k, matrix, scaling, in_bins = rows(search.jacobian), rows(search.matrix), rows(search.scaling), rows(search.spare)
    n_parameters, n_bins = layout.n_global, len(layout.bins)
    for p in range(n_parameters):
        out[p] = vector[p] * scaling[p]
    woodbury = n_parameters > n_bins
    if woodbury:
        for b in range(n_bins):
            in_bins[b] = 0
        for p in range(n_parameters):
            x = out[p]
            for b in range(n_bins):
                in_bins[b] += k[p * n_bins + b] * x
    _solve(matrix, min(n_parameters, n_bins), in_bins if woodbury else out)
    for p in range(n_parameters):
        out[p] = scaling[p] * (out[p] - dot(after(k, p * n_bins), in_bins, n_bins) if woodbury else out[p])

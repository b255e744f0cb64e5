"""The covariance of the parameters at a minimum, from the curvature of the likelihood."""

from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from .kernels import tables
from .likelihood import Bounds, Likelihood

BATCH_NUMBERS = 100_000


class Covariance(NamedTuple):
    """The covariance, as ``factor @ factor.T`` from the global parameters plus what each bin's local ones add.

    Given the global parameters, the local ones of a bin have the covariance ``diag(spread ** 2)`` minus the outer
    product of their ``shrink``. This form stays small with thousands of bins. ``forced`` says that the Hessian was
    not positive, and the Fisher information stands in for it.
    """

    factor: Floats
    spread: Floats
    shrink: Floats
    bins: Floats
    forced: bool

    @property
    def errors(self) -> Floats:
        """The standard deviation of each parameter; zero for one that is held."""
        return np.sqrt((self.factor**2).sum(axis=1) + np.maximum(self.spread**2 - self.shrink**2, 0))

    def matrix(self) -> Floats:
        """The whole matrix."""
        within_bins = np.outer(self.shrink, self.shrink) * (self.bins[:, None] == self.bins)
        return self.factor @ self.factor.T + np.diag(self.spread**2) - within_bins


def covariance(likelihood: Likelihood, point: Floats, data: Floats, bounds: Bounds) -> Covariance:
    """Differentiate the analytic gradient numerically, with the local parameters profiled."""
    n, first_local, table = likelihood.n_global, likelihood.layout.first_local, likelihood.layout.parameters
    moving = np.flatnonzero((bounds.lower < bounds.upper)[:n])
    # The curvature at a corner means nothing, so there it is averaged over a good part of the parameter's scale.
    steps = (np.where(table["kinked"], 0.3, 1e-4) * likelihood.scales)[moving]
    hessian, response = np.empty((len(moving), len(moving))), np.empty((len(moving), len(point)))
    size = max(8, BATCH_NUMBERS // len(point))
    for rows in (slice(first, first + size) for first in range(0, len(moving), size)):
        shifts = (np.arange(len(point)) == moving[rows, None]) * steps[rows, None]
        sides = np.clip([point + shifts, point - shifts], *bounds).reshape(-1, len(point))
        both = sides, likelihood.gradient(sides, data, profile=True)[1], likelihood.profile_locals(sides, data)[1]
        span, slopes, moves = (np.subtract(*np.split(array, 2)) for array in both)
        span = span.sum(axis=1, keepdims=True)
        hessian[rows], response[rows] = slopes[:, moving] / (2 * span), moves / span
    scales = likelihood.scales[moving]
    hessian = (hessian + hessian.T) / 2 * np.outer(scales, scales)
    forced = not _is_positive(hessian - 1e-9 * np.eye(len(moving)))
    hessian = likelihood.fisher(point)[np.ix_(moving, moving)] if forced else hessian
    ridge = forced * (1e-12 + 1e-14 * np.diag(hessian))  # keeps what nothing determines finite
    factor = np.linalg.solve(np.linalg.cholesky(hessian + np.diag(ridge)), scales[:, None] * np.nan_to_num(response)).T

    local, bins = slice(first_local, None), likelihood.local_bins
    counted, inside = data[likelihood.n_bins :][local], (point > bounds.lower) & (point < bounds.upper)
    poisson = (table["constraint"][local] == tables.POISSON) & (counted > 0)
    spread, shrink = np.zeros((2, len(point)))
    spread[local] = np.where(poisson, point[local] / np.sqrt(np.where(poisson, counted, 1)), likelihood.scales[local])
    spread *= likelihood.floating
    effect = spread[local] * likelihood.local_slopes(point) * inside[local]
    weight = data[: likelihood.n_bins] / np.maximum(likelihood.yields(point), 1e-100) ** 2
    weight /= 1 + weight * np.bincount(bins, effect**2, likelihood.n_bins)
    shrink[local] = spread[local] * effect * np.sqrt(weight[bins])
    return Covariance(factor, spread, shrink, np.concatenate([np.full(first_local, -1.0), bins]), forced)


def _is_positive(matrix: Floats) -> bool:
    try:
        return bool(np.isfinite(np.linalg.cholesky(matrix)).all())
    except np.linalg.LinAlgError:
        return False

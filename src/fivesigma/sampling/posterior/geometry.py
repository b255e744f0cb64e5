"""Coordinates in which the posterior is close to a unit Gaussian: no bounds nearby, and no correlations."""

import numpy as np

from ...arrays import Floats
from ...engine import FREE
from .density import Density

NEAR = 3.5
"""A bound within this many standard deviations is mapped to infinity. Moves past a farther one are just refused."""
MOST_DENSE = 500
"""With more global parameters, the warm-up learns their widths but not their correlations."""


def _softplus(v: Floats) -> Floats:
    return np.asarray(np.maximum(v, 0) + np.log1p(np.exp(-np.abs(v))))


class Unbounding:
    """Maps the real line onto the ranges of some parameters: exponentially within ``width`` of an end, else linearly.

    A *place* is a point with those parameters in the new coordinates.
    """

    def __init__(self, density: Density, centres: Floats, sigmas: Floats) -> None:
        likelihood, (lower, upper) = density.likelihood, density.bounds
        distances = np.minimum(centres - lower, upper - centres)
        # A normalisation multiplies other factors, so the ridge that they form is straight in its logarithm.
        factor = (likelihood.constraints == FREE) & (lower >= 0)
        chosen = density.moving & (factor | (distances.min(axis=0) < NEAR * sigmas))
        if density.samples_strength:  # trajectories bounce off its bounds, unless its prior could be singular there
            chosen[density.poi] = density.prior.shape is not None and lower[density.poi] >= 0
        self.columns = k = np.flatnonzero(chosen)
        width = np.minimum(sigmas + 2 * np.maximum(distances.mean(axis=0), 0), upper - lower)[k]
        from_below = np.isfinite(lower[k])
        self.origin, self.width = np.where(from_below, lower[k], upper[k]), np.where(from_below, width, -width)
        self.reach = (upper - lower)[k] / width

    def points(self, places: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """The points; the logarithm of the Jacobian; the slope of each mapped column, and of that logarithm."""
        v = places[:, self.columns]
        low, high = _softplus(v), _softplus(v - self.reach)
        points = places.copy()
        points[:, self.columns] = self.origin + self.width * (low - high)
        logarithm = v - low - high
        slope = self.width * -np.expm1(-self.reach) * np.exp(logarithm)
        return points, logarithm.sum(axis=1), slope, np.exp(-low) + np.exp(-high) - 1

    def places(self, points: Floats, margins: Floats) -> Floats:
        """The places of points, once these are moved inside their ranges by the margins."""
        margin = np.minimum(np.abs(margins[self.columns] / self.width), self.reach / 4)
        y = np.clip((points[:, self.columns] - self.origin) / self.width, margin, self.reach - margin)
        places = points.copy()
        places[:, self.columns] = y + np.log(np.expm1(-y) / np.expm1(y - self.reach))
        return places


class Metric:
    """A linear map from unit Gaussians to displacements with about the posterior's covariance.

    It is dense only in the global parameters. The local ones follow those, and are correlated only within their bin.
    """

    def __init__(self, density: Density, point: Floats) -> None:
        likelihood = density.likelihood
        self.n, self.local = n, local = likelihood.n_global, slice(likelihood.layout.first_local, None)
        self.moving = moving = np.flatnonzero(density.moving[:n])
        scales, ranges = likelihood.scales[moving], (density.bounds.upper - density.bounds.lower)[moving]
        information = likelihood.fisher(point)[np.ix_(moving, moving)] + np.diag(1e-3 + 12 * (scales / ranges) ** 2)
        values, vectors = np.linalg.eigh(information)
        self.factor = np.zeros((len(point), len(moving)))
        self.factor[moving] = scales[:, None] * vectors / np.sqrt(np.maximum(values, 1e-3))

        slopes, bins = likelihood.slopes(point), likelihood.local_bins
        counting = np.maximum(likelihood.yields(point), 0.3)[bins]
        total = counting + likelihood.local_variance(slopes)[bins]
        self.spread = (likelihood.scales * density.moving)[local]
        effect = self.spread * slopes.of_locals
        self.factor[local] = -(self.spread * effect / total)[:, None] * (slopes.of_globals.T @ self.factor[:n])[bins]
        self.shrink = effect / np.sqrt(total + np.sqrt(total * counting))
        self.sigmas = np.sqrt((self.factor**2).sum(axis=1))
        self.sigmas[local] = np.hypot(self.sigmas[local], self.spread * np.sqrt(np.maximum(1 - effect**2 / total, 0)))
        _, self._firsts, self._groups = np.unique(bins, return_index=True, return_inverse=True)
        # The logarithm of the map's determinant, but for a constant.
        self.log_volume = -(np.log(np.maximum(values, 1e-3)).sum() + np.log(total / counting)[self._firsts].sum()) / 2
        self.size = len(moving) + len(bins)
        self.stretch = np.ones(len(bins))

    def divide(self, slopes: Floats) -> None:
        """Change to coordinates in which the parameters have these slopes."""
        self.factor = self.factor / slopes[:, None]
        self.spread = self.spread / slopes[self.local]

    def displace(self, normals: Floats) -> Floats:
        """Apply the map."""
        shifts = normals[:, : len(self.moving)] @ self.factor.T
        shifts[:, self.local] += self.spread * self._within_bins(normals[:, len(self.moving) :] * self.stretch)
        return shifts

    def force(self, gradients: Floats) -> Floats:
        """Apply its transpose."""
        of_locals = self._within_bins(gradients[:, self.local] * self.spread) * self.stretch
        return np.hstack([gradients @ self.factor, of_locals])

    def learn(self, deviations: Floats, forces: Floats) -> None:
        """Adapt to draws of the global parameters, less their means, and to the forces there.

        The geometric mean of the draws' covariance and the inverse of the forces' is exact for a Gaussian, however
        few of the draws are independent.
        """
        k, count = len(self.moving), len(forces)
        variances = np.mean(forces[:, k:] ** 2, axis=0)
        self.stretch = np.minimum(self.stretch / np.sqrt(np.clip(variances, 0.01, 100)), 1.5)
        normals, forces = np.linalg.solve(self.factor[self.moving], deviations[:, self.moving].T), forces[:, :k].T
        floor = 1e-3 + k / count
        if k > MOST_DENSE:
            self.factor = self.factor * ((normals.var(axis=1) + floor) / (forces.var(axis=1) + floor)) ** 0.25
            return
        spread, stiffness = (rows @ rows.T / count + floor * np.eye(k) for rows in (normals, forces))
        root = np.linalg.cholesky(spread)
        values, vectors = np.linalg.eigh(root.T @ stiffness @ root)
        self.factor = self.factor @ (root @ vectors * np.maximum(values, 1e-8) ** -0.25)

    def _within_bins(self, rows: Floats) -> Floats:
        if len(self._firsts) == len(self._groups):
            return rows * (1 - self.shrink**2)
        return rows - self.shrink * np.add.reduceat(rows * self.shrink, self._firsts, axis=1)[:, self._groups]

"""The model as if its yields were linear about one point. That predicts where fits end, and preconditions them."""

from functools import cached_property

import numpy as np

from ..arrays import Floats, Ints
from .kernels import tables
from .likelihood import Bounds, Likelihood

FARTHEST = 4.0
"""In standard deviations of the signal strength; beyond, the linear model is left to the solver."""
LOPSIDED_SHARE = 0.7
"""A one-sided systematic starts this far toward its datum, since the linear model knows only one of its sides."""
LEAST_SHARE = 0.3
"""A prediction leaves a parameter this share of its distance from its lower bound."""


class Linearisation:
    """The inverse Fisher matrix of the global parameters at ``reference``, with the local ones profiled.

    With few bins it stays in Woodbury's form. ``shared`` is that matrix as the kernels take it.
    """

    def __init__(self, likelihood: Likelihood, reference: Floats) -> None:
        self.likelihood, self.reference = likelihood, reference
        n, poi = likelihood.n_global, likelihood.poi or 0
        self._slopes, self._expected = likelihood.slopes(reference), likelihood.expected_data(reference)
        self._sigmas = sigmas = likelihood.bin_errors(reference, self._slopes)
        slopes, scales = self._slopes.of_globals / sigmas, likelihood.scales[:n]
        prior = scales**2 / np.where(likelihood.constraints[:n] == tables.FREE, 1e-3, 1)
        if 2 * likelihood.n_bins < n:
            first, diagonal = slopes * prior[:, None], prior
            second = gain = np.linalg.solve(np.eye(likelihood.n_bins) + slopes.T @ first, first.T)
            column = diagonal * (np.arange(n) == poi) - first @ second[:, poi]
        else:
            scaled, units = slopes * scales[:, None], np.outer(scales, scales)
            first = np.linalg.inv(scaled @ scaled.T + np.diag(scales**2 / prior)) * units
            second, diagonal, column, gain = np.zeros((0, 0)), np.zeros(0), first[poi], slopes.T @ first
        self._gain, self.strength_error = gain / sigmas[:, None], float(np.sqrt(np.abs(column[poi])))
        self.shared = tables.Shared(_strips(first), _strips(second), diagonal, column / column[poi])

    def predict(self, data: Floats, bounds: Bounds) -> tuple[Floats, Floats]:
        """Where fits of these data sets end within one row of bounds, and their deviance: a Newton step, for free."""
        likelihood, n, n_bins = self.likelihood, self.likelihood.n_global, self.likelihood.n_bins
        moves = (data[:, n_bins : n_bins + n] - self._expected[n_bins : n_bins + n]) * self._response[:n]
        residuals = data[:, :n_bins] - self._expected[:n_bins] - moves @ self._slopes.of_globals
        for columns, slopes in self._locals:
            residuals -= (data.take(columns, axis=1) - self._expected[columns]) * slopes
        steps = residuals @ self._gain
        deviance = ((residuals - steps @ self._slopes.of_globals) * residuals) @ self._sigmas**-2
        moves += steps
        if (poi := likelihood.poi) is not None:
            strengths = self.reference[poi] + moves[:, poi]
            shifts = np.clip(strengths, bounds.lower[poi], bounds.upper[poi]) - strengths
            moves += self._along(shifts)
            deviance += (shifts / self.strength_error) ** 2
        return self._moved(np.tile(self.reference, (len(data), 1)), moves), deviance

    def follow(self, points: Floats, mu: float | Floats) -> Floats:
        """Starts for fits at another signal strength, from the ends of fits to the same data."""
        reach = FARTHEST * self.strength_error
        shifts = np.clip(mu - points[:, self.likelihood.poi], -reach, reach)
        return self._moved(points.copy(), self._along(shifts))

    @cached_property
    def _response(self) -> Floats:
        """How far each parameter moves with its auxiliary datum, were there no counts."""
        kind, rate = self.likelihood.constraints, self.likelihood.layout.parameters["rate"]
        shares = np.where(self.likelihood.lopsided, LOPSIDED_SHARE, 1), self.reference, 1 / np.maximum(rate, 1e-100)
        return np.select([kind == k for k in (tables.GAUSSIAN, tables.LOG_NORMAL, tables.POISSON)], shares)

    @cached_property
    def _locals(self) -> list[tuple[Ints, Floats]]:
        """For the first local parameter of every bin, and so on: its datum's column, and the yield's slope by that."""
        likelihood, first = self.likelihood, self.likelihood.layout.first_local
        shape = likelihood.local_ranks.max(initial=-1) + 1, likelihood.n_bins
        columns, slopes, places = np.zeros(shape, int), np.zeros(shape), (likelihood.local_ranks, likelihood.local_bins)
        columns[places] = likelihood.n_bins + np.arange(first, len(likelihood.names))
        slopes[places] = self._slopes.of_locals * self._response[first:]
        return list(zip(columns, slopes, strict=True))

    def _along(self, shifts: Floats) -> Floats:
        """How the global parameters move with these shifts of the signal strength."""
        return np.dot(shifts[:, None], self.shared.column[None])

    def _moved(self, points: Floats, moves: Floats) -> Floats:
        """A start at zero could empty a bin, but many fits end with no signal."""
        lower = self.likelihood.lower[: self.likelihood.n_global]
        k = np.flatnonzero((lower >= 0) & (np.arange(len(lower)) != self.likelihood.poi))
        moves[:, k] = np.maximum(moves[:, k], (1 - LEAST_SHARE) * (lower[k] - points[:, k]))
        points[:, : len(lower)] += moves
        return points


def _strips(matrix: np.ndarray) -> Floats:
    padded = np.pad(matrix, ((0, 0), (0, -matrix.shape[1] % 3)))
    return np.ascontiguousarray(padded.reshape(len(padded), padded.shape[1] // 3, 3).swapaxes(0, 1))

"""Signals in the large-sample limit: Demortier's equation 29, with constrained nuisances as further measurements."""

from typing import NamedTuple

import numpy as np

from ...arrays import Floats
from ...engine import FREE, LOG_NORMAL, POISSON, Likelihood

LEAST_VARIANCE = 0.01
"""Nearly empty bins count as holding this much, or the far tail of a signal would outweigh its peak."""


class Directions(NamedTuple):
    """For each signal, its root of -2 ln(likelihood ratio) as a linear function of the data.

    ``vectors`` are the paper's v over sigma: unit vectors, whose products are the correlations between signals.
    ``gradients`` are the derivatives by each count and auxiliary datum. ``signals`` are one standard deviation strong,
    and ``yields`` are the background.
    """

    vectors: Floats
    gradients: Floats
    signals: Floats
    yields: Floats

    @property
    def by_counts(self) -> Floats:
        return self.gradients[:, : len(self.yields)]

    @property
    def constrained(self) -> Floats:
        """The share of each root's variance that the auxiliary data bring."""
        return np.maximum(1 - self.by_counts**2 @ self.yields, 0)

    def combined(self, amounts: Floats) -> "Directions":
        """The directions of sums of the signals, with a row of ``amounts`` for each."""
        amounts = amounts / np.linalg.norm(amounts @ self.vectors, axis=1, keepdims=True)
        return Directions(amounts @ self.vectors, amounts @ self.gradients, amounts @ self.signals, self.yields)


class Metric:
    """The space of the bins and the constraints, in standard deviations, about a fit without signal."""

    def __init__(self, likelihood: Likelihood, point: Floats) -> None:
        self.likelihood, self.point, self.slopes = likelihood, point, likelihood.slopes(point)
        self.yields = np.maximum(likelihood.yields(point), LEAST_VARIANCE)
        self.sigma = np.sqrt(self.yields + likelihood.local_variance(self.slopes))
        moving = np.flatnonzero(np.less(*likelihood.bounds(0))[: likelihood.n_global])
        in_bins = self.slopes.of_globals[moving] * likelihood.scales[moving, None] / self.sigma
        in_constraints = np.eye(len(moving))[:, likelihood.constraints[moving] != FREE]
        axes, lengths, _ = np.linalg.svd(np.hstack([in_bins, in_constraints]).T, full_matrices=False)
        self.background = axes[:, lengths > 1e-9 * lengths.max(initial=0)]

    def residuals(self, signals: Floats) -> Floats:
        """The part of each signal that no move of the background can imitate."""
        whole = np.pad(signals / self.sigma, ((0, 0), (0, len(self.background) - len(self.sigma))))
        return whole - whole @ self.background @ self.background.T

    def errors(self, signals: Floats) -> Floats:
        """The standard deviation of each signal's strength: infinite if it is empty, or like the background."""
        left, whole = (np.linalg.norm(vectors, axis=1) for vectors in (self.residuals(signals), signals / self.sigma))
        return np.divide(1, left, out=np.full(len(left), np.inf), where=left > 1e-5 * whole + 1e-100)

    def directions(self, signals: Floats) -> Directions:
        """The directions of signals that have finite errors."""
        likelihood, signals = self.likelihood, signals * self.errors(signals)[:, None]
        vectors = self.residuals(signals)
        by_counts = vectors[:, : len(self.sigma)] / self.sigma
        by_parameters = np.zeros((len(signals), len(self.point)))
        by_parameters[:, : likelihood.n_global] = -by_counts @ self.slopes.of_globals.T
        by_parameters[:, likelihood.layout.first_local :] = -by_counts[:, likelihood.local_bins] * self.slopes.of_locals
        # What each auxiliary datum says of its parameter, for a unit change.
        kind, rates = likelihood.constraints, likelihood.layout.parameters["rate"]
        says = np.where(kind == LOG_NORMAL, self.point, kind != FREE) / np.where(kind == POISSON, rates, 1)
        return Directions(vectors, np.hstack([by_counts, by_parameters * says]), signals, self.yields)

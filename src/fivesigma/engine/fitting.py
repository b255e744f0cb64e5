"""Batches of fits, each to the nearest minimum and the wells beside it."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..arrays import Bools, Floats, Ints
from .kernels import solver, tables
from .kernels.lanes import LANES
from .likelihood import Bounds, Likelihood
from .workspace import new_search, new_work, own_hessian_items

LOOSE = 2e-4
"""The accuracy in deviance that is enough for most toys."""
TIGHT = 2e-11
"""The accuracy for observed data, and wherever a tie must be told from a near miss."""
MOST_WELLS = 12
OWN_HESSIAN_BYTES = 300e6
NOT_SHARED = tables.Shared(np.zeros((0, 0)), np.zeros((0, 0)), np.zeros(0), np.zeros(0))


class Stage(NamedTuple):
    """One way to fit: with each fit's ``own`` Hessian or not, from a start moved by ``jitter`` scales.

    ``bold`` steps may go uphill, which is the quick way along the narrow curved valleys of very large yields.
    """

    evaluations: int
    own: bool = True
    bold: bool = False
    jitter: float = 0.0


RESCUES = (
    Stage(200),
    Stage(40, bold=True),
    Stage(300, jitter=0.02),
    Stage(40, bold=True, jitter=0.2),
    Stage(300, jitter=0.02),
    Stage(40, bold=True, jitter=0.2),
    Stage(3000),
)
"""What is tried, in turn, on the fits that have not yet converged."""


class Fits(NamedTuple):
    """The results of a batch, a row for each data set. ``accuracy`` estimates how far the deviance could still fall."""

    points: Floats
    yields: Floats
    deviance: Floats
    accuracy: Floats
    converged: Bools
    evaluations: Ints

    def take(self, rows: Ints | Bools | slice) -> "Fits":
        """Some of the rows."""
        return Fits._make(array[rows] for array in self)

    def improve(self, rows: Ints, other: "Fits") -> None:
        """Replace these rows by the fits in ``other`` where those are better. The surer wins a close call."""
        mine = self.take(rows)
        standing = other._is_surer_than(mine).astype(float) - mine._is_surer_than(other)
        better = (other.deviance < mine.deviance + 2 * solver.STALLED_ACCURACY * standing) | np.isnan(mine.deviance)
        better |= (other.deviance <= mine.deviance + 1e-12) & (other.accuracy < mine.accuracy) & other.converged
        for kept, offered in zip(self, other, strict=True):
            kept[rows[better]] = offered[better]
        self.evaluations[rows] = mine.evaluations + other.evaluations

    def _is_surer_than(self, other: "Fits") -> Bools:
        """Whether each fit converged where the other did not, or is far finer on a wall, where rough ones err low."""
        finer = (other.yields.min(axis=1) < 0) & (self.accuracy < 1e-3 * other.accuracy)
        return self.converged & (finer | ~other.converged)


class Fitter:
    """Fits data sets that resemble those expected at ``reference``, by default the nominal point.

    Where it is cheap, each fit is preconditioned by its own Hessian. Otherwise all share the inverse Fisher matrix of
    the reference, and only the fits that this does not serve (walls, distant minima) go on with their own.
    ``own_hessian`` overrides the choice.
    """

    def __init__(
        self, likelihood: Likelihood, reference: Floats | None = None, own_hessian: bool | None = None
    ) -> None:
        self.likelihood = likelihood
        self.reference = likelihood.nominal if reference is None else reference
        layout = likelihood.layout
        fewer, more = sorted((layout.n_global, len(layout.bins)))
        evaluation = 20 * len(layout.rates) + 5 * len(layout.terms) + 15 * len(layout.rows) + 150 * len(layout.bins)
        cheap = fewer * fewer * (more / 2 + fewer / 6) < evaluation + 60 * layout.n_global
        self._prefers_own = cheap if own_hessian is None else own_hessian
        self._affords_own = sum(own_hessian_items(layout)) * LANES * 8 < OWN_HESSIAN_BYTES

    def fit(self, data: Floats, starts: Floats, bounds: Bounds, accuracy: float = LOOSE, wells: bool = True) -> Fits:
        """Fit each row of ``data`` from its row of ``starts``, within its row of ``bounds``; one row serves for all.

        With ``wells``, each fit goes on to the other wells of one-sided systematics that could be deeper.
        """
        inputs = [np.atleast_2d(array) for array in (data, starts, *bounds)]
        size = np.broadcast_shapes(*(array.shape[:1] for array in inputs))[0]
        own = self._prefers_own and self._affords_own
        fits = self._solve(size, inputs, Stage(100 if own else 50, own), accuracy, wells)
        rng = np.random.default_rng(0)
        for stage in RESCUES:
            slow = np.flatnonzero(~fits.converged)
            if len(slow) == 0:
                break
            again = [array[slow] if len(array) > 1 else array for array in inputs]
            again[1] = np.where(np.isfinite(fits.deviance[slow, None]), fits.points[slow], self.likelihood.anchor)
            again[1] += stage.jitter * self.likelihood.scales * rng.standard_normal(again[1].shape)
            retried = self._solve(len(slow), again, stage._replace(own=self._affords_own), accuracy, wells)
            # On a corner no gradient vanishes. A fit has converged there if it comes back to it from nearby.
            apart = np.abs(
                np.nan_to_num(retried.deviance, posinf=1e200) - np.nan_to_num(fits.deviance[slow], posinf=-1)
            )
            returned = (stage.jitter > 0) & (apart < solver.STALLED_ACCURACY) & (retried.yields.min(axis=1) > -1e-6)
            retried.accuracy[returned & ~retried.converged] = apart[returned & ~retried.converged]
            retried.converged[returned] = True
            fits.improve(slow, retried)
        return fits

    def _solve(self, size: int, inputs: list[Floats], stage: Stage, accuracy: float, wells: bool) -> Fits:
        likelihood, own = self.likelihood, stage.own or not self.likelihood.n_global
        poi, attempts = -1 if likelihood.poi is None else likelihood.poi, MOST_WELLS if wells else 1
        shared = NOT_SHARED if own else self._inverse_fisher
        settings = tables.Settings(
            accuracy / 2, stage.evaluations, attempts, stage.bold, poi, shared, likelihood.anchor
        )
        batch, layout = likelihood.new_batch(size, *inputs), likelihood.layout
        solver.minimise(layout, new_work(layout), new_search(layout, own), settings, batch)
        found = batch.outcomes
        return Fits(
            batch.points,
            batch.yields,
            2 * found["objective"],
            2 * found["accuracy"],
            found["converged"] > 0,
            found["evaluations"].astype(int),
        )

    @cached_property
    def _inverse_fisher(self) -> tables.Shared:
        """For the global parameters, with the local ones profiled. With few bins it stays in Woodbury's form."""
        likelihood, n = self.likelihood, self.likelihood.n_global
        scales, slopes = likelihood.scales[:n], likelihood.standard_slopes(self.reference)
        prior = np.where(likelihood.constraints[:n] == tables.FREE, 1e-3, 1)
        poi = likelihood.poi or 0
        if 2 * likelihood.n_bins < n:
            spread = slopes / prior[:, None]
            first, diagonal = spread * scales[:, None], scales**2 / prior
            second = np.linalg.solve(np.eye(likelihood.n_bins) + slopes.T @ spread, first.T)
            column = diagonal * (np.arange(n) == poi) - first @ second[:, poi]
        else:
            first = np.linalg.inv(slopes @ slopes.T + np.diag(prior)) * np.outer(scales, scales)
            second, diagonal, column = np.zeros((0, 0)), np.zeros(0), first[poi]
        first, second = (np.ascontiguousarray(np.pad(m, ((0, 0), (0, -m.shape[1] % 4)))) for m in (first, second))
        return tables.Shared(first, second, diagonal, column / column[poi])

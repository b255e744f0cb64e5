"""Batches of fits, each to the nearest minimum and the wells beside it."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..arrays import Bools, Floats, Ints
from .kernels import solver, tables
from .kernels.lanes import LANES
from .layout import thinned
from .likelihood import Bounds, Likelihood
from .linearisation import Linearisation
from .workspace import own_hessian_items, room_to_fit

LOOSE = 2e-4
"""The accuracy in deviance that is enough for most toys."""
TIGHT = 2e-11
"""The accuracy for observed data, and wherever a tie must be told from a near miss."""
MOST_WELLS = 12
SUSPECT = 6.0
"""A deviance this far above half as much again as was predicted may be that of a poor minimum."""
FEW_EVENTS, MANY_EVENTS = 1e3, 1e6
OWN_HESSIAN_BYTES = 300e6
NOT_SHARED = tables.Shared(np.zeros((0, 0, 3)), np.zeros((0, 0, 3)), np.zeros(0), np.zeros(0))


class Stage(NamedTuple):
    """One way to fit: with each fit's ``own`` Hessian or not, from a start moved by ``jitter`` scales.

    ``bold`` steps may go uphill, which is the quick way along the narrow curved valleys of very large yields. The sure
    way is a ``thinned`` start: the minimum followed from a small share of the events, where the valleys are wide.
    """

    evaluations: int
    own: bool = True
    bold: bool = False
    jitter: float = 0.0
    memory: int = 3
    thinned: bool = False


WITH_OWN, WITH_SHARED = Stage(100, memory=1), Stage(50, own=False, memory=tables.MEMORY)
"""The first stage. A fit's own Hessian leaves little for the memory of past steps to correct."""
RESCUES = (
    Stage(200, thinned=True),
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
    """The results of a batch, a row for each data set.

    ``accuracy`` estimates how far the deviance could still fall, and ``slope`` is its derivative by the strength.
    """

    points: Floats
    yields: Floats
    deviance: Floats
    accuracy: Floats
    slope: Floats
    converged: Bools
    evaluations: Ints

    @property
    def bars(self) -> Floats:
        """The deviance that a restart has to beat."""
        return np.where(self.converged, self.deviance, np.inf)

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

    def fit(
        self,
        data: Floats,
        starts: Floats,
        bounds: Bounds,
        accuracy: float = LOOSE,
        wells: bool = True,
        bars: Floats | None = None,
    ) -> Fits:
        """Fit each row of ``data`` from its row of ``starts``, within its row of ``bounds``; one row serves for all.

        With ``wells``, each fit goes on to the other wells of one-sided systematics that could be deeper. A fit that
        will clearly stay above its deviance in ``bars`` ends early.
        """
        inputs = [np.atleast_2d(array) for array in (data, starts, *bounds)]
        size = np.broadcast_shapes(*(array.shape[:1] for array in inputs))[0]
        own, bars = self._prefers_own and self._affords_own, np.full(size, np.inf) if bars is None else bars
        fits = self._solve(bars, inputs, WITH_OWN if own else WITH_SHARED, accuracy, wells)
        if fits.converged.all():
            return fits
        rng = np.random.default_rng(0)
        for stage in RESCUES:
            slow = np.flatnonzero(~fits.converged)
            if len(slow) == 0:
                break
            if stage.thinned and not len(self._thinnings):
                continue
            again = [array[slow] if len(array) > 1 else array for array in inputs]
            again[1] = np.where(np.isfinite(fits.deviance[slow, None]), fits.points[slow], self.likelihood.anchor)
            again[1] += stage.jitter * self.likelihood.scales * rng.standard_normal(again[1].shape)
            again[1] = self._thinned_starts(again) if stage.thinned else again[1]
            retried = self._solve(bars[slow], again, stage._replace(own=self._affords_own), accuracy, wells)
            # On a corner no gradient vanishes. A fit has converged there if it comes back to it from nearby.
            apart = np.abs(
                np.nan_to_num(retried.deviance, posinf=1e200) - np.nan_to_num(fits.deviance[slow], posinf=-1)
            )
            returned = (stage.jitter > 0) & (apart < solver.STALLED_ACCURACY) & (retried.yields.min(axis=1) > -1e-6)
            retried.accuracy[returned & ~retried.converged] = apart[returned & ~retried.converged]
            retried.converged[returned] = True
            fits.improve(slow, retried)
        return fits

    def fit_toys(self, data: Floats, bounds: Bounds) -> Fits:
        """Fit from where the linear model predicts; and from the reference too, where that ends far above its word."""
        if not self.likelihood.n_global:
            return self.fit(data, self.reference, bounds)
        starts, deviance = self.linear.predict(data, bounds)
        fits = self.fit(data, starts, bounds)
        if len(rows := np.flatnonzero(fits.deviance > 1.5 * deviance + SUSPECT)):
            fits.improve(rows, self.fit(data[rows], self.reference, bounds, bars=fits.bars[rows]))
        return fits

    @cached_property
    def _thinnings(self) -> Floats:
        """Rising shares of the events; none unless some bin has very many."""
        most = float(np.nan_to_num(self.likelihood.yields(self.reference)).max(initial=1))
        return np.exp(np.arange(math.log(FEW_EVENTS / most), -1, math.log(30))) if most > MANY_EVENTS else np.zeros(0)

    def _thinned_starts(self, inputs: list[Floats]) -> Floats:
        data, points, *bounds = inputs
        stage, bars = Stage(200, self._affords_own), np.full(len(points), np.inf)
        for share in self._thinnings:
            fewer = np.where(np.arange(data.shape[1]) < self.likelihood.n_bins, share * data, data)
            points = self._solve(bars, [fewer, points, *bounds], stage, 1e-6, False, share).points
        return points

    def _solve(
        self, bars: Floats, inputs: list[Floats], stage: Stage, accuracy: float, wells: bool, share: float = 1.0
    ) -> Fits:
        likelihood, own = self.likelihood, stage.own or not self.likelihood.n_global
        poi, attempts = -1 if likelihood.poi is None else likelihood.poi, MOST_WELLS if wells else 1
        shared = NOT_SHARED if own else self.linear.shared
        settings = tables.Settings(
            accuracy / 2, stage.evaluations, attempts, stage.memory, stage.bold, poi, shared, likelihood.anchor
        )
        batch, layout = likelihood.new_batch(len(bars), *inputs), likelihood.layout
        batch.outcomes["objective"] = bars / 2
        solver.minimise(thinned(layout, share), *room_to_fit(layout, own), settings, batch)
        found = batch.outcomes
        return Fits(
            batch.points,
            batch.yields,
            2 * found["objective"],
            2 * found["accuracy"],
            2 * found["slope"],
            found["converged"] > 0,
            found["evaluations"].astype(int),
        )

    @cached_property
    def linear(self) -> Linearisation:
        """The model about the reference."""
        return Linearisation(self.likelihood, self.reference)

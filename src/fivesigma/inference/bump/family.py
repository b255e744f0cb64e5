"""Many signals over one background, and the fits of each to the same data."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ...arrays import Bools, Floats, Ints
from ...engine import FREE, LOOSE, POISSON, TIGHT, Bounds, Fits, Fitter, Likelihood, restart
from ...sampling import Ensemble
from ..analysis import Analysis
from .linear import Directions, Metric

SIDES = {"peaks": 1, "troughs": -1, "both": 0}


def one_sided(roots: Floats, side: int) -> Floats:
    """Signed roots of the likelihood ratio, positive where they speak for a signal."""
    return side * roots if side else np.abs(roots)


class Translation:
    """Carries an ensemble's toys over to a model that shares its bins and most of its parameters.

    Where a constraint differs between the two, as a Monte Carlo error that includes the signal's does, the auxiliary
    datum lies equally many standard deviations from its expectation in both.
    """

    def __init__(self, ensemble: Ensemble, target: Likelihood) -> None:
        source, bins = ensemble.likelihood, target.n_bins
        places = {name: p for p, name in enumerate(source.names)}
        self.target, self.index = target, np.array([places.get(name, -1) for name in target.names])
        self.shared = np.flatnonzero((self.index >= 0) & target.floating)
        mine = self.shared[target.constraints[self.shared] != FREE]
        mine = mine[source.constraints[self.index[mine]] != FREE]
        self.columns = bins + mine, bins + self.index[mine]
        self.ratio = np.ones(0)
        if not len(mine):
            return
        (centre, spread), (old_centre, old_spread) = (
            _auxiliary(target, self.points(ensemble.point[None])[0], mine),
            _auxiliary(source, ensemble.point, self.index[mine]),
        )
        kept = ensemble.drawn[self.index[mine]]  # these toys keep the auxiliary data as observed
        self.centre = np.where(kept, target.observed[self.columns[0]], centre)
        self.old_centre = np.where(kept, ensemble.data[self.columns[1]], old_centre)
        self.ratio, self.least = spread / old_spread, np.where(target.constraints[mine] == POISSON, 0, -np.inf)

    def points(self, points: Floats) -> Floats:
        """The same values of the shared parameters, without a signal."""
        moved = np.tile(self.target.nominal, (len(points), 1))
        moved[:, self.shared] = points[:, self.index[self.shared]]
        return self.target.at_strength(np.clip(moved, self.target.lower, self.target.upper), 0)

    def data(self, data: Floats) -> Floats:
        """The same toys."""
        (new, old), bins = self.columns, self.target.n_bins
        moved = np.empty((len(data), len(self.target.observed)))
        moved[:, :bins], moved[:, bins:] = data[:, :bins], self.target.observed[bins:]
        if len(new):
            moved[:, new] = np.maximum(self.centre + (data[:, old] - self.old_centre) * self.ratio, self.least)
        return moved

    def pull_back(self, gradients: Floats, width: int) -> Floats:
        """Derivatives by the model's data, as derivatives by the ensemble's."""
        (new, old), bins = self.columns, self.target.n_bins
        pulled = np.zeros((len(gradients), width))
        pulled[:, :bins], pulled[:, old] = gradients[:, :bins], gradients[:, new] * self.ratio
        return pulled


def _auxiliary(likelihood: Likelihood, point: Floats, chosen: Ints) -> tuple[Floats, Floats]:
    """The mean and the standard deviation of some auxiliary data."""
    mean = likelihood.expected_data(point)[likelihood.n_bins + chosen]
    counted = likelihood.constraints[chosen] == POISSON
    return mean, np.where(counted, np.sqrt(np.abs(mean) + 1e-12), likelihood.widths[0][chosen])


class Pair(NamedTuple):
    """Fits without and with one signal."""

    held: Fits
    free: Fits

    @property
    def q(self) -> Floats:
        with np.errstate(invalid="ignore"):
            return np.maximum(np.nan_to_num(self.held.deviance - self.free.deviance, posinf=1e6), 0)

    @property
    def failed(self) -> Bools:
        return ~(self.held.converged & self.free.converged)

    @property
    def errors(self) -> Floats:
        """How far ``q`` may be off."""
        rounding = 8 * TIGHT + 4e-13 * np.abs(self.held.deviance)
        return np.where(self.failed, 0, np.minimum(4 * (self.held.accuracy + self.free.accuracy), 4e-3) + rounding)


class Member:
    """One signal's model, ready to fit an ensemble's toys. With ``own_null`` its fit without signal is its own."""

    def __init__(self, likelihood: Likelihood, ensemble: Ensemble, side: int, own_null: bool) -> None:
        self.translation, self.own_null = Translation(ensemble, likelihood), own_null
        self.fitter = Fitter(likelihood, self.translation.points(ensemble.point[None])[0])
        self.held_bounds, (lower, upper) = likelihood.bounds(0), likelihood.bounds(uncapped=side <= 0)
        self.free_bounds = Bounds(lower, likelihood.at_strength(upper, 0) if side < 0 else upper)

    def fit(self, data: Floats, null: Fits, accuracy: float = LOOSE) -> Pair:
        """Fit toys, starting from the family's fits of them without signal."""
        data, starts = self.translation.data(data), self.translation.points(null.points)
        held = self.fitter.fit(data, starts, self.held_bounds, accuracy) if self.own_null else null
        return Pair(held, self.fitter.fit(data, held.points if self.own_null else starts, self.free_bounds, accuracy))

    def gradient(self, pair: Pair, width: int) -> Floats:
        """The derivative of q by each of the ensemble's data. The minima's own movement does not count."""
        likelihood = self.fitter.likelihood
        points = pair.held.points if self.own_null else self.translation.points(pair.held.points)
        held = likelihood.data_gradient(points, pair.held.yields)
        return self.translation.pull_back(held - likelihood.data_gradient(pair.free.points, pair.free.yields), width)

    def audit(self, data: Floats, pair: Pair, starts: int, rng: np.random.Generator) -> None:
        """Improve the fits from further starts, and from each other."""
        data, rows = self.translation.data(data), np.arange(len(data))
        restart(self.fitter, data, pair.free, rows, self.free_bounds, starts, rng)
        if self.own_null:
            restart(self.fitter, data, pair.held, rows, self.held_bounds, starts, rng)
            pair.held.improve(rows, self.fitter.fit(data, pair.free.points, self.held_bounds))
            pair.free.improve(rows, self.fitter.fit(data, pair.held.points, self.free_bounds))


class Observed(NamedTuple):
    """For each signal, on the data: -2 ln(likelihood ratio), how far that may be off, and the fitted strength."""

    q: Floats
    errors: Floats
    strengths: Floats


class Family(ABC):
    """Signals that could each be added to the background of ``analysis``, whose ensembles give the toys.

    ``signals`` has a row of bin contents for each, at unit strength. ``side`` is one of the values of ``SIDES``.
    """

    own_nulls = False
    """Whether each signal's model needs its own fit without signal."""
    closed_form: Callable[[Floats], Floats] | None = None
    """The rows of q for data sets, if they need no fits."""

    def __init__(self, analysis: Analysis, metric: Metric, signals: Floats, side: int) -> None:
        self.analysis, self.metric, self.signals, self.side = analysis, metric, signals, side

    def __len__(self) -> int:
        return len(self.signals)

    @cached_property
    def directions(self) -> Directions:
        return self.metric.directions(self.signals)

    @cached_property
    def likelihoods(self) -> Sequence[Likelihood]:
        """The model with each signal."""
        return [self.likelihood(k) for k in range(len(self))]

    def only(self, k: int) -> "Family":
        """Signal ``k`` alone, for toys."""
        alone = copy.copy(self)
        alone.signals, alone.likelihoods = self.signals[[k]], [self.likelihood(k)]
        alone.directions = self.metric.directions(alone.signals)
        alone.closed_form = self.closed_form and partial(_one_column, self.closed_form, k)
        return alone

    @abstractmethod
    def likelihood(self, k: int) -> Likelihood:
        """The model with signal ``k``."""

    @abstractmethod
    def observe(self) -> Observed:
        """Fit every signal to the data, with all care."""

    @abstractmethod
    def best_yields(self, k: int) -> Floats:
        """The yields of the fit to the data with signal ``k``."""


def _one_column(curves: Callable[[Floats], Floats], k: int, data: Floats) -> Floats:
    return curves(data)[:, [k]]

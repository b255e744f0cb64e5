"""A model with the data to analyse: its global fits, its Asimov data, and the ensembles that follow from them."""

import copy
import math
from collections.abc import Callable, Collection
from functools import cached_property, lru_cache
from typing import Any, Self, TypedDict

import numpy as np

from ..arrays import Bools, Floats
from ..engine import Fitter, Landscape, Likelihood, find_minimum
from ..errors import InputError
from ..model import Model
from ..model.names import suggestion
from ..sampling import Ensemble
from ..sampling.conditional import ConditionalEnsemble
from ..sampling.predictive import PredictiveEnsemble, posterior_draws
from .hypotheses import TRUTH, with_truth
from .treatments import TREATMENTS, about_treatments, drawn_from_priors, marked

NOTHING = 1e-60
"""A yield below this is no yield at all."""
JOINT_ENSEMBLES = ("posterior-predictive", "conditional")
"""These handle all nuisances together, so they take no treatments."""

_compiled = lru_cache(maxsize=2)(Likelihood)
"""A model cannot change, so the questions asked of one in turn share its tables."""


class DataOptions(TypedDict, total=False):
    """The keywords of every function that fits data.

    ``blind`` replaces the data by the nominal background expectation, and ``inject`` by that with a signal of this
    strength. ``uncapped`` lets the signal strength go negative.
    """

    blind: bool
    inject: float | None
    uncapped: bool


def choice(option: str, value: str, allowed: Collection[str]) -> str:
    """The value of an option, if it is one of those allowed."""
    if value not in allowed:
        raise InputError(f"{option}: {value!r} is not one of {', '.join(allowed)}{suggestion(value, allowed)}")
    return value


def strength(option: str, mu: float, signed: bool = False) -> float:
    """A signal strength given by the user."""
    if not math.isfinite(mu) or (mu < 0 and not signed):
        raise InputError(f"{option}: expected a finite signal strength{'' if signed else ' of 0 or more'}, not {mu}")
    return float(mu)


class Analysis:
    """The start of every calculation. ``observed`` holds the fits to the data, which are made when first asked for.

    With ``truth``, toys come from that model, fitted to the data in its own right. ``seed`` is that of posterior
    samples, and ``own_statistic`` makes the user's statistic with a given sign. A search for the worst case names the
    ensembles that it has ``moved``, and leaves where it ended in ``worst`` and among the ``notes``.
    """

    def __init__(
        self,
        model: Model,
        *,
        blind: bool = False,
        inject: float | None = None,
        uncapped: bool = False,
        truth: Model | None = None,
        needs_signal: bool = True,
    ) -> None:
        if needs_signal and model.parameter[model.require_poi()].fixed:
            raise InputError(f"{model.source}: the signal strength {model.poi!r} is fixed, so it cannot be tested")
        self.model = with_truth(model, truth) if truth else model
        self.uncapped = uncapped
        self.likelihood = likelihood = _compiled(self.model)
        self.data = likelihood.observed
        self.notes = list(self.model.notes)
        background = likelihood.yields(likelihood.at_strength(likelihood.nominal, 0))
        self._refuse(~(background >= 0), background, "the nominal background is {:g}, but cannot be negative")
        if blind or inject is not None:
            mu = strength("inject", inject or 0, signed=uncapped)
            point = likelihood.at_strength(likelihood.nominal, mu)
            self._refuse(~(likelihood.yields(point) >= 0), likelihood.yields(point), "the injected yield is {:g}")
            self.data = likelihood.expected_data(point)
            self.notes.append(f"The data were replaced by the nominal expectation at a signal strength of {mu:g}.")
        self.fitter = Fitter(likelihood)
        self.notes += about_treatments(likelihood)
        self.seed = 0
        self.own_statistic: Callable[[float], Any] | None = None
        self.moved: dict[str, tuple[str, Bools, Floats]] = {}
        self.worst: dict[str, float] = {}
        self._asimov: dict[float, Landscape] = {}
        self._posteriors: dict[float, Floats] = {}

    def with_data(self, data: Floats) -> Self:
        """The same analysis of another data set."""
        other = copy.copy(self)
        vars(other).pop("observed", None)
        other.data, other.notes = data, list(self.notes)
        other.moved, other.worst, other._asimov, other._posteriors = {}, {}, {}, {}
        return other

    @cached_property
    def observed(self) -> Landscape:
        """The minima for the data."""
        landscape, counts = Landscape(self.fitter, self.data, uncapped=self.uncapped), self.counts
        impossible = (counts > 0) & (landscape.free().yields < NOTHING)
        self._refuse(impossible, counts, "{:g} events were seen, but no sample can put any there")
        return landscape

    @property
    def counts(self) -> Floats:
        return self.data[: self.likelihood.n_bins]

    @property
    def best_strength(self) -> float:
        return float(self.observed.free().point[self.likelihood.poi])

    @cached_property
    def nuisances(self) -> Bools:
        """The parameters that fits move, other than the signal strength."""
        return self.likelihood.floating & np.array([name != self.model.poi for name in self.likelihood.names], bool)

    def signal(self, mu: float = 1.0, point: Floats | None = None) -> Floats:
        """What a signal of this strength adds to each bin, at a point or at the nominal one."""
        point = self.likelihood.nominal if point is None else point
        with_signal, without = self.likelihood.yields([self.likelihood.at_strength(point, m) for m in (mu, 0)])
        return np.asarray(with_signal - without)

    def asimov(self, mu: float = 0.0) -> Landscape:
        """The minima for the data that the fit at this signal strength expects."""
        if mu not in self._asimov:
            self._asimov[mu] = Landscape.expected_at(self.fitter, self.observed.at(mu).point, uncapped=self.uncapped)
        return self._asimov[mu]

    def generating_point(self, mu: float) -> Floats:
        """Where toys at this signal strength are drawn: the conditional fit to the data, by the truth if given."""
        point = self.observed.at(mu).point
        if TRUTH not in self.likelihood.names:
            return point
        bounds = self.likelihood.bounds(mu).holding(self.likelihood.names.index(TRUTH), 1.0)
        return find_minimum(self.fitter, self.data, bounds, point).point

    def ensemble(self, name: str, mu: float) -> Ensemble:
        """A named ensemble at a signal strength, with each nuisance's own treatment."""
        likelihood, point = self.likelihood, self.generating_point(mu)
        if name in JOINT_ENSEMBLES and marked(likelihood, *TREATMENTS).any():
            raise InputError(
                f"{self.model.source}: the {name} ensemble handles all nuisances alike, and takes no treatments"
            )
        if name == "conditional":
            return ConditionalEnsemble(likelihood, point, self.data)
        if name == "posterior-predictive":
            return PredictiveEnsemble(likelihood, self.data, self.posterior(mu))
        if name in self.moved:
            name, chosen, values = self.moved[name]
            point = point.copy()
            point[chosen] = values
        return Ensemble(likelihood, point, self.data, drawn_from_priors(likelihood, name))

    def posterior(self, mu: float) -> Floats:
        """Draws from the nuisances' posterior at a signal strength, as ``[chain, step, parameter]``."""
        if TRUTH in self.likelihood.names:
            raise InputError("truth: the posterior-predictive ensemble draws from the posterior of the fitted model")
        if mu not in self._posteriors:
            fixed = self.observed.at(mu).point[None, None]
            self._posteriors[mu] = posterior_draws(self.observed, mu, self.seed) if self.nuisances.any() else fixed
        return self._posteriors[mu]

    def _refuse(self, bad: Bools, values: Floats, cause: str) -> None:
        for b in np.flatnonzero(bad).tolist():
            raise InputError(f"{self.model.source}: {self.likelihood.bin_name(b)}: {cause.format(values[b])}")

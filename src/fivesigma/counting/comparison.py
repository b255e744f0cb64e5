"""Every method on one counting experiment, side by side."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ..arrays import Floats
from ..errors import InputError, UntrustedResultError
from ..result import Result, Summary, Table
from . import inputs, poisson
from .gaussian import Gaussian
from .methods import BETA, METHODS, Outcomes, log_p_value
from .priors import PRIORS, log_posterior_predictive, log_prior_predictive
from .sideband import Sideband

ACCURACY = 1e-6
"""The relative error that p values stay within; smaller differences between them mean nothing."""

MOST_SHOWN = 10


@dataclass(frozen=True, kw_only=True)
class PValue:
    """One method's answer. Each number is a float, or an array shaped like the broadcast input."""

    p: Any
    z: Any
    """One-sided, and 0 where p is 1/2 or more."""
    log_p: Any
    """The natural logarithm, which stays finite where p underflows."""
    errs: str
    below_no_uncertainty: Any
    """Whether p is smaller than it would be if the background were known exactly."""
    worst_background: Any = None
    """Where a supremum is reached; infinite if only in the limit."""


@dataclass(frozen=True, kw_only=True)
class CountResult(Result):
    """The p values of one count, by method."""

    methods: Mapping[str, PValue]
    recommended: str
    no_uncertainty: PValue
    """The Poisson tail at the measured background."""
    observed: Any
    background: Any
    sigma: Any
    """For a sideband, this and ``background`` are what it measures: sqrt(m) / tau and m / tau."""
    sideband: Any = None
    tau: Any = None
    prior: str | None = None
    beta: float = BETA

    def summary(self) -> Summary:
        shape = np.shape(self.observed)
        if shape:
            size = math.prod(shape)
            places = zip(range(MOST_SHOWN), np.ndindex(shape), strict=False)
            headline = f"{size} counting experiments" + f", the first {MOST_SHOWN} shown" * (size > MOST_SHOWN)
            return Summary(headline, [self._table(at, self._experiment(at)) for _, at in places])
        name = self.recommended if self.recommended in self.methods else next(iter(self.methods))
        best = self.methods[name]
        return Summary(
            f"{self._experiment(())}: p = {_p_text(best.log_p)}, z = {best.z:.3f} ({name})", [self._table(())]
        )

    def _experiment(self, at: tuple[int, ...]) -> str:
        n, background, sigma = (np.asarray(value)[at] for value in (self.observed, self.background, self.sigma))
        if self.tau is not None:
            return f"{n:.0f} observed, sideband {np.asarray(self.sideband)[at]:.0f}, tau {np.asarray(self.tau)[at]:g}"
        return f"{n:.0f} observed, background {background:.10g} +- {sigma:g}" + f", {self.prior} prior" * bool(
            self.prior
        )

    def _table(self, at: tuple[int, ...], title: str = "") -> Table:
        rows = []
        for name, answer in (*self.methods.items(), ("(no uncertainty)", self.no_uncertainty)):
            log_p, z, below = (np.asarray(part)[at] for part in (answer.log_p, answer.z, answer.below_no_uncertainty))
            label = name + " (recommended)" * (name == self.recommended)
            rows.append([label, _p_text(log_p) + " *" * bool(below), f"{z:.3f}", answer.errs])
        return Table(rows, ["method", "p", "z", "how p errs"], title)


def count(
    observed: ArrayLike,
    background: ArrayLike | None = None,
    sigma: ArrayLike | None = None,
    *,
    sideband: ArrayLike | None = None,
    tau: ArrayLike | None = None,
    prior: str | None = None,
    beta: float | None = None,
    methods: str | Sequence[str] | None = None,
) -> CountResult:
    """The p value of an ``observed`` count by every method that applies, or by ``methods``. Arrays broadcast.

    The background is measured as ``background`` +- ``sigma`` (Gaussian), or by a ``sideband`` count whose mean is
    ``tau`` times the background. With ``prior`` ("gaussian", "gamma" or "log-normal") nothing was measured, and
    ``background`` and ``sigma`` are the prior's mean and standard deviation, for a Gaussian before it is cut at zero.
    ``beta`` is the chance that the confidence set misses the background, by default ``BETA``.
    """
    counted = inputs.is_sideband(background, sigma, sideband, tau)
    prior = _prior_name(prior, counted)
    names = inputs.chosen_methods(methods, sideband=counted, prior_only=prior is not None)
    beta = inputs.chosen_beta(beta, names)
    n, aux, scale = _checked(observed, *((sideband, tau) if counted else (background, sigma)), counted, prior)
    data = Outcomes(n.ravel(), aux.ravel(), (Sideband if counted else Gaussian)(scale.ravel()), beta)

    def shaped(values: Any) -> Any:
        return values.reshape(n.shape) if n.shape else values.item()

    def answer(errs: str, log_p: Floats, place: Floats | None = None) -> PValue:
        if np.isnan(log_p).any():
            raise UntrustedResultError("a sum did not converge for this input")
        return PValue(
            p=shaped(np.exp(log_p)),
            z=shaped(np.maximum(poisson.sigmas(log_p), 0) + 0.0),
            log_p=shaped(log_p),
            errs=errs,
            below_no_uncertainty=shaped(log_p < reference - ACCURACY),
            worst_background=None if place is None or np.isnan(place).all() else shaped(place),
        )

    with np.errstate(all="ignore"):
        reference = poisson.log_at_least(data.n, data.measurement.estimate(data.aux))
        answers = {
            name: answer(METHODS[name].errs, *(_from_prior(name, data, prior) if prior else log_p_value(name, data)))
            for name in names
        }
        no_uncertainty = answer("the Poisson tail, for comparison", reference)
        notes = _notes(answers, data)
    return CountResult(
        method="exact",
        methods=answers,
        recommended="prior-predictive" if prior else "plug-in-lr",
        no_uncertainty=no_uncertainty,
        observed=shaped(n),
        background=shaped(aux / scale if counted else aux),
        sigma=shaped(np.sqrt(aux) / scale if counted else scale),
        sideband=shaped(aux) if counted else None,
        tau=shaped(scale) if counted else None,
        prior=prior,
        beta=beta,
        notes=notes,
    )


def _prior_name(prior: str | None, counted: bool) -> str | None:
    if prior is None:
        return None
    name = prior.lower().replace("lognormal", "log-normal").removeprefix("truncated-")
    if name not in PRIORS:
        raise InputError(f"unknown prior {prior!r}; choose from {', '.join(PRIORS)}")
    if counted:
        raise InputError("a prior is given by background and sigma; a sideband brings its own, a gamma distribution")
    return name


def _checked(observed: Any, aux: Any, scale: Any, counted: bool, prior: str | None) -> Sequence[Floats]:
    """The count, the measurement and its scale, broadcast together."""
    arrays = (
        inputs.events("observed", observed),
        inputs.events("sideband", aux, inputs.MOST_SIDEBAND_EVENTS) if counted else inputs.numbers("background", aux),
        inputs.scale("tau" if counted else "sigma", scale),
    )
    try:
        n, aux, scale = (array.copy() for array in np.broadcast_arrays(*arrays))
    except ValueError:
        raise InputError(f"arrays of shapes {', '.join(str(a.shape) for a in arrays)} do not broadcast") from None
    inputs.require("background", aux, (aux >= 0) | (scale > 0), "0 or more when sigma is 0")
    if prior in ("gamma", "log-normal"):
        inputs.require("background", aux, aux > 0, f"above 0 for a {prior} prior")
    return n, aux, scale


def _from_prior(name: str, data: Outcomes, family: str) -> tuple[Floats, None]:
    log_p = poisson.log_at_least(data.n, np.maximum(data.aux, 0))
    rows = np.flatnonzero(data.measurement.scale > 0)
    average = log_prior_predictive if name == "prior-predictive" else log_posterior_predictive
    log_p[rows] = average(data.n[rows], PRIORS[family](data.aux[rows], data.measurement.scale[rows]))
    return np.minimum(log_p, 0), None


def _notes(answers: Mapping[str, PValue], data: Outcomes) -> tuple[str, ...]:
    notes = []
    no_excess = np.any(data.n <= data.measurement.estimate(data.aux))
    if no_excess:
        ratio = any(METHODS[name].uses_ratio for name in answers)
        notes.append(
            "With no excess over the background, "
            + "the likelihood ratio gives p = 1, and " * ratio
            + "z is given as 0 wherever p is 1/2 or more."
        )
    if below := [name for name, answer in answers.items() if np.any(answer.below_no_uncertainty)]:
        cause = "" if no_excess else " A small uncertainty can do that by splitting the tie at the observed count."
        notes.append(f"Marked * is a smaller p than no uncertainty at all would give: {', '.join(below)}.{cause}")
    if zero := [name for name, answer in answers.items() if np.any(np.isinf(answer.log_p))]:
        notes.append(f"p is 0 where the background is taken to be exactly 0: {', '.join(zero)}.")
    if "confidence-set" in answers and np.any(data.aux < special.ndtri(data.beta / 2) * data.measurement.scale):
        notes.append("The measurement lies so far below 0 that the confidence set is empty, which leaves p = beta.")
    return tuple(notes)


def _p_text(log_p: float) -> str:
    """p to six digits, even below the smallest float."""
    if log_p > -700 or math.isinf(log_p):
        return f"{math.exp(log_p):.6g}"
    exponent, fraction = divmod(log_p / math.log(10), 1)
    return f"{10**fraction:.2f}e{exponent:.0f}"

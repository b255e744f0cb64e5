"""The best fit, with errors and the profile-likelihood interval of the signal strength."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np

from ..engine import Landscape, covariance
from ..errors import UntrustedResultError
from ..model import Model
from ..result import Result, Summary, Table, rounded
from . import notes
from .analysis import Analysis, DataOptions
from .roots import crossing

MOST_SHOWN = 40


@dataclass(frozen=True)
class Estimate:
    """A fitted value and its error from the Hessian, which is 0 for a fixed parameter."""

    value: float
    error: float


@dataclass(frozen=True, kw_only=True)
class Fit(Result):
    """The global maximum of the likelihood.

    ``mu_interval`` is where the profile lies within 1 of its minimum in -2 ln L (68%). ``deviance`` is -2 ln L from the
    saturated model, and ``log_likelihood`` has all its normalisations.
    """

    mu: float | None
    mu_interval: tuple[float, float] | None
    parameters: Mapping[str, Estimate]
    yields: Mapping[str, tuple[float, ...]]
    deviance: float
    log_likelihood: float
    poi: str | None

    def summary(self) -> Summary:
        headline = f"Best fit: deviance {self.deviance:.4g}"
        if self.mu is not None and self.mu_interval:
            low, high = self.mu_interval
            digits = max(0, 2 - math.floor(math.log10(high - low))) if 0 < high - low < math.inf else 4
            reach = f"-{self.mu - low:.{digits}f} +{high - self.mu:.{digits}f}"
            headline = f"Best fit: {self.poi} = {self.mu:.{digits}f} {reach}, deviance {self.deviance:.4g}"
        rows = [
            (name, rounded(e.value, e.error) + ("" if e.error else " (fixed)")) for name, e in self.parameters.items()
        ]
        if len(rows) > MOST_SHOWN:
            rows[MOST_SHOWN:] = [(f"and {len(rows) - MOST_SHOWN} more", "(all are in the JSON)")]
        yields = [
            (name, " ".join(f"{y:.4g}" for y in bins[:12]) + " ..." * (len(bins) > 12))
            for name, bins in self.yields.items()
        ]
        return Summary(headline, [Table(rows, title="Parameters"), Table(yields, title="Fitted yields")])


def best_fit_analysis(model: Model, **options: Unpack[DataOptions]) -> Analysis:
    """The analysis of a model that needs no signal strength, and holds it if it was fixed."""
    held = model.poi is not None and model.parameter[model.poi].fixed
    return Analysis(replace(model, poi=None) if held else model, needs_signal=False, **options)


def fit(model: Model, **options: Unpack[DataOptions]) -> Fit:
    """Fit all parameters to the data, searching for the global minimum. The keywords are those of ``DataOptions``."""
    analysis = best_fit_analysis(model, **options)
    likelihood, observed = analysis.likelihood, analysis.observed
    bounds, interval = likelihood.bounds(uncapped=analysis.uncapped), None
    best = observed.free()
    spread = covariance(likelihood, best.point, analysis.data, bounds)
    if likelihood.poi is not None:
        interval = profile_interval(observed, 1.0, float(spread.errors[likelihood.poi]))
        if observed.free().deviance < best.deviance - 1e-3:  # the profile led to a lower minimum
            best = observed.free()
            spread = covariance(likelihood, best.point, analysis.data, bounds)
            interval = profile_interval(observed, 1.0, float(spread.errors[likelihood.poi]))
    estimates = dict(zip(likelihood.names, map(Estimate, best.point.tolist(), spread.errors.tolist()), strict=True))
    mu = estimates[model.poi].value if model.poi else None
    remarks = [*analysis.notes, *notes.about_fits(analysis, None)]
    if spread.forced:
        remarks.append("The Hessian is not positive at the best fit, so the errors come from the Fisher information.")
    if interval and not math.isfinite(interval[1] - interval[0]):
        remarks.append("The data do not bound the signal strength: its interval has no end.")
    # The signal strength first, then free parameters, then those that the data pull the most.
    pulls = np.abs(best.point - likelihood.nominal) / likelihood.scales + 1e3 * (likelihood.constraints == 0)
    order = np.argsort(-(pulls * likelihood.floating + 1e9 * (np.array(likelihood.names) == model.poi)), kind="stable")
    ends = np.cumsum([len(channel.observed) for channel in model.channels])
    yields = np.split(np.maximum(best.yields, 0), ends[:-1])
    return Fit(
        mu=mu,
        mu_interval=interval or (None if mu is None else (mu, mu)),
        parameters={likelihood.names[p]: estimates[likelihood.names[p]] for p in order},
        yields={channel.name: tuple(bins.tolist()) for channel, bins in zip(model.channels, yields, strict=True)},
        deviance=max(best.deviance, 0),
        log_likelihood=float(likelihood.log_density(best.point, analysis.data)),
        poi=model.poi,
        method="maximum likelihood",
        notes=tuple(remarks),
    )


def profile_interval(landscape: Landscape, rise: float, sigma: float) -> tuple[float, float]:
    """The signal strengths at which the profile has risen by ``rise`` in deviance, given a rough error ``sigma``."""
    best, likelihood = landscape.free(), landscape.likelihood
    mu, level = float(best.point[likelihood.poi]), math.sqrt(rise)
    scale = float(likelihood.scales[likelihood.poi])
    guess = level * float(np.clip(np.nan_to_num(sigma, nan=scale), 0.1 * scale, 100 * scale))
    starts = 16 if len(best.minima.points) > 1 else 0

    def excess(place: float) -> float:
        try:
            return math.sqrt(max(landscape.at(place, starts).deviance - best.deviance, 0)) - level
        except UntrustedResultError:  # no yields are allowed there
            return math.inf

    high = mu + crossing(lambda distance: excess(mu + distance), -level, guess)
    if landscape.uncapped:
        return mu - crossing(lambda distance: excess(mu - distance), -level, guess), high
    if excess(0.0) <= 0:
        return 0.0, high
    return mu - crossing(lambda distance: excess(max(mu - distance, 0.0)), -level, min(guess, 0.9 * mu)), high

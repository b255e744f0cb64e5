"""The p value of each method, as a logarithm, for flat arrays of counts n and measurements aux."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from ..arrays import Floats, Ints
from . import poisson
from .measurement import Measurement, log_poisson_mean
from .priors import log_posterior_predictive, log_prior_predictive
from .search import maximum

BETA = 1.97e-9
"""The default chance that the confidence set misses the background: six sigma, two-sided."""


@dataclass(frozen=True)
class Outcomes:
    """Counts and measurements, one per row."""

    n: Floats
    aux: Floats
    measurement: Measurement
    beta: float = BETA

    def __getitem__(self, rows: Ints) -> "Outcomes":
        return Outcomes(self.n[rows], self.aux[rows], self.measurement[rows], self.beta)

    @property
    def fit(self) -> Floats:
        """The background fitted with no signal."""
        return self.measurement.null_fit(self.n, self.aux)

    @property
    def root(self) -> Floats:
        """The signed root of the likelihood ratio statistic."""
        return self.measurement.signed_root(self.n, self.aux)


def worst_case(measurement: Measurement, z: Floats) -> tuple[Floats, Floats]:
    """ln of the supremum of P(signed root >= z) over all backgrounds, and where it lies: infinity for the limit."""
    log_p, place = measurement.supremum(z)
    limit = special.log_ndtr(-z)
    return np.maximum(log_p, limit), np.where(log_p > limit, place, np.inf)


def _confidence_set(data: Outcomes) -> tuple[Floats, Floats]:
    measurement = data.measurement
    region = measurement.observed_ratio_region(data.n, data.aux)
    low, high = measurement.interval(data.aux, -special.ndtri(data.beta / 2))
    grid = measurement.search_grid(region, low, high)
    log_p, place = maximum(lambda rows, background: measurement.log_probability(region, rows, background), *grid)
    return np.logaddexp(log_p, np.log(data.beta)), place


def _adjusted_plug_in(data: Outcomes) -> Floats:
    log_p = np.zeros(data.n.size)
    below_one = np.flatnonzero(data.measurement.plug_in_sigmas(data.n, data.aux) > -8)
    if below_one.size:
        data = data[below_one]
        region = data.measurement.plug_in_region(data.n, data.aux)
        log_p[below_one] = data.measurement.log_probability(region, np.arange(data.n.size), data.fit)
    return log_p


def _plug_in_ratio(data: Outcomes) -> Floats:
    region = data.measurement.observed_ratio_region(data.n, data.aux)
    return data.measurement.log_probability(region, np.arange(data.n.size), data.fit)


def _bartlett(data: Outcomes) -> Floats:
    fit = data.fit
    log_factor = log_poisson_mean(lambda rows, n: data.measurement[rows].log_mean_statistic(n, fit[rows]), fit)
    return special.log_ndtr(-data.root * np.exp(-log_factor / 2))


def _prior_predictive(data: Outcomes) -> Floats:
    return log_prior_predictive(data.n, data.measurement.prior(data.aux))


@dataclass(frozen=True)
class Method:
    """How a p value is calculated, and which way it errs."""

    calculate: Callable[[Outcomes], Floats | tuple[Floats, Floats]]
    """Gives ln p, and also the background that maximises it if the method searches for one."""
    errs: str
    uses_ratio: bool = False
    """Whether outcomes are ordered by the one-sided likelihood ratio, so that p = 1 without an excess."""


METHODS = {
    # The binomial tail given n + m is, term for term, the prior-predictive tail under the sideband's gamma prior.
    "conditioning": Method(_prior_predictive, "never too small; too large at few events"),
    "supremum": Method(lambda data: worst_case(data.measurement, data.root), "never too small", uses_ratio=True),
    "confidence-set": Method(_confidence_set, "never too small; never below beta", uses_ratio=True),
    "plug-in": Method(lambda data: poisson.log_at_least(data.n, data.fit), "too large: uses the count twice"),
    "conditional-plug-in": Method(
        lambda data: poisson.log_at_least(data.n, data.measurement.estimate(data.aux)),
        "often too small: ignores the uncertainty",
    ),
    "adjusted-plug-in": Method(_adjusted_plug_in, "nearly uniform; can be a little small"),
    "plug-in-lr": Method(_plug_in_ratio, "most nearly uniform; can be a little small", uses_ratio=True),
    "asymptotic": Method(lambda data: special.log_ndtr(-data.root), "either way at few events", uses_ratio=True),
    "bartlett": Method(_bartlett, "either way at few events", uses_ratio=True),
    "prior-predictive": Method(_prior_predictive, "too large as a rule"),
    "posterior-predictive": Method(
        lambda data: log_posterior_predictive(data.n, data.measurement.prior(data.aux)),
        "largest: uses the count twice",
    ),
}

ROWS_AT_ONCE = 500


def log_p_value(name: str, data: Outcomes) -> tuple[Floats, Floats]:
    """ln p by one method, and the background that maximises it: not a number if the method has none."""
    method = METHODS[name]
    log_p, place = np.zeros(data.n.size), np.full(data.n.size, np.nan)
    known = data.measurement.scale == 0
    if known.any():
        log_p[known] = _with_known_background(name, data.n[known], data.aux[known], data.beta)
    needed = np.flatnonzero(~known & (data.root > 0) if method.uses_ratio else ~known)
    for start in range(0, needed.size, ROWS_AT_ONCE):
        rows = needed[start : start + ROWS_AT_ONCE]
        answer = method.calculate(data[rows])
        log_p[rows], place[rows] = answer if isinstance(answer, tuple) else (answer, np.nan)
    return np.minimum(log_p, 0), place


def _with_known_background(name: str, n: Floats, background: Floats, beta: float) -> Floats:
    """With no nuisance parameter left, every method but the two approximations is the Poisson tail."""
    log_p = poisson.log_at_least(n, background)
    if name in ("asymptotic", "bartlett"):
        statistic = 2 * poisson.half_deviance(n, background)
        if name == "bartlett":
            log_factor = log_poisson_mean(
                lambda at, k: np.log(2 * poisson.half_deviance(k, background[at])), background
            )
            statistic = np.where(background > 0, statistic / np.exp(log_factor), statistic)
        log_p = special.log_ndtr(-np.sqrt(statistic))
    elif name == "confidence-set":
        log_p = np.logaddexp(log_p, np.log(beta))
    return np.where((n > background) | (not METHODS[name].uses_ratio), log_p, 0.0)

"""Priors for the background, and the two predictive p values that average over them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from ..arrays import Floats, Ints
from . import poisson
from .search import RowFunction
from .sums import log_integral, peak_range


@dataclass(frozen=True)
class Prior:
    """One prior per row, as the density of t = ln(background / centre), in which the narrowest is still resolved."""

    centre: Floats
    log_density: RowFunction


def truncated_gaussian(mean: Floats, sigma: Floats) -> Prior:
    """A Gaussian cut off at zero. The mean and sigma are those before the cut."""
    centre, pull = np.maximum(mean, sigma), mean / sigma
    # Below zero, exp(-pull**2 / 2) is cancelled between the density and its normalisation.
    log_area = np.where(pull < 0, np.log(special.erfcx(-pull / np.sqrt(2)) / 2), special.log_ndtr(pull))
    width = centre / sigma
    constant = np.log(width) - poisson.LOG_ROOT_TWO_PI - log_area

    def log_density(rows: Ints, t: Floats) -> Floats:
        scale, at = width[rows], pull[rows]
        value = scale * np.exp(t)
        square = np.where(at < 0, value * (value - 2 * at), (scale * np.expm1(t) + (scale - at)) ** 2)
        return constant[rows] + t - square / 2

    return Prior(centre, log_density)


def gamma(mean: Floats, sigma: Floats) -> Prior:
    """The gamma distribution with this mean and standard deviation."""
    shape = (mean / sigma) ** 2
    constant = np.log(shape) + poisson.log_mass(shape, shape)

    def log_density(rows: Ints, t: Floats) -> Floats:
        drop = np.where(np.abs(t) < 1e-4, t * t * (1 / 2 + t * (1 / 6 + t / 24)), np.expm1(t) - t)
        return constant[rows] - shape[rows] * drop

    return Prior(mean, log_density)


def log_normal(mean: Floats, sigma: Floats) -> Prior:
    """The log-normal distribution with this mean and standard deviation."""
    variance = np.log1p((sigma / mean) ** 2)
    constant = -poisson.LOG_ROOT_TWO_PI - np.log(variance) / 2
    return Prior(mean * np.exp(-variance / 2), lambda rows, t: constant[rows] - t * t / (2 * variance[rows]))


PRIORS: dict[str, Callable[[Floats, Floats], Prior]] = {
    "gaussian": truncated_gaussian,
    "gamma": gamma,
    "log-normal": log_normal,
}


def log_prior_predictive(n: Floats, prior: Prior, signal: float = 0.0) -> Floats:
    """ln P(N >= n) with the background drawn from its prior."""
    count = np.maximum(n, 1)

    def log_tail(rows: Ints, background: Floats) -> Floats:
        return poisson.log_at_least(count[rows], background + signal)

    return np.where(n > 0, _log_average(log_tail, prior, count, signal), 0.0)


def log_posterior_predictive(n: Floats, prior: Prior) -> Floats:
    """ln P(N >= n) with the background drawn from its posterior, given n and no signal."""
    count = np.maximum(n, 1)

    def log_likelihood(rows: Ints, background: Floats) -> Floats:
        return poisson.log_mass(count[rows], background)

    def log_weighted_tail(rows: Ints, background: Floats) -> Floats:
        return log_likelihood(rows, background) + poisson.log_at_least(count[rows], background)

    log_p = _log_average(log_weighted_tail, prior, count) - _log_average(log_likelihood, prior, count)
    return np.where(n > 0, log_p, 0.0)


def _log_average(log_function: RowFunction, prior: Prior, count: Floats, signal: float = 0.0) -> Floats:
    """ln of the prior's mean of a function that changes fastest where background plus signal passes ``count``."""

    def log_integrand(rows: Ints, t: Floats) -> Floats:
        return prior.log_density(rows, t) + log_function(rows, prior.centre[rows] * np.exp(t))

    at_count = np.log(count / prior.centre)
    low, high = peak_range(log_integrand, np.minimum(at_count, 0) - 90, np.maximum(at_count, 0) + 40, whole=False)
    # A wide prior leaves the Poisson step far narrower than the range, so the step gets panels of its own.
    step = count[:, None] * np.exp(np.array([-7, 0, 7]) / np.sqrt(count[:, None] + [0, 0, 10])) - signal
    breaks = np.column_stack([low, np.log(np.maximum(step, 0) / prior.centre[:, None]), (low + 3 * high) / 4, high])
    return log_integral(log_integrand, np.sort(np.clip(breaks, low[:, None], high[:, None])))

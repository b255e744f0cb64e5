"""The Poisson distribution in log space, for any count and any depth of tail.

SciPy's incomplete gamma function underflows, and beyond 4.5 sigma it loses digits once counts reach millions.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ..arrays import Bools, Floats

LARGE_COUNT = 3000
"""From here on, two terms of Temme's expansion give a tail to 1e-9."""

LOG_ROOT_TWO_PI = 0.5 * np.log(2 * np.pi)


def sigmas(log_p: ArrayLike) -> Floats:
    """The signed z whose upper Gaussian tail is p."""
    return -special.ndtri_exp(log_p)


def half_deviance(n: Floats, mean: Floats) -> Floats:
    """n ln(n / mean) - n + mean, without cancellation."""
    shift = (mean - n) / n
    log_ratio = np.where(shift < -0.5, np.log(mean / n), np.log1p(shift))
    return np.where(n > 0, n * np.maximum(shift - log_ratio, 0), mean)


def log_mass(n: Floats, mean: Floats) -> Floats:
    """ln P(N = n), continued to real n."""
    stirling = LOG_ROOT_TWO_PI + 0.5 * np.log(n) + 1 / (12 * n)
    small = n < LARGE_COUNT
    few = n[small]
    stirling[small] = special.gammaln(few + 1) - special.xlogy(few, few) + few
    return -half_deviance(n, mean) - stirling


def log_at_least(n: Floats, mean: Floats) -> Floats:
    """ln P(N >= n)."""
    log_tail, is_upper = _log_smaller_tail(n, mean)
    return np.where(is_upper, log_tail, np.log1p(-np.exp(log_tail)))


def log_at_most(n: Floats, mean: Floats) -> Floats:
    """ln P(N <= n)."""
    log_tail, is_upper = _log_smaller_tail(n + 1, mean)
    return np.where(is_upper, np.log1p(-np.exp(log_tail)), log_tail)


def mean_with_tail(n: Floats, z: Floats) -> Floats:
    """The mean at which P(N >= n) is the Gaussian tail beyond z, by Newton's method in its logarithm."""
    empty, n = n <= 0, np.maximum(n, 1)
    wilson_hilferty = n * (1 - 1 / (9 * n) - z / (3 * np.sqrt(n))) ** 3
    first_term_alone = np.exp((special.log_ndtr(-z) + special.gammaln(n + 1)) / n)
    mean = np.maximum(wilson_hilferty, first_term_alone)
    pending = np.flatnonzero(mean > 1e-20)
    for _ in range(30):
        count, guess = n[pending], mean[pending]
        reached = sigmas(log_at_least(count, guess))
        slope = count * np.exp(log_mass(count, guess) + reached**2 / 2 + LOG_ROOT_TWO_PI)
        mean[pending] = guess * np.exp((reached - z[pending]) / slope)
        pending = pending[np.abs(reached - z[pending]) > 1e-6]
        if not pending.size:
            break
    return np.where(empty, 0.0, mean)


def likely_counts(mean: Floats, reach: Floats | float) -> tuple[Floats, Floats]:
    """The lowest and highest count of a range that leaves out less than exp(-reach**2 / 2) on either side."""
    spread = reach * np.sqrt(mean)
    return np.floor(np.maximum(mean - spread, 0)), np.ceil(mean + spread + reach**2 / 3)


def _log_smaller_tail(n: Floats, mean: Floats) -> tuple[Floats, Bools]:
    """ln P(N >= n) where the mean lies below n, else ln P(N < n); and where it is the former."""
    n, mean = np.broadcast_arrays(n, mean)
    is_upper = mean < n
    possible = (n > 0) & (mean > 0)
    tail = np.zeros(n.shape)
    for side, function in ((is_upper, special.gammainc), (~is_upper, special.gammaincc)):
        chosen = side & possible & (n < LARGE_COUNT)
        tail[chosen] = function(n[chosen], mean[chosen])
    log_tail = np.log(tail)
    expand = possible & (tail < 1e-305)
    if expand.any():
        log_tail[expand] = _temme(n[expand], mean[expand])
    return log_tail, is_upper


def _temme(n: Floats, mean: Floats) -> Floats:
    """The logarithm of the smaller tail from the uniform expansion of the incomplete gamma function (DLMF 8.12)."""
    shift, exponent = (mean - n) / n, half_deviance(n, mean)
    side = np.where(shift < 0, -1.0, 1.0)
    eta = side * np.sqrt(2 * exponent / n)
    series = -1 / 3 + eta * (1 / 12 + eta * (-2 / 135 + eta / 864)) - (1 / 540 + eta * (1 / 288 - eta / 378)) / n
    a, b = 1 / shift, 1 / eta
    closed = a - b + (b * b * b - a * (1 / 12 + a * (1 + a))) / n
    correction = side * np.where(np.abs(shift) < 0.01, series, closed) / np.sqrt(2 * np.pi * n)
    return np.log(np.maximum(special.erfcx(np.sqrt(exponent)) / 2 + correction, 1e-300)) - exponent

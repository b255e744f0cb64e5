"""Slow, plain calculations of the same p values: every term summed, bisection for edges, mpmath for integrals."""

import mpmath
import numpy as np
from scipy import special, stats

Wide = np.longdouble


def log_masses(mean, reach):
    """All counts within reach of the mean, and their log probabilities by recurrence from one exact value."""
    first = int(max(mean - reach * mean**0.5, 0))
    counts = np.arange(first, int(mean + reach * mean**0.5 + reach**2 / 3) + 2).astype(Wide)
    with mpmath.workdps(40):
        anchor = Wide(str(first * mpmath.log(float(mean)) - float(mean) - mpmath.loggamma(first + 1)))
    return counts, anchor + np.append(Wide(0), np.cumsum(np.log(Wide(mean) / counts[1:])))


def log_poisson_tail(n, mean):
    """ln P(N >= n), adding up the side away from the mean."""
    steps = np.arange(1, int(12 * n**0.5) + 60).astype(Wide)
    ratios = mean / (n + steps) if mean < n else np.maximum(n + 1 - steps, 0) / mean
    series = float(np.cumprod(ratios).sum())
    with mpmath.workdps(40):
        mass = mpmath.exp(n * mpmath.log(mean) - mean - mpmath.loggamma(mpmath.mpf(n) + 1))
        return float(mpmath.log(mass * (1 + series) if mean < n else 1 - mass * series))


def gaussian_fit(n, x, sigma):
    half = (Wide(1) * x - Wide(sigma) ** 2) / 2
    root = np.sqrt(half**2 + n * Wide(sigma) ** 2)
    with np.errstate(all="ignore"):
        return np.where(half > 0, half + root, n * Wide(sigma) ** 2 / (root - half))


def n_log_ratio(n, mean):
    with np.errstate(all="ignore"):
        return np.where(n > 0, n * np.log1p((n - mean) / mean), 0)


def gaussian_q(n, x, sigma, two_sided=False):
    """Twice the fall in log likelihood between the two fits."""
    fit = gaussian_fit(n, x, sigma)
    q = 2 * (n_log_ratio(n, fit) - (n - fit)) + ((x - fit) ** 2 - np.minimum(x, 0) ** 2) / sigma**2
    return np.where((x < n) | two_sided, q, 0)


def gaussian_edges(inside, counts, low, high):
    """For each count, the highest x in [low, high] at which inside(counts, x) holds; -inf if there is none."""
    below, above = np.full(counts.size, Wide(low)), np.full(counts.size, Wide(high))
    for _ in range(48):
        middle = (below + above) / 2
        holds = inside(counts, middle)
        below, above = np.where(holds, middle, below), np.where(holds, above, middle)
    return np.where(below > low, below, -np.inf)


def log_gaussian_probability(inside, background, sigma, reach=12, signal=0):
    counts, masses = log_masses(background + signal, reach)
    edges = gaussian_edges(inside, counts, background - reach * sigma, background + 9 * sigma)
    return float(
        special.logsumexp(masses.astype(float) + special.log_ndtr(((edges - background) / sigma).astype(float)))
    )


def sideband_q(n, m, tau, two_sided=False):
    fit = (Wide(1) * n + m) / (1 + Wide(tau))
    return np.where((n * tau > m) | two_sided, 2 * (n_log_ratio(n, fit) + n_log_ratio(m, tau * fit)), 0)


def lattice(background, tau, reach=10, signal=0):
    """Every likely pair (n, m), and its probability."""
    (n, n_masses), (m, m_masses) = log_masses(background + signal, reach), log_masses(tau * background, reach)
    return *np.meshgrid(n.astype(float), m.astype(float), indexing="ij"), np.exp(n_masses[:, None] + m_masses)


def log_sideband_ratio_tail(q, background, tau, reach):
    """The tail of the likelihood ratio at counts too large for the whole lattice."""
    (n, n_masses), (m, m_masses) = log_masses(background, reach), log_masses(tau * background, reach)
    below, above = np.full(n.size, -1), np.full(n.size, m.size)
    while np.any(above - below > 1):
        middle = np.maximum((below + above) // 2, 0)
        holds = sideband_q(n, m[middle], tau) >= q
        below, above = np.where(holds, middle, below), np.where(holds, above, middle)
    cumulative = np.append(0, np.cumsum(np.exp(m_masses)))
    return float(np.log(np.sum(np.exp(n_masses) * cumulative[below + 1])))


def log_prior_density(family, mean, sigma):
    """In mpmath, as a function of the background."""
    mean, sigma = mpmath.mpf(mean), mpmath.mpf(sigma)
    if family == "gaussian":
        constant = mpmath.log(sigma * mpmath.sqrt(2 * mpmath.pi) * mpmath.ncdf(mean / sigma))
        return lambda b: -(((b - mean) / sigma) ** 2) / 2 - constant
    if family == "gamma":
        shape, rate = (mean / sigma) ** 2, mean / sigma**2
        return lambda b: shape * mpmath.log(rate * b) - rate * b - mpmath.loggamma(shape) - mpmath.log(b)
    variance = mpmath.log(1 + (sigma / mean) ** 2)
    constant = mpmath.log(2 * mpmath.pi * variance) / 2
    return lambda b: -((mpmath.log(b / mean) + variance / 2) ** 2) / (2 * variance) - constant - mpmath.log(b)


def log_predictive(n, family, mean, sigma, posterior):
    """By the trapezoid rule in ln(background), on a grid found by zooming, which converges exponentially."""
    with mpmath.workdps(40):
        density = log_prior_density(family, mean, sigma)

        def log_integral(with_tail):
            def term(t):
                b = float(np.exp(t))
                likelihood = n * mpmath.log(b) - b - mpmath.loggamma(n + 1) if posterior else 0
                return float(density(mpmath.mpf(b)) + t + likelihood) + (log_poisson_tail(n, b) if with_tail else 0)

            low, high, last = -40.0, 30.0, np.inf
            while high - low < last / 2:
                grid, last = np.linspace(low, high, 20), high - low
                values = np.array([term(t) for t in grid])
                kept = np.flatnonzero(values > values.max() - 25)
                low, high = grid[max(kept[0] - 1, 0)], grid[min(kept[-1] + 1, 19)]
            grid, step = np.linspace(low, high, int(40 + min((high - low) * 2 * (n + 4) ** 0.5, 4000)), retstep=True)
            return special.logsumexp([term(t) for t in grid]) + np.log(step)

        return log_integral(True) - (log_integral(False) if posterior else 0)


def plug_in(n, fit):
    return stats.poisson.sf(np.asarray(n, float) - 1, np.asarray(fit, float))

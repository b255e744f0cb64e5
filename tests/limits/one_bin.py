"""One counting experiment, as a model and by direct sums and quadrature that share no code with the library."""

from dataclasses import replace

import numpy as np
from scipy import optimize, stats

import fivesigma as fs
from fivesigma.model import Gaussian

BAND_TAILS = stats.norm.cdf([-2, -1, 0, 1, 2])
THETA = np.linspace(-6, 6, 601)


def counting(s, b, n, *, measured=0.0, **rates):
    """Signal s and background b, with log-normal ``background`` and ``signal`` errors; the first may be off centre."""
    signal, background = ({name: rates[name]} if name in rates else None for name in ("signal", "background"))
    samples = {"s": fs.sample([s], signal=True, rate=signal), "b": fs.sample([b], rate=background)}
    model = fs.build(bin=fs.channel([n], samples))
    shifted = (
        replace(p, constraint=Gaussian(measured, 1.0)) if p.name == "background" else p for p in model.parameters
    )
    return replace(model, parameters=tuple(shifted))


def predictive_limit(b, n, background=0.0, signal=0.0, alpha=0.05):
    """The CLs limit on the signal yield from the count, with independent log-normal errors integrated out."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    weights = np.outer(weights, weights) / weights.sum() ** 2

    def tail(s):
        return np.sum(
            weights * stats.poisson.cdf(n, s * (1 + signal) ** nodes[:, None] + b * (1 + background) ** nodes)
        )

    return optimize.brentq(lambda s: tail(s) / tail(0) - alpha, 0, 100 + 10 * n)


class PlugIn:
    """The profile ratio of a count and one auxiliary measurement, by a sum and an integral over them."""

    def __init__(self, b, n, error):
        self.background, self.n = b * (1 + error) ** THETA, n
        self.counts, self.measured = np.arange(int(4 * (b + n) + 25)), np.linspace(-5, 5, 400)

    def _deviance(self, mean, counts, measured):
        """As ``[count, measurement, theta]``, for means as ``[count, theta]``."""
        poisson = -2 * stats.poisson.logpmf(np.reshape(counts, (-1, 1)), mean)
        return poisson[:, None] + (THETA - np.reshape(measured, (-1, 1))) ** 2

    def _ratio(self, mu, counts, measured, one_sided):
        column = np.reshape(counts, (-1, 1))
        held = self._deviance(mu + self.background, counts, measured).min(axis=2)
        free = self._deviance(np.maximum(column, self.background), counts, measured).min(axis=2)
        best = column - np.interp(measured, THETA, self.background)
        return np.where(one_sided & (best > mu), 0, held - free)

    def _probabilities(self, mu):
        theta = self._deviance(mu + self.background, self.n, 0).argmin()
        auxiliary = stats.norm.pdf(self.measured, THETA[theta])
        return np.outer(stats.poisson.pmf(self.counts, mu + self.background[theta]), auxiliary / auxiliary.sum())

    def values(self, mu):
        """CLs, observed and then at each band."""
        q, observed = self._ratio(mu, self.counts, self.measured, True).ravel(), self._ratio(mu, self.n, 0, True)[0, 0]
        order = np.argsort(-q)
        above, below = (np.cumsum(self._probabilities(m).ravel()[order]) for m in (mu, 0))
        places = [np.interp(-observed, -q[order], below), *BAND_TAILS]
        return np.interp(places, below, above) / places

    def p_value(self, mu):
        """Of the two-sided ratio."""
        q, observed = self._ratio(mu, self.counts, self.measured, False), self._ratio(mu, self.n, 0, False)[0, 0]
        return self._probabilities(mu)[q >= observed].sum()

    def limits(self, strengths):
        logs = np.log([self.values(mu) for mu in strengths])
        return np.array([np.interp(-np.log(0.05), -column, strengths) for column in logs.T])

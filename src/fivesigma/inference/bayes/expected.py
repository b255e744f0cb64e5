"""Expected Bayesian limits: the quantiles of the limit over background-only outcomes.

Chains for thousands of outcomes would take too long. So a rough limit from a few fits puts the outcomes in order, and
real limits are found only for those near the five quantiles. Their ratio to the rough ones corrects each quantile.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import gammaln, ndtr, ndtri, xlogy

from ...arrays import Floats, Ints
from ...engine import Fitter
from ...sampling import Ensemble, outcomes
from ...sampling.posterior import Posterior
from ..asymptotics import BANDS
from ..fit import profile_interval
from ..limit_results import Limits
from .marginal import Answer, starting_minima
from .problem import Problem
from .profile import profile_posterior

Z = np.array(BANDS, float)
BLOCK = 512
FIRST_TOYS = 4096
MOST_TOYS = 65_536
WINDOW = 0.05
"""Real limits are found for outcomes within this distance in z of a quantile."""
ITERATIONS = 200
MOST_ROUNDS = 8
MOST_GRADIENTS = 16_000
"""Either ends the rounds of chains, at the default precision."""


class Outcomes:
    """Background-only outcomes with their rough limits: all of them if they can be summed, and otherwise toys."""

    def __init__(self, problem: Problem, ensemble: Ensemble, cl: float, guess: float) -> None:
        self.problem, self.ensemble, self.cl = problem, ensemble, cl
        analysis, z = problem.analysis, float(ndtri((1 + max(cl, 0.68)) / 2))
        self.fitter, asimov = Fitter(problem.likelihood, ensemble.point), analysis.asimov(0.0)
        near, far = (profile_interval(asimov, level**2, problem.scale)[1] for level in (z, z + 4.5))
        top = min(far, 8 * (near if near < math.inf else guess))
        top = min(max(top, 1.5 * guess) if problem.prior.shape else top, problem.highest)
        self.knots = top * np.linspace(0, 1, 6 if analysis.nuisances.any() else 24) ** 2
        self.edges = top * np.linspace(0, 1, 121 if analysis.nuisances.any() else 601) ** 2
        self.spline = CubicSpline(self.knots, np.eye(len(self.knots)))((self.edges[1:] + self.edges[:-1]) / 2)
        self.rough, self.failed, self.weights = np.zeros(0), 0, np.zeros(0)
        relevant = analysis.signal() != 0
        self._all = None if analysis.nuisances.any() or problem.sampler.toys else outcomes([ensemble], relevant)
        if self._all is not None:
            counts, means = self._all[:, np.flatnonzero(relevant)], ensemble.means[relevant]
            weights = np.exp((xlogy(counts, means) - means - gammaln(counts + 1)).sum(axis=1))
            self._all, self.weights = self._all[weights > 1e-11], weights[weights > 1e-11]
            self._rate(len(self._all))

    @property
    def toys(self) -> int:
        return len(self.rough) if self._all is None else 0

    def fill(self) -> None:
        """Draw toys until the quantiles take up no more than their share of the error."""
        problem = self.problem
        most, wanted = MOST_TOYS * problem.patience, problem.sampler.toys or FIRST_TOYS
        while self._all is None and self.toys < wanted:
            self._rate(wanted)
            self.weights = np.ones(self.toys)
            shortfall = self.rank_errors().max() / (0.65 * problem.precision)
            if not problem.sampler.toys and shortfall > 1:
                wanted = BLOCK * math.ceil(min(self.toys * min(1.1 * shortfall**2, 4), most) / BLOCK)

    def at(self, probabilities: Floats) -> Ints:
        """The outcomes at some quantiles of the rough limit."""
        order = np.argsort(self.rough, kind="stable")
        return order[np.searchsorted(np.cumsum(self.weights[order])[:-1], probabilities * self.weights.sum())]

    def rank_errors(self) -> Floats:
        """The relative error of the five quantiles from the number of toys."""
        p = ndtr(Z)
        reach = 2 * np.sqrt(p * (1 - p) / self.toys) if self.toys else 0
        return np.asarray(np.log(self.rough[self.at(p + reach)] / self.rough[self.at(p - reach)]) / 4)

    def data(self, rows: Ints) -> Floats:
        """Some of the outcomes. Toys are drawn again, since keeping them all could take much memory."""
        data = np.empty((len(rows), len(self.ensemble.data)))
        for block in np.unique(rows // BLOCK):
            data[rows // BLOCK == block] = self._block(block)[rows[rows // BLOCK == block] % BLOCK]
        return data

    def _block(self, index: int) -> Floats:
        if self._all is not None:
            return self._all[index * BLOCK : (index + 1) * BLOCK]
        return self.ensemble.draw(np.random.default_rng((self.problem.sampler.seed, 2, index)), BLOCK).data

    def _rate(self, total: int) -> None:
        blocks = range(len(self.rough) // BLOCK, math.ceil(total / BLOCK))
        rough, failed = zip(*self.problem.sampler.runner.map(partial(self._rough_limits, total), blocks), strict=True)
        self.rough, self.failed = np.concatenate([self.rough, *rough]), self.failed + sum(failed)

    def _rough_limits(self, total: int, block: int) -> tuple[Floats, int]:
        """The limits from a spline through the profile at a few strengths, and the number of failed fits."""
        problem, data = self.problem, self._block(block)[: total - block * BLOCK]
        points, failed, profile = self.ensemble.point, np.zeros(len(data), bool), []
        for mu in self.knots:
            fits = self.fitter.fit(data, points, problem.likelihood.bounds(mu))
            points, failed = fits.points, failed | (~fits.converged & (mu < self.knots[-1] / 4))
            profile.append(np.nan_to_num(fits.deviance, nan=math.inf))
        rises = np.array(profile).T - np.min(profile, axis=0)[:, None]
        centres, widths = (self.edges[1:] + self.edges[:-1]) / 2, np.diff(self.edges)
        logarithm = problem.prior.log_shape(centres) - np.where(np.isfinite(rises), rises, 200) @ self.spline.T / 2
        masses = np.exp(logarithm - logarithm.max(axis=1, keepdims=True)) * widths
        below = np.cumsum(masses, axis=1)
        shares = np.clip((self.cl * below[:, -1:] - below + masses) / np.maximum(masses, 1e-200), 0, 1)
        return shares @ widths, int(failed.sum())


class Ratios(NamedTuple):
    """For some outcomes, the logarithm of the real limit over the rough one, and two independent estimates of it."""

    best: Floats
    first: Floats
    second: Floats

    @property
    def error(self) -> float:
        return float(self.best.std() / math.sqrt(max(len(self.best) - 1, 1)))

    @property
    def scatter(self) -> float:
        """The variance between outcomes without the chains' noise, as far as it stands out from that noise."""
        products = (self.first - self.first.mean()) * (self.second - self.second.mean())
        return max(float(products.mean() - products.std() / math.sqrt(len(products))), 0.0)


def expected_limits(problem: Problem, ensemble: Ensemble, cl: float, answer: Answer) -> Limits:
    """The five expected limits, with chains that are run as those of the observed ``answer`` suggest."""
    runner, observed = problem.sampler.runner, float(answer.values[0])
    runner.announce("Ordering background-only outcomes")
    found = Outcomes(problem, ensemble, cl, observed)
    found.fill()
    rough, window = found.rough[found.at(ndtr(Z))], WINDOW if problem.analysis.nuisances.any() else 0.0
    ratios, bands = [Ratios(*np.zeros((3, 0)))] * len(Z), np.arange(len(Z))
    allowed = np.sqrt(np.maximum(problem.precision**2 - found.rank_errors() ** 2, problem.precision**2 / 2))
    size = 16 if window else 1
    runner.announce("Finding the limits of typical outcomes")
    cost = 1 if problem.by_quadrature else _iterations(answer, cl) * answer.steps
    for round_ in range(math.ceil(min(MOST_ROUNDS, MOST_GRADIENTS / cost) * problem.patience)):
        rng = np.random.default_rng((problem.sampler.seed, 3, round_))
        if not problem.by_quadrature:  # as bands finish, the others get some of their chains
            size = max(Posterior.chains_for(problem.density) // (4 if cost < MOST_GRADIENTS / 2 else 16), 32)
            size *= 2 if len(bands) < 3 else 1
        offsets = window * (2 * (np.arange(size) + rng.random(size)) / size - 1)
        rows = found.at(ndtr(offsets[:, None] + Z[bands])).ravel()
        limits = _by_quadrature(found, rows) if problem.by_quadrature else _by_chains(found, rows, round_, answer)
        new = (limits - np.log(found.rough[rows])).reshape(3, size, len(bands))
        for k, band in enumerate(bands):
            ratios[band] = Ratios(*np.hstack([ratios[band], new[..., k]]))
        bands = np.flatnonzero([ratio.error for ratio in ratios] > allowed)
        if len(bands) == 0:
            break
    logarithms = np.log(rough) + [ratio.best.mean() for ratio in ratios]
    # Where the rough order is not quite the real one, the real limits spread more widely.
    slopes, scatter = np.abs(np.gradient(logarithms)), np.array([ratio.scatter for ratio in ratios])
    widening = Z * (np.sqrt(slopes**2 + scatter) - slopes)
    stretch = np.clip(slopes / np.maximum(np.gradient(np.log(rough)), 1e-9), 1, 10)
    within_window = np.maximum(found.toys * (ndtr(Z + window) - ndtr(Z - window)), 1)
    variances = (stretch * found.rank_errors()) ** 2 + scatter / within_window + (widening / 2) ** 2
    expected = np.minimum(np.sort(np.exp(logarithms + widening)), problem.highest)
    errors = expected * np.sqrt(variances + np.array([ratio.error for ratio in ratios]) ** 2)
    return Limits(observed, tuple(expected.tolist()), 0.0, tuple(errors.tolist()), found.toys, found.failed)


def _by_quadrature(found: Outcomes, rows: Ints) -> Floats:
    distinct, inverse = np.unique(found.data(rows), axis=0, return_inverse=True)
    fits = found.fitter.fit(distinct, found.ensemble.point, found.problem.likelihood.bounds())

    def limit(k: int) -> float:
        return float(profile_posterior(found.problem, distinct[k], fits.points[k : k + 1]).quantile(found.cl))

    return np.tile(np.log(found.problem.sampler.runner.map(limit, range(len(distinct))))[inverse.ravel()], (3, 1))


def _iterations(answer: Answer, cl: float) -> int:
    return int(np.clip(50 * answer.slowness, ITERATIONS, 3 * ITERATIONS) * max(0.05 / (1 - cl), 1) ** 0.5)


def _by_chains(found: Outcomes, rows: Ints, round_: int, answer: Answer) -> Floats:
    """The logarithm of each outcome's limit from two chains together, and from each alone."""
    problem, data, sampler = found.problem, found.data(rows), found.problem.sampler
    bounds = problem.likelihood.bounds(found.rough[rows] * (0.9 if problem.prior.shape else 0.5))
    starts = found.fitter.fit(data, found.ensemble.point, bounds).points
    data, starts = np.repeat(data, 2, axis=0), np.repeat(starts, 2, axis=0)
    minima, seed = starting_minima(problem), (sampler.seed, 4, round_)
    posterior = Posterior(problem.density, data, minima, seed, sampler.runner, starts, answer.duration)
    iterations = _iterations(answer, found.cl)
    draws = posterior.draw(iterations, [problem.poi])[iterations // 20 :].reshape(-1, len(rows), 2)
    # Averaging the roots of neighbouring quantiles takes away noise, and shifts a limit by about 0.1% at most.
    levels = ndtr(ndtri(found.cl) + np.linspace(-0.3, 0.3, 13))
    together, alone = (
        2 * np.log(np.sqrt(np.quantile(draws, levels, axis=axes, method="hazen")).mean(axis=0)) for axes in ((0, 2), 0)
    )
    # A quantile's bias is inverse to the number of draws, so this difference cancels it.
    return np.vstack([2 * together - alone.mean(axis=1), alone.T])

"""The p value of each of many data sets, by toys of its own: the inner loop of a double bootstrap or a coverage study.

Each data set's toys are aimed at it, and stop once it is plain on which side of every level its p value lies.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from ..arrays import Floats, Ints
from ..engine import Fitter, Minimum, restart
from ..sampling import Ensemble, Scores
from ..sampling.conditional import ConditionalEnsemble
from ..sampling.ensemble import Proposal
from ..sampling.job import NEAR_THRESHOLD, Job
from ..sampling.mixtures import normalised
from ..sampling.posterior import Density, Posterior
from ..sampling.predictive import PredictiveEnsemble
from ..sampling.runner import Runner
from .custom import Discrepancy
from .statistics import ProfileRatio, RatioScores, TestStatistic
from .treatments import drawn_from_priors

FIRST_TOYS, GROWTH = 48, 3
CERTAIN = 3.0
"""A p value is settled when it lies this many standard errors from every level."""
LEAST_VARIANCE = 3.0
"""A few toys may not have seen their heavy weights yet, so their relative variance is taken to be at least this,
and more in a deep tail."""
ROUGHEST = 0.45
"""An estimate with a larger relative error rests on too few toys to show that a p value is small."""
STARTS = 2
TOYS_AT_ONCE = 4096
BORROWED_TILTS = 12
POSTERIOR_DRAWS = 384
FEWEST_CHAINS = 32


class Estimates(NamedTuple):
    """For each data set, ln p with its error, and the toys that it took, and those among them whose fits failed."""

    log_p: Floats
    errors: Floats
    toys: Ints
    failed: Ints


class Case(NamedTuple):
    """One data set's own test."""

    ensemble: Ensemble
    proposal: Proposal
    statistic: TestStatistic
    threshold: float


def audited(statistic: TestStatistic, data: Floats, rng: np.random.Generator) -> Scores:
    """The statistic on toys that stand for observed data, and so deserve more care than others."""
    scores, rows = statistic(data), np.arange(len(data))
    scores.audit(rows, STARTS, rng)
    scores.polish(rows)
    return scores


def chains_for_each(
    fitter: Fitter, data: Floats, mu: float | None, rng: np.random.Generator, runner: Runner
) -> Posterior:
    """A warmed-up chain on the posterior of each data set, and of repeats of them if they are few."""
    bounds, data = fitter.likelihood.bounds(mu), np.resize(data, (max(len(data), FEWEST_CHAINS), data.shape[1]))
    fits = fitter.fit(data, fitter.reference, bounds)
    density, seed = Density(fitter.likelihood, bounds), int(rng.integers(2**53))
    return Posterior(density, data, Minimum(fits.take(np.arange(1))), seed, runner, starts=fits.points)


@dataclass(frozen=True, eq=False)
class InnerToys:
    """A statistic's tail in the ``ensemble`` that each data set gives at the signal strength ``mu``.

    A ``guide`` is a job on similar data, whose audit the toys follow and whose tilts they borrow.
    """

    fitter: Fitter
    statistic: TestStatistic
    ensemble: str
    mu: float = 0.0
    guide: Job | None = None

    def estimate(self, data: Floats, levels: Floats, most: Floats, rng: np.random.Generator) -> Estimates:
        """Tell each p value from the logarithms in ``levels``, one row for all or one for each, within ``most`` toys.

        Where a level is not a number, all the toys are drawn.
        """
        levels = np.broadcast_to(levels, (len(data), np.shape(levels)[-1]))
        cases = self._cases(data, rng)
        found = Estimates(*np.zeros((2, len(data))), *np.zeros((2, len(data)), int))
        sums, rows, size = np.full((2, len(data)), -np.inf), np.array(list(cases), int), FIRST_TOYS
        while len(rows):
            for group in np.array_split(rows, min(-(-len(rows) * size // TOYS_AT_ONCE), len(rows))):
                terms, failed = self._terms([cases[row] for row in group], size, rng)
                sums[:, group] = np.logaddexp(sums[:, group], np.logaddexp.reduce([terms, 2 * terms], axis=2))
                found.toys[group] += size
                found.failed[group] += failed
            toys, (total, square) = found.toys[rows], sums[:, rows]
            variance = np.expm1(square - 2 * np.maximum(total, -1e300) + np.log(toys)).clip(0)
            least = np.maximum(LEAST_VARIANCE, np.minimum(np.log(toys) - total, 60) / 2)
            errors = np.where(total == -np.inf, np.inf, np.sqrt(np.maximum(variance, least) / toys))
            found.log_p[rows], found.errors[rows] = self._p_values(
                [cases[row] for row in rows], total - np.log(toys), errors
            )
            settled = (np.abs(found.log_p[rows, None] - levels[rows]) > CERTAIN * found.errors[rows, None]).all(axis=1)
            settled &= (errors < ROUGHEST) | (found.log_p[rows] > levels[rows].max(axis=1))
            rows, size = rows[~settled & (toys < most[rows])], int(toys[0]) * (GROWTH - 1)
        return found

    def _p_values(self, cases: list[Case], log_means: Floats, errors: Floats) -> tuple[Floats, Floats]:
        return np.minimum(log_means, 0), errors

    def _terms(self, cases: list[Case], size: int, rng: np.random.Generator) -> tuple[Floats, Ints]:
        """The logarithm of what each of ``size`` new toys adds to each case's mean, and each case's failed fits."""
        toys = [case.ensemble.draw(rng, size, case.proposal) for case in cases]
        log_weights = np.array([normalised(batch) for batch in toys])
        if isinstance(self.statistic, Discrepancy):
            reached = np.array(
                [case.statistic(batch.data).values >= 0 for case, batch in zip(cases, toys, strict=True)]
            )
            return np.where(reached, log_weights, -np.inf), np.zeros(len(cases), int)
        scores = self.statistic(np.vstack([batch.data for batch in toys]))
        thresholds = np.repeat([case.threshold for case in cases], size)
        if self.statistic.fitted:
            # A stuck fit of a toy from the bulk fakes a large value with a large weight.
            inside = np.where((scores.values >= thresholds).reshape(-1, size), log_weights, -np.inf)
            heavy = (inside > np.logaddexp.reduce(inside, axis=1, keepdims=True) - 2).ravel()
            scores.audit(np.flatnonzero(scores.failed | heavy), STARTS, rng)
            scores.audit(np.flatnonzero(inside > -np.inf), self.guide.audit.starts if self.guide else 0, rng)
            scores.polish(np.flatnonzero(np.abs(scores.values - thresholds) < NEAR_THRESHOLD + scores.errors))
        reached = (scores.values + scores.errors >= thresholds).reshape(-1, size)
        return np.where(reached, log_weights, -np.inf), scores.failed.reshape(-1, size).sum(axis=1)

    def _cases(self, data: Floats, rng: np.random.Generator) -> dict[int, Case]:
        """The tests of the data sets whose p value is not plainly 1."""
        statistic, rows = self.statistic, np.arange(len(data))
        if isinstance(statistic, Discrepancy):
            own = (Discrepancy(statistic.function, statistic.likelihood, row[: len(statistic.counts)]) for row in data)
            pairs = zip(self._ensembles(data, None, rng), own, strict=True)
            return {k: Case(e, self._mixture(e, e.plain.tilts, rng), s, 0.0) for k, (e, s) in enumerate(pairs)}
        scores = audited(statistic, data, rng)
        if isinstance(statistic, ProfileRatio) and not statistic.signed:
            rows = rows[scores.values > 0]
        if not len(rows):
            return {}
        fitted = isinstance(scores, RatioScores) and scores.ratio.tested == self.mu
        ensembles = self._ensembles(data[rows], scores.held.points[rows] if fitted else None, rng)  # type: ignore[attr-defined]
        return {
            row: Case(e, self._proposal(e, gradient, rng), statistic, scores.values[row] - scores.errors[row])
            for row, e, gradient in zip(rows.tolist(), ensembles, scores.gradient(rows), strict=True)
        }

    def _ensembles(self, data: Floats, points: Floats | None, rng: np.random.Generator) -> Iterator[Ensemble]:
        likelihood, bounds = self.fitter.likelihood, self.fitter.likelihood.bounds(self.mu)
        if self.ensemble == "posterior-predictive" and (bounds.lower < bounds.upper).any():
            with Runner(1) as runner:
                draws = chains_for_each(self.fitter, data, self.mu, rng, runner).draw(POSTERIOR_DRAWS)
            wide = isinstance(self.statistic, Discrepancy)
            return (PredictiveEnsemble(likelihood, row, draws[None, :, k], wide) for k, row in enumerate(data))
        if points is None:
            fits = self.fitter.fit(data, self.fitter.reference, bounds)
            restart(self.fitter, data, fits, np.arange(len(data)), bounds, STARTS, rng)
            points = fits.points
        pairs = zip(points, data, strict=True)
        if self.ensemble == "conditional":
            return (ConditionalEnsemble(likelihood, point, row) for point, row in pairs)
        drawn = drawn_from_priors(likelihood, self.ensemble)
        return (Ensemble(likelihood, point, row, drawn) for point, row in pairs)

    def _proposal(self, ensemble: Ensemble, gradient: Floats, rng: np.random.Generator) -> Proposal:
        """The data set is itself a likely way into its own tail, so tilt along its gradient until that is reached."""
        return self._mixture(ensemble, ensemble.aim(ensemble.as_observed(), gradient[None], np.zeros(1)), rng)

    def _mixture(self, ensemble: Ensemble, own: Floats, rng: np.random.Generator) -> Proposal:
        borrowed = np.zeros((0, ensemble.width))
        if self.guide and not self.guide.proposal.is_plain and _layout(self.guide.ensemble) == _layout(ensemble):
            borrowed = rng.choice(self.guide.proposal.tilts[1:], BORROWED_TILTS)
        shares = np.array([0.1, *[0.6] * len(own), *[0.3 / BORROWED_TILTS] * len(borrowed)])
        return Proposal(np.vstack([ensemble.plain.tilts, own, borrowed]), shares / shares.sum())


def _layout(ensemble: Ensemble) -> list[object]:
    """What an ensemble's random numbers stand for."""
    return [ensemble.width, *((type(source), source.parameters.tolist()) for source in ensemble.sources)]


@dataclass(frozen=True, eq=False)
class InnerBartlett(InnerToys):
    """Bartlett's p values, from the mean of the ``two_sided`` statistic at each data set's null fit."""

    two_sided: TestStatistic | None = None

    def _proposal(self, ensemble: Ensemble, gradient: Floats, rng: np.random.Generator) -> Proposal:
        return ensemble.plain

    def _terms(self, cases: list[Case], size: int, rng: np.random.Generator) -> tuple[Floats, Ints]:
        assert self.two_sided
        scores = self.two_sided(np.vstack([case.ensemble.draw(rng, size).data for case in cases]))
        return np.log(scores.values + 1e-100).reshape(-1, size), scores.failed.reshape(-1, size).sum(axis=1)

    def _p_values(self, cases: list[Case], log_means: Floats, errors: Floats) -> tuple[Floats, Floats]:
        z = self.statistic.straighten(np.array([case.threshold for case in cases]) * np.exp(-log_means))
        return log_ndtr(-z), np.abs(log_ndtr(-z * (1 + errors / 2)) - log_ndtr(-z))

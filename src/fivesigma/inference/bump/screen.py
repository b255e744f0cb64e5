"""Real fits for the toys and locations that need them.

A toy's fit without signal gives two score tests at every location, by the expected and by the observed information.
The root of the likelihood ratio lies between them or, by a margin that is measured on toys fitted everywhere, close by.
That bounds the statistic. Where the bounds do not put the toy on one side of the threshold, locations are fitted.
"""

import copy
from collections.abc import Iterator

import numpy as np

from ...arrays import Bools, Floats, Ints
from ...engine import LOOSE, TIGHT, Fits, Fitter, restart
from ...sampling import Ensemble, Scores
from ...sampling.job import NEAR_THRESHOLD
from .family import Family, Member, Pair, one_sided
from .linear import LEAST_VARIANCE
from .orderings import Ordering
from .statistics import CurveStatistic, chunks

CALIBRATION_TOYS = 256
SAFETY, LEAST_MARGIN = 2.0, 0.003
UNKNOWN = 1e3
"""A margin that leaves every toy undecided."""
IMPROVED = 1e-3


class Screen:
    """The fits and the score tests of one ensemble's toys. Until it is calibrated, every location is fitted."""

    def __init__(self, family: Family, ensemble: Ensemble) -> None:
        self.side, self.directions = family.side, family.directions
        self.start, self.bounds = ensemble.point, ensemble.likelihood.bounds(0)
        self.fitter = Fitter(ensemble.likelihood, self.start)
        self.members = [Member(one, ensemble, self.side, family.own_nulls) for one in family.likelihoods]
        self.squares = (self.directions.by_counts * self.directions.yields).T ** 2
        self.constrained = self.directions.constrained + 1e-12
        self.margins = np.full(len(family), UNKNOWN)

    def calibrate(self, data: Floats) -> None:
        """Measure, on these toys, how far the root of the likelihood ratio strays from between the score tests."""
        null = self.fit_null(data)
        low, middle, high = self._tests(data, null)
        roots = np.sqrt([member.fit(data, null).q for member in self.members]).T
        strays = np.maximum(low - roots, np.where(roots > 0.02, roots - high, 0)) / (1 + np.abs(middle))
        self.margins = SAFETY * strays.max(axis=0, initial=0) + LEAST_MARGIN

    def fit_null(self, data: Floats) -> Fits:
        """The fits without signal."""
        return self.fitter.fit(data, self.start, self.bounds)

    def bracket(self, data: Floats, null: Fits) -> Floats:
        """A lower bound, an estimate and an upper bound on q, for each toy and location."""
        tests = self._tests(data, null)
        margins = self.margins * (1 + np.abs(tests[1]))
        tests[0] -= margins
        tests[2] += margins
        return np.square(np.maximum(tests, 0, out=tests), out=tests)

    def fits(self, data: Floats, null: Fits, wanted: Bools, accuracy: float) -> Iterator[tuple[int, Ints, Pair]]:
        """For each location, the toys that want it, and their fits."""
        for k in np.flatnonzero(wanted.any(axis=0)).tolist():
            rows = np.flatnonzero(wanted[:, k])
            yield k, rows, self.members[k].fit(data[rows], null.take(rows), accuracy)

    def _tests(self, data: Floats, null: Fits) -> Floats:
        yields, constrained = np.maximum(null.yields, 1e-30), self.constrained
        ratios = data[:, : yields.shape[1]] / yields
        score = one_sided((ratios - 1) @ self.directions.signals.T, self.side)
        expected = 1 / np.maximum(yields, LEAST_VARIANCE) @ self.squares + constrained
        observed = ratios / yields @ self.squares + constrained
        first, second = score / np.sqrt(expected), score / np.sqrt(observed)
        # This blend is right to the first order in the skewness of a count.
        middle = score / np.sqrt((2 * expected + observed) / 3)
        return np.array([np.minimum(first, second), middle, np.maximum(first, second)])


class Screened(CurveStatistic):
    """An ordering that is exact where it decides which side of ``threshold`` a toy is on, and estimated elsewhere."""

    fitted = True

    def __init__(self, screen: Screen, ordering: Ordering, threshold: float) -> None:
        self.screen, self.ordering, self.threshold = screen, ordering, threshold

    def __call__(self, data: Floats) -> "ScreenedScores":
        return ScreenedScores(self, data)

    def unscreened(self) -> "Screened":
        """The same statistic, with real fits wherever they could change its value."""
        screen = copy.copy(self.screen)
        screen.margins = np.full(len(screen.margins), UNKNOWN)
        return Screened(screen, self.ordering, self.threshold)

    def estimate(self, data: Floats) -> Floats:
        """Rough values, from the score tests alone."""
        return self.ordering(self.screen.bracket(data, self.screen.fit_null(data))[1])


class ScreenedScores(Scores):
    """Audits search the fit without signal, and both fits at each toy's leading location."""

    def __init__(self, statistic: Screened, data: Floats) -> None:
        self.statistic, self.data = statistic, data
        self.values, self.errors, self.failed = np.zeros(len(data)), np.zeros(len(data)), np.zeros(len(data), bool)
        self.screen, self.ordering, self.threshold = statistic.screen, statistic.ordering, statistic.threshold
        self.null = self.screen.fit_null(data)
        self.leaders = np.full(len(data), -1)
        self.lowest = np.full((2, len(data)), np.inf)
        self.overturned = np.zeros(len(data), bool)
        self._evaluate(np.arange(len(data)), LOOSE)

    def polish(self, rows: Ints) -> None:
        if len(rows):
            screen = self.screen
            self.null.improve(rows, screen.fitter.fit(self.data[rows], self.null.points[rows], screen.bounds, TIGHT))
            self._evaluate(rows, TIGHT)

    def audit(self, rows: Ints, starts: int, rng: np.random.Generator) -> None:
        if starts == 0 or len(rows) == 0:
            return
        screen, before = self.screen, self.null.deviance[rows]
        restart(screen.fitter, self.data, self.null, rows, screen.bounds, starts, rng)
        changed = (self.null.deviance[rows] < before - IMPROVED) | self.failed[rows]
        leading = self.leaders[rows, None] == np.arange(len(screen.members))
        for k, some, pair in screen.fits(self.data[rows], self.null.take(rows), leading, LOOSE):
            known = np.minimum(self.lowest[:, rows[some]], [fits.deviance for fits in pair])
            screen.members[k].audit(self.data[rows[some]], pair, starts, rng)
            self.lowest[:, rows[some]] = lowest = np.minimum(known, [fits.deviance for fits in pair])
            better = (lowest < known - IMPROVED).any(axis=0)
            changed[some] |= better
            self.overturned[rows[some]] |= better
        self._evaluate(rows[changed], LOOSE)

    def gradient(self, rows: Ints) -> Floats:
        data, null, total = self.data[rows], self.null.take(rows), np.zeros((len(rows), self.data.shape[1]))
        q = self.screen.bracket(data, null)[1]
        slopes = self.statistic.slopes(q)
        wanted = slopes * q >= 0.02 * (slopes * q).max(axis=1, keepdims=True) + 1e-100
        for k, some, pair in self.screen.fits(data, null, wanted, LOOSE):
            total[some] += slopes[some, k, None] * self.screen.members[k].gradient(pair, data.shape[1])
        return total

    def _evaluate(self, rows: Ints, accuracy: float) -> None:
        if len(rows) == 0:
            return
        waiting, brackets = [], []
        for chunk in chunks(len(rows), len(self.screen.members)):
            some = rows[chunk]
            bracket = self.screen.bracket(self.data[some], self.null.take(some))
            self.leaders[some] = np.where(self.leaders[some] < 0, bracket[1].argmax(axis=1), self.leaders[some])
            audited = np.flatnonzero(self.overturned[some])
            held, free = self.lowest[:, some[audited]]
            bracket[:, audited, self.leaders[some[audited]]] = np.maximum(held - free, 0)
            self.failed[some] = ~self.null.converged[some]
            undecided = self._judge(some, bracket)
            waiting.append(some[undecided])
            brackets.append(bracket[:, undecided])
        self._fit(np.concatenate(waiting), np.concatenate(brackets, axis=1), accuracy)

    def _fit(self, rows: Ints, bracket: Floats, accuracy: float) -> None:
        """Fit the locations with the most slack, and then the others for the toys that are still undecided."""
        done = np.zeros_like(bracket[0], bool)
        for last in (False, True):
            slack = self.ordering.slack(bracket[0], bracket[2], self.threshold - NEAR_THRESHOLD) * ~done
            least = accuracy / len(self.screen.members) + (0 if last else slack.mean(axis=1, keepdims=True))
            wanted = slack > least
            for k, some, pair in self.screen.fits(self.data[rows], self.null.take(rows), wanted, accuracy):
                bracket[:, some, k] = pair.q + np.outer([-1, 0, 1], pair.errors)
                self.failed[rows[some]] |= pair.failed
            undecided = self._judge(rows, bracket)
            rows, bracket, done = rows[undecided], bracket[:, undecided], (done | wanted)[undecided]
        self.errors[rows] = self.ordering(bracket[2]) - self.values[rows]

    def _judge(self, rows: Ints, bracket: Floats) -> Bools:
        """Take the estimates as the values, and say which toys may still lie on either side."""
        low, self.values[rows], high = self.ordering(bracket)
        self.errors[rows] = 0
        return (low < self.threshold + NEAR_THRESHOLD) & (high >= self.threshold - NEAR_THRESHOLD)

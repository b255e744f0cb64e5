"""The test statistics. Each speaks against a ``tested`` signal strength, the more the larger it is."""

import copy
from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..engine import LOOSE, TIGHT, Bounds, Fits, Fitter, Hints, Landscape, restart
from ..sampling import Scores, Statistic
from .analysis import Analysis, choice

STATISTICS = ("lhc", "tevatron", "lep", "count")
CLEARLY = 0.2
"""In standard deviations: a held fit that leans this far to the side that does not count needs no rival."""


class Observation(NamedTuple):
    """A statistic's value on one data set, with its accuracy and the gradient of its straightened form."""

    value: float
    error: float
    gradient: Floats

    @property
    def threshold(self) -> float:
        """Where the tail starts. The outcome itself is in it, and so is any that the fits cannot tell from it."""
        return self.value - self.error


class TestStatistic(Statistic):
    """A statistic that can also be worked out, with all care, for observed or Asimov data."""

    __test__ = False
    junk_sign = 1.0
    """The sign with which results show it: Junk's -2 ln Q, or the count itself."""

    def observe(self, landscape: Landscape) -> Observation:
        """The statistic on the landscape's data."""
        scores = self._score_landscape(landscape)
        return Observation(float(scores.values[0]), float(scores.errors[0]), scores.gradient(np.arange(1))[0])

    def taught_by(self, other: Statistic) -> "TestStatistic":
        """The same statistic, knowing what one for a nearby signal strength has learned from its audits."""
        return self

    def _score_landscape(self, landscape: Landscape) -> Scores:
        return self(landscape.data[None])


class LinearScores(Scores):
    def __init__(self, weights: Floats, offset: float, data: Floats) -> None:
        self._weights, self._width, counts = weights, data.shape[1], data[:, : len(weights)]
        self.values = counts @ weights + offset
        self.errors = 1e-14 * (counts @ np.abs(weights) + abs(offset))
        self.failed = np.zeros(len(data), bool)

    def gradient(self, rows: Ints) -> Floats:
        return np.tile(np.pad(self._weights, (0, self._width - len(self._weights))), (len(rows), 1))


class Linear(TestStatistic):
    """A weighted sum of the counts."""

    def __init__(self, weights: Floats, offset: float = 0.0, junk_sign: float = 1.0) -> None:
        self.weights, self.offset, self.junk_sign = weights, offset, junk_sign

    def __call__(self, data: Floats) -> Scores:
        return LinearScores(self.weights, self.offset, data)


class RatioScores(Scores):
    """Scores from a ``held`` fit at the tested strength and a ``rival`` one, which seed each other in an audit.

    Where the rival was ``spared``, it is a copy of the held fit.
    """

    def __init__(
        self, ratio: "LikelihoodRatio", data: Floats, held: Fits, rival: Fits, spared: Bools | None = None
    ) -> None:
        self.ratio, self.data, self.held, self.rival = ratio, data, held, rival
        self.spared = np.zeros(len(data), bool) if spared is None else spared
        self.discoveries: tuple[list[Hints], list[Hints]] = [], []
        self._update()

    def polish(self, rows: Ints) -> None:
        if len(rows):
            for fits, bounds in self._pairs():
                fits.improve(
                    rows, self.ratio.fitter.fit(self.data[rows], fits.points[rows], bounds, TIGHT, wells=False)
                )
            self._update()

    def audit(self, rows: Ints, starts: int, rng: np.random.Generator) -> None:
        for which in (1, 0):
            self._restart(which, rows, starts, rng)

    def audit_across(self, threshold: float, rows: Ints, starts: int, rng: np.random.Generator) -> None:
        """Only a better held fit can take a toy out of the tail, and only a better rival one can put it in.

        Rivals inherit what held fits find, so of many starts a quarter leaves them as sure.
        """
        for which in (0, 1, 0):
            above = self.values[rows] >= threshold
            matters = ~above & (self.held.deviance[rows] >= threshold) if which else above
            wanted = max(starts // 4, min(starts, 4)) if which else starts
            for group, lacking in self._lacking(which, rows[matters], wanted):
                self._restart(which, group, lacking, rng, wanted - lacking)

    def _restart(self, which: int, rows: Ints, starts: int, rng: np.random.Generator, given: int = 0) -> None:
        """Restart the held fit (0) or the rival (1): from the other one and afresh. What it gains seeds the other."""
        if starts == 0 or len(rows) == 0:
            return
        fitter, hints = self.ratio.fitter, self.ratio.hints
        (fits, bounds), (other, other_bounds) = self._pairs()[which], self._pairs()[1 - which]
        if which == 1 and len(late := rows[self.spared[rows]]):
            fits.improve(late, fitter.fit(self.data[late], other.points[late], bounds))
            self.spared[late] = False
        before, places = fits.deviance[rows], fits.points[rows]
        if which == 0 and given == 0:  # the rival fit began at the held one
            fits.improve(rows, fitter.fit(self.data[rows], other.points[rows], bounds, bars=fits.bars[rows]))
        restart(fitter, self.data, fits, rows, bounds, starts, rng, hints[which] or hints[1 - which], given)
        lower = fits.deviance[rows] < before - 0.1
        self.discoveries[which].append(Hints.of(self.data[rows[lower]], places[lower], fits.points[rows[lower]]))
        if len(rows := rows[fits.deviance[rows] < before - 1e-3]):
            other.improve(rows, fitter.fit(self.data[rows], fits.points[rows], other_bounds, bars=other.bars[rows]))
        self._update()

    def gradient(self, rows: Ints) -> Floats:
        # By the envelope theorem, the minima's own movement does not count.
        held, rival = (
            self.ratio.fitter.likelihood.data_gradient(f.points[rows], f.yields[rows]) for f, _ in self._pairs()
        )
        return (held - rival) * self.ratio.straightening(self.values[rows])[:, None]

    def _pairs(self) -> tuple[tuple[Fits, Bounds], ...]:
        return (self.held, self.ratio.held_bounds), (self.rival, self.ratio.rival_bounds)

    def _update(self) -> None:
        held, rival = self.held, self.rival
        self.failed = ~(held.converged & rival.converged)
        with np.errstate(invalid="ignore"):
            difference = np.nan_to_num(held.deviance - rival.deviance, posinf=1e100, neginf=-1e100)
            rounding = 8 * TIGHT + 2e-13 * (np.abs(held.deviance) + np.abs(rival.deviance))
        errors = np.where(self.failed, 0, np.minimum(4 * (held.accuracy + rival.accuracy), 4e-3) + rounding)
        self.values, self.errors = self.ratio.combine(difference, errors, rival.points)


class LikelihoodRatio(TestStatistic):
    """The deviance at the tested strength minus that of a rival fit, with all nuisances fitted in both."""

    fitted = True
    hints: tuple[Hints | None, Hints | None] = None, None
    """For the held fit, and for the rival."""

    def __init__(self, analysis: Analysis, tested: float, rival: float | None) -> None:
        self.tested, self.rival = tested, rival
        self.fitter = Fitter(analysis.likelihood, analysis.observed.at(tested).point)
        self.held_bounds = analysis.likelihood.bounds(tested)
        self.rival_bounds = analysis.likelihood.bounds(rival, uncapped=analysis.uncapped)

    def __call__(self, data: Floats) -> RatioScores:
        held = self.fitter.fit_toys(data, self.held_bounds)
        rows, rival = np.flatnonzero(~(spared := self.spares_rival(held))), Fits._make(map(np.copy, held))
        for column, fitted in zip(rival, self.fit_rival(data[rows], held.take(rows)), strict=True):
            column[rows] = fitted
        return RatioScores(self, data, held, rival, spared)

    def settings(self) -> object:
        return self.tested, self.rival

    def spares_rival(self, held: Fits) -> Bools:
        """Where the held fit alone decides the value."""
        return np.zeros(len(held.points), bool)

    def fit_rival(self, data: Floats, held: Fits) -> Fits:
        """The rival fits, from where the held ones point. A free one never ends above its held one."""
        linear, bounds, poi = self.fitter.linear, self.rival_bounds, self.fitter.likelihood.poi
        aims = self.tested - np.nan_to_num(held.slope, posinf=0, neginf=0) * linear.strength_error**2 / 2
        rival = self.fitter.fit(
            data, linear.follow(held.points, aims.clip(bounds.lower[poi], bounds.upper[poi])), bounds
        )
        if self.rival is None and len(rows := np.flatnonzero(rival.deviance > held.deviance + 10 * LOOSE)):
            rival.improve(rows, self.fitter.fit(data[rows], held.points[rows], bounds))
        return rival

    def taught(self, audited: Sequence[Scores]) -> "LikelihoodRatio":
        found = [scores.discoveries for scores in audited if isinstance(scores, RatioScores)]
        held, rival = ([*filter(None, [self.hints[k]]), *(one for both in found for one in both[k])] for k in (0, 1))
        taught = copy.copy(self)
        taught.hints = Hints.joined(held), Hints.joined(rival)
        return taught

    def taught_by(self, other: Statistic) -> "LikelihoodRatio":
        taught = copy.copy(self)
        taught.hints = other.hints if isinstance(other, LikelihoodRatio) else self.hints
        return taught

    @property
    def is_taught(self) -> bool:
        return any(self.hints)

    @abstractmethod
    def combine(self, difference: Floats, errors: Floats, rival_points: Floats) -> tuple[Floats, Floats]:
        """The values and their errors, from the difference of the deviances."""

    def straightening(self, values: Floats) -> Floats:
        """The derivative of the straightened statistic with respect to that difference."""
        return np.ones(len(values))

    def _score_landscape(self, landscape: Landscape) -> Scores:
        held = landscape.at(self.tested)
        rival = landscape.free() if self.rival is None else landscape.at(self.rival)
        return RatioScores(self, landscape.data[None], held.best, rival.best)


class TwoHypotheses(LikelihoodRatio):
    """Junk's statistic: the rival is a second fixed strength."""

    def __init__(self, analysis: Analysis, tested: float, rival: float) -> None:
        super().__init__(analysis, tested, rival)
        self.junk_sign = 1.0 if tested > rival else -1.0

    def combine(self, difference: Floats, errors: Floats, rival_points: Floats) -> tuple[Floats, Floats]:
        return difference, errors


class ProfileRatio(LikelihoodRatio):
    """The LHC's statistic: the rival is the best fit.

    With ``side`` +1 only a best fit above the tested strength counts, with -1 only one below, and with 0 both. A best
    fit on the other side gives zero or, if ``signed``, a negative value.
    """

    def __init__(self, analysis: Analysis, tested: float, side: int, signed: bool = False) -> None:
        super().__init__(analysis, tested, None)
        self.side, self.signed = side, signed

    def spares_rival(self, held: Fits) -> Bools:
        leaning = self.side * held.slope * self.fitter.linear.strength_error / 2
        return (leaning > CLEARLY) & held.converged & (not self.signed)

    def combine(self, difference: Floats, errors: Floats, rival_points: Floats) -> tuple[Floats, Floats]:
        other_side = self.side * (rival_points[:, self.fitter.likelihood.poi] - self.tested) < 0
        values = np.where(difference > errors, difference, 0)
        values = np.where(other_side, -values if self.signed else 0, values)
        return values, np.where(values == 0, 0, errors)

    def straighten(self, values: Floats) -> Floats:
        return np.sign(values) * np.sqrt(np.abs(values))

    def straightening(self, values: Floats) -> Floats:
        return np.sign(values) / (2 * np.sqrt(np.abs(values)) + 1e-100)


def build_statistic(name: str, analysis: Analysis, tested: float, rival: float) -> TestStatistic:
    """One of ``STATISTICS``, against the ``tested`` strength and in favour of the ``rival`` one."""
    if analysis.own_statistic:
        return analysis.own_statistic(1.0 if rival > tested else -1.0)
    if choice("statistic", name, STATISTICS) == "lhc":
        discovery = rival > tested
        return ProfileRatio(analysis, tested, 1 if discovery else -1, signed=discovery and analysis.uncapped)
    if name == "tevatron":
        return TwoHypotheses(analysis, tested, rival)
    likelihood, sign = analysis.likelihood, 1.0 if rival > tested else -1.0
    held, favoured = likelihood.yields([likelihood.at_strength(likelihood.nominal, mu) for mu in (tested, rival)])
    if name == "count":
        return Linear(np.sign(favoured - held), junk_sign=sign)
    ratio = np.log(np.maximum(favoured, 1e-100) / np.maximum(held, 1e-100))
    return Linear(2 * ratio, 2 * float(np.sum(held - favoured)), junk_sign=-sign)


def relevant_bins(statistic: Statistic, analysis: Analysis) -> Bools:
    """The bins on which a statistic can depend."""
    if isinstance(statistic, Linear):
        return statistic.weights != 0
    if analysis.nuisances.any() or not statistic.fitted:
        return np.ones(analysis.likelihood.n_bins, bool)
    return (analysis.signal(1) != 0) | (analysis.signal(2) != 0)

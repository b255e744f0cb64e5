"""Each method as a judge, which gives the p values of many data sets as precisely as the thresholds need."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from ...arrays import Floats
from ...engine import Fitter
from ...sampling import Distribution, Sampler
from ...sampling.runner import Runner
from ..analysis import Analysis
from ..calibration import CAUTION
from ..catalogue import CATALOGUE
from ..nested import InnerToys, audited, chains_for_each
from ..options import Test
from ..pvalue import starting_at
from ..significance import assess
from ..statistics import TestStatistic, build_statistic
from ..worst_case import Domain, confidence_box

INNER_TOYS = 1200
"""The most that one data set gets."""
TABLE_TOYS = 24_576
WHOLE_TEST_TOYS = {"double-bootstrap": 256, "fast-double-bootstrap": 4096}
TAIL_DRAWS = 100
"""A posterior gets enough draws for this many to lie beyond a limit."""


class Trial:
    """A batch of data sets, with the logarithms of the thresholds. It remembers each judge's verdict."""

    def __init__(self, data: Floats, levels: Floats, streams: Callable[[str], np.random.Generator]) -> None:
        self.data, self.levels, self.streams = data, levels, streams
        self.toys = self.failed = 0
        self._verdicts: dict[str, Floats] = {}

    def verdict(self, name: str, judge: "Judge") -> Floats:
        """ln p of each data set."""
        if name not in self._verdicts:
            self._verdicts[name] = judge(self, self.streams(name))
        return self._verdicts[name]

    def run(
        self, inner: InnerToys, rng: np.random.Generator, rows: Any = slice(None), levels: Floats | None = None
    ) -> Floats:
        """ln p of some data sets by toys of their own."""
        data = self.data[rows]
        found = inner.estimate(data, self.levels if levels is None else levels, np.full(len(data), INNER_TOYS), rng)
        self.toys, self.failed = self.toys + int(found.toys.sum()), self.failed + int(found.failed.sum())
        return found.log_p


Judge = Callable[[Trial, np.random.Generator], Floats]


def by_toys(inner: InnerToys, trial: Trial, rng: np.random.Generator) -> Floats:
    return trial.run(inner, rng)


def asymptotic(ratio: TestStatistic, trial: Trial, rng: np.random.Generator) -> Floats:
    values = audited(ratio, trial.data, rng).values
    return np.where(values == 0, 0, log_ndtr(-ratio.straighten(values)))


def checked(plug_in: Judge, check: Judge, trial: Trial, rng: np.random.Generator) -> Floats:
    first, second = trial.verdict("plug-in-lr", plug_in), trial.verdict("prior-predictive", check)
    return np.where(ndtri_exp(second) > ndtri_exp(first) + CAUTION, second, first)


def cls(with_signal: InnerToys, without: InnerToys, trial: Trial, rng: np.random.Generator) -> Floats:
    """CLs is never below CLs+b, so only where that is small does it need more toys."""
    log_p = trial.verdict("clsb", lambda trial, rng: trial.run(with_signal, rng)).copy()
    rows = np.flatnonzero(log_p < trial.levels.max() + 0.2)
    if len(rows):
        below = np.maximum(trial.run(without, rng, rows, np.array([math.nan])), -700)
        log_p[rows] = trial.run(with_signal, rng, rows, trial.levels + below[:, None]) - below
    return log_p


def bayes(fitter: Fitter, mu: float, trial: Trial, rng: np.random.Generator) -> Floats:
    """The posterior probability, under a flat prior, of a signal strength above ``mu``."""
    with Runner(1) as runner:
        chains = chains_for_each(fitter, trial.data, None, rng, runner)
        draws = chains.draw(math.ceil(TAIL_DRAWS / math.exp(trial.levels.min())), [fitter.likelihood.poi or 0])
    return np.log(np.mean(draws[:, : len(trial.data), 0] >= mu, axis=0) + 1e-300)


def whole_test(analysis: Analysis, name: str, statistic: str, trial: Trial, rng: np.random.Generator) -> Floats:
    """A method that has two levels of toys itself is simply run, coarsely, on each data set."""
    (method, _, ensemble, _), log_p = CATALOGUE[name], []
    for data in trial.data:
        with Sampler(toys=WHOLE_TEST_TOYS[method], rng=rng, threads=1) as sampler:
            own = analysis.with_data(data)
            result = assess(
                Test(own, sampler, statistic, ensemble, 1.0, False), method, build_statistic(statistic, own, 0, 1)
            )
        trial.toys, trial.failed = trial.toys + result.toys, trial.failed + result.failed_toys
        log_p.append(math.log(max(result.p, 1e-300)))
    return np.array(log_p)


@dataclass(frozen=True, eq=False)
class WorstCaseTable:
    """The ratio's distribution on a grid of the searched nuisances, with the others at their true values."""

    ratio: TestStatistic
    domain: Domain
    values: Floats
    distributions: list[Distribution]
    beta: float | None

    @classmethod
    def of(
        cls, analysis: Analysis, ratio: TestStatistic, beta: float | None, critical: Floats, sampler: Sampler
    ) -> "WorstCaseTable":
        """A table that is precise about the ``critical`` values. It spans the confidence sets of all toys."""
        domain = Domain(analysis, beta and min(beta**2, 1e-12))
        places, fixed, distributions = domain.grid(), copy.copy(sampler), []
        fixed.toys = TABLE_TOYS
        for place in places:
            name = domain.name("plug-in", place)
            toys, (*others, deepest) = analysis.ensemble(name, 0), sorted(critical)
            distributions += fixed.run([fixed.pilot(name, toys, starting_at(ratio, toys.point), deepest, others)])
        return cls(ratio, domain, domain.values(np.array(places)), distributions, beta)

    def __call__(self, trial: Trial, rng: np.random.Generator) -> Floats:
        scores = audited(self.ratio, trial.data, rng)
        thresholds = scores.values - scores.errors
        tails = np.array(
            [np.interp(thresholds, d.grid.edges, np.maximum(d.log_tails, -1e4)) for d in self.distributions]
        ).T
        if self.beta:
            low, high = confidence_box(self.domain.analysis.likelihood, trial.data, self.domain.chosen, self.beta)
            outside = np.maximum(low[:, None] - self.values, self.values - high[:, None]).clip(0).sum(axis=2)
            tails = np.logaddexp(
                np.where(outside == outside.min(axis=1, keepdims=True), tails, -np.inf), math.log(self.beta)
            )
        return np.where(scores.values > 0, tails.max(axis=1), 0)

    def errors(self, critical: Floats) -> Floats:
        """The table's own relative error at each critical value, which all data sets share."""
        tails = [[distribution.tail(value) for distribution in self.distributions] for value in critical]
        return np.array([max(row).relative_error for row in tails])

"""The outcomes of one search, at one luminosity: their significance if the signal is real, and their CLs if not."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from ...sampling import Distribution, Sampler, Tail
from ...sampling.job import stream
from .. import notes
from ..analysis import NOTHING, Analysis
from ..asymptotics import BANDS, asymptotic_cls, asymptotic_z
from ..calibration import exact_distributions
from ..cls import TailRatio
from ..limit.criterion import BAND_TAILS, Criterion
from ..statistics import ProfileRatio, TestStatistic, build_statistic
from .results import SIGMAS

EXCLUSION = Criterion(0.05)
SCOUTING_TOYS = 2048
FAR_TAILS = (0.002, 0.998)
"""Toys without signal are also aimed where this share of the outcomes with it lies beyond, for the chances."""


class Measured(NamedTuple):
    value: float
    error: float = 0.0


class Outlook(NamedTuple):
    """The significance at -2 to +2 sigma of the outcomes with signal, and their chances of reaching ``SIGMAS``."""

    band: list[Measured]
    chances: list[Measured]
    notes: tuple[str, ...] = ()
    untrusted: str | None = None


class Search:
    """A nominal model, whose ``analysis`` holds the data that it expects with or without the signal ``mu``.

    Those stand in for the data that will be taken: toys of the other hypothesis are drawn at its fit to them.
    Its distributions are added to ``runs``.
    """

    def __init__(self, analysis: Analysis, statistic: str, ensemble: str, mu: float, runs: list[Distribution]) -> None:
        self.analysis, self.statistic, self.ensemble, self.mu = analysis, statistic, ensemble, mu
        self.runs = runs

    def asymptotic_z(self) -> float:
        """The median significance by the formula."""
        return asymptotic_z(self.analysis, build_statistic(self.statistic, self.analysis, 0, self.mu), self.ensemble)

    def lacks_background(self) -> bool:
        """Whether the data have events where no background is possible, which the formula cannot weigh."""
        return bool(np.any((self.analysis.counts > 0) & (self.analysis.observed.at(0).yields < NOTHING)))

    def asymptotic_exclusion(self) -> float:
        """The median CLs by the formula, as its excess over the level."""
        statistic = build_statistic(self.statistic, self.analysis, self.mu, 0)
        return EXCLUSION.excess(asymptotic_cls(self.analysis, statistic, self.mu, self.ensemble).expected[2])

    def asymptotic_outlook(self) -> Outlook:
        """The significance is taken to be a unit Gaussian about its median."""
        z = self.asymptotic_z()
        band = [Measured(max(z + k, 0) if self.statistic == "lhc" else z + k) for k in BANDS]
        remarks = tuple(notes.about_few_events(self.analysis, self.mu))
        return Outlook(band, [Measured(float(ndtr(z - k))) for k in SIGMAS], remarks)

    def outlook(self, sampler: Sampler) -> Outlook:
        """By toys, or by an exact sum."""
        statistic, tails = build_statistic(self.statistic, self.analysis, 0, self.mu), 1 - BAND_TAILS
        without, with_signal = self._distributions("", statistic, 0, self.mu, [*tails, *FAR_TAILS], sampler)
        band = [_significance(statistic, without, with_signal, p) for p in tails]
        tail = without.tail(with_signal.threshold_for(0.5))
        remarks = tuple(notes.about_toys("the median p value", without, tail._replace(toys=0), sampler))
        chances = [_chance(without, with_signal, k) for k in SIGMAS]
        return Outlook(band, chances, remarks, notes.distrust("the median p value", without, tail))

    def median_z(self, label: str, sampler: Sampler) -> Measured:
        """The median significance if the signal is real."""
        statistic = build_statistic(self.statistic, self.analysis, 0, self.mu)
        without, with_signal = self._distributions(label, statistic, 0, self.mu, [], sampler)
        z, error = _significance(statistic, without, with_signal, 0.5)
        return Measured(z, math.hypot(error, _tooth(with_signal)))

    def exclusion(self, label: str, sampler: Sampler) -> Measured:
        """The median CLs without a signal, as its excess over the level."""
        statistic = build_statistic(self.statistic, self.analysis, self.mu, 0)
        with_signal, without = self._distributions(label, statistic, self.mu, 0, [], sampler)
        found = TailRatio.of(with_signal, without, without.threshold_for(0.5))
        cls, error = found.expected[2], found.expected_error[2]
        excess = EXCLUSION.excess(cls)
        return Measured(excess, math.hypot(excess - EXCLUSION.excess(min(cls + error, 1)), _tooth(without)))

    def _distributions(
        self, label: str, statistic: TestStatistic, tested: float, true: float, tails: Sequence[float], sampler: Sampler
    ) -> list[Distribution]:
        """Under the ``tested`` and the ``true`` strength. The first is aimed at the second's median and ``tails``."""
        analysis, name = self.analysis, self.ensemble
        typical = statistic.observe(analysis.observed).threshold
        found = exact_distributions(analysis, name, statistic, [tested, true], typical, sampler)
        if found is None:
            label, truth = f"{name} toys{label} at a signal strength of", analysis.ensemble(name, true)
            scores = statistic(truth.draw(stream(sampler.seed, f"{label} {true:g}: scouting"), SCOUTING_TOYS).data)
            median, *targets = np.quantile(
                scores.values - scores.errors, 1 - np.array([0.5, *tails]), method="lower"
            ).tolist()
            pilots = [
                sampler.pilot(f"{label} {tested:g}", analysis.ensemble(name, tested), statistic, median, targets),
                sampler.pilot(f"{label} {true:g}", truth, statistic, median),
            ]
            found = sampler.run(pilots)
        self.runs += found
        return found


def _tooth(truth: Distribution) -> float:
    """Where the median outcome is a whole count, z is a saw-tooth in the luminosity, and toys may land on any tooth.

    This is the spread in z that follows. Exact sums find the first tooth, and have none.
    """
    return 0.0 if truth.exact else truth.tie(truth.threshold_for(0.5)) * math.sqrt(2 * math.pi / 12)


def _significance(statistic: TestStatistic, without: Distribution, with_signal: Distribution, p: float) -> Measured:
    """That of the outcome beyond which lies a share ``p`` of those with signal, with the errors of both."""

    def z_at(share: float) -> tuple[float, float]:
        threshold = with_signal.threshold_for(min(share, 1))
        tail = without.tail(threshold)
        no_excess = isinstance(statistic, ProfileRatio) and threshold <= 0
        return (0.0, 0.0) if no_excess or tail.log_p == 0 else (tail.z, tail.z_error)

    (z, error), slack = z_at(p), math.sqrt(p * (1 - p) / with_signal.toys) if with_signal.toys else 0
    low, high = z_at(p + slack)[0], z_at(p - slack)[0]
    return Measured(z, math.hypot(error, (high - low) / 2) if math.isfinite(high - low) else 0.0)


def _chance(without: Distribution, with_signal: Distribution, z: float) -> Measured:
    """The probability with signal of an outcome at least as significant as ``z``."""

    def tail_from(p: float) -> tuple[Tail, Tail]:
        threshold, edges = without.threshold_for(p), without.grid.edges
        if without.tail(threshold).p > p * (1 + 1e-6):  # a value that repeats there is not significant enough
            threshold = edges[min(int(np.sum(without.log_tails > math.log(p))), len(edges) - 1)]
        return with_signal.tail(threshold), without.tail(threshold)

    p = float(ndtr(-z))
    chance, null = tail_from(p)
    slack = min(null.relative_error, 1)
    low, high = (tail_from(p * math.exp(sign * slack))[0].p for sign in (-1, 1))
    least = 1 / with_signal.toys if with_signal.toys else 0
    return Measured(chance.p, max(math.hypot(chance.error, (high - low) / 2), least))

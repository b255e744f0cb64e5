"""Limits from values without noise: exact sums over the outcomes, or a formula."""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from ...arrays import Floats
from ...sampling import Distribution, Sampler
from ..analysis import Analysis
from ..calibration import exact_distributions
from ..roots import crossing
from ..statistics import build_statistic
from .criterion import BAND_TAILS, FARTHEST, NEAREST, Criterion, Found, as_curve, as_limits, resolution

TOLERANCE = 2e-5


class TooManyOutcomesError(Exception):
    """An exact sum cannot be had, so toys are needed."""


def summed_limits(
    analysis: Analysis, name: str, ensemble: str, criterion: Criterion, guesses: Floats, sampler: Sampler
) -> Found | None:
    """The six limits by exact sums, if the outcomes can be enumerated all the way out to them."""

    def values(mu: float) -> Floats:
        statistic = build_statistic(name, analysis, mu, 0)
        threshold = statistic.observe(analysis.observed).threshold
        distributions = exact_distributions(analysis, ensemble, statistic, [mu, 0], threshold, sampler)
        if distributions is None:
            raise TooManyOutcomesError
        thresholds = [threshold, *map(distributions[1].threshold_for, BAND_TAILS)]
        return np.array([_value(*distributions, threshold=start, ratio=criterion.ratio) for start in thresholds])

    try:
        return solve_each(values, criterion, guesses, resolution(analysis))
    except TooManyOutcomesError:
        return None


def _value(with_signal: Distribution, without: Distribution, *, threshold: float, ratio: bool) -> float:
    below = without.tail(threshold).log_p if ratio else 0.0
    return math.exp(min(with_signal.tail(threshold).log_p - below, 0)) if below > -math.inf else 1.0


def solve_each(values: Callable[[float], Floats], criterion: Criterion, guesses: Floats, scale: float) -> Found:
    """Where each of the falling ``values`` crosses the level. Each search starts from what the others have seen."""
    seen: dict[float, Floats] = {}

    def excess(mu: float, k: int) -> float:
        if mu > FARTHEST * scale:
            return criterion.excess(1.0)
        if mu not in seen:
            seen[mu] = values(mu)
        return criterion.excess(seen[mu][k])

    def solve(k: int) -> float:
        if not criterion.ratio and excess(NEAREST * scale, k) >= 0:
            return 0.0
        low = max((mu for mu in seen if excess(mu, k) < 0), default=0.0)
        high = min((mu for mu in seen if mu > low), default=math.inf)
        if high < math.inf and low > 0:
            guess = low + (high - low) * excess(low, k) / (excess(low, k) - excess(high, k))
        else:
            guess = min(max(float(guesses[k]), low * (1 + TOLERANCE)), high)
        return crossing(lambda mu: excess(mu, k), criterion.excess(1.0), guess, TOLERANCE)

    limits = [solve(k) for k in reversed(range(len(guesses)))][::-1]  # the largest first, which has the most outcomes
    strengths = sorted(seen)
    return Found(as_limits(limits), as_curve(strengths, np.array([seen[mu] for mu in strengths])))


def outermost(excess: Callable[[float], float], found: float, end: float, steps: int = 24) -> float:
    """The crossing nearest to ``end``, given one that was ``found`` and an ``excess`` that is positive beyond it.

    With few events a p value is a saw-tooth, which may dip below its level again after it has first crossed it.
    """
    places = np.linspace(end, found, steps + 1)[:-1].tolist()
    for outer, inner in pairwise(places):
        if (dip := excess(inner)) < 0:
            width = outer - inner
            return inner + width * crossing(lambda x, a=inner, w=width: excess(a + w * min(x, 1)), dip, 1.0, 1e-3)
    return found

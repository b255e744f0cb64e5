"""Limits from values without noise: exact sums over the outcomes, or a formula."""

import math
from collections.abc import Callable

import numpy as np

from ...arrays import Floats
from ...sampling import Distribution, Sampler
from ..analysis import Analysis
from ..calibration import exact_distributions
from ..notes import about_ties, tied_share
from ..roots import crossing
from ..statistics import build_statistic
from .criterion import BAND_TAILS, FARTHEST, NEAREST, Criterion, Found, as_curve, as_limits, ceiling, resolution

TOLERANCE = 2e-5


class TooManyOutcomesError(Exception):
    """An exact sum cannot be had, so toys are needed."""


def summed_limits(
    analysis: Analysis, name: str, ensemble: str, criterion: Criterion, guesses: Floats, sampler: Sampler
) -> Found | None:
    """The six limits by exact sums, if the outcomes can be enumerated all the way out to them."""

    top = ceiling(analysis, FARTHEST * resolution(analysis))

    def distributions(mu: float) -> tuple[Distribution, Distribution, float]:
        statistic = build_statistic(name, analysis, mu, 0)
        threshold = statistic.observe(analysis.observed).threshold
        exact = exact_distributions(analysis, ensemble, statistic, [mu, 0], threshold, sampler)
        if exact is None:
            raise TooManyOutcomesError
        return exact[0], exact[1], threshold

    def values(mu: float) -> Floats:
        if mu > top:
            return np.zeros(1 + len(BAND_TAILS))
        with_signal, without, threshold = distributions(mu)
        thresholds = [threshold, *map(without.threshold_for, BAND_TAILS)]
        return np.array([_value(with_signal, without, start, criterion.ratio) for start in thresholds])

    try:
        found = solve_each(values, criterion, guesses, resolution(analysis))
        if not 0 < found.limits.observed < top:
            return found
        with_signal, _, threshold = distributions(found.limits.observed)
        return found._replace(notes=tuple(about_ties("CLs+b", tied_share(with_signal, threshold))))
    except TooManyOutcomesError:
        return None


def _value(with_signal: Distribution, without: Distribution, threshold: float, ratio: bool) -> float:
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


def outermost(excess: Callable[[float], float], found: float, end: float, steps: int = 48) -> float:
    """The crossing nearest to ``end``, given one that was ``found`` and an ``excess`` that is positive beyond it.

    With few events a p value is a saw-tooth, which may dip below its level again after it has first crossed it.
    """
    step, places = (end - found) / steps, np.linspace(end, found, steps + 1)[1:-1].tolist()
    inner = next((place for place in places if excess(place) < 0), None)
    if inner is None:
        return found
    share = crossing(lambda x: excess(inner + step * min(x, 1)), excess(inner), 1.0, 1e-3)
    return float(inner + step * min(share, 1))

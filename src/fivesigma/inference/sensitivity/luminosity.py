"""How much more data does it take to reach a goal?"""

import math
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from ..limit.sums import TooManyOutcomesError, outermost
from ..roots import crossing
from .outlook import Measured

FARTHEST = 1e6
"""A goal that this many times the data do not reach is out of reach."""
MOST_RUNS = 8
CLOSE = 0.08
"""Toys are run until they come this near to the goal, in z. The formula's slope takes them the rest of the way."""


def by_formula(excess: Callable[[float], float], at_zero: float) -> float:
    """The factor at which an ``excess`` in z without noise, which is ``at_zero`` with no data, reaches zero."""
    now = excess(1.0)
    guess = at_zero / (at_zero - now) if at_zero < now < math.inf else 1.0
    farthest = math.sqrt(FARTHEST) * max(min(guess, FARTHEST), 1)
    return crossing(lambda root: excess(root**2) if root < farthest else at_zero, at_zero, guess, 1e-4) ** 2


def by_toys(excess: Callable[[float], Measured], at_zero: float, guess: float, slope: float) -> Measured:
    """The same by toys, from the formula's ``guess`` and the ``slope`` of its z in the factor's logarithm there."""
    place, runs = math.log(guess), dict[float, Measured]()
    while len(runs) < MOST_RUNS and place < math.log(FARTHEST * max(guess, 1)):
        runs[place] = found = excess(math.exp(place))
        if found.error == 0:
            with suppress(TooManyOutcomesError):
                return Measured(_by_sums(excess, at_zero, guess))
        low = max((x for x, run in runs.items() if run.value < 0), default=-math.inf)
        high = min((x for x, run in runs.items() if run.value >= 0 and x > low), default=math.inf)
        if high - low < math.inf:
            rise, noise = runs[high].value - runs[low].value, math.hypot(runs[high].error, runs[low].error)
            slope = rise / (high - low) if 5 * noise < rise < math.inf else slope
        step = float(np.clip(-found.value / slope, -1.5, 1.5))
        if abs(found.value) < CLOSE * min(slope, 1) + 2 * found.error:
            return Measured(
                math.exp(place + step), math.exp(place + step) * math.hypot(found.error / slope, 0.15 * step)
            )
        place = place + step if low < place + step < high else (low + high) / 2
        if high - low < 0.03:
            break
    if high - low < math.inf:  # the median outcome is a whole number of events, so its z moves in steps
        middle = math.exp((low + high) / 2)
        return Measured(middle, middle * math.hypot((high - low) / math.sqrt(12), found.error / max(slope, 1)))
    return Measured(math.inf) if high == math.inf else Measured(math.exp(place), math.exp(place))


def _by_sums(measure: Callable[[float], Measured], at_zero: float, guess: float) -> float:
    """The smallest factor that reaches the goal: z jumps with each event in the median outcome, and sinks between."""

    def excess(factor: float) -> float:
        found = measure(factor)
        if found.error:
            raise TooManyOutcomesError
        return found.value

    factor = crossing(lambda root: excess(root**2), at_zero, math.sqrt(guess), 1e-4) ** 2
    return outermost(lambda x: -excess(x), factor, 0.7 * factor) if factor < math.inf else factor

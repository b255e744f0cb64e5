"""Where a costly rising function of the signal strength reaches a level."""

import math
from collections.abc import Callable

FARTHEST = 1e12


def crossing(excess: Callable[[float], float], start_excess: float, guess: float, tolerance: float = 1e-5) -> float:
    """The distance at which ``excess``, which is ``start_excess`` (below zero) at 0, reaches zero; infinite if never.

    It should be roughly linear, as a z is, and may be infinite. Then a good ``guess`` costs three or four calls.
    """
    (low, low_excess), (high, high_excess), x = (0.0, start_excess), (math.inf, math.inf), guess
    last, last_excess = low, low_excess
    for step in range(100):
        value = excess(x)
        if value < 0:
            low, low_excess = x, value
        else:
            high, high_excess = x, value
        slope = (value - last_excess) / (x - last)
        last, last_excess = x, value
        secant = x - value / slope if 0 < slope < math.inf else math.nan
        if abs(secant - x) < tolerance * x and low <= secant <= high and step > 0:
            return secant
        if high == math.inf:
            if x > FARTHEST * guess:
                return math.inf
            x = min(secant, 30 * x) if secant > x and step < 8 else 10 * x
        elif high - low < tolerance * high:
            return low + (high - low) * low_excess / (low_excess - high_excess)
        else:
            x = secant if low < secant < high and (step < 8 or step % 2) else (low + high) / 2
    return x

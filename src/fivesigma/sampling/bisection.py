"""Many rough roots at once, for aiming tilts."""

from collections.abc import Callable

import numpy as np

from ..arrays import Bools, Floats


def bisect_logarithm(is_short: Callable[[Floats], Bools], size: int, low: float, high: float) -> Floats:
    """For each of ``size`` problems, the number from exp(low) to exp(high) that just suffices, to 0.2%."""
    middle, step = np.full(size, (low + high) / 2), (high - low) / 2
    while (step := step / 2) > 1e-3:
        middle += np.where(is_short(np.exp(middle)), step, -step)
    return np.exp(middle)

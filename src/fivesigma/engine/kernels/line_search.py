"""One lane's decision on its trial point."""

import math

from .jit import inline, kernel
from .tables import Table

IDLE, STARTING, SEARCHING = range(3)
"""A lane's phase. A starting lane accepts any point at which the objective is finite."""
ACCEPT, RETRY, STALL = range(3)
MOST_TRIES = 10


@inline
def _next_step(lane: Table) -> float:
    """A step inside the bracket, from a model that is linear up to a point (a wall, say) and quadratic beyond."""
    width = lane.high - lane.low
    excess, turn = lane.high_objective - lane.low_objective - lane.low_slope * width, lane.high_slope - lane.low_slope
    if not (math.isfinite(excess) and excess > 0):
        return lane.low + 0.3 * width
    if lane.high_slope > 0 and 2 * excess < turn * width:
        fraction = 1 - 2 * excess * lane.high_slope / (turn * turn * width)
    else:
        fraction = -0.5 * lane.low_slope * width / excess
    margin = 0.02 if lane.tries < 3 else 0.25  # a model that keeps missing gives way to bisection
    return lane.low + width * min(max(fraction, margin), 1 - margin)


@kernel
def judge(lane: Table, objective: float, slope: float, noise: float) -> int:
    """Accept a first trial that goes down. After one that did not, also wait for the slope to ease (weak Wolfe).

    That makes the accepted step cross the wall or corner that was in the way, so that the solver learns of it.
    """
    descends = objective <= lane.objective + max(1e-4 * lane.step * lane.slope, -1e-3) + noise and math.isfinite(slope)
    if descends and (lane.tries == 0 or slope >= 0.9 * lane.slope or lane.tries >= MOST_TRIES):
        return ACCEPT
    if descends:
        lane.low, lane.low_objective, lane.low_slope = lane.step, objective, slope
    else:
        lane.high, lane.high_objective, lane.high_slope = lane.step, objective, slope
    lane.tries += 1
    if lane.tries >= MOST_TRIES and lane.low > 0:
        lane.step = lane.low
    elif lane.tries >= 2 * MOST_TRIES or -lane.slope * lane.high < noise:
        return STALL
    else:
        lane.step = _next_step(lane)
    return RETRY

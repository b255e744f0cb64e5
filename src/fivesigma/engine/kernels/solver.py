"""The two kernels that Python calls: evaluate a batch of points, and minimise a batch of data sets.

Each lane of ``minimise`` runs its own fit, and takes the next one as soon as that ends.
"""

import math

from .backward import differentiate
from .bins import score
from .directions import KINK, choose_direction, remember_step, take_step
from .forward import compute_loads
from .jit import entry, inline, kernel
from .lanes import LANES, rows
from .line_search import ACCEPT, IDLE, SEARCHING, STALL, STARTING, judge
from .preconditioning import dot
from .tables import (
    AT_BOUND,
    AT_KINK,
    DAMPING,
    FLIPS,
    FORGET,
    LEARN,
    LONGEST,
    MOVED,
    OBJECTIVE,
    SLOPE,
    STEP,
    STIFFENING,
    VIOLATION,
    Batch,
    Layout,
    Search,
    Settings,
    Table,
    Work,
)
from .wells import LEAST_GAIN, list_other_wells, rate_other_wells

STALLED_ACCURACY = 5e-3
"""A fit that can go no lower, as on a corner, has converged if it expected to gain less than this."""
HOPELESS, NEGLIGIBLE = 0.1, 0.01
"""A restart ends early if it expects to gain only this share of its way down to a negligible lead over its bar."""
MOST_SETBACKS = 25
"""Retreats from impossible points and updates of the walls. A fit that needs more is likely to have no solution."""
FINISHED, RELOAD = -1, -2
"""Phases that last only until the end of an iteration."""


@inline
def _to_lane(source: Table, row: int, target: Table, lane: int) -> None:
    row = min(row, len(source) - 1)
    for i in range(source.shape[1]):
        target[i, lane] = source[row, i]


@inline
def _from_lane(source: Table, lane: int, target: Table, row: int) -> None:
    for i in range(target.shape[1]):
        target[row, i] = source[i, lane]


@inline
def _reset_walls(work: Work, lane: int) -> None:
    work.scalars[STIFFENING, lane] = 1
    for b in range(len(work.multiplier)):
        work.multiplier[b, lane] = 0


@entry
def evaluate(layout: Layout, work: Work, batch: Batch, profile: bool, with_gradient: bool) -> None:
    """The yields and objective at ``batch.starts``. ``batch.points`` gets the gradient, or else the profiled points."""
    for first in range(0, len(batch.outcomes), LANES):
        used = min(LANES, len(batch.outcomes) - first)
        for lane in range(LANES):
            row = first + min(lane, used - 1)
            _to_lane(batch.data, row, work.data, lane)
            _to_lane(batch.starts, row, work.value, lane)
            if profile:
                _to_lane(batch.lower, row, work.lower, lane)
                _to_lane(batch.upper, row, work.upper, lane)
            _reset_walls(work, lane)
        compute_loads(layout, work)
        score(layout, work, profile)
        if with_gradient:
            differentiate(layout, work, rows(work.scratch), bool(0))
        for lane in range(used):
            batch.outcomes[first + lane].objective = work.scalars[OBJECTIVE, lane]
            _from_lane(work.yields, lane, batch.yields, first + lane)
            _from_lane(work.gradient if with_gradient else work.value, lane, batch.points, first + lane)


@kernel
def _judge_trials(layout: Layout, work: Work, search: Search, settings: Settings) -> None:
    """Let each lane accept or shorten its step, and signal what that means for its memory."""
    signals = search.signals
    rows(signals)[SLOPE] = dot(rows(work.gradient), rows(search.direction), layout.n_global)
    for i in range(LANES):
        lane, objective = search.lanes[i], work.scalars[OBJECTIVE, i]
        signals[MOVED, i] = signals[LEARN, i] = signals[FORGET, i] = 0
        if lane.phase == IDLE:
            continue
        lane.evaluations += 1
        if lane.phase == STARTING:
            signals[MOVED, i] = signals[FORGET, i] = 1
            lane.objective = objective
            signals[DAMPING, i] = 0
            continue
        noise = 1e-13 * (1 + abs(lane.objective)) + 100 * KINK * signals[AT_KINK, i]
        bold = settings.bold and math.isfinite(objective + signals[SLOPE, i])
        verdict = ACCEPT if bold else judge(lane, objective, signals[SLOPE, i], noise)
        if verdict == ACCEPT:
            gain = lane.objective - objective
            cut_short = signals[AT_BOUND, i] > 0 and lane.tries == 0
            wild = bold or gain + noise < -1e-4 * lane.step * lane.slope or not math.isfinite(signals[SLOPE, i])
            signals[MOVED, i], signals[FORGET, i], signals[LEARN, i] = 1, cut_short or wild, not (cut_short or wild)
            # Levenberg's damping shortens the steps along a curved valley.
            poor = lane.tries > 0 or (gain < -0.15 * lane.step * lane.slope and not bold)
            signals[DAMPING, i] = min(max(2 * signals[DAMPING, i], 1.0), 30.0) if poor else 0.4 * signals[DAMPING, i]
            lane.restarted = lane.restarted and gain < settings.tolerance + noise
            lane.objective, lane.confirmed = objective, 0
        elif verdict == STALL:  # go back, and try once more without the memory
            lane.phase, lane.step = STARTING, 0
            lane.restarted += 1


@kernel
def _plan_steps(layout: Layout, work: Work, search: Search, settings: Settings) -> bool:
    """Decide each lane's next step, or that its fit has finished. Returns whether any has."""
    signals, any_finished = search.signals, False
    for i in range(LANES):
        lane = search.lanes[i]
        if signals[MOVED, i] > 0:
            expected, violation = abs(0.5 * signals[SLOPE, i]) * (1 + signals[DAMPING, i]), work.scalars[VIOLATION, i]
            stalled = lane.restarted >= 2
            if stalled:
                expected = min(expected, abs(0.5 * lane.slope))
            tolerance = max(settings.tolerance, HOPELESS * (lane.objective - lane.bar + NEGLIGIBLE))
            settled = expected < tolerance or (stalled and expected < STALLED_ACCURACY)
            lane.phase, lane.step, lane.tries, lane.slope = SEARCHING, signals[LONGEST, i], 0, signals[SLOPE, i]
            lane.low, lane.low_objective, lane.low_slope = 0, lane.objective, lane.slope
            lane.accuracy = expected + violation
            spent = lane.evaluations >= settings.max_evaluations or lane.setbacks >= MOST_SETBACKS
            if spent or (stalled and not settled):
                lane.phase, lane.converged = FINISHED, settled and violation < max(settings.tolerance, 1e-7)
            elif not math.isfinite(lane.objective + lane.slope):
                lane.phase, lane.step, lane.setbacks = STARTING, 0, lane.setbacks + 1
                for p in range(layout.n_global):
                    halfway = 0.6 * work.value[p, i] + 0.4 * settings.anchor[p]
                    search.point[p, i] = min(max(halfway, work.lower[p, i]), work.upper[p, i])
            elif violation > tolerance and (settled or expected < 1e-2 * violation):
                for b in range(len(layout.bins)):
                    work.multiplier[b, i] = 1 - work.pull[b, i] if work.data[b, i] == 0 else 0
                work.scalars[STIFFENING, i] = min(3 * work.scalars[STIFFENING, i], 1e3)
                lane.phase, lane.step, lane.restarted, lane.setbacks = STARTING, 0, 0, lane.setbacks + 1
            elif settled and signals[AT_KINK, i] > 0 and not lane.confirmed:
                lane.phase, lane.step, lane.confirmed = STARTING, 0, 1
            elif settled:
                lane.phase, lane.converged = FINISHED, 1
        signals[STEP, i] = lane.step
        any_finished |= lane.phase == FINISHED
    return any_finished


@kernel
def _record(layout: Layout, work: Work, search: Search, settings: Settings, batch: Batch, i: int) -> None:
    """Keep a finished fit if it is the best so far, and send the lane to another well or to another data set."""
    lane = search.lanes[i]
    outcome = batch.outcomes[lane.fit]
    # A fit that gave up may still be beyond a wall, where the objective is too low.
    objective = lane.objective if lane.converged else lane.objective + 100 * work.scalars[VIOLATION, i]
    gain = outcome.objective - objective if lane.attempts else math.inf
    outcome.evaluations += lane.evaluations
    lane.attempts += 1
    if gain > (0 if lane.converged else STALLED_ACCURACY):
        outcome.objective, outcome.accuracy, outcome.converged = objective, lane.accuracy, lane.converged
        outcome.slope = work.gradient[settings.poi, i] if settings.poi >= 0 else 0
        _from_lane(work.value, i, batch.points, lane.fit)
        _from_lane(work.yields, i, batch.yields, lane.fit)
    if gain > 1e-3 and lane.converged and settings.max_attempts > 1:
        list_other_wells(layout, search, i)
        lane.flip = 0
    if lane.attempts >= settings.max_attempts or lane.flip >= FLIPS or search.flips[i, lane.flip].gain <= LEAST_GAIN:
        lane.fit = -1
    lane.phase = RELOAD


@kernel
def _load(layout: Layout, work: Work, search: Search, batch: Batch, i: int, fit: int) -> None:
    """Start a lane on data set ``fit``, or on the next well if that is the one it has."""
    lane = search.lanes[i]
    if fit == lane.fit:
        flip = search.flips[i, lane.flip]
        _to_lane(batch.points, fit, work.value, i)
        work.value[flip.parameter, i] = flip.target
        lane.flip += 1
    else:
        _to_lane(batch.data, fit, work.data, i)
        _to_lane(batch.starts, fit, work.value, i)
        if fit < LANES or len(batch.lower) > 1:
            _to_lane(batch.lower, fit, work.lower, i)
            _to_lane(batch.upper, fit, work.upper, i)
        lane.fit, lane.attempts, lane.flip, lane.bar = fit, 0, FLIPS, math.inf
    lane.bar = min(lane.bar, batch.outcomes[fit].objective)
    for p in range(layout.first_local):
        x = work.value[p, i]
        if layout.parameters[p].kinked and abs(x) < KINK:
            x = KINK if work.upper[p, i] > 0 else -KINK
        work.value[p, i] = min(max(x, work.lower[p, i]), work.upper[p, i])
    _reset_walls(work, i)
    lane.phase, lane.evaluations, lane.restarted, lane.confirmed, lane.setbacks = STARTING, 0, 0, 0, 0


@entry
def minimise(layout: Layout, work: Work, search: Search, settings: Settings, batch: Batch) -> None:
    """Fit every data set of the batch."""
    started = finished = 0
    for i in range(LANES):
        search.lanes[i].phase, search.lanes[i].fit = RELOAD, -1
    while True:
        for i in range(LANES):
            lane = search.lanes[i]
            if lane.phase == RELOAD and lane.fit < 0 and started == len(batch.outcomes):
                lane.phase, lane.step = IDLE, 0
                finished += 1
            elif lane.phase == RELOAD:
                fresh = lane.fit < 0
                _load(layout, work, search, batch, i, started if fresh else lane.fit)
                started += fresh
        if finished == LANES:
            return
        compute_loads(layout, work)
        score(layout, work, bool(1))
        differentiate(layout, work, rows(search.jacobian), len(settings.shared.first) == 0)
        _judge_trials(layout, work, search, settings)
        remember_step(layout, work, search, settings.memory)
        choose_direction(layout, work, search, settings)
        if _plan_steps(layout, work, search, settings):
            if settings.max_attempts > 1:
                rate_other_wells(layout, work, search)
            for i in range(LANES):
                if search.lanes[i].phase == FINISHED:
                    _record(layout, work, search, settings, batch, i)
        take_step(layout, work, search)

"""Where to step: limited-memory BFGS on top of a preconditioner, within bounds.

A parameter with a corner at zero lives on one side of it at a time. When it is pressed against the corner it changes
sides, a negligible distance, so that the next gradient says whether it wants to go on.
"""

from .jit import inline, kernel
from .lanes import Lanes, after, any_lane, clip, lanes, maximum, minimum, rows, where
from .preconditioning import apply_own, apply_shared, dot, factorise_own
from .tables import (
    AT_BOUND,
    AT_KINK,
    FORGET,
    FREE,
    GAUSSIAN,
    LEARN,
    LONGEST,
    MEMORY,
    MOVED,
    SLOPE,
    STEP,
    Layout,
    Search,
    Settings,
    Work,
)

KINK = 1e-11
"""How far from a corner counts as on it."""
LONGEST_STRIDE = 3.0
"""A constrained parameter near its datum moves by at most this many of its standard deviations in one step."""


@inline
def _range(layout: Layout, work: Work, p: int, x: Lanes) -> tuple[Lanes, Lanes]:
    low, high = rows(work.lower)[p], rows(work.upper)[p]
    if layout.parameters[p].kinked:
        return where(x >= KINK, maximum(low, KINK), low), where(x <= -KINK, minimum(high, -KINK), high)
    return low, high


@kernel
def remember_step(layout: Layout, work: Work, search: Search, memory: int) -> None:
    """Move the lanes that accepted their trial point there, and add the step to their memory."""
    signals, n, inverse = rows(search.signals), layout.n_global, rows(search.coefficients)
    point, gradient, steps, changes = (
        rows(search.point),
        rows(search.gradient),
        rows(search.steps),
        rows(search.changes),
    )
    trial, trial_gradient, free = rows(work.value), rows(work.gradient), rows(search.free)
    moved, learn, forget = signals[MOVED] > 0, signals[LEARN] > 0, signals[FORGET] > 0
    product = lanes(0)
    for p in range(n):
        step, change = (trial[p] - point[p]) * free[p], (trial_gradient[p] - gradient[p]) * free[p]
        product += step * change
        for m in range(memory):
            slot = m * n + p
            older_step, older_change = steps[slot], changes[slot]
            steps[slot], changes[slot] = where(learn, step, older_step), where(learn, change, older_change)
            step, change = older_step, older_change
        point[p], gradient[p] = where(moved, trial[p], point[p]), where(moved, trial_gradient[p], gradient[p])
    newer = where(product > 1e-200, 1 / product, 0)
    for m in range(memory):
        inverse[m], newer = where(forget, 0, where(learn, newer, inverse[m])), inverse[m]


@kernel
def choose_direction(layout: Layout, work: Work, search: Search, settings: Settings) -> None:
    """Give the lanes that moved a new direction, and signal its slope and how far it may be followed."""
    signals, n, inverse = rows(search.signals), layout.n_global, rows(search.coefficients)
    point, gradient, steps, changes = (
        rows(search.point),
        rows(search.gradient),
        rows(search.steps),
        rows(search.changes),
    )
    free, direction, projection = rows(search.free), rows(search.direction), after(inverse, MEMORY)
    vector, result = rows(search.vector), after(rows(search.vector), n)
    for p in range(n):
        low, high = _range(layout, work, p, point[p])
        held = ((point[p] <= low) & (gradient[p] >= 0)) | ((point[p] >= high) & (gradient[p] <= 0)) | (low >= high)
        free[p], vector[p] = where(held, 0, 1), where(held, 0, -gradient[p])
    for m in range(settings.memory):
        if any_lane(inverse[m] > 0):
            projection[m] = amount = inverse[m] * dot(after(steps, m * n), vector, n)
            for p in range(n):
                vector[p] -= amount * changes[m * n + p] * free[p]
    if len(settings.shared.first):
        apply_shared(settings, search, vector, result)
    else:
        factorise_own(layout, work, search, settings.bold)
        apply_own(layout, search, vector, result)
    for p in range(n):
        result[p] *= free[p]
    for m in range(settings.memory - 1, -1, -1):
        if any_lane(inverse[m] > 0):
            amount = projection[m] - inverse[m] * dot(after(changes, m * n), result, n)
            for p in range(n):
                result[p] += amount * steps[m * n + p]
    datum = after(rows(work.data), len(layout.bins))
    moved, slope, stride, reach, at_kink = signals[MOVED] > 0, lanes(0), lanes(1), lanes(0), lanes(0)
    for p in range(n):
        x, d = point[p], result[p] * free[p]
        low, high = _range(layout, work, p, x)
        room = where(d > 0, high - x, x - low)
        d = where(room > 0, d, 0)
        direction[p] = where(moved, d, direction[p])
        slope += d * gradient[p]
        if any_lane(abs(d) > room):
            reach = maximum(reach, where(room > 0, abs(d) / room, 0))
        if layout.parameters[p].constraint != FREE:
            longest = LONGEST_STRIDE * layout.parameters[p].scale
            if any_lane(abs(d) > longest):
                away = abs(x - datum[p]) if layout.parameters[p].constraint == GAUSSIAN else abs(x)
                stride = maximum(stride, abs(d) / maximum(0.7 * away, longest))
        if layout.parameters[p].kinked:
            at_kink = where(abs(x) == KINK, 1, at_kink)
    signals[SLOPE], signals[LONGEST] = slope, (1 + 1e-12) / maximum(stride, reach)
    signals[AT_BOUND] = where(moved, where(reach >= stride, 1, 0), signals[AT_BOUND])
    signals[AT_KINK] = where(moved, at_kink, signals[AT_KINK])


@kernel
def take_step(layout: Layout, work: Work, search: Search) -> None:
    """Put each lane's next trial point into ``work.value``."""
    step, point, direction, trial = (
        rows(search.signals)[STEP],
        rows(search.point),
        rows(search.direction),
        rows(work.value),
    )
    for p in range(layout.n_global):
        x = point[p]
        low, high = _range(layout, work, p, x)
        trial[p] = clip(where(step > 0, x + step * direction[p], x), low, high)
        if layout.parameters[p].kinked:
            across = clip(-x, rows(work.lower)[p], rows(work.upper)[p])
            trial[p] = where((abs(x) == KINK) & (rows(search.free)[p] == 0) & (across == -x), across, trial[p])

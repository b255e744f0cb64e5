"""The Poisson terms and the constraints, with each bin's local parameters solved inside it.

At the optimum of a bin, every local parameter is a function of one number: the pull, ``1 - count / yield``. So
Barlow and Beeston's coupled equations are one equation in the pull, however many samples the bin has.

An empty bin pushes its yield down to a wall at zero. The wall is an augmented Lagrangian: a spring with a multiplier,
which the solver updates until the wall holds.
"""

import math

from .jit import inline, kernel
from .lanes import Lanes, Mask, after, all_lanes, any_lane, clip, lanes, log_ratio, maximum, minimum, rows, sqrt, where
from .tables import GAUSSIAN, LOG_NORMAL, OBJECTIVE, POISSON, STIFFENING, VIOLATION, Layout, Table, Work

STRONGEST_PULL = 1e9
UNBOUNDED = 1e15


@inline
def _poisson(count: Lanes, mean: Lanes) -> Lanes:
    return mean - count + count * log_ratio(count, mean)


@inline
def _constraint(parameter: Table, datum: Lanes, x: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """A constraint's term, its slope, and a positive curvature."""
    if parameter.constraint == GAUSSIAN:
        precision = where(x < datum, parameter.precision_below, parameter.precision)
        return 0.5 * precision * (x - datum) * (x - datum), precision * (x - datum), precision
    if parameter.constraint == POISSON:
        inverse = 1 / maximum(x, 1e-12 / parameter.rate)
        curvature = maximum(datum * inverse * inverse, 0.01 * parameter.precision)
        return _poisson(datum, parameter.rate * x), parameter.rate - datum * inverse, curvature
    if parameter.constraint == LOG_NORMAL:
        distance, inverse = log_ratio(x, 1) - datum, 1 / maximum(x, 1e-100)
        slope = parameter.precision * distance * inverse
        return 0.5 * parameter.precision * distance * distance, slope, parameter.precision * inverse * inverse
    return lanes(0), lanes(0), lanes(1e-6 / parameter.scale**2)


@inline
def _absorb(layout: Layout, work: Work, b: int, pull: Lanes, deficit: Lanes) -> tuple[Lanes, Mask, Lanes, Lanes]:
    """Deal with local parameters whose Poisson constraint saw no event.

    Such a parameter rests on its lower bound until the pull reaches a pole, and there takes up whatever the yield
    lacks. Returns what was taken up, whether that was enough, and the nearest poles below and above.
    """
    value, load = rows(work.value), after(rows(work.load), len(layout.bins) - layout.first_local)
    datum, upper = after(rows(work.data), len(layout.bins)), rows(work.upper)
    taken, below, above = lanes(0), lanes(-math.inf), lanes(math.inf)
    enough = taken > 0
    for p in range(layout.bins[b].first, layout.bins[b].last):
        if layout.parameters[p].constraint == POISSON:
            pole = where(datum[p] == 0, -layout.parameters[p].rate / load[p], math.nan)
            below, above = (
                where(pole < pull, maximum(below, pole), below),
                where(pole > pull, minimum(above, pole), above),
            )
            wanted, room = (deficit - taken) / load[p], upper[p] - value[p]
            rise = where(pole == pull, clip(wanted, 0, room), 0)
            enough = enough | ((pole == pull) & (wanted >= 0) & (wanted <= room))
            value[p] += rise
            taken += rise * load[p]
    return taken, enough, below, above


@inline
def _solve_bin(layout: Layout, work: Work, b: int, stiffness: Lanes) -> Lanes:
    """Set a bin's local parameters to their optimum, and return its pull."""
    value, load = rows(work.value), after(rows(work.load), len(layout.bins) - layout.first_local)
    datum, lower, upper = after(rows(work.data), len(layout.bins)), rows(work.lower), rows(work.upper)
    count, multiplier, rigid = rows(work.data)[b], rows(work.multiplier)[b], rows(work.load)[b]
    pull, low, high = lanes(0), lanes(-math.inf), lanes(math.inf)
    proposal = pull
    for attempt in range(80):
        mean, variance, floor, fewest = rigid, lanes(0), lanes(-math.inf), lanes(1)
        for p in range(layout.bins[b].first, layout.bins[b].last):
            parameter, y = layout.parameters[p], load[p]
            if parameter.constraint == GAUSSIAN:
                response = y * (1 / parameter.precision)
                best = datum[p] - pull * response
            else:
                rate = parameter.rate + pull * y
                inverse = 1 / rate
                best = where(rate > 1e-14 * parameter.rate, datum[p] * inverse, UNBOUNDED)
                best = where((datum[p] == 0) & (rate > -1e-14 * parameter.rate), 0, best)
                response, fewest = best * y * inverse, minimum(fewest, datum[p])
                if attempt == 0:  # the pull at which this parameter alone would explain the count
                    alone = (datum[p] * y - count * parameter.rate) / ((count + datum[p]) * y)
                    floor = where((y > 0) & (datum[p] > 0) & (alone < 0), maximum(floor, alone), floor)
            value[p] = clip(best, lower[p], upper[p])
            mean += value[p] * y
            variance += where((value[p] == best) & (best < UNBOUNDED) & (response * y > 0), response * y, 0)
        settled, ceiling = pull > 1, lanes(1)
        if any_lane(fewest == 0):
            wanted = where(count > 0, count / (1 - pull), (multiplier - 1 + pull) / stiffness)
            taken, settled, pole, ceiling = _absorb(layout, work, b, pull, wanted - mean)
            mean, floor, ceiling = mean + taken, maximum(floor, pole), minimum(ceiling, 1)
        # Solve exactly for a yield that is linear in the pull, as it is for Gaussian constraints.
        rest = mean + variance * pull
        root = sqrt((rest - variance) * (rest - variance) + 4 * variance * count)
        above = where(count > 0, 2 * (rest - count), stiffness * rest - multiplier + 1)
        proposal = above / where(count > 0, maximum(rest + variance + root, 1e-100), stiffness * variance + 1)
        proposal = where(settled, pull, clip(proposal, -STRONGEST_PULL, 1))
        size = abs(mean) + 1
        error = (proposal - pull) * (variance + size)
        done = ~(error * error > 1e-14 * size * (1 + pull * pull)) | (high - low < 1e-15 * abs(pull))
        if all_lanes(done):
            break
        low, high = where(proposal > pull, pull, low), where(proposal < pull, pull, high)
        step = clip(proposal, maximum(floor, 30 * minimum(pull, 0) - 30), ceiling)
        pull = where(done, pull, where((step > low) & (step < high), step, 0.5 * (low + high)))
    return proposal


@kernel
def score(layout: Layout, work: Work, profile: bool) -> None:
    """From the loads to the objective and each bin's yield, pull and weight; the gradient gets the constraints' share.

    With ``profile`` the local parameters are solved; without, they keep their values and get a gradient too.
    """
    value, gradient, curvature = rows(work.value), rows(work.gradient), rows(work.curvature)
    data, scalars, n_bins = rows(work.data), rows(work.scalars), len(layout.bins)
    datum, load = after(data, n_bins), after(rows(work.load), n_bins - layout.first_local)
    objective, violation = lanes(0), lanes(0)
    for p in range(layout.n_global):
        term, gradient[p], curvature[p] = _constraint(layout.parameters[p], datum[p], value[p])
        objective += term
    for b in range(n_bins):
        members = range(layout.bins[b].first, layout.bins[b].last)
        count, stiffness = data[b], layout.bins[b].stiffness * scalars[STIFFENING]
        mean, pull, variance, solved = rows(work.load)[b], lanes(0), lanes(0), profile and len(members) > 0
        if solved:
            pull = _solve_bin(layout, work, b, stiffness)
        for p in members:
            term, slope, curve = _constraint(layout.parameters[p], datum[p], value[p])
            if profile:  # a parameter softens the bin, but only as far as its bounds let it move
                room = minimum(value[p] - rows(work.lower)[p], rows(work.upper)[p] - value[p])
                variance += load[p] * load[p] * minimum(1 / curve, room * room)
            else:
                gradient[p] = slope
            objective += term
            mean += value[p] * load[p]
        objective += where((count > 0) & (mean < 0), math.inf, _poisson(count, mean) * where(count > 0, 1, 0))
        inverse = 1 / maximum(mean, count * (1 / STRONGEST_PULL))
        ratio = count * inverse
        # Newton's curvature, tempered where it would overshoot to negative yields or creep up from tiny ones.
        weight = clip(ratio, 0.3, 30) * inverse
        if any_lane(count == 0):
            multiplier = rows(work.multiplier)[b]
            force = where(count == 0, maximum(multiplier - stiffness * mean, 0), 0)
            objective += where(count == 0, mean, 0) + (force - multiplier) * (force + multiplier) * (0.5 / stiffness)
            violation += (force - multiplier) * (force - multiplier) * (0.5 / stiffness)
            ratio = where(count == 0, force, ratio)
            weight = where(count == 0, where(force > 0, stiffness, 0.1 / (abs(mean) + 1)), weight)
        pull = pull if solved else 1 - ratio
        if not profile:
            for p in members:
                gradient[p] += pull * load[p]
        rows(work.yields)[b], rows(work.pull)[b] = mean, pull
        rows(work.weight)[b] = weight / (1 + weight * variance)
    scalars[OBJECTIVE], scalars[VIOLATION] = objective, violation

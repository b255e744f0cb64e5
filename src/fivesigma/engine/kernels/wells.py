"""Finding the other wells of one-sided systematics.

With every bin's pull held as it is, the objective splits into one function for each parameter: its Lagrangian. If each
parameter sits at the lowest point of its own, and effects add, the minimum is global. So the only restarts worth making
are those that move a parameter to a lower point of its Lagrangian, on the other side of zero.
"""

from .interpolation import even_function
from .jit import kernel
from .lanes import after, any_lane, clip, lanes, maximum, rows, where
from .tables import FLIPS, GAUSSIAN, SMOOTH, Layout, Search, Work

LEAST_GAIN = -0.02
"""A little below zero, since effects multiply as well as add."""


@kernel
def rate_other_wells(layout: Layout, work: Work, search: Search) -> None:
    """Write each parameter's best place on the other side, and the gain there, into ``search.vector``."""
    gains, targets = rows(search.vector), after(rows(search.vector), layout.n_global)
    data = after(rows(work.data), len(layout.bins))
    for p in range(layout.n_global):
        parameter, bend = layout.parameters[p], rows(work.bend)[p]
        precision, width = parameter.precision, parameter.smoothing
        gains[p] = LEAST_GAIN
        double_well = 3.75 * bend < -0.8 * precision * width - 1e-3
        if parameter.constraint != GAUSSIAN or not any_lane(double_well):
            continue
        x, datum = rows(work.value)[p], data[p]
        even, even_slope, _ = even_function(SMOOTH, width, x)
        linear = rows(work.gradient)[p] - precision * (x - datum) - bend * even_slope
        here = 0.5 * precision * (x - datum) * (x - datum) + linear * x + bend * even
        gain, target = lanes(LEAST_GAIN), x
        for side in (-1.0, 1.0):
            for place in range(2):
                outer = maximum(side * (datum - (linear + side * bend) * (1 / precision)), width)
                there = clip(side * (outer if place else lanes(0.6 * width)), rows(work.lower)[p], rows(work.upper)[p])
                level = 0.5 * precision * (there - datum) * (there - datum) + linear * there
                lower = here - level - bend * even_function(SMOOTH, width, there)[0]
                other = (side * x < 0.2 * width) & (abs(there - x) > 0.4 * width + 1e-3)
                better = double_well & other & (lower > gain)
                gain, target = where(better, lower, gain), where(better, there, target)
        gains[p], targets[p] = gain, target


@kernel
def list_other_wells(layout: Layout, search: Search, lane: int) -> None:
    """Keep one lane's most promising wells, best first. A gain of ``LEAST_GAIN`` ends the list."""
    flips = search.flips[lane]
    for k in range(FLIPS):
        flips[k].gain = LEAST_GAIN
    for p in range(layout.n_global):
        gain, k = search.vector[p, lane], FLIPS - 1
        if gain > flips[k].gain:
            while k > 0 and gain > flips[k - 1].gain:
                flips[k] = flips[k - 1]
                k -= 1
            flips[k].parameter, flips[k].gain, flips[k].target = p, gain, search.vector[layout.n_global + p, lane]

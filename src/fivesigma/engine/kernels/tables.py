"""The flat arrays that kernels read (a ``Layout``) and write (a ``Work``).

Parameters come in three runs: *global* ones, which the solver moves; fixed ones; *local* ones, each solved inside its
bin. *Variables* are the parameters and the formula nodes. The nodes have the indices -1, -2 and so on: arrays of
variables are views with room for them in front. A *cell* is one bin of one sample.

Nearly every effect is a term of a *row*: ``row += slope * x + even * E(x)``, with ``E`` an even function of the
variable. The rows are the cells, then the logarithms of the samples' norms, then factors and the knots of horizontal
morphs. Only HistFactory's code 4, a polynomial, has a table of its own.

The objective is half the deviance: minus the log-likelihood, counted from the saturated model.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

Table: TypeAlias = Any

SMOOTH, PARABOLA, PARABOLA_WITH_TANGENTS = range(3)
FREE, GAUSSIAN, LOG_NORMAL, POISSON = range(4)
OPERATORS = ("constant", "+", "-", "*", "/", "pow", "min", "max", "exp", "log", "sqrt", "abs")
CONSTANT, ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, MINIMUM, MAXIMUM, EXP, LOG, SQRT, ABS = range(len(OPERATORS))


def record(indices: str, reals: str = "") -> np.dtype:
    """A record type of indices and doubles, from their names."""
    return np.dtype([(n, "i4") for n in indices.split()] + [(n, "f8") for n in reals.split()], align=True)


PARAMETER = record("constraint kinked", "scale precision precision_below rate smoothing least_curvature")
"""``scale`` is a typical step; ``rate`` is a Poisson constraint's; ``kinked`` marks a corner at zero."""
NODE = record("operator left right", "constant")
BASIS = record("variable kind first last first_guide last_guide", "width")
"""One even function of one variable, with its terms and those that guide the Jacobian. The two ranges differ for a
horizontal morph, whose knots are left out of the Jacobian in favour of a vertical approximation."""
TERM = record("row", "slope even")
ROW = record("cell cells bin", "base")
"""A row of a norm scales ``cells`` cells from ``cell``; one with no ``cells`` acts on ``bin`` alone."""
RATE_GROUP = record("variable first last")
RATE = record("sample", "a1 a2 a3 a4 a5 a6 log_up log_down even")
FACTOR = record("target row")
SAMPLE = record("cell cells bin")
RESHAPED = record("sample logarithmic floor normalise", "total")
CELL = record("load", "nominal softness")
"""``load`` is the sum that a cell joins: its bin's, or its local parameter's."""
ERROR = record("sample cell load", "variance")
BIN = record("first last", "stiffness")
"""The range of a bin's local parameters, and the stiffness of the wall that keeps its yield from going negative."""
STRIP = record("cell x_edges x_bins y_edges y_bins y_low y_high first last")
SEGMENT = record("low high", "mass")


class Layout(NamedTuple):
    """A compiled model."""

    n_global: int
    first_local: int
    parameters: Table
    nodes: Table
    bases: Table
    terms: Table
    rows: Table
    rate_groups: Table
    rates: Table
    sample_factors: Table
    cell_factors: Table
    samples: Table
    reshaped: Table
    cells: Table
    errors: Table
    error_loads: Table
    bins: Table
    strips: Table
    segments: Table
    edges: Table


class Work(NamedTuple):
    """The state of one evaluation, as ``[item, LANES]`` arrays."""

    data: Table  # the counts, then one auxiliary datum for each parameter
    lower: Table
    upper: Table
    value: Table  # of each variable
    gradient: Table
    curvature: Table  # of the constraints and interpolations alone
    bend: Table  # the objective's coefficient of the even functions; negative ones make double wells
    row: Table
    partial: Table  # of a norm, or a bin's yield, with respect to a row
    adjoint: Table  # of the objective with respect to a row
    reshaping: Table  # of a reshaped cell with respect to its row
    content: Table  # of a bin's yield with respect to a cell's norm
    norm: Table
    norm_adjoint: Table
    load: Table  # for each bin what no local parameter scales, then for each local parameter what it does
    yields: Table
    pull: Table  # of the objective with respect to a bin's yield
    weight: Table  # the matching curvature
    multiplier: Table  # of each bin's wall
    scalars: Table
    scratch: Table


OBJECTIVE, STIFFENING, VIOLATION = range(3)
"""The rows of ``Work.scalars``: the result, a factor on all walls' stiffness, and the error that the walls leave."""

MEMORY = 4
"""The most past steps from which the solver corrects its preconditioner."""
FLIPS = 4
"""The number of other wells that it tries from one minimum."""

OUTCOME = record("converged evaluations", "objective accuracy slope")
LANE = record(
    "fit phase evaluations converged tries restarted confirmed setbacks attempts flip",
    "objective accuracy bar slope step low low_objective low_slope high high_objective high_slope",
)
FLIP = record("parameter", "gain target")


class Batch(NamedTuple):
    """Fits to make, one a row, and their results. ``starts``, ``lower`` and ``upper`` may have one row for all.

    On entry, an outcome's objective is the bar that its fit is meant to get under.
    """

    data: Table
    starts: Table
    lower: Table
    upper: Table
    points: Table
    yields: Table
    outcomes: Table


class Shared(NamedTuple):
    """An inverse Hessian for all fits: ``first``, or with few bins ``diag(diagonal) - first @ second``.

    The matrices come in strips of three columns, as ``[strip, row, 3]``: that many sums fit in the registers.
    ``column`` is the signal strength's, over its diagonal entry.
    """

    first: Table
    second: Table
    diagonal: Table
    column: Table


class Settings(NamedTuple):
    """How to fit. Without a ``shared`` preconditioner (an empty one), each fit uses its own Hessian."""

    tolerance: float
    max_evaluations: int
    max_attempts: int
    memory: int
    bold: bool  # take every finite Gauss-Newton step, even uphill
    poi: int
    shared: Shared
    anchor: Table  # a point at which the likelihood is finite; impossible starts retreat toward it


class Search(NamedTuple):
    """The solver's state: records for each lane, then ``[item, LANES]`` arrays."""

    lanes: Table
    flips: Table
    signals: Table
    point: Table
    gradient: Table
    direction: Table
    free: Table  # 1 where a parameter may move
    steps: Table
    changes: Table  # of the gradient, over those steps
    coefficients: Table
    vector: Table
    scaling: Table
    spare: Table
    jacobian: Table
    matrix: Table


MOVED, FORGET, LEARN, STEP, SLOPE, LONGEST, AT_BOUND, AT_KINK, DAMPING = range(9)
"""The rows of ``Search.signals``, through which the lanes' own decisions and the SIMD arithmetic talk."""

"""The coefficients of each interpolation, from a systematic's two sides."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Floats
from ..model import Rate, Shape
from .kernels import tables

LEAST_MULTIPLIER = 1e-14
"""Stands in for a multiplier of zero, whose logarithm is needed."""


class Even(NamedTuple):
    """The even function through which an interpolation joins its two sides."""

    kind: int
    width: float


CORNER = Even(tables.SMOOTH, 0.0)
_OF_RATE = {
    "code0": CORNER,
    "code1": CORNER,
    "code2": Even(tables.PARABOLA_WITH_TANGENTS, 1.0),
    "code4p": Even(tables.SMOOTH, 1.0),
    "lnN": Even(tables.SMOOTH, 0.5),
    "quadratic": Even(tables.PARABOLA, 1.0),
}


def rate_term(rate: Rate) -> tuple[bool, Even, float, float]:
    """Whether a rate is a term of the norm's logarithm (or else a factor), its even function, and its coefficients."""
    logarithmic = rate.interpolation in ("code1", "lnN")
    up, down = (math.log(max(side, LEAST_MULTIPLIER)) if logarithmic else side - 1 for side in (rate.up, rate.down))
    return logarithmic, _OF_RATE[rate.interpolation], (up - down) / 2, (up + down) / 2


def shape_term(shape: Shape, up: Any, down: Any) -> tuple[Even, Any, Any]:
    """The even function and coefficients that give the changes ``up`` and ``down`` at the shape's templates."""
    if shape.morph == "horizontal" or shape.interpolation == "code0":
        even = CORNER
    elif shape.interpolation == "code2":
        even = Even(tables.PARABOLA_WITH_TANGENTS, min(shape.up_at, -shape.down_at))
    else:
        even = Even(tables.SMOOTH, shape.smoothing or min(1.0, shape.up_at, -shape.down_at))
    above, below = shape.up_at, -shape.down_at
    at_up, at_down = (x if even.kind == tables.SMOOTH else 2 * x - even.width for x in (above, below))
    determinant = above * at_down + below * at_up
    return even, (up * at_down - down * at_up) / determinant, (up * below + down * above) / determinant


def positive_range(even: Even, slope: float, coefficient: float) -> tuple[float, float]:
    """The interval around zero in which ``1 + slope * x + coefficient * E(x)`` is not negative."""
    return -_first_root(even, -slope, coefficient), _first_root(even, slope, coefficient)


def _first_root(even: Even, slope: float, coefficient: float) -> float:
    if even.kind != tables.SMOOTH:
        discriminant = slope * slope - 4 * coefficient / even.width
        inner = math.sqrt(discriminant) - slope if discriminant > 0 else 0
        root = 2 / inner if inner > 0 else math.inf
        if even.kind == tables.PARABOLA or root <= even.width:
            return root
    intercept, final_slope = 1.0, slope + coefficient
    if even.kind == tables.PARABOLA_WITH_TANGENTS:
        intercept, final_slope = 1 - coefficient * even.width, slope + 2 * coefficient
    return -intercept / final_slope if final_slope < 0 else math.inf


def code4_table(samples: Floats, up: Floats, down: Floats) -> tables.Table:
    """The sextics that meet ``up ** x`` and ``down ** -x`` at 1 and -1 in value, slope and curvature."""
    up, down = np.maximum(up, LEAST_MULTIPLIER), np.maximum(down, LEAST_MULTIPLIER)
    log_up, log_down = np.log(up), np.log(down)
    k, sign = np.arange(1, 7), (-1.0) ** np.arange(1, 7)
    conditions = [k**0, k, k * (k - 1), sign, -sign * k, sign * k * (k - 1)]
    wanted = [up - 1, up * log_up, up * log_up**2, down - 1, -down * log_down, down * log_down**2]
    table = np.zeros(len(up), tables.RATE)
    for power, values in enumerate(np.linalg.solve(np.array(conditions, float), np.array(wanted)), 1):
        table[f"a{power}"] = values
    table["sample"], table["log_up"], table["log_down"] = samples, log_up, log_down
    table["even"] = np.clip((log_up + log_down) / 2, -1, 1)
    return table

"""The conventions of ROOT's HistFactory that its XML and HS3 files share."""

import math
from collections.abc import Container, Sequence

import numpy as np

from ..arrays import Floats
from ..model import Constraint, Gaussian, LogNormal, Parameter, Poisson

ALPHA_BOUNDS = (-5.0, 5.0)
FREE_BOUNDS = (0.0, 1000.0)


def first_poi(named: Sequence[str], parameters: Container[str]) -> tuple[str | None, list[str]]:
    """The signal strength among the parameters of interest that a file names, and notes on that choice."""
    if not named:
        return None, ["names no signal strength"]
    if named[0] not in parameters:
        return None, [f"no sample has the signal strength '{named[0]}'"]
    return named[0], [f"'{named[0]}' is tested, and the other parameters of interest are fitted"] * (len(named) > 1)


def gamma_names(name: str, shape: Sequence[int]) -> tuple[str, ...]:
    """``gamma_NAME_bin_i`` for each bin, with one index for each axis."""
    return tuple(f"gamma_{name}_bin_" + "_".join(map(str, index)) for index in np.ndindex(*shape))


def relative_errors(yields: Floats, variances: Floats) -> Floats:
    """Zero where there is no positive yield."""
    return np.divide(np.sqrt(variances), yields, out=np.zeros(len(yields)), where=yields > 0)


def gamma(name: str, sigma: float, kind: str, threshold: float = 0.0) -> Parameter:
    """A factor of relative error ``sigma`` whose constraint is ``gaussian``, ``poisson`` or ``lognormal``.

    It is fixed if its error is zero or below the threshold, by more than the rounding of a single-precision histogram.
    """
    if sigma < 1e-50:
        return Parameter(name, 1.0, fixed=True)
    constraint: Constraint = Gaussian(1.0, sigma)
    if kind == "poisson":
        constraint = Poisson(sigma**-2, sigma**-2)
    elif kind == "lognormal":
        constraint = LogNormal(1.0, math.log1p(sigma))
    return Parameter(name, 1.0, (0.0, 1 + 5 * sigma), constraint, fixed=sigma < threshold * (1 - 1e-6))

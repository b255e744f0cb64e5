"""Parameters and what constrains them.

A constraint is read two ways: as an auxiliary measurement, which plug-in toys draw, and as the prior that this
measurement implies, from which predictive toys draw the parameter.
"""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

from .frozen import freeze

Treatment: TypeAlias = Literal["plug-in", "prior", "supremum"]


@dataclass(frozen=True, slots=True)
class Gaussian:
    """A measurement ``centre`` of the parameter. ``sigma_below``, if given, is the width below the centre."""

    centre: float = 0.0
    sigma: float = 1.0
    sigma_below: float | None = None


@dataclass(frozen=True, slots=True)
class LogNormal:
    """A Gaussian measurement ``ln(median)`` of the parameter's logarithm, of width ``sigma``."""

    median: float
    sigma: float


@dataclass(frozen=True, slots=True)
class Poisson:
    """``count`` events seen where ``scale`` times the parameter were expected.

    The prior is a gamma density of shape ``count + prior_events`` and rate ``scale``.
    """

    count: float
    scale: float
    prior_events: float = 1.0


@dataclass(frozen=True, slots=True)
class Uniform:
    """No measurement, but a proper prior: uniform between the parameter's bounds."""


Constraint: TypeAlias = Gaussian | LogNormal | Poisson | Uniform

PRIOR_NAMES = {Gaussian: "gaussian", LogNormal: "log-normal", Poisson: "gamma", Uniform: "uniform", type(None): "flat"}


@dataclass(frozen=True, slots=True)
class Parameter:
    """One real number of the model. ``value`` is its nominal value, at which it stays if ``fixed``.

    Without a constraint it is free. ``groups`` are labels by which it can be fixed or ranked with others.
    """

    name: str
    value: float = 0.0
    bounds: tuple[float, float] = (-math.inf, math.inf)
    constraint: Constraint | None = None
    fixed: bool = False
    treatment: Treatment | None = None
    groups: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        freeze(self, tuples=("bounds", "groups"))


def describe(parameter: Parameter) -> str:
    """The parameter's prior and range in a few words."""
    match parameter.constraint:
        case Gaussian(centre, sigma, below):
            prior = f"Gaussian {centre:g} " + (f"+- {sigma:g}" if below is None else f"+{sigma:g} -{below:g}")
        case LogNormal(median, sigma):
            prior = f"log-normal of median {median:g} and sigma {sigma:g}"
        case Poisson(count, scale):
            prior = f"gamma of count {count:g} and scale {scale:g}"
        case _:
            prior = "uniform" if parameter.constraint else "free"
    if parameter.fixed:
        return f"fixed at {parameter.value:g}" + (f" ({prior})" if parameter.constraint else "")
    treatment = f", treated as {parameter.treatment}" if parameter.treatment else ""
    return f"{prior} within [{parameter.bounds[0]:g}, {parameter.bounds[1]:g}]{treatment}"

"""The ways in which a parameter (or a formula) changes a sample.

A sample's yield in a bin is ``norm * (morphed * bin factors + bin errors)``, where ``norm`` is the product of its
``Scale`` and ``Rate`` effects and ``morphed`` is its template after all ``Shape`` effects.
"""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from ..arrays import Floats
from .frozen import freeze

RateInterpolation: TypeAlias = Literal["exponential", "code1", "lnN", "quadratic", "code0", "code2", "code4p"]
ShapeInterpolation: TypeAlias = Literal["code4p", "code0", "code2"]
Morph: TypeAlias = Literal["vertical", "horizontal", "logarithmic"]


@dataclass(frozen=True, slots=True)
class Scale:
    """Multiplies the sample by the parameter itself."""

    parameter: str


@dataclass(frozen=True, slots=True)
class Rate:
    """Multiplies the sample by ``up`` when the parameter is +1, and by ``down`` when it is -1.

    ``exponential`` is HistFactory's code 4, ``lnN`` is Combine's, and ``quadratic`` is Barlow's parabola. Where an
    interpolation would make the factor negative, the parameter's range ends.
    """

    parameter: str
    up: float
    down: float
    interpolation: RateInterpolation = "exponential"


@dataclass(frozen=True, slots=True, eq=False)
class Shape:
    """Turns the template into ``up`` when the parameter is ``up_at``, and into ``down`` at ``down_at``.

    A side without effect holds the nominal template. ``vertical`` interpolates bin contents, ``logarithmic`` their
    logarithms (not in bins where either is empty), and ``horizontal`` cumulative distributions, by Read's method, which
    is piecewise linear whatever ``interpolation`` says. ``code4p`` joins the two sides smoothly within ``smoothing``
    of zero: by default 1, or the nearer template's place if that is less.
    """

    parameter: str
    up: Floats
    down: Floats
    morph: Morph = "vertical"
    interpolation: ShapeInterpolation = "code4p"
    up_at: float = 1.0
    down_at: float = -1.0
    smoothing: float | None = None

    def __post_init__(self) -> None:
        freeze(self, "up", "down")


@dataclass(frozen=True, slots=True)
class BinFactors:
    """Multiplies each bin by its own parameter; ``None`` leaves a bin alone."""

    parameters: tuple[str | None, ...]

    def __post_init__(self) -> None:
        freeze(self, tuples=("parameters",))


@dataclass(frozen=True, slots=True, eq=False)
class BinErrors:
    """Adds to each bin its own parameter times its error, which follows the sample's norm but not its morphing.

    The errors of samples that share a parameter add in quadrature. Such a parameter has a Gaussian or Poisson
    constraint, and acts on nothing but that one bin.
    """

    parameters: tuple[str | None, ...]
    errors: Floats

    def __post_init__(self) -> None:
        freeze(self, "errors", tuples=("parameters",))


EXPONENTIAL_RATES = ("exponential", "code1", "lnN")
"""The rate interpolations that work on the logarithm of the multiplier."""

Effect: TypeAlias = Scale | Rate | Shape | BinFactors | BinErrors


def parameters_of(effect: Effect) -> tuple[str, ...]:
    """The names of the parameters and formulas that an effect uses."""
    if isinstance(effect, BinFactors | BinErrors):
        return tuple(name for name in effect.parameters if name is not None)
    return (effect.parameter,)

"""The functions of one variable that interpolate between a systematic's two sides."""

from .jit import inline
from .lanes import Lanes, clip, lanes, maximum, where
from .tables import PARABOLA, SMOOTH, Table


@inline
def even_function(kind: int, width: float, x: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The value, slope and curvature of an even function. ``SMOOTH`` is ``|x|``, rounded off within ``width``."""
    if kind == SMOOTH:
        if width == 0:
            return abs(x), where(x < 0, -1, 1), lanes(0)
        t = clip(x * (1 / width), -1, 1)
        t2 = t * t
        step = t * (1.875 + t2 * (0.375 * t2 - 1.25))
        return x * step, t * (3.75 + t2 * (2.25 * t2 - 5)), (3.75 + t2 * (11.25 * t2 - 15)) * (1 / width)
    if kind == PARABOLA:
        return x * x, 2 * x, lanes(2)
    t = clip(x * (1 / width), -1, 1)
    return t * (2 * x - t * width), 2 * t, where(abs(x) < width, 2 / width, 0)


@inline
def code4(rate: Table, t: Lanes) -> Lanes:
    """HistFactory's code 4 for ``t`` between -1 and 1."""
    return 1 + t * (rate.a1 + t * (rate.a2 + t * (rate.a3 + t * (rate.a4 + t * (rate.a5 + t * rate.a6)))))


@inline
def code4_log_slope(rate: Table, t: Lanes) -> Lanes:
    """The slope of its logarithm, which beyond -1 and 1 stays what it is there."""
    value = rate.a5 + t * rate.a6  # Horner's rule, for the value and the slope together
    slope = value + t * rate.a6
    for coefficient in (rate.a4, rate.a3, rate.a2):
        value = coefficient + t * value
        slope = value + t * slope
    value = rate.a1 + t * value
    return (value + t * slope) / (1 + t * value)


@inline
def beyond_one(x: Lanes) -> tuple[Lanes, Lanes]:
    """How far ``x`` lies above 1, and how far below -1."""
    return maximum(x - 1, 0), maximum(-1 - x, 0)

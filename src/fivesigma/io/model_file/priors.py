"""An entry of ``nuisances`` as a ``Parameter``, and a rate entry as multipliers."""

import math
from decimal import Decimal
from typing import Literal, TypeAlias

from ...model import Constraint, Gaussian, LogNormal, Parameter, Poisson, Uniform
from .schema import KeyFault, NuisanceEntry, Prior, RateEntry

Role: TypeAlias = Literal["poi", "factor", "shift", "other"]
"""How a parameter is used, which sets its defaults. A shift is the number of sigmas of a rate or shape."""

_KEYS: dict[Prior, set[str]] = {
    "gaussian": {"centre", "sigma", "sigma_below"},
    "log-normal": {"median", "sigma"},
    "gamma": {"centre", "sigma", "count", "scale", "prior_events"},
    "uniform": set(),
    "flat": set(),
}
_PRIOR_KEYS = set().union(*_KEYS.values())


def make_parameter(name: str, entry: NuisanceEntry, role: Role) -> Parameter:
    """The parameter with its defaults filled in, or ``KeyFault``."""
    prior = entry.prior or ("flat" if role == "poi" else "gaussian")
    for key in sorted(entry.model_fields_set & _PRIOR_KEYS - _KEYS[prior]):
        raise KeyFault(key, f"a {prior} prior has no {key}")
    positive = prior in ("log-normal", "gamma")
    if positive and role == "shift" and entry.value is None:
        raise KeyFault(
            "prior",
            f"a {prior} parameter is near 1, but a rate or shape counts sigmas from 0; multiply by it with "
            f"'scale: {name}', or state its value if you mean this",
        )
    is_factor = positive or role in ("poi", "factor") or (prior == "flat" and role == "other")
    constraint, value = _constraint(prior, entry, 1.0 if is_factor else 0.0)
    if entry.bounds:
        low, high = entry.bounds
        low, high = -math.inf if low is None else low, math.inf if high is None else high
    elif prior == "uniform" and role == "shift":
        low, high = -1.0, 1.0
    else:
        low, high = 0.0 if is_factor else -math.inf, math.inf
    if prior in ("uniform", "flat") and not low <= value <= high:
        value = (low + high) / 2 if math.isfinite(high - low) else min(max(value, low), high)
    value = value if entry.value is None else entry.value
    return Parameter(name, value, (low, high), constraint, entry.fixed, entry.treatment, tuple(entry.groups))


def _constraint(prior: Prior, entry: NuisanceEntry, neutral: float) -> tuple[Constraint | None, float]:
    """The constraint, and the value at which it peaks."""
    if prior == "gaussian":
        if entry.centre is None and entry.value not in (None, neutral) and not entry.fixed:
            raise KeyFault("value", f"is not the Gaussian's centre, which is {neutral:g} by default; state the centre")
        centre = neutral if entry.centre is None else entry.centre
        return Gaussian(centre, entry.sigma or 1.0, entry.sigma_below), centre
    if prior == "log-normal":
        if entry.sigma is None:
            raise KeyFault("prior", "a log-normal prior needs sigma, the width of the logarithm")
        return LogNormal(entry.median or 1.0, entry.sigma), entry.median or 1.0
    if prior == "gamma":
        count, scale = _gamma(entry)
        return Poisson(count, scale, 1.0 if entry.prior_events is None else entry.prior_events), count / scale
    return Uniform() if prior == "uniform" else None, neutral


def _gamma(entry: NuisanceEntry) -> tuple[float, float]:
    if entry.count is not None and entry.sigma is None and entry.centre is None:
        return entry.count, entry.scale or entry.count or 1.0
    centre = 1.0 if entry.centre is None else entry.centre
    if entry.sigma is None or entry.count is not None or entry.scale is not None or centre <= 0:
        raise KeyFault("prior", "a gamma prior needs either count (and scale), or sigma (and a positive centre)")
    if not (scale := centre / entry.sigma / entry.sigma):
        raise KeyFault("sigma", f"{entry.sigma:g} is too wide for a gamma prior around {centre:g}")
    return (centre / entry.sigma) * (centre / entry.sigma), scale


def plus(number: float, step: int) -> float:
    """The sum as written in decimals, so that 1.06 - 1 is 0.06."""
    return float(Decimal(repr(float(number))) + step)


def multipliers(entry: RateEntry) -> tuple[float, float]:
    """The factors at +1 and -1 sigma, or ``KeyFault``."""
    sides = entry.model_fields_set - {"interpolation"}
    if entry.size is not None and len(sides) == 1:
        return plus(entry.size, 1), 1 / plus(entry.size, 1)
    if not sides or "size" in sides or {"up", "up_factor"} <= sides or {"down", "down_factor"} <= sides:
        raise KeyFault("", "give either one number, or each of up and down at most once")
    up = plus(entry.up or 0.0, 1) if entry.up_factor is None else entry.up_factor
    down = plus(entry.down or 0.0, 1) if entry.down_factor is None else entry.down_factor
    return up, down

"""Checks on what the user says about a counting experiment."""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Bools, Floats
from ..errors import InputError
from .methods import BETA, METHODS

MOST_EVENTS = 1e10
MOST_SIDEBAND_EVENTS = 1e12
SCALES = {"sigma": (1e-30, 1e12), "tau": (1e-12, 1e12)}


def numbers(name: str, value: ArrayLike, most: float = MOST_EVENTS) -> Floats:
    """The value as an array of finite numbers, no larger in size than ``most``."""
    try:
        array = np.asarray(value, dtype=float)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{name} must be a number or an array of numbers") from None
    require(name, array, np.isfinite(array), "finite")
    require(name, array, np.abs(array) <= most, f"at most {most:g} in size")
    return array


def require(name: str, array: Floats, holds: Bools, what: str) -> None:
    """Refuse the first entry for which a condition fails."""
    if not np.all(holds):
        place = tuple(np.argwhere(~np.asarray(holds))[0].tolist())
        raise InputError(f"{name}{list(place) if place else ''} must be {what}, not {array[place]:.12g}")


def events(name: str, value: ArrayLike, most: float = MOST_EVENTS) -> Floats:
    """A number of events."""
    array = numbers(name, value, most)
    require(name, array, (array >= 0) & (array == np.round(array)), "a whole number of events, 0 or more")
    return array


def scale(name: str, value: ArrayLike) -> Floats:
    """A sigma, which may be 0, or a tau."""
    least, most = SCALES[name]
    array = numbers(name, value, most)
    require(name, array, *((array >= 0, "0 or more") if name == "sigma" else (array > 0, "above 0")))
    require(name, array, (array == 0) | (array >= least), f"at least {least:g}" + " (or 0)" * (name == "sigma"))
    return array


def probabilities(name: str, value: ArrayLike) -> Floats:
    """Probabilities other than 0 and 1."""
    array = numbers(name, value)
    require(name, array, (array >= 1e-300) & (array < 1), "above 0 and below 1")
    return array


def single(name: str, array: Floats) -> float:
    """The one number in an array that may hold no more."""
    if array.ndim:
        raise InputError(f"{name} must be one number, not an array")
    return float(array)


def chosen_beta(beta: float | None, methods: Collection[str]) -> float:
    """The chance that the confidence set misses. One that none of the methods would use is refused."""
    if beta is None:
        return BETA
    beta = single("beta", probabilities("beta", beta))
    if "confidence-set" not in methods:
        raise InputError("beta: only the confidence-set method takes it")
    return beta


def is_sideband(background: object, sigma: object, sideband: object, tau: object) -> bool:
    """Which of the two descriptions of the background was given, in full and alone."""
    gaussian, counted = (background is not None, sigma is not None), (sideband is not None, tau is not None)
    if any(gaussian) == any(counted):
        ending = ", not both kinds at once" if any(gaussian) else ""
        raise InputError(f"give either background and sigma, or sideband and tau{ending}")
    if any(gaussian) and not all(gaussian):
        raise InputError("background and sigma go together; a sigma of 0 means that the background is known")
    if any(counted) and not all(counted):
        raise InputError("sideband and tau go together; tau is the sideband's expected count over the background")
    return any(counted)


def chosen_methods(asked: str | Sequence[str] | None, *, sideband: bool, prior_only: bool = False) -> list[str]:
    """The methods asked for, or all that apply."""
    obstacles = {}
    if prior_only:
        obstacles = {name: "needs a measurement, not only a prior" for name in METHODS if "predictive" not in name}
    elif not sideband:
        obstacles = {"conditioning": "needs a sideband: a Gaussian measurement has no sufficient statistic"}
    if not asked:
        return [name for name in METHODS if name not in obstacles]
    names = list(dict.fromkeys(name.lower() for name in ([asked] if isinstance(asked, str) else asked)))
    for name in names:
        if name not in METHODS:
            raise InputError(f"unknown method {name!r}; choose from {', '.join(METHODS)}")
        if name in obstacles:
            raise InputError(f"method {name} {obstacles[name]}")
    return names

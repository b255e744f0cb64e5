"""The prior of the signal strength, from what the user wrote."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from ...arrays import Floats
from ...errors import InputError
from ...model.expression import evaluate_arrays, names_in
from ...model.names import suggestion
from ...model.parser import parse_formula
from ...sampling.posterior import StrengthPrior

Prior: TypeAlias = str | Callable[[Any], Any]
NAMED = {"flat": "flat in {}", "yield": "flat in the signal yield"}


def read_prior(prior: Prior | None, poi: str) -> tuple[StrengthPrior, str]:
    """A prior and its description, from a name, a formula in the signal strength, or a function of it."""
    if callable(prior):
        return StrengthPrior(_checked(_for_arrays(prior), poi)), f"the given function of {poi}"
    if not isinstance(prior, str | None):
        raise InputError(f"prior: expected {', '.join(NAMED)}, a formula in {poi} or a function, not {prior!r}")
    if (name := (prior or "flat").strip().lower()) in NAMED:
        return StrengthPrior(per_yield=name == "yield"), NAMED[name].format(poi)
    try:
        formula = parse_formula(str(prior))
    except InputError as error:
        raise InputError(f"prior: {error}") from None
    for unknown in sorted(set(names_in(formula)) - {"mu", poi}):
        raise InputError(
            f"prior: {unknown!r} is not {', '.join(NAMED)} or the signal strength, {poi}"
            f"{suggestion(unknown, [*NAMED, poi])}"
        )
    shape = _checked(lambda mu: evaluate_arrays(formula, {"mu": mu, poi: mu}), poi)
    return StrengthPrior(shape), f"proportional to {prior}"


def _for_arrays(function: Callable[[Any], Any]) -> Callable[[Floats], Any]:
    """The function, applied to each element if it is written for single numbers."""
    try:
        function(np.array([0.5, 1.0]))
    except (TypeError, ValueError):
        return np.vectorize(function, otypes=[float])
    return function


def _checked(function: Callable[[Floats], Any], poi: str) -> Callable[[Floats], Floats]:
    def shape(mu: Floats) -> Floats:
        mu = np.where(mu == 0, 1e-100, mu)  # a prior may be singular at zero
        with np.errstate(all="ignore"):
            density = np.broadcast_to(np.asarray(function(mu), float), mu.shape)
        # A trajectory that has gone astray asks about absurd strengths, where formulas overflow.
        valid = np.isfinite(density) & (density >= 0)
        for k in np.flatnonzero(~valid & (np.abs(mu) > 1e-30) & (np.abs(mu) < 1e30)):
            raise InputError(
                f"prior: a density is finite and not negative, but at {poi} = {mu[k]:.6g} it is {density[k]:g}"
            )
        return np.where(valid, density, 0)

    return shape

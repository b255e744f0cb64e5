"""The p values of a model by the names that ``count`` gives them, for commands that show several side by side."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..model import Model
from ..model.names import listing
from .analysis import choice


class Recipe(NamedTuple):
    """The options of ``significance`` that give a p value, and which way that errs."""

    method: str
    statistic: str
    ensemble: str
    errs: str


CATALOGUE: Mapping[str, Recipe] = {
    "checked": Recipe("toys", "lhc", "checked", "plug-in-lr, or prior-predictive if larger"),
    "plug-in-lr": Recipe("toys", "lhc", "plug-in", "nearly uniform; can be a little small"),
    "double-bootstrap": Recipe("double-bootstrap", "lhc", "plug-in", "corrects plug-in-lr"),
    "fast-double-bootstrap": Recipe("fast-double-bootstrap", "lhc", "plug-in", "approximates double-bootstrap"),
    "asymptotic": Recipe("asymptotic", "lhc", "plug-in", "either way at few events"),
    "bartlett": Recipe("bartlett", "lhc", "plug-in", "either way at few events"),
    "conditioning": Recipe("toys", "lhc", "conditional", "never too small; too large at few events"),
    "supremum": Recipe("supremum", "lhc", "plug-in", "never too small"),
    "confidence-set": Recipe("confidence-set", "lhc", "plug-in", "never too small; never below beta"),
    "plug-in": Recipe("toys", "count", "plug-in", "too large: uses the count twice"),
    "adjusted-plug-in": Recipe("double-bootstrap", "count", "plug-in", "nearly uniform; can be a little small"),
    "prior-predictive": Recipe("toys", "lhc", "prior-predictive", "too large as a rule"),
    "posterior-predictive": Recipe("toys", "lhc", "posterior-predictive", "too large: uses the data twice"),
}


def chosen(methods: str | Sequence[str] | None, known: Collection[str], default: Sequence[str]) -> list[str]:
    """The distinct methods that were asked for, or the default ones."""
    asked = [methods] if isinstance(methods, str) else methods or default
    return list(dict.fromkeys(choice("method", name.lower(), known) for name in asked))


def without_worst_cases(model: Model) -> Model:
    """The model for the methods that make no search, when the marks are there to tell the others what to search."""
    names = [p.name for p in model.parameters if p.treatment == "supremum" and not p.fixed]
    if not names:
        return model
    parameters = tuple(replace(p, treatment=None) if p.name in names else p for p in model.parameters)
    note = f"Only supremum and confidence-set take {listing(names, 5)} at the worst; the other methods do as usual."
    return replace(model, parameters=parameters, notes=(*model.notes, note))

"""Makes one parameter of several that have the same name."""

from collections.abc import Iterable
from dataclasses import replace

from ..errors import InputError
from .names import listing
from .parameters import Parameter, describe


def merge(parameters: Iterable[tuple[Parameter, str]]) -> tuple[tuple[Parameter, ...], list[str]]:
    """One parameter for each name, from parameters with their sources, and notes on the differences settled.

    A shared constraint counts once. The first starting value stands, within the range that all bounds allow.
    """
    merged: dict[str, tuple[Parameter, str]] = {}
    narrowed: dict[str, None] = {}
    for new, source in parameters:
        old, first = merged.setdefault(new.name, (new, source))
        if old == new:
            continue
        low, high = max(old.bounds[0], new.bounds[0]), min(old.bounds[1], new.bounds[1])
        treatments = {old.treatment, new.treatment} - {None}
        if (
            old.constraint != new.constraint
            or (old.fixed, old.fixed and old.value) != (new.fixed, new.fixed and new.value)
            or len(treatments) > 1
            or low > high
        ):
            raise InputError(
                f"parameter '{new.name}' is {describe(old)} in {first}, but {describe(new)} in {source}; "
                "make them agree, or rename one to keep them apart"
            )
        if old.bounds != new.bounds:
            narrowed[new.name] = None
        groups = tuple(dict.fromkeys(old.groups + new.groups))
        value, treatment = min(max(old.value, low), high), old.treatment or new.treatment
        merged[new.name] = replace(old, value=value, bounds=(low, high), treatment=treatment, groups=groups), first
    notes = [f"where bounds differ, the range that all allow is used: {listing(narrowed)}"] if narrowed else []
    return tuple(parameter for parameter, _ in merged.values()), notes

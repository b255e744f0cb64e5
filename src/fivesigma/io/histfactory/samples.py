"""One sample of a workspace, read apart from the rest so that the points of a patchset can share it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...arrays import Floats
from ...errors import InputError
from ...model import Effect, Rate, Scale, Shape
from ...model.names import suggestion
from ..json_values import items, numbers, record, string, wrong

KINDS = {
    "normsys": "alpha",
    "histosys": "alpha",
    "normfactor": "normfactor",
    "lumi": "lumi",
    "shapefactor": "shapefactor",
    "shapesys": "shapesys",
    "staterror": "staterror",
}
"""The kind of parameter behind each type of modifier. Modifiers can share a name only within a kind."""


@dataclass(frozen=True)
class ParsedSample:
    """The effects of scalar parameters, the kind of every parameter, and the errors of per-bin modifiers."""

    name: str
    yields: Floats
    effects: tuple[Effect, ...]
    kinds: dict[str, str]
    per_bin: dict[str, Floats]
    notes: tuple[str, ...]


def parse_sample(spec: dict[str, Any], bins: int, place: str) -> ParsedSample:
    """Check and convert a sample. Modifiers that change nothing keep their parameter but give no effect."""
    record(spec, place, ("name", "data", "modifiers"))
    nominal = numbers(spec["data"], f"{place}, data")
    if len(nominal) != bins:
        raise InputError(f"{place}: data has {len(nominal)} bins, but the channel's observation has {bins}")
    modifiers, notes = _distinct(items(spec["modifiers"], f"{place}, modifiers"), place)
    effects: list[Effect] = []
    kinds: dict[str, str] = {}
    per_bin: dict[str, Floats] = {}
    for (name, type_), data in modifiers.items():
        where = f"{place}, {type_} '{name}'"
        if kinds.setdefault(name, KINDS[type_]) != KINDS[type_]:
            raise InputError(f"{where}: a modifier of another kind has the same name, but they cannot be one parameter")
        if type_ == "histosys":
            record(data, where, ("hi_data", "lo_data"))
            up, down = (numbers(data[side], f"{where}, {side}", bins) for side in ("hi_data", "lo_data"))
            if up != nominal or down != nominal:
                effects.append(Shape(name, np.array(up), np.array(down)))
        elif type_ == "normsys":
            record(data, where, ("hi", "lo"))
            high, low = numbers([data["hi"], data["lo"]], where)
            if high != 1 or low != 1:
                effects.append(Rate(name, high, low))
        elif type_ in ("shapesys", "staterror"):
            errors = numbers(data, where, bins)
            if not all(map(math.isfinite, errors)):
                raise wrong(errors, "finite errors", where)
            per_bin[name] = np.array(errors)
        elif data is not None:
            raise wrong(data, "null for its data", where)
        elif type_ == "shapefactor":
            per_bin[name] = np.zeros(bins)
        else:
            effects.append(Scale(name))
    return ParsedSample(spec["name"], np.array(nominal), tuple(effects), kinds, per_bin, notes)


def _distinct(modifiers: list[Any], place: str) -> tuple[dict[tuple[str, str], Any], tuple[str, ...]]:
    """Each modifier's data by name and type. Of repeated ones the last counts, as in pyhf, with a note."""
    found: dict[tuple[str, str], Any] = {}
    notes = []
    for index, modifier in enumerate(modifiers):
        where = f"{place}, modifier {index}"
        record(modifier, where, ("name", "type"), ("data",))
        name, type_ = string(modifier["name"], where), string(modifier["type"], where)
        if type_ not in KINDS:
            raise InputError(f"{place}, modifier '{name}': unknown type '{type_}'{suggestion(type_, KINDS)}")
        if (name, type_) in found:
            notes.append(f"{place}: {type_} '{name}' is listed twice; only the last counts, as in pyhf")
        found[name, type_] = modifier.get("data")
    return found, tuple(notes)

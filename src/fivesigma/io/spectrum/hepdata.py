"""Spectra as HEPData tables, in YAML or JSON."""

import re
from collections import Counter
from typing import Any

import numpy as np

from ...arrays import Floats
from ...errors import InputError
from .bins import Spectrum, checked_edges


def read_hepdata(document: Any, source: str) -> Spectrum:
    """The table's one binned variable, and the dependent variable called data or observed, or else the first."""
    axes, variables = (_entries(document, f"{kind}_variables", source) for kind in ("independent", "dependent"))
    if len(axes) != 1:
        raise InputError(f"{source}: has {len(axes)} independent variables, but a spectrum has one")
    low, high = (_numbers(axes[0], key, f"{source}, independent variable") for key in ("low", "high"))
    names = _names(variables)
    data = next((i for i, name in enumerate(names) if re.search(r"\b(data|obs)", name, re.IGNORECASE)), 0)

    def column(index: int) -> Floats:
        values = _numbers(variables[index], "value", place := f"{source}, {names[index]!r}")
        if len(values) != len(low):
            raise InputError(f"{place}: has {len(values)} values for {len(low)} bins")
        return values

    counts, columns = column(data), dict[str, Floats | str]()
    edges = checked_edges(low, high, counts, source, [f"{names[data]!r}, row {b + 1}" for b in range(len(low))])
    for index, name in enumerate(names):
        try:
            columns |= {} if index == data else {name: column(index)}
        except InputError as error:
            columns[name] = str(error)
    return Spectrum(edges, np.round(counts), source, columns)


def _entries(parent: Any, key: str, place: str) -> list[dict[str, Any]]:
    entries = parent.get(key) if isinstance(parent, dict) else None
    if not (isinstance(entries, list) and entries and all(isinstance(entry, dict) for entry in entries)):
        raise InputError(f"{place}: {key!r} must be a list of entries with keys, as in a HEPData table")
    return entries


def _numbers(variable: dict[str, Any], key: str, place: str) -> Floats:
    numbers = []
    for row, entry in enumerate(_entries(variable, "values", place), 1):
        try:
            numbers.append(float(entry[key]))
        except (KeyError, TypeError, ValueError, OverflowError):
            cause = f"{entry[key]!r:.40} is not a number" if key in entry else f"there is no {key!r}"
            raise InputError(f"{place}, row {row}: {cause}") from None
    return np.array(numbers)


def _names(variables: list[dict[str, Any]]) -> list[str]:
    """The headers; where they repeat, the qualifiers that tell the variables apart, or else their numbers."""
    headers = [str(v["header"].get("name", "")) if isinstance(v.get("header"), dict) else "" for v in variables]
    lists: list[Any] = [v["qualifiers"] if isinstance(v.get("qualifiers"), list) else [] for v in variables]
    qualifiers = [[str(one.get("value")) for one in each if isinstance(one, dict)] for each in lists]
    shared = set(qualifiers[0]).intersection(*qualifiers)
    own = [" ".join(word for word in words if word not in shared) for words in qualifiers]
    header_counts = Counter(headers)
    names = [header if header_counts[header] == 1 else word for header, word in zip(headers, own, strict=True)]
    counts = Counter(names)
    return [name if name and counts[name] == 1 else str(i + 1) for i, name in enumerate(names)]

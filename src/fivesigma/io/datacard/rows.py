"""The table of nuisances: its lines, and the parameter behind each type."""

import math
import re
from dataclasses import replace

from ...model import Gaussian, Parameter, Poisson, Uniform
from ...model.names import suggestion
from .card import Card, Entry, Line, Row, is_number, nuisance_name

_ARGUMENTS = {"gmN": ("N",), "trG": (), "unif": ("LOW", "HIGH")}
KINDS = {
    kind.lower(): kind
    for kind in ("lnN", "lnU", "gmN", "gmM", "shape", "shapeN", "shapeU", "shape?", "shapeN?", "trG", "unif")
}
"""The types of nuisance, by their spelling in lower case."""

_REFUSED = {
    "discrete": "chooses among the functions of a RooWorkspace, which only ROOT can read",
    "constr": "is a RooFit constraint term; write it as a 'param' line",
    "dfd": "is not supported; 'unif' is the nearest prior",
    "dfd2": "is not supported; 'unif' is the nearest prior",
    "shapen2": "is not supported; use shapeN",
    "shapel": "is not supported; use shape",
}
_ASYMMETRIC = ("lnN", "lnU", "shape?", "shapeN?")
_BLANK = re.compile("[-\N{EN DASH}\N{EM DASH}]+")


def kind_of(line: Line, word: str, others: tuple[str, ...] = ()) -> str:
    """The type that the word names. ``others`` are further words that the message may suggest."""
    if word.lower() in _REFUSED:
        raise line.error(f"the type '{word}' {_REFUSED[word.lower()]}")
    if word.lower() not in KINDS:
        raise line.error(f"unknown type {word!r}{suggestion(word, [*KINDS.values(), *others])}")
    return KINDS[word.lower()]


def takes_arguments(kind: str) -> bool:
    """Whether numbers follow the type, before the columns."""
    return bool(_ARGUMENTS.get(kind))


def read_row(line: Line, kind: str, card: Card) -> None:
    """Enters a line ``name type [arguments] values... [description]``."""
    template = line.words[0].removesuffix("[nofloat]") or line.words[0]
    wanted = _ARGUMENTS.get(kind, ())
    start = 2 + len(wanted)
    cells, rest = line.words[start : start + len(card.rates)], line.words[start + len(card.rates) :]
    surplus = all(map(_is_cell, rest)) and not all(map(_BLANK.fullmatch, rest))
    if len(cells) < len(card.rates) or surplus:
        after = f" after its {' and '.join(wanted)}" if wanted else ""
        raise line.error(f"'{template}' has {len(cells) + len(rest)} values{after} for {len(card.rates)} columns")
    arguments = tuple(
        line.number(word, f"{what} of {kind}") for what, word in zip(wanted, line.words[2:], strict=False)
    )
    entries = {
        column: entry
        for column, word in zip(card.rates, cells, strict=True)
        if word != "-" and (entry := read_entry(line, word, kind, template, f"the value for {column}"))
    }
    card.rows.append(Row(line, nuisance_name(template), kind, arguments, entries))


def _is_cell(word: str) -> bool:
    return bool(_BLANK.fullmatch(word)) or all(map(is_number, word.split("/")))


def read_entry(line: Line, word: str, kind: str, template: str, what: str) -> Entry | None:
    """One cell, or ``None`` for dashes and 0."""
    if _BLANK.fullmatch(word):
        return None
    low, slash, high = word.rpartition("/")
    entry = Entry(line.number(high, what), line.number(low, what) if slash else None, template)
    if entry.value == 0 and not slash:
        return None
    check_entry(line, entry, kind, what)
    return entry


def check_entry(line: Line, entry: Entry, kind: str, what: str) -> None:
    """Refuses a cell that means nothing for this type."""
    if entry.down is not None and kind not in _ASYMMETRIC:
        raise line.error(f"{what} is a pair, but {kind} takes one number")
    if kind not in ("trG", "unif") and (entry.value <= 0 or min(entry.factors) <= 0):
        hint = "; lnN takes multipliers, such as 1.1 or 0.9/1.1" if kind == "lnN" else ""
        raise line.error(f"{what} must be positive{hint}")


def parameters_of_rows(rows: list[Row]) -> dict[str, Parameter]:
    """One parameter for each name. Rows that share a name must agree on its prior."""
    parameters: dict[str, Parameter] = {}
    for row in rows:
        new = _parameter(row)
        old = parameters.setdefault(row.name, new)
        if old.constraint != new.constraint or (isinstance(new.constraint, Uniform) and old.bounds != new.bounds):
            raise row.line.error(f"'{row.name}' already has another prior, so the two cannot be one parameter")
        bounds = max(old.bounds[0], new.bounds[0]), min(old.bounds[1], new.bounds[1])
        parameters[row.name] = replace(old, bounds=bounds)
    return parameters


def _parameter(row: Row) -> Parameter:
    if row.kind == "gmN":
        (count,) = row.arguments
        if count < 0:
            raise row.line.error("N of gmN, the events in the control region, cannot be negative")
        return Parameter(row.name, count + 1, (0.0, math.inf), Poisson(count, 1.0))
    if row.kind == "gmM":
        width, *others = {entry.value for entry in row.entries.values()} or {1.0}
        if others or not 1e-6 <= width <= 1:
            raise row.line.error("gmM takes one relative uncertainty, from 1e-6 to 1, in all columns that it acts on")
        bounds = max(0.01, 1 - 5 * width), 1 + 5 * width
        return Parameter(row.name, 1.0, bounds, Poisson(width**-2 - 1, width**-2))
    if row.kind in ("lnU", "shapeU", "unif"):
        low, high = row.arguments or (-1.0, 1.0)
        if low >= high:
            raise row.line.error("LOW of unif must be below HIGH")
        return Parameter(row.name, (low + high) / 2, (low, high), Uniform())
    reach = 4.0 if row.kind == "shape" else 7.0
    return Parameter(row.name, 0.0, (-reach, reach), Gaussian())

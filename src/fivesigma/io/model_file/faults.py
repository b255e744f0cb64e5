"""Turns what is wrong with a model file into one message, with its line."""

import reprlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeAlias

from pydantic import ValidationError

from ...errors import InputError
from ...model.validation import ModelError, Place
from .schema import KeyFault

KeyPath: TypeAlias = tuple[str | int, ...]

_SINGULAR = {
    "channels": "channel",
    "samples": "sample",
    "nuisances": "nuisance",
    "formulas": "formula",
    "rate": "rate",
    "shape": "shape",
}
_EXPECTED = {
    "dict": "names, each with its settings",
    "model": "keys with values",
    "float": "a number",
    "finite": "a finite number",
    "bool": "true or false",
    "string": "a name",
    "list": "a list",
    "tuple": "[low, high]",
    "too": "[low, high]",
}


class Fault(Exception):
    """Something wrong at a path of keys."""

    def __init__(self, path: KeyPath, cause: str) -> None:
        self.path, self.cause = path, cause


@contextmanager
def at(*path: str | int) -> Iterator[None]:
    """Give a ``ValueError`` inside the block this place."""
    try:
        yield
    except ValueError as error:
        raise Fault((*path, error.key) if isinstance(error, KeyFault) else path, str(error)) from None


@contextmanager
def located(source: str, text: str) -> Iterator[None]:
    """Raise any fault inside the block as an ``InputError``, with its line in the text if there is one."""
    try:
        yield
        return
    except ValidationError as error:
        fault = _first_fault(error)
        path, place, cause = fault.path, _spoken(fault.path), fault.cause
    except Fault as fault:
        path, place, cause = fault.path, _spoken(fault.path), fault.cause
    except ModelError as error:
        path, place, cause = _path_of(error.place), str(error.place), error.cause
    if text:
        from ..yaml_text import line_of

        line = line_of(text, path)
        source += f", line {line}" if line else ""
    raise InputError(": ".join(filter(None, (source, place, cause)))) from None


def _first_fault(error: ValidationError) -> Fault:
    first = error.errors()[0]
    path, raised = first["loc"], first.get("ctx", {}).get("error")
    if raised is not None:
        return Fault((*path, raised.key) if isinstance(raised, KeyFault) else path, str(raised))
    if first["type"] == "missing":
        return Fault(path[:-1], f"'{path[-1]}' is missing" if isinstance(path[-1], str) else "expected [low, high]")
    found = "nothing" if first["input"] is None else reprlib.repr(first["input"])
    if path == ("format",):
        return Fault(path, f"format {found} is unknown to this version of fivesigma, which reads format 1")
    if expected := _EXPECTED.get(first["type"].partition("_")[0]):
        return Fault(path, f"expected {expected}, but found {found}")
    return Fault(path, f"{first['msg'].replace('Input should', 'must')}, but is {found}")


def _spoken(path: KeyPath) -> str:
    steps = iter(step for step in path if isinstance(step, str) and step)
    words = []
    for step in steps:
        name = next(steps, None) if step in _SINGULAR else None
        words.append(step if name is None else f"{_SINGULAR[step]} '{name}'")
    return ", ".join(words)


def _path_of(place: Place) -> KeyPath:
    path: KeyPath = ("channels", place.channel) if place.channel else ()
    path += ("samples", place.sample) if place.sample else ()
    key = {"parameter": "nuisances", "formula": "formulas"}.get(place.key or "", place.key)
    return (*path, *(step for step in (key, place.name, place.bin) if step is not None))

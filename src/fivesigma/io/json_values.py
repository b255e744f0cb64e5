"""Checked access to parsed JSON. ``place`` starts the message if a value is not what it should be."""

import reprlib
from collections.abc import Collection
from numbers import Real
from typing import Any

from ..errors import InputError
from ..model.names import suggestion

_PLAIN_NUMBERS = frozenset((int, float))


def wrong(value: Any, expected: str, place: str) -> InputError:
    """The error for a value of the wrong kind."""
    return InputError(f"{place}: expected {expected}, but found {'null' if value is None else reprlib.repr(value)}")


def record(value: Any, place: str, required: Collection[str], optional: Collection[str] | None = ()) -> dict[str, Any]:
    """An object with the required keys, and no others than the optional ones (any, if that is ``None``)."""
    if not isinstance(value, dict):
        raise wrong(value, f"an object with {', '.join(required)}", place)
    if optional is not None:
        for key in value:
            if key not in required and key not in optional:
                raise InputError(f"{place}: unknown key '{key}'{suggestion(str(key), [*required, *optional])}")
    for key in required:
        if key not in value:
            raise InputError(f"{place}: '{key}' is missing")
    return value


def items(value: Any, place: str) -> list[Any]:
    """A list."""
    if not isinstance(value, list):
        raise wrong(value, "a list", place)
    return value


def string(value: Any, place: str) -> str:
    """A string."""
    if not isinstance(value, str):
        raise wrong(value, "a name in quotes", place)
    return value


def numbers(value: Any, place: str, length: int | None = None) -> list[float]:
    """A list of numbers, of the given length if there is one."""
    if not _PLAIN_NUMBERS.issuperset(map(type, items(value, place))):
        for item in value:
            if isinstance(item, bool) or not isinstance(item, Real):
                raise wrong(item, "a number", place)
    if length is not None and len(value) != length:
        raise InputError(f"{place}: has {len(value)} values, but needs {length}")
    try:
        return list(map(float, value))
    except OverflowError:
        raise InputError(f"{place}: a number is too large") from None


def number(value: Any, place: str) -> float:
    """One number."""
    return numbers([value], place)[0]


def by_name(value: Any, place: str, kind: str) -> dict[str, dict[str, Any]]:
    """A list of objects with distinct names, by name."""
    named: dict[str, dict[str, Any]] = {}
    for index, item in enumerate(items(value, f"{place}: {kind}s")):
        where = f"{place}: {kind} {index}"
        name = string(record(item, where, ("name",), None)["name"], where)
        if name in named:
            raise InputError(f"{place}: {kind} '{name}' appears twice")
        named[name] = item
    return named

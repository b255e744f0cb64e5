"""Arguments and tallies as JSON values, to the last bit and without pickle."""

import base64
import dataclasses
import functools
import importlib
import inspect
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..model.frozen import digest

PACKAGE = __name__.partition(".")[0]
NOT_SAVED = {"saved": False}
"""Metadata for a dataclass field that a checkpoint leaves out. It needs a default."""
_DTYPES = {"f": "<f8", "i": "<i8", "u": "<i8", "b": "|b1"}


def encode(value: Any) -> Any:
    """Numbers, text, paths, arrays, containers and this package's own records; anything else is a ``TypeError``."""
    if isinstance(value, np.generic):
        return encode(value.item())
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.ndarray) and (dtype := _DTYPES.get(value.dtype.kind)):
        return {"array": base64.b64encode(value.astype(dtype).tobytes()).decode(), "type": dtype, "shape": value.shape}
    if _is_record(kind := type(value)):
        fields = {name: encode(item) for name, item in _fields(value).items()}
        return {"record": f"{kind.__module__}:{kind.__name__}", "fields": fields}
    if isinstance(value, Mapping):
        return {"mapping": [[encode(key), encode(item)] for key, item in value.items()]}
    if isinstance(value, list | range | tuple):
        items = [encode(item) for item in value]
        return items if isinstance(value, tuple) else {"list": items}
    raise TypeError(f"a {type(value).__name__} cannot be saved")


def decode(value: Any) -> Any:
    """The inverse of ``encode``. It builds no object but arrays, containers and this package's records."""
    if isinstance(value, list):
        return tuple(map(decode, value))
    if not isinstance(value, dict):
        return value
    if "array" in value:
        dtype = _DTYPES[np.dtype(value["type"]).kind]
        return np.frombuffer(base64.b64decode(value["array"]), dtype).reshape(value["shape"]).copy()
    if "mapping" in value:
        return {decode(key): decode(item) for key, item in value["mapping"]}
    if "list" in value:
        return list(map(decode, value["list"]))
    if not _is_record(kind := find(value["record"])):
        raise ValueError(f"{value['record']} is not a record")
    return kind(**{name: decode(item) for name, item in value["fields"].items()})


def find(name: str) -> Any:
    """What ``module:name`` stands for in this package."""
    module, _, attribute = name.partition(":")
    if not module.startswith(f"{PACKAGE}.") or "__" in name:
        raise ValueError(f"{name} is not a part of {PACKAGE}")
    return getattr(importlib.import_module(module), attribute)


def describe(value: Any) -> str:
    """A setting in a few characters: itself, or a digest of its content whatever file it came from."""
    if isinstance(value, bool | np.bool_ | str | os.PathLike) or value is None:
        return str(value)
    if isinstance(value, int | float | np.number):
        return str(int(value)) if float(value).is_integer() else repr(float(value))
    if isinstance(getattr(value, "digest", None), str):
        return f"digest {value.digest[:16]}"
    if _is_record(type(value)):
        value = {name: item for name, item in _fields(value).items() if name != "source"}
    if isinstance(value, Mapping):
        value = list(value.items())
    if isinstance(value, np.ndarray):
        return f"digest {digest(value)[:16]}"
    text = f"({', '.join(map(describe, value))})"
    return text if len(text) < 50 else f"digest {digest(text)[:16]}"


def fingerprint(function: Any) -> str:
    """A digest of the numbers that a partial function or a method holds. Objects other than records count by kind."""

    def parts(value: Any) -> Any:
        if isinstance(value, functools.partial):
            return parts((value.func, value.args, value.keywords))
        if inspect.isroutine(value):
            return value.__qualname__, parts(getattr(value, "__self__", None))
        if isinstance(getattr(value, "digest", None), str):
            return value.digest
        if _is_record(type(value)):
            return parts(_fields(value))
        if isinstance(value, Mapping | list | tuple):
            return [parts(item) for item in (value.items() if isinstance(value, Mapping) else value)]
        numeric = isinstance(value, np.ndarray) and value.dtype.kind in _DTYPES
        return value if numeric or isinstance(value, str | int | float | np.generic) else type(value).__name__

    return digest(parts(function))[:16]


def _is_record(kind: Any) -> bool:
    own = isinstance(kind, type) and kind.__module__.startswith(f"{PACKAGE}.")
    return own and (dataclasses.is_dataclass(kind) or hasattr(kind, "_asdict"))


def _fields(record: Any) -> dict[str, Any]:
    if isinstance(record, tuple):
        return record._asdict()  # type: ignore[attr-defined]
    kept = (field for field in dataclasses.fields(record) if field.init and field.metadata.get("saved", True))
    return {field.name: getattr(record, field.name) for field in kept}

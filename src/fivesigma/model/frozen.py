"""Read-only arrays, and a digest of everything that a frozen description holds."""

import dataclasses
import hashlib
from numbers import Real
from typing import Any

import numpy as np

from ..arrays import Floats


def read_only(values: Any) -> Floats:
    """The values as a flat array that nobody can change: a copy, unless they already are one."""
    settled = isinstance(values, np.ndarray) and not values.flags.writeable and values.base is None
    if settled and values.ndim == 1 and values.dtype == np.float64:
        return values
    array = np.array(values, dtype=np.float64)
    array = array if array.ndim == 1 else array.flatten()
    array.setflags(write=False)
    return array


def freeze(instance: Any, *arrays: str, tuples: tuple[str, ...] = ()) -> None:
    """Make fields of a frozen dataclass, while it is built, into read-only arrays and into tuples."""
    for name in arrays:
        object.__setattr__(instance, name, read_only(getattr(instance, name)))
    for name in tuples:
        object.__setattr__(instance, name, tuple(getattr(instance, name)))


def digest(value: Any) -> str:
    """The SHA-256 of nested dataclasses, tuples, arrays and scalars, the same on every machine and in every run."""
    return hashlib.sha256(_spelled(value).encode()).hexdigest()


def _spelled(value: Any) -> str:
    if isinstance(value, float):
        return (value + 0.0).hex()
    if isinstance(value, str):
        return ascii(str(value))
    if isinstance(value, np.ndarray):
        return f"<{(value + 0.0).astype('<f8').tobytes().hex()}>"
    if isinstance(value, tuple | list):
        return f"({','.join(map(_spelled, value))})"
    if value is not None and dataclasses.is_dataclass(value):
        return type(value).__name__ + _spelled([getattr(value, field.name) for field in dataclasses.fields(value)])
    return (float(value) + 0.0).hex() if isinstance(value, Real | np.bool_) else str(value)

"""The points of a grid, from a patchset or from any collection of models."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from ...errors import InputError
from ...io import SignalPoints
from ...model import Model, frozen
from ...model.names import select
from ...sampling.encoding import NOT_SAVED
from .results import GridPoint

Models: TypeAlias = SignalPoints | Mapping[Any, Model | Callable[[], Model]] | Iterable[Model]


@dataclass(frozen=True)
class Signals:
    """Points without numbers, with the models of those that could be read. A checkpoint holds only their digest."""

    labels: tuple[str, ...]
    points: tuple[GridPoint, ...]
    models: dict[str, Model] = field(default_factory=dict, metadata=NOT_SAVED)

    @property
    def digest(self) -> str:
        contents = [(point.name, point.values) for point in self.points]
        return frozen.digest((self.labels, contents, [model.digest for model in self.models.values()]))


def read_signals(models: Models, labels: Sequence[str] | str | None, only: Sequence[str] | str | None) -> Signals:
    """Read every point, or ``only`` those with these names or globs. A bad one keeps its message."""
    if isinstance(models, SignalPoints):
        labels = labels or models.labels
        entries = [(name, values, functools.partial(_model_at, models, name)) for name, values in models.values.items()]
    elif isinstance(models, Mapping):
        entries = [(*_name_and_values(key), model) for key, model in models.items()]  # type: ignore[misc]
    elif isinstance(models, Iterable) and not isinstance(models, str):
        entries = [(f"{k}: {getattr(model, 'source', '')}", (), model) for k, model in enumerate(models, 1)]  # type: ignore[misc]
    else:
        raise InputError("grid: give SignalPoints, a list of models, or a dict from masses or names to models")
    if not entries:
        raise InputError("grid: there are no signal points")
    width = len(entries[0][1])
    labels = (labels,) if isinstance(labels, str) else tuple(labels or _default_labels(width))
    chosen = set(select(only or "*", {name: () for name, _, _ in entries}, "point", "grid"))
    points: dict[str, GridPoint] = {}
    read = {}
    for name, values, given in (entry for entry in entries if entry[0] in chosen):
        if len(values) != len(labels):
            raise InputError(f"grid: point {name} has {len(values)} values for the {len(labels)} labels {labels}")
        if name in points:
            raise InputError(f"grid: point {name} appears twice")
        try:
            read[name], points[name] = _loaded(given), GridPoint(name, values)
        except InputError as error:
            points[name] = GridPoint(name, values, error=str(error))
    return Signals(labels, tuple(points.values()), read)


def _model_at(points: SignalPoints, name: str) -> Model:
    return points[name].model


def _loaded(given: Any) -> Model:
    model = given() if callable(given) else given
    if not isinstance(model, Model):
        raise InputError(f"expected a Model, not a {type(model).__name__}; read files with load")
    return model


def _name_and_values(key: Any) -> tuple[str, tuple[float | str, ...]]:
    if isinstance(key, str):
        return key, ()
    values = tuple(v if isinstance(v, str) else float(v) for v in (key if np.iterable(key) else [key]))
    return ",".join(v if isinstance(v, str) else f"{v:.12g}" for v in values), values


def _default_labels(width: int) -> list[str]:
    return ["mass"] if width == 1 else [f"m{k + 1}" for k in range(width)]

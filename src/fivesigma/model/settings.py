"""Changes to a model's parameters and data that leave its samples alone. Each is a method of ``Model``."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import InputError
from .names import family, select, suggestion

if TYPE_CHECKING:
    from .structure import Model


def match(model: Model, patterns: str | Iterable[str]) -> list[str]:
    """The parameters picked by names, groups, per-bin families (``stat`` for all ``stat[i]``) or globs."""
    labels = {p.name: (family(p.name), *p.groups) for p in model.parameters}
    return select(patterns, labels, "parameter or group", model.source)


def fix(model: Model, values: Mapping[str, float | None] | str | None = None, /, **more: float | None) -> Model:
    """Hold parameters, picked as by ``match``, at the given values. ``None`` stands for the nominal value."""
    wanted = {**({values: None} if isinstance(values, str) else values or {}), **more}
    parameters = {p.name: p for p in model.parameters}
    for pattern, value in wanted.items():
        for name in match(model, pattern):
            old = parameters[name]
            parameters[name] = replace(old, value=old.value if value is None else float(value), fixed=True)
    return replace(model, parameters=tuple(parameters.values()))


def with_poi(model: Model, name: str) -> Model:
    """Test another parameter. The former signal strength is fitted like any other, unless it is fixed."""
    if name not in model.parameter:
        raise InputError(f"{model.source}: no parameter is named '{name}'{suggestion(name, model.parameter)}")
    parameters = tuple(replace(p, fixed=False) if p.name == name else p for p in model.parameters)
    return replace(model, parameters=parameters, poi=name)


def with_observed(model: Model, counts: Mapping[str, Any] | Any) -> Model:
    """Replace the observed counts: of some channels by name, or of all by one flat array in the channels' order."""
    sizes = {channel.name: len(channel.observed) for channel in model.channels}
    if not isinstance(counts, Mapping):
        flat = np.ravel(counts)
        if len(flat) != sum(sizes.values()):
            raise InputError(f"{model.source}: {len(flat)} counts were given for {sum(sizes.values())} bins")
        counts = dict(zip(sizes, np.split(flat, np.cumsum(list(sizes.values()))[:-1]), strict=True))
    for name in counts.keys() - sizes.keys():
        raise InputError(f"{model.source}: no channel is named '{name}'{suggestion(name, sizes)}")
    channels = (replace(c, observed=np.ravel(counts[c.name])) if c.name in counts else c for c in model.channels)
    return replace(model, channels=tuple(channels))

"""Changes to a model's parameters, names and data. Each is a method of ``Model``."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import InputError
from .editing import edit_effects, renamed
from .expression import Formula, substitute
from .merging import merge
from .names import family, find, select

if TYPE_CHECKING:
    from .structure import Model


def match(model: Model, patterns: str | Iterable[str]) -> list[str]:
    """The parameters picked by names, groups, per-bin families (``stat`` for all ``stat[i]``) or globs."""
    labels = {p.name: (family(p.name), *p.groups) for p in model.parameters}
    return select(patterns, labels, "parameter or group", model.source)


def fix(model: Model, values: Mapping[str, float | None] | str | None = None, /, **more: float | None) -> Model:
    """Hold parameters, picked as by ``match``, at the given values. ``None`` stands for the nominal value.

    The signal strength is held only by its own name, not by a glob or group.
    """
    wanted = {**({values: None} if isinstance(values, str) else values or {}), **more}
    parameters = {p.name: p for p in model.parameters}
    for pattern, value in wanted.items():
        for name in match(model, pattern):
            if name == model.poi != pattern:
                continue
            old = parameters[name]
            parameters[name] = replace(old, value=old.value if value is None else float(value), fixed=True)
    return replace(model, parameters=tuple(parameters.values()))


def with_poi(model: Model, name: str) -> Model:
    """Test another parameter. The former signal strength is fitted like any other, unless it is fixed."""
    chosen = find(model.parameter, name, "parameter", model.source)
    parameters = tuple(replace(p, fixed=False) if p is chosen else p for p in model.parameters)
    return replace(model, parameters=parameters, poi=name)


def with_observed(model: Model, counts: Mapping[str, Any] | Any) -> Model:
    """Replace the observed counts: of some channels by name, or of all by one flat array in the channels' order."""
    sizes = {channel.name: len(channel.observed) for channel in model.channels}
    if not isinstance(counts, Mapping):
        flat = np.ravel(counts)
        if len(flat) != sum(sizes.values()):
            raise InputError(f"{model.source}: {len(flat)} counts were given for {sum(sizes.values())} bins")
        counts = dict(zip(sizes, np.split(flat, np.cumsum(list(sizes.values()))[:-1]), strict=True))
    for name in counts:
        find(sizes, name, "channel", model.source)
    channels = (replace(c, observed=np.ravel(counts[c.name])) if c.name in counts else c for c in model.channels)
    return replace(model, channels=tuple(channels))


def rename(model: Model, names: Mapping[str, str] | None = None, /, **more: str) -> Model:
    """Give new names to channels, parameters, per-bin families and formulas, as ``{old: new}``.

    Parameters that end with one name become one parameter, if their priors agree.
    """
    wanted = {**(names or {}), **more}
    old = [*model.parameter, *(formula.name for formula in model.formulas)]
    known = dict.fromkeys([*(channel.name for channel in model.channels), *map(family, old), *old])
    for name in wanted:
        find(known, name, "channel or parameter", model.source)
    new = {n: wanted[family(n)] + n.removeprefix(family(n)) for n in old if family(n) in wanted}
    new |= {name: wanted[name] for name in old if name in wanted}
    channels = edit_effects(model.channels, lambda effect, *_: renamed(effect, new))
    parameters, notes = merge((replace(p, name=new.get(p.name, p.name)), model.source) for p in model.parameters)
    return replace(
        model,
        channels=tuple(replace(channel, name=wanted.get(channel.name, channel.name)) for channel in channels),
        parameters=parameters,
        formulas=tuple(Formula(new.get(f.name, f.name), substitute(f.expression, new)) for f in model.formulas),
        poi=model.poi and new.get(model.poi, model.poi),
        notes=(*model.notes, *notes),
    )

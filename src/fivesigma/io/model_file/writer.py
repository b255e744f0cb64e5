"""A ``Model`` as the entries of a model file, in the shortest form that reads back the same."""

import math
from dataclasses import asdict, replace
from functools import lru_cache
from typing import Any

import numpy as np

from ...arrays import Floats
from ...model import (
    BinErrors,
    BinFactors,
    Channel,
    Model,
    Parameter,
    Rate,
    Sample,
    Scale,
    Shape,
)
from ...model.effects import Effect, parameters_of
from ...model.names import family
from ...model.parameters import PRIOR_NAMES
from ...model.parser import format_formula
from ..yaml_text import Inline
from .priors import Role, make_parameter, plus
from .reader import roles
from .schema import FORMAT, NuisanceEntry
from .short_statistics import short_statistics


def model_document(model: Model) -> dict[str, Any]:
    """The model as plain values, ready for YAML or JSON."""
    implied: set[str] = set()
    channels = {channel.name: _channel(model, channel, implied) for channel in model.channels}
    used = roles(model.channels, None)
    nuisances = {}
    for parameter in model.parameters:
        if parameter.name not in implied:
            role = "poi" if parameter.name == model.poi else used.get(parameter.name, "other")
            entry = _nuisance(replace(parameter, name=""), role)
            if entry or role not in ("shift", "poi") or parameter.name not in used:
                nuisances[parameter.name] = Inline(entry or {"prior": PRIOR_NAMES[type(parameter.constraint)]})
    document: dict[str, Any] = {"format": FORMAT} | ({} if model.poi == "mu" else {"poi": model.poi})
    formulas = {formula.name: format_formula(formula.expression) for formula in model.formulas}
    return document | _given(nuisances=nuisances, formulas=formulas, channels=channels)


def _given(**entries: Any) -> dict[str, Any]:
    return {key: value for key, value in entries.items() if value}


def _number(value: float) -> float:
    return int(value) if float(value).is_integer() and abs(value) < 1e15 else float(value)


def _bins(values: Floats, shape: tuple[int, ...]) -> list[Any]:
    if len(shape) == 1:
        return list(map(_number, values.tolist()))
    return [_bins(row, shape[1:]) for row in values.reshape(shape)]


@lru_cache(maxsize=64)
def _nuisance(parameter: Parameter, role: Role) -> dict[str, Any]:
    """Every key of the parameter, less those that the reader would fill in the same."""
    constraint = asdict(parameter.constraint) if parameter.constraint else {}
    entry = {
        "prior": PRIOR_NAMES[type(parameter.constraint)],
        **{key: _number(value) for key, value in constraint.items() if value is not None},
        "value": _number(parameter.value),
        "bounds": [_number(bound) if math.isfinite(bound) else None for bound in parameter.bounds],
        **_given(fixed=bool(parameter.fixed), treatment=parameter.treatment, groups=list(parameter.groups)),
    }
    for key in ("bounds", "value", "prior_events", "scale", "sigma", "median", "centre", "prior"):
        shorter = {other: value for other, value in entry.items() if other != key}
        try:
            if key in entry and make_parameter("", NuisanceEntry.model_validate(shorter), role) == parameter:
                entry = shorter
        except ValueError:
            continue
    return entry


def _channel(model: Model, channel: Channel, implied: set[str]) -> dict[str, Any]:
    edges = [_bins(axis, (len(axis),)) for axis in channel.edges]
    return _given(
        edges=edges[0] if len(edges) == 1 else edges,
        observed=_bins(channel.observed, channel.shape),
        samples={sample.name: _sample(model, channel, sample, implied) for sample in channel.samples},
    )


def _sample(model: Model, channel: Channel, sample: Sample, implied: set[str]) -> dict[str, Any]:
    effects: list[Effect] = list(sample.effects)
    contents, weight = {"yields": sample.yields}, 1.0
    if short := short_statistics(model, channel, sample):
        contents, weight, replaced = short
        implied.update(name for effect in replaced for name in parameters_of(effect))
        effects = [effect for effect in effects if effect not in replaced]
    scales = [effect.parameter for effect in effects if isinstance(effect, Scale)]
    signal = scales.count(model.poi or "") == 1
    rates: dict[str, list[Any]] = {}
    shapes: dict[str, list[Any]] = {}
    factors, errors = [], []
    for effect in effects:
        if isinstance(effect, Rate):
            rates.setdefault(effect.parameter, []).append(_rate(effect))
        elif isinstance(effect, Shape):
            shapes.setdefault(effect.parameter, []).append(_shape(effect, sample.yields, channel.shape, weight))
        elif isinstance(effect, BinFactors):
            factors.append({"parameters": _bin_parameters(effect)})
        elif isinstance(effect, BinErrors):
            errors.append(
                {"parameters": _bin_parameters(effect), "errors": _bins(effect.errors / weight, channel.shape)}
            )
    return _given(
        signal=signal,
        **{key: _bins(values, channel.shape) for key, values in contents.items()},
        weight=weight != 1 and _number(weight),
        scale=_one_or_all([name for name in scales if not (signal and name == model.poi)]),
        rate={name: _shortest(entries, "size") for name, entries in rates.items()},
        shape={name: _one_or_all(entries) for name, entries in shapes.items()},
        bin_factors=_shortest(factors, "parameters"),
        bin_errors=_one_or_all(errors),
        floor=bool(sample.floor),
        normalise=bool(sample.normalise),
    )


def _one_or_all(entries: list[Any]) -> Any:
    return entries[0] if len(entries) == 1 else entries


def _shortest(entries: list[Any], key: str) -> Any:
    """A lone entry that has only its main key is written as that key's value, unless this is a list."""
    if len(entries) == 1 and entries[0].keys() == {key} and not isinstance(entries[0][key], list):
        return entries[0][key]
    return _one_or_all(entries)


def _bin_parameters(effect: BinFactors | BinErrors) -> str | list[str | None]:
    stem = family(effect.parameters[0] or "")
    whole = all(name == f"{stem}[{index}]" for index, name in enumerate(effect.parameters))
    return stem if whole else list(effect.parameters)


def _rate(rate: Rate) -> Inline:
    entry = Inline()
    for side, factor in (("up", rate.up), ("down", rate.down)):
        change = plus(factor, -1)
        entry |= {side: _number(change)} if plus(change, 1) == factor else {f"{side}_factor": float(factor)}
    if rate.up and rate.down == 1 / rate.up and "up" in entry:
        entry = Inline(size=entry["up"])
    if rate.interpolation != "exponential":
        entry["interpolation"] = rate.interpolation
    return entry


def _shape(shape: Shape, nominal: Floats, axes: tuple[int, ...], weight: float) -> dict[str, Any]:
    sides = {"up": shape.up, "down": shape.down}
    sides = {side: values for side, values in sides.items() if not np.array_equal(values, nominal)} or sides
    entry = {side: _bins(values / weight, axes) for side, values in sides.items()} | _given(
        morph=shape.morph != "vertical" and shape.morph,
        interpolation=shape.interpolation != "code4p" and shape.interpolation,
        up_at=shape.up_at != 1 and _number(shape.up_at),
        down_at=shape.down_at != -1 and _number(shape.down_at),
        smoothing=shape.smoothing and _number(shape.smoothing),
    )
    return Inline(entry) if len(nominal) <= 2 else entry

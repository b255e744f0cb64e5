"""Picking and dropping channels, samples and nuisances, by names or globs. Each is a method of ``Model``."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from ..errors import InputError
from .editing import edit_effects, edit_samples, renamed, with_channels
from .effects import BinErrors, BinFactors, Effect, Scale, parameters_of
from .names import select
from .settings import match

if TYPE_CHECKING:
    from .structure import Model


def _named(model: Model, patterns: Iterable[str], names: Iterable[str], kind: str) -> set[str]:
    return set(select(patterns, dict.fromkeys(names, ()), kind, model.source))


def pick_channels(model: Model, *patterns: str) -> Model:
    """Keep only these channels."""
    kept = _named(model, patterns, (channel.name for channel in model.channels), "channel")
    return with_channels(model, (channel for channel in model.channels if channel.name in kept))


def drop_channels(model: Model, *patterns: str) -> Model:
    """Remove these channels."""
    dropped = _named(model, patterns, (channel.name for channel in model.channels), "channel")
    return with_channels(model, (channel for channel in model.channels if channel.name not in dropped))


def drop_samples(model: Model, *patterns: str) -> Model:
    """Remove these samples from every channel."""
    dropped = _named(model, patterns, (s.name for channel in model.channels for s in channel.samples), "sample")
    return with_channels(model, edit_samples(model.channels, lambda s, _: None if s.name in dropped else s))


def pick_nuisances(model: Model, *patterns: str) -> Model:
    """Drop all constrained parameters but these. Free ones, which the data determine, stay."""
    kept = {model.poi, *match(model, patterns)}
    return _without(model, {p.name for p in model.parameters if p.constraint and p.name not in kept})


def drop_nuisances(model: Model, *patterns: str) -> Model:
    """Remove these parameters and their constraints. The yields stay what they are at the nominal values."""
    if model.poi in patterns:
        raise InputError(f"{model.source}: '{model.poi}' is the signal strength, not a nuisance")
    return _without(model, set(match(model, patterns)) - {model.poi})


def _without(model: Model, names: set[str]) -> Model:
    """Remove the effects that do nothing at the nominal values. What still matters there stays, as a fixed number."""
    offsets = set()

    def edit(effect: Effect, *_: object) -> Effect | None:
        neutral = 1.0 if isinstance(effect, Scale | BinFactors) else 0.0
        dropped = names.intersection(parameters_of(effect))
        idle = {name for name in dropped if model.nominal[name] == neutral}
        if isinstance(effect, BinErrors):
            offsets.update(dropped - idle)  # Bin errors cannot do without their constraint.
        return renamed(effect, dict.fromkeys(idle))

    model = with_channels(model, edit_effects(model.channels, edit))
    parameters = (
        replace(p, fixed=True, constraint=p.constraint if p.name in offsets else None) if p.name in names else p
        for p in model.parameters
    )
    return replace(model, parameters=tuple(parameters))

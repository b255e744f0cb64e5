"""Steps that the algebra of models is built from."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from .effects import BinErrors, BinFactors, Effect, parameters_of
from .expression import Formula, names_in

if TYPE_CHECKING:
    from .structure import Channel, Model, Sample


def all_effects(channels: Iterable[Channel]) -> list[Effect]:
    """The effects of every sample."""
    return [effect for channel in channels for sample in channel.samples for effect in sample.effects]


def per_bin_names(channels: Iterable[Channel]) -> set[str]:
    """The parameters of bin factors and bin errors."""
    return {name for e in all_effects(channels) if isinstance(e, BinFactors | BinErrors) for name in parameters_of(e)}


def edit_samples(channels: Iterable[Channel], edit: Callable[[Sample, Channel], Sample | None]) -> tuple[Channel, ...]:
    """The channels with each sample replaced by ``edit``'s answer, or removed if that is ``None``."""
    return tuple(replace(c, samples=tuple(filter(None, (edit(s, c) for s in c.samples)))) for c in channels)


def edit_effects(
    channels: Iterable[Channel], edit: Callable[[Effect, Sample, Channel], Effect | None]
) -> tuple[Channel, ...]:
    """The channels with each effect replaced by ``edit``'s answer, or removed if that is ``None``."""
    return edit_samples(
        channels, lambda s, c: replace(s, effects=tuple(filter(None, (edit(effect, s, c) for effect in s.effects))))
    )


def renamed(effect: Effect, names: Mapping[str, str | None]) -> Effect | None:
    """The effect with other parameters. A parameter renamed to ``None`` is removed, with its part of the effect."""
    if isinstance(effect, BinFactors | BinErrors):
        parameters = tuple(name and names.get(name, name) for name in effect.parameters)
        return replace(effect, parameters=parameters) if any(parameters) else None
    name = names.get(effect.parameter, effect.parameter)
    return None if name is None else replace(effect, parameter=name)


def names_used(channels: Iterable[Channel], formulas: Iterable[Formula]) -> set[str]:
    """The parameters and formulas on which some sample depends."""
    used = {name for effect in all_effects(channels) for name in parameters_of(effect)}
    expressions = {formula.name: formula.expression for formula in formulas}
    pending = list(used & expressions.keys())
    while pending:
        new = set(names_in(expressions[pending.pop()])) - used
        used |= new
        pending += new & expressions.keys()
    return used


def with_channels(model: Model, channels: Iterable[Channel]) -> Model:
    """The model with other channels, and without the parameters and formulas that these have no use for."""
    channels = tuple(channels)
    used = names_used(channels, model.formulas)
    return replace(
        model,
        channels=channels,
        parameters=tuple(parameter for parameter in model.parameters if parameter.name in used),
        formulas=tuple(formula for formula in model.formulas if formula.name in used),
        poi=model.poi if model.poi in used else None,
    )

"""Joins models of disjoint data into one, with equal names correlated."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from ..errors import InputError
from .editing import all_effects, edit_effects, per_bin_names, renamed
from .effects import Scale, parameters_of
from .expression import Formula, Operation, names_in
from .merging import merge
from .names import family, listing
from .parameters import Gaussian
from .parser import format_formula
from .structure import Channel, Model


def combine(*models: Model | Sequence[Model], **labelled: Model) -> Model:
    """Join models of disjoint data, with equal names correlated. A keyword prefixes its model's channel names."""
    flat = [model for given in models for model in ([given] if isinstance(given, Model) else given)]
    return join([("", model) for model in flat] + list(labelled.items()))


def join(labelled: list[tuple[str, Model]]) -> Model:
    """One model with the channels of all. A model's label, unless it is empty, is put before its channels' names.

    The signal strengths under test become one, named as in the first model that has one. Constrained per-bin
    parameters are statistical errors of one channel, so they stay apart even if their names are equal.
    """
    if not labelled:
        raise InputError("there are no models to combine")
    _refuse_shared_channels(labelled)
    poi = next((model.poi for _, model in labelled if model.poi), None)
    parts: list[Model] = []
    notes: list[str] = []
    taken: set[str] = set()
    shifts = {p.name for _, model in labelled for p in model.parameters if p.constraint == Gaussian()}
    for number, (label, model) in enumerate(labelled, 1):
        for name in sorted(shifts & _gaussian_factors(model)):
            notes.append(f"{model.source}: the factor '{name}' now follows the unit Gaussian of that name")
            model = _standardised(model, name)
        names = _separate_statistics(model, taken, label or str(number))
        if names:
            notes.append(f"{model.source}: per-bin errors were renamed to stay independent: {listing(names.values())}")
        if poi and model.poi and model.poi != poi:
            if poi in model.nominal:
                notes.append(f"{model.source} tests '{model.poi}', but the combination tests '{poi}'")
            else:
                notes.append(f"{model.source}: the signal strength '{model.poi}' is now '{poi}'")
                names[model.poi] = poi
        model = model.rename(names) if names else model
        if label:
            model = replace(model, channels=tuple(replace(c, name=f"{label}_{c.name}") for c in model.channels))
        parts.append(model)
        taken.update(map(family, model.nominal))
    parameters, merged = merge((p, model.source) for model in parts for p in model.parameters)
    return Model(
        tuple(channel for model in parts for channel in model.channels),
        parameters,
        _formulas(parts),
        poi,
        " and ".join(model.source for model in parts),
        (*(note for model in parts for note in model.notes), *notes, *merged),
    )


def _refuse_shared_channels(labelled: list[tuple[str, Model]]) -> None:
    seen: dict[str, list[tuple[str, Channel, str]]] = {}
    for label, model in labelled:
        for channel in model.channels:
            for other_label, other, source in seen.setdefault(channel.name, []):
                same = np.array_equal(channel.observed, other.observed) and _same_yields(channel, other)
                if same or label == other_label:
                    remedy = "" if same else "; if the events really differ, label the models, as in a=FILE b=FILE"
                    raise InputError(
                        f"channel '{channel.name}' is in both {source} and {model.source}, "
                        f"so its data would be used twice{remedy}"
                    )
            seen[channel.name].append((label, channel, model.source))


def _same_yields(one: Channel, other: Channel) -> bool:
    return np.array_equal([sample.yields for sample in one.samples], [sample.yields for sample in other.samples])


def _gaussian_factors(model: Model) -> set[str]:
    """The parameters like HistFactory's luminosity, which only multiply samples, with a Gaussian around 1 or so."""
    effects = all_effects(model.channels)
    others = {name for effect in effects if not isinstance(effect, Scale) for name in parameters_of(effect)}
    others.update(name for formula in model.formulas for name in names_in(formula.expression))
    priors = {p.name: p.constraint for p in model.parameters if p.name not in others and p.name != model.poi}
    return {name for name, c in priors.items() if isinstance(c, Gaussian) and c.centre > 0 and c.sigma_below is None}


def _standardised(model: Model, name: str) -> Model:
    """The same likelihood, with a Gaussian factor written as its centre plus its width times a unit Gaussian."""
    old = model.parameter[name]
    prior = cast(Gaussian, old.constraint)
    value, low, high = ((number - prior.centre) / prior.sigma for number in (old.value, *old.bounds))
    new = replace(old, value=value, bounds=(low, high), constraint=Gaussian())
    expression = Operation("+", (prior.centre, Operation("*", (prior.sigma, name))))
    factor = Formula(format_formula(expression), expression)
    return replace(
        model,
        channels=edit_effects(model.channels, lambda effect, *_: renamed(effect, {name: factor.name})),
        parameters=tuple(new if p is old else p for p in model.parameters),
        formulas=(*model.formulas, factor),
    )


def _separate_statistics(model: Model, taken: set[str], suffix: str) -> dict[str, str]:
    """New names for the families of constrained per-bin parameters whose names are taken."""
    per_bin = per_bin_names(model.channels)
    clashing = taken.intersection(family(p.name) for p in model.parameters if p.constraint and p.name in per_bin)
    used = taken.union(map(family, model.nominal))
    names = {}
    for name in sorted(clashing):
        new = f"{name}_{suffix}"
        while new in used:
            new += "_"
        names[name] = new
    return names


def _formulas(models: list[Model]) -> tuple[Formula, ...]:
    found: dict[str, tuple[Formula, str]] = {}
    for model in models:
        for formula in model.formulas:
            first, source = found.setdefault(formula.name, (formula, model.source))
            if first != formula:
                raise InputError(f"formula '{formula.name}' differs between {source} and {model.source}; rename one")
    return tuple(formula for formula, _ in found.values())

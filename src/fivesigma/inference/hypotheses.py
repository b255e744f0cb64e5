"""Two models as one, with a parameter that switches between them.

That lets an alternative hypothesis, or a different truth behind the toys, use the one engine unchanged.
"""

from dataclasses import replace

import numpy as np

from ..errors import InputError
from ..model import Channel, Formula, Model, Operation, Parameter, Sample, Scale
from ..model.merging import merge

ALTERNATIVE, TRUTH = "(alternative)", "(truth)"


def with_alternative(null: Model, alternative: Model, mu: float = 1.0) -> Model:
    """A model that is the null at a signal strength of 0 and the alternative at 1.

    The null's own signal strength is held at 0 and the alternative's at ``mu``, unless they were fixed already.
    """
    null, alternative = _hold_strength(null, 0.0, "null"), _hold_strength(alternative, mu, "alternative")
    return replace(_switch(null, alternative, Parameter(ALTERNATIVE, 1.0, (0.0, 1.0))), poi=ALTERNATIVE)


def with_truth(model: Model, truth: Model) -> Model:
    """A model that turns into ``truth`` when the fixed parameter ``TRUTH`` is set to 1.

    The two share the signal strength.
    """
    if truth.poi and model.poi:
        truth = truth.rename({truth.poi: model.poi})
    shared = {p.name: p for p in model.parameters if p.name == model.poi or p.fixed}
    own = [p if p.fixed else shared.get(p.name, p) for p in truth.parameters]
    apart = {p.name: f"{p.name} (truth)" for p in own if p.fixed and p != model.parameter.get(p.name, p)}
    truth = replace(truth, parameters=tuple(own)).rename(apart)
    return _switch(model, truth, Parameter(TRUTH, 0.0, (0.0, 1.0), fixed=True))


def _hold_strength(model: Model, mu: float, role: str) -> Model:
    if model.poi is None:
        return model
    strength = model.parameter[model.poi]
    held = replace(strength, value=strength.value if strength.fixed else mu, bounds=(-np.inf, np.inf), fixed=True)
    parameters = tuple(held if p is strength else p for p in model.parameters)
    return replace(model, parameters=parameters, poi=None).rename({held.name: f"{held.name} ({role})"})


def _switch(first: Model, second: Model, switch: Parameter) -> Model:
    """The first model's data, predicted by its samples times ``1 - switch`` plus the second's times ``switch``."""
    bins = [{channel.name: len(channel.observed) for channel in model.channels} for model in (first, second)]
    if bins[0] != bins[1]:
        raise InputError(
            f"{second.source}: its channels and bins, {bins[1]}, are not those of {first.source}, {bins[0]}"
        )
    second = second.rename({formula.name: f"{formula.name} {switch.name}" for formula in second.formulas})
    others, rest = {channel.name: channel for channel in second.channels}, f"1 - {switch.name}"

    def scaled(channel: Channel, factor: str, suffix: str) -> list[Sample]:
        return [replace(s, name=s.name + suffix, effects=(*s.effects, Scale(factor))) for s in channel.samples]

    channels = tuple(
        replace(c, samples=(*scaled(c, rest, ""), *scaled(others[c.name], switch.name, f" {switch.name}")))
        for c in first.channels
    )
    parameters, notes = merge((p, model.source) for model in (first, second) for p in model.parameters)
    if any(np.any(channel.observed != others[channel.name].observed) for channel in first.channels):
        notes.append(f"The observed counts are those of {first.source}; {second.source} has others.")
    return replace(
        first,
        channels=channels,
        parameters=(*parameters, switch),
        formulas=(*first.formulas, *second.formulas, Formula(rest, Operation("-", (1.0, switch.name)))),
        notes=(*first.notes, *second.notes, *notes),
    )

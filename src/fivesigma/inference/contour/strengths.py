"""The model in which two named strengths are free."""

from dataclasses import replace

import numpy as np

from ...errors import InputError
from ...model import Model, Parameter
from ...model.editing import edit_effects, renamed, with_channels
from ...model.names import listing, suggestion


def with_strengths(model: Model, first: str, second: str, bounds: tuple[float, float]) -> Model:
    """The model with both names as free parameters within the bounds. A signal sample gets a strength of its own."""
    names, old = (first, second), model.poi
    signals = {s.name for channel in model.channels for s in channel.samples if model.is_signal(s)}
    free = [p.name for p in model.parameters if p.constraint is None and not p.fixed]
    if first == second:
        raise InputError(f"{model.source}: a contour needs two different strengths, not {first!r} twice")
    for name in names:
        if name not in free and (name not in signals or name in model.parameter):
            known = [*free, *sorted(signals)]
            raise InputError(
                f"{model.source}: {name!r} is neither a free parameter nor a signal sample{suggestion(name, known)}"
            )
    split = [name for name in names if name not in free]
    parameters = [
        replace(p, bounds=bounds, value=float(np.clip(p.value, *bounds))) if p.name in names else p
        for p in model.parameters
    ]
    if not split:
        return replace(model, parameters=tuple(parameters))
    if model.signal_names != {old}:
        raise InputError(f"{model.source}: formulas depend on {old!r}, so name two free parameters, not samples")
    remarks = model.notes
    if old not in names:
        parameters = [Parameter(p.name, 1.0, fixed=True) if p.name == old else p for p in parameters]
        if others := sorted(signals - set(split)):
            remarks += (f"The other signal samples are held at a strength of 1: {listing(others, 5)}.",)
    elif signals == set(split):
        raise InputError(f"{model.source}: without {split[0]!r}, {old!r} has no sample left to scale")
    channels = edit_effects(model.channels, lambda e, s, _: renamed(e, {str(old): s.name}) if s.name in split else e)
    parameters += [Parameter(name, min(1.0, bounds[1]), bounds) for name in split]
    return with_channels(
        replace(model, channels=channels, parameters=tuple(parameters), poi=first, notes=remarks), channels
    )

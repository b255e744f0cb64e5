"""A family of models whose data are replaced by what they expect, without a signal or with one of theirs."""

from dataclasses import replace

import numpy as np

from ...errors import InputError
from ...model import Gaussian, LogNormal, Parameter, Poisson
from ...model.names import suggestion
from ..analysis import Analysis
from .points import Points, compile_points


def blinded(given: Points, inject: float | None, at: object, signed: bool) -> Points:
    """The points with the nominal expectation as their data. It has the signal named ``at``, of strength ``inject``."""
    compile_points(given.points)  # refuses models whose bins differ
    models = {point.name: point.model for point in given.points}
    if at is None and inject and len(models) > 1:
        raise InputError(f"inject: say which signal with --inject-at{suggestion('', models)}")
    name = next(iter(models)) if at is None else str(at)
    if name not in models:
        raise InputError(f"inject_at: no signal is named {name!r}{suggestion(name, models)}")
    counts = Analysis(models[name], blind=True, inject=inject, uncapped=signed).counts
    signal = f"with the signal {name} at a strength of {inject:g}" if inject else "without a signal"
    note, points = f"The data were replaced by the nominal expectation {signal}.", []
    for point in given.points:
        model = point.model
        parts = np.split(counts, np.cumsum([len(channel.observed) for channel in model.channels])[:-1])
        channels = tuple(replace(channel, observed=part) for channel, part in zip(model.channels, parts, strict=True))
        parameters = tuple(map(_measured_at_nominal, model.parameters))
        model = replace(model, channels=channels, parameters=parameters, notes=(*model.notes, note))
        points.append(replace(point, model=model))
    return given._replace(points=points)


def _measured_at_nominal(parameter: Parameter) -> Parameter:
    match constraint := parameter.constraint:
        case Gaussian():
            constraint = replace(constraint, centre=parameter.value)
        case LogNormal():
            constraint = replace(constraint, median=parameter.value)
        case Poisson():
            constraint = replace(constraint, count=constraint.scale * parameter.value)
    return replace(parameter, constraint=constraint)

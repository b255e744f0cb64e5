"""Other amounts of signal or luminosity. Each is a method of ``Model``."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING

from ..errors import InputError
from .editing import edit_samples, per_bin_names
from .effects import BinErrors, Effect, Scale, Shape, parameters_of
from .expression import Formula, Operation, substitute
from .parameters import Gaussian, LogNormal, Parameter, Poisson

if TYPE_CHECKING:
    from .structure import Channel, Model, Sample


def _require_positive(factor: float, what: str) -> None:
    if not 0 < factor < math.inf:
        raise InputError(f"the {what} can be scaled only by a positive number, not by {factor:g}")


def scaled_sample(sample: Sample, factor: float) -> Sample:
    """The sample with its yields, templates and errors multiplied."""

    def scaled(effect: Effect) -> Effect:
        if isinstance(effect, Shape):
            return replace(effect, up=effect.up * factor, down=effect.down * factor)
        return replace(effect, errors=effect.errors * factor) if isinstance(effect, BinErrors) else effect

    return replace(sample, yields=sample.yields * factor, effects=tuple(map(scaled, sample.effects)))


def scale_signal(model: Model, factor: float) -> Model:
    """Make a signal strength of 1 mean what ``factor`` meant, in formulas such as interference terms too."""
    _require_positive(factor, "signal")
    poi = model.require_poi()

    def edit(sample: Sample, channel: Channel) -> Sample:
        direct = [effect for effect in sample.effects if poi in parameters_of(effect)]
        if not all(isinstance(effect, Scale) for effect in direct):
            place = f"{model.source}: channel '{channel.name}', sample '{sample.name}'"
            raise InputError(f"{place}: '{poi}' does not multiply the whole sample, so the signal cannot be scaled")
        return scaled_sample(sample, factor ** len(direct)) if direct else sample

    stretched = {poi: Operation("*", (float(factor), poi))}
    formulas = tuple(Formula(formula.name, substitute(formula.expression, stretched)) for formula in model.formulas)
    return replace(model, channels=edit_samples(model.channels, edit), formulas=formulas)


def scale_luminosity(model: Model, factor: float, *, shrink_systematics: bool = False) -> Model:
    """Multiply all yields by ``factor``, and the observed counts too, so that they stay comparable.

    Relative uncertainties stay as they are. With ``shrink_systematics``, each constraint narrows by the square root
    of the factor, as if its own measurement had grown too; those of single bins, from Monte Carlo statistics, do not.
    """
    _require_positive(factor, "luminosity")
    channels = edit_samples(model.channels, lambda sample, _: scaled_sample(sample, factor))
    parameters = model.parameters
    if shrink_systematics:
        per_bin = per_bin_names(channels)
        parameters = tuple(p if p.name in per_bin else _narrowed(p, factor) for p in parameters)
    return replace(
        model, channels=tuple(replace(c, observed=c.observed * factor) for c in channels), parameters=parameters
    )


def _narrowed(parameter: Parameter, factor: float) -> Parameter:
    root = math.sqrt(factor)
    match parameter.constraint:
        case Gaussian(centre, sigma, below):
            return replace(parameter, constraint=Gaussian(centre, sigma / root, below and below / root))
        case LogNormal(median, sigma):
            return replace(parameter, constraint=LogNormal(median, sigma / root))
        case Poisson(count, scale, prior_events):
            return replace(parameter, constraint=Poisson(count * factor, scale * factor, prior_events))
    return parameter

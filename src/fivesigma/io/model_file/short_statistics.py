"""Recognises per-bin parameters that ``errors`` or ``mc_counts`` made, so that they can be written that way again."""

from dataclasses import replace

import numpy as np

from ...arrays import Floats
from ...model import BinErrors, BinFactors, Channel, Effect, Model, Parameter, Poisson, Sample
from ...model.effects import parameters_of
from ...model.names import family
from . import statistics

_ROUNDING = 1e-13


def short_statistics(
    model: Model, channel: Channel, sample: Sample
) -> tuple[dict[str, Floats], float, list[Effect]] | None:
    """The lists to write, the weight and the effects that they stand for, if reading them gives just those back."""
    stem = statistics.family_of(channel.name, sample.name)
    own: list[Effect] = [e for e in sample.effects if any(family(name) == stem for name in parameters_of(e))]
    counts, errors = np.zeros_like(sample.yields), np.zeros_like(sample.yields)
    for effect in own:
        if not isinstance(effect, BinFactors | BinErrors):
            return None
        if isinstance(effect, BinErrors):
            errors += effect.errors
        for index, name in enumerate(effect.parameters):
            constraint = model.parameter[name].constraint if name in model.parameter else None
            counts[index] += constraint.count if isinstance(constraint, Poisson) else 0.0
    if not own:
        return None
    errors = _rounded(np.divide(np.abs(sample.yields), np.sqrt(counts), out=errors, where=counts > 0))
    weight = float(_rounded(np.array([sample.yields.sum() / counts.sum() if counts.any() else errors.max()]))[0])
    if weight > 0 and np.array_equal(counts, counts.round()):
        template = statistics.Template.of_events(counts, weight)
        if _close(template.yields, sample.yields) and _makes(model, stem, template, own):
            return {"mc_counts": counts}, weight, own
    if _makes(model, stem, statistics.Template(sample.yields, errors), own):
        return {"yields": sample.yields, "errors": errors}, 1.0, own
    return None


def _rounded(values: Floats) -> Floats:
    return np.array([float(f"{value:.15g}") for value in values])


def _close(one: Floats | list[float], other: Floats | list[float]) -> bool:
    return bool(np.allclose(one, other, rtol=_ROUNDING, atol=0))


def _makes(model: Model, stem: str, template: statistics.Template, own: list[Effect]) -> bool:
    effects, parameters = statistics.full(stem, template)
    if [(type(e), parameters_of(e)) for e in effects] != [(type(e), parameters_of(e)) for e in own]:
        return False
    for made, found in zip(effects, own, strict=True):
        if made != found and not (
            isinstance(made, BinErrors)
            and isinstance(found, BinErrors)
            and made.parameters == found.parameters
            and _close(made.errors, found.errors)
        ):
            return False
    return all(_same(parameter, model.parameter.get(parameter.name)) for parameter in parameters)


def _same(made: Parameter, found: Parameter | None) -> bool:
    a, b = made.constraint, found and found.constraint
    if isinstance(a, Poisson) and isinstance(b, Poisson) and a.prior_events == b.prior_events:
        near = abs(a.count - b.count) <= _ROUNDING * b.count and abs(a.scale - b.scale) <= _ROUNDING * b.scale
        return near and replace(made, constraint=b) == found
    return made == found

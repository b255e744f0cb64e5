"""Monte Carlo statistics (Barlow-Beeston), spelled out as parameters and effects of single bins."""

import math
from dataclasses import dataclass

import numpy as np

from ...arrays import Floats
from ...model import BinErrors, BinFactors, Effect, Gaussian, Parameter, Poisson

GROUPS = ("mc_stat",)
_POSITIVE, _UNBOUNDED = (0.0, math.inf), (-math.inf, math.inf)


@dataclass(frozen=True, eq=False)
class Template:
    """A sample's yields and their errors, with the unweighted events behind them if there are such."""

    yields: Floats
    errors: Floats
    counts: Floats | None = None

    @classmethod
    def of_events(cls, counts: Floats, weight: float) -> "Template":
        """An empty bin's error is one event's weight."""
        return cls(counts * weight, np.sqrt(np.maximum(counts, 1.0)) * weight, counts)


def family_of(channel: str, sample: str | None = None) -> str:
    """The name that the parameters of a sample's bins, or of a whole channel's, start with."""
    return f"stat.{channel}" if sample is None else f"stat.{channel}.{sample}"


def full(family: str, template: Template) -> tuple[list[Effect], list[Parameter]]:
    """One parameter for each bin of one sample: a Poisson-constrained factor, or an offset where that cannot work."""
    bins = len(template.yields)
    factors: list[str | None] = [None] * bins
    offsets: list[str | None] = [None] * bins
    parameters = []
    for index, (content, error) in enumerate(zip(template.yields.tolist(), template.errors.tolist(), strict=True)):
        if error == 0:
            continue
        name = f"{family}[{index}]"
        if template.counts is not None:
            count, prior_events = float(template.counts[index]), 1 / bins
        else:
            count, prior_events = (content / error) * (content / error), 1.0
        # A gamma prior's mean is y + e^2 / y, which would make many events of a yield that weights nearly cancel.
        scaled = content > (0 if template.counts is not None else error / 2)
        if scaled:
            parameters.append(Parameter(name, 1.0, _POSITIVE, Poisson(count, count, prior_events), groups=GROUPS))
        elif template.counts is not None:
            parameters.append(Parameter(name, 0.0, _POSITIVE, Poisson(0.0, 1.0, prior_events), groups=GROUPS))
        else:
            parameters.append(Parameter(name, 0.0, _UNBOUNDED, Gaussian(), groups=GROUPS))
        (factors if scaled else offsets)[index] = name
    return _effects(factors, offsets, template.errors), parameters


def light(family: str, templates: dict[str, Template]) -> tuple[dict[str, list[Effect]], list[Parameter]]:
    """One Gaussian-constrained parameter for each bin, shared by the samples, whose errors add in quadrature."""
    totals = np.sum([template.yields for template in templates.values()], axis=0)
    errors = np.hypot.reduce([template.errors for template in templates.values()], axis=0)
    factors: list[str | None] = [None] * len(totals)
    offsets: list[str | None] = [None] * len(totals)
    parameters = []
    for index in np.flatnonzero(errors):
        name, total = f"{family}[{index}]", float(totals[index])
        if total > 0:
            parameters.append(
                Parameter(name, 1.0, _POSITIVE, Gaussian(1.0, float(errors[index]) / total), groups=GROUPS)
            )
        else:
            parameters.append(Parameter(name, 0.0, _UNBOUNDED, Gaussian(), groups=GROUPS))
        (factors if total > 0 else offsets)[index] = name
    return {name: _effects(factors, offsets, template.errors) for name, template in templates.items()}, parameters


def _effects(factors: list[str | None], offsets: list[str | None], errors: Floats) -> list[Effect]:
    offsets = [name if error else None for name, error in zip(offsets, errors, strict=True)]
    effects: list[Effect] = [BinFactors(tuple(factors))] if any(factors) else []
    if any(offsets):
        effects.append(BinErrors(tuple(offsets), np.where([name is not None for name in offsets], errors, 0.0)))
    return effects

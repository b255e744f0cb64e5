"""``autoMCStats``: one parameter for a well-filled bin, and one for each process in a sparse bin."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ...arrays import Floats
from ...model import BinErrors, BinFactors, Channel, Gaussian, Parameter, Poisson, Sample, Scale
from .card import Card, Column

_GROUPS = ("autoMCStats",)


def with_bin_errors(
    channel: Channel, errors: Sequence[Floats], card: Card, nominal: Mapping[str, float]
) -> tuple[Channel, list[Parameter]]:
    """The channel with its Monte Carlo errors, one array for each sample, and the parameters that this adds."""
    rule = card.bin_errors[channel.name]
    bins = len(channel.observed)
    total, variance = np.zeros(bins), np.zeros(bins)
    with np.errstate(all="ignore"):
        for sample, error in zip(channel.samples, errors, strict=True):
            if not np.isfinite(error).all():
                raise rule.line.error(
                    f"the histogram of {Column(channel.name, sample.name)} has errors that are not finite"
                )
            if rule.include_signal or sample.name not in card.signals:
                norm = math.prod(nominal[e.parameter] for e in sample.effects if isinstance(e, Scale))
                total += norm * sample.yields
                variance += (norm * error) ** 2
        well_filled = np.floor(total**2 / variance + 0.5) > rule.threshold
    shifts: list[list[str | None]] = [[None] * bins for _ in channel.samples]
    factors: list[list[str | None]] = [[None] * bins for _ in channel.samples]
    parameters: dict[str, Parameter] = {}
    for index in np.flatnonzero(variance > 0).tolist():
        shared = f"prop_bin{channel.name}_bin{index}"
        for sample, error, shift, factor in zip(channel.samples, errors, shifts, factors, strict=True):
            content = sample.yields[index]
            if not error[index] > 0 or (content < 0 and not well_filled[index]):
                continue
            name = shared if well_filled[index] else f"{shared}_{sample.name}"
            events = float(np.floor((content / error[index]) ** 2 + 0.5))
            if not well_filled[index] and content >= 0.999 * error[index] and events <= rule.threshold:
                factor[index] = name
                parameters[name] = Parameter(name, 1.0, (0.0, math.inf), Poisson(events, events), groups=_GROUPS)
            else:
                shift[index] = name
                parameters[name] = Parameter(name, 0.0, (-7.0, 7.0), Gaussian(), groups=_GROUPS)
    samples = map(_extended, channel.samples, errors, shifts, factors)
    return replace(channel, samples=tuple(samples)), list(parameters.values())


def _extended(sample: Sample, errors: Floats, shifts: list[str | None], factors: list[str | None]) -> Sample:
    effects = list(sample.effects)
    if any(factors):
        effects.append(BinFactors(tuple(factors)))
    if any(shifts):
        effects.append(BinErrors(tuple(shifts), errors))
    return replace(sample, effects=tuple(effects))

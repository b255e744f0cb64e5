"""The usual mistakes in a model. None makes it invalid, but each can make an answer wrong."""

import math
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from ..arrays import Floats
from .editing import names_used
from .effects import BinErrors, BinFactors, Rate, Shape
from .freedom import TOO_MANY, undetermined
from .names import counted, listing
from .parameters import Gaussian, Parameter, Poisson
from .rough_yields import rough_yields
from .structure import Channel, Model
from .validation import Place

ADVICE = {
    "impossible bin": "Bins whose total yield is negative, or zero under observed events",
    "empty bin": "Bins without background, where a single event would exclude the null",
    "negative bin": "Negative bins in a background template",
    "few events": "Templates that rest on one or two Monte Carlo events",
    "unconstrained": "Parameters that nothing constrains",
    "unchecked": "Free parameters that were not tested for whether the data determine them",
    "same-sign": "Up and down shifts of the same sign, which displace the null (convert --symmetrise mirrors them)",
    "one-sided": "One-sided shifts, which displace the null (convert --symmetrise mirrors them)",
    "unused": "Parameters without any effect",
    "similar names": "Names that look alike but differ in case, spaces or encoding, and so are not correlated",
    "fractional count": "Observed counts that are not whole numbers",
}
"""The kinds of finding, the gravest first."""

_FEW_EVENTS = 2.5
_NOTICEABLE_SHIFT = 1e-3  # Of the sample's yield in the bin; smaller shifts are rounding.
_NOTICEABLE_SHARE = 0.1  # Of the bin's yield.

Yields: TypeAlias = dict[str, Floats]
"""For each channel, a row of yields for each sample."""


@dataclass(frozen=True)
class Finding:
    """One likely mistake: a key of ``ADVICE``, where it is, and the numbers that show it."""

    kind: str
    place: str
    detail: str


def yields_at(model: Model, strength: float | None = None) -> Yields:
    """The nominal yields, at another signal strength if one is given."""
    values = model.evaluate({model.poi: strength} if model.poi and strength is not None else {})
    return {c.name: np.array([rough_yields(sample, values) for sample in c.samples]) for c in model.channels}


def find_mistakes(model: Model) -> list[Finding]:
    """All findings, the gravest kind first."""
    null, tested = yields_at(model, 0.0), yields_at(model, 1.0)
    findings = [*_shifts(model, tested), *_parameters(model)]
    for channel in model.channels:
        findings += _bins(channel, null[channel.name], tested[channel.name])
        findings += _few_events(model, channel, tested[channel.name])
    return sorted(findings, key=lambda finding: list(ADVICE).index(finding.kind))


def _bins(channel: Channel, null: Floats, tested: Floats) -> Iterator[Finding]:
    totals = zip(channel.observed, null.sum(axis=0), tested.sum(axis=0), strict=True)
    for index, (count, background, total) in enumerate(totals):
        if background > 0 and total >= 0 and count.is_integer():
            continue
        place = str(Place(channel.name, bin=index))
        detail = f"{count:g} observed; {background:.4g} expected without signal and {total:.4g} with it"
        if not (background >= 0 and total >= 0) or (count > 0 and background == total == 0):
            yield Finding("impossible bin", place, detail)
        elif background == 0:
            yield Finding("empty bin", place, detail)
        if not count.is_integer():
            yield Finding("fractional count", place, f"{count:g} observed")
    for row, column in np.argwhere(null < 0).tolist():
        place = str(Place(channel.name, channel.samples[row].name, bin=column))
        yield Finding("negative bin", place, f"yield {null[row, column]:.4g}")


def _shifts(model: Model, yields: Yields) -> Iterator[Finding]:
    """One finding for each systematic and kind, at the bin where it matters most against the Poisson error."""
    found: dict[tuple[str, str], list[tuple[float, Place, str]]] = defaultdict(list)
    for channel in model.channels:
        noise = np.sqrt(np.maximum(yields[channel.name].sum(axis=0), 1.0))
        for sample, scaled in zip(channel.samples, yields[channel.name], strict=True):
            filled = sample.yields != 0
            for effect in sample.effects:
                if isinstance(effect, Rate):
                    up, down = filled * (effect.up - 1.0), filled * (effect.down - 1.0)
                elif isinstance(effect, Shape):
                    up, down = (
                        filled * (side / np.where(filled, sample.yields, 1) - 1) for side in (effect.up, effect.down)
                    )
                else:
                    continue
                same = (up * down > 0) & (np.minimum(np.abs(up), np.abs(down)) > _NOTICEABLE_SHIFT)
                if isinstance(effect, Shape) and effect.morph == "horizontal":
                    same &= _mostly_alike(effect, sample.yields)
                lone = (np.abs(up + down) > _NOTICEABLE_SHIFT) & (up.any() != down.any())
                for kind, bins in (("same-sign", same), ("one-sided", lone)):
                    if bins.any():
                        sizes = np.where(bins, np.abs((up + down) * scaled) / noise, -1)
                        index = int(sizes.argmax())
                        place = Place(channel.name, sample.name, bin=index if isinstance(effect, Shape) else None)
                        shifts = f"up {up[index]:+.1%}, down {down[index]:+.1%}"
                        found[kind, effect.parameter].append((sizes[index], place, shifts))
    worst = {key: max(places, key=lambda entry: entry[0]) for key, places in found.items()}
    for (kind, name), (_, place, shifts) in sorted(worst.items(), key=lambda item: -item[1][0]):
        others = len(found[kind, name]) - 1
        yield Finding(
            kind, f"'{name}' in {place}", shifts + (f", and in {counted(others, 'other place')}" if others else "")
        )


def _mostly_alike(shape: Shape, nominal: Floats) -> bool:
    """A peak that moves either way loses events at its top, so a horizontal morph is judged as a whole."""
    return bool(np.cumsum(shape.up - nominal) @ np.cumsum(shape.down - nominal) > 0)


def _relative_variance(parameter: Parameter | None) -> float:
    if parameter is None or parameter.fixed:
        return 0.0
    if isinstance(parameter.constraint, Poisson):
        return parameter.constraint.count / parameter.constraint.scale**2
    return parameter.constraint.sigma**2 if isinstance(parameter.constraint, Gaussian) else 0.0


def _few_events(model: Model, channel: Channel, yields: Floats) -> Iterator[Finding]:
    """A yield y with error e counts as (y / e)^2 events. Samples that share per-bin parameters are one template."""
    members: dict[str | None, dict[int, None]] = defaultdict(dict)
    for row, sample in enumerate(channel.samples):
        for effect in sample.effects:
            if isinstance(effect, BinFactors | BinErrors):
                for name in effect.parameters:
                    members[name][row] = None
    variances: dict[tuple[int, ...], Floats] = defaultdict(lambda: np.zeros(len(channel.observed)))
    contents = np.array([sample.yields for sample in channel.samples])
    for row, sample in enumerate(channel.samples):
        for effect in sample.effects:
            if isinstance(effect, BinFactors | BinErrors):
                for index, name in enumerate(effect.parameters):
                    parameter = model.parameter.get(name or "")
                    if not (parameter and parameter.constraint):
                        continue
                    rows = list(members[name])
                    if isinstance(effect, BinErrors):
                        variances[tuple(rows)][index] += _relative_variance(parameter) * effect.errors[index] ** 2
                    elif row == rows[0]:
                        variances[tuple(rows)][index] += (
                            _relative_variance(parameter) * contents[rows, index].sum() ** 2
                        )
    for group, variance in variances.items():
        content, scaled = contents[list(group)].sum(axis=0), yields[list(group)].sum(axis=0)
        name = listing((channel.samples[row].name for row in group), 3)
        if variance.any() and (events := content.sum() ** 2 / variance.sum()) < _FEW_EVENTS:
            yield Finding("few events", str(Place(channel.name, name)), _worth(events))
            continue
        matters = scaled > _NOTICEABLE_SHARE * yields.sum(axis=0)
        for index in np.flatnonzero(matters & (content**2 < _FEW_EVENTS * variance)).tolist():
            yield Finding(
                "few events", str(Place(channel.name, name, bin=index)), _worth(content[index] ** 2 / variance[index])
            )


def _worth(events: float) -> str:
    return f"its error is that of {events:.2g} event{'' if math.isclose(events, 1) else 's'}"


def _parameters(model: Model) -> Iterator[Finding]:
    used = names_used(model.channels, model.formulas)
    for names, cause in undetermined(model):
        yield Finding(
            "unchecked" if cause == TOO_MANY else "unconstrained", listing(f"'{name}'" for name in names), cause
        )
    spellings = defaultdict(list)
    for parameter in model.parameters:
        spellings[unicodedata.normalize("NFKC", parameter.name).strip().casefold()].append(f"'{parameter.name}'")
        if parameter.name not in used and (parameter.constraint or parameter.fixed):
            yield Finding("unused", f"'{parameter.name}'", "it changes no sample")
    for names in spellings.values():
        if len(names) > 1:
            yield Finding("similar names", listing(names), "these are separate parameters")

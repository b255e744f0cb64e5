"""A signal between two simulated points, as a method of ``Model``."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from ..arrays import Floats
from ..errors import InputError
from .editing import with_channels
from .effects import Effect, Rate, Shape
from .morphing import axis_of, morph_horizontally
from .scaling import scaled_sample

if TYPE_CHECKING:
    from .structure import Channel, Model, Sample


def interpolate(
    model: Model, other: Model, fraction: float, *, morph: Literal["horizontal", "vertical"] | None = None
) -> Model:
    """The model ``fraction`` of the way from this signal point to another.

    Templates move horizontally in channels that have edges on one axis, and vertically elsewhere, unless ``morph``
    says otherwise. Rate uncertainties are interpolated; the priors and per-bin statistics are the nearer point's.
    """
    if not 0 <= fraction <= 1:
        raise InputError(f"interpolate: the fraction must be from 0 to 1, not {fraction:g}")
    if morph not in (None, "horizontal", "vertical"):
        raise InputError(f"interpolate: the morph is 'horizontal' or 'vertical', not '{morph}'")
    near, far, weight = (model, other, fraction) if fraction <= 0.5 else (other, model, 1 - fraction)
    source = f"between {model.source} and {other.source}"
    partners = {channel.name: channel for channel in far.channels}
    if near.poi != far.poi or partners.keys() != {channel.name for channel in near.channels}:
        raise InputError(f"{source}: the two points need the same channels and signal strength")
    channels = []
    for channel in near.channels:
        partner = partners[channel.name]
        same_edges = len(channel.edges) == len(partner.edges) and all(map(np.array_equal, channel.edges, partner.edges))
        if not (same_edges and np.array_equal(channel.observed, partner.observed)):
            raise InputError(f"{source}: channel '{channel.name}' has other bins or observed counts in each")
        horizontal = morph == "horizontal" or (morph is None and len(channel.edges) == 1)
        mix = _mixer(weight, axis_of(channel, source) if horizontal else None, f"{source}: channel '{channel.name}'")
        samples = (_between(a, b, weight, mix) for a, b in _pairs(near, channel, far, partner))
        channels.append(replace(channel, samples=tuple(samples)))
    parameters = near.parameters + tuple(p for p in far.parameters if p.name not in near.nominal)
    formulas = near.formulas + tuple(f for f in far.formulas if f.name not in near.nominal)
    return with_channels(replace(near, parameters=parameters, formulas=formulas, source=source), channels)


def _mixer(weight: float, edges: Floats | None, place: str) -> Callable[[Floats, Floats], Floats]:
    def mix(near: Floats, far: Floats) -> Floats:
        if edges is None or np.array_equal(near, far):
            return near + weight * (far - near)
        if min(near.min(), far.min()) < 0:
            raise InputError(f"{place} has negative bins, which need morph='vertical'")
        return morph_horizontally(near, far, weight, edges)

    return mix


def _pairs(near: Model, channel: Channel, far: Model, partner: Channel) -> list[tuple[Sample, Sample]]:
    """Samples paired by name; signals, often named after their point, in order; the rest with an empty copy."""
    named = {sample.name: sample for sample in partner.samples}
    paired = [named.pop(sample.name, None) for sample in channel.samples]
    signals = [sample for sample in named.values() if far.is_signal(sample)]
    pairs = []
    for sample, other in zip(channel.samples, paired, strict=True):
        if other is None and signals and near.is_signal(sample):
            other = named.pop(signals.pop(0).name)
        pairs.append((sample, other or scaled_sample(sample, 0.0)))
    return pairs + [(scaled_sample(sample, 0.0), sample) for sample in named.values()]


def _systematics(sample: Sample) -> dict[tuple[type, str, int], Rate | Shape]:
    seen: Counter[tuple[type, str]] = Counter()
    found = {}
    for effect in sample.effects:
        if isinstance(effect, Rate | Shape):
            seen[type(effect), effect.parameter] += 1
            found[type(effect), effect.parameter, seen[type(effect), effect.parameter]] = effect
    return found


def _between(near: Sample, far: Sample, weight: float, mix: Callable[[Floats, Floats], Floats]) -> Sample:
    """A systematic that only one of the samples has counts as no change in the other."""
    effects: list[Effect] = [effect for effect in near.effects if not isinstance(effect, Rate | Shape)]
    ours, theirs = _systematics(near), _systematics(far)
    for key, effect in (theirs | ours).items():
        a, b = ours.get(key), theirs.get(key)
        if isinstance(effect, Rate):
            up, down = (
                (1 - weight) * getattr(a, side, 1.0) + weight * getattr(b, side, 1.0) for side in ("up", "down")
            )
            effects.append(replace(effect, up=up, down=down))
            continue
        if isinstance(b, Shape) and (b.up_at, b.down_at, b.morph) != (effect.up_at, effect.down_at, effect.morph):
            raise InputError(f"sample '{near.name}', shape '{effect.parameter}': the two points morph it differently")
        high, low = (mix(getattr(a, side, near.yields), getattr(b, side, far.yields)) for side in ("up", "down"))
        effects.append(replace(effect, up=high, down=low))
    return replace(near, yields=mix(near.yields, far.yields), effects=tuple(effects))

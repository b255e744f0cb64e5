"""Tidying rate and shape uncertainties, which is never done unasked. Each is a method of ``Model``."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ..arrays import Floats
from ..errors import InputError
from .editing import edit_effects, with_channels
from .effects import EXPONENTIAL_RATES, Effect, Rate, Shape
from .morphing import axis_of, morph_horizontally
from .settings import match

if TYPE_CHECKING:
    from .structure import Channel, Model, Sample


def _edited(
    model: Model, patterns: Sequence[str], edit: Callable[[Rate | Shape, Sample, Channel], Effect | None]
) -> tuple[Channel, ...]:
    chosen = set(match(model, patterns) if patterns else model.nominal) - model.signal_names
    return edit_effects(
        model.channels, lambda e, s, c: edit(e, s, c) if isinstance(e, Rate | Shape) and e.parameter in chosen else e
    )


def symmetrise(model: Model, *patterns: str, method: Literal["larger", "average"] = "larger") -> Model:
    """Make the up and down shifts of these systematics, or of all, mirror each other.

    ``larger`` mirrors the larger shift of each bin, so no uncertainty shrinks. ``average`` takes half the difference
    of up and down, which cancels shifts of the same sign.
    """
    if method not in ("larger", "average"):
        raise InputError(f"symmetrise: the method is 'larger' or 'average', not '{method}'")

    def slope(up: Any, down: Any) -> Any:
        return (up + down) / 2 if method == "average" else np.where(np.abs(down) > np.abs(up), down, up)

    def edit(effect: Rate | Shape, sample: Sample, channel: Channel) -> Effect:
        if isinstance(effect, Rate):
            return _symmetric_rate(effect, slope)
        if effect.morph == "horizontal":
            return _symmetric_move(effect, sample.yields, axis_of(channel, model.source), method)
        return _symmetric_shape(effect, sample.yields, slope)

    return replace(model, channels=_edited(model, patterns, edit))


def _symmetric_rate(rate: Rate, slope: Callable[[Any, Any], Any]) -> Rate:
    if rate.interpolation not in EXPONENTIAL_RATES:
        shift = float(slope(rate.up - 1, 1 - rate.down))
        return replace(rate, up=1 + shift, down=1 - shift)
    # A multiplier of 0 has no logarithm. It is a shift of 100%, as a multiplier of 2 is.
    shift = float(slope(math.log(rate.up or 0.5), -math.log(rate.down or 0.5)))
    return replace(rate, up=math.exp(shift), down=math.exp(-shift))


def _symmetric_shape(shape: Shape, nominal: Floats, slope: Callable[[Any, Any], Any]) -> Shape:
    if shape.morph == "vertical":
        shift = slope((shape.up - nominal) / shape.up_at, (shape.down - nominal) / shape.down_at)
        return replace(shape, up=nominal + shift * shape.up_at, down=nominal + shift * shape.down_at)
    up, down = (
        np.log(np.divide(side, nominal, out=np.ones_like(side), where=(side > 0) & (nominal > 0)))
        for side in (shape.up, shape.down)
    )
    shift = slope(up / shape.up_at, down / shape.down_at)
    return replace(shape, up=nominal * np.exp(shift * shape.up_at), down=nominal * np.exp(shift * shape.down_at))


def _symmetric_move(shape: Shape, nominal: Floats, edges: Floats, method: str) -> Shape:
    """A horizontal morph is mirrored as a whole, by extrapolating it through the nominal template."""
    ratio = shape.up_at / shape.down_at
    mirrored_down = morph_horizontally(nominal, shape.down, ratio, edges)
    if method == "average":
        up = morph_horizontally(shape.up, mirrored_down, 0.5, edges)
    else:
        if np.abs(np.cumsum(shape.up - nominal)).sum() < abs(ratio) * np.abs(np.cumsum(shape.down - nominal)).sum():
            return replace(shape, up=mirrored_down)
        up = shape.up
    return replace(shape, up=up, down=morph_horizontally(nominal, up, 1 / ratio, edges))


def smooth(model: Model, *patterns: str, width: float = 1.0) -> Model:
    """Smooth the shape templates of these systematics, or of all, keeping each template's total.

    The ratio to the nominal template is fitted by a straight line around each bin, weighted by the yields and a
    Gaussian of ``width`` bins. A steady slope thus survives, and bin-to-bin noise does not.
    """
    if not 0 < width < math.inf:
        raise InputError(f"smooth: the width must be a positive number of bins, not {width:g}")

    def edit(effect: Rate | Shape, sample: Sample, channel: Channel) -> Effect:
        if isinstance(effect, Rate):
            return effect
        up, down = (_smoothed(side, sample.yields, channel.shape, width) for side in (effect.up, effect.down))
        return replace(effect, up=up, down=down)

    return replace(model, channels=_edited(model, patterns, edit))


def _smoothed(template: Floats, nominal: Floats, shape: tuple[int, ...], width: float) -> Floats:
    usable = (nominal > 0) & (template >= 0)
    if usable.sum() < 3 or np.array_equal(template, nominal):
        return template
    weights = np.where(usable, nominal, 0.0).reshape(shape)
    ratios = np.divide(template, nominal, out=np.zeros_like(nominal), where=usable).reshape(shape)
    for axis in range(len(shape)):
        rows, row_weights = (np.atleast_2d(np.moveaxis(array, axis, -1)) for array in (ratios, weights))
        for row, row_weight in zip(rows, row_weights, strict=True):
            row[:] = _local_line(row, row_weight, width)
    smoothed = (ratios.clip(min=0) * weights).ravel()
    return np.where(usable, smoothed * (template[usable].sum() / (smoothed.sum() or 1.0)), template)


def _local_line(values: Floats, weights: Floats, width: float) -> Floats:
    reach = min(math.ceil(4 * width), len(values))
    offsets = np.arange(-reach, reach + 1.0)
    kernel = np.exp(-0.5 * (offsets / width) ** 2)

    def moment(of: Floats, power: int) -> Floats:
        return np.correlate(np.pad(of, reach), kernel * offsets**power, "valid")

    w0, w1, w2 = (moment(weights, power) for power in range(3))
    v0, v1 = (moment(weights * values, power) for power in range(2))
    determinant = w0 * w2 - w1**2
    return np.divide(w2 * v0 - w1 * v1, determinant, out=values.copy(), where=determinant > 1e-9 * w0 * w2)


def prune(model: Model, *patterns: str, threshold: float = 0.005) -> Model:
    """Remove rate and shape effects, of these systematics or of all, that change no bin of their sample by the
    fraction ``threshold`` at one sigma. Parameters left without any effect go too.
    """
    if not 0 <= threshold < 1:
        raise InputError(f"prune: the threshold is a fraction from 0 to below 1, not {threshold:g}")

    def edit(effect: Rate | Shape, sample: Sample, _: Channel) -> Effect | None:
        parameter = model.parameter.get(effect.parameter)
        if parameter is None or parameter.constraint is None or parameter.value != 0:
            return effect  # One sigma is not defined, or the effect is part of the nominal yield.
        if isinstance(effect, Rate):
            change, size = np.array(max(abs(effect.up - 1), abs(effect.down - 1))), np.array(1.0)
        else:
            up, down = (effect.up - sample.yields) / effect.up_at, (effect.down - sample.yields) / effect.down_at
            change, size = np.maximum(np.abs(up), np.abs(down)), np.abs(sample.yields)
        sigma = getattr(parameter.constraint, "sigma", 1.0)
        return effect if (sigma * change > threshold * size).any() else None

    return with_channels(model, _edited(model, patterns, edit))

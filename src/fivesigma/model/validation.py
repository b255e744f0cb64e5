"""The rules that every ``Model`` obeys. They are checked whenever one is built."""

from __future__ import annotations

import graphlib
import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from ..arrays import Bools, Floats
from ..errors import InputError
from .effects import BinErrors, BinFactors, Morph, Rate, RateInterpolation, Shape, ShapeInterpolation, parameters_of
from .expression import depth_of, names_in
from .names import suggestion
from .parameters import Gaussian, LogNormal, Parameter, Poisson, Treatment, Uniform, describe

if TYPE_CHECKING:
    from .structure import Channel, Model, Sample

LARGEST = 1e100
"""No number is larger, and no width is smaller than its inverse, so that their squares stay finite."""
MAX_CHAIN_DEPTH = 250
"""How deep operations may nest through formulas that use each other. Each formula counts as a level too."""

_SIZES = "of size 1e-100 to 1e100"
_RATE_INTERPOLATIONS = get_args(RateInterpolation)
_SHAPE_INTERPOLATIONS = get_args(ShapeInterpolation)
_MORPHS = get_args(Morph)


@dataclass(frozen=True)
class Place:
    """A part of a model. ``key`` is the name of that part in a model file, and bins count from 0."""

    channel: str | None = None
    sample: str | None = None
    key: str | None = None
    name: str | None = None
    bin: int | None = None

    def __str__(self) -> str:
        parts = [f"{kind} '{name}'" for kind, name in (("channel", self.channel), ("sample", self.sample)) if name]
        if self.key:
            parts.append(self.key if self.name is None else f"{self.key} '{self.name}'")
        return ", ".join(parts if self.bin is None else [*parts, f"bin {self.bin}"])


class ModelError(InputError):
    """A broken rule, with its place kept apart so that a reader can add the line of its file."""

    def __init__(self, source: str, place: Place, cause: str) -> None:
        super().__init__(source, place, cause)
        self.source, self.place, self.cause = source, place, cause

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.source, str(self.place), self.cause)))


def validate(model: Model) -> None:
    """Raise ``ModelError`` at the first broken rule."""
    _Validator(model).run()


class _Validator:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.known = {item.name for item in model.parameters} | {item.name for item in model.formulas}

    def error(self, place: Place, cause: str, **within: Any) -> ModelError:
        return ModelError(self.model.source, replace(place, **within), cause)

    def run(self) -> None:
        model = self.model
        if not model.channels:
            raise self.error(Place(), "the model has no channels")
        self.distinct((channel.name for channel in model.channels), "channel", Place())
        self.distinct([*(p.name for p in model.parameters), *(f.name for f in model.formulas)], "parameter", Place())
        for channel in model.channels:
            self.channel(channel)
        for parameter in model.parameters:
            if cause := _parameter_fault(parameter, parameter.name == model.poi):
                raise self.error(Place(key="parameter", name=parameter.name), cause)
        if model.poi is not None and model.poi not in model.parameter:
            hint = suggestion(model.poi, model.parameter)
            raise self.error(Place(key="poi"), f"no parameter is named '{model.poi}'{hint}")
        self.formulas()
        self.bin_error_parameters()

    def distinct(self, names: Iterable[str], kind: str, place: Place) -> None:
        for name, count in Counter(names).items():
            if not name:
                raise self.error(place, f"a {kind} has no name")
            if count > 1:
                raise self.error(place, f"{kind} '{name}' appears twice")

    def refuse_bins(self, bad: Bools, values: Floats, place: Place, cause: str) -> None:
        if bad.any():
            index = int(bad.argmax())
            raise self.error(place, f"{values[index]:g} {cause}", bin=index)

    def template(self, values: Floats, bins: int, place: Place, side: str = "") -> None:
        if len(values) != bins:
            raise self.error(place, f"{side}has {len(values)} bins, but the channel has {bins} observed counts")
        self.refuse_bins(~np.isfinite(values), values, place, "is not a finite number")
        self.refuse_bins(np.abs(values) > LARGEST, values, place, f"is beyond the limit of {LARGEST:g}")

    def channel(self, channel: Channel) -> None:
        place, bins = Place(channel.name, key="observed"), len(channel.observed)
        if not bins:
            raise self.error(place, "there are no bins")
        self.template(channel.observed, bins, place)
        self.refuse_bins(channel.observed < 0, channel.observed, place, "is a negative count")
        if channel.edges:
            self.edges(channel, replace(place, key="edges"))
        if not channel.samples:
            raise self.error(Place(channel.name), "there are no samples")
        self.distinct((sample.name for sample in channel.samples), "sample", Place(channel.name))
        for sample in channel.samples:
            self.sample(sample, bins, Place(channel.name, sample.name))

    def edges(self, channel: Channel, place: Place) -> None:
        if len(channel.edges) > 2:
            raise self.error(place, f"a histogram has one or two axes, not {len(channel.edges)}")
        if not all(map(is_axis, channel.edges)):
            raise self.error(place, "an axis needs two or more finite edges, each above the last")
        if math.prod(channel.shape) != len(channel.observed):
            size = " x ".join(map(str, channel.shape))
            raise self.error(place, f"they make {size} bins, but there are {len(channel.observed)} observed counts")

    def sample(self, sample: Sample, bins: int, place: Place) -> None:
        self.template(sample.yields, bins, replace(place, key="yields"))
        shapes = []
        for effect in sample.effects:
            if isinstance(effect, Rate):
                key = "rate"
                if cause := _rate_fault(effect):
                    raise self.error(place, cause, key=key, name=effect.parameter)
            elif isinstance(effect, Shape):
                key = "shape"
                shapes.append(effect)
            elif isinstance(effect, BinFactors | BinErrors):
                key = "bin_factors" if isinstance(effect, BinFactors) else "bin_errors"
                self.per_bin(effect, bins, replace(place, key=key))
            else:
                key = "scale"
            for name in parameters_of(effect):
                if name not in self.known:
                    raise self.error(place, self.unknown(name), key=key)
        if shapes:
            self.shapes(sample, shapes, bins, place)

    def unknown(self, name: str) -> str:
        return f"no parameter or formula is named '{name}'{suggestion(name, sorted(self.known))}"

    def per_bin(self, effect: BinFactors | BinErrors, bins: int, place: Place) -> None:
        if len(effect.parameters) != bins:
            raise self.error(place, f"there are {len(effect.parameters)} parameters for {bins} bins")
        if isinstance(effect, BinErrors):
            self.template(effect.errors, bins, place)
            self.refuse_bins(effect.errors < 0, effect.errors, place, "is a negative error")

    def shapes(self, sample: Sample, shapes: list[Shape], bins: int, place: Place) -> None:
        # Published samples have hundreds of small templates: test all at once, and singly only to find a fault.
        sides = [side for shape in shapes for side in (shape.up, shape.down)]
        sound = set(map(len, sides)) == {bins} and np.abs(np.concatenate(sides)).max() <= LARGEST
        for shape in shapes:
            if cause := _shape_fault(shape):
                raise self.error(place, cause, key="shape", name=shape.parameter)
            if (shape.morph == "logarithmic") != (shapes[0].morph == "logarithmic"):
                cause = "a sample cannot have both logarithmic and other morphs"
                raise self.error(place, cause, key="shape", name=shape.parameter)
            if sound and shape.morph != "horizontal":
                continue
            where = replace(place, key="shape", name=shape.parameter)
            for side, values in (("the yields", sample.yields), ("up", shape.up), ("down", shape.down)):
                self.template(values, bins, where, f"{side} ")
                if shape.morph == "horizontal":
                    cause = f"in {side} is negative, which only a vertical morph can handle"
                    self.refuse_bins(values < 0, values, where, cause)

    def formulas(self) -> None:
        uses = {formula.name: list(names_in(formula.expression)) for formula in self.model.formulas}
        for formula, names in uses.items():
            for name in names:
                if name not in self.known:
                    raise self.error(Place(key="formula", name=formula), self.unknown(name))
        try:
            order = [name for name in graphlib.TopologicalSorter(uses).static_order() if name in uses]
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
            raise self.error(Place(key="formula", name=cycle[0]), f"it needs itself: {' -> '.join(cycle)}") from None
        expressions, depths = {formula.name: formula.expression for formula in self.model.formulas}, dict[str, int]()
        for name in order:
            depths[name] = 1 + depth_of(expressions[name], depths)
            if depths[name] > MAX_CHAIN_DEPTH:
                cause = f"with the formulas that it uses, it is nested more than {MAX_CHAIN_DEPTH} deep"
                raise self.error(Place(key="formula", name=name), cause)
        for name in order:
            if not abs(value := self.model.nominal[name]) <= LARGEST:
                raise self.error(Place(key="formula", name=name), f"it is {value:g} at the parameters' nominal values")

    def bin_error_parameters(self) -> None:
        """Each has a Gaussian or Poisson constraint, and acts on one bin only."""
        effects = [(c, s, effect) for c in self.model.channels for s in c.samples for effect in s.effects]
        homes = {
            name: (channel.name, sample.name, index)
            for channel, sample, effect in effects
            if isinstance(effect, BinErrors)
            for index, name in enumerate(effect.parameters)
            if name is not None
        }
        if not homes:
            return
        shared = {name for formula in self.model.formulas for name in names_in(formula.expression)}
        for channel, _, effect in effects:
            if not isinstance(effect, BinFactors | BinErrors):
                shared.add(effect.parameter)
                continue
            for index, name in enumerate(effect.parameters):
                if name in homes and homes[name][::2] != (channel.name, index):
                    shared.add(name)
        for name, (channel_name, sample_name, index) in homes.items():
            parameter = self.model.parameter.get(name)
            if name in shared or not (parameter and isinstance(parameter.constraint, Gaussian | Poisson)):
                cause = f"'{name}' must have a Gaussian or gamma prior, and act on nothing but this bin"
                raise self.error(Place(channel_name, sample_name, "bin_errors", bin=index), cause)


def is_axis(edges: Floats) -> bool:
    """Whether there are two or more edges, each above the last."""
    return bool(len(edges) > 1 and np.abs(edges).max() <= LARGEST and (np.diff(edges) > 0).all())


def _is_width(value: float) -> bool:
    return 1 / LARGEST <= value <= LARGEST


def _rate_fault(rate: Rate) -> str | None:
    if not (0 <= rate.up <= LARGEST and 0 <= rate.down <= LARGEST):
        return f"it multiplies the yield by {rate.up:g} (up) and {rate.down:g} (down); each must be from 0 to 1e100"
    if rate.interpolation not in _RATE_INTERPOLATIONS:
        return f"unknown interpolation '{rate.interpolation}'{suggestion(rate.interpolation, _RATE_INTERPOLATIONS)}"
    return None


def _shape_fault(shape: Shape) -> str | None:
    if not (_is_width(shape.up_at) and _is_width(-shape.down_at)):
        return f"up_at ({shape.up_at:g}) must be positive and down_at ({shape.down_at:g}) negative, {_SIZES}"
    if shape.smoothing is not None and not _is_width(shape.smoothing):
        return f"the smoothing ({shape.smoothing:g}) must be positive, {_SIZES}"
    if shape.morph not in _MORPHS:
        return f"unknown morph '{shape.morph}'{suggestion(shape.morph, _MORPHS)}"
    if shape.interpolation not in _SHAPE_INTERPOLATIONS:
        return f"unknown interpolation '{shape.interpolation}'{suggestion(shape.interpolation, _SHAPE_INTERPOLATIONS)}"
    return None


def _parameter_fault(parameter: Parameter, is_poi: bool) -> str | None:
    value, (low, high) = parameter.value, parameter.bounds
    if not low <= high:
        return f"the bounds [{low:g}, {high:g}] are not a range from low to high"
    if cause := _constraint_fault(parameter):
        return cause
    if not abs(value) <= LARGEST:
        return f"the value {value:g} is not a finite number of size up to {LARGEST:g}"
    if not (is_poi or low <= value <= high):
        return f"the value {value:g} is outside the bounds [{low:g}, {high:g}]"
    if parameter.treatment is not None and parameter.treatment not in get_args(Treatment):
        return f"unknown treatment '{parameter.treatment}'{suggestion(parameter.treatment, get_args(Treatment))}"
    return None


def _constraint_fault(parameter: Parameter) -> str | None:
    match parameter.constraint:
        case Gaussian(centre, sigma, below):
            if not (abs(centre) <= LARGEST and _is_width(sigma) and (below is None or _is_width(below))):
                return f"a Gaussian needs a finite centre and positive widths {_SIZES}; it is {describe(parameter)}"
        case LogNormal(median, sigma):
            if not (_is_width(median) and _is_width(sigma) and parameter.value > 0):
                return f"a log-normal needs a positive median ({median:g}), sigma ({sigma:g}) and value, {_SIZES}"
        case Poisson(count, scale, prior_events):
            if not (0 <= count <= LARGEST and _is_width(scale) and parameter.value >= 0):
                return f"a gamma needs a positive scale ({scale:g}) {_SIZES}, and a count ({count:g}) and value from 0"
            if not (0 <= prior_events <= LARGEST and count + prior_events > 0):
                return f"prior_events ({prior_events:g}) cannot be negative, nor zero if the count is"
        case Uniform():
            if not 0 < parameter.bounds[1] - parameter.bounds[0] < math.inf:
                return "a uniform prior needs two different, finite bounds; without them choose flat"
    return None

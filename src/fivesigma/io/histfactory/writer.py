"""A ``Model`` as a workspace, if a workspace can hold the same likelihood."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...arrays import Floats
from ...errors import InputError
from ...model import BinErrors, BinFactors, Channel, Gaussian, Model, Parameter, Poisson, Rate, Sample, Scale, Shape
from ...model.effects import EXPONENTIAL_RATES
from ...model.names import family, listing
from ...model.parameters import describe
from .parameter_sets import default_settings
from .reader import VERSION

_FAR = {"alpha": 10.0, "normfactor": 1000.0}
"""What stands for a missing bound, which JSON cannot say. For other kinds it is 10."""

_MAX_SYMMETRIC_RATE = 3.0
"""Up to here, code 4's polynomial is within 1e-4 of a plain exponential."""


def workspace_document(model: Model) -> tuple[dict[str, Any], list[str]]:
    """The workspace, and notes on what it leaves out that is no part of the likelihood."""
    writer = _Writer(model)
    document = writer.document()
    if writer.obstacles:
        lines = "; ".join(f"{what} ({listing(places, 3)})" for what, places in writer.obstacles.items())
        raise InputError(f"{model.source}: HistFactory JSON cannot express: {lines}. A model file (.yaml) can")
    return document, [f"{what}: {listing(places, 3)}" for what, places in writer.remarks.items()]


@dataclass
class _Block:
    """The parameters of the bins of one channel, and the modifiers through which samples share them."""

    name: str
    type: str
    parameters: list[Parameter | None]
    channel: str
    uses: list[tuple[Floats, dict[str, Any]]] = field(default_factory=list)


class _Writer:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.obstacles: dict[str, dict[str, None]] = defaultdict(dict)
        self.remarks: dict[str, dict[str, None]] = defaultdict(dict)
        self.kinds: dict[str, str] = {}
        self.blocks: dict[tuple[str | None, ...], _Block] = {}
        self.taken = set(model.nominal)

    def refuse(self, what: str, place: str) -> None:
        self.obstacles[what][place] = None

    def remark(self, what: str, place: str) -> None:
        self.remarks[what][place] = None

    def document(self) -> dict[str, Any]:
        model = self.model
        channels = [{"name": c.name, "samples": [self.sample(c, s) for s in c.samples]} for c in model.channels]
        settings = [
            self.settings(name, kind, [model.parameter[name]], np.zeros((2, 1)))
            for name, kind in self.kinds.items()
            if kind in ("alpha", "normfactor", "lumi")
        ]
        settings += map(self.block_settings, self.blocks.values())
        if model.poi is not None and self.kinds.get(model.poi) not in ("alpha", "normfactor", "lumi"):
            self.refuse("a signal strength that multiplies no whole sample", model.poi)
        for channel in model.channels:
            if channel.edges:
                self.remark("bin edges are left out", channel.name)
        for p in model.parameters:
            if p.name not in self.kinds:
                self.remark("parameters without effect are left out", p.name)
            elif p.treatment or p.groups or getattr(p.constraint, "prior_events", 1) != 1:
                self.remark("treatments, groups and prior_events are left out", family(p.name))
        config = {"poi": model.poi or "", "parameters": [setting for setting in settings if len(setting) > 1]}
        return {
            "channels": channels,
            "observations": [{"name": c.name, "data": c.observed.tolist()} for c in model.channels],
            "measurements": [{"name": "measurement", "config": config}],
            "version": VERSION,
        }

    def sample(self, channel: Channel, sample: Sample) -> dict[str, Any]:
        place = f"{channel.name}/{sample.name}"
        shapes = [effect for effect in sample.effects if isinstance(effect, Shape)]
        if sample.floor and not (sample.yields + sum(self.largest_fall(s, sample.yields) for s in shapes) >= 0).all():
            self.refuse("templates that stop at zero", place)
        totals = [side.sum() for shape in shapes for side in (shape.up, shape.down)]
        if sample.normalise and not np.allclose(totals, sample.yields.sum(), rtol=1e-12, atol=0):
            self.refuse("templates that are renormalised after morphing", place)
        modifiers: dict[tuple[str, str], dict[str, Any]] = {}
        for effect in sample.effects:
            if isinstance(effect, BinErrors):
                self.refuse("errors that add to a bin, such as those of an empty one", place)
                continue
            if isinstance(effect, BinFactors):
                modifier = self.per_bin(effect, channel, sample, place) if any(effect.parameters) else None
            else:
                modifier = self.scalar(effect, sample, f"{effect.parameter} in {place}")
            if modifier and modifiers.setdefault((modifier["name"], modifier["type"]), modifier) is not modifier:
                self.refuse("one parameter acting twice in one way on a sample", f"{modifier['name']} in {place}")
        return {"name": sample.name, "data": sample.yields.tolist(), "modifiers": list(modifiers.values())}

    def largest_fall(self, shape: Shape, nominal: Floats) -> Floats:
        """A bound on how far the shape can lower each bin within its parameter's range, which may have no end."""
        parameter = self.model.parameter.get(shape.parameter)
        low, high = np.clip(parameter.bounds if parameter else (-math.inf, math.inf), -1e100, 1e100)
        up, down = (shape.up - nominal) / shape.up_at, (shape.down - nominal) / shape.down_at
        return np.min([high * up, low * down, -np.abs(up), -np.abs(down)], axis=0)

    def claim(self, name: str, kind: str) -> Parameter | None:
        """The parameter, unless it is a formula."""
        if name not in self.model.parameter:
            self.refuse("formulas", name)
        elif self.kinds.setdefault(name, kind) != kind:
            self.refuse("one parameter behind modifiers of different kinds", name)
        return self.model.parameter.get(name)

    def scalar(self, effect: Scale | Rate | Shape, sample: Sample, place: str) -> dict[str, Any]:
        name = effect.parameter
        if isinstance(effect, Scale):
            kind = (
                "lumi"
                if name == "lumi" and getattr(self.model.parameter.get(name), "constraint", None)
                else "normfactor"
            )
            self.claim(name, kind)
            return {"name": name, "type": kind, "data": None}
        self.claim(name, "alpha")
        if isinstance(effect, Shape):
            return {"name": name, "type": "histosys", "data": self.templates(effect, sample.yields, place)}
        if effect.interpolation != "exponential":
            symmetric = math.isclose(effect.up * effect.down, 1, rel_tol=1e-12)
            if (
                symmetric
                and effect.interpolation in EXPONENTIAL_RATES
                and max(effect.up, effect.down) <= _MAX_SYMMETRIC_RATE
            ):
                self.remark("symmetric rates now use code 4, which is within 1e-4 of their exponential", name)
            else:
                self.refuse(f"the {effect.interpolation} interpolation of a rate", place)
        return {"name": name, "type": "normsys", "data": {"hi": effect.up, "lo": effect.down}}

    def templates(self, shape: Shape, nominal: Floats, place: str) -> dict[str, Any]:
        up, down = shape.up, shape.down
        if shape.morph != "vertical":
            self.refuse(f"{shape.morph} morphing", place)
        elif (shape.interpolation, shape.up_at, shape.down_at, shape.smoothing or 1) != ("code4p", 1, -1, 1):
            slope = (up - nominal) / shape.up_at
            if not np.allclose(nominal + slope * shape.down_at, down, rtol=1e-12, atol=1e-12 * np.abs(nominal).max()):
                self.refuse("asymmetric shapes other than code4p at one sigma", place)
            up, down = nominal + slope, nominal - slope
        return {"hi_data": up.tolist(), "lo_data": down.tolist()}

    def per_bin(self, effect: BinFactors, channel: Channel, sample: Sample, place: str) -> dict[str, Any]:
        names = effect.parameters
        if names not in self.blocks:
            label = f"block {len(self.blocks)}"
            parameters = [self.claim(n, f"{label}, bin {i}") if n else None for i, n in enumerate(names)]
            constraint = next((p.constraint for p in parameters if p and p.constraint), None)
            type_ = "shapesys" if isinstance(constraint, Poisson) else "staterror" if constraint else "shapefactor"
            self.blocks[names] = _Block(self.block_name(names, channel.name), type_, parameters, channel.name)
        block = self.blocks[names]
        if block.uses and block.type == "shapesys":
            self.refuse("Poisson-constrained bins shared between samples", place)
        if block.type == "staterror" and block.channel != channel.name:
            self.refuse("constrained bins shared between channels", place)
        block.uses.append((sample.yields, {"name": block.name, "type": block.type, "data": None}))
        return block.uses[-1][1]

    def block_name(self, names: tuple[str | None, ...], channel: str) -> str:
        name = family(next(filter(None, names)))
        if name in self.taken or any(own not in (None, f"{name}[{index}]") for index, own in enumerate(names)):
            name += f"_{channel}"
            while name in self.taken:
                name += "_"
            self.remark("per-bin parameters are renamed to", name)
        self.taken.add(name)
        return name

    def block_settings(self, block: _Block) -> dict[str, Any]:
        """Give the block's modifiers the errors that imply its constraints. A zero error fixes a bin."""
        yields = np.array([values for values, _ in block.uses]) if block.type != "shapefactor" else None
        if yields is None:
            return self.settings(block.name, block.type, block.parameters, np.zeros((2, len(block.parameters))))
        widths = np.array([_relative_error(parameter) for parameter in block.parameters])
        shares = np.abs(yields) / np.where(yields.any(axis=0), np.hypot.reduce(np.abs(yields), axis=0), 1.0)
        errors = shares * widths * np.abs(yields.sum(axis=0))
        for (_, modifier), own in zip(block.uses, errors, strict=True):
            modifier["data"] = own.tolist()
        return self.settings(block.name, block.type, block.parameters, np.array([yields, errors**2]).sum(axis=1))

    def settings(self, name: str, kind: str, parameters: list[Parameter | None], sums: Floats) -> dict[str, Any]:
        """What the measurement must say, beyond the defaults. A bin without a parameter gets one fixed at 1."""
        defaults = default_settings(kind, *sums)
        wanted = {key: list(values or [None]) for key, values in defaults.items()}
        for index, parameter in enumerate(parameters):
            for key, value in (self.entries(parameter, kind) if parameter else {"fixed": True}).items():
                wanted[key][index] = value
        changed: dict[str, Any] = {
            key: values
            for key, values in wanted.items()
            if defaults[key] is None or not np.allclose(values, defaults[key], rtol=1e-13, atol=0)
        }
        if "fixed" in changed:
            if len(set(changed["fixed"])) > 1:
                self.refuse("per-bin parameters of which only some are fixed", name)
            changed["fixed"] = changed["fixed"][0]
        return {"name": name, **changed}

    def entries(self, parameter: Parameter, kind: str) -> dict[str, Any]:
        far = _FAR.get(kind, 10.0) + 2 * abs(parameter.value - (kind != "alpha"))
        low, high = (bound if math.isfinite(bound) else math.copysign(far, bound) for bound in parameter.bounds)
        if (low, high) != tuple(parameter.bounds):
            self.remark("missing bounds are written as wide finite ones", family(parameter.name))
        bounds = [min(low, high, parameter.value), max(low, high, parameter.value)]
        entries = {"inits": parameter.value, "bounds": bounds, "fixed": bool(parameter.fixed)}
        match kind, parameter.constraint:
            case "normfactor" | "shapefactor", None:
                return entries
            case "alpha", Gaussian(centre, 1.0, None):
                return entries | {"auxdata": centre}
            case "lumi" | "staterror", Gaussian(centre, sigma, None):
                return entries | {"auxdata": centre, "sigmas": sigma}
            case "shapesys", Poisson(count, scale):
                return entries | {"auxdata": count, "factors": scale}
        if not parameter.fixed:
            self.refuse(
                f"this prior on {'a rate or shape' if kind == 'alpha' else 'a factor'}",
                f"{parameter.name}: {describe(parameter)}",
            )
        self.remark("fixed parameters have HistFactory's constraint, a constant, for their own", parameter.name)
        return entries | ({"auxdata": parameter.value, "sigmas": 1.0} if kind == "lumi" else {})


def _relative_error(parameter: Parameter | None) -> float:
    if parameter is None or parameter.fixed:
        return 0.0
    constraint = parameter.constraint
    return constraint.scale**-0.5 if isinstance(constraint, Poisson) else getattr(constraint, "sigma", 0.0)

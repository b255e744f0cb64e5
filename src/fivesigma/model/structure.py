"""Samples, channels and the model. Bins are flat arrays, with the last axis fastest."""

import graphlib
from dataclasses import dataclass, field
from functools import cached_property

from ..arrays import Floats
from ..errors import InputError
from . import frozen, interpolation, scaling, selection, settings, systematics
from .effects import Effect, parameters_of
from .expression import Formula, evaluate, names_in
from .parameters import Parameter
from .validation import validate


@dataclass(frozen=True, slots=True, eq=False)
class Sample:
    """One process in one channel.

    With ``floor``, morphed bins stop at zero. With ``normalise``, the morphed template is then scaled back to the
    total of ``yields``.
    """

    name: str
    yields: Floats
    effects: tuple[Effect, ...] = ()
    floor: bool = False
    normalise: bool = False

    def __post_init__(self) -> None:
        frozen.freeze(self, "yields", tuples=("effects",))


@dataclass(frozen=True, slots=True, eq=False)
class Channel:
    """One histogram of observed counts and the samples that predict it.

    ``edges`` holds one array for each of one or two axes; without any, bins have unit width.
    """

    name: str
    observed: Floats
    samples: tuple[Sample, ...]
    edges: tuple[Floats, ...] = ()

    def __post_init__(self) -> None:
        frozen.freeze(self, "observed", tuples=("samples",))
        object.__setattr__(self, "edges", tuple(map(frozen.read_only, self.edges)))

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of bins along each axis."""
        return tuple(len(axis) - 1 for axis in self.edges) or (len(self.observed),)


@dataclass(frozen=True, eq=False)
class Model:
    """A binned likelihood with its data.

    ``poi`` names the signal strength under test, whose own bounds are not used. ``source`` says where the model came
    from, for messages, and ``notes`` what its reader noticed. A model that breaks a rule raises ``InputError``.
    Its methods return new models.
    """

    channels: tuple[Channel, ...] = field(repr=False)
    parameters: tuple[Parameter, ...] = field(repr=False)
    formulas: tuple[Formula, ...] = field(default=(), repr=False)
    poi: str | None = "mu"
    source: str = "model"
    notes: tuple[str, ...] = field(default=(), repr=False)

    match = settings.match
    fix = settings.fix
    with_poi = settings.with_poi
    with_observed = settings.with_observed
    rename = settings.rename
    pick_channels = selection.pick_channels
    drop_channels = selection.drop_channels
    drop_samples = selection.drop_samples
    pick_nuisances = selection.pick_nuisances
    drop_nuisances = selection.drop_nuisances
    symmetrise = systematics.symmetrise
    smooth = systematics.smooth
    prune = systematics.prune
    scale_signal = scaling.scale_signal
    scale_luminosity = scaling.scale_luminosity
    interpolate = interpolation.interpolate

    def __post_init__(self) -> None:
        frozen.freeze(self, tuples=("channels", "parameters", "formulas", "notes"))
        validate(self)

    @cached_property
    def digest(self) -> str:
        """A fingerprint of the content and its order, whatever file it came from."""
        return frozen.digest((self.channels, self.parameters, self.formulas, self.poi))

    @cached_property
    def nominal(self) -> dict[str, float]:
        """The nominal value of every parameter and formula."""
        return self.evaluate({})

    def evaluate(self, changes: dict[str, float]) -> dict[str, float]:
        """The value of every parameter and formula, with some parameters away from their nominal values."""
        values = {parameter.name: float(parameter.value) for parameter in self.parameters} | changes
        expressions = {formula.name: formula.expression for formula in self.formulas}
        needs = {name: names_in(expression) for name, expression in expressions.items()}
        for name in graphlib.TopologicalSorter(needs).static_order():
            if name in expressions:
                values[name] = evaluate(expressions[name], values)
        return values

    @cached_property
    def parameter(self) -> dict[str, Parameter]:
        """The parameters by name."""
        return {parameter.name: parameter for parameter in self.parameters}

    def require_poi(self) -> str:
        """The name of the signal strength, for calculations that cannot do without one."""
        if self.poi is None:
            reasons = "".join(f" ({note})" for note in self.notes if "signal" in note)
            raise InputError(f"{self.source}: there is no signal to test; add one, or name it with --poi{reasons}")
        return self.poi

    @cached_property
    def signal_names(self) -> frozenset[str]:
        """The signal strength and the formulas that depend on it."""
        names = {self.poi} if self.poi else set()
        while more := {f.name for f in self.formulas if names.intersection(names_in(f.expression))} - names:
            names |= more
        return frozenset(names)

    def is_signal(self, sample: Sample) -> bool:
        """Whether the sample depends on the signal strength."""
        return any(self.signal_names.intersection(parameters_of(effect)) for effect in sample.effects)

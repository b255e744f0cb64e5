"""Samples, channels and the model. Bins are flat arrays, with the last axis fastest."""

from dataclasses import dataclass, field
from functools import cached_property

from ..arrays import Floats
from ..errors import InputError
from . import settings
from .effects import Effect, parameters_of
from .expression import Formula, names_in
from .parameters import Parameter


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


@dataclass(frozen=True, slots=True, eq=False)
class Channel:
    """One histogram of observed counts and the samples that predict it.

    ``edges`` holds one array for each of one or two axes; without any, bins have unit width.
    """

    name: str
    observed: Floats
    samples: tuple[Sample, ...]
    edges: tuple[Floats, ...] = ()


@dataclass(frozen=True, eq=False)
class Model:
    """A binned likelihood with its data.

    ``poi`` names the signal strength under test, whose own bounds are not used. ``source`` says where the model came
    from, for messages, and ``notes`` what its reader noticed.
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

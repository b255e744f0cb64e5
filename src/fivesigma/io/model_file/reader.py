"""A model file's entries as a ``Model``."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...model import BinErrors, BinFactors, Channel, Effect, Formula, Model, Parameter, Rate, Sample, Scale, Shape
from ...model.editing import all_effects
from ...model.expression import names_in
from ...model.names import family, suggestion
from ...model.parser import parse_formula
from . import statistics
from .contents import Binning, Contents
from .faults import Fault, KeyPath, at, located
from .gamma_rates import gamma_rates
from .priors import Role, make_parameter, multipliers
from .schema import BinFactorsEntry, ChannelEntry, ModelEntry, NuisanceEntry, SampleEntry

_UNDECLARED = NuisanceEntry.model_validate({})


def read_model_file(document: Any, source: str, text: str = "", folder: Path = Path()) -> Model:
    """The model. The document's ``text`` gives lines to messages, and ROOT files are looked for from ``folder``."""
    with located(source, text), np.errstate(all="ignore"):  # What overflows is refused as not finite.
        return _Reader(ModelEntry.model_validate(document, context=folder)).model(source)


def roles(channels: tuple[Channel, ...], poi: str | None) -> dict[str, Role]:
    """How the samples use each name, in the order of first use. A factor anywhere is a factor."""
    found: dict[str, Role] = {}
    for effect in all_effects(channels):
        if isinstance(effect, Scale):
            found[effect.parameter] = "factor"
        elif isinstance(effect, BinFactors):
            found.update(dict.fromkeys(filter(None, effect.parameters), "factor"))
        elif isinstance(effect, Rate | Shape):
            found.setdefault(effect.parameter, "shift")
    return found | {poi: "poi"} if poi else found


class _Reader:
    def __init__(self, entry: ModelEntry) -> None:
        self.entry = entry
        self.gamma_rates = gamma_rates(entry)
        self.formulas: dict[str, Formula] = {}
        self.statistics: list[Parameter] = []
        self.needed: dict[str, KeyPath] = {}  # Names that are not unit Gaussians by default, and where each is used.
        self.per_bin: set[str] = set()

    def model(self, source: str) -> Model:
        for name, text in self.entry.formulas.items():
            if name in self.entry.nuisances:
                raise Fault(("nuisances", name), "it is also a formula, and a formula takes no prior of its own")
            self.add_formula(name, text, ("formulas", name))
        channels = tuple(self.channel(name, channel) for name, channel in self.entry.channels.items())
        poi = self.entry.poi
        exists = poi in self.needed or poi in self.entry.nuisances or poi in roles(channels, None)
        if not exists and "poi" not in self.entry.model_fields_set:
            poi = None
        parameters = self.parameters(roles(channels, poi if exists else None), poi if exists else None)
        return Model(channels, (*parameters, *self.statistics), tuple(self.formulas.values()), poi, source)

    def add_formula(self, name: str, text: str, path: KeyPath) -> None:
        with at(*path):
            self.formulas[name] = Formula(name, parse_formula(text))
        for used in names_in(self.formulas[name].expression):
            self.needed.setdefault(used, path)

    def parameters(self, used: dict[str, Role], poi: str | None) -> Iterator[Parameter]:
        """The signal strength, the declared parameters in their order, and then the unit Gaussians."""
        declared = self.entry.nuisances
        made = {*self.formulas, *(parameter.name for parameter in self.statistics)}
        keys = {name: name for name in ([poi] if poi and poi not in declared else []) + list(declared)}
        for name, path in self.needed.items():
            if name in keys or name in made:
                continue
            if name in self.per_bin and family(name) in declared:
                keys[name] = family(name)
            elif used.get(name) != "shift":
                shown = family(name) if name in self.per_bin else name
                hint = suggestion(shown, [*keys, *self.formulas, *(n for n, role in used.items() if role == "shift")])
                raise Fault(path, f"'{shown}' is not declared under nuisances, as in '{shown}: {{prior: flat}}'{hint}")
        families = {key for name, key in keys.items() if name != key and key not in used and key not in self.needed}
        keys |= {name: name for name in used if name not in keys and name not in made}
        for name, key in keys.items():
            entry = declared.get(key, _UNDECLARED)
            if name in self.gamma_rates:
                entry = self.gamma_rates[name].entry(entry)
            if name not in families:
                with at("nuisances", key):
                    parameter = make_parameter(name, entry, used.get(name, "other"))
                yield parameter

    def channel(self, name: str, entry: ChannelEntry) -> Channel:
        path = ("channels", name)
        contents: list[tuple[KeyPath, Contents]] = [((*path, "observed"), entry.observed)]
        for sample_name, sample in entry.samples.items():
            contents += _contents_of(sample, (*path, "samples", sample_name))
        binning = Binning(entry.edges, [item for _, item in contents])
        for where, item in contents:
            if cause := binning.fault(item):
                raise Fault(where, cause)

        templates = {key: _template(sample, (*path, "samples", key)) for key, sample in entry.samples.items()}
        uncertain = {key: template for key, template in templates.items() if template.errors.any()}
        per_bin: dict[str, list[Effect]] = {}
        if entry.mc_statistics == "light" and uncertain:
            per_bin, parameters = statistics.light(statistics.family_of(name), uncertain)
            self.statistics += parameters
        else:
            for key, template in uncertain.items():
                per_bin[key], parameters = statistics.full(statistics.family_of(name, key), template)
                self.statistics += parameters
        samples = []
        for key, sample in entry.samples.items():
            yields = templates[key].yields
            effects = (*self.effects(sample, yields, (*path, "samples", key)), *per_bin.get(key, ()))
            samples.append(Sample(key, yields, effects, sample.floor, sample.normalise))
        return Channel(name, entry.observed.values, tuple(samples), binning.edges)

    def effects(self, entry: SampleEntry, yields: Any, path: KeyPath) -> Iterator[Effect]:
        if entry.signal:
            if self.entry.poi is None or self.entry.poi in entry.scale:
                cause = "poi is null" if self.entry.poi is None else f"its scale has '{self.entry.poi}' already"
                raise Fault((*path, "signal"), f"the signal strength cannot multiply this sample, since {cause}")
            yield self.scale(self.entry.poi, path)
        for name in entry.scale:
            yield self.scale(name, (*path, "scale"))
        for name, rates in entry.rate.items():
            for rate in rates:
                if name not in self.gamma_rates:
                    with at(*path, "rate", name):
                        up, down = multipliers(rate)
                    yield Rate(name, up, down, rate.interpolation)
                elif formula := self.gamma_rates[name].factor(rate):
                    yield Scale(self.formulas.setdefault(formula.name, formula).name)
                else:
                    yield Scale(name)
        for name, shapes in entry.shape.items():
            for shape in shapes:
                if shape.up is None and shape.down is None:
                    raise Fault((*path, "shape", name), "needs a template for up, for down, or for both")
                high, low = (yields if side is None else side.values * entry.weight for side in (shape.up, shape.down))
                yield Shape(
                    name, high, low, shape.morph, shape.interpolation, shape.up_at, shape.down_at, shape.smoothing
                )
        for factors in entry.bin_factors:
            yield BinFactors(self.bin_parameters(factors, len(yields), (*path, "bin_factors")))
        for errors in entry.bin_errors:
            names = self.bin_parameters(errors, len(yields), (*path, "bin_errors"))
            yield BinErrors(names, errors.errors.values * entry.weight)

    def scale(self, name: str, path: KeyPath) -> Scale:
        """Text that is neither declared nor a plain word is a formula, named by that text."""
        known = name == self.entry.poi or name in self.entry.nuisances or name in self.formulas
        if known or name.isidentifier():
            self.needed.setdefault(name, path)
        else:
            self.add_formula(name, name, path)
        return Scale(name)

    def bin_parameters(self, entry: BinFactorsEntry, bins: int, path: KeyPath) -> tuple[str | None, ...]:
        given = entry.parameters
        names = tuple(f"{given}[{index}]" for index in range(bins)) if isinstance(given, str) else tuple(given)
        for name in filter(None, names):
            self.needed.setdefault(name, path)
            self.per_bin.add(name)
        return names


def _contents_of(sample: SampleEntry, path: KeyPath) -> list[tuple[KeyPath, Contents]]:
    found: list[tuple[KeyPath, Any]] = [((key,), getattr(sample, key)) for key in ("yields", "mc_counts", "errors")]
    for name, shapes in sample.shape.items():
        found += [(("shape", name, side), getattr(shape, side)) for shape in shapes for side in ("up", "down")]
    found += [(("bin_errors", "errors"), entry.errors) for entry in sample.bin_errors]
    return [((*path, *keys), item) for keys, item in found if isinstance(item, Contents)]


def _template(entry: SampleEntry, path: KeyPath) -> statistics.Template:
    """The sample's yields and Monte Carlo errors, which are zero for an exact sample."""
    if entry.mc_counts is not None and entry.yields is None:
        if entry.errors:
            raise Fault((*path, "errors"), "mc_counts have Poisson errors already; for weighted events use yields")
        counts = entry.mc_counts.values
        whole = np.isfinite(counts) & (counts >= 0) & (counts == counts.round())
        _require(whole, counts, (*path, "mc_counts"), "a count of events; for weighted events use yields and errors")
        return statistics.Template.of_events(counts, entry.weight)
    if entry.yields is None or entry.mc_counts is not None:
        raise Fault(path, "needs either yields or mc_counts")
    if isinstance(entry.errors, Contents):
        errors = entry.errors.values
    elif not entry.errors:
        errors = np.zeros_like(entry.yields.values)
    elif entry.yields.variances is None:
        raise Fault((*path, "errors"), "the yields are not a histogram that knows its variances; list the errors")
    else:
        errors = np.copysign(np.sqrt(np.abs(entry.yields.variances)), entry.yields.variances)
    _require(np.isfinite(errors) & (errors >= 0), errors, (*path, "errors"), "a finite error of 0 or more")
    return statistics.Template(entry.yields.values * entry.weight, errors * entry.weight)


def _require(good: Any, values: Any, path: KeyPath, expected: str) -> None:
    if not good.all():
        index = int(good.argmin())
        raise Fault((*path, index), f"bin {index}: {values[index]:g} is not {expected}")

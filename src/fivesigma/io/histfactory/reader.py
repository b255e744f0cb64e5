"""A workspace as a ``Model``. Channels are sorted by name, and per-bin parameters are named ``name[i]``."""

from typing import Any, TypeAlias

import numpy as np

from ...errors import InputError
from ...model import BinFactors, Channel, Model, Sample
from ...model.names import find, suggestion
from ..json_values import by_name, numbers, record, string
from .parameter_sets import ParameterSet
from .samples import ParsedSample, parse_sample

VERSION = "1.0.0"

SampleCache: TypeAlias = dict[tuple[str, str], tuple[Any, ParsedSample]]
"""The latest JSON object of each channel and sample, with what it was parsed to."""


def read_workspace(
    document: Any, source: str, measurement: str | None = None, cache: SampleCache | None = None
) -> Model:
    """The model of the named measurement, or of the first."""
    record(document, source, ("channels", "observations", "measurements"), ("version", "$schema"))
    if document.get("version", VERSION) != VERSION:
        raise InputError(f"{source}: version {document['version']!r} of HistFactory JSON is unknown; {VERSION} is read")
    specs = by_name(document["channels"], source, "channel")
    observations = by_name(document["observations"], source, "observation")
    cache = {} if cache is None else cache
    sets: dict[str, ParameterSet] = {}
    channels = []
    notes = [f"{source}: observation '{name}' belongs to no channel" for name in observations if name not in specs]
    for name in sorted(specs):
        place = f"{source}: channel '{name}'"
        if name not in observations:
            raise InputError(f"{place} has no observation{suggestion(name, observations.keys() - specs.keys())}")
        where = f"{source}: observation '{name}'"
        observed = np.array(numbers(record(observations[name], where, ("name", "data"))["data"], where))
        samples = []
        for sample, spec in by_name(
            record(specs[name], place, ("name", "samples"))["samples"], place, "sample"
        ).items():
            if (name, sample) not in cache or cache[name, sample][0] is not spec:
                cache[name, sample] = spec, parse_sample(spec, len(observed), f"{place}, sample '{sample}'")
            parsed = cache[name, sample][1]
            samples.append(_link(parsed, name, sets, source))
            notes += parsed.notes
        channels.append(Channel(name, observed, tuple(samples)))

    config, place = _measurement(document, source, measurement)
    given = by_name(config.get("parameters", []), place, "parameter")
    parameters = [p for n, s in sets.items() for p in s.parameters(given.get(n, {}), f"{place}, parameter '{n}'")]
    notes += [f"{place} has settings for '{name}', which no sample uses" for name in given if name not in sets]
    poi = string(config["poi"], f"{place}, poi") or None
    if poi and not any(parameter.name == poi for parameter in parameters):
        notes.append(f"{place} tests '{poi}', which no sample uses; a background-only file needs a signal patch")
        poi = None
    return Model(tuple(channels), tuple(parameters), poi=poi, source=source, notes=tuple(notes))


def _link(parsed: ParsedSample, channel: str, sets: dict[str, ParameterSet], source: str) -> Sample:
    """The sample with its per-bin effects. Its parameters are entered in ``sets``."""
    use = f"channel '{channel}', sample '{parsed.name}'"
    for name, kind in parsed.kinds.items():
        if name not in sets:
            sets[name] = ParameterSet(name, kind, use)
        elif sets[name].kind != kind:
            raise InputError(
                f"{source}: {use}: modifier '{name}' is of another kind than in {sets[name].first_use}, "
                "so they cannot be one parameter"
            )
    per_bin = (
        BinFactors(sets[name].add_bins(channel, parsed.yields, errors, f"{source}: {use}"))
        for name, errors in parsed.per_bin.items()
    )
    return Sample(parsed.name, parsed.yields, (*parsed.effects, *per_bin))


def _measurement(document: dict[str, Any], source: str, name: str | None) -> tuple[dict[str, Any], str]:
    measurements = by_name(document["measurements"], source, "measurement")
    if not measurements:
        raise InputError(f"{source}: has no measurement")
    name = next(iter(measurements)) if name is None else name
    place = f"{source}: measurement '{name}'"
    config = record(find(measurements, name, "measurement", source), place, ("name", "config"))["config"]
    return record(config, f"{place}, config", ("poi",), ("parameters",)), place

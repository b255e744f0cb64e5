"""One analysis of an HS3 file as a ``Model``."""

from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np

from ...errors import InputError
from ...model import Model
from ...model.names import suggestion
from ..json_values import by_name, record, string
from .channel import ChannelReader
from .variables import Variables, names_at


def read_hs3(document: dict[str, Any], source: str, measurement: str | None = None) -> Model:
    """The analysis or likelihood named by ``measurement``, or else the first that is not of Asimov data."""
    record(document, source, ("distributions", "data", "likelihoods"), None)
    likelihoods = by_name(document["likelihoods"], source, "likelihood")
    analysis = _analysis(by_name(document.get("analyses", []), source, "analysis"), likelihoods, source, measurement)
    likelihood = _find(likelihoods, analysis.get("likelihood"), "likelihood", source)
    place = f"{source}: likelihood '{likelihood['name']}'"
    variables = Variables(document, analysis, source)
    data = by_name(document["data"], source, "data set")
    distributions, observations = (names_at(likelihood, [key], f"{place}, {key}") for key in ("distributions", "data"))
    if len(distributions) != len(observations):
        raise InputError(f"{place}: has {len(distributions)} distributions but {len(observations)} data sets")
    for name, count in Counter(distributions).items():
        if count > 1:
            raise InputError(f"{place}: distribution '{name}' appears twice")
    with np.errstate(all="ignore"):  # What overflows is refused, with its place, when the model is built.
        readers = [
            ChannelReader(
                _find(variables.distributions, distribution, "distribution", place),
                _find(data, observation, "data set", place),
                variables,
            )
            for distribution, observation in zip(distributions, observations, strict=True)
        ]
        channels = tuple(reader.channel() for reader in readers)
    variables.constraints |= dict.fromkeys(names_at(likelihood, ["aux_distributions"], place))
    parameters, notes = variables.finish(), variables.notes
    poi, *others = names_at(analysis, ("parameters_of_interest", "parameter_of_interest"), source) or [""]
    if others:
        notes.append(f"{source}: '{poi}' is tested, and the other parameters of interest are fitted")
    if poi not in variables.parameters:
        notes.append(
            f"{source}: " + (f"no sample has the signal strength '{poi}'" if poi else "names no signal strength")
        )
        poi = ""
    return Model(
        channels, parameters, tuple(variables.formulas.values()), poi or None, source, tuple(dict.fromkeys(notes))
    )


def _analysis(analyses: dict[str, Any], likelihoods: Collection[str], source: str, name: str | None) -> dict[str, Any]:
    """A likelihood stands for its first analysis, or for one without settings."""
    choices = dict(analyses)
    firsts = {str(analysis.get("likelihood")): analysis for analysis in reversed(analyses.values())}
    for likelihood in likelihoods:
        choices.setdefault(likelihood, firsts.get(likelihood, {"likelihood": likelihood}))
    if not choices:
        raise InputError(f"{source}: has no likelihood")
    if name is None:
        name = min(choices, key=lambda choice: "asimov" in f"{choice} {choices[choice].get('likelihood')}".lower())
    return _find(choices, name, "analysis or likelihood", source)


def _find(entries: dict[str, dict[str, Any]], name: Any, kind: str, place: str) -> dict[str, Any]:
    if string(name, f"{place}, {kind}") not in entries:
        raise InputError(f"{place}: no {kind} is named '{name}'{suggestion(name, entries)}")
    return entries[name]

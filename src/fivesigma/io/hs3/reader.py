"""One analysis of an HS3 file as a ``Model``."""

from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np

from ...errors import InputError
from ...model import Model
from ...model.names import find
from ..json_values import by_name, record, string
from ..root_conventions import first_poi
from .channel import ChannelReader
from .variables import Variables, names_at


def read_hs3(document: dict[str, Any], source: str, measurement: str | None = None) -> Model:
    """The analysis or likelihood named by ``measurement``, or else the first that is not of Asimov data."""
    record(document, source, ("distributions", "data", "likelihoods"), None)
    likelihoods = by_name(document["likelihoods"], source, "likelihood")
    analysis = _analysis(by_name(document.get("analyses", []), source, "analysis"), likelihoods, source, measurement)
    likelihood = find(likelihoods, string(analysis.get("likelihood"), f"{source}, likelihood"), "likelihood", source)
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
                find(variables.distributions, distribution, "distribution", place),
                find(data, observation, "data set", place),
                variables,
            )
            for distribution, observation in zip(distributions, observations, strict=True)
        ]
        channels = tuple(reader.channel() for reader in readers)
    variables.constraints |= dict.fromkeys(names_at(likelihood, ["aux_distributions"], place))
    parameters, notes = variables.finish(), variables.notes
    named = names_at(analysis, ("parameters_of_interest", "parameter_of_interest"), source)
    poi, remarks = first_poi(named, variables.parameters)
    notes += (f"{source}: {remark}" for remark in remarks)
    return Model(channels, parameters, tuple(variables.formulas.values()), poi, source, tuple(dict.fromkeys(notes)))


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
    return find(choices, name, "analysis or likelihood", source)

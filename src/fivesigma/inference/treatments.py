"""The hybrid: nuisances that toys treat apart from the rest, as the model file or the user asks."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import get_args

import numpy as np

from ..arrays import Bools
from ..engine import Likelihood
from ..errors import InputError
from ..model import Model
from ..model.names import listing, suggestion
from ..model.parameters import Treatment
from ..sampling import has_prior

TREATMENTS = get_args(Treatment)
NOT_SEARCHED = (
    "This calculation makes no search for the worst case, so the nuisances marked for one are fitted instead: "
)


def treated(model: Model, treat: Mapping[str, str] | None) -> Model:
    """The model with treatments for the nuisances that names, groups or globs pick. Later entries win."""
    parameters = dict(model.parameter)
    for pattern, treatment in (treat or {}).items():
        if treatment not in TREATMENTS:
            raise InputError(f"treat: unknown treatment {treatment!r} of {pattern}{suggestion(treatment, TREATMENTS)}")
        names = [name for name in model.match(pattern) if name != model.poi and not parameters[name].fixed]
        if not names:
            raise InputError(f"{model.source}: treat: '{pattern}' picks no nuisance, only what is fixed or tested")
        parameters |= {name: replace(parameters[name], treatment=treatment) for name in names}  # type: ignore[arg-type]
    return replace(model, parameters=tuple(parameters.values())) if treat else model


def untreated(model: Model, ensemble: str) -> Model:
    """The model for an ensemble that handles all nuisances alike, with a note if that sets treatments aside."""
    names = [p.name for p in model.parameters if p.treatment and not p.fixed]
    if not names:
        return model
    note = (
        f"The {ensemble} ensemble handles all nuisances alike, so the treatments of {listing(names, 5)} do not apply."
    )
    parameters = tuple(replace(parameter, treatment=None) for parameter in model.parameters)
    return replace(model, parameters=parameters, notes=(*model.notes, note))


def marked(likelihood: Likelihood, *treatments: str) -> Bools:
    """The floating nuisances that have one of these treatments."""
    chosen = [p.treatment in treatments and p.name != likelihood.model.poi for p in likelihood.parameters]
    return np.array(chosen, bool) & likelihood.floating


def drawn_from_priors(likelihood: Likelihood, ensemble: str) -> Bools:
    """The nuisances that the toys of ``plug-in`` or ``prior-predictive`` draw, once treatments have had their say."""
    drawn = marked(likelihood, "prior")
    for p in np.flatnonzero(drawn & ~has_prior(likelihood)):
        raise InputError(
            f"{likelihood.model.source}: {likelihood.names[p]} is free, so it has no prior to be drawn from; "
            "treat it as plug-in, or give it a prior"
        )
    return drawn | (has_prior(likelihood) & ~marked(likelihood, *TREATMENTS) & (ensemble == "prior-predictive"))


def about_treatments(likelihood: Likelihood) -> Iterator[str]:
    """Say which nuisances are treated apart. A search for the worst case replaces the note that none was made."""
    names = {
        kind: listing([likelihood.names[p] for p in np.flatnonzero(marked(likelihood, kind))], 5) for kind in TREATMENTS
    }
    ways = [
        f"{way} {names[kind]}"
        for kind, way in (("plug-in", "plug in"), ("prior", "draw from the prior of"))
        if names[kind]
    ]
    if ways:
        yield f"Whatever the ensemble, toys {' and '.join(ways)}."
    if names["supremum"]:
        yield f"{NOT_SEARCHED}{names['supremum']}."

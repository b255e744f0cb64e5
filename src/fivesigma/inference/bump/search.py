"""From what the user gave to a family of signals, with a place and a weight for each."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...arrays import Bools, Floats
from ...errors import InputError
from ...io.spectrum import Spectrum
from ...model import Model
from ...model.expression import evaluate, names_in
from ...model.names import counted, listing, suggestion
from ...model.parser import parse_formula
from ..analysis import Analysis
from .backgrounds import build_background
from .family import Family
from .linear import Metric
from .points import ModelFamily, Points, background_of, compile_points, signals_of
from .signals import SHAPES
from .spectra import FixedWindows, SpectrumFamily, signal_grid


@dataclass(frozen=True)
class Search:
    """A family, ready to be tested. ``places`` holds the fields of ``Curve`` that say which signal is which."""

    family: Family
    weights: Floats
    places: dict[str, Any]
    background: str
    notes: list[str] = field(default_factory=list)
    edges: Floats | None = None
    unexplained: float = 0.0


def search_spectrum(
    spectrum: Spectrum,
    analyse: Callable[[Model], Analysis],
    side: int,
    span: Any,
    weight: Any,
    *,
    background: Any = None,
    fixed: bool = False,
    energy: float | None = None,
    signal: Any = None,
    width: Any = None,
    locations: Any = None,
) -> Search:
    """The search for a bump in a spectrum."""
    null = build_background(spectrum, background, fixed, energy)
    analysis, notes = analyse(null.model), list(null.notes)
    metric = Metric(analysis.likelihood, analysis.observed.at(0).point)
    signal = "gaussian" if signal is None else signal
    if isinstance(signal, str) and (name := signal.lower().replace("_", "-")) in SHAPES:
        signal = name
    if width is None and isinstance(signal, str) and signal in SHAPES[:-1]:
        notes.append("No width was given, so the signal is one bin wide.")
    grid = signal_grid(spectrum, analysis, metric, signal, width, span, locations)
    weights = grid.spans * _weights(weight, {"x": grid.locations})
    kept = _testable(metric, grid.signals, weights, [f"{x:.5g}" for x in grid.locations], notes)
    countable = isinstance(signal, str) and signal == "window" and not analysis.nuisances.any()
    family = (FixedWindows if countable else SpectrumFamily)(analysis, metric, grid.signals[kept], side)
    places = {"locations": grid.locations[kept], "widths": grid.widths[kept], "rows": tuple(grid.rows[kept].tolist())}
    return Search(
        family, weights[kept] / weights[kept].sum(), places, null.name, notes, spectrum.edges, null.unexplained
    )


def search_points(given: Points, analyse: Callable[[Model], Analysis], side: int, span: Any, weight: Any) -> Search:
    """The search over a family of models. Points with one number each are taken in its order."""
    points, locations = given.points, given.locations
    if locations is None and span is not None:
        raise InputError("range: it needs signals that are told apart by one number, such as a mass")
    variables = {} if locations is None else {"x": locations}
    for index, label in enumerate(given.labels):
        if not any(isinstance(point.values[index], str) for point in points):
            variables[label] = np.array([point.values[index] for point in points], float)
    locations = np.arange(len(points), dtype=float) if locations is None else locations
    weights, order = _weights(weight, variables, len(points)), np.argsort(locations, kind="stable")
    if span is not None and not len(order := order[(locations[order] >= span[0]) & (locations[order] <= span[1])]):
        raise InputError(f"range: no signal lies from {span[0]:g} to {span[1]:g}")
    likelihoods, notes = compile_points([points[k] for k in order]), list[str]()
    analysis = analyse(background_of(likelihoods))
    metric, signals = Metric(analysis.likelihood, analysis.observed.at(0).point), signals_of(analysis, likelihoods)
    kept = _testable(metric, signals, weights[order], [points[k].name for k in order], notes)
    family = ModelFamily(analysis, metric, signals[kept], side, [likelihoods[k] for k in np.flatnonzero(kept)])
    order = order[kept]
    places = {
        "locations": locations[order],
        "names": tuple(points[k].name for k in order),
        "labels": given.labels,
        "values": tuple(points[k].values for k in order),
    }
    return Search(family, weights[order] / weights[order].sum(), places, "the model without its signal", notes)


def _weights(weight: Any, variables: dict[str, Floats], size: int | None = None) -> Floats:
    """The weight at each signal: from a formula in the variables, a function of them, or a list."""
    size = size or len(variables["x"])
    if isinstance(weight, str):
        try:
            formula = parse_formula(weight)
        except InputError as error:
            raise InputError(f"weight: {error}") from None
        for name in set(names_in(formula)) - variables.keys():
            raise InputError(f"weight: the formula cannot use {name!r}{suggestion(name, variables)}")
        weight = [evaluate(formula, {name: column[k] for name, column in variables.items()}) for k in range(size)]
    elif callable(weight):
        weight = weight(variables["x"]) if "x" in variables else weight(*variables.values())
    weights = np.asarray(1.0 if weight is None else weight, float)
    if weights.shape not in ((), (size,)):
        raise InputError(f"weight: expected one for each of the {size} signals, not the shape {weights.shape}")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise InputError("weight: it must be finite and not negative at every signal, and above 0 at one at least")
    return np.broadcast_to(weights, size)


def _testable(metric: Metric, signals: Floats, weights: Floats, names: list[str], notes: list[str]) -> Bools:
    """The signals that have a weight, and that the data could tell from the background."""
    visible = np.isfinite(metric.errors(signals))
    if not (visible & (weights > 0)).any():
        source = metric.likelihood.model.source
        raise InputError(f"{source}: no signal can be told from the background: each is empty, or has its shape")
    if hidden := [names[k] for k in np.flatnonzero(~visible & (weights > 0))]:
        cause = "empty, or shaped like the background"
        notes.append(f"The search leaves out {counted(len(hidden), 'signal')}, {cause}: {listing(hidden, 5)}.")
    return visible & (weights > 0)

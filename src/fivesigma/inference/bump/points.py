"""The family of signals in a patchset, a datacard's masses, or a list of models."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...arrays import Floats
from ...engine import Landscape, Likelihood
from ...errors import InputError
from ...io import SignalPoint, SignalPoints, load
from ...io.spectrum import holds_spectrum
from ...io.text import suffix_of
from ...model import Model
from ..analysis import Analysis
from .family import Family, Member, Observed, Pair, Translation, one_sided
from .linear import Metric

SAME_BACKGROUND = 0.01
"""Backgrounds that differ by less than this many standard deviations of each count are the same."""


class Points(NamedTuple):
    """Signal points, with a name for each of their values."""

    points: Sequence[SignalPoint]
    labels: tuple[str, ...] = ()

    @property
    def locations(self) -> Floats | None:
        """Each point's value, if it has just one and that is a number."""
        values = [point.values for point in self.points]
        numbers = all(len(value) == 1 and not isinstance(value[0], str) for value in values)
        return np.array(values, float)[:, 0] if numbers else None


def mass_points(path: Any, model_at: Callable[[float], Model]) -> Points:
    """A datacard's model at each of its masses."""
    from ...io.datacard import masses

    is_card = suffix_of(path) not in (".json", ".xml", ".yaml", ".yml") and not str(path).lower().startswith("example:")
    if not (found := masses(path) if is_card else ()):
        raise InputError(
            f"{path}: has one signal, so there is nowhere else to look; give --patchset, or a card with $MASS"
        )
    return Points([SignalPoint(f"{mass:g}", (mass,), model_at(mass)) for mass in found], ("mass",))


def find_points(given: Any, patchset: Any = None) -> Points | None:
    """The signal points that ``given`` stands for, or ``None`` if it may be a spectrum."""
    if patchset is not None:
        given = SignalPoints(given, patchset)
    if isinstance(given, Points):
        return given
    if isinstance(given, str | os.PathLike):
        return None if holds_spectrum(given) else mass_points(given, lambda mass: load(given, mass=mass))
    if isinstance(given, SignalPoints):
        return Points(list(given), given.labels)
    given = [given] if isinstance(given, Model) else given
    if isinstance(given, Mapping):
        named = given.items()
    elif isinstance(given, list | tuple) and any(isinstance(item, Model | SignalPoint) for item in given):
        named = enumerate(given)  # type: ignore[assignment]
    else:
        return None
    points = []
    for key, item in named:
        if not isinstance(item, Model | SignalPoint):
            raise InputError(f"signal {key!r}: expected a Model, not a {type(item).__name__}")
        values = key if isinstance(key, tuple) else (key,)
        points.append(item if isinstance(item, SignalPoint) else SignalPoint(", ".join(map(str, values)), values, item))
    if not points:
        raise InputError("there are no signals to test")
    return Points(points)


def compile_points(points: Sequence[SignalPoint]) -> list[Likelihood]:
    """The points' models, once they are known to share their data and their background."""
    likelihoods = [Analysis(point.model).likelihood for point in points]
    first, bins = likelihoods[0], likelihoods[0].n_bins
    layout, background = _channels(first.model), first.yields(first.at_strength(first.nominal, 0))
    for point, other in zip(points, likelihoods, strict=True):
        place = f"{point.model.source}: signal {point.name!r} must share its"
        if _channels(other.model) != layout:
            raise InputError(f"{place} bins with {points[0].name!r}, but has {_channels(other.model)}, not {layout}")
        own = other.yields(other.at_strength(other.nominal, 0))
        for what, mine, theirs in (
            ("data", other.observed[:bins], first.observed[:bins]),
            ("background", own, background),
        ):
            for b in np.flatnonzero(np.abs(mine - theirs) > SAME_BACKGROUND * np.sqrt(np.abs(theirs))).tolist():
                raise InputError(
                    f"{place} {what} with {points[0].name!r}, but has {mine[b]:g}, not {theirs[b]:g}, "
                    f"in {first.bin_name(b)}"
                )
    return likelihoods


def _channels(model: Model) -> list[tuple[str, int]]:
    return [(channel.name, len(channel.observed)) for channel in model.channels]


def with_all_nuisances(model: Model, likelihoods: Sequence[Likelihood]) -> Model:
    """The model with the constrained parameters that only other signals have, so that toys hold their data too."""
    others = {p.name: p for one in likelihoods for p in one.parameters if p.constraint and not p.fixed}
    added = [p for name, p in others.items() if name not in model.parameter and name not in model.nominal]
    return replace(model, parameters=(*model.parameters, *added))


def background_of(likelihoods: Sequence[Likelihood]) -> Model:
    """The model that toys come from: that of the smallest signal, which least changes shared Monte Carlo errors."""
    sizes = [
        np.abs(np.diff(one.yields([one.at_strength(one.nominal, mu) for mu in (0, 1)]), axis=0)).sum()
        for one in likelihoods
    ]
    model = with_all_nuisances(likelihoods[int(np.argmin(sizes))].model, likelihoods)
    off = replace(model.parameter[model.require_poi()], value=0.0, bounds=(0.0, 1.0), constraint=None, fixed=True)
    return replace(model, parameters=tuple(off if p.name == model.poi else p for p in model.parameters), poi=None)


def signals_of(analysis: Analysis, likelihoods: Sequence[Likelihood]) -> Floats:
    """What each signal of unit strength adds to the background's fit."""
    ensemble, rows = analysis.ensemble("plug-in", 0), []
    for likelihood in likelihoods:
        point = Translation(ensemble, likelihood).points(ensemble.point[None])[0]
        rows.append(likelihood.yields(likelihood.at_strength(point, 1)) - likelihood.yields(point))
    return np.array(rows)


class ModelFamily(Family):
    """Each signal has a whole model of its own."""

    own_nulls = True

    def __init__(
        self, analysis: Analysis, metric: Metric, signals: Floats, side: int, likelihoods: Sequence[Likelihood]
    ) -> None:
        super().__init__(analysis, metric, signals, side)
        self.likelihoods, self._yields = likelihoods, np.zeros_like(signals)

    def likelihood(self, k: int) -> Likelihood:
        return self.likelihoods[k]

    def observe(self) -> Observed:
        ensemble, minima = self.analysis.ensemble("plug-in", 0), self.analysis.observed.at(0).minima.points
        found = np.zeros((3, len(self)))
        for k, likelihood in enumerate(self.likelihoods):
            member = Member(likelihood, ensemble, self.side, True)
            seeds = member.translation.points(minima)
            landscape = Landscape(member.fitter, likelihood.observed, uncapped=self.side <= 0, seeds=seeds)
            pair = Pair(landscape.at(0).best, landscape.free().best)
            strength, self._yields[k] = pair.free.points[0, likelihood.poi], pair.free.yields[0]
            if one_sided(strength, self.side) > 0:
                found[:, k] = pair.q[0], pair.errors[0], strength
        return Observed(*found)

    def best_yields(self, k: int) -> Floats:
        return self._yields[k]

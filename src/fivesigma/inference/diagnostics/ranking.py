"""Which nuisances matter to the signal strength: one at a time, and in groups."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Unpack

import numpy as np

from ...arrays import Bools, Floats, Ints
from ...engine import FREE
from ...model import Model
from ...model.names import counted, family, listing
from ...result import Result, Summary, Table
from ..analysis import Analysis, DataOptions
from .parameters import Pull, prior_range, pulls_of
from .refits import Refitter, first_rows, with_reach

MOST_REFITTED = 600
"""Beyond this many nuisances, those that the covariance ranks lowest keep its linear estimate."""
BATCH_NUMBERS = 100_000


@dataclass(frozen=True, kw_only=True)
class Impact(Pull):
    """How the signal strength moves with a nuisance held one fitted error ``up`` or ``down`` from its best fit.

    The pre-fit impacts use its prior's width instead; a free parameter has none. NaN marks a fit that is not possible.
    """

    up: float
    down: float
    prefit_up: float | None
    prefit_down: float | None

    @property
    def size(self) -> float:
        return float(np.nan_to_num(np.fmax(abs(self.up), abs(self.down))))


@dataclass(frozen=True)
class GroupImpact:
    """What a group adds in quadrature to the signal strength's error, above and below the best fit."""

    up: float
    down: float
    parameters: int


@dataclass(frozen=True, kw_only=True)
class Impacts(Result):
    """The nuisances by falling impact on ``poi``. ``statistical`` is the error that is left with all of them held."""

    poi: str
    mu: float
    mu_interval: tuple[float, float]
    parameters: Mapping[str, Impact]
    groups: Mapping[str, GroupImpact]
    statistical: GroupImpact

    def summary(self) -> Summary:
        def cell(value: float | None, style: str = "+.3g") -> str:
            return "" if value is None else format(value, style)

        rows: list[tuple[str, ...]] = [
            (
                name,
                *map(cell, (i.up, i.down, i.prefit_up, i.prefit_down)),
                cell(i.pull, "+.2f"),
                cell(i.constraint, ".2f"),
            )
            for name, i in self.parameters.items()
        ]
        groups = [
            (name, f"+{group.up:.3g}", f"-{group.down:.3g}", str(group.parameters or ""))
            for name, group in (*self.groups.items(), ("data statistics", self.statistical))
        ]
        headline = f"{self.poi} = {with_reach(self.mu, self.mu_interval)}"
        if not rows:
            return Summary(f"{headline}; the model has no nuisances")
        header = "nuisance", "up", "down", "pre-fit up", "pre-fit down", "pull", "constraint"
        return Summary(
            f"{headline}; of {counted(len(rows), 'nuisance')}, {rows[0][0]} moves it most",
            [
                Table(first_rows(rows, 20), header, f"Change of {self.poi} with one nuisance held a sigma away"),
                Table(groups, ("group", "up", "down", "nuisances"), f"Parts of the error of {self.poi}"),
            ],
        )


def impacts(
    model: Model, *, groups: Mapping[str, str | Iterable[str]] | None = None, **options: Unpack[DataOptions]
) -> Impacts:
    """Rank the nuisances by refitting with each held a sigma up and down, and split the error by groups.

    ``groups`` maps names to parameters, as ``Model.match`` picks them, and adds to the model's own groups. The signal
    strength may always go negative here, since at its bound nothing could move it.
    """
    options["uncapped"] = True
    analysis = Analysis(model, **options)
    members, refitter = _groups(analysis, groups or {}), Refitter(analysis)
    return refitter.settled(lambda: _impacts(refitter, members))


def _impacts(refitter: Refitter, groups: dict[str, Bools]) -> Impacts:
    analysis, likelihood, poi = refitter.analysis, refitter.likelihood, refitter.likelihood.poi
    assert poi is not None
    point, errors, mu = refitter.best.point, refitter.errors, float(refitter.best.point[poi])
    low, centre, high = prior_range(analysis)
    places = np.clip(point + np.array([errors, -errors, high - centre, low - centre]), *refitter.bounds)
    factor = refitter.spread.factor
    shifts = (places - point) * (factor @ factor[poi]) / np.maximum(errors, 1e-100) ** 2
    nuisances = np.flatnonzero(analysis.nuisances)
    refitted = nuisances[np.argsort(-np.abs(shifts[:2, nuisances]).max(axis=0), kind="stable")[:MOST_REFITTED]]
    kinds, held = np.nonzero((places != point) & np.isin(np.arange(len(point)), refitted))
    shifts[kinds, held] = _strengths(refitter, held, places[kinds, held]) - mu

    pulls, found = pulls_of(refitter), {}
    for p in nuisances:
        up, down, prefit_up, prefit_down = shifts[:, p].tolist()
        before = (None, None) if likelihood.constraints[p] == FREE else (prefit_up, prefit_down)
        found[likelihood.names[p]] = Impact(
            **vars(pulls[p]), up=up, down=down, prefit_up=before[0], prefit_down=before[1]
        )
    total = refitter.interval(poi)

    def part(members: Bools) -> GroupImpact:
        rest = refitter.interval(poi, bounds=refitter.frozen(members))
        pairs = zip(total, rest, strict=True)  # an end may be infinite with the group and without
        down, up = (math.sqrt(max((a - mu) ** 2 - (b - mu) ** 2, 0)) if a != b else 0.0 for a, b in pairs)
        return GroupImpact(up, down, int(members.sum()))

    parts = sorted(((name, part(members)) for name, members in groups.items()), key=lambda g: -g[1].up - g[1].down)
    bare = refitter.interval(poi, bounds=refitter.frozen(analysis.nuisances))
    remarks = list(refitter.notes())
    if mu < -0.01 * errors[poi]:
        remarks.append("For impacts the signal strength may go negative, since at its bound nothing could move it.")
    if len(refitted) < len(nuisances):
        remarks.append(f"The {MOST_REFITTED} largest impacts come from refits, and the others from the covariance.")
    if failed := [likelihood.names[p] for p in nuisances if np.isnan(shifts[:, p]).any()]:
        remarks.append(f"No fit converged with these held a sigma away, so an impact is missing: {listing(failed, 5)}.")
    return Impacts(
        poi=likelihood.names[poi],
        mu=mu,
        mu_interval=total,
        parameters=dict(sorted(found.items(), key=lambda item: -item[1].size)),
        groups=dict(parts),
        statistical=GroupImpact(bare[1] - mu, mu - bare[0], 0),
        method="refits",
        notes=tuple(remarks),
    )


def _strengths(refitter: Refitter, held: Ints, places: Floats) -> Floats:
    """The fitted signal strength with each of these parameters held in turn. The covariance guesses each fit."""
    point, factor, strengths = refitter.best.point, refitter.spread.factor, np.empty(len(held))
    size = max(32, BATCH_NUMBERS // len(point))
    for first in range(0, len(held), size):
        rows = slice(first, first + size)
        steps = (places[rows] - point[held[rows]]) / np.maximum(refitter.errors[held[rows]], 1e-100) ** 2
        guesses = point + steps[:, None] * (factor[held[rows]] @ factor.T)
        fits = refitter.fit(refitter.bounds.holding(held[rows], places[rows]), guesses, refitter.wary(8))
        strengths[rows] = np.where(np.isfinite(refitter.rise(fits)), fits.points[:, refitter.likelihood.poi], np.nan)
    return strengths


def _groups(analysis: Analysis, asked: Mapping[str, str | Iterable[str]]) -> dict[str, Bools]:
    """The three kinds of nuisance and their sum, the model's groups, and those asked for; each if it is not empty."""
    likelihood, model = analysis.likelihood, analysis.model
    free = likelihood.constraints == FREE
    per_bin = np.array([family(name) != name for name in likelihood.names], bool)
    per_bin[likelihood.layout.first_local :] = True
    kinds = {"systematics": ~free & ~per_bin, "per-bin statistics": ~free & per_bin, "free parameters": free}
    groups = {name: members for name, members in kinds.items() if (members & analysis.nuisances).any()}
    if len(groups) > 1:
        groups["all nuisances"] = analysis.nuisances
    for name in dict.fromkeys(group for parameter in model.parameters for group in parameter.groups):
        members = np.array([name in parameter.groups for parameter in likelihood.parameters], bool)
        groups = {kind: same for kind, same in groups.items() if kind not in kinds or (same != members).any()}
        groups[name] = members
    groups |= {name: np.isin(likelihood.names, model.match(patterns)) for name, patterns in asked.items()}
    floating = {name: members & analysis.nuisances for name, members in groups.items()}
    return {name: members for name, members in floating.items() if members.any() or name in asked}

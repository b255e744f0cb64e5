"""What the fit does to the parameters: pulls, constraints and correlations."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Unpack

import numpy as np

from ...arrays import Floats
from ...engine import FREE, GAUSSIAN, LOG_NORMAL, POISSON
from ...model import Model
from ...model.names import counted, listing
from ...result import Result, Summary, Table, rounded
from ..analysis import Analysis, DataOptions
from ..fit import best_fit_analysis
from .refits import Refitter, first_rows

LARGE_PULL = 2.0
STRONG_CONSTRAINT = 0.5
MOST_CORRELATED = 2000
"""Of more parameters than this, those of single bins are left out of the matrix."""


@dataclass(frozen=True)
class Pull:
    """A parameter's fitted value and Hessian error.

    ``pull`` is its distance from its auxiliary measurement and ``constraint`` is its error, both in units of that
    measurement's error. A free parameter has neither.
    """

    value: float
    error: float
    pull: float | None = None
    constraint: float | None = None


@dataclass(frozen=True, kw_only=True)
class Pulls(Result):
    """The floating parameters: free ones first, and then by the size of the pull."""

    parameters: Mapping[str, Pull]

    def summary(self) -> Summary:
        free = [(name, rounded(p.value, p.error)) for name, p in self.parameters.items() if p.pull is None]
        rows: list[tuple[str, ...]] = [
            (name, f"{p.pull:+.2f}", f"{p.constraint:.2f}", rounded(p.value, p.error))
            for name, p in self.parameters.items()
            if p.pull is not None
        ]
        tables = [Table(first_rows(list(free)), title="Free parameters")] if free else []
        if not rows:
            return Summary("No pulls: the model has no constrained nuisances", tables)
        headline = f"Largest pull of {counted(len(rows), 'constrained nuisance')}: {rows[0][0]}, {rows[0][1]} sigma"
        return Summary(headline, [Table(first_rows(rows), ("nuisance", "pull", "constraint", "value")), *tables])


def prior_range(analysis: Analysis) -> tuple[Floats, Floats, Floats]:
    """Each parameter one sigma below its auxiliary measurement, at it, and above; the nominal value if it has none."""
    likelihood = analysis.likelihood
    kind, measured, (above, below) = likelihood.constraints, analysis.data[likelihood.n_bins :], likelihood.widths
    rate = np.where(kind == POISSON, likelihood.layout.parameters["rate"], 1)
    places = np.where(kind == FREE, likelihood.nominal, measured / rate + np.array([-below, 0 * below, above]))
    places[:, kind == LOG_NORMAL] = np.exp(places[:, kind == LOG_NORMAL])
    return places[0], places[1], places[2]


def pulls_of(refitter: Refitter) -> list[Pull]:
    """The pull of every parameter, in the engine's order."""
    likelihood, found = refitter.likelihood, []
    columns = refitter.best.point, refitter.errors, prior_range(refitter.analysis)[1], *likelihood.widths
    for kind, (value, error, centre, above, below) in zip(likelihood.constraints, np.transpose(columns), strict=True):
        sigma = below if kind == GAUSSIAN and value < centre else above
        shift, spread = (np.log(value / centre), error / value) if kind == LOG_NORMAL else (value - centre, error)
        scaled = () if kind == FREE else (float(shift / sigma), float(spread / sigma))
        found.append(Pull(float(value), float(error), *scaled))
    return found


def pulls(model: Model, **options: Unpack[DataOptions]) -> Pulls:
    """How far the best fit moves each nuisance, and how much it narrows it. The keywords are ``DataOptions``."""
    refitter = Refitter(best_fit_analysis(model, **options))
    likelihood, everything = refitter.likelihood, pulls_of(refitter)
    found = [(likelihood.names[p], everything[p]) for p in np.flatnonzero(likelihood.floating)]
    found.sort(key=lambda item: (item[0] != model.poi, item[1].pull is not None, -round(abs(item[1].pull or 0), 4)))
    remarks = list(refitter.notes())
    if pulled := [f"{name} ({p.pull:+.1f})" for name, p in found if abs(p.pull or 0) > LARGE_PULL]:
        remarks.append(f"The data pull these by over {LARGE_PULL:g} sigma: {listing(pulled, 5)}.")
    if narrowed := [f"{name} ({p.constraint:.2f})" for name, p in found if (p.constraint or 1) < STRONG_CONSTRAINT]:
        remarks.append(f"The data constrain these to under half of their prior width: {listing(narrowed, 5)}.")
    return Pulls(parameters=dict(found), method="maximum likelihood", notes=tuple(remarks))


@dataclass(frozen=True, kw_only=True)
class Correlations(Result):
    """The correlation ``matrix`` of the floating parameters, in the order of ``names``, and their ``errors``."""

    names: tuple[str, ...]
    matrix: Floats
    errors: Floats

    def summary(self) -> Summary:
        first, second = np.triu_indices(len(self.names), 1)
        values = self.matrix[first, second]
        order = np.argsort(-np.abs(values), kind="stable")[:15]
        rows = [(self.names[first[k]], self.names[second[k]], f"{values[k]:+.3f}") for k in order]
        if not rows:
            return Summary(f"No correlations: the model has {counted(len(self.names), 'floating parameter')}")
        headline = (
            f"Strongest correlation among {len(self.names)} parameters: {rows[0][0]} with {rows[0][1]}, {rows[0][2]}"
        )
        return Summary(headline, [Table(rows, ("parameter", "with", "correlation"))])


def correlations(model: Model, **options: Unpack[DataOptions]) -> Correlations:
    """The correlations of the parameters at the best fit, from the Hessian. The keywords are ``DataOptions``."""
    refitter = Refitter(best_fit_analysis(model, **options))
    likelihood, spread, remarks = refitter.likelihood, refitter.spread, list(refitter.notes())
    kept = np.flatnonzero(likelihood.floating & (refitter.errors > 0))
    if len(kept) > MOST_CORRELATED and (local := np.count_nonzero(kept >= likelihood.n_global)):
        kept = kept[kept < likelihood.n_global]
        remarks.append(f"The matrix leaves out the {local:,} parameters of single bins. They were fitted too.")
    kept = kept[np.argsort(kept != likelihood.poi, kind="stable")]
    part = spread._replace(**{name: getattr(spread, name)[kept] for name in ("factor", "spread", "shrink", "bins")})
    errors = refitter.errors[kept]
    return Correlations(
        names=tuple(likelihood.names[p] for p in kept),
        matrix=part.matrix() / np.outer(errors, errors),
        errors=errors,
        method="maximum likelihood",
        notes=tuple(remarks),
    )

"""The yields before and after the fit, with their errors."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Unpack

import numpy as np

from ...arrays import Floats, Ints
from ...engine import FREE, Covariance, Likelihood
from ...engine.likelihood import Slopes
from ...model import Model
from ...model.names import counted, select
from ...result import Result, Summary, Table, rounded
from ..analysis import NOTHING, DataOptions, choice
from ..fit import best_fit_analysis
from .refits import Refitter
from .samples import SampleYields, channel_bins

VIEWS = ("post-fit", "pre-fit", "merged")
MERGED_BINS = 10
LOWEST_RATIO = -4.0
"""Merged bins start no lower than this many powers of ten below the largest s/b."""
MOST_TABLES = 20


@dataclass(frozen=True)
class Expectation:
    """The events expected in each bin, and their ``sum``, with errors that take correlations into account."""

    values: Floats
    errors: Floats
    sum: float
    sum_error: float


@dataclass(frozen=True)
class Prediction:
    """A channel's yields at one point: in total, and by sample."""

    total: Expectation
    samples: Mapping[str, Expectation]


@dataclass(frozen=True)
class ChannelYields:
    """A channel's data and predictions. ``edges`` has an array for each axis, if any. ``signals`` names samples."""

    observed: Floats
    edges: tuple[Floats, ...]
    signals: tuple[str, ...]
    prefit: Prediction
    postfit: Prediction


@dataclass(frozen=True)
class Merged:
    """All bins after the fit, merged by log10(s/b) at a signal strength of 1. The end bins take what lies beyond."""

    edges: Floats
    observed: Floats
    background: Floats
    background_error: Floats
    signal: Floats
    """At the fitted strength."""


@dataclass(frozen=True, kw_only=True)
class Yields(Result):
    """Data and predictions by channel. ``view`` says which figure ``plot`` draws.

    If ``asimov``, the data were replaced by an expectation.
    """

    channels: Mapping[str, ChannelYields]
    merged: Merged | None
    view: str
    asimov: bool

    def summary(self) -> Summary:
        def row(name: str, *both: Expectation) -> tuple[str, ...]:
            return (name, *(rounded(one.sum, one.sum_error) for one in both))

        channels, tables = self.channels.items(), []
        totals = [(*row(name, c.prefit.total, c.postfit.total), f"{c.observed.sum():.7g}") for name, c in channels]
        tables.append(Table(totals, ("channel", "pre-fit", "post-fit", "observed")))
        for name, c in channels if len(channels) <= MOST_TABLES else ():
            rows = [row(sample, before, c.postfit.samples[sample]) for sample, before in c.prefit.samples.items()]
            tables.append(Table(rows, ("sample", "pre-fit", "post-fit"), name))
        observed, fitted = sum(c.observed.sum() for _, c in channels), sum(c.postfit.total.sum for _, c in channels)
        return Summary(
            f"{observed:.7g} events observed and {fitted:.1f} fitted in {counted(len(channels), 'channel')}", tables
        )


def yields(
    model: Model, *, channels: str | Iterable[str] = "*", view: str = "post-fit", **options: Unpack[DataOptions]
) -> Yields:
    """Each sample's yields at the nominal point and at the best fit, with linearly propagated errors.

    ``channels`` picks those to show; all are fitted. ``view`` is ``post-fit``, ``pre-fit`` or ``merged``.
    """
    choice("view", view, VIEWS)
    shown = select(channels, {channel.name: () for channel in model.channels}, "channel", model.source)
    if view == "merged":
        model.require_poi()
    refitter = Refitter(best_fit_analysis(model, **options))
    likelihood, counts, by_sample = refitter.likelihood, refitter.analysis.counts, SampleYields(refitter.likelihood)
    before = _predict(likelihood, by_sample, likelihood.nominal, _prior_covariance(likelihood))
    after = _predict(likelihood, by_sample, refitter.best.point, refitter.spread)
    found = {
        c.name: ChannelYields(counts[bins], c.edges, tuple(s.name for s in c.samples if model.is_signal(s)), *both)
        for c, bins, *both in zip(model.channels, channel_bins(model), before, after, strict=True)
    }
    return Yields(
        channels={name: found[name] for name in shown},
        merged=_merge(refitter, model.poi) if model.poi else None,
        view=view,
        asimov=bool(options.get("blind")) or options.get("inject") is not None,
        method="maximum likelihood",
        notes=tuple(refitter.notes()),
    )


def _prior_covariance(likelihood: Likelihood) -> Covariance:
    """The constraints alone. Free parameters have no error before the fit."""
    widths, size = likelihood.scales * (likelihood.constraints != FREE), len(likelihood.names)
    local = np.arange(size) >= likelihood.layout.first_local
    factor = np.eye(size, likelihood.n_global) * widths[:, None]
    return Covariance(factor, widths * local, np.zeros(size), np.zeros(size), forced=False)


def _errors(likelihood: Likelihood, slopes: Slopes, spread: Covariance, *groupings: Ints) -> list[Floats]:
    """For each grouping, which numbers every bin's group, the errors of the groups' summed yields."""
    local, bins, n_bins = slice(likelihood.layout.first_local, None), likelihood.local_bins, likelihood.n_bins
    shared = slopes.of_globals.T @ spread.factor[: likelihood.n_global]
    np.add.at(shared, bins, slopes.of_locals[:, None] * spread.factor[local])
    own = np.bincount(bins, (slopes.of_locals * spread.spread[local]) ** 2, n_bins).astype(float)
    own -= np.bincount(bins, slopes.of_locals * spread.shrink[local], n_bins) ** 2
    errors = []
    for groups in groupings:
        summed = np.zeros((groups.max() + 1, shared.shape[1]))
        np.add.at(summed, groups, shared)
        errors.append(np.sqrt((summed**2).sum(axis=1) + np.maximum(np.bincount(groups, own), 0)))
    return errors


def _predict(likelihood: Likelihood, by_sample: SampleYields, point: Floats, spread: Covariance) -> list[Prediction]:
    channels, places = likelihood.model.channels, channel_bins(likelihood.model)
    groupings = np.arange(likelihood.n_bins), np.repeat(np.arange(len(channels)), [len(c.observed) for c in channels])

    def by_channel(values: Floats, slopes: Slopes) -> list[Expectation]:
        errors, of_sums = _errors(likelihood, slopes, spread, *groupings)
        # A derivative leaves rounding noise where there is nothing.
        values, errors, of_sums = (np.round(array, 7) + 0.0 for array in (values, errors, of_sums))
        return [
            Expectation(values[b], errors[b], float(values[b].sum()), float(e))
            for b, e in zip(places, of_sums, strict=True)
        ]

    totals = by_channel(likelihood.yields(point), likelihood.slopes(point))
    rows = list(map(by_channel, by_sample.yields(point), by_sample.slopes(point)))
    return [
        Prediction(totals[c], {sample.name: rows[k][c] for k, sample in enumerate(channel.samples)})
        for c, channel in enumerate(channels)
    ]


def _merge(refitter: Refitter, poi: str) -> Merged:
    likelihood, point = refitter.likelihood, refitter.best.point
    is_poi = np.array(likelihood.names) == poi
    background, with_signal = likelihood.yields([np.where(is_poi, mu, point) for mu in (0, 1)])
    ratio = np.log10(np.maximum(with_signal - background, NOTHING) / np.maximum(background, NOTHING))
    known = ratio[(with_signal > background) & (background > 1e-6)]
    high, low = (known.max(), max(known.min(), known.max() + LOWEST_RATIO)) if len(known) else (0.0, 0.0)
    step = next(step for step in (0.1, 0.2, 0.25, 0.5) if (high - low) / step < MERGED_BINS)
    edges = step * np.arange(np.floor(low / step), np.floor(high / step) + 2)
    groups = np.searchsorted(edges[1:-1], ratio, side="right")
    slopes = likelihood.slopes(np.where(is_poi, 0, point))
    slopes.of_globals[is_poi[: likelihood.n_global]] = 0
    (errors,) = _errors(likelihood, slopes, refitter.spread, groups)
    observed, summed, fitted = (
        np.bincount(groups, values, len(edges) - 1).astype(float)
        for values in (refitter.analysis.counts, background, refitter.best.yields)
    )
    return Merged(edges, observed, summed, np.pad(errors, (0, len(summed) - len(errors))), fitted - summed)

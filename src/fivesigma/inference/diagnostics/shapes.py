"""What one systematic does to the yields, a sigma up and a sigma down."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from ...arrays import Floats
from ...engine import FREE
from ...errors import InputError
from ...model import Model
from ...model.names import counted, listing, select
from ...result import Result, Summary, Table
from ..analysis import Analysis
from ..fit import best_fit_analysis
from .parameters import prior_range
from .refits import first_rows, floating_index
from .samples import SampleYields, channel_bins

ONE_SIDED = 0.002
"""A bin is one-sided if both variations move it the same way, by more than this share of its yield."""


@dataclass(frozen=True)
class Varied:
    """Yields at the nominal point, and with one nuisance a sigma up and down."""

    nominal: Floats
    up: Floats
    down: Floats

    @property
    def one_sided_bins(self) -> int:
        up, down = self.up - self.nominal, self.down - self.nominal
        return int(np.sum((up * down > 0) & (np.minimum(abs(up), abs(down)) > ONE_SIDED * abs(self.nominal))))


@dataclass(frozen=True)
class ChannelVariations:
    """The samples of a channel that the nuisance changes, and their ``total``."""

    edges: tuple[Floats, ...]
    total: Varied
    samples: Mapping[str, Varied]


@dataclass(frozen=True, kw_only=True)
class Variations(Result):
    """The effect of ``nuisance`` in each channel where it has one."""

    nuisance: str
    channels: Mapping[str, ChannelVariations]

    def summary(self) -> Summary:
        rows: list[tuple[str, ...]] = []
        for name, channel in self.channels.items():
            for sample, varied in channel.samples.items():
                total = varied.nominal.sum()
                changes = (
                    f"{side.sum() / total - 1:+.2%}" if total else f"{side.sum():+.3g} events"
                    for side in (varied.up, varied.down)
                )
                rows.append((name, sample, f"{total:.5g}", *changes, str(varied.one_sided_bins or "")))
        header = "channel", "sample", "nominal", "up", "down", "one-sided bins"
        headline = f"{self.nuisance} changes {counted(len(rows), 'sample')} in {counted(len(self.channels), 'channel')}"
        return Summary(headline, [Table(first_rows(rows, 40), header)])


def variations(
    model: Model,
    nuisance: str | None = None,
    *,
    channels: str | Iterable[str] = "*",
    samples: str | Iterable[str] = "*",
) -> Variations:
    """The yields with a nuisance one prior sigma up and down; by default the one that moves them most."""
    analysis = best_fit_analysis(model)
    likelihood, (low, centre, high) = analysis.likelihood, prior_range(analysis)
    shown = select(channels, {channel.name: () for channel in model.channels}, "channel", model.source)
    wanted = select(samples, {s.name: () for c in model.channels for s in c.samples}, "sample", model.source)
    p = _largest(analysis) if nuisance is None else floating_index(analysis, nuisance)
    name = likelihood.names[p]
    if likelihood.constraints[p] == FREE:
        raise InputError(f"{model.source}: '{name}' is a free parameter, so it has no sigma to vary by")
    by_sample, points = SampleYields(likelihood), np.tile(likelihood.nominal, (3, 1))
    points[1:, p] = np.clip(
        likelihood.nominal[p] + np.array([high[p], low[p]]) - centre[p], likelihood.lower[p], likelihood.upper[p]
    )
    rows, found = np.stack([by_sample.yields(point) for point in points], axis=1), {}
    for channel, bins in zip(model.channels, channel_bins(model), strict=True):
        noise = 1e-9 * np.abs(rows[:, :, bins]).sum(axis=0).max(axis=0)
        changed = {
            sample.name: np.where(np.abs(sides) > noise, sides, 0)
            for sample, sides in zip(channel.samples, rows[:, :, bins], strict=False)
            if sample.name in wanted and np.any(np.ptp(sides, axis=0) > noise)
        }
        if changed and channel.name in shown:
            parts = {sample: Varied(*sides) for sample, sides in changed.items()}
            found[channel.name] = ChannelVariations(channel.edges, Varied(*np.sum([*changed.values()], axis=0)), parts)
    if not found:
        raise InputError(f"{model.source}: '{name}' changes none of these samples in these channels")
    remarks = list(analysis.notes)
    if one_sided := [channel for channel, varied in found.items() if varied.total.one_sided_bins]:
        remarks.append(
            f"Both variations move a bin the same way in {listing(one_sided, 5)}, which can make a second minimum."
        )
    return Variations(nuisance=name, channels=found, method="nominal model", notes=tuple(remarks))


def _largest(analysis: Analysis) -> int:
    """The constrained parameter, if possible not one of a single bin, that moves the yields by most Poisson errors."""
    likelihood = analysis.likelihood
    candidates = (likelihood.constraints != FREE) & analysis.nuisances
    if not candidates.any():
        raise InputError(f"{analysis.model.source}: there is no constrained nuisance to vary")
    slopes, variance = likelihood.slopes(likelihood.nominal), np.maximum(likelihood.yields(likelihood.nominal), 1)
    sizes = np.zeros(len(candidates))
    sizes[: likelihood.n_global] = slopes.of_globals**2 @ (1 / variance)
    return int(np.argmax(np.where(candidates, sizes * likelihood.scales**2, -1)))

"""Do the channels agree on the signal strength?"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np

from ...arrays import Bools, Floats
from ...engine import Bounds, Fitter, Landscape, Likelihood
from ...errors import InputError
from ...model import Formula, Model, Operation, Parameter, Uniform
from ...model.editing import edit_effects, renamed
from ...model.expression import substitute
from ...model.names import counted, listing, select
from ...result import Summary, Table
from ...sampling.batch import batchable
from ..analysis import Analysis, DataOptions
from ..options import subset
from ..statistics import LikelihoodRatio, Observation, RatioScores
from .refits import Refitter, with_reach
from .samples import channel_bins
from .tails import POOR, CheckOptions, FitCheck, calibrated, sampler_for

INSENSITIVE = 0.1
"""A channel with less than this share of the best one's s/sqrt(b) is a control region, and is not tested."""


@dataclass(frozen=True)
class Strength:
    """A fitted signal strength and its 68% profile-likelihood interval."""

    mu: float
    interval: tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class Compatibility(FitCheck):
    """``q`` is the gain in -2 ln L when each of the ``channels`` gets its own strength, not the ``common`` one."""

    poi: str
    common: Strength
    channels: Mapping[str, Strength]

    def summary(self) -> Summary:
        rows = [
            (name, with_reach(s.mu, s.interval)) for name, s in (*self.channels.items(), ("(together)", self.common))
        ]
        headline = (
            f"Compatibility of {counted(len(self.channels), 'channel')}: chi-square {self.q:.4f}, {self.p_text()}"
        )
        return Summary(headline, [Table(rows, ("channel", self.poi)), self.facts()])


class OwnStrengths(LikelihoodRatio):
    """The deviance with the channels' ``offsets`` from the first one held at zero, minus that with them free."""

    def __init__(self, likelihood: Likelihood, start: Floats, offsets: Bools) -> None:
        self.tested, self.rival, self.fitter = 0.0, None, Fitter(likelihood, start)
        self.rival_bounds = likelihood.bounds(uncapped=True)
        self.held_bounds = Bounds(*(np.where(offsets, 0, end) for end in self.rival_bounds))

    def __call__(self, data: Floats) -> RatioScores:
        held = self.fitter.fit(data, self.fitter.reference, self.held_bounds)
        return RatioScores(self, data, held, self.fitter.fit(data, held.points, self.rival_bounds))

    def combine(self, difference: Floats, errors: Floats, rival_points: Floats) -> tuple[Floats, Floats]:
        return np.maximum(difference, 0), errors

    def straighten(self, values: Floats) -> Floats:
        return np.sqrt(np.maximum(values, 0))

    def straightening(self, values: Floats) -> Floats:
        return 1 / (2 * self.straighten(values) + 1e-100)


@batchable
def compatibility(
    model: Model,
    *,
    groups: Mapping[str, str | Iterable[str]] | None = None,
    method: str = "toys",
    **options: Unpack[CheckOptions],
) -> Compatibility:
    """Fit a signal strength to each channel, with all nuisances shared, and test that they are equal.

    ``groups`` maps names to channels (or globs) that share a strength. Strengths may always go negative here.
    """
    sampler = sampler_for(method, options)
    options["uncapped"] = True
    together = Refitter(Analysis(model, **subset(options, DataOptions)))
    poi, p = model.require_poi(), together.likelihood.poi
    assert p is not None
    if model.parameter[poi].constraint not in (None, Uniform()):
        raise InputError(f"{model.source}: '{poi}' has a constraint, so the channels cannot each have their own")
    members, controls = _members(together.analysis, groups or {})
    common = together.settled(lambda: Strength(float(together.best.point[p]), together.interval(p)))
    (first, *others), own = members, {name: f"{poi} ({name})" for name in members}
    channels = members | {first: members[first] + controls}

    # With the common strength held at zero, the offsets are the channels' own strengths.
    held = _with_offsets(model, channels, own).fix({poi: 0.0})
    separate, start = _carry_over(
        together, replace(held, poi=None), {poi: 0.0} | dict.fromkeys(own.values(), common.mu)
    )
    separate.observed = Landscape(separate.fitter, separate.data, seeds=start)
    apart, places = Refitter(separate), {name: separate.likelihood.names.index(own[name]) for name in members}
    strengths = apart.settled(
        lambda: {n: Strength(float(apart.best.point[k]), apart.interval(k)) for n, k in places.items()}
    )

    nested, start = _carry_over(together, _with_offsets(model, channels, {name: own[name] for name in others}), {})
    offsets = np.isin(nested.likelihood.names, list(own.values()))
    statistic = OwnStrengths(nested.likelihood, start, offsets)
    observed = Observation(together.best.deviance - apart.best.deviance, 1e-8, np.zeros(0))
    fields, about_toys = calibrated(nested, statistic, observed, start, offsets, len(others), method, sampler)
    remarks = [*together.notes(), *about_toys]
    if controls:
        remarks.append(
            f"Channels with next to no signal are not tested, and share the strength of {first}: {listing(controls)}."
        )
    if fields["p"] < POOR:
        remarks.append("The channels disagree on the signal strength.")
    order = [*(groups or {}), *(channel.name for channel in model.channels)]
    return Compatibility(
        **fields,
        poi=poi,
        common=common,
        channels={name: strengths[name] for name in order if name in strengths},
        statistic="likelihood ratio",
        notes=tuple(remarks),
    )


def _members(analysis: Analysis, groups: Mapping[str, str | Iterable[str]]) -> tuple[dict[str, list[str]], list[str]]:
    """The channels of each strength, the most sensitive first; and the control regions that have some signal."""
    model, likelihood = analysis.model, analysis.likelihood
    background = likelihood.yields(likelihood.at_strength(likelihood.nominal, 0))
    by_bin = analysis.signal() ** 2 / np.maximum(background, 1)
    reach = {c.name: by_bin[bins].sum() for c, bins in zip(model.channels, channel_bins(model), strict=True)}
    members = {name: select(which, dict.fromkeys(reach, ()), "channel", model.source) for name, which in groups.items()}
    taken = [channel for channels in members.values() for channel in channels]
    for channel in (channel for channel, times in Counter(taken).items() if times > 1):
        raise InputError(f"groups: channel '{channel}' is in more than one group")
    for name in (name for name, channels in members.items() if not any(map(reach.get, channels))):
        raise InputError(f"groups: '{name}' has no signal in {model.source}")
    rest = [channel for channel in reach if channel not in taken and reach[channel] > 0]
    controls = [channel for channel in rest if reach[channel] < INSENSITIVE**2 * max(reach.values())]
    for name in members.keys() & set(rest):
        raise InputError(f"groups: '{name}' is also the name of a channel outside that group")
    members |= {channel: [channel] for channel in rest if channel not in controls}
    if len(members) < 2:
        hint = f"; those with next to none are tested only in a group: {listing(controls)}" if controls else ""
        raise InputError(f"{model.source}: compatibility needs at least two channels or groups with a signal{hint}")
    return dict(sorted(members.items(), key=lambda item: -sum(reach[channel] for channel in item[1]))), controls


def _with_offsets(model: Model, members: Mapping[str, list[str]], offsets: Mapping[str, str]) -> Model:
    """The model with a free parameter added to the signal strength in the channels of some groups."""
    poi, formulas = model.require_poi(), list(model.formulas)
    names: dict[str, dict[str, str]] = {}
    for group, offset in offsets.items():
        own = {name: f"{name} with {offset}" for name in model.signal_names}
        formulas.append(Formula(own[poi], Operation("+", (poi, offset))))
        formulas += [Formula(own[f.name], substitute(f.expression, own)) for f in model.formulas if f.name in own]
        names |= dict.fromkeys(members[group], own)
    return replace(
        model,
        channels=edit_effects(model.channels, lambda effect, _, c: renamed(effect, names.get(c.name, {}))),
        parameters=(*model.parameters, *map(Parameter, offsets.values())),
        formulas=tuple(formulas),
    )


def _carry_over(together: Refitter, model: Model, values: Mapping[str, float]) -> tuple[Analysis, Floats]:
    """An analysis of the same data by a model with offsets, and the common best fit in it but for these ``values``."""
    analysis, n_bins = Analysis(model, uncapped=True, needs_signal=False), together.likelihood.n_bins
    names, old = analysis.likelihood.names, together.likelihood.names
    measured = dict(zip(old, together.analysis.data[n_bins:], strict=True))
    analysis.data = np.concatenate([together.analysis.counts, [measured.get(name, 0.0) for name in names]])
    fitted = dict(zip(old, together.best.point, strict=True)) | dict(values)
    return analysis, np.array([fitted.get(name, 0.0) for name in names])

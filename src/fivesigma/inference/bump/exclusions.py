"""Junk's question: is there a look-elsewhere effect for exclusions too?"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Unpack

import numpy as np
from scipy.special import ndtri

from ...arrays import Floats, Ints
from ...errors import InputError
from ...model.names import suggestion
from ...sampling import Distribution, Ensemble, Sampler, Scores, Statistic, ToyOptions
from ...sampling.batch import batchable
from .. import notes
from ..analysis import Analysis, choice
from ..asymptotics import profile_cls
from ..calibration import exact_distributions
from ..cls import BAND_DOUBT
from ..limit.criterion import level
from ..pvalue import BOUND_EVENTS, PValue
from ..roots import crossing
from ..statistics import ProfileRatio
from .family import Translation
from .points import background_of, compile_points, find_points, with_all_nuisances
from .results import ExclusionChances, FalseExclusions

BACKGROUND = "background"
TOYS = 4096
FEWEST_IN_TAIL = 30
CRITICAL_TOYS = 8
"""Each signal's critical values rest on this many times the toys of each hypothesis."""


class Critical(NamedTuple):
    """The value of a signal's statistic from which on it is excluded, and the relative error of that tail.

    If toys found none, it may still lie in a tail too rare for them, of probability ``unseen``.
    """

    value: float
    error: float = 0.0
    unseen: float = 0.0


class AnyExcluded(Statistic):
    """The most by which any signal's statistic passes its critical value. From zero on, one is excluded."""

    fitted = True

    def __init__(self, ensemble: Ensemble, ratios: Sequence[ProfileRatio], critical: Sequence[Critical]) -> None:
        self.tests = [
            (Translation(ensemble, ratio.fitter.likelihood), ratio, start.value)
            for ratio, start in zip(ratios, critical, strict=True)
            if start.value < math.inf
        ]

    def __call__(self, data: Floats) -> Scores:
        return AnyExcludedScores(self, data)


class AnyExcludedScores(Scores):
    def __init__(self, statistic: AnyExcluded, data: Floats) -> None:
        self.translations, ratios, starts = zip(*statistic.tests, strict=True)
        self.parts = [
            ratio(translation.data(data)) for translation, ratio in zip(self.translations, ratios, strict=True)
        ]
        self.starts, self.width = np.array(starts)[:, None], data.shape[1]
        self._update()

    def polish(self, rows: Ints) -> None:
        for k, part in enumerate(self.parts):
            part.polish(rows[self.margins[k, rows] > self.values[rows] - 0.02])
        self._update()

    def audit(self, rows: Ints, starts: int, rng: np.random.Generator) -> None:
        for k, part in enumerate(self.parts):
            part.audit(rows[(self.leaders[rows] == k) | part.failed[rows]], starts, rng)
        self._update()

    def gradient(self, rows: Ints) -> Floats:
        pairs = zip(self.translations, self.parts, strict=True)
        each = np.array([translation.pull_back(part.gradient(rows), self.width) for translation, part in pairs])
        return each[self.leaders[rows], np.arange(len(rows))]

    def _update(self) -> None:
        self.margins = np.array([part.values for part in self.parts]) - self.starts
        self.values, self.leaders = self.margins.max(axis=0), self.margins.argmax(axis=0)
        self.errors = (self.margins + [part.errors for part in self.parts]).max(axis=0) - self.values
        self.failed = np.any([part.failed for part in self.parts], axis=0)


@batchable(toyless=())
def false_exclusions(
    signals: Any,
    *,
    patchset: Any = None,
    cl: float = 0.95,
    hypotheses: Sequence[str] | None = None,
    method: str = "toys",
    **options: Unpack[ToyOptions],
) -> FalseExclusions:
    """The chance that at least one of many signals is excluded, by CLs and by CLs+b, under each hypothesis.

    ``signals`` is a family, as for ``bump``. ``hypotheses`` are ``"background"`` and the signals' names, or else all.
    Each plug-in toy is tested against every signal at unit strength, by the ``lhc`` statistic. Its critical values come
    from ``toys`` at the fits to the data, or are ``asymptotic``. The default is 4,096 toys for each chance.
    """
    alpha, given = level(cl), find_points(signals, patchset)
    choice("method", method, ("toys", "asymptotic"))
    if given is None:
        raise InputError("exclusions need signals of a known strength: give a patchset, a datacard or models")
    names = [point.name for point in given.points]
    hypotheses = (
        [BACKGROUND, *names] if hypotheses is None else [hypotheses] if isinstance(hypotheses, str) else hypotheses
    )
    for name in set(hypotheses) - {BACKGROUND, *names}:
        raise InputError(f"hypotheses: none is named {name!r}{suggestion(str(name), [BACKGROUND, *names])}")
    likelihoods = compile_points(given.points)
    analyses = [Analysis(point.model) for point in given.points]
    ratios = [ProfileRatio(analysis, 1.0, -1) for analysis in analyses]
    if options.get("toys") is None and options.get("precision") is None:
        options["toys"] = TOYS
    chances, found = [], list[PValue]()
    with Sampler(**options) as sampler:
        toys = CRITICAL_TOYS * (sampler.toys or TOYS)
        with Sampler(toys=toys, sampling="plain", rng=sampler.seed, threads=options.get("threads")) as fine:
            pairs = [
                _by_toys(analysis, ratio, alpha, name, fine)
                if method == "toys"
                else _asymptotic(analysis, ratio, alpha)
                for name, analysis, ratio in zip(names, analyses, ratios, strict=True)
            ]
        for name in dict.fromkeys(hypotheses):
            model = (
                background_of(likelihoods)
                if name == BACKGROUND
                else with_all_nuisances(likelihoods[names.index(name)].model, likelihoods)
            )
            ensemble = Analysis(model, needs_signal=False).ensemble("plug-in", float(name != BACKGROUND))
            numbers: list[float] = []
            for rule, critical in zip(("CLs", "CLs+b"), zip(*pairs, strict=True), strict=True):
                found.append(_chance(f"{rule} exclusions under {name}", ensemble, ratios, critical, sampler))
                numbers += _with_error(found[-1], critical)
            chances.append(ExclusionChances(name, *numbers))
    runs = [one.distribution for one in found if one.distribution]
    remarks = [note for analysis in analyses for note in analysis.notes]
    remarks += [note for run in runs for note in notes.about_toys("a chance", run, run.tail(0), sampler)]
    return FalseExclusions(
        cl=cl,
        names=tuple(names),
        chances=tuple(chances),
        toys=sum(one.toys for one in found),
        failed_toys=sum(one.failed_toys for one in found),
        method=method,
        statistic="lhc",
        ensemble="plug-in",
        seed=sampler.seed,
        notes=tuple(dict.fromkeys(remarks)),
        untrusted=next(filter(None, (notes.distrust("a chance", run, run.tail(0)) for run in runs)), None),
    )


def _chance(
    label: str, ensemble: Ensemble, ratios: Sequence[ProfileRatio], critical: Sequence[Critical], sampler: Sampler
) -> PValue:
    statistic = AnyExcluded(ensemble, ratios, critical)
    if not statistic.tests:
        return PValue(0.0, math.inf)
    return PValue.of(sampler.distribution(label, ensemble, statistic, 0.0), 0.0)


def _with_error(found: PValue, critical: Sequence[Critical]) -> tuple[float, float]:
    """The chance, with the error of its toys and those of the critical values, taken as moving together."""
    if found.p == 1:
        return 1.0, BOUND_EVENTS / found.toys
    p = 0.0 if found.is_bound else found.p
    moved = sum(start.unseen for start in critical) - math.log1p(-p) * max(start.error for start in critical)
    return p, math.hypot(found.p_error, (1 - p) * moved)


def _asymptotic(analysis: Analysis, ratio: ProfileRatio, alpha: float) -> tuple[Critical, Critical]:
    """Where the formulae for the one-sided profile ratio put CLs, and CLs+b, at ``alpha``."""
    reach = math.sqrt(ratio.observe(analysis.asimov()).value)
    if reach < 1e-4:
        return Critical(math.inf), Critical(math.inf)

    def statistic(z: float) -> float:  # from the significance of CLs+b; past the reach, the best fit is held at zero
        return z * z if z < reach else reach * (2 * z - reach)

    def excess(z: float) -> float:
        return math.log(alpha / max(profile_cls(statistic(z), reach**2).cls, 1e-300))

    start = max(-float(ndtri(alpha)), 1e-3)
    return Critical(statistic(crossing(excess, excess(0), start))), Critical(statistic(start))


def _by_toys(
    analysis: Analysis, ratio: ProfileRatio, alpha: float, name: str, sampler: Sampler
) -> tuple[Critical, Critical]:
    """Where the signal's toys, or the sum over its outcomes, put CLs, and CLs+b, at ``alpha``."""
    found = exact_distributions(analysis, "plug-in", ratio, [1, 0], 0.0, Sampler())
    if found is None:
        pilots = [
            sampler.pilot(f"critical values of {name} at {mu}", analysis.ensemble("plug-in", mu), ratio, 0.0)
            for mu in (1, 0)
        ]
        near = pilots[0].quantiles([1 - alpha])
        for pilot in pilots:
            pilot.audit_also(near, BAND_DOUBT)
        found = sampler.run(pilots)
    with_signal, without = found
    # A plain tail of only a few toys says nothing about a ratio.
    known = with_signal.exact | (without.log_tails > math.log(FEWEST_IN_TAIL / max(without.toys, 1)))
    with np.errstate(invalid="ignore"):
        log_cls = np.where(known, with_signal.log_tails - without.log_tails, 0)
    return _first_below(with_signal, log_cls, alpha), _first_below(with_signal, with_signal.log_tails, alpha)


def _first_below(distribution: Distribution, log_values: Floats, alpha: float) -> Critical:
    edges = distribution.grid.edges
    for edge in edges[(log_values <= math.log(alpha)) & (edges > 0)]:
        return Critical(float(edge), distribution.tail(edge).relative_error)
    return Critical(math.inf, unseen=0 if distribution.exact else min(FEWEST_IN_TAIL / distribution.toys, 1))

"""Rejection rates of a model's p values by toys, each of which is analysed as the data would be.

The outer toys are importance-sampled toward every threshold, so a rate at five sigma costs what one at two does.
"""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Unpack

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from ...arrays import Floats
from ...counting import DEFAULT_ALPHA, CoverageResult, MethodCoverage, inputs
from ...errors import InputError
from ...model import Model
from ...result import Summary
from ...sampling import Ensemble, Sampler, ToyOptions, has_prior
from ...sampling.batch import batchable
from ...sampling.ensemble import Proposal
from ...sampling.job import stream
from ...sampling.mixtures import blend, normalised
from ..analysis import Analysis, choice, strength
from ..catalogue import CATALOGUE, chosen, without_worst_cases
from ..custom import Function
from ..hypotheses import TRUTH
from ..options import prepare
from ..significance import WORST_CASES, with_worst_cases
from ..statistics import ProfileRatio
from ..treatments import TREATMENTS, marked, treated
from .judges import Judge, Trial, WorstCaseTable
from .panel import EXCLUSIONS, Panel

DEFAULT_METHODS = ("checked", "plug-in-lr", "prior-predictive", "asymptotic")
ENSEMBLES = ("frequentist", "prior-predictive")
PRECISION, FEWEST_TOYS, MOST_TOYS = 0.05, 1024, 4096
"""By default there are enough outer toys for this relative error on a uniform p value's rates, within these limits."""
CHEAP, CHEAP_TOYS = ("asymptotic", *WORST_CASES), 32_768
COSTLY, COSTLY_TOYS = ("double-bootstrap", "fast-double-bootstrap", "adjusted-plug-in"), 128
OWN_STATISTIC = ("asymptotic", "bartlett", "plug-in", "adjusted-plug-in", "bayes", *WORST_CASES)
ALL_ALIKE = ("posterior-predictive", "conditioning", "bayes")
"""These methods handle all nuisances together, so they take no treatments."""
LEAST_BAYES_ALPHA = 0.005


@dataclass(frozen=True, kw_only=True)
class ExclusionRates(CoverageResult):
    """How often a limit at the confidence level 1 - alpha excludes the true ``signal``."""

    def summary(self) -> Summary:
        rates, relative = super().summary().tables[:2]
        title = f"False exclusion rate: a true signal of strength {self.signal:g} is excluded at 1 - alpha"
        return Summary(super().summary().headline, [replace(rates, title=title), relative])


class Outer(NamedTuple):
    """Where the outer toys come from, and each threshold's relative variance for one of them."""

    ensemble: Ensemble
    proposal: Proposal
    variances: Floats


@batchable
def model_coverage(
    model: Model,
    *,
    alpha: ArrayLike | None = None,
    methods: str | Sequence[str] | None = None,
    ensemble: str = "frequentist",
    signal: float | None = None,
    exclusion: bool = False,
    fitted: bool = False,
    statistic: str | Function | None = None,
    treat: Mapping[str, str] | None = None,
    truth: Model | None = None,
    beta: float | None = None,
    **options: Unpack[ToyOptions],
) -> CoverageResult:
    """How often each method gives p <= ``alpha`` without a signal and, as its power, with a ``signal`` strength.

    With ``exclusion``, or the methods ``cls``, ``clsb`` and ``bayes``: how often limits exclude a true ``signal``.
    The true nuisances are the nominal ones, or with ``fitted`` those of the null fit to the data. The "frequentist"
    ``ensemble`` draws their auxiliary data; the "prior-predictive" one draws them from their priors. ``truth`` is
    another model to draw from. ``toys`` counts the outer toys, and ``precision`` is the relative error of a rate.
    """
    names = chosen(
        methods, [*EXCLUSIONS, *({} if exclusion else CATALOGUE)], EXCLUSIONS if exclusion else DEFAULT_METHODS
    )
    (exclusion, alphas), beta = _check(names, alpha), inputs.chosen_beta(beta, names)
    _refuse_idle(names, statistic, treat)
    choice("ensemble", ensemble, ENSEMBLES)
    mu = strength("signal", 1.0 if signal is None else signal)
    if exclusion and mu == 0:
        raise InputError("signal: no limit excludes a signal strength of 0")
    hybrid, shared = treated(model, treat), {"blind": not fitted, "truth": truth}
    test = prepare(without_worst_cases(hybrid), "toys", mu or 1.0, {**options, **shared, "statistic": statistic})
    analysis, sampler, searched = test.analysis, test.sampler, None
    if set(names) & set(WORST_CASES):
        searched = Analysis(with_worst_cases(hybrid, "supremum", {}), blind=not fitted, truth=truth)
    critical = np.maximum(-ndtri(alphas), 0) ** 2
    with sampler:
        panel = Panel(test, searched, beta, critical)
        judges = {name: panel.judge(name) for name in names}
        source = _truth(analysis, ensemble, mu if exclusion else 0.0, fitted)
        ratio = ProfileRatio(analysis, mu, side=-1) if exclusion else panel.ratio
        outer = _aim(source, ratio, alphas, critical, sampler)
        size, work = _size(names, outer, sampler), functools.partial(_rates, judges, alphas, sampler)
        rates, errors, counts = work("outer toys", outer, size)
        power: Sequence[Floats | None] = [None] * len(names)
        power_errors = power
        if signal is not None and not exclusion:
            source = _truth(analysis, ensemble, mu, fitted)
            *pair, more = work(f"outer toys with signal {mu:g}", Outer(source, source.plain, 1 / alphas), size)
            power, power_errors, counts = list(pair[0]), list(pair[1]), counts + more * [0, 1, 1]
    for k, judge in enumerate(judges.values()):
        if isinstance(judge, WorstCaseTable):
            errors[k] = np.hypot(errors[k], rates[k] * judge.errors(critical))
    return (ExclusionRates if exclusion else CoverageResult)(
        method="toys",
        statistic=test.statistic,
        ensemble=ensemble,
        seed=sampler.seed,
        alpha=alphas,
        methods={
            name: MethodCoverage.from_rates(
                alphas, rates[k], rate_error=errors[k], power=power[k], power_error=power_errors[k]
            )
            for k, name in enumerate(names)
        },
        subject=f"{model.source} at its {'null fit' if fitted else 'nominal values'}",
        signal=mu if exclusion else signal,
        toys=int(counts[0]),
        notes=(
            *(note for note in analysis.notes if not note.startswith("The data were replaced")),
            *_about(analysis, names, test.statistic, counts),
        ),
    )


def _check(names: list[str], alpha: ArrayLike | None) -> tuple[bool, Floats]:
    """Whether the methods are those of limits, and the thresholds."""
    exclusion = names[0] in EXCLUSIONS
    if any((name in EXCLUSIONS) != exclusion for name in names):
        raise InputError(f"method: {', '.join(EXCLUSIONS)} are judged with a signal and the others without; ask apart")
    alphas = inputs.probabilities("alpha", (0.05 if exclusion else DEFAULT_ALPHA) if alpha is None else alpha).ravel()
    least = LEAST_BAYES_ALPHA if "bayes" in names else 1e-30
    if not 0 < alphas.size <= 100 or alphas.min() < least:
        raise InputError(f"alpha: expected 1 to 100 thresholds, and for these methods none below {least:g}")
    return exclusion, alphas


def _refuse_idle(names: list[str], statistic: object, treat: object) -> None:
    """Refuse an option that none of the methods would use."""
    for option, given, takers in (
        ("statistic", statistic not in (None, "lhc"), set(names) - set(OWN_STATISTIC)),
        ("treat", treat, set(names) - {"asymptotic", *ALL_ALIKE}),
    ):
        if given and not takers:
            raise InputError(f"{option}: it has no effect on {', '.join(names)}")


def _truth(analysis: Analysis, name: str, mu: float, fitted: bool) -> Ensemble:
    likelihood = analysis.likelihood
    point = likelihood.at_strength(analysis.generating_point(0) if fitted else likelihood.nominal, mu)
    if TRUTH in likelihood.names:
        point[likelihood.names.index(TRUTH)] = 1
    return Ensemble(likelihood, point, likelihood.observed, has_prior(likelihood) & (name == "prior-predictive"))


def _aim(ensemble: Ensemble, ratio: ProfileRatio, alphas: Floats, critical: Floats, sampler: Sampler) -> Outer:
    """Aim at the ratio's asymptotic critical values, about a sigma apart, and at the true ones where they differ."""
    proposals, deepest = [], np.argsort(alphas)
    for k in deepest[np.unique(np.round(np.sqrt(critical[deepest])), return_index=True)[1]]:
        pilot = sampler.pilot(f"outer toys for alpha = {alphas[k]:g}", ensemble, ratio, critical[k])
        proposals.append(pilot.job.proposal)
        actual = max(pilot.last.threshold_for(math.log(alphas[k])), 0)
        if abs(math.sqrt(actual) - math.sqrt(critical[k])) > 0.5:
            proposals.append(sampler.pilot(f"outer toys for q = {actual:g}", ensemble, ratio, actual).job.proposal)
    proposal = blend(proposals)
    toys = ensemble.draw(stream(sampler.seed, "outer toys: pilot"), FEWEST_TOYS, proposal)
    log_weights = toys.log_weights[np.argsort(-ratio(toys.data).values)] - math.log(FEWEST_TOYS)
    tails, squares = np.logaddexp.accumulate([log_weights, 2 * log_weights], axis=1)
    reached = np.minimum(np.searchsorted(tails, np.log(alphas)), FEWEST_TOYS - 1)
    return Outer(ensemble, proposal, FEWEST_TOYS * np.exp(squares - 2 * tails)[reached] - 1)


def _size(names: list[str], outer: Outer, sampler: Sampler) -> int:
    if sampler.toys:
        return sampler.toys
    needed = math.ceil(outer.variances.max() / (sampler.precision or PRECISION) ** 2)
    if sampler.precision:
        return max(needed, COSTLY_TOYS)
    if set(names) & set(COSTLY):
        return COSTLY_TOYS
    return CHEAP_TOYS if set(names) <= set(CHEAP) else min(max(needed, FEWEST_TOYS), MOST_TOYS)


def _rates(
    judges: Mapping[str, Judge], alphas: Floats, sampler: Sampler, label: str, outer: Outer, size: int
) -> tuple[Floats, Floats, Floats]:
    """The rates and their errors by method and threshold; and the numbers of outer, inner and failed toys."""
    block = 8 if judges.keys() & COSTLY else 4096 if judges.keys() <= set(CHEAP) else 256
    work = functools.partial(_block, judges, np.log(alphas), outer, sampler.seed, label)
    sums, counts = (
        np.sum(parts, axis=0)
        for parts in zip(
            *sampler.map(label, work, [(k, min(block, size - k)) for k in range(0, size, block)]), strict=True
        )
    )
    rates, squares = sums / counts[0]
    errors = np.sqrt(np.maximum(squares - rates**2, 0) / counts[0])
    # Where no toy was rejected, or all were, the error is what one toy would have changed.
    return np.minimum(rates, 1), np.where(errors > 0, errors, alphas * (outer.variances + 1) / counts[0]), counts


def _block(
    judges: Mapping[str, Judge], levels: Floats, outer: Outer, seed: int, label: str, block: tuple[int, int]
) -> tuple[Floats, Floats]:
    first, size = block
    toys = outer.ensemble.draw(stream(seed, label, first), size, outer.proposal)
    weights = np.exp(normalised(toys))
    trial = Trial(toys.data, levels, lambda name: stream(seed, f"{label}: {name}", first))
    rejected = np.array([trial.verdict(name, judge) for name, judge in judges.items()])[:, None] <= levels[:, None]
    return np.array([rejected @ weights, rejected @ weights**2]), np.array([size, trial.toys, trial.failed], float)


def _about(analysis: Analysis, names: list[str], statistic: str, counts: Floats) -> list[str]:
    outer, inner, failed = map(int, counts)
    remarks = [f"The rates come from {outer:,} toys" + (f", with {inner:,} more for their p values." if inner else ".")]
    if failed:
        remarks.append(f"The fits of {failed:,} of those did not converge. They stay in the count.")
    if statistic != "lhc" and (own := [name for name in names if name in OWN_STATISTIC]):
        remarks.append(f"The {statistic} statistic does not apply to {', '.join(own)}.")
    alike = [name for name in names if name in ALL_ALIKE]
    if alike and marked(analysis.likelihood, *TREATMENTS).any():
        remarks.append(f"The treatments do not apply to {', '.join(alike)}, where all nuisances are handled alike.")
    if set(names) & set(WORST_CASES):
        remarks.append(
            "The worst case is read from one grid for all toys, with any other nuisances at their true values."
        )
    return remarks

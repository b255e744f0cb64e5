"""How large can the signal be?"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...arrays import Floats
from ...errors import InputError
from ...model import Model
from ...sampling import Sampler
from ...sampling.batch import batchable
from .. import notes
from ..analysis import Analysis, choice
from ..asymptotics import BANDS
from ..calibration import calibrate
from ..limit_results import BAND_NAMES, CRITERIA, Limit, Limits, stated
from ..options import prepare
from ..statistics import build_statistic
from .asymptotic import asymptotic_limits
from .criterion import BAND_TAILS, NEAREST, TYPICAL, Criterion, Found, as_curve, as_limits, ceiling, level, resolution
from .scan import Question, Scan
from .sums import summed_limits

METHODS = ("toys", "asymptotic", "bayes")
BAYES_ONLY = ("prior", "mu_max", "profiled", "expected", "kind")
FARTHEST_TOYS = 30
"""Toys give up on a limit at this many times the asymptotic one."""
DISAGREEMENT = 0.05


@batchable
def limit(
    model: Model,
    *,
    cl: float = 0.95,
    method: str = "toys",
    criterion: str | None = None,
    asimov: str | None = None,
    **options: Any,
) -> Limit:
    """The upper limit on the signal strength at the level ``cl``, observed and expected.

    ``method`` is ``toys`` (an exact sum where the outcomes are few), ``asymptotic`` or ``bayes``. ``criterion`` is
    ``cls`` (the default) or ``clsb``. ``asimov`` is ``post-fit`` (the default) or ``pre-fit``, for the asymptotic
    method. The other keywords are those of ``TestOptions``, where ``precision`` is the relative error of the limits,
    1% by default; or those of ``bayes_limit``.
    """
    alpha = level(cl)
    if choice("method", method, METHODS) == "bayes":
        from ..bayes import bayes_limit

        options |= {name: value for name, value in (("criterion", criterion), ("asimov", asimov)) if value}
        return bayes_limit(model, cl=cl, **options)
    refuse_others(options, "a limit")
    criterion = choice("criterion", criterion or "cls", CRITERIA)
    test = prepare(model, method, 1.0, options)
    analysis, sampler, rule = test.analysis, test.sampler, Criterion(alpha, criterion == "cls")
    prefit = choice("asimov", asimov or "post-fit", ("post-fit", "pre-fit")) == "pre-fit"
    if asimov and (method != "asymptotic" or test.statistic != "lhc"):
        raise InputError("asimov: only the asymptotic method with the lhc statistic has Asimov data")
    chosen, ensembles = "plug-in" if test.ensemble == "checked" else test.ensemble, dict[str, Found]()
    with sampler:
        if not has_signal(analysis):
            remark = "The signal changes no bin, so this search has no sensitivity to it, and sets no limit."
            answer = formula = Found(as_limits(np.full(1 + len(BANDS), math.inf)), notes=(remark,))
        else:
            # The formula for the profile ratio is quick, and shows every statistic's toys where to start.
            answer = formula = asymptotic_limits(
                analysis, test.statistic if method != "toys" else "lhc", chosen, rule, prefit
            )
            if method == "toys":
                guesses = _guesses(analysis, formula.limits)
                chosen, ensembles = calibrate(
                    analysis,
                    test.ensemble,
                    sampler,
                    lambda e, s: _by_toys(analysis, test.statistic, e, rule, guesses, s),
                )
                answer = ensembles[chosen]
            answer = answer._replace(notes=(*_about_missing(answer.limits), *answer.notes))
        remarks = [*answer.notes, *_about_answer(analysis, test.statistic, chosen, answer, ensembles, formula)]
    return Limit(
        **vars(answer.limits),
        cl=cl,
        poi=model.require_poi(),
        criterion=criterion,
        asymptotic=formula.limits if test.statistic == "lhc" or method == "asymptotic" else None,
        ensembles={name: found.limits for name, found in ensembles.items()},
        curve=answer.curve,
        method=method,
        statistic=test.statistic,
        ensemble=chosen,
        seed=sampler.seed,
        notes=(*analysis.notes, *remarks),
        untrusted=answer.untrusted,
    )


def refuse_others(options: dict[str, Any], what: str) -> None:
    """Refuse the keywords that a frequentist scan over the signal strength has no use for."""
    for name in BAYES_ONLY:
        if options.pop(name, None) is not None:
            raise InputError(f"{name}: only the bayes method takes it")
    if options.get("alternative"):
        raise InputError(f"alternative: {what} needs a signal strength to vary; cls tests one model against another")


def has_signal(analysis: Analysis) -> bool:
    """Whether the signal strength changes any bin."""
    return any(analysis.signal(mu).any() for mu in (1, 2)) or bool(
        analysis.signal(1, analysis.observed.free().point).any()
    )


def _guesses(analysis: Analysis, formula: Limits) -> Floats:
    values = np.array([formula.observed, *formula.expected])
    return np.where(np.isfinite(values), values, 3 * TYPICAL * resolution(analysis) + max(analysis.best_strength, 0))


def _by_toys(analysis: Analysis, name: str, ensemble: str, rule: Criterion, guesses: Floats, sampler: Sampler) -> Found:
    """The limits in one ensemble. A coarse cross-check finds only the observed one."""
    scale, bands = resolution(analysis), BAND_TAILS[: 0 if sampler.is_coarse else None]
    guesses = np.maximum(guesses, NEAREST * scale)
    if exact := summed_limits(analysis, name, ensemble, rule, guesses, sampler):
        return exact
    span = (
        NEAREST * scale * (0.1 if rule.ratio else 1),
        ceiling(analysis, FARTHEST_TOYS * max(float(guesses.max()), scale)),
    )
    # After a large excess, CLs falls within a small part of the limit.
    steepness = guesses[0] / max(guesses[0] - analysis.best_strength, 0.01 * guesses[0])
    fineness = max(2, round(float(steepness))) if name == "lhc" else 2
    question = Question(
        analysis, ensemble, lambda mu: build_statistic(name, analysis, mu, 0), rule, span, bands, fineness=fineness
    )
    found = Scan(f"{ensemble} toys", question, guesses[: 1 + len(bands)], sampler).run()
    values, errors = found.reading.values.copy(), found.reading.value_errors[:, 0].copy()
    if name == "lhc":  # up to the best fit every outcome is in the tail, which needs no estimate
        below = np.asarray(found.strengths) <= analysis.best_strength
        values[below, 0], errors[below] = 1, 0
    curve = as_curve(found.strengths, values, errors)
    limits = as_limits(found.distances, found.errors, found.toys, found.failed_toys)
    return Found(limits, curve, (*found.notes, *notes.about_ties("CLs+b", found.reading.tied)), found.untrusted)


def _about_missing(limits: Limits) -> Iterator[str]:
    values = dict(zip(("observed", *BAND_NAMES), (limits.observed, *limits.expected), strict=True))
    if missing := [name for name, value in values.items() if value == math.inf]:
        yield (
            f"No signal strength is excluded, however large ({', '.join(missing)}): the nuisance parameters can hide "
            "any signal, as a free background of the same shape or an acceptance that can reach zero does."
        )
    if empty := [name for name, value in values.items() if value == 0]:
        yield (
            f"Even a signal too small to be seen is excluded ({', '.join(empty)}), because such data are unlikely "
            "without a signal too. CLs, the default, guards against that."
        )


def _about_answer(
    analysis: Analysis,
    name: str,
    chosen: str,
    answer: Found,
    ensembles: dict[str, Found],
    formula: Found,
) -> Iterator[str]:
    mu, error, rough = answer.limits.observed, answer.limits.observed_error, formula.limits.observed
    yield from notes.about_fits(analysis, None, 0)
    if not 0 < mu < math.inf:
        return
    if not ensembles:
        yield from notes.about_few_events(analysis, mu)
        return
    if name == "lhc" and abs(rough - mu) > DISAGREEMENT * mu + 2 * error:
        fault = "strong" if rough < mu else "weak"
        yield f"The asymptotic formula disagrees: its limit, {stated(rough)}, is too {fault}."
    claims = {way: found.boldness for way, found in ensembles.items()}
    yield from notes.about_ensembles(analysis, chosen, claims, {w: f.limits.cells()[0] for w, f in ensembles.items()})
    statistic = build_statistic(name, analysis, mu, 0)
    if "plug-in" in ensembles and statistic.fitted:
        yield from notes.about_displacement(analysis, mu, statistic.observe(analysis.observed).gradient)

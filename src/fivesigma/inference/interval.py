"""Where does the signal strength lie? Feldman-Cousins and profile-likelihood intervals; Bayesian ones are handed on."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtri

from ..errors import InputError
from ..model import Model
from ..sampling import Sampler
from ..sampling.batch import batchable
from . import notes
from .analysis import Analysis, choice
from .calibration import exact_distributions
from .fit import profile_interval
from .limit.asymptotic import CURVE_POINTS, Profile
from .limit.criterion import Criterion, ceiling, level, resolution
from .limit.scan import Question, Scan
from .limit.sums import TOLERANCE, TooManyOutcomesError, outermost
from .limit.upper import FARTHEST_TOYS, METHODS, has_signal, refuse_others
from .limit_results import Curve, Interval
from .options import prepare
from .roots import crossing
from .statistics import ProfileRatio
from .treatments import marked

ISLANDS = 0.4
"""An exact sum looks this much further from the best fit for signal strengths that are accepted again."""


class End(NamedTuple):
    """One end of an interval. ``tested`` has a row for each signal strength: it, its p value and the error of that."""

    mu: float
    error: float = 0.0
    tested: tuple[tuple[float, float, float], ...] = ()
    toys: int = 0
    failed_toys: int = 0
    notes: tuple[str, ...] = ()
    untrusted: str | None = None


@batchable
def interval(model: Model, *, cl: float = 0.68, method: str = "toys", **options: Any) -> Interval:
    """The interval of the signal strength at the level ``cl``.

    ``toys`` gives the Feldman-Cousins interval: the strengths that the two-sided profile ratio does not reject, with
    an exact sum where the outcomes are few. ``asymptotic`` gives the profile-likelihood interval. Their keywords are
    those of ``TestOptions``; ``precision`` is the relative error of each end's distance from the best fit, 1% by
    default. ``bayes`` takes those of ``bayes_interval``.
    """
    alpha = level(cl)
    if choice("method", method, METHODS) == "bayes":
        from .bayes import bayes_interval

        return bayes_interval(model, cl=cl, **options)
    refuse_others(options, "an interval")
    if options.get("statistic") not in (None, "lhc"):
        raise InputError("statistic: an interval orders outcomes by the two-sided profile ratio, and takes no other")
    if options.get("ensemble") == "checked":
        raise InputError("ensemble: an interval uses one ensemble, plug-in by default; checked is for limit and cls")
    test = prepare(model, method, 1.0, options | {"ensemble": options.get("ensemble") or "plug-in"})
    analysis, sampler = test.analysis, test.sampler
    if marked(analysis.likelihood, "supremum").any() and method == "toys":
        raise InputError("treat: an interval cannot take a nuisance at its supremum; treat it as plug-in or prior")
    with sampler:
        rough = (-math.inf if analysis.uncapped else 0.0, math.inf)
        if sensitive := has_signal(analysis):
            rough = profile_interval(analysis.observed, float(ndtri(alpha / 2)) ** 2, resolution(analysis))
        ends = [End(rough[0]), End(rough[1])]
        if sensitive and method == "toys":
            ends = [
                _end(analysis, test.ensemble, alpha, side, mu, sampler) for side, mu in zip((-1, 1), rough, strict=True)
            ]
        low, high = ends
        tested = sorted({row[0]: row for end in ends for row in end.tested}.values())
        curve = Curve(*zip(*tested, strict=True)) if tested else _profile_curve(analysis, rough)
        remarks = [
            *analysis.notes,
            *dict.fromkeys(low.notes + high.notes),
            *_about(analysis, method, test.ensemble, ends),
        ]
    return Interval(
        interval=(low.mu, high.mu),
        interval_error=(low.error, high.error),
        mu=analysis.best_strength,
        cl=cl,
        poi=model.require_poi(),
        toys=low.toys + high.toys,
        failed_toys=low.failed_toys + high.failed_toys,
        asymptotic=rough,
        curve=curve,
        method=method,
        statistic="two-sided lhc",
        ensemble=test.ensemble,
        seed=sampler.seed,
        notes=tuple(remarks),
        untrusted=low.untrusted or high.untrusted,
    )


def _end(analysis: Analysis, ensemble: str, alpha: float, side: int, rough: float, sampler: Sampler) -> End:
    """The Feldman-Cousins end below or above the best fit, from the profile likelihood's ``rough`` one."""
    best, scale = analysis.best_strength, resolution(analysis)
    guess = abs(rough - best) if math.isfinite(rough) else 5 * scale
    bounded = side < 0 and not analysis.uncapped
    if bounded and best < 1e-3 * scale:
        return End(0.0)
    span = 1e-3 * guess, best if bounded else FARTHEST_TOYS * max(guess, scale)
    if side > 0:
        span = span[0], ceiling(analysis, best + span[1]) - best
    statistic, criterion = partial(ProfileRatio, analysis, side=0), Criterion(alpha, ratio=False)
    question = Question(analysis, ensemble, statistic, criterion, span, origin=best, direction=side)
    try:
        end = _summed_end(question, guess, sampler)
    except TooManyOutcomesError:
        found = Scan(
            f"{ensemble} toys {'above' if side > 0 else 'below'} the best fit", question, np.array([guess]), sampler
        ).run()
        columns = found.strengths, found.reading.values[:, 0], found.reading.value_errors[:, 0]
        tested = tuple(zip(*(column.tolist() for column in columns), strict=True))
        mu, error = question.strength(float(found.distances[0])), float(found.errors[0])
        end = End(mu, error, tested, found.toys, found.failed_toys, found.notes, found.untrusted)
    return end._replace(mu=max(end.mu, 0.0)) if bounded else end


def _summed_end(question: Question, guess: float, sampler: Sampler) -> End:
    analysis, criterion, (_, farthest), seen = (
        question.analysis,
        question.criterion,
        question.span,
        dict[float, float](),
    )

    def excess(distance: float) -> float:
        mu = question.strength(min(distance, farthest))
        if mu not in seen:
            statistic = question.statistic(mu)
            threshold = statistic.observe(analysis.observed).threshold
            exact = exact_distributions(analysis, question.ensemble, statistic, [mu], threshold, sampler)
            if exact is None:
                raise TooManyOutcomesError
            seen[mu] = exact[0].tail(threshold).p
        return criterion.excess(seen[mu])

    distance = crossing(excess, criterion.excess(1.0), guess, TOLERANCE)
    if distance < math.inf:
        end = min((1 + ISLANDS) * distance, farthest)
        distance = math.inf if end == farthest and excess(end) < 0 else outermost(excess, distance, end)
    return End(question.strength(distance), tested=tuple((mu, p, 0.0) for mu, p in seen.items()))


def _profile_curve(analysis: Analysis, ends: tuple[float, float]) -> Curve | None:
    low, high = ends
    if not math.isfinite(high - low):
        return None
    start = low - (high - low) / 2
    strengths = np.linspace(start if analysis.uncapped else max(start, 0), high + (high - low) / 2, 2 * CURVE_POINTS)
    return Curve(tuple(strengths.tolist()), tuple(chdtrc(1, Profile(analysis.observed).rises(strengths)).tolist()))


def _about(analysis: Analysis, method: str, ensemble: str, ends: list[End]) -> Iterator[str]:
    yield from notes.about_fits(analysis, None)
    if not all(math.isfinite(end.mu) for end in ends):
        yield "The data do not bound the signal strength: the signal changes no bin, or the nuisances can hide it."
    elif method == "asymptotic":
        yield from notes.about_few_events(analysis, ends[1].mu)
    if method == "toys":
        yield from notes.about_ensembles(analysis, ensemble, {}, {})

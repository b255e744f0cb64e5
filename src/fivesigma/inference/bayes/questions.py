"""Bayesian upper limits and credible intervals."""

import math
from collections.abc import Callable
from typing import Any, Unpack

import numpy as np

from ...arrays import Floats
from ...model import Model
from ...model.names import counted
from ...sampling.posterior import StrengthPrior
from .. import notes
from ..analysis import choice
from ..limit.criterion import level
from ..limit_results import Curve, Interval, Limit, Limits
from .expected import expected_limits
from .marginal import Answer, marginal_answer
from .priors import Prior
from .problem import BayesOptions, Problem
from .profile import profile_posterior
from .tabulated import Tabulated
from .tail import about_tail, far_tail, refuse_pole

KINDS = {"shortest": Tabulated.shortest, "central": Tabulated.central}
ENSEMBLES = ("plug-in", "prior-predictive")
STARTS = 16
CURVE_CELLS = 80


def bayes_limit(
    model: Model,
    *,
    cl: float = 0.95,
    prior: Prior | None = "flat",
    mu_max: float | None = None,
    profiled: bool = False,
    expected: bool = True,
    ensemble: str | None = None,
    toys: int | None = None,
    **options: Unpack[BayesOptions],
) -> Limit:
    """The signal strength below which the posterior has the probability ``cl``.

    ``prior`` is ``flat`` in the strength, flat in the signal ``yield``, a formula such as ``1/sqrt(mu)``, or a
    function; ``mu_max`` cuts it off. The nuisances are integrated out, or fitted if ``profiled``. The ``expected``
    limits come from background-only ``toys`` of an ``ensemble``, by default as many ``plug-in`` ones as are needed.
    """
    level(cl)
    ensemble = choice("ensemble", ensemble or "plug-in", ENSEMBLES)
    problem = Problem(model, options, prior, mu_max, profiled=profiled, toys=toys)
    # The observed limit is the cheap part, so by default it gets a smaller error.
    precision = problem.sampler.precision or problem.precision / 2
    with problem.sampler:
        answer, shared = _answer(problem, cl, lambda table: table.quantile([cl]), lambda limit: precision * limit[0])
        observed, error = (float(answer.values[0]), float(answer.errors[0])) if answer else (math.inf, 0.0)
        bands = Limits(observed, (math.inf,) * 5 * expected, 0.0, (0.0,) * 5 * expected)
        if answer and answer.untrusted:
            bands = Limits(observed)
            shared["notes"] += ("With chains that do not converge, there are no expected limits.",) * expected
        elif answer and expected:
            bands = expected_limits(problem, problem.analysis.ensemble(ensemble, 0.0), cl, answer)
            shared["notes"] += tuple(_about_bands(problem, bands))
    return Limit(
        observed=observed,
        observed_error=error,
        expected=bands.expected,
        expected_error=bands.expected_error,
        ensemble=ensemble if expected else None,
        toys=bands.toys,
        failed_toys=bands.failed_toys,
        **shared,
    )


def bayes_interval(
    model: Model,
    *,
    cl: float = 0.68,
    prior: Prior | None = "flat",
    mu_max: float | None = None,
    profiled: bool = False,
    kind: str | None = "shortest",
    uncapped: bool = False,
    **options: Unpack[BayesOptions],
) -> Interval:
    """The ``shortest`` or the ``central`` interval in which the posterior has the probability ``cl``.

    The prior is as for ``bayes_limit``; ``uncapped`` extends it below zero. The precision is relative to the length.
    """
    level(cl)
    ends = KINDS[choice("kind", kind or "shortest", KINDS)]
    problem = Problem(model, options, prior, mu_max, profiled=profiled, uncapped=uncapped)
    with problem.sampler:
        answer, shared = _answer(
            problem, cl, lambda table: ends(table, cl), lambda both: problem.precision * np.ptp(both) / 2, smooth=True
        )
    if answer is None:
        return Interval(interval=(math.nan, math.inf), interval_error=(0.0, 0.0), mu=math.nan, **shared)
    (low, high), (low_error, high_error) = answer.values.tolist(), answer.errors.tolist()
    return Interval(interval=(low, high), interval_error=(low_error, high_error), mu=answer.table.mode, **shared)


def _answer(
    problem: Problem,
    cl: float,
    read: Callable[[Tabulated], Floats],
    allowed: Callable[[Floats], float],
    smooth: bool = False,
) -> tuple[Answer | None, dict[str, Any]]:
    """What ``read`` takes from the posterior, if that converges, and the fields that limits and intervals share."""
    refuse_pole(problem)
    analysis, tail = problem.analysis, far_tail(problem)
    remarks, reason = about_tail(problem, tail, cl)
    shared = {
        "method": "bayes",
        "cl": cl,
        "poi": problem.name,
        "prior": problem.description,
        "seed": problem.sampler.seed,
    }
    remarks = [*analysis.notes, *problem.about_nuisances(), *remarks]
    if reason:
        if not problem.by_quadrature and problem.prior == StrengthPrior():
            remarks.append("A prior that is flat in the signal yield (--prior yield) may converge without a cut-off.")
        return None, {**shared, "notes": tuple(remarks), "untrusted": reason}
    if problem.by_quadrature:
        table = profile_posterior(problem, analysis.data, analysis.observed.free().minima.points, STARTS)
        answer = Answer(read(table), np.zeros_like(read(table)), table)
        remarks += notes.about_fits(analysis, None)
    else:
        answer = marginal_answer(problem, read, allowed, smooth)
    if not tail.matters(cl) and answer.table.quantile(1 - (1 - cl) / 100) > 0.9 * problem.highest:
        remarks.append("The posterior reaches the cut-off, so the answer depends on where that is put.")
    return answer, {
        **shared,
        "notes": (*remarks, *answer.notes),
        "untrusted": answer.untrusted,
        "convergence": answer.convergence,
        "posterior": _curve(answer, cl),
    }


def _curve(answer: Answer, cl: float) -> Curve:
    """The mean density in equal cells, which reach well past the answer."""
    table = answer.table
    first, low, high, far = table.quantile([0, 1e-4, max(cl, 0.95), 1 - min(1 - cl, 0.05) / 50])
    low, high = (first if low - first < 0.2 * (high - low) else low), max(high, answer.values.max())
    edges = np.linspace(low, min(far, high + 1.5 * (high - low)), CURVE_CELLS + 1)
    density = np.diff(np.interp(edges, table.edges, table.cumulative)) / np.diff(edges)
    errors = answer.density_errors(edges).tolist() if answer.density_errors else []
    return Curve(tuple(((edges[1:] + edges[:-1]) / 2).tolist()), tuple(density.tolist()), tuple(errors))


def _about_bands(problem: Problem, bands: Limits) -> list[str]:
    remarks, worst = [], max(np.divide(bands.expected_error, bands.expected))
    if worst > 1.2 * problem.precision and not problem.sampler.toys:
        remarks.append(f"The expected limits are known to {worst:.1%} at worst, short of the precision.")
    if bands.failed_toys:
        remarks.append(
            f"The fits that put the outcomes in order did not converge for {counted(bands.failed_toys, 'toy')}. "
            "They stay in the count."
        )
    return remarks

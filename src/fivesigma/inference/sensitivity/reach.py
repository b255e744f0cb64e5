"""What can this search reach?"""

import math
from collections.abc import Callable, Mapping
from typing import Any, Unpack

import numpy as np

from ...errors import InputError
from ...model import Model
from ...sampling import Distribution, Sampler
from ...sampling.batch import batchable
from ..analysis import choice
from ..asymptotics import BANDS
from ..options import TestOptions, prepare
from ..treatments import marked
from .luminosity import by_formula, by_toys
from .outlook import EXCLUSION, Measured, Outlook, Search
from .results import GOALS, RULES, SIGMAS, Sensitivity


@batchable
def sensitivity(
    model: Model,
    *,
    mu: float = 1.0,
    method: str = "toys",
    systematics: str = "fixed",
    luminosity: bool = True,
    **options: Unpack[TestOptions],
) -> Sensitivity:
    """The significance to expect from a signal of strength ``mu``, and the data that it takes to exclude or find it.

    It starts from the nominal model, and reads no data. With more data, ``systematics`` stay ``fixed`` in relative
    size, or ``shrink`` with its square root. ``luminosity=False`` leaves the factors out. The other keywords are those
    of ``TestOptions``.
    """
    choice("systematics", systematics, RULES)
    if systematics == "shrink" and not luminosity:
        raise InputError("systematics: they shrink only with more data, and the luminosity factors were left out")
    _refuse_unused(options)
    settings = {**options, "ensemble": options.get("ensemble") or "plug-in"}
    runs: list[Distribution] = []

    def search(factor: float, with_signal: bool) -> Search:
        """The search with ``factor`` times the data."""
        rule = {"shrink_systematics": systematics == "shrink"}
        scaled = {k: m.scale_luminosity(factor, **rule) for k, m in settings.items() if isinstance(m, Model)}
        injected = (1.0 if options.get("alternative") else mu) * with_signal
        keywords = settings | scaled | {"inject": injected}
        test = prepare(model.scale_luminosity(factor, **rule), method, mu, keywords, rival_only=True)
        return Search(test.analysis, test.statistic, test.ensemble, test.mu, runs)

    test = prepare(model, method, mu, settings | {"blind": True}, rival_only=True)
    if marked(test.analysis.likelihood, "supremum").any() and method == "toys":
        raise InputError("treat: sensitivity cannot take a nuisance at its supremum; treat it as plug-in or prior")
    likelihood, remarks = test.analysis.likelihood, list(model.notes)
    signal = test.analysis.signal(test.mu)
    s, b = abs(signal.sum()), likelihood.yields(likelihood.at_strength(likelihood.nominal, 0))[signal != 0].sum()
    with test.sampler as sampler:
        now = search(1.0, True)
        z = now.asymptotic_z() if signal.any() else 0.0
        if now.lacks_background():
            z = math.inf
            if method == "asymptotic":
                raise InputError(
                    f"{model.source}: a bin with signal has no background, so only toys give its sensitivity"
                )
        if not z > 1e-5:
            outlook = Outlook([Measured(0.0)] * len(BANDS), [Measured(0.0)] * len(SIGMAS))
            factors = dict.fromkeys(GOALS if luminosity else (), Measured(math.inf))
            remarks.append(
                "This search has no sensitivity: the signal changes no bin, or the nuisance parameters can hide it."
            )
        else:
            outlook = now.outlook(sampler) if method == "toys" else now.asymptotic_outlook()
            factors = {
                goal: _factor(search, goal, sampler if method == "toys" else None) for goal in GOALS if luminosity
            }
            remarks += [*outlook.notes, *_about_reach(factors, outlook, systematics)]
    growth = _growth(search, factors) if factors and 1e-5 < z < math.inf else ()
    return Sensitivity(
        expected_z=outlook.band[2].value,
        expected_z_error=outlook.band[2].error,
        expected_z_band=tuple(z.value for z in outlook.band),
        expected_z_band_error=tuple(z.error for z in outlook.band),
        discovery_probability={str(k): chance.value for k, chance in zip(SIGMAS, outlook.chances, strict=True)},
        discovery_probability_error={str(k): chance.error for k, chance in zip(SIGMAS, outlook.chances, strict=True)},
        luminosity={goal: factor.value for goal, factor in factors.items()},
        luminosity_error={goal: factor.error for goal, factor in factors.items()},
        systematics=systematics,
        mu=mu,
        asymptotic_z=z,
        s_over_sqrt_b=float(s / np.sqrt(b)) if b > 0 else math.inf if s else 0.0,
        s_over_sqrt_s_plus_b=float(s / np.sqrt(b + signal.sum())) if b + signal.sum() > 0 else math.inf if s else 0.0,
        toys=sum(run.toys for run in runs),
        failed_toys=sum(run.tally.failed for run in runs),
        growth=growth,
        method=method,
        statistic=test.statistic,
        ensemble=test.ensemble,
        seed=sampler.seed,
        notes=tuple(remarks),
        untrusted=outlook.untrusted,
    )


def _refuse_unused(options: Mapping[str, Any]) -> None:
    for name in ("blind", "inject", "uncapped"):
        if options.get(name):
            raise InputError(f"{name}: sensitivity reads no data; mu is the strength of the signal that it expects")
    if options.get("ensemble") == "checked":
        raise InputError("ensemble: sensitivity uses one ensemble, plug-in by default; checked is for tests of data")


def _factor(search: Callable[[float, bool], Search], goal: str, sampler: Sampler | None) -> Measured:
    """The luminosity factor for one of ``GOALS``: by the formula, and from there by toys if there is a sampler."""
    at_zero = EXCLUSION.excess(1.0) if goal == "exclusion" else -float(goal)

    def formula(factor: float) -> float:
        if goal == "exclusion":
            return search(factor, False).asymptotic_exclusion()
        return search(factor, True).asymptotic_z() + at_zero

    def toys(factor: float) -> Measured:
        assert sampler
        label = f" for {GOALS[goal]} with {factor:.17g} times the data"
        if goal == "exclusion":
            return search(factor, False).exclusion(label, sampler)
        z, error = search(factor, True).median_z(label, sampler)
        return Measured(z + at_zero, error)

    guess = by_formula(formula, at_zero)
    if sampler is None or guess == math.inf:
        return Measured(guess)
    return by_toys(toys, at_zero, guess, max((formula(1.1 * guess) - formula(guess / 1.1)) / math.log(1.21), 0.02))


def _growth(
    search: Callable[[float, bool], Search], factors: Mapping[str, Measured]
) -> tuple[tuple[float, float], ...]:
    shown = [1.0, *(factor.value if factor.value < math.inf else 30 for factor in factors.values())]
    return tuple((k, search(k, True).asymptotic_z()) for k in np.geomspace(min(shown) / 3, 3 * max(shown), 13).tolist())


def _about_reach(factors: Mapping[str, Measured], outlook: Outlook, systematics: str) -> list[str]:
    remarks = []
    if missed := [GOALS[goal] for goal, factor in factors.items() if factor.value == math.inf]:
        cause = (
            "systematics"
            if systematics == "fixed"
            else "uncertainties that do not shrink, such as Monte Carlo statistics,"
        )
        remarks.append(f"No amount of data gives {' or '.join(missed)}: the {cause} bound the sensitivity.")
    if any(z.value == math.inf for z in outlook.band):
        remarks.append("An infinite z is an outcome that the background cannot give.")
    return remarks

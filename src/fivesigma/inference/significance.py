"""How surprising are the data without a signal?"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Unpack

import numpy as np
from scipy.special import ndtr

from ..counting.inputs import chosen_beta
from ..errors import InputError
from ..model import Model
from ..result import NOT_IN_JSON, Result, Summary, Table
from ..sampling import Tail
from ..sampling.batch import batchable
from . import notes
from .adjustments import ADJUSTMENTS, Adjusted
from .analysis import JOINT_ENSEMBLES, NOTHING, Analysis, choice
from .asymptotics import asymptotic_z
from .calibration import calibrate
from .custom import DISCREPANCIES, Discrepancy, Function, FunctionStatistic
from .options import Test, TestOptions, prepare
from .pvalue import PValue, effort, null_tail
from .statistics import ProfileRatio, TestStatistic, build_statistic
from .treatments import treated

__all__ = ["METHODS", "PValue", "Significance", "effort", "null_tail", "significance"]

WORST_CASES = ("supremum", "confidence-set")
METHODS = ("toys", "asymptotic", *ADJUSTMENTS, *WORST_CASES)


@dataclass(frozen=True, kw_only=True)
class Significance(Result):
    """The evidence against no signal.

    ``q`` is the observed statistic (a discrepancy's posterior mean) and ``mu`` the best-fit signal strength.
    ``ensembles`` holds the tail in each ensemble that was run. The answer repeats the one named by ``ensemble``, unless
    the method adjusts it. ``toys`` is 0 for an exact sum. ``worst`` has the nuisances' values in a worst case.
    """

    p: float
    p_error: float
    z: float
    z_error: float
    is_bound: bool
    q: float
    mu: float | None
    toys: int
    failed_toys: int
    asymptotic: PValue
    ensembles: Mapping[str, PValue]
    worst: Mapping[str, float] = field(default_factory=dict)
    beta: float | None = None
    bartlett_factor: float | None = None
    threshold: float = field(default=math.nan, repr=False, metadata=NOT_IN_JSON)

    @property
    def answer(self) -> PValue:
        return PValue(self.p, self.z, self.p_error, self.z_error, self.toys, self.failed_toys, self.is_bound)

    def summary(self) -> Summary:
        z, p = self.answer.cells()
        rows = [(self.method, z, p, f"{self.toys:,} toys" * bool(self.toys))] * (
            self.method in (*ADJUSTMENTS, "confidence-set")
        )
        suffix = ", at its worst" * bool(self.worst)
        rows += [(name + suffix, *found.cells(), effort(found.distribution)) for name, found in self.ensembles.items()]
        rows += [] if math.isnan(self.asymptotic.p) else [("asymptotic", *self.asymptotic.cells(), "")]
        numbers = {
            "observed statistic": self.q,
            "best-fit signal strength": self.mu,
            "Bartlett's factor": self.bartlett_factor,
            "beta": self.beta,
        }
        facts = [(name, f"{number:.5g}") for name, number in numbers.items() if number is not None]
        return Summary(f"Significance: {z}, {p}", [Table(rows), Table(facts)])


@batchable
def significance(
    model: Model,
    *,
    method: str = "toys",
    mu: float = 1.0,
    beta: float | None = None,
    discrepancy: str | Function | None = None,
    **options: Unpack[TestOptions],
) -> Significance:
    """The p value of the data under no signal, by one of ``METHODS``.

    ``mu`` is the rival signal strength of the statistics that need one, ``tevatron`` and ``lep``. ``beta`` is the
    chance that the confidence set misses. A ``discrepancy`` takes the statistic's place in the posterior-predictive
    ensemble: ``chi-square``, ``deviance``, or a function of rows of counts and of their expectations. The other
    keywords are those of ``TestOptions``.
    """
    chosen_beta(beta, [method])
    keywords: dict[str, Any] = dict(options)
    if discrepancy is not None:
        keywords["ensemble"] = _ensemble_of_discrepancy(method, keywords)
        function = (
            discrepancy if callable(discrepancy) else DISCREPANCIES[choice("discrepancy", discrepancy, DISCREPANCIES)]
        )
    if method in WORST_CASES:
        model = with_worst_cases(model, method, keywords)
    test = prepare(model, method, mu, keywords, methods=METHODS, rival_only=True)
    if mu != 1 and test.statistic not in ("tevatron", "lep") and not test.has_alternative:
        raise InputError("mu: only the tevatron and lep statistics compare with a given signal strength")
    with test.sampler:
        if discrepancy is None:
            return assess(test, method, build_statistic(test.statistic, test.analysis, 0, test.mu), beta)
        test = test._replace(statistic=f"{'custom' if callable(discrepancy) else discrepancy} discrepancy")
        return assess(test, method, Discrepancy(function, test.analysis.likelihood, test.analysis.counts))


def with_worst_cases(model: Model, method: str, options: Mapping[str, Any]) -> Model:
    """The model with its nuisances to search marked: unless some already are, all that have no other treatment."""
    if options.get("ensemble") in JOINT_ENSEMBLES:
        raise InputError(f"ensemble: {options['ensemble']} leaves no nuisance for the {method} method to search")
    model = treated(model, options.get("treat"))
    nuisances = [p for p in model.parameters if not p.fixed and p.name != model.poi]
    if any(p.treatment == "supremum" for p in nuisances):
        return model
    marks = {p.name: replace(p, treatment="supremum") for p in nuisances if not p.treatment}
    return replace(model, parameters=tuple(marks.get(p.name, p) for p in model.parameters))


def _ensemble_of_discrepancy(method: str, options: Mapping[str, Any]) -> str:
    if options.get("statistic"):
        raise InputError("give a statistic or a discrepancy, not both")
    if options.get("ensemble") not in (None, "posterior-predictive") or method not in ("toys", "double-bootstrap"):
        raise InputError(
            "discrepancy: it depends on the parameters, so it needs the posterior-predictive ensemble, "
            "with the method toys or double-bootstrap"
        )
    return "posterior-predictive"


def assess(test: Test, method: str, statistic: TestStatistic, beta: float | None = None) -> Significance:
    """Run a prepared test, whose sampler has been entered."""
    analysis, sampler = test.analysis, test.sampler
    beta = chosen_beta(beta, [method]) if method == "confidence-set" else None
    if method in ADJUSTMENTS:
        ADJUSTMENTS[method].check(test, method)
    if test.ensemble == "conditional":  # it is refused, if at all, whatever the data show
        analysis.ensemble(test.ensemble, 0)
    value, threshold, asymptotic = _observe(test, statistic)
    remarks = list(notes.about_fits(analysis, None, 0))
    if settled := _settled_without_toys(analysis, statistic, value):
        asymptotic = asymptotic if math.isnan(asymptotic.p) else settled.answer
        outcome, chosen = settled, "plug-in" if test.ensemble == "checked" else test.ensemble
    elif method == "asymptotic":
        few = notes.about_few_events(analysis, analysis.best_strength or test.mu)
        outcome, chosen = Adjusted(asymptotic, {}, list(few)), test.ensemble
    elif method in ADJUSTMENTS:
        outcome, chosen = ADJUSTMENTS[method].run(test, statistic, threshold), test.ensemble
    else:
        chosen, found = calibrate(
            analysis, test.ensemble, sampler, lambda e, s: null_tail(analysis, statistic, threshold, e, s), beta
        )
        outcome = Adjusted(found[chosen], found, list(_about_toys(analysis, statistic, chosen, found, asymptotic)))
    answer, untrusted = outcome.answer if beta is None else _plus(outcome.answer, beta), outcome.untrusted
    if chosen in outcome.ensembles and (distribution := outcome.ensembles[chosen].distribution):
        outcome.notes.extend(notes.about_toys("p", distribution, distribution.tail(threshold), sampler))
        if not isinstance(statistic, Discrepancy):
            outcome.notes.extend(notes.about_ties("p", notes.tied_share(distribution, threshold)))
        untrusted = untrusted or notes.distrust("p", distribution, distribution.tail(threshold))
    return Significance(
        **{name: getattr(answer, name) for name in ("p", "p_error", "z", "z_error", "is_bound", "toys", "failed_toys")},
        q=math.inf if settled and settled.answer.p == 0 and statistic.fitted else statistic.junk_sign * value + 0.0,
        mu=None if test.has_alternative else analysis.best_strength,
        asymptotic=asymptotic,
        ensembles=outcome.ensembles,
        worst=analysis.worst,
        beta=beta,
        bartlett_factor=outcome.factor,
        threshold=threshold,
        method=method,
        statistic=test.statistic,
        ensemble=chosen,
        seed=sampler.seed,
        notes=(*analysis.notes, *remarks, *outcome.notes),
        untrusted=untrusted,
    )


def _observe(test: Test, statistic: TestStatistic) -> tuple[float, float, PValue]:
    """The observed value, where its tail starts, and the asymptotic p value: not a number if there is no formula."""
    analysis, unknown = test.analysis, PValue(math.nan, math.nan)
    if isinstance(statistic, Discrepancy):
        draws = np.vstack(analysis.posterior(0))  # type: ignore[call-overload]
        expected = np.maximum(analysis.likelihood.yields(draws), 0)
        return (
            float(statistic.at(np.broadcast_to(analysis.counts, expected.shape), expected, draws).mean()),
            0.0,
            unknown,
        )
    observed = statistic.observe(analysis.observed)
    if isinstance(statistic, FunctionStatistic):
        return observed.value, observed.threshold, unknown
    z = asymptotic_z(analysis, statistic, test.ensemble)
    return observed.value, observed.threshold, PValue(float(ndtr(-z)), z)


def _plus(found: PValue, beta: float) -> PValue:
    if found.p == 1:
        return found
    total = min(found.p + beta, 1)
    tail = Tail(math.log(total), found.p_error / total)
    return replace(found, p=total, z=tail.z, z_error=0.0 if found.is_bound else tail.z_error)


def _settled_without_toys(analysis: Analysis, statistic: TestStatistic, value: float) -> Adjusted | None:
    if isinstance(statistic, ProfileRatio) and value == 0 and not statistic.signed:
        return Adjusted(
            PValue(1.0, 0.0), {}, ["There is no excess: the best fit has no signal. So q = 0, p = 1 and z = 0."]
        )
    for b in np.flatnonzero(
        (analysis.counts > 0) & (analysis.likelihood.yields(analysis.generating_point(0)) < NOTHING)
    ):
        reason = f"events were seen in {analysis.likelihood.bin_name(int(b))}, where no background is possible"
        return Adjusted(PValue(0.0, math.inf), {}, [f"p is exactly 0: {reason}."])
    return None


def _about_toys(
    analysis: Analysis, statistic: TestStatistic, chosen: str, found: dict[str, PValue], asymptotic: PValue
) -> Iterator[str]:
    answer = found[chosen]
    if answer.is_bound:
        yield f"None of the {answer.toys:,} toys reached the observed value, so p is a bound, at 95% confidence."
    else:
        yield from notes.about_asymptotics(answer.z, answer.z_error, asymptotic.z, asymptotic.cells()[0])
    claims = {name: one.boldness for name, one in found.items()}
    yield from notes.about_ensembles(analysis, chosen, claims, {name: one.cells()[0] for name, one in found.items()})
    if "plug-in" in found and statistic.fitted:
        yield from notes.about_displacement(analysis, 0, statistic.observe(analysis.observed).gradient)
    if analysis.worst and not statistic.fitted:
        yield "This statistic's tail, unlike a likelihood ratio's, follows the nuisances, so their range sets its p."

"""How surprising are the data without a signal?"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Unpack

import numpy as np
from scipy.special import ndtr

from ..model import Model
from ..result import NOT_IN_JSON, Result, Summary, Table, rounded
from ..sampling import Distribution, Sampler, Tail
from . import notes
from .analysis import NOTHING, Analysis
from .asymptotics import asymptotic_z
from .calibration import calibrate, exact_distributions
from .options import TestOptions, prepare
from .statistics import ProfileRatio, TestStatistic, build_statistic

BOUND_EVENTS = 3.0
"""A tail that no plain toy reached holds fewer than this many, at 95% confidence."""


@dataclass(frozen=True)
class PValue:
    """A p value and its one-sided significance. If ``is_bound``, no toy reached the tail: p is less, and z more."""

    p: float
    z: float
    p_error: float = 0.0
    z_error: float = 0.0
    toys: int = 0
    failed_toys: int = 0
    is_bound: bool = False
    distribution: Distribution | None = field(default=None, repr=False, compare=False, metadata=NOT_IN_JSON)

    @classmethod
    def of(cls, distribution: Distribution, threshold: float) -> "PValue":
        """The tail of a distribution."""
        tail = distribution.tail(threshold)
        is_bound = tail.toys == 0 and not distribution.exact
        if is_bound:
            tail = Tail(math.log(-math.expm1(-BOUND_EVENTS / distribution.toys)))
        counts = distribution.toys, distribution.tally.failed
        return cls(tail.p, tail.z, tail.p if is_bound else tail.error, tail.z_error, *counts, is_bound, distribution)

    @property
    def boldness(self) -> tuple[float, float]:
        return max(self.z, -3), self.z_error

    def cells(self) -> tuple[str, str]:
        """z and p in words."""
        if self.is_bound:
            return f"z > {self.z:.2f}", f"p < {self.p:.2g}"
        return f"z = {rounded(self.z, self.z_error)}", f"p = {rounded(self.p, self.p_error)}"


@dataclass(frozen=True, kw_only=True)
class Significance(Result):
    """The evidence against no signal.

    ``q`` is the observed statistic and ``mu`` the best-fit signal strength. ``ensembles`` holds what each ensemble
    that was run gave; the other fields repeat the one named by ``ensemble``. ``toys`` is 0 for an exact sum.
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
    threshold: float = field(default=math.nan, repr=False, metadata=NOT_IN_JSON)

    def summary(self) -> Summary:
        z, p = PValue(self.p, self.z, self.p_error, self.z_error, is_bound=self.is_bound).cells()
        rows = [(name, *found.cells(), effort(found.distribution)) for name, found in self.ensembles.items()]
        rows.append(("asymptotic", *self.asymptotic.cells(), ""))
        facts = [("observed statistic", f"{self.q:.5g}")]
        facts += [] if self.mu is None else [("best-fit signal strength", f"{self.mu:.4g}")]
        return Summary(f"Significance: {z}, {p}", [Table(rows), Table(facts)])


def effort(*distributions: Distribution | None) -> str:
    """How distributions were found, in a few words."""
    made = [distribution for distribution in distributions if distribution]
    if not made or made[0].exact:
        return "exact sum" if made else ""
    sampling = "importance-sampled " if any(distribution.weighted for distribution in made) else ""
    return f"{sum(distribution.toys for distribution in made):,} {sampling}toys"


def significance(
    model: Model, *, method: str = "toys", mu: float = 1.0, **options: Unpack[TestOptions]
) -> Significance:
    """The p value of the data under no signal, by pseudo-experiments or asymptotically.

    ``mu`` is the rival signal strength of the statistics that need one, ``tevatron`` and ``lep``. The other keywords
    are those of ``TestOptions``.
    """
    test = prepare(model, method, mu, options, rival_only=True)
    analysis, sampler = test.analysis, test.sampler
    with sampler:
        statistic = build_statistic(test.statistic, analysis, 0, test.mu)
        observed = statistic.observe(analysis.observed)
        z = asymptotic_z(analysis, statistic, test.ensemble)
        asymptotic = PValue(float(ndtr(-z)), z)
        remarks = [*analysis.notes, *notes.about_fits(analysis, None, 0)]
        chosen, found, untrusted = test.ensemble, {}, None
        if settled := _settled_without_toys(analysis, statistic, observed.value):
            answer, reason = settled
            asymptotic, chosen = answer, "plug-in" if chosen == "checked" else chosen
            remarks.append(reason)
        elif method == "asymptotic":
            answer = asymptotic
            remarks += notes.about_few_events(analysis, analysis.best_strength or test.mu)
        else:
            chosen, found = calibrate(
                analysis, test.ensemble, sampler, lambda e, s: null_tail(analysis, statistic, observed.threshold, e, s)
            )
            answer = found[chosen]
            remarks += _about_toys(analysis, statistic, sampler, chosen, found, asymptotic)
            assert answer.distribution
            untrusted = notes.distrust("p", answer.distribution, answer.distribution.tail(observed.threshold))
    return Significance(
        **{name: getattr(answer, name) for name in ("p", "p_error", "z", "z_error", "is_bound", "toys", "failed_toys")},
        q=math.inf if settled and answer.p == 0 and statistic.fitted else statistic.junk_sign * observed.value + 0.0,
        mu=None if test.has_alternative else analysis.best_strength,
        asymptotic=asymptotic,
        ensembles=found,
        threshold=observed.threshold,
        method=method,
        statistic=test.statistic,
        ensemble=chosen,
        seed=sampler.seed,
        notes=tuple(remarks),
        untrusted=untrusted,
    )


def null_tail(
    analysis: Analysis, statistic: TestStatistic, threshold: float, ensemble: str, sampler: Sampler
) -> PValue:
    """The tail of a statistic without a signal, in one ensemble."""
    exact = exact_distributions(analysis, ensemble, statistic, [0], threshold, sampler)
    if exact:
        return PValue.of(exact[0], threshold)
    label = f"{ensemble} toys without signal"
    return PValue.of(sampler.distribution(label, analysis.ensemble(ensemble, 0), statistic, threshold), threshold)


def _settled_without_toys(analysis: Analysis, statistic: TestStatistic, value: float) -> tuple[PValue, str] | None:
    if isinstance(statistic, ProfileRatio) and value == 0 and not statistic.signed:
        return PValue(1.0, 0.0), "There is no excess: the best fit has no signal. So q = 0, p = 1 and z = 0."
    for b in np.flatnonzero(
        (analysis.counts > 0) & (analysis.likelihood.yields(analysis.generating_point(0)) < NOTHING)
    ):
        where = analysis.likelihood.bin_name(b)
        return PValue(0.0, math.inf), f"p is exactly 0: events were seen in {where}, where no background is possible."
    return None


def _about_toys(
    analysis: Analysis,
    statistic: TestStatistic,
    sampler: Sampler,
    chosen: str,
    found: dict[str, PValue],
    asymptotic: PValue,
) -> Iterator[str]:
    answer, observed = found[chosen], statistic.observe(analysis.observed)
    assert answer.distribution
    if answer.is_bound:
        yield f"None of the {answer.toys:,} toys reached the observed value, so p is a bound, at 95% confidence."
    else:
        yield from notes.about_asymptotics(answer.z, answer.z_error, asymptotic.z, asymptotic.cells()[0])
    claims = {name: one.boldness for name, one in found.items()}
    yield from notes.about_ensembles(analysis, chosen, claims, {name: one.cells()[0] for name, one in found.items()})
    if "plug-in" in found and statistic.fitted:
        yield from notes.about_displacement(analysis, 0, observed.gradient)
    yield from notes.about_toys("p", answer.distribution, answer.distribution.tail(observed.threshold), sampler)

"""Is a signal excluded?"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Unpack

import numpy as np
from scipy.special import ndtr, ndtri

from ..model import Model
from ..result import NOT_IN_JSON, Result, Summary, Table, rounded
from ..sampling import Distribution, Sampler, Tail
from ..sampling.batch import batchable
from . import notes
from .analysis import Analysis
from .asymptotics import BANDS, AsymptoticCLs, asymptotic_cls
from .calibration import calibrate, exact_distributions
from .options import TestOptions, prepare
from .significance import PValue, effort
from .statistics import ProfileRatio, TestStatistic, build_statistic

BAND_TAILS = tuple(float(ndtr(k)) for k in BANDS)
"""CLb at each expected result."""
AUDITED_QUANTILES = (0.48, 0.82, 0.965)
"""Stuck fits pile up at large values, so toys are audited just below the median and the two bands beyond it."""
BAND_DOUBT = 0.03
"""The share of an expected result's tail that stuck fits may leave in doubt."""


@dataclass(frozen=True)
class TailRatio:
    """CLs in one ensemble. If ``is_bound``, no toy with signal reached the tail, and CLs is less than stated."""

    cls: float
    clsb: float
    clb: float
    expected: tuple[float, ...]
    cls_error: float = 0.0
    clsb_error: float = 0.0
    clb_error: float = 0.0
    expected_error: tuple[float, ...] = (0.0,) * len(BANDS)
    toys: int = 0
    failed_toys: int = 0
    is_bound: bool = False
    distributions: tuple[Distribution, ...] = field(default=(), repr=False, compare=False, metadata=NOT_IN_JSON)

    @classmethod
    def of(cls, with_signal: Distribution, without: Distribution, threshold: float) -> "TailRatio":
        """The ratio of the two tails, at the observed threshold and at quantiles of the background-only outcomes."""
        above, below = PValue.of(with_signal, threshold), PValue.of(without, threshold)
        value, error = _ratio(with_signal, without, threshold)
        pairs = [_expected(with_signal, without, p) for p in BAND_TAILS]
        for k in reversed(range(len(pairs) - 1)):  # a band that no toy reached is below the next, whatever its bound
            if pairs[k][0] == pairs[k][1] and pairs[k][0] > pairs[k + 1][0]:
                pairs[k] = pairs[k + 1][0], pairs[k + 1][0]
        expected, errors = zip(*pairs, strict=True)
        counts = above.toys + below.toys, above.failed_toys + below.failed_toys
        bands = tuple(np.maximum.accumulate(expected).tolist())
        uncertainties = error, above.p_error, below.p_error, errors
        return cls(value, above.p, below.p, bands, *uncertainties, *counts, above.is_bound, (with_signal, without))

    @property
    def boldness(self) -> tuple[float, float]:
        tail = Tail(
            math.log(np.clip(self.cls, 1e-300, 0.999)), self.cls_error / max(self.cls, 1e-300) * (not self.is_bound)
        )
        return tail.z, tail.z_error

    def cell(self) -> str:
        """CLs in words."""
        return f"CLs < {self.cls:.2g}" if self.is_bound else f"CLs = {rounded(self.cls, self.cls_error)}"


def _ratio(with_signal: Distribution, without: Distribution, threshold: float) -> tuple[float, float]:
    above, below = with_signal.tail(threshold), without.tail(threshold)
    if below.log_p == -math.inf:
        return 1.0, 0.0 if without.exact else 1.0
    if above.log_p == -math.inf:
        bound = min(PValue.of(with_signal, threshold).p / below.p, 1)
        return bound, bound
    value = math.exp(min(above.log_p - below.log_p, 0))
    return value, value * math.hypot(above.relative_error, below.relative_error)


def _expected(with_signal: Distribution, without: Distribution, p: float) -> tuple[float, float]:
    """CLs where CLb is ``p``. Its error has that of the tail with signal, and that of the quantile's place."""
    threshold = without.threshold_for(p)
    value, error = _ratio(with_signal, without, threshold)
    slack = without.tail(threshold).error
    if slack == 0 or without.tie(threshold) > 4 * slack or error == value:
        return value, error
    low, high = (with_signal.tail(without.threshold_for(p + sign * slack)).p for sign in (-1, 1))
    return value, math.hypot(value * with_signal.tail(threshold).relative_error, (high - low) / (2 * p))


@dataclass(frozen=True, kw_only=True)
class CLs(Result):
    """The evidence against a signal of strength ``mu``.

    ``expected`` is CLs at -2 to +2 sigma of the background-only ensemble. A value equal to its error is an upper bound.
    ``toys`` counts both hypotheses', and is 0
    for an exact sum. ``ensembles`` holds what each ensemble that was run gave.
    """

    cls: float
    cls_error: float
    clsb: float
    clsb_error: float
    clb: float
    clb_error: float
    expected: tuple[float, ...]
    expected_error: tuple[float, ...]
    is_bound: bool
    mu: float
    q: float
    toys: int
    failed_toys: int
    asymptotic: AsymptoticCLs
    ensembles: Mapping[str, TailRatio]
    threshold: float = field(default=math.nan, repr=False, metadata=NOT_IN_JSON)

    def summary(self) -> Summary:
        answer = TailRatio(self.cls, self.clsb, self.clb, self.expected, self.cls_error, is_bound=self.is_bound)
        verdict = "excluded" if self.cls <= 0.05 else "not excluded"
        if abs(self.cls - 0.05) < 2 * self.cls_error and not self.is_bound:
            verdict = "within Monte Carlo error of being excluded"
        everything = {**self.ensembles, "asymptotic": TailRatio(**vars(self.asymptotic))}
        rows = [
            (
                name,
                one.cell(),
                f"CLs+b = {rounded(one.clsb, one.clsb_error)}",
                f"CLb = {rounded(one.clb, one.clb_error)}",
                effort(*one.distributions),
            )
            for name, one in everything.items()
        ]
        cells = [
            f"< {v:.2g}" if 0 < v == e else rounded(v, e)
            for v, e in zip(self.expected, self.expected_error, strict=True)
        ]
        bands = Table([cells], [f"{k:+d} sigma" if k else "median" for k in BANDS], "Expected CLs without a signal")
        return Summary(
            f"{answer.cell()}: a signal of strength {self.mu:g} is {verdict} at 95% CL", [Table(rows), bands]
        )


@batchable
def cls(model: Model, mu: float = 1.0, *, method: str = "toys", **options: Unpack[TestOptions]) -> CLs:
    """CLs of a signal of strength ``mu``, observed and expected, by pseudo-experiments or asymptotically.

    The other keywords are those of ``TestOptions``.
    """
    test = prepare(model, method, mu, options)
    analysis, sampler = test.analysis, test.sampler
    with sampler:
        statistic = build_statistic(test.statistic, analysis, test.mu, 0)
        observed = statistic.observe(analysis.observed)
        remarks = list(notes.about_fits(analysis, None, test.mu, 0))
        chosen, untrusted = "plug-in" if test.ensemble == "checked" else test.ensemble, None
        found: dict[str, TailRatio] = {}
        if (
            not analysis.signal(test.mu).any()
            and not analysis.signal(test.mu, analysis.observed.at(test.mu).point).any()
        ):
            asymptotic = AsymptoticCLs(1.0, 1.0, 1.0, (1.0,) * len(BANDS))
            answer = TailRatio(**vars(asymptotic))
            remarks.append("This signal changes no bin, so nothing can tell it from the background, and CLs is 1.")
        else:
            asymptotic = asymptotic_cls(analysis, statistic, test.mu, chosen)
            answer = TailRatio(**vars(asymptotic))
            if method == "asymptotic":
                remarks += notes.about_few_events(analysis, test.mu)
                remarks += notes.about_asimov(analysis, test.mu) if test.statistic == "lhc" else ()
            else:
                chosen, found = calibrate(
                    analysis, test.ensemble, sampler, lambda e, s: tail_ratio(analysis, statistic, test.mu, e, s)
                )
                answer = found[chosen]
                remarks += _about_toys(analysis, statistic, test.mu, sampler, chosen, found, asymptotic)
                untrusted = _distrust(answer, observed.threshold)
    return CLs(
        **{name: value for name, value in vars(answer).items() if name != "distributions"},
        mu=mu,
        q=statistic.junk_sign * observed.value + 0.0,
        asymptotic=asymptotic,
        ensembles=found,
        threshold=observed.threshold,
        method=method,
        statistic=test.statistic,
        ensemble=chosen,
        seed=sampler.seed,
        notes=(*analysis.notes, *remarks),
        untrusted=untrusted,
    )


def tail_ratio(analysis: Analysis, statistic: TestStatistic, mu: float, ensemble: str, sampler: Sampler) -> TailRatio:
    """CLs in one ensemble. The toys with signal are also aimed at the quantiles of those without."""
    threshold = statistic.observe(analysis.observed).threshold
    distributions = exact_distributions(analysis, ensemble, statistic, [mu, 0], threshold, sampler)
    if distributions is None:
        without = sampler.pilot(f"{ensemble} toys without signal", analysis.ensemble(ensemble, 0), statistic, threshold)
        bands = [] if sampler.is_coarse else without.quantiles((*BAND_TAILS, *AUDITED_QUANTILES))
        label = f"{ensemble} toys with signal {mu:g}"
        toys, taught = analysis.ensemble(ensemble, mu), without.job.statistic
        pilots = [sampler.pilot(label, toys, taught, threshold, bands[: len(BANDS)]), without]
        for pilot in pilots:
            pilot.audit_also(list(dict.fromkeys(bands[len(BANDS) :])), BAND_DOUBT)
        distributions = sampler.run(pilots)
    return TailRatio.of(distributions[0], distributions[1], threshold)


def _distrust(answer: TailRatio, threshold: float) -> str | None:
    pairs = list(zip(("CLs+b", "CLb"), answer.distributions, strict=True))
    reasons = [notes.distrust(name, distribution, distribution.tail(threshold)) for name, distribution in pairs]
    if answer.distributions[1].tail(threshold).log_p == -math.inf and not answer.distributions[1].exact:
        reasons.append("no toy without signal reached the observed value, so CLs has no denominator")
    return next(filter(None, reasons), None)


def _about_toys(
    analysis: Analysis,
    statistic: TestStatistic,
    mu: float,
    sampler: Sampler,
    chosen: str,
    found: dict[str, TailRatio],
    asymptotic: AsymptoticCLs,
) -> Iterator[str]:
    answer, observed = found[chosen], statistic.observe(analysis.observed)
    if isinstance(statistic, ProfileRatio) and observed.value == 0:
        yield f"The best fit, {analysis.best_strength:.4g}, is not below the tested signal strength, so CLs is 1."
    elif answer.is_bound:
        yield "No toy with signal reached the observed value, so CLs is a bound, at 95% confidence."
    elif min(answer.cls, asymptotic.cls) < 0.5:
        z = -float(ndtri(max(asymptotic.cls, 1e-300)))
        yield from notes.about_asymptotics(*answer.boldness, z, f"CLs = {asymptotic.cls:.3g}")
    if answer.cls < 1:
        yield from notes.about_ties("CLs+b", notes.tied_share(answer.distributions[0], observed.threshold))
    claims = {name: one.boldness for name, one in found.items()}
    yield from notes.about_ensembles(analysis, chosen, claims, {name: one.cell() for name, one in found.items()})
    if "plug-in" in found and statistic.fitted:
        yield from notes.about_displacement(analysis, mu, observed.gradient)
    for name, distribution in zip(("CLs+b", "CLb"), answer.distributions, strict=True):
        yield from notes.about_toys(name, distribution, distribution.tail(observed.threshold), sampler, tails=2)

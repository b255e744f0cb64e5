"""The p value of a check of the fit: by toys at the best fit, and by the chi-square distribution."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import chdtrc

from ...arrays import Bools, Floats
from ...errors import InputError
from ...model.names import counted
from ...result import NOT_IN_JSON, Result, Table, rounded
from ...sampling import Distribution, Ensemble, Sampler, Statistic, Tail, ToyOptions, outcomes, sum_exactly
from ...sampling.job import Job, stream
from ...sampling.pilot import Pilot
from .. import notes
from ..analysis import Analysis, DataOptions, choice
from ..options import METHODS, subset
from ..significance import PValue, effort
from ..statistics import Observation
from ..treatments import drawn_from_priors
from .inflation import MOST_BINS, TRIAL_TOYS, Inflated

RARE = 0.05
"""A tail less likely than this is worth aiming at."""
POOR = 0.01
"""A p value below this is worth a note."""


class CheckOptions(DataOptions, ToyOptions, total=False):
    """The keywords of ``DataOptions`` and ``ToyOptions``."""


@dataclass(frozen=True, kw_only=True)
class FitCheck(Result):
    """The chance ``p`` of a statistic of ``q`` or more, were the best fit true. If ``is_bound``, p is less than stated.

    ``asymptotic_p`` is that of a chi-square with ``degrees_of_freedom``, where the statistic should tend to one.
    """

    p: float
    p_error: float
    is_bound: bool
    q: float
    degrees_of_freedom: int | None
    asymptotic_p: float | None
    toys: int
    failed_toys: int
    distribution: Distribution | None = field(default=None, repr=False, metadata=NOT_IN_JSON)

    def p_text(self) -> str:
        """p in words."""
        return f"p < {self.p:.2g}" if self.is_bound else f"p = {rounded(self.p, self.p_error)}"

    def facts(self) -> Table:
        """The statistic, and p by each method."""
        rows = [("observed statistic", f"{self.q:.5g}")]
        if self.distribution:
            rows.append((effort(self.distribution), self.p_text()))
        if self.asymptotic_p is not None:
            rows.append(
                (
                    f"chi-square, {counted(self.degrees_of_freedom or 0, 'degree')} of freedom",
                    f"p = {self.asymptotic_p:.4g}",
                )
            )
        return Table(rows)


def sampler_for(method: str, options: Mapping[str, Any]) -> Sampler:
    """The sampler of a check, once its options are found to be in order."""
    for name in options.keys() - CheckOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword {name!r}; the options are {', '.join(CheckOptions.__annotations__)}")
    if choice("method", method, METHODS) == "asymptotic":
        for name in ("precision", "toys"):
            if options.get(name) is not None:
                raise InputError(f"{name}: the asymptotic method draws no toys")
    return Sampler(**subset(options, ToyOptions))


def calibrated(
    analysis: Analysis,
    statistic: Statistic,
    observed: Observation,
    best: Floats,
    tested: Bools | None,
    freedom: int | None,
    method: str,
    sampler: Sampler,
) -> tuple[dict[str, Any], list[str]]:
    """The fields of a ``FitCheck``, and notes on its toys.

    A statistic that is like a chi-square names the parameters whose effect is ``tested``; none stands for any misfit.
    """
    perfect = observed.threshold <= 1e-6
    asymptotic = None if freedom is None or freedom < 1 else float(chdtrc(freedom, max(observed.value, 0)))
    answer, untrusted = PValue(1.0, 0.0), None
    remarks: list[str] = []
    if method == "asymptotic" and not perfect:
        if asymptotic is None:
            raise InputError(f"method: {analysis.model.source} leaves this test no chi-square distribution; use toys")
        answer = PValue(asymptotic, 0.0)
    elif not perfect:
        with sampler:
            distribution, reached = _distribution(analysis, best, statistic, tested, observed.threshold, sampler)
        answer, tail = PValue.of(distribution, reached), distribution.tail(reached)
        if reached < observed.threshold:
            bound = answer.p + 2 * answer.p_error
            answer = replace(answer, p=bound, p_error=bound, is_bound=True)
        remarks += notes.about_toys("p", distribution, tail, sampler)
        untrusted = notes.distrust("p", distribution, tail)
        if asymptotic and not answer.is_bound and min(asymptotic, answer.p) < 0.05:
            z = Tail(math.log(asymptotic)).z
            remarks += notes.about_asymptotics(answer.z, answer.z_error, z, f"p = {asymptotic:.3g}")
    fields = {
        name: getattr(answer, name) for name in ("p", "p_error", "is_bound", "toys", "failed_toys", "distribution")
    }
    fields |= {"q": max(observed.value, 0), "degrees_of_freedom": freedom, "asymptotic_p": asymptotic}
    return fields | {"method": method, "ensemble": "plug-in", "seed": sampler.seed, "untrusted": untrusted}, remarks


def _distribution(
    analysis: Analysis, best: Floats, statistic: Statistic, tested: Bools | None, threshold: float, sampler: Sampler
) -> tuple[Distribution, float]:
    """The distribution, and the value from which it knows the tail: the threshold, unless that is out of reach."""
    likelihood, label = analysis.likelihood, f"toys at the best fit, {type(statistic).__name__}"
    drawn, everywhere = drawn_from_priors(likelihood, "plug-in"), np.ones(likelihood.n_bins, bool)
    ensemble = Ensemble(likelihood, best, analysis.data, drawn)
    if sampler.adaptive and not sampler.toys and (data := outcomes([ensemble], everywhere)) is not None:
        return sum_exactly([ensemble], statistic, data, everywhere, threshold)[0], threshold
    if not sampler.adaptive or tested is None:
        return sampler.distribution(label, ensemble, statistic, threshold), threshold
    rng, proposal = stream(sampler.seed, f"{label}: trial"), ensemble.plain
    values = statistic(ensemble.draw(rng, TRIAL_TOYS).data).values
    # Where toys cannot be widened they stay plain, since tilts would miss most of this tail.
    if np.mean(values >= threshold) < RARE and likelihood.n_bins <= MOST_BINS and not drawn.any():
        # A signal strength at its bound absorbs nothing in half of the toys.
        fitted = (likelihood.floating if analysis.uncapped else analysis.nuisances) & ~tested
        inflated = Inflated(likelihood, best, analysis.data, fitted, tested)
        if inflated.freedom:
            ensemble, (proposal, threshold) = inflated, inflated.reach(statistic, threshold, values, rng)
    pilot = Pilot(Job(label, sampler.seed, ensemble, statistic, threshold, proposal), sampler.runner)
    pilot.set_audit(0.02)
    return sampler.run([pilot])[0], threshold

"""One p value, and how a statistic's tail without a signal gives it."""

import copy
import math
from dataclasses import dataclass, field

from scipy.special import log_ndtr

from ..arrays import Floats
from ..engine import Fitter
from ..result import NOT_IN_JSON, rounded
from ..sampling import Distribution, Ensemble, Sampler, Statistic, Tail
from ..sampling.distribution import relative_error_per_sigma
from ..sampling.pilot import Pilot
from ..sampling.predictive import PredictiveEnsemble
from .analysis import Analysis
from .calibration import exact_distributions
from .custom import Discrepancy
from .statistics import LikelihoodRatio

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

    @classmethod
    def from_log(cls, log_p: float, relative_error: float, toys: int, failed_toys: int = 0) -> "PValue":
        """A p value that is no single distribution's tail."""
        tail = Tail(min(log_p, 0), relative_error)
        return cls(tail.p, tail.z, tail.error, tail.z_error, toys, failed_toys)

    @property
    def log_p(self) -> float:
        """The logarithm of p, which stays finite where p underflows."""
        return float(log_ndtr(-self.z))

    @property
    def relative_error(self) -> float:
        return self.z_error and self.z_error * relative_error_per_sigma(self.log_p)

    @property
    def boldness(self) -> tuple[float, float]:
        return max(self.z, -3), self.z_error

    def cells(self) -> tuple[str, str]:
        """z and p in words."""
        if self.is_bound:
            return f"z > {self.z:.2f}", f"p < {self.p:.2g}"
        return f"z = {rounded(self.z, self.z_error)}", f"p = {rounded(self.p, self.p_error)}"


def effort(*distributions: Distribution | None) -> str:
    """How distributions were found, in a few words."""
    made = [distribution for distribution in distributions if distribution]
    if not made or made[0].exact:
        return "exact sum" if made else ""
    sampling = "importance-sampled " if any(distribution.weighted for distribution in made) else ""
    return f"{sum(distribution.toys for distribution in made):,} {sampling}toys"


def null_tail(analysis: Analysis, statistic: Statistic, threshold: float, ensemble: str, sampler: Sampler) -> PValue:
    """The tail of a statistic without a signal, in one ensemble."""
    exact = exact_distributions(analysis, ensemble, statistic, [0], threshold, sampler)
    if exact:
        return PValue.of(exact[0], threshold)
    toys = null_ensemble(analysis, ensemble, statistic)
    if ensemble in analysis.moved:
        statistic = starting_at(statistic, toys.point)
    pilot = sampler.pilot(f"{ensemble} toys without signal", toys, statistic, threshold)
    return piloted_tail(pilot, sampler)


def starting_at(statistic: Statistic, point: Floats) -> Statistic:
    """The same statistic, for toys that are drawn far from the fit to the data."""
    if isinstance(statistic, LikelihoodRatio):
        statistic = copy.copy(statistic)
        statistic.fitter = Fitter(statistic.fitter.likelihood, point)
    return statistic


def null_ensemble(analysis: Analysis, name: str, statistic: Statistic) -> Ensemble:
    """The ensemble without a signal, with toys in the form that the statistic takes."""
    if isinstance(statistic, Discrepancy):
        return PredictiveEnsemble(analysis.likelihood, analysis.data, analysis.posterior(0), for_discrepancy=True)
    return analysis.ensemble(name, 0)


def piloted_tail(pilot: Pilot, sampler: Sampler) -> PValue:
    """The tail that a pilot prepared."""
    return PValue.of(sampler.run([pilot])[0], pilot.job.threshold)


def finer(sampler: Sampler, pilot: Pilot, factor: float) -> Sampler:
    """The sampler for a pilot's tail that is only one of an answer's sources of error."""
    other = copy.copy(sampler)
    other.precision = sampler.wanted_error(pilot.job.log_p) / factor
    return other

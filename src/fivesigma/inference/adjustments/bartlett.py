"""Bartlett's adjustment: the asymptotic formula, with the statistic divided by the two-sided statistic's mean."""

import copy
import math

import numpy as np
from scipy.special import log_ndtr

from ...errors import InputError
from ...sampling import Distribution
from ...sampling.distribution import relative_error_per_sigma
from ...sampling.sampler import FEWEST_TOYS
from .. import notes
from ..analysis import Analysis
from ..calibration import exact_distributions
from ..options import Test
from ..pvalue import PValue
from ..statistics import ProfileRatio, TestStatistic
from .outcome import Adjusted, require

TYPICAL = 1.0
"""The toys' fits are audited about this value, in the bulk of their distribution."""
MOST_TOYS = 20_000_000


def check(test: Test, method: str) -> None:
    require(test, method, ["plug-in"], ["supremum"], truth=True)
    if test.statistic != "lhc":
        raise InputError(f"statistic: the {method} method rescales a chi-square, so it needs lhc, not {test.statistic}")


def two_sided(analysis: Analysis) -> ProfileRatio:
    """The profile ratio in which a deficit counts as an excess does: asymptotically, a chi-square."""
    statistic = ProfileRatio(analysis, 0, side=0)
    statistic.rival_bounds = analysis.likelihood.bounds(uncapped=True)
    return statistic


def run(test: Test, statistic: TestStatistic, threshold: float) -> Adjusted:
    value = statistic.observe(test.analysis.observed).value
    root = math.copysign(math.sqrt(abs(value)), value)
    distribution = _distribution(test, root)
    factor, spread = _moments(distribution)
    error = spread / math.sqrt(distribution.toys) if distribution.toys else 0.0
    z = root / math.sqrt(factor)
    log_p = float(log_ndtr(-z))
    relative_error = abs(z) * error / (2 * factor) * relative_error_per_sigma(min(log_p, -1e-12))
    answer = PValue.from_log(log_p, relative_error, distribution.toys, distribution.tally.failed)
    remarks = list(notes.about_few_events(test.analysis, test.analysis.best_strength or test.mu))
    if failed := distribution.tally.failed:
        remarks.append(f"The fits of {failed:,} of the toys did not converge. They stay in the mean.")
    untrusted = notes.distrust("Bartlett's factor", distribution, distribution.tail(TYPICAL))
    return Adjusted(answer, {}, remarks, untrusted, factor)


def _distribution(test: Test, z: float) -> Distribution:
    """The two-sided statistic at the null fit, from as many plain toys as its mean needs."""
    analysis, statistic, sampler = test.analysis, two_sided(test.analysis), copy.copy(test.sampler)
    if exact := exact_distributions(analysis, "plug-in", statistic, [0], TYPICAL, sampler):
        return exact[0]
    sampler.adaptive = False
    pilot = sampler.pilot("toys for Bartlett's factor", analysis.ensemble("plug-in", 0), statistic, TYPICAL)
    if not sampler.toys:
        values, log_p = pilot.plain.values, float(log_ndtr(-abs(z)))
        z_error = sampler.wanted_error(log_p) / relative_error_per_sigma(log_p)
        needed = 1.1 * (z * values.std() / (2 * z_error)) ** 2 / max(values.mean(), 1e-3) ** 3
        sampler.toys = int(np.clip(needed, FEWEST_TOYS, MOST_TOYS))
    return sampler.run([pilot])[0]


def _moments(distribution: Distribution) -> tuple[float, float]:
    """The mean and the standard deviation. Beyond the last edge, a chi-square lies about 2 further on average."""
    edges, tally = distribution.grid.edges, distribution.tally
    values = np.concatenate([np.maximum(edges[:1], 0), (edges[:-1] + edges[1:]) / 2, edges[-1:] + 2])
    weights = np.exp(tally.log_weight)
    mean = float(np.average(values, weights=weights))
    return max(mean, 1e-100), math.sqrt(np.average((values - mean) ** 2, weights=weights))

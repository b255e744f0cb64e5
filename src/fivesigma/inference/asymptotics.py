"""Large-sample formulae: those of Cowan, Cranmer, Gross and Vitells for the profile ratio, else a Gaussian."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr

from ..engine import Landscape
from ..sampling import Ensemble
from .analysis import Analysis
from .statistics import ProfileRatio, TestStatistic

BANDS = (-2, -1, 0, 1, 2)
"""The expected results lie at these standard deviations of the background-only ensemble."""


@dataclass(frozen=True)
class AsymptoticCLs:
    """CLs with its two tails, and its expected values."""

    cls: float
    clsb: float
    clb: float
    expected: tuple[float, ...]


def asymptotic_z(analysis: Analysis, statistic: TestStatistic, ensemble: str = "plug-in") -> float:
    """The significance of the data against no signal."""
    value = statistic.observe(analysis.observed).value
    if isinstance(statistic, ProfileRatio):
        return math.copysign(math.sqrt(abs(value)), value)
    mean, sigma = _moments(analysis, statistic, analysis.ensemble(ensemble, 0))
    return (value - mean) / sigma if sigma else math.copysign(math.inf, value - mean) if value != mean else 0.0


def asymptotic_cls(analysis: Analysis, statistic: TestStatistic, mu: float, ensemble: str = "plug-in") -> AsymptoticCLs:
    """CLs of the data against a signal of strength ``mu``."""
    value = statistic.observe(analysis.observed).value
    if isinstance(statistic, ProfileRatio):
        return profile_cls(value, statistic.observe(analysis.asimov()).value, capped=not analysis.uncapped)
    (with_signal, spread), (without, sigma) = (
        _moments(analysis, statistic, analysis.ensemble(ensemble, m)) for m in (mu, 0)
    )
    spread, sigma = max(spread, 1e-100), max(sigma, 1e-100)
    bands = [_ratio((without - k * sigma - with_signal) / spread, -k)[0] for k in BANDS]
    return AsymptoticCLs(*_ratio((value - with_signal) / spread, (value - without) / sigma), tuple(bands))


def profile_cls(q: float, q_asimov: float, capped: bool = True) -> AsymptoticCLs:
    """CLs from the one-sided profile ratio on the data and on background-only Asimov data."""
    reach = math.sqrt(q_asimov)
    beyond = capped and q > q_asimov > 0  # the best fit is held at zero
    distance = (q - q_asimov) / (2 * reach) if beyond else math.sqrt(q) - reach
    return AsymptoticCLs(*_ratio(distance + reach, distance), tuple(_ratio(reach - k, -k)[0] for k in BANDS))


def _ratio(z_with_signal: float, z_without: float) -> tuple[float, float, float]:
    above, below = float(log_ndtr(-z_with_signal)), float(log_ndtr(-z_without))
    return math.exp(min(above - below, 0)), math.exp(above), math.exp(below)


def _moments(analysis: Analysis, statistic: TestStatistic, ensemble: Ensemble) -> tuple[float, float]:
    """The statistic's mean and standard deviation, were it linear in the data about the ensemble's centre."""
    likelihood = analysis.likelihood
    point = ensemble.points(ensemble.centre())[0]
    data = likelihood.expected_data(point)
    data[likelihood.n_bins :] = np.where(ensemble.drawn, analysis.data[likelihood.n_bins :], data[likelihood.n_bins :])
    centre = statistic.observe(Landscape(analysis.fitter, data, seeds=point))
    return centre.value, math.sqrt(ensemble.variance(centre.gradient))

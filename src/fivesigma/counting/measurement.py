"""What the methods need to know about an auxiliary measurement of the background."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..arrays import Floats, Ints
from . import poisson
from .priors import Prior
from .search import RowFunction
from .sums import log_sum

MARGIN = 7.5
"""How many standard deviations sums and integrals extend past the outcomes that dominate them."""

TIE = 1e-11
"""Outcomes this close to the observed one, in standard deviations, count as equally extreme."""


@dataclass(frozen=True)
class Region:
    """One set of outcomes (n, aux) per row. With any outcome it holds those of higher n or lower aux."""

    depth: Callable[[Ints, Floats, Floats], Floats]
    """Given rows, n and aux: how far inside, in rough standard deviations. Negative outside."""
    z: Floats
    """About where the region starts, in standard deviations of n above the measured background."""
    reach: Floats
    """Its probability is at least about that of a Gaussian tail this far out, or does not matter."""
    edge: RowFunction | None = None
    """Given rows and n: the highest aux inside, if that is known without a search."""


@dataclass(frozen=True)
class Measurement(ABC):
    """A kind of measurement, with one ``scale`` (sigma or tau) per row. Its outcome is called ``aux``."""

    scale: Floats

    def __getitem__(self, rows: Ints) -> Self:
        return type(self)(self.scale[rows])

    @abstractmethod
    def estimate(self, aux: Floats) -> Floats:
        """The background from the measurement alone."""

    @abstractmethod
    def null_fit(self, n: Floats, aux: Floats) -> Floats:
        """The background fitted to both observations, with no signal."""

    @abstractmethod
    def signed_root(self, n: Floats, aux: Floats) -> Floats:
        """The root of the two-sided likelihood ratio statistic, positive for an excess."""

    @abstractmethod
    def prior(self, aux: Floats) -> Prior:
        """The measurement's posterior under a flat prior."""

    @abstractmethod
    def interval(self, aux: Floats, z: float) -> tuple[Floats, Floats]:
        """The central confidence interval that misses on either side as often as a Gaussian passes z."""

    @abstractmethod
    def log_probability(self, region: Region, rows: Ints, background: Floats, signal: float = 0.0) -> Floats:
        """ln P(region) at true backgrounds. ``rows`` picks the region and the scale for each of them."""

    @abstractmethod
    def log_mean_statistic(self, n: Floats, background: Floats) -> Floats:
        """ln of the two-sided statistic at fixed n, averaged over the measurement."""

    @abstractmethod
    def search_grid(self, region: Region, low: Floats, high: Floats) -> tuple[Ints, Floats]:
        """Rows and backgrounds between ``low`` and ``high`` that resolve every peak of P(region)."""

    @abstractmethod
    def supremum(self, z: Floats) -> tuple[Floats, Floats]:
        """ln of the largest P(signed root >= z) at a finite background, and that background."""

    def ratio_region(self, z: Floats) -> Region:
        """The outcomes whose signed root is at least z > 0."""
        return Region(lambda rows, n, aux: self[rows].signed_root(n, aux) - np.maximum(z[rows] - TIE, TIE), z, z)

    def observed_ratio_region(self, n: Floats, aux: Floats) -> Region:
        """The outcomes whose likelihood ratio is as extreme as that of the observed excess."""
        return self.ratio_region(self.signed_root(n, aux))

    def plug_in_region(self, n: Floats, aux: Floats) -> Region:
        """The outcomes whose plug-in p value is no larger than the observed one."""
        level, z = self.plug_in_sigmas(n, aux), self.signed_root(n, aux)
        return Region(lambda rows, n, aux: self[rows].plug_in_sigmas(n, aux) - level[rows] + TIE, z, np.abs(z))

    def plug_in_sigmas(self, n: Floats, aux: Floats) -> Floats:
        """The plug-in p value as a signed z."""
        return poisson.sigmas(poisson.log_at_least(n, self.null_fit(n, aux)))


def log_poisson_mean(log_function: RowFunction, mean: Floats) -> Floats:
    """ln of the mean, over a Poisson count, of a smooth function that grows no faster than a square."""

    def log_term(rows: Ints, n: Floats) -> Floats:
        return poisson.log_mass(n, mean[rows]) + log_function(rows, n)

    return log_sum(log_term, *poisson.likely_counts(mean, MARGIN), smooth=mean > 40)[0]

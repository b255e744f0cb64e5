"""The random numbers behind a toy, other than its counts: auxiliary data, or parameters drawn from their priors.

Each kind is an exponential family. So it can be *tilted*: drawn with its density times ``exp(tilt * x - cumulant)``.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy import special

from ..arrays import Bools, Floats, Ints
from ..engine import FREE, GAUSSIAN, LOG_NORMAL, POISSON, Likelihood

NEGLIGIBLE_TRUNCATION = 1e-5
"""A prior that loses less than this to its bounds is drawn whole, and the rare toy outside them is drawn again."""


class Source(ABC):
    """Independent random numbers, one for each of ``parameters``. They set its value if ``drawn``, else its datum."""

    def __init__(self, parameters: Ints, drawn: bool) -> None:
        self.parameters, self.drawn = parameters, drawn

    @abstractmethod
    def draw(self, rng: np.random.Generator, tilts: Floats, size: int) -> Floats:
        """``size`` rows, with one row of tilts for all or for each."""

    @abstractmethod
    def mean(self, tilts: Floats) -> Floats: ...

    @abstractmethod
    def cumulant(self, tilts: Floats) -> Floats: ...

    def limit(self, tilts: Floats) -> Floats:
        """The tilts, held to where the family exists."""
        return tilts

    def value(self, x: Floats) -> Floats:
        """The auxiliary datum or the parameter that a random number stands for."""
        return x


class Counts(Source):
    """Poisson counts."""

    def __init__(self, parameters: Ints, means: Floats) -> None:
        super().__init__(parameters, drawn=False)
        self.means = means

    def draw(self, rng: np.random.Generator, tilts: Floats, size: int) -> Floats:
        return rng.poisson(self.mean(tilts), (size, self.means.shape[-1])).astype(float)

    def mean(self, tilts: Floats) -> Floats:
        return self.means * np.exp(tilts)

    def cumulant(self, tilts: Floats) -> Floats:
        return self.means * np.expm1(tilts)

    def limit(self, tilts: Floats) -> Floats:
        return np.minimum(tilts, np.log(1e15 / np.maximum(self.means, 1e-100)))


class Gammas(Source):
    """Parameters with gamma priors."""

    def __init__(self, parameters: Ints, shape: Floats, rate: Floats) -> None:
        super().__init__(parameters, drawn=True)
        self.shape, self.rate = shape, rate

    def draw(self, rng: np.random.Generator, tilts: Floats, size: int) -> Floats:
        return rng.standard_gamma(self.shape, (size, len(self.shape))) / (self.rate - tilts)

    def mean(self, tilts: Floats) -> Floats:
        return self.shape / (self.rate - tilts)

    def cumulant(self, tilts: Floats) -> Floats:
        return -self.shape * np.log1p(-tilts / self.rate)

    def limit(self, tilts: Floats) -> Floats:
        return np.minimum(tilts, 0.97 * self.rate)


class Normals(Source):
    """Unit normal numbers, which stand for ``centre + sigma * x``."""

    def __init__(self, parameters: Ints, drawn: bool, centre: Floats, sigma: Floats) -> None:
        super().__init__(parameters, drawn)
        self.centre, self.sigma = centre, sigma

    def draw(self, rng: np.random.Generator, tilts: Floats, size: int) -> Floats:
        x = rng.standard_normal((size, len(self.parameters)))
        return np.add(x, tilts, out=x) if tilts.any() else x

    def mean(self, tilts: Floats) -> Floats:
        return tilts

    def cumulant(self, tilts: Floats) -> Floats:
        return tilts**2 / 2

    def value(self, x: Floats) -> Floats:
        return self.centre + self.sigma * x


class TruncatedNormals(Normals):
    """Unit normal numbers that stand for the same quantile of a truncated normal of two widths, or its exponential."""

    def __init__(self, base: Normals, sigma_below: Floats, low: Floats, high: Floats, logarithmic: Bools) -> None:
        super().__init__(base.parameters, base.drawn, base.centre, base.sigma)
        self.below, self.low, self.high, self.logarithmic = sigma_below, low, high, logarithmic

    def value(self, x: Floats) -> Floats:
        # Work from the nearer end, so that both tails keep their precision. Masses are in units of sigma.
        side = np.where(x < 0, -1, 1)
        near, far = np.where(x < 0, self.below, self.sigma), np.where(x < 0, self.sigma, self.below)
        total = (near + far) / 2

        def beyond(bound: Floats) -> Floats:
            distance = side * (bound - self.centre)
            return np.where(
                distance > 0, near * special.ndtr(-distance / near), total - far * special.ndtr(distance / far)
            )

        outer, inner = beyond(np.where(x < 0, self.low, self.high)), beyond(np.where(x < 0, self.high, self.low))
        mass = outer + special.ndtr(-np.abs(x)) * (inner - outer)
        distance = np.where(
            mass < near / 2, -near * special.ndtri(mass / near), far * special.ndtri((total - mass) / far)
        )
        value = np.clip(self.centre + side * distance, self.low, self.high)
        return np.exp(value, out=value, where=self.logarithmic)


class TruncatedGammas(Normals):
    """Unit normal numbers that stand for the same quantile of a truncated gamma prior."""

    def __init__(self, base: Gammas, low: Floats, high: Floats) -> None:
        super().__init__(base.parameters, True, low, high - low)
        self.shape, self.rate = base.shape, base.rate
        self.ends = special.gammainc(self.shape, self.rate * np.maximum([low, high], 0))
        self.low, self.high = low, high

    def value(self, x: Floats) -> Floats:
        level = np.minimum(self.ends[0] + special.ndtr(x) * (self.ends[1] - self.ends[0]), 1 - 1e-16)
        return np.clip(special.gammaincinv(self.shape, level) / self.rate, self.low, self.high)


class Uniforms(Normals):
    """Unit normal numbers that stand for the same quantile of a uniform prior from ``centre``, ``sigma`` wide."""

    def value(self, x: Floats) -> Floats:
        return self.centre + self.sigma * special.ndtr(x)


def auxiliary_sources(likelihood: Likelihood, point: Floats, chosen: Bools) -> list[Source]:
    """The auxiliary measurements of the chosen parameters, repeated at ``point``."""
    expected, kind = (
        likelihood.expected_data(point)[likelihood.n_bins :],
        np.where(chosen, likelihood.constraints, FREE),
    )
    above, below = likelihood.widths
    counted, normal = np.flatnonzero(kind == POISSON), (kind == GAUSSIAN) | (kind == LOG_NORMAL)
    plain, split = np.flatnonzero(normal & (above == below)), np.flatnonzero(normal & (above != below))
    # A datum above the parameter puts the parameter below the datum, so the two widths change places.
    endless = np.full(len(split), np.inf)
    two_widths = Normals(split, False, expected[split], below[split])
    return [
        Counts(counted, expected[counted]),
        Normals(plain, False, expected[plain], above[plain]),
        TruncatedNormals(two_widths, above[split], -endless, endless, endless < 0),
    ]


def prior_sources(likelihood: Likelihood, data: Floats, chosen: Bools) -> list[Source]:
    """The priors of the chosen parameters, given the auxiliary data. Those without a constraint are uniform."""
    measured, kind, (above, below) = data[likelihood.n_bins :], likelihood.constraints, likelihood.widths
    low, high, logarithmic = likelihood.lower.copy(), likelihood.upper.copy(), kind == LOG_NORMAL
    low[logarithmic], high[logarithmic] = (np.log(np.maximum(end[logarithmic], 1e-300)) for end in (low, high))
    normal = chosen & ((kind == GAUSSIAN) | logarithmic)
    lost = special.ndtr((low - measured) / below) + special.ndtr((measured - high) / above)
    awkward = (lost > NEGLIGIBLE_TRUNCATION) | (above != below) | logarithmic
    plain, cut = np.flatnonzero(normal & ~awkward), np.flatnonzero(normal & awkward)

    counted = np.flatnonzero(chosen & (kind == POISSON))
    shape = measured[counted] + [getattr(likelihood.parameters[p].constraint, "prior_events", 1) for p in counted]
    rate = likelihood.layout.parameters["rate"][counted]
    lost = special.gammainc(shape, rate * np.maximum(low[counted], 0)) + special.gammaincc(shape, rate * high[counted])
    whole, clipped = (
        Gammas(counted[k], shape[k], rate[k]) for k in (lost <= NEGLIGIBLE_TRUNCATION, lost > NEGLIGIBLE_TRUNCATION)
    )
    flat = np.flatnonzero(chosen & (kind == FREE))
    return [
        Normals(plain, True, measured[plain], above[plain]),
        TruncatedNormals(
            Normals(cut, True, measured[cut], above[cut]), below[cut], low[cut], high[cut], logarithmic[cut]
        ),
        whole,
        TruncatedGammas(clipped, low[clipped.parameters], high[clipped.parameters]),
        Uniforms(flat, True, low[flat], (high - low)[flat]),
    ]

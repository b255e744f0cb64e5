"""The random numbers behind a toy, other than its counts: auxiliary data, or parameters drawn from their priors.

Each kind is an exponential family. So it can be *tilted*: drawn with its density times ``exp(tilt * x - cumulant)``.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy import special

from ..arrays import Bools, Floats, Ints
from ..engine import FREE, GAUSSIAN, LOG_NORMAL, POISSON, Likelihood, draw_counts

NEGLIGIBLE_TRUNCATION = 1e-5
"""A prior that loses less than this to its bounds is drawn whole, and the rare toy outside them is drawn again."""
SECANT = 1.5

Response: TypeAlias = Callable[[Ints, Floats], Floats]
"""The linearised statistic of each toy, when each of some parameters in turn takes a given value."""


class Source(ABC):
    """Independent random numbers, one for each of ``parameters``. They set its value if ``drawn``, else its datum."""

    def __init__(self, parameters: Ints, drawn: bool) -> None:
        self.parameters, self.drawn, self.width = parameters, drawn, len(parameters)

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

    def direction(self, x: Floats, slopes: Floats, respond: Response) -> Floats:
        """A statistic's slopes along the random numbers, from those along the values."""
        return slopes * (self.value(x + 1e-4) - self.value(x - 1e-4)) / 2e-4

    def place(self, values: Floats) -> Floats:
        """The random numbers that stand for these values."""
        return values

    def standard(self, x: Floats) -> Floats:
        """The unit normal number behind each value, on which a tilt of that size would centre; 0 if none."""
        return 0 * x

    def spread(self, per_parameter: Floats) -> Floats:
        """A column for each random number, from one for each parameter."""
        return per_parameter


class Counts(Source):
    """Poisson counts."""

    def __init__(self, parameters: Ints, means: Floats) -> None:
        super().__init__(parameters, drawn=False)
        self.means = means

    def draw(self, rng: np.random.Generator, tilts: Floats, size: int) -> Floats:
        return draw_counts(rng, self.mean(tilts), size)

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

    def standard(self, x: Floats) -> Floats:
        return x

    def value(self, x: Floats) -> Floats:
        values = self.sigma * x
        values += self.centre
        return values

    def place(self, values: Floats) -> Floats:
        x = np.zeros_like(values)
        for step in 8 * 0.5 ** np.arange(16):
            x += np.where(self.value(x) < values, step, -step)
        return x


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


class TwoSided(Source):
    """The normal numbers of drawn parameters, split into their positive and negative parts, which tilt separately.

    One slope for each side can follow a one-sided systematic, whose effect no shift of the mean describes.
    """

    def __init__(self, normals: Normals) -> None:
        super().__init__(normals.parameters, drawn=True)
        self.normals, self.width = normals, 2 * normals.width

    def draw(self, rng: np.random.Generator, tilts: Floats, size: int) -> Floats:
        if not tilts.any():
            return _split(self.normals.draw(rng, np.zeros(1), size))
        outward = self._outward(tilts)
        inside = special.ndtr(outward)
        masses = inside * np.exp(outward**2 / 2)
        above = rng.random((size, self.normals.width)) * (masses[0] + masses[1]) < masses[0]
        distance = np.where(above, *outward) - special.ndtri((1 - rng.random(above.shape)) * np.where(above, *inside))
        return _split(np.where(above, distance, -distance))

    def mean(self, tilts: Floats) -> Floats:
        outward = self._outward(tilts)
        masses = special.ndtr(outward) * np.exp(outward**2 / 2)
        above, below = (masses * outward + 1 / math.sqrt(2 * math.pi)) / (masses[0] + masses[1])
        return np.hstack([above, -below])

    def cumulant(self, tilts: Floats) -> Floats:
        outward = self._outward(tilts)
        return np.log(np.sum(special.ndtr(outward) * np.exp(outward**2 / 2), axis=0))

    def limit(self, tilts: Floats) -> Floats:
        return np.clip(tilts, -30, 30)

    def value(self, x: Floats) -> Floats:
        return self.normals.value(self.standard(x))

    def direction(self, x: Floats, slopes: Floats, respond: Response) -> Floats:
        """Secants from zero; but on a side where the toy went far, the slope that it found there."""
        z = self.standard(x)
        below, middle, above = (
            respond(self.parameters, self.normals.value(0 * z + end)) for end in (-SECANT, 0, SECANT)
        )
        there = self.normals.direction(z, slopes, respond)
        return np.hstack(
            [
                np.where(z > SECANT, there, (above - middle) / SECANT),
                np.where(z < -SECANT, there, (middle - below) / SECANT),
            ]
        )

    def standard(self, x: Floats) -> Floats:
        return np.add(*np.hsplit(x, 2))

    def spread(self, per_parameter: Floats) -> Floats:
        return np.hstack([per_parameter, per_parameter])

    def place(self, values: Floats) -> Floats:
        return _split(self.normals.place(values))

    @staticmethod
    def _outward(tilts: Floats) -> Floats:
        above, below = np.hsplit(tilts, 2)
        return np.array([above, -below])


def _split(x: Floats) -> Floats:
    return np.hstack([np.maximum(x, 0), np.minimum(x, 0)])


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
    bent = normal & likelihood.lopsided

    def normals(picked: Bools, truncated: bool) -> Normals:
        k = np.flatnonzero(picked & (awkward == truncated))
        whole = Normals(k, True, measured[k], above[k])
        return TruncatedNormals(whole, below[k], low[k], high[k], logarithmic[k]) if truncated else whole

    counted = np.flatnonzero(chosen & (kind == POISSON))
    shape = measured[counted] + [getattr(likelihood.parameters[p].constraint, "prior_events", 1) for p in counted]
    rate = likelihood.layout.parameters["rate"][counted]
    lost = special.gammainc(shape, rate * np.maximum(low[counted], 0)) + special.gammaincc(shape, rate * high[counted])
    whole, clipped = (
        Gammas(counted[k], shape[k], rate[k]) for k in (lost <= NEGLIGIBLE_TRUNCATION, lost > NEGLIGIBLE_TRUNCATION)
    )
    flat = np.flatnonzero(chosen & (kind == FREE))
    return [
        *(normals(normal & ~bent, truncated) for truncated in (False, True)),
        *(TwoSided(normals(bent, truncated)) for truncated in (False, True)),
        whole,
        TruncatedGammas(clipped, low[clipped.parameters], high[clipped.parameters]),
        Uniforms(flat, True, low[flat], (high - low)[flat]),
    ]

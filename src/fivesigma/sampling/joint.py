"""Ensembles whose counts depend on each other, and so are tilted as one exponential family."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import logsumexp

from ..arrays import Bools, Floats, Ints
from ..engine import Likelihood
from .bisection import bisect_logarithm
from .ensemble import Ensemble, Proposal, Toys

STRONGEST_TILT = 20.0


class JointEnsemble(Ensemble, ABC):
    """Toys of ``width`` random numbers. A tilt multiplies their density by ``exp(tilt @ numbers - cumulant)``."""

    def __init__(self, likelihood: Likelihood, point: Floats, data: Floats, width: int) -> None:
        super().__init__(likelihood, point, data)
        self.sources, self.width = [], width
        self.plain = Proposal(np.zeros((1, width)), np.ones(1))

    @abstractmethod
    def draw_tilted(self, rng: np.random.Generator, tilts: Floats, picks: Ints) -> tuple[Floats, Floats, Floats]:
        """The data sets and random numbers of a toy from each picked row of ``tilts``, and every row's cumulant."""

    @abstractmethod
    def mean(self, tilts: Floats) -> Floats:
        """The mean of the random numbers under each row of tilts."""

    @abstractmethod
    def select(self, data: Floats) -> Floats:
        """From rows laid out as data sets, the columns that go with the random numbers."""

    def draw(self, rng: np.random.Generator, size: int, proposal: Proposal | None = None) -> Toys:
        tilts, shares = proposal or self.plain
        data, numbers, cumulants = self.draw_tilted(rng, tilts, rng.choice(len(shares), size, p=shares))
        log_weights = -logsumexp(numbers @ tilts.T - cumulants, b=shares, axis=1) if tilts.any() else np.zeros(size)
        return Toys(data, numbers, log_weights, np.zeros(4, int))

    def aim(self, numbers: Floats, gradients: Floats, gaps: Floats) -> Floats:
        directions = self.select(gradients)
        units = directions / np.maximum(np.abs(directions).max(axis=1, keepdims=True), 1e-100)

        def is_short(lengths: Floats) -> Bools:
            return np.asarray(((self.mean(lengths[:, None] * units) - numbers) * directions).sum(axis=1) < gaps)

        tilts = bisect_logarithm(is_short, len(units), -25, np.log(STRONGEST_TILT))[:, None] * units
        return np.asarray(tilts[np.isfinite(tilts).all(axis=1)])

    def centre(self) -> Floats:
        return self.mean(self.plain.tilts)

    def as_observed(self) -> Floats:
        return self.select(self.data[None])

    def variance(self, gradient: Floats) -> float:
        direction = self.select(gradient[None])
        above, below = self.mean(1e-6 * np.vstack([direction, -direction]))
        return max(float(direction[0] @ (above - below)) / 2e-6, 0)

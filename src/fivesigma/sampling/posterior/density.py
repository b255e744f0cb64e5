"""The posterior density: the likelihood, with each constraint read as a prior, times the signal strength's prior."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...arrays import Floats
from ...engine import LOG_NORMAL, POISSON, Bounds, Likelihood


class StrengthPrior(NamedTuple):
    """Flat, or ``shape`` of the strength; with ``per_yield``, times the total signal that the nuisances give."""

    shape: Callable[[Floats], Floats] | None = None
    per_yield: bool = False

    def log_shape(self, mu: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.zeros_like(mu) if self.shape is None else np.log(self.shape(mu))


class Density:
    """The logarithm of the posterior within ``bounds``, in two parts.

    The ``smooth`` part steers trajectories. The ``rest`` only judges their ends: it truncates the priors where a bin's
    total is negative.
    """

    def __init__(self, likelihood: Likelihood, bounds: Bounds, prior: StrengthPrior | None = None) -> None:
        self.likelihood, self.prior, self.poi = likelihood, prior or StrengthPrior(), likelihood.poi
        kind, self.moving = likelihood.constraints, bounds.lower < bounds.upper
        positive = (kind == POISSON) | (kind == LOG_NORMAL)
        self.bounds = Bounds(np.where(positive, np.maximum(bounds.lower, 0), bounds.lower), bounds.upper)
        self.samples_strength = self.poi is not None and bool(self.moving[self.poi])
        # A gamma or log-normal prior is its constraint times a power of the parameter.
        events = np.array([getattr(p.constraint, "prior_events", 1) for p in likelihood.parameters], float)
        self.powers = np.where(kind == LOG_NORMAL, -1, events - 1) * self.moving
        self._powered = np.flatnonzero(self.powers)

    def smooth(self, points: Floats, data: Floats) -> tuple[Floats, Floats]:
        """The smooth part and its gradient."""
        value, gradient = self.likelihood.gradient(points, data)
        value *= -0.5
        gradient *= -0.5
        if len(self._powered):
            powered, powers = points[:, self._powered], self.powers[self._powered]
            value += np.log(powered) @ powers
            gradient[:, self._powered] += powers / powered
        if self.prior.shape:
            mu = np.nan_to_num(points[:, self.poi], posinf=0)
            here, beside = self.prior.log_shape(np.concatenate([mu, mu * (1 - 1e-6)])).reshape(2, -1)
            value += np.where(here == -np.inf, 0, here)
            gradient[:, self.poi] += np.nan_to_num((here - beside) / (1e-6 * mu), posinf=0, neginf=0)
        return value, gradient

    def rest(self, points: Floats, data: Floats) -> Floats:
        """What the smooth part leaves out."""
        allowed = ((points >= self.bounds.lower) & (points <= self.bounds.upper)).all(axis=1)
        if not data[..., : self.likelihood.n_bins].all():  # a bin with events keeps its own yield positive
            allowed &= (self.likelihood.yields(points) >= -1e-12).all(axis=1)
        if self.prior.shape:
            allowed &= self.prior.shape(np.where(allowed, points[:, self.poi], self.likelihood.scales[self.poi])) > 0
        value = np.log(np.abs(self.acceptance(points))) if self.prior.per_yield else 0.0
        return np.where(allowed, value, -np.inf)

    def acceptance(self, points: Floats) -> Floats:
        """The total signal for each unit of strength."""
        likelihood, mu = self.likelihood, self.likelihood.scales[self.poi]
        with_signal, without = (likelihood.yields(likelihood.at_strength(points, m)) for m in (mu, 0))
        return np.asarray((with_signal - without).sum(axis=-1) / mu)

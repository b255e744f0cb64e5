"""A group of Markov chains that advance together, and tune themselves during a warm-up."""

import copy
import math
from typing import NamedTuple

import numpy as np

from ...arrays import Bools, Floats
from ...engine import GAUSSIAN
from ...errors import UntrustedResultError
from .density import Density
from .geometry import Metric, Unbounding

DURATION = 2.1
"""A little over a quarter of a unit Gaussian's period, which gave tail quantiles soonest on published models."""
ACCEPTANCE = 0.8
LONGEST_STEP = 0.85
MOST_STEPS = 100
STAGE = 13
FEWEST_STAGES = 3
MOST_STAGES = 10
"""Each stage of the warm-up ends with a better metric. More follow for as long as trajectories prove too short."""


class State(NamedTuple):
    """Where the chains are, a row for each, with the two parts of the log-density and the first one's gradient."""

    places: Floats
    points: Floats
    smooth: Floats
    gradient: Floats
    rest: Floats


class Chains:
    """A chain for each row of ``starts``, with its row of ``data``; one row serves for all.

    Each iteration is a Hamiltonian trajectory, then Metropolis moves for what trajectories do badly: a leap by the
    distance between two of the ``minima``, and a change of the signal's acceptance that the strength makes up for.
    """

    state: State

    def __init__(
        self,
        density: Density,
        coordinates: tuple[Unbounding, Metric],
        data: Floats,
        starts: Floats,
        minima: Floats,
        rng: np.random.Generator,
        duration: float,
    ) -> None:
        self.density, self.data, self.starts, self.rng = density, data, starts, rng
        self.unbounding, self.metric = coordinates[0], copy.copy(coordinates[1])
        self.size, self.step = len(starts), 0.5 * max(self.metric.size, 1) ** -0.25
        self.duration = duration
        self.minima = self.unbounding.places(minima, self.metric.sigmas / 2)
        self._bounces = density.samples_strength and density.poi not in self.unbounding.columns
        self._leverage = self._measure_leverage(minima[0]) if self._bounces else None
        self._scatter()

    @property
    def steps(self) -> int:
        """The number of gradients that a trajectory takes."""
        return min(round(self.duration / self.step), MOST_STEPS)

    @np.errstate(all="ignore")
    def warm_up(self) -> None:
        """Tune the metric, the step and the duration, from wherever the chains are."""
        for stage in range(1, MOST_STAGES + 1):
            states = [self._tune(2 / (1 + i / 4)) for i in range(STAGE)][STAGE // 3 :]
            places = np.array([state.places[:, : self.metric.n] for state in states])
            places -= places.mean(axis=0 if self.data.ndim > 1 else (0, 1))
            forces = np.nan_to_num(self.metric.force(np.vstack([state.gradient for state in states])))
            limit = 3 * np.quantile(np.abs(forces), 0.98, axis=0)  # a few chains at a wall must not set the scale
            self.metric.learn(places.reshape(len(forces), self.metric.n), np.clip(forces, -limit, limit))
            if stage >= FEWEST_STAGES and not self._lengthen(states):
                break
        for i in range(STAGE):
            self._tune(2 / (1 + i / 2))

    @np.errstate(all="ignore")
    def advance(self) -> Floats:
        """Make one iteration, and return the points."""
        self._iterate()
        return self.state.points

    def _lengthen(self, states: list[State]) -> bool:
        """Make trajectories longer if the signal strength only creeps, as on a curved ridge, which no metric fits."""
        if not self.density.samples_strength or self.data.ndim > 1 or self.duration > MOST_STEPS * self.step:
            return False
        strengths = np.array([state.points[:, self.density.poi] for state in states])
        jumps, (low, high) = np.abs(np.diff(strengths, axis=0)), np.quantile(strengths, [0.25, 0.75])
        stride = np.median(jumps[jumps > 0]) / (high - low)  # 0.7 for independent draws
        self.duration *= float(np.clip(0.4 / stride, 1, 3)) if stride < 0.3 else 1
        return bool(stride < 0.3)

    def _tune(self, gain: float) -> State:
        self.step = min(self.step * math.exp(gain * (self._iterate() - ACCEPTANCE)), LONGEST_STEP)
        return self.state

    def _iterate(self) -> float:
        acceptance = self._fly()
        if len(self.minima) > 1:
            self._leap()
        if self._leverage is not None:
            self._trade()
        return acceptance

    def _smooth(self, places: Floats) -> tuple[Floats, Floats, Floats]:
        if len(columns := self.unbounding.columns) == 0:
            return places, *self.density.smooth(places, self.data)
        points, log_jacobian, slopes, jacobian_slopes = self.unbounding.points(places)
        value, gradient = self.density.smooth(points, self.data)
        gradient[:, columns] = gradient[:, columns] * slopes + jacobian_slopes
        return points, value + log_jacobian, gradient

    def _state(self, places: Floats) -> State:
        points, value, gradient = self._smooth(places)
        return State(places, points, value, gradient, self.density.rest(points, self.data))

    def _judge(self, proposed: State, log_ratio: Floats | float = 0.0) -> None:
        gain = proposed.smooth + proposed.rest - self.state.smooth - self.state.rest + log_ratio
        self._move(proposed, np.isfinite(gain) & (gain > -self.rng.exponential(size=self.size)))

    def _move(self, proposed: State, moved: Bools) -> None:
        pairs = zip(proposed, self.state, strict=True)
        self.state = State._make(np.where(moved[:, None] if new.ndim > 1 else moved, new, old) for new, old in pairs)

    @np.errstate(all="ignore")
    def _scatter(self) -> None:
        """Place the chains about their starts: where walls leave no room, closer in or toward the nominal point."""
        density, margins = self.density, self.metric.sigmas / 2
        anchor = np.clip(density.likelihood.anchor, *density.bounds)
        for attempt in range(200):
            share, size = self.rng.random((2, self.size, 1)) ** 3 if attempt > 3 else (0.0, 1.0)
            centres = self.unbounding.places(self.starts + share * (anchor - self.starts), margins * 0.9**attempt)
            places = centres + size * self.metric.displace(self.rng.standard_normal((self.size, self.metric.size)))
            self._bounce(places, np.zeros((self.size, self.metric.size)))
            proposed, reference = self._state(places), self._smooth(centres)[1]
            # Off a narrow, curved ridge, a chain would spend the warm-up on its way back.
            astray = proposed.smooth < reference - 2 * self.metric.size - 10
            proposed.rest[astray | np.isnan(proposed.gradient).any(axis=1)] = -np.inf
            if attempt == 0:
                self.state = proposed
            self._move(proposed, ~np.isfinite(self.state.smooth + self.state.rest))
            if np.isfinite(self.state.smooth + self.state.rest).all():
                return
        source = density.likelihood.model.source
        raise UntrustedResultError(f"{source}: no point near the best fit has a posterior density above zero")

    def _fly(self) -> float:
        """A leapfrog trajectory. Returns the mean chance of acceptance, as far as the step is to blame for it."""
        state, metric, rng = self.state, self.metric, self.rng
        # Steps of many lengths avoid resonances, and the short ones let chains out of narrow places.
        steps = self.step * rng.uniform(0.6, 1.4, self.size) * self._shortening(0.1)
        steps, momenta = steps[:, None], rng.standard_normal((self.size, metric.size))
        kinetic = np.einsum("ij,ij->i", momenta, momenta) / 2
        places, gradient = state.places, state.gradient / 2
        for _ in range(self.steps):
            momenta += steps * metric.force(gradient)
            places = places + steps * metric.displace(momenta)
            self._bounce(places, momenta)
            points, value, gradient = self._smooth(places)
        momenta += steps / 2 * metric.force(gradient)
        kinetic -= np.einsum("ij,ij->i", momenta, momenta) / 2
        self._judge(State(places, points, value, gradient, self.density.rest(points, self.data)), kinetic)
        return float(np.nan_to_num(np.exp(np.minimum(value - state.smooth + kinetic, 0))).mean())

    def _shortening(self, share: float) -> Floats:
        """One for most chains, and down to a fiftieth for a share of them."""
        return np.asarray(50 ** np.minimum(self.rng.random(self.size) / share - 1, 0))

    def _bounce(self, places: Floats, momenta: Floats) -> None:
        """Reflect the rows whose signal strength has left its range, in place."""
        if not self._bounces:
            return
        poi, factor = self.density.poi, self.metric.factor
        normal = factor[poi] / (factor[poi] @ factor[poi])
        for end, side in 2 * [(self.density.bounds.lower[poi], -1), (self.density.bounds.upper[poi], 1)]:
            if math.isfinite(end) and len(rows := np.flatnonzero(side * (places[:, poi] - end) > 0)):
                places[rows] -= np.outer(2 * (places[rows, poi] - end), factor @ normal)
                momenta[rows, : len(normal)] -= np.outer(2 * momenta[rows, : len(normal)] @ factor[poi], normal)

    def _leap(self) -> None:
        """Shift by the distance between two minima, or mirror one nuisance that tells them apart about its datum."""
        likelihood, rng, rows = self.density.likelihood, self.rng, np.arange(self.size)
        first = rng.integers(len(self.minima), size=self.size)
        second = (first + rng.integers(1, len(self.minima), size=self.size)) % len(self.minima)
        shifts = self.minima[second] - self.minima[first]
        distances = np.abs(shifts) / likelihood.scales * (likelihood.constraints == GAUSSIAN)
        distances[:, self.unbounding.columns] = 0
        columns = distances.argmax(axis=1)
        mirrored = (distances[rows, columns] > 0) & (rng.random(self.size) < 0.3)
        data = np.broadcast_to(self.data, (self.size, self.data.shape[-1]))[rows, likelihood.n_bins + columns]
        shifts[mirrored] = 0
        shifts[rows, columns] += np.where(mirrored, 2 * (data - self.state.places[rows, columns]), 0)
        self._judge(self._state(self.state.places + shifts))

    def _measure_leverage(self, point: Floats) -> tuple[Floats, Floats] | None:
        """How often to trade with each parameter, and its width; nothing if the acceptance is nearly certain."""
        density, sigmas = self.density, self.metric.sigmas
        likelihood, mu = density.likelihood, density.likelihood.scales[density.poi]
        with_signal, without = (likelihood.slopes(likelihood.at_strength(point, m)) for m in (mu, 0))
        slopes = np.zeros(len(point))
        slopes[: self.metric.n] = (with_signal.of_globals - without.of_globals).sum(axis=1)
        slopes[self.metric.local] = with_signal.of_locals - without.of_locals
        slopes[density.poi] = 0
        with np.errstate(all="ignore"):
            shares = np.nan_to_num(slopes * sigmas / (mu * density.acceptance(point)), posinf=1, neginf=1) ** 2
        widths = sigmas.copy()
        widths[self.unbounding.columns] = 1.5
        return (shares / shares.sum(), widths) if shares.max() > 0.12**2 else None

    def _trade(self) -> None:
        """Move one parameter of the signal's acceptance, and the strength so that the signal's yield stays the same."""
        assert self._leverage is not None
        (shares, widths), rng, places = self._leverage, self.rng, self.state.places.copy()
        columns = rng.choice(len(shares), self.size, p=shares)
        shifts = 2 * widths[columns] * self._shortening(0.4) * rng.standard_normal(self.size)
        places[np.arange(self.size), columns] += shifts
        before, after = map(self.density.acceptance, (self.state.points, self.unbounding.points(places)[0]))
        ratio = np.abs(before / after)
        places[:, self.density.poi] *= ratio
        self._judge(self._state(places), np.log(ratio))

"""The marginal posterior of the signal strength from Markov chains, run until an answer has its precision."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...arrays import Floats
from ...engine import Minimum
from ...sampling.posterior import CONVERGED, Posterior, split_r_hat
from .problem import Problem
from .profile import profile_posterior
from .tabulated import Tabulated

FIRST_DRAWS = 40_000
FEWEST_ITERATIONS = 160
MOST_ITERATIONS = 4000
MOST_GRADIENTS = 60_000
"""Either ends a chain, at the default precision."""
DISCARDED = 0.1
"""This share of a run is left out on top of the warm-up, which slow chains need to be longer."""
SETTLED = 1.02
"""A run goes on until R-hat is below this."""
DRIFT = 3.5
SLOW = 1.1
RETUNINGS = 4
"""Chains whose first draws have an R-hat above ``SLOW`` are tuned again, at most this often."""
CELLS = 600
REPLICAS = 200


class Answer(NamedTuple):
    """Some numbers read from a posterior, with their Monte Carlo errors and what is known of the chains."""

    values: Floats
    errors: Floats
    table: Tabulated
    density_errors: Callable[[Floats], Floats] | None = None
    convergence: dict[str, float] = {}  # noqa: RUF012
    notes: tuple[str, ...] = ()
    untrusted: str | None = None
    duration: float = 0.0
    steps: int = 1

    @property
    def slowness(self) -> float:
        """The number of iterations for each independent draw."""
        return self.convergence["draws"] / self.convergence["effective_draws"]


def starting_minima(problem: Problem) -> Minimum:
    """The best fits, or those at the strength to which the prior moves the peak."""
    observed = problem.analysis.observed
    if problem.prior.shape is None:
        return observed.free() if problem.analysis.best_strength <= problem.highest else observed.at(problem.highest)
    table = profile_posterior(problem, observed.data, observed.free().minima.points)
    return observed.at(float(np.clip(table.mode, *table.quantile([0.2, 0.8]))))


class Run:
    """Chains on the observed data, with the ``draws`` of some parameters as ``[iteration, chain, parameter]``."""

    def __init__(self, problem: Problem, columns: list[int]) -> None:
        self.problem, self.columns, sampler = problem, columns, problem.sampler
        sampler.runner.announce("Sampling the posterior")
        self.posterior = Posterior(
            problem.density, problem.analysis.data, starting_minima(problem), (sampler.seed, 0), sampler.runner
        )
        iterations = max(FEWEST_ITERATIONS, FIRST_DRAWS // self.posterior.size)
        self._all = self.posterior.draw(iterations, columns)
        for _ in range(RETUNINGS):
            if self.r_hat > SLOW:
                self.posterior.warm_up()
                self._all = self.posterior.draw(iterations, columns)
        self._most = min(MOST_ITERATIONS, MOST_GRADIENTS / self.posterior.steps) * problem.patience

    @property
    def draws(self) -> Floats:
        return self._all[int(DISCARDED * len(self._all)) :]

    def _ranks(self) -> Floats:
        """The draws by their rank, which a heavy tail does not upset."""
        draws = self.draws
        edges = np.quantile(draws[:: len(draws) // 64], np.linspace(0, 1, 41)[1:-1], axis=(0, 1))
        return np.stack([np.searchsorted(e, draws[..., k]) for k, e in enumerate(edges.T)], axis=-1, dtype=float)

    @property
    def r_hat(self) -> float:
        return float(split_r_hat(self._ranks()).max())

    @property
    def drift(self) -> float:
        """The change from the first half of the run to the second, in standard errors.

        With hundreds of chains, a memory of the start can outweigh the error and still leave R-hat close to 1.
        """
        early, late = (half.mean(axis=0) for half in np.array_split(self._ranks(), 2))
        changes = late - early
        return float(np.max(np.abs(changes.mean(axis=0)) / (changes.std(axis=0) + 1e-100)) * math.sqrt(len(changes)))

    def extend(self, shortfall: float) -> bool:
        """Go on if errors are ``shortfall`` times what is wanted, or the chains are unsettled. False if it is over."""
        kept, drifting = len(self._all), self.drift > DRIFT
        growth, left = max(shortfall**2, (self.r_hat - 1) / (SETTLED - 1)), self._most - self.posterior.iterations
        if (growth <= 1 and not drifting) or left <= 0:
            return False
        more = min(kept * np.clip(1.15 * growth - 1, 1 if drifting else 0.25, 3), left)
        new = self.posterior.draw(math.ceil(more), self.columns)
        self._all = np.concatenate([self._all[drifting * kept // 2 :], new])
        return True

    def verdict(self, shortfall: float) -> tuple[dict[str, float], tuple[str, ...], str | None]:
        """The diagnostics, the notes, and the reason if the chains cannot be trusted."""
        draws, r_hat, r_hats = self.draws[..., 0], self.r_hat, self.posterior.r_hats()
        above = draws > np.median(draws)
        effective = draws.shape[1] * 0.25 / max(above.mean(axis=0).var(ddof=1), 0.25 / len(draws))
        facts = {"chains": draws.shape[1], "draws": draws.size, "effective_draws": round(effective)}
        notes = []
        if shortfall > 1:
            notes.append(f"The chains ended after {self.posterior.iterations:,} iterations, short of the precision.")
        if r_hats.max() > 1.2:
            name = self.problem.likelihood.names[r_hats.argmax()]
            notes.append(f"The chains disagree about {name} (R-hat {r_hats.max():.2f}). The data may not determine it.")
        reason = None
        if r_hat >= CONVERGED or self.drift > 1.3 * DRIFT:
            symptom = "they still drift" if r_hat < CONVERGED else f"R-hat is {r_hat:.2f}, not below {CONVERGED}"
            reason = f"the Markov chains have not converged: {symptom}"
        diagnostics = {**facts, "r_hat": round(r_hat, 4), "largest_r_hat": round(max(r_hat, float(r_hats.max())), 4)}
        return diagnostics, tuple(notes), reason

    def resampled(self, size: int = REPLICAS) -> Floats:
        """How often each chain is taken, in each replica of a bootstrap. Whole chains are independent."""
        chains, rng = self.posterior.size, np.random.default_rng((self.problem.sampler.seed, 1))
        return rng.multinomial(chains, np.full(chains, 1 / chains), size).astype(float)


def marginal_answer(
    problem: Problem, read: Callable[[Tabulated], Floats], allowed: Callable[[Floats], float], smooth: bool
) -> Answer:
    """What ``read`` takes from the posterior, to the error that is ``allowed`` for such values."""
    run = Run(problem, [problem.poi])
    while True:
        table, *replicas = _tables(problem, run.draws[..., 0], run.resampled(), smooth)
        values, errors = read(table), np.std([read(replica) for replica in replicas], axis=0, ddof=1)
        shortfall = float(errors.max() / allowed(values))
        if not run.extend(shortfall):
            break

    def density_errors(edges: Floats) -> Floats:
        masses = [np.diff(np.interp(edges, replica.edges, replica.cumulative)) for replica in replicas]
        return np.asarray(np.std(masses, axis=0) / np.diff(edges))

    return Answer(
        values, errors, table, density_errors, *run.verdict(shortfall), run.posterior.duration, run.posterior.steps
    )


def _tables(problem: Problem, draws: Floats, weights: Floats, smooth: bool) -> list[Tabulated]:
    """The histogram of all chains and of each replica, with cells that widen into the tails."""
    low, centre, high = np.quantile(draws, [0.16, 0.5, 0.84])
    width, ends = max(high - low, 1e-12 * abs(centre)) / 2, np.array([draws.min(), draws.max()])
    for k, bound in enumerate((problem.lowest, problem.highest)):
        ends[k] = bound if abs(ends[k] - bound) < 0.05 * width else ends[k]
    first, last = np.arcsinh((ends - centre) / width)
    steps = np.linspace(first, last, CELLS + 1)
    edges = centre + width * np.sinh(steps)
    edges[[0, -1]] = ends
    cells = np.searchsorted(edges[1:-1], draws) + CELLS * np.arange(draws.shape[1])
    counts = np.bincount(cells.ravel(), minlength=CELLS * draws.shape[1]).reshape(-1, CELLS)
    masses = np.vstack([counts.sum(axis=0), weights @ counts]) / draws.size
    density = masses / np.diff(edges)
    if smooth:
        from scipy.signal import savgol_filter

        density = savgol_filter(density, min(2 * round(0.45 / (steps[1] - steps[0])) + 5, CELLS - 1), 3)
    return [Tabulated(edges, *rows) for rows in zip(masses, density, strict=True)]

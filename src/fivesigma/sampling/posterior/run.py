"""Runs groups of chains on threads, and judges whether they have converged."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...arrays import Floats, Ints
from ...engine import Landscape, Minimum
from ..runner import Runner
from .chains import DURATION, Chains
from .density import Density
from .geometry import Metric, Unbounding

CONVERGED = 1.05
"""The largest R-hat that passes. Each half of a chain is then worth ten independent draws or more."""
DEEPEST = 16.0
"""A minimum this far above the lowest in deviance is still offered to the chains."""
GROUP_NUMBERS = 40_000
MOST_GROUPS = 8


def split_r_hat(draws: Floats) -> Floats:
    """Gelman and Rubin's ratio of the total spread to that within half-chains, for ``[iteration, chain, ...]``."""
    half = len(draws) // 2
    halves = np.concatenate([draws[:half], draws[half : 2 * half]], axis=1)
    return _r_hat(halves.mean(axis=0), halves.var(axis=0))


def _r_hat(means: Floats, variances: Floats) -> Floats:
    between, within = means.var(axis=0, ddof=1), variances.mean(axis=0)
    return np.asarray(np.sqrt(1 + between / np.maximum(within, 1e-100)))


class Posterior:
    """Warmed-up chains. Their draws depend on the seed, and not on the runner's threads.

    ``minima`` are those of one data set. The chains share that one and start from its minima, unless ``data`` and
    ``starts`` have a row for each chain. Such chains cannot tune the ``duration`` of their trajectories.
    """

    def __init__(
        self,
        density: Density,
        data: Floats,
        minima: Minimum,
        seed: int | Sequence[int],
        runner: Runner,
        starts: Floats | None = None,
        duration: float = DURATION,
    ) -> None:
        self.density, self.runner, found = density, runner, minima.minima
        near = found.deviance < minima.deviance + DEEPEST
        wells, n = np.clip(found.points[near], *density.bounds), len(density.moving)
        if starts is None:
            # Poorer minima get more than their share, so that chains which cannot leave them give themselves away.
            shares, size = np.cumsum(np.exp((minima.deviance - found.deviance[near]) / 4)), self.chains_for(density)
            starts = wells[np.searchsorted(shares, (np.arange(size) * 0.618034) % 1 * shares[-1])]
        self.size, self._reference = len(starts), starts[0]
        metric = Metric(density, starts[0])
        unbounding, slopes = Unbounding(density, starts, metric.sigmas), np.ones(n)
        slopes[unbounding.columns] = unbounding.points(unbounding.places(starts[:1], metric.sigmas / 2))[2][0]
        metric.divide(slopes)
        # The groups share threads, in pairs, once they are large enough to outweigh Python's overhead.
        pairs = min(round(self.size * n / GROUP_NUMBERS / 2 + 0.3), MOST_GROUPS // 2, self.size // 64)
        groups = np.array_split(np.arange(self.size), max(2 * pairs, 1))
        streams = map(np.random.default_rng, np.random.SeedSequence(seed).spawn(len(groups)))
        self._groups = [
            Chains(
                density,
                (unbounding, metric),
                data if data.ndim == 1 else data[rows],
                starts[rows],
                wells,
                rng,
                duration,
            )
            for rows, rng in zip(groups, streams, strict=True)
        ]
        self.warm_up()

    def warm_up(self) -> None:
        """Tune the chains, or tune them again now that they have spread. Earlier draws no longer count."""
        self.runner.map(Chains.warm_up, self._groups)
        self.duration = max(group.duration for group in self._groups)
        self.steps = max(group.steps for group in self._groups)
        self.iterations, self._moments = 0, np.zeros((2, self.size, len(self._reference)))

    @staticmethod
    def chains_for(density: Density) -> int:
        """Small models get more chains, which cost them next to nothing."""
        n = len(density.moving)
        return 512 if n <= 32 else 256 if n <= 128 else 128 if n <= 1000 else 64

    def draw(self, iterations: int, columns: Ints | Sequence[int] | slice = slice(None), thin: int = 1) -> Floats:
        """Go on, and return some parameters at every ``thin``-th step, as ``[iteration, chain, column]``."""

        def run(chains: Chains) -> tuple[Floats, Floats]:
            kept, moments = [], np.zeros((2, chains.size, len(self._reference)))
            for i in range(1, iterations * thin + 1):
                points = chains.advance()
                deviations = points - self._reference
                moments[0] += deviations
                moments[1] += deviations**2
                if i % thin == 0:
                    kept.append(points[:, columns].copy())
            return np.array(kept), moments

        draws, moments = zip(*self.runner.map(run, self._groups), strict=True)
        self.iterations += iterations * thin
        self._moments += np.concatenate(moments, axis=1)
        return np.concatenate(draws, axis=1)

    def r_hats(self) -> Floats:
        """The R-hat of each parameter over all iterations so far, for chains that share their data."""
        means, squares = self._moments / self.iterations
        return np.where(self.density.moving, _r_hat(means, squares - means**2), 1.0)


class PosteriorSample(NamedTuple):
    """Draws, a row for each, with the independent chain that each comes from.

    ``r_hat`` is the largest among the bins' yields, and ``effective`` the smallest number of independent draws that
    the sample is worth for one of them.
    """

    points: Floats
    chains: Ints
    r_hat: float
    effective: float

    @property
    def converged(self) -> bool:
        return self.r_hat < CONVERGED


def sample_posterior(
    landscape: Landscape, size: int, *, mu: float | None = None, seed: int | Sequence[int], runner: Runner
) -> PosteriorSample:
    """At least ``size`` draws given a landscape's data, with the signal strength held at ``mu`` or under a flat prior.

    Draws are thinned further for as long as the chains have not converged, within reason.
    """
    likelihood = landscape.likelihood
    density = Density(likelihood, likelihood.bounds(mu, uncapped=landscape.uncapped))
    posterior = Posterior(density, landscape.data, landscape.free() if mu is None else landscape.at(mu), seed, runner)
    iterations = max(-(-size // posterior.size), 32)
    for thin in (2, 8, 32):
        draws = posterior.draw(iterations, thin=thin)
        yields = np.array([likelihood.yields(points) for points in draws])
        yields = yields[..., yields.std(axis=(0, 1)) > 1e-9 * yields.mean(axis=(0, 1))]
        r_hat = float(split_r_hat(yields).max(initial=1))
        if r_hat < CONVERGED:
            break
        posterior.warm_up()
    worth = (yields.var(axis=(0, 1)) / yields.mean(axis=0).var(axis=0, ddof=1)).min(initial=iterations)
    chains = np.tile(np.arange(posterior.size), iterations)
    return PosteriorSample(draws.reshape(len(chains), -1), chains, r_hat, float(worth * posterior.size))

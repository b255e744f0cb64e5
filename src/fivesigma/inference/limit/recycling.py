"""One run of toys that serves many signal strengths at once.

Toys without signal are scored at every strength, and share their free fit. Where the ratio Q of the two generating
densities is known, they also stand in for toys with signal: a share ``1 / (1 + Q^2)`` of each outcome's probability
comes from them, with the weight Q, and the rest from the strength's own toys. That is unbiased, keeps all weights
small, and makes most of the noise cancel between CLs+b and CLb.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ...arrays import Bools, Floats
from ...sampling import Ensemble, Scores
from ...sampling.distribution import Grid
from ...sampling.ensemble import Proposal, Toys
from ...sampling.job import NEAR_THRESHOLD, block_size, stream
from ..statistics import LikelihoodRatio, RatioScores, TestStatistic

GROUPS = 32
"""Toys are tallied in this many groups, whose resampling gives every error."""
WITHOUT, RECYCLED, OWN, FAILED = range(4)
"""The sums in a tally: toys without signal; the same, weighted to the signal; toys with signal; failed fits of these two."""


@dataclass(frozen=True, eq=False)
class Node:
    """One tested signal strength: its statistic, the observed threshold, and the toys with that signal."""

    mu: float
    statistic: TestStatistic
    threshold: float
    ensemble: Ensemble
    proposal: Proposal


class Scored(NamedTuple):
    """Toys at one node. ``weights`` count them without signal, and ``signal_weights`` with it."""

    values: Floats
    errors: Floats
    failed: Bools
    weights: Floats
    signal_weights: Floats


class Sums(NamedTuple):
    """The mergeable summary of some toys. ``table`` is ``[sum, group, bin]``, with the bins of each node in turn."""

    table: Floats
    size: int
    toys: int
    failed: int

    def merge(self, other: "Sums") -> "Sums":
        return Sums._make(mine + theirs for mine, theirs in zip(self, other, strict=True))


@dataclass(frozen=True, eq=False)
class Recycling:
    """A run over several ``nodes``, with toys from ``background`` if there is one. It can be pickled.

    Each node draws ``share`` times the run's size of its own toys. Fits at the node ``audited`` get further ``starts``,
    and with ``ties`` all values are polished.
    """

    nodes: tuple[Node, ...]
    background: Ensemble | None
    proposal: Proposal | None
    share: float
    audited: int
    starts: int
    ties: bool

    def score(self, rng: np.random.Generator, size: int) -> Iterator[tuple[Scored | None, Scored]]:
        """For each node, the toys without signal and its own."""
        toys = self.background.draw(rng, size, self.proposal) if self.background else None
        chain = self._chain(toys.data, self.nodes, self.audited, rng) if toys else []
        for k, node in enumerate(self.nodes):
            without = None
            if toys:
                distance, weights = np.abs(self._log_ratio(node, toys.data)), _weights(toys)
                stand_in = np.exp(-distance) * expit(2 * distance)  # Q / (1 + Q^2)
                without = _scored(chain[k], weights, weights * stand_in)
            own = node.ensemble.draw(rng, math.ceil(size * self.share), node.proposal)
            weights = _weights(own) * expit(2 * self._log_ratio(node, own.data)) * size / len(own.data)
            yield without, _scored(self._chain(own.data, [node], 0, rng)[0], weights, weights)

    def run(self, grids: Sequence[Grid], seed: int, label: str, part: tuple[int, int]) -> Sums:
        """One part of the run, given as its first toy and its size."""
        (first, size), block = part, block_size(self.nodes[0].ensemble)
        rng, blocks = stream(seed, label, first), range(0, size, block)
        sizes = [min(block, size - done) for done in blocks]
        return reduce(Sums.merge, (tally(list(self.score(rng, n)), grids, n, rng) for n in sizes))

    def _log_ratio(self, node: Node, data: Floats) -> Floats:
        """ln Q; infinite if it is not known, which leaves everything to the node's own toys."""
        if self.background is None or not recyclable(self.background):
            return np.full(len(data), np.inf)
        likelihood, points = node.ensemble.likelihood, np.array([self.background.point, node.ensemble.point])
        # Means are taken from the ensembles, which draw no events where a fit has ended just beyond a wall.
        counts, means = data[:, : likelihood.n_bins], np.array([self.background.means, node.ensemble.means])
        log_q = counts @ np.diff(np.log(np.maximum(means, 1e-300)), axis=0)[0] - np.diff(means.sum(axis=1))
        without, with_signal = (_auxiliary_deviance(node.ensemble, point, data) for point in points)
        return np.asarray(log_q + (without - with_signal) / 2)

    def _chain(self, data: Floats, nodes: Sequence[Node], middle: int, rng: np.random.Generator) -> list[Scores]:
        """Scores at each node. The ``middle`` one gets the audit, and its minima are followed outward to the others."""
        scores = {middle: nodes[middle].statistic(data)}
        self._settle(scores[middle], nodes[middle], self.starts, rng)
        for k in (*range(middle - 1, -1, -1), *range(middle + 1, len(nodes))):
            statistic, last = nodes[k].statistic, scores[k + (1 if k < middle else -1)]
            if isinstance(statistic, LikelihoodRatio) and isinstance(last, RatioScores):
                held = statistic.fitter.fit(data, last.held.points, statistic.held_bounds)
                scores[k] = RatioScores(statistic, data, held, last.rival)
            else:
                scores[k] = statistic(data)
            self._settle(scores[k], nodes[k], 0, rng)
        return [scores[k] for k in range(len(nodes))]

    def _settle(self, scores: Scores, node: Node, starts: int, rng: np.random.Generator) -> None:
        if node.statistic.fitted:
            scores.audit(np.flatnonzero(scores.failed), 16, rng)
            scores.audit(np.arange(len(scores.values)), starts, rng)
            near = np.abs(scores.values - node.threshold) < NEAR_THRESHOLD + scores.errors
            scores.polish(np.flatnonzero((near & (scores.values != 0)) | self.ties))


def recyclable(background: Ensemble) -> bool:
    """Whether the ratio of two such ensembles' densities is that of the likelihoods at their points."""
    return type(background) is Ensemble and not background.drawn.any()


def tally(
    scored: Sequence[tuple[Scored | None, Scored]], grids: Sequence[Grid], size: int, rng: np.random.Generator
) -> Sums:
    """The sums of a block of toys, which are dealt out to the groups in turn."""
    tables, first = [], rng.integers(GROUPS)
    for (without, own), grid in zip(scored, grids, strict=True):
        width = len(grid.edges) + 1
        table = np.zeros((4, GROUPS * width))
        for toys, row in ((without, RECYCLED), (own, OWN)):
            if toys:
                groups = (first + np.arange(len(toys.values))) % GROUPS
                bins = groups * width + np.searchsorted(grid.edges, toys.values + toys.errors, side="right")
                table[row] = np.bincount(bins, toys.signal_weights, GROUPS * width)
                table[FAILED] += np.bincount(bins, toys.signal_weights * toys.failed, GROUPS * width)
                if toys is without:
                    table[WITHOUT] = np.bincount(bins, toys.weights, GROUPS * width)
        tables.append(table.reshape(4, GROUPS, width))
    failed = [own.failed for _, own in scored]
    if scored[0][0]:
        failed.append(np.any([without.failed for without, _ in scored if without], axis=0))
    return Sums(np.concatenate(tables, axis=2), size, sum(map(len, failed)), int(sum(map(np.sum, failed))))


def _auxiliary_deviance(ensemble: Ensemble, point: Floats, data: Floats) -> Floats:
    """The constraints' part of the deviance, found by giving every bin the count that it expects."""
    likelihood, expecting = ensemble.likelihood, data.copy()
    expecting[:, : likelihood.n_bins] = np.maximum(likelihood.yields(point), 0)
    return likelihood.deviance(point, expecting)


def _weights(toys: Toys) -> Floats:
    """With an unbiased estimate of the ratio of the chances of acceptance, where priors are truncated."""
    tried, accepted, plain_tried, _ = toys.draws
    ratio = plain_tried / accepted * ((accepted - 1) / (tried - 1) if tried > 1 else 1) if tried else 1
    return np.asarray(np.exp(toys.log_weights) * ratio)


def _scored(scores: Scores, weights: Floats, signal_weights: Floats) -> Scored:
    return Scored(scores.values, scores.errors, scores.failed, weights, signal_weights)

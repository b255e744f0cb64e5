"""One run of toys that serves many signal strengths at once.

Toys without signal are scored at every strength, and share their free fit. Where the ratio Q of the two generating
densities is known, they also stand in for toys with signal: a share ``1 / (1 + Q^2)`` of each outcome's probability
comes from them, with the weight Q, and the rest from the strength's own toys. That is unbiased, keeps all weights
small, and makes most of the noise cancel between CLs+b and CLb.
"""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from ...arrays import Bools, Floats, Ints
from ...engine import restart
from ...sampling import Ensemble, Scores
from ...sampling.distribution import Grid
from ...sampling.ensemble import Proposal, Toys
from ...sampling.job import NEAR_THRESHOLD, block_size, stream
from ..statistics import LikelihoodRatio, RatioScores, TestStatistic

GROUPS = 32
"""Toys are tallied in this many groups, whose resampling gives every error."""
WITHOUT, RECYCLED, OWN = range(3)
"""The sums in a table: toys without signal; the same, weighted to the signal; and toys with signal."""


@dataclass(frozen=True, eq=False)
class Node:
    """One tested signal strength: its statistic, the observed threshold, and the toys with that signal.

    If the data have several ``minima`` there, the fit of every toy also starts from each. Far out, where a free fit
    may stall on a plateau, it also starts from the data's ``best`` fit. A poor minimum can move a toy across a
    threshold that matters here only if its value lies in the ``window``.
    """

    mu: float
    statistic: TestStatistic
    threshold: float
    minima: Floats
    best: Floats | None
    ensemble: Ensemble
    proposal: Proposal
    window: tuple[float, float]

    def at_risk(self, values: Floats) -> Ints:
        """The toys whose values lie in the window."""
        return np.flatnonzero((values > self.window[0]) & (values < self.window[1]) & (values != 0))


class Scored(NamedTuple):
    """Toys at one node. ``weights`` count them without signal, and ``signal_weights`` with it."""

    values: Floats
    errors: Floats
    failed: Bools
    weights: Floats
    signal_weights: Floats


Block = dict[int, tuple[Scored | None, Scored]]
"""For some nodes, by their index: the toys without signal and the node's own."""


class Sums(NamedTuple):
    """The mergeable summary of some toys.

    ``table`` is ``[sum, group, bin]``, with the bins of each node in turn. ``sizes`` counts the toys without signal and
    with it, as ``[node, 2]``, and ``lost`` holds the weight with signal of those whose fits failed.
    """

    table: Floats
    sizes: Floats
    lost: Floats
    toys: int
    failed: int

    def merge(self, other: "Sums") -> "Sums":
        return Sums._make(map(operator.add, self, other))


@dataclass(frozen=True, eq=False)
class Recycling:
    """A run over the ``chosen`` of several ``nodes``, with toys from ``background`` if there is one. It can be pickled.

    Each node draws ``share`` times the run's size of its own toys. Fits get further ``starts``, first at the node
    nearest to ``audited``, and with ``ties`` all values are polished.
    """

    nodes: tuple[Node, ...]
    chosen: tuple[int, ...]
    background: Ensemble | None
    proposal: Proposal | None
    share: float
    audited: float
    ties: bool
    starts: int = 0

    def score(self, rng: np.random.Generator, size: int) -> Block:
        """Draw and score one block."""
        toys = self.background.draw(rng, size, self.proposal) if self.background else None
        chain, block = self._chain(toys.data, self.chosen, rng) if toys else {}, Block()
        for k in self.chosen:
            node, without = self.nodes[k], None
            if toys:
                distance, weights = np.abs(self._log_ratio(node, toys.data)), _weights(toys)
                stand_in = np.exp(-distance) * expit(2 * distance)  # Q / (1 + Q^2)
                without = _scored(chain[k], weights, weights * stand_in)
            own = node.ensemble.draw(rng, math.ceil(size * self.share), node.proposal)
            weights = _weights(own) * expit(2 * self._log_ratio(node, own.data))
            block[k] = without, _scored(self._chain(own.data, [k], rng)[k], weights, weights)
        return block

    def run(self, grids: Sequence[Grid], seed: int, label: str, part: tuple[int, int]) -> tuple[Any, ...]:
        """The sums of one part of the run, given as its first toy and its size."""
        (first, size), block = part, block_size(self.nodes[0].ensemble)
        rng, sizes = stream(seed, label, first), [min(block, size - done) for done in range(0, size, block)]
        return tuple(reduce(Sums.merge, (tally(self.score(rng, n), grids, rng) for n in sizes)))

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

    def _chain(self, data: Floats, chosen: Sequence[int], rng: np.random.Generator) -> dict[int, Scores]:
        """Scores at some nodes. One gets the full audit, and its minima are followed outward to the others."""
        middle = int(np.argmin([abs(self.nodes[k].mu - self.audited) for k in chosen]))
        found: dict[int, Scores] = {}
        for place in (*range(middle, -1, -1), *range(middle + 1, len(chosen))):
            node, last = self.nodes[chosen[place]], found.get(place + (1 if place < middle else -1))
            if isinstance(node.statistic, LikelihoodRatio) and isinstance(last, RatioScores):
                scores: Scores = self._follow(node, node.statistic, last, rng)
            else:
                scores = _score(node, data)
                scores.audit(np.arange(len(data)), min(self.starts, 1), rng)
                scores.audit(node.at_risk(scores.values), self.starts if self.starts > 1 else 0, rng)
            if node.statistic.fitted:
                scores.audit(np.flatnonzero(scores.failed), 16, rng)
                near = np.abs(scores.values - node.threshold) < NEAR_THRESHOLD + scores.errors
                scores.polish(np.flatnonzero((near & (scores.values != 0)) | self.ties))
            found[place] = scores
        return {k: found[place] for place, k in enumerate(chosen)}

    def _follow(
        self, node: Node, statistic: LikelihoodRatio, last: RatioScores, rng: np.random.Generator
    ) -> RatioScores:
        """Scores from those at a neighbouring node. Its search carries over, so fewer further starts are needed."""
        fitter, bounds, data, rival = statistic.fitter, statistic.held_bounds, last.data, last.rival
        held = fitter.fit(data, fitter.linear.follow(last.held.points, node.mu), bounds)
        if len(rows := node.at_risk(RatioScores(statistic, data, held, rival).values)):
            for start in node.minima if self.starts or len(node.minima) > 1 else ():
                held.improve(rows, fitter.fit(data[rows], start, bounds, bars=held.bars[rows]))
            restart(
                fitter, data, held, rows, bounds, max(min(self.starts, 4), self.starts // 4), rng, statistic.hints[0]
            )
        if statistic.rival is None and len(stuck := np.flatnonzero(held.deviance < rival.deviance - 0.01)):
            rival.improve(stuck, fitter.fit(data[stuck], held.points[stuck], statistic.rival_bounds))
        return RatioScores(statistic, data, held, rival)


def _score(node: Node, data: Floats) -> Scores:
    statistic, rows = node.statistic, np.arange(len(data))
    if not isinstance(statistic, LikelihoodRatio):
        return statistic(data)
    held = statistic.fitter.fit_toys(data, statistic.held_bounds)
    for start in node.minima[1:]:
        held.improve(rows, statistic.fitter.fit(data, start, statistic.held_bounds, bars=held.bars))
    rival = statistic.fit_rival(data, held)
    if node.best is not None:
        rival.improve(rows, statistic.fitter.fit(data, node.best, statistic.rival_bounds))
    return RatioScores(statistic, data, held, rival)


def recyclable(background: Ensemble) -> bool:
    """Whether the ratio of two such ensembles' densities is that of the likelihoods at their points."""
    return type(background) is Ensemble and not background.drawn.any()


def tally(block: Block, grids: Sequence[Grid], rng: np.random.Generator) -> Sums:
    """The sums of a block of toys, which are dealt out to the groups in turn."""
    tables, first = [np.zeros((3, GROUPS, len(grid.edges) + 1)) for grid in grids], rng.integers(GROUPS)
    sizes, lost = np.zeros((2, len(grids), 2))
    for k, pair in block.items():
        for kind, toys in enumerate(pair):
            if toys:
                groups = (first + np.arange(len(toys.values))) % GROUPS
                bins = np.searchsorted(grids[k].edges, toys.values + toys.errors, side="right")
                np.add.at(tables[k][OWN if kind else RECYCLED], (groups, bins), toys.signal_weights)
                if not kind:
                    np.add.at(tables[k][WITHOUT], (groups, bins), toys.weights)
                sizes[k, kind], lost[k, kind] = len(bins), toys.signal_weights @ toys.failed
    failed = [own.failed for _, own in block.values()]
    if shared := [without.failed for without, _ in block.values() if without]:
        failed.append(np.any(shared, axis=0))
    return Sums(np.concatenate(tables, axis=2), sizes, lost, sum(map(len, failed)), int(sum(map(np.sum, failed))))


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

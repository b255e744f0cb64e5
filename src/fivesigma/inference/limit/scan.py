"""Finds by toys where a p value falls to a level, with no range given.

Small scouting runs move the tested signal strengths, on a geometric lattice, until they bracket every crossing. They
never enter an estimate. The main run then serves all those strengths at once, until each crossing is precise enough.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from ...arrays import Floats
from ...model.names import counted
from ...sampling import Ensemble, Sampler
from ...sampling.distribution import Audit, Grid, grid_for
from ...sampling.ensemble import Proposal
from ...sampling.job import Job, block_size, stream
from ...sampling.pilot import Pilot
from ..analysis import Analysis
from ..statistics import TestStatistic
from .criterion import Criterion
from .reading import Reading, read
from .recycling import Node, Recycling, Scored, Sums, recyclable, tally

PRECISION, COARSE_PRECISION = 0.01, 0.025
STEP = 0.22
"""Between strengths, in their logarithm, at the default precision. Interpolating over it is good to 0.1%."""
SCOUTING_TOYS, AIMING_TOYS, MOST_SCOUTING_ROUNDS = 1024, 256, 12
MOST_RELATIVE_VARIANCE = 30
MOST_PARTS = 64
BINS = 120


@dataclass(frozen=True)
class Question:
    """The signal strength ``origin + direction * distance`` is tested by ``statistic``, for a distance within ``span``.

    ``bands`` are the tails of the ensemble without signal whose crossings are wanted, after the observed one. That is
    searched on a lattice ``fineness`` times as fine.
    """

    analysis: Analysis
    ensemble: str
    statistic: Callable[[float], TestStatistic]
    criterion: Criterion
    span: tuple[float, float]
    bands: Floats = field(default_factory=lambda: np.zeros(0))
    origin: float = 0.0
    direction: int = 1
    fineness: int = 2


class Crossings(NamedTuple):
    """The distances, with 0 and infinity for those beyond the question's span, and the run that they were read from."""

    distances: Floats
    errors: Floats
    strengths: Floats
    reading: Reading
    toys: int
    failed_toys: int
    notes: tuple[str, ...]
    untrusted: str | None


class Scan:
    """One search. ``guesses`` holds a rough distance for each crossing."""

    def __init__(self, label: str, question: Question, guesses: Floats, sampler: Sampler) -> None:
        self.label, self.question, self.sampler = label + " (check)" * sampler.is_coarse, question, sampler
        self.guesses = np.clip(guesses, *question.span)
        self.anchor = float(self.guesses[0])
        self.precision = sampler.precision or PRECISION
        if sampler.is_coarse:
            self.precision = max(self.precision, COARSE_PRECISION)
        finest = min(sampler.toys**-0.5 if sampler.toys else self.precision, PRECISION)
        self.steps = np.full(len(guesses), STEP * math.sqrt(max(finest / PRECISION, 0.1)))
        self.steps[0] /= question.fineness
        needs_background = question.criterion.ratio or len(question.bands)
        self.background = question.analysis.ensemble(question.ensemble, 0) if needs_background else None
        self._quiet = self.background.draw(self._stream("bands"), 2 * AIMING_TOYS).data if self.background else None
        self._nodes: dict[float, Node] = {}

    def run(self) -> Crossings:
        """Scout, then run."""
        distances, job, grids, audit = self._scout()
        reader = partial(read, nodes=job.nodes, grids=grids, distances=distances, bands=self.question.bands)
        sampler, sums, reading = self.sampler, None, None
        fixed = None if sampler.is_coarse else sampler.toys
        most = sampler.toys or int(MOST_RELATIVE_VARIANCE / self.precision**2 * (1 if sampler.adaptive else 10))
        done, goal = 0, fixed or min(most, max(int(0.4 / self.precision**2), 2 * SCOUTING_TOYS))
        while goal > done:
            size = max(math.ceil((goal - done) / MOST_PARTS), min(block_size(job.nodes[0].ensemble), 1024))
            parts = [(first, min(size, goal - first)) for first in range(done, goal, size)]
            name = f"{self.label}, from toy {done}"
            found = [Sums(*one) for one in sampler.map(name, partial(job.run, grids, sampler.seed, name), parts)]
            sums = reduce(Sums.merge, [sums, *found] if sums else found)
            reading, done = reader(sums, criterion=self.question.criterion), goal
            if (shortfall := self._shortfall(reading)) > 1 and len(found) == len(parts):
                goal = min(most, 1024 * math.ceil(done * min(1.15 * shortfall**2, 8) / 1024))
        assert sums
        assert reading
        crossings = self._bounded(reading.crossings)
        errors = np.where((crossings > 0) & (crossings < math.inf), reading.errors, 0)
        remarks = tuple(self._notes(sums, reading, audit))
        strengths = np.array([node.mu for node in job.nodes])
        reason = self._distrust(distances, reading, audit)
        return Crossings(crossings, errors, strengths, reading, sums.toys, sums.failed, remarks, reason)

    def _scout(self) -> tuple[Floats, Recycling, list[Grid], Audit]:
        question, sampler = self.question, self.sampler
        first = self._node(self.anchor)
        pilot = sampler.pilot(f"{self.label}: audit", first.ensemble, first.statistic, first.threshold).job
        proposal, share = None, 1.0
        if self.background:
            thresholds = self._thresholds(first)
            proposal = self._aimed("no signal", self.background, first.statistic, -math.inf, thresholds[:2])
            share = 0.125 if recyclable(self.background) and sampler.adaptive else 0.375
        for done in range(MOST_SCOUTING_ROUNDS):
            distances = self._lattice(1.3)
            nodes = tuple(map(self._node, distances.tolist()))
            audited = int(np.argmin(np.abs(distances - self.guesses[0])))
            job = Recycling(nodes, self.background, proposal, share, audited, 0, pilot.ties)
            sampler.runner.announce(f"{self.label}: scouting {done + 1}")
            rngs, size = [self._stream(f"scouting {done}", k) for k in range(2)], SCOUTING_TOYS // 2
            blocks = sampler.runner.map(lambda rng, job=job, size=size: list(job.score(rng, size)), rngs)
            grids = [
                _grid(node, [toys for block in blocks for toys in block[k] if toys]) for k, node in enumerate(nodes)
            ]
            sums = reduce(Sums.merge, (tally(block, grids, size, rngs[0]) for block in blocks))
            found = read(sums, nodes, grids, distances, question.bands, question.criterion).crossings
            self.guesses = np.clip(found, *question.span)
            if self._brackets(distances):
                break
        share = 1.0 if sampler.toys and not sampler.is_coarse else share
        return distances, replace(job, starts=pilot.audit.starts, share=share), grids, pilot.audit

    def _lattice(self, reach: float) -> Floats:
        """The distances within ``reach`` steps of each guess."""
        unit, places = self.steps[0], set[int]()
        for k, (guess, step) in enumerate(zip(np.log(self.guesses / self.anchor), self.steps, strict=True)):
            width = reach * (1.5 if k == 0 else 1)
            near = range(math.ceil(guess / step - width), math.floor(guess / step + width) + 1)
            places.update(round(j * step / unit) for j in near)
        return np.unique(np.clip(self.anchor * np.exp(unit * np.array(list(places))), *self.question.span))

    def _brackets(self, distances: Floats) -> bool:
        """Whether each guess has nodes close by on both sides, and room to move."""
        offsets = np.log(distances / self.guesses[:, None]) / self.steps[:, None]
        low, high = (distances == end for end in self.question.span)
        below = (offsets > -1.7) & ((offsets < -0.3) | low)
        above = (offsets < 1.7) & ((offsets > 0.3) | high)
        return bool(np.all(below.any(axis=1) & above.any(axis=1)))

    def _node(self, distance: float) -> Node:
        """The node at a distance, with its toys aimed at the outcomes whose crossings are near."""
        if distance not in self._nodes:
            question, analysis = self.question, self.question.analysis
            mu = question.origin + question.direction * distance
            statistic, ensemble = question.statistic(mu), analysis.ensemble(question.ensemble, mu)
            node = Node(mu, statistic, statistic.observe(analysis.observed).threshold, ensemble, ensemble.plain)
            offsets = np.abs(np.log(self.guesses / distance))
            order = np.argsort(offsets)
            nearest, *near = self._thresholds(node)[order[offsets[order] <= offsets.min() + STEP]].tolist()
            self._nodes[distance] = replace(
                node, proposal=self._aimed(f"{mu:.17g}", ensemble, statistic, nearest, near)
            )
        return self._nodes[distance]

    def _thresholds(self, node: Node) -> Floats:
        """The observed value of a node's statistic, and roughly those of the bands."""
        if self._quiet is None or not len(self.question.bands):
            return np.array([node.threshold])
        scores = node.statistic(self._quiet)
        return np.append(
            node.threshold, np.quantile(scores.values - scores.errors, 1 - self.question.bands, method="lower")
        )

    def _aimed(
        self,
        name: str,
        ensemble: Ensemble,
        statistic: TestStatistic,
        threshold: float,
        targets: Sequence[float] | Floats,
    ) -> Proposal:
        if not self.sampler.adaptive:
            return ensemble.plain
        job = Job(f"{self.label}: {name}", self.sampler.seed, ensemble, statistic, threshold, ensemble.plain)
        pilot = Pilot(job, self.sampler.runner, AIMING_TOYS)
        pilot.adapt(list(targets))
        return pilot.job.proposal

    def _stream(self, purpose: str, index: int = 0) -> np.random.Generator:
        return stream(self.sampler.seed, f"{self.label}: {purpose}", index)

    def _bounded(self, crossings: Floats) -> Floats:
        low, high = self.question.span
        return np.where(crossings < low, 0, np.where(crossings > high, math.inf, crossings))

    def _shortfall(self, reading: Reading) -> float:
        """The largest error over what is wanted. A crossing near zero need only be as precise as a typical one."""
        crossings = self._bounded(reading.crossings)
        real = (crossings > 0) & (crossings < math.inf)
        if not real.any():
            return 0.0
        sizes = np.maximum(crossings[real], 0.3 * np.median(crossings[real]))
        return float(np.max(reading.errors[real] / sizes)) / self.precision

    def _notes(self, sums: Sums, reading: Reading, audit: Audit) -> Iterator[str]:
        if sums.failed:
            yield (
                f"The fits of {counted(sums.failed, 'toy')} did not converge. They stay in the count, and could move the "
                f"observed tail by {reading.failed:.2%} of itself."
            )
        if audit.overturned > 0.03:
            yield (
                f"Toy fits have many minima: after {audit.starts} further starts each, yet more starts still moved "
                f"{audit.overturned:.0%} of the observed tail across the threshold."
            )
        if not self.sampler.toys and (shortfall := self._shortfall(reading)) > 1:
            yield (
                f"The run ended at {sums.toys:,} toys, short of the precision: the least precise number is known to "
                f"{shortfall * self.precision:.1%}."
            )

    def _distrust(self, distances: Floats, reading: Reading, audit: Audit) -> str | None:
        if reading.failed > 0.3:
            return f"toys whose fits failed could move the observed tail by {reading.failed:.0%}"
        if audit.overturned > 0.3:
            return f"toy fits keep finding lower minima, which move {audit.overturned:.0%} of the observed tail"
        crossings = np.clip(reading.crossings, *self.question.span)
        gaps = np.abs(np.log(distances / crossings[:, None])).min(axis=1)
        if np.any(gaps > 1.5 * STEP + 2 * reading.errors / crossings):
            return "the scouting runs missed the crossing, so it is extrapolated from the signal strengths tested"
        return None


def _grid(node: Node, batches: Sequence[Scored]) -> Grid:
    values, errors = (np.concatenate([getattr(toys, name) for toys in batches]) for name in ("values", "errors"))
    return grid_for(values, errors, np.array([node.threshold]), BINS)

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
from .criterion import Criterion, resolution
from .reading import Reading, read
from .recycling import Node, Recycling, Scored, Sums, recyclable, tally

PRECISION, COARSE_PRECISION = 0.01, 0.025
STEP = 0.22
"""Between strengths, in their logarithm, at the default precision."""
INTERPOLATION = 0.02
"""The relative error of interpolating a smooth CLs, over the square of the step: 0.1% by default."""
SCOUTING_TOYS, AIMING_TOYS, MOST_SCOUTING_ROUNDS = 1024, 256, 12
MOST_RELATIVE_VARIANCE = 30
MOST_PARTS, MOST_ROUNDS = 64, 12
COSTS = np.array([1.0, 2.0])
"""The fits for a toy without signal at one more node, and for a toy with it."""
BINS = 120
WINDOW = 1.5, 8.0
"""How far below and above the rough thresholds a fit in a poor minimum could matter, in deviance."""
FAR = 20
"""From the best fit, in units of what the model could resolve without systematics."""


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

    def strength(self, distance: float) -> float:
        return self.origin + self.direction * distance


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
        self._kept = np.zeros(0)

    def run(self, attempts: int = 3) -> Crossings:
        """Scout, then run in rounds, each for the crossings that are not yet precise enough.

        Where CLs is nearly flat, the run may find a crossing far from all nodes. It then starts again with more.
        """
        distances, job, grids, audit = self._scout()
        sampler, question = self.sampler, self.question
        most = sampler.toys or int(MOST_RELATIVE_VARIANCE / self.precision**2 * (1 if sampler.adaptive else 10))
        size = min(max(int(0.4 / self.precision**2), 2 * SCOUTING_TOYS), most)
        if sampler.toys and not sampler.is_coarse:
            size, job = most, replace(job, share=1.0)
        sums: list[Sums] = []
        for done in range(MOST_ROUNDS):
            part = max(math.ceil(size / MOST_PARTS), min(block_size(job.nodes[0].ensemble), 1024))
            parts, name = (
                [(first, min(part, size - first)) for first in range(0, size, part)],
                f"{self.label}, {len(distances)} strengths, round {done + 1}",
            )
            found = sampler.map(name, partial(job.run, grids, sampler.seed, name), parts)
            sums = [reduce(Sums.merge, [*sums, *map(Sums._make, found)])]
            reading = read(sums[0], job.nodes, grids, distances, question.bands, question.criterion)
            if self._missed(distances, reading) and attempts > 1 and not sampler.toys and len(found) == len(parts):
                self.guesses = np.clip(reading.crossings, *question.span)
                self._kept = np.union1d(distances, self._lattice())
                if len(self._kept) > len(distances):
                    return self.run(attempts - 1)
            most -= math.ceil(size * max(job.share, 1))
            if most <= 0 or len(found) < len(parts) or self._shortfalls(reading).max() <= 1:
                break
            job, size = self._next_round(job, distances, sums[0], reading)
            size = min(size, math.ceil(most / max(job.share, 1)))
        crossings, total = self._bounded(reading.crossings), sums[0]
        errors = np.hypot(reading.errors, INTERPOLATION * self.steps**2 * reading.crossings)
        errors = np.where((crossings > 0) & (crossings < math.inf), errors, 0)
        strengths = np.array([node.mu for node in job.nodes])
        remarks, reason = tuple(self._notes(total, reading, audit)), self._distrust(distances, reading, audit)
        return Crossings(crossings, errors, strengths, reading, int(total.toys), int(total.failed), remarks, reason)

    def _next_round(self, job: Recycling, distances: Floats, sums: Sums, reading: Reading) -> tuple[Recycling, int]:
        """The nodes about the imprecise crossings, and the cheapest mix of toys that should make them precise."""
        chosen, more, shortfalls = set[int](), np.full(2, 64.0), self._shortfalls(reading)
        for k in np.flatnonzero(shortfalls > 1):
            reach = reading.crossings[k] + np.array([-1, 1]) * reading.errors[k]
            low, high = np.clip(np.searchsorted(distances, reach), 1, len(distances) - 1)
            chosen.update(range(low - 1, high + 1))
            have = np.maximum(sums.sizes[low - 1 : high + 1].min(axis=0), 1)
            spreads = np.sqrt(reading.variances[:, k] * have)
            needed = 1.15 * spreads / COSTS**0.5 * (spreads @ COSTS**0.5) * (shortfalls[k] / reading.errors[k]) ** 2
            more = np.maximum(more, np.clip(needed - have, 0.2 * have, 4 * have))
        if not self.background:
            return replace(job, chosen=tuple(sorted(chosen))), math.ceil(more[1])
        share = float(np.clip(more[1] / more[0], 1 / 16, 4))
        return replace(job, chosen=tuple(sorted(chosen)), share=share), math.ceil(max(more[0], more[1] / 4))

    def _scout(self) -> tuple[Floats, Recycling, list[Grid], Audit]:
        question, sampler = self.question, self.sampler
        first = self._node(self.anchor)
        pilot = sampler.pilot(f"{self.label}: audit", first.ensemble, first.statistic, first.threshold).job
        proposal, share = None, 1.0
        if self.background:
            proposal = self._aimed(
                "no signal", self.background, first.statistic, -math.inf, self._thresholds(first.statistic)[:2]
            )
            share = 0.125 if recyclable(self.background) and sampler.adaptive else 0.375
        for done in range(MOST_SCOUTING_ROUNDS):
            distances = np.union1d(self._kept, self._lattice())
            nodes, audited = tuple(map(self._node, distances.tolist())), question.strength(self.guesses[0])
            job = Recycling(nodes, tuple(range(len(nodes))), self.background, proposal, share, audited, pilot.ties)
            sampler.runner.announce(f"{self.label}: scouting {done + 1}")
            rngs = [self._stream(f"scouting {done}", k) for k in range(2)]
            blocks = sampler.runner.map(partial(job.score, size=SCOUTING_TOYS // 2), rngs)
            grids = [_grid(node, [toys for one in blocks for toys in one[k] if toys]) for k, node in enumerate(nodes)]
            sums = reduce(Sums.merge, (tally(block, grids, rngs[0]) for block in blocks))
            found = read(sums, nodes, grids, distances, question.bands, question.criterion).crossings
            self.guesses = np.clip(found, *question.span)
            if self._brackets(distances):
                break
        pilots = [pilot]
        if self.background and len(question.bands):  # toys without signal may have other minima than those with it
            statistic = nodes[int(np.argmin(np.abs(distances - self.guesses[2])))].statistic
            label, threshold = f"{self.label}: audit without signal", float(self._thresholds(statistic)[2])
            pilots.append(sampler.pilot(label, self.background, statistic.taught_by(pilot.statistic), threshold).job)
        audit = max(one.audit for one in pilots)
        nodes = tuple(replace(node, statistic=node.statistic.taught_by(pilots[-1].statistic)) for node in nodes)
        return distances, replace(job, nodes=nodes, starts=audit.starts), grids, audit

    def _lattice(self) -> Floats:
        """The distances within a step or two of each guess."""
        unit, places = self.steps[0], set[int]()
        for k, (guess, step) in enumerate(zip(np.log(self.guesses / self.anchor), self.steps, strict=True)):
            width = 1.95 if k == 0 else 1.35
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
            mu = question.strength(distance)
            statistic, ensemble = question.statistic(mu), analysis.ensemble(question.ensemble, mu)
            minima, far = analysis.observed.at(mu).minima, abs(mu - analysis.best_strength) > FAR * resolution(analysis)
            thresholds, offsets = self._thresholds(statistic), np.abs(np.log(self.guesses / distance))
            order = np.argsort(offsets)
            near = thresholds[order[offsets[order] <= offsets.min() + STEP]].tolist()
            self._nodes[distance] = Node(
                mu=mu,
                statistic=statistic,
                threshold=float(thresholds[0]),
                minima=minima.points[:2],
                best=analysis.observed.free().point if far else None,
                ensemble=ensemble,
                proposal=self._aimed(f"{mu:.17g}", ensemble, statistic, near[0], near[1:]),
                window=(min(near) - WINDOW[0], max(near) + WINDOW[1]),
            )
        return self._nodes[distance]

    def _thresholds(self, statistic: TestStatistic) -> Floats:
        """The observed value of a statistic, and roughly those of the bands."""
        observed = statistic.observe(self.question.analysis.observed).threshold
        if self._quiet is None or not len(self.question.bands):
            return np.array([observed])
        scores = statistic(self._quiet)
        return np.append(observed, np.quantile(scores.values - scores.errors, 1 - self.question.bands, method="lower"))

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

    def _shortfalls(self, reading: Reading) -> Floats:
        """Each error over what is wanted. A crossing near zero need only be as precise as a typical one."""
        crossings = self._bounded(reading.crossings)
        real = (crossings > 0) & (crossings < math.inf)
        least = 0.3 * np.median(crossings[real]) if real.any() else 1
        return np.where(real, reading.errors / np.maximum(crossings, least) / self.precision, 0)

    def _notes(self, sums: Sums, reading: Reading, audit: Audit) -> Iterator[str]:
        if sums.failed:
            yield (
                f"The fits of {counted(sums.failed, 'toy')} did not converge. They stay in the count, and could move "
                f"the observed tail by {reading.failed:.2%} of itself."
            )
        if audit.overturned > 0.03:
            yield (
                f"Toy fits have many minima: after {audit.starts} further starts each, yet more starts still moved "
                f"{audit.overturned:.0%} of the observed tail across the threshold."
            )
        if len(self.question.bands) and sums.sizes.max() < 2 * SCOUTING_TOYS:
            yield "So few toys leave only a handful beyond the outer bands, whose errors are then too small."
        if not self.sampler.toys and (shortfall := self._shortfalls(reading).max()) > 1:
            yield (
                f"The run ended at {sums.toys:,} toys, short of the precision: the least precise number is known to "
                f"{shortfall * self.precision:.1%}."
            )

    def _missed(self, distances: Floats, reading: Reading, allowed: float | Floats = 0.7 * STEP) -> bool:
        """Whether a crossing lies further than ``allowed`` from every node, in the logarithm."""
        crossings = np.clip(reading.crossings, *self.question.span)
        return bool(np.any(np.abs(np.log(distances / crossings[:, None])).min(axis=1) > allowed))

    def _distrust(self, distances: Floats, reading: Reading, audit: Audit) -> str | None:
        if not reading.reached:
            return "no toy without signal reached the observed value, so CLs has no denominator"
        if reading.failed > 0.3:
            return f"toys whose fits failed could move the observed tail by {reading.failed:.0%}"
        if audit.overturned > 0.3:
            return f"toy fits keep finding lower minima, which move {audit.overturned:.0%} of the observed tail"
        if self._missed(distances, reading, 1.5 * STEP + 2 * reading.errors / reading.crossings):
            return "the scouting runs missed the crossing, so it is extrapolated from the signal strengths tested"
        return None


def _grid(node: Node, batches: Sequence[Scored]) -> Grid:
    values, errors = (np.concatenate([getattr(toys, name) for toys in batches]) for name in ("values", "errors"))
    return grid_for(values, errors, np.array([node.threshold]), BINS)

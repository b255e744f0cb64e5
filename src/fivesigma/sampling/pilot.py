"""Pilot runs, which fix a job's proposal and audit. Their toys never enter an estimate.

Each round draws from the last proposal. Toys that reach a rare target (or come nearest) each define a tilt along the
statistic's gradient, scaled to meet the target, and the next proposal is the mixture of these.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from ..arrays import Floats, Ints
from .distribution import Audit
from .ensemble import Proposal
from .job import Job, block_size, stream
from .runner import Runner

ROUND_TOYS = 2048
RARE = 0.1
"""A tail less likely than this is worth aiming at."""
TILTS = 64
PLAIN_SHARE = 0.1
"""The untilted ensemble's share of a mixture, which bounds all weights."""
FEWEST_ROUNDS, MOST_ROUNDS = 3, 10
AUDIT_LEVELS = (0, 1, 4, 16, 64, 256)
AUDITED_TOYS = 192


class Round(NamedTuple):
    """The toys of one pilot round."""

    data: Floats
    numbers: Floats
    log_weights: Floats
    values: Floats
    errors: Floats

    def log_tail(self, threshold: float) -> float:
        reached = self.log_weights[self.values + self.errors >= threshold]
        return float(logsumexp(reached)) - math.log(len(self.values)) if len(reached) else -math.inf

    def threshold_for(self, log_p: float) -> float:
        """The value whose tail has about this probability."""
        order = np.argsort(-self.values)
        tails = np.logaddexp.accumulate(self.log_weights[order]) - math.log(len(order))
        i = np.searchsorted(tails, log_p)
        return float(self.values[order[i]]) if i < len(order) and log_p < 0 else -math.inf


class Pilot:
    """Prepares a job. ``plain`` is a round of untilted toys, and ``last`` is the latest round."""

    def __init__(self, job: Job, runner: Runner) -> None:
        self.job, self.runner, self.rounds = job, runner, 0
        self.plain = self.last = self._round()
        _, repeats = np.unique(self.plain.values[self.plain.values != 0], return_counts=True)
        if job.statistic.fitted and repeats.max(initial=0) > 0.005 * len(self.plain.values):
            self.job = replace(job, ties=True)
            self.plain = self.last = self._round()

    def adapt(self, targets: Sequence[float] = ()) -> None:
        """Aim the proposal at the job's threshold and, with a third of the toys, at further targets."""
        threshold = self.job.threshold
        rare = [t for t in dict.fromkeys((threshold, *targets)) if self.plain.log_tail(t) < math.log(RARE)]
        if not rare:
            return
        others = [target for target in rare if target != threshold]
        shares = [1.0 if target == threshold else 0.5 / len(others) for target in rare]
        plain_share = PLAIN_SHARE if threshold in rare else 0.7
        tilts = [np.zeros((0, self.job.ensemble.width))] * len(rare)
        for done in range(1, MOST_ROUNDS + 1):
            for k, target in enumerate(rare):  # the previous round's tilts stay, as insurance against a poor one
                count = max(8, int(TILTS * shares[k]))
                reached = np.count_nonzero(self.last.values >= target) >= count
                tilts[k] = np.vstack([self._tilts(target, count), tilts[k][: count * reached]])
            weights = np.concatenate(
                [np.full(len(t), share / max(len(t), 1)) for t, share in zip(tilts, shares, strict=True)]
            )
            if not len(weights):
                return
            mixture = np.append(plain_share, (1 - plain_share) * weights / weights.sum())
            self.job = replace(self.job, proposal=Proposal(np.vstack([self.job.ensemble.plain.tilts, *tilts]), mixture))
            self.last = self._round()
            if done >= FEWEST_ROUNDS and np.mean(self.last.values + self.last.errors >= rare[0]) > 0.05 * shares[0]:
                return

    def set_audit(self, allowed: float) -> None:
        """Find the fewest further starts beyond which no more than a share ``allowed`` of the tail is overturned."""
        job, last = self.job, self.last
        log_p = max(last.log_tail(job.threshold), last.log_weights.min() - math.log(len(last.values)))
        self.job = job = replace(job, log_p=log_p, window=min(last.threshold_for(log_p + math.log(8)), job.threshold))
        inside = last.values + last.errors >= job.threshold
        if not job.statistic.fitted or inside.all():
            return
        rng = self._stream("audit")
        groups = [
            rows
            for rows in (np.flatnonzero(inside), np.flatnonzero(~inside & (last.values >= job.window)))
            if len(rows)
        ]
        picks = [_pick(rows, last.log_weights[rows] - log_p, AUDITED_TOYS, rng) for rows in groups]
        if not picks:
            return
        rows, weights = (np.concatenate(parts) for parts in zip(*picks, strict=True))
        weights /= len(last.values)
        chunks = np.array_split(np.arange(len(rows)), 4)
        scores = self.runner.map(lambda chunk: job.statistic(last.data[rows[chunk]]), chunks)
        history = [np.concatenate([part.values for part in scores])]
        margin = 0.01 + 10 * np.concatenate([part.errors for part in scores])
        for level, starts in enumerate(np.diff(AUDIT_LEVELS), 1):
            self.runner.map(
                lambda k, n=int(starts): scores[k].audit(np.arange(len(chunks[k])), n, self._stream(f"audit {n}", k)),
                range(len(chunks)),
            )
            history.append(np.concatenate([part.values for part in scores]))
            moved = np.abs(np.array(history) - history[-1]) > margin
            overturned = (moved & ((np.array(history) >= job.threshold) != (history[-1] >= job.threshold))) @ weights
            enough = min(int(np.argmax(overturned <= allowed)), level - 1)
            if (level == 2 and not moved.any()) or (level > 2 and overturned[enough] <= allowed):
                break
        self.job = replace(job, audit=Audit(AUDIT_LEVELS[enough], float(overturned[enough])))

    def _stream(self, purpose: str, index: int = 0) -> np.random.Generator:
        return stream(self.job.seed, f"{self.job.label}: pilot {self.rounds} {purpose}", index)

    def _round(self) -> Round:
        self.rounds += 1
        job, size = self.job, min(ROUND_TOYS // 4, block_size(self.job.ensemble))
        chunks = range(min(ROUND_TOYS // size, 8))
        self.runner.announce(f"{job.label}: pilot {self.rounds}")
        parts = self.runner.map(lambda k: job.sample(self._stream("toys", k), size), chunks)
        if job.statistic.fitted:  # a stuck fit of a heavy toy would lead the next round astray
            total = np.concatenate([toys.log_weights[scores.values >= job.threshold] for toys, scores in parts])
            if len(total):
                heavy = replace(job, log_p=float(np.median(total)) + math.log(len(total) / len(chunks) / size) + 1)
                self.runner.map(lambda k: heavy.audit_heavy(*parts[k], self._stream("heavy", k)), chunks)
        columns = [(toys.data, toys.numbers, toys.log_weights, s.values, s.errors) for toys, s in parts]
        return Round._make(map(np.concatenate, zip(*columns, strict=True)))

    def _tilts(self, target: float, count: int) -> Floats:
        """Tilts from toys beyond the target, the heavier the likelier; or else from those that came nearest."""
        job, last, rng = self.job, self.last, self._stream(f"tilts {target}")
        rows = np.flatnonzero(last.values + last.errors >= target)
        if len(rows) > count:
            rows = rows[np.argsort(-0.7 * last.log_weights[rows] - rng.gumbel(size=len(rows)))[:count]]
        else:
            rows = np.argsort(-last.values)[:count]
        scores, straighten = job.statistic(last.data[rows]), job.statistic.straighten
        scores.audit(np.arange(len(rows)), 2, rng)
        gaps = straighten(np.array([target])) - straighten(scores.values)
        return job.ensemble.aim(last.numbers[rows], scores.gradient(np.arange(len(rows))), gaps)


def _pick(rows: Ints, log_weights: Floats, count: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """About ``count`` of the rows, the heavier the likelier, with weights that make up for the others."""
    weights = np.exp(log_weights - log_weights.max())
    chance = np.minimum(count * (weights / weights.sum() + 1 / len(rows)) / 2, 1)
    chosen = rng.random(len(rows)) < chance
    return rows[chosen], np.exp(np.minimum(log_weights[chosen], 300)) / chance[chosen]

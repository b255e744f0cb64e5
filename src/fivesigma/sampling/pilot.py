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

from ..arrays import Floats
from .audit import with_audit
from .distribution import NO_AUDIT
from .ensemble import Proposal, Toys
from .job import Job, block_size, stream
from .predictive import PredictiveEnsemble
from .runner import Runner
from .statistic import Scores

ROUND_TOYS = 2048
RARE = 0.1
"""A tail less likely than this is worth aiming at."""
TILTS = 64
PLAIN_SHARE = 0.1
"""The untilted ensemble's share of a mixture, which bounds all weights."""
FEWEST_ROUNDS, MOST_ROUNDS = 3, 8
ENOUGH_EFFECTIVE = 0.05
"""Rounds go on until the tail's effective sample size is this share of the toys that were meant to reach it."""


class Round(NamedTuple):
    """The toys of one pilot round."""

    data: Floats
    numbers: Floats
    log_weights: Floats
    values: Floats
    errors: Floats

    @classmethod
    def of(cls, parts: list[tuple[Toys, Scores]]) -> "Round":
        columns = [(toys.data, toys.numbers, toys.log_weights, s.values, s.errors) for toys, s in parts]
        return cls._make(map(np.concatenate, zip(*columns, strict=True)))

    def log_tail(self, threshold: float) -> float:
        reached = self.log_weights[self.values + self.errors >= threshold]
        return float(logsumexp(reached)) - math.log(len(self.values)) if len(reached) else -math.inf

    def effective_toys(self, threshold: float) -> float:
        reached = self.log_weights[self.values + self.errors >= threshold]
        return math.exp(2 * logsumexp(reached) - logsumexp(2 * reached)) if len(reached) else 0.0

    def threshold_for(self, log_p: float) -> float:
        """The value whose tail has about this probability."""
        order = np.argsort(-self.values)
        tails = np.logaddexp.accumulate(self.log_weights[order]) - math.log(len(order))
        i = np.searchsorted(tails, log_p)
        return float(self.values[order[i]]) if i < len(order) and log_p < 0 else -math.inf


class Pilot:
    """Prepares a job. ``plain`` is a round of untilted toys, and ``last`` is the latest round."""

    def __init__(self, job: Job, runner: Runner, round_toys: int = ROUND_TOYS) -> None:
        self.job, self.runner, self.round_toys, self.rounds = job, runner, round_toys, 0
        self.plain = self.last = self._round()
        _, repeats = np.unique(self.plain.values[self.plain.values != 0], return_counts=True)
        if job.statistic.fitted and repeats.max(initial=0) > 0.005 * len(self.plain.values):
            self.job = replace(job, ties=True)
            self.plain = self.last = self._round()

    def quantiles(self, levels: Sequence[float]) -> list[float]:
        """Rough quantiles of the statistic, with the stuck fits that swell its largest values cleared away."""
        values, rng = self.plain.values.copy(), self._stream("quantiles")
        if self.job.statistic.fitted:
            top = np.argsort(-values)[: len(values) // 12]
            scores = self.job.statistic(self.plain.data[top])
            scores.audit(np.arange(len(top)), 2, rng)
            if np.any(np.abs(scores.values - values[top]) > 0.1):
                scores.audit(np.arange(len(top)), 16, rng)
                values[top] = scores.values
        return list(np.quantile(values, levels, method="lower").tolist())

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
        direct, overshoot = self._observed_tilt(threshold in rare), 0.0
        for done in range(1, MOST_ROUNDS + 1):
            for k, target in enumerate(rare):  # earlier tilts stay for a while, as insurance against a poor round
                count = max(8, int(TILTS * shares[k]))
                kept = count * min(max(done - 2, 0), 1 + (done > FEWEST_ROUNDS))
                tilts[k] = np.vstack([self._tilts(target, count, overshoot), tilts[k][:kept]])
            groups = [(part, share) for part, share in zip([direct, *tilts], [0.1, *shares], strict=True) if len(part)]
            if not groups:
                return
            weights = np.concatenate([np.full(len(part), share / len(part)) for part, share in groups])
            mixture = np.append(plain_share, (1 - plain_share) * weights / weights.sum())
            everything = np.vstack([self.job.ensemble.plain.tilts, *(part for part, _ in groups)])
            self.job = replace(self.job, proposal=Proposal(everything, mixture))
            self.last = last = self._round()
            # Where the statistic is far from linear, tilts fall short of their target: aim that much further.
            hoped = 0.25 * (1 - plain_share) * shares[0] / sum(shares)
            reached = self.job.statistic.straighten(np.array([rare[0], np.quantile(last.values, 1 - hoped)]))
            overshoot = max(overshoot + (reached[0] - reached[1]) / 2, 0) if rare[0] == threshold else 0
            if done >= FEWEST_ROUNDS and last.effective_toys(rare[0]) > ENOUGH_EFFECTIVE * hoped * len(last.values):
                return

    def set_audit(self, allowed: float) -> None:
        """Fix which toys get further starts, and how many: enough to leave a share ``allowed`` of the tail in doubt."""
        self.job = self._audited(self.job, allowed)

    def audit_also(self, thresholds: Sequence[float], allowed: float) -> None:
        """The same for further thresholds, whose tails will be read from the same toys."""
        job = self.job
        for threshold in thresholds if job.statistic.fitted else ():
            blank = replace(
                job, label=f"{job.label} at {threshold}", threshold=threshold, audit=NO_AUDIT, companions=()
            )
            companion = self._audited(blank, allowed)
            if companion.audit.idle and job.proposal.is_plain:
                continue
            job = replace(job, statistic=companion.statistic, companions=(*job.companions, companion))
        self.job = job

    def _audited(self, job: Job, allowed: float) -> Job:
        last = self.last
        log_p = max(last.log_tail(job.threshold), last.log_weights.min() - math.log(len(last.values)))
        job = replace(job, log_p=log_p, window=min(last.threshold_for(log_p + math.log(8)), job.threshold))
        if not job.statistic.fitted:
            return job
        return with_audit(job, last.data, last.values + last.errors, last.log_weights, allowed, self.runner)

    def shared_error(self) -> float:
        """The relative error that the ensemble itself gives the tail, if it rests on a sample."""
        job, plain = self.job, self.plain
        if not isinstance(job.ensemble, PredictiveEnsemble):
            return 0.0
        gradient = job.statistic(plain.data).gradient(np.argsort(-plain.values)[:1])[0]
        return job.ensemble.sample_error(job.proposal, gradient)

    def _stream(self, purpose: str, index: int = 0) -> np.random.Generator:
        return stream(self.job.seed, f"{self.job.label}: pilot {self.rounds} {purpose}", index)

    def _round(self) -> Round:
        self.rounds += 1
        job, size = self.job, min(self.round_toys, ROUND_TOYS // 4, block_size(self.job.ensemble))
        chunks = range(min(self.round_toys // size, 8) * (1 if self.rounds <= FEWEST_ROUNDS + 1 else 2))
        self.runner.announce(f"{job.label}: pilot {self.rounds}")
        parts = self.runner.map(lambda k: job.sample(self._stream("toys", k), size), chunks)
        log_p = Round.of(parts).log_tail(job.threshold)
        if job.statistic.fitted and log_p > -math.inf:  # a heavy toy with a stuck fit would lead the next round astray
            heavy = replace(job, log_p=log_p)
            self.runner.map(lambda k: heavy.audit_heavy(*parts[k], self._stream("heavy", k)), chunks)
        return Round.of(parts)

    def _observed_tilt(self, wanted: bool) -> Floats:
        """Tilts toward the data themselves, which are one sure way into the tail."""
        ensemble, statistic = self.job.ensemble, self.job.statistic
        if not (wanted and ensemble.sources):
            return np.zeros((0, ensemble.width))
        numbers, gradient = ensemble.as_observed(), statistic(ensemble.data[None]).gradient(np.arange(1))
        return np.vstack([ensemble.aim(numbers, gradient, np.zeros(1)), ensemble.centred_on(numbers)])

    def _tilts(self, target: float, count: int, overshoot: float) -> Floats:
        """Tilts from toys beyond the target, the heavier the likelier; or else from those that came nearest."""
        job, last, rng = self.job, self.last, self._stream(f"tilts {target}")
        rows = np.flatnonzero(last.values + last.errors >= target)
        if len(rows) > count:
            tempered = np.exp(0.7 * (last.log_weights[rows] - last.log_weights[rows].max()))
            cumulative = np.cumsum(np.minimum(tempered, 0.1 * tempered.sum()))
            rows = rows[np.searchsorted(cumulative, (np.arange(count) + rng.random()) / count * cumulative[-1])]
        else:
            rows = np.argsort(-last.values)[:count]
        scores, straighten = job.statistic(last.data[rows]), job.statistic.straighten
        scores.audit_across(target, np.arange(len(rows)), 4, rng)
        gaps = straighten(np.array([target])) + overshoot - straighten(scores.values)
        return job.ensemble.aim(last.numbers[rows], scores.gradient(np.arange(len(rows))), gaps)

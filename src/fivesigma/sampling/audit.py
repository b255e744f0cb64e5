"""Decides how many further starts the fits of toys need, by trying ever more on a sample of a pilot's toys."""

import math
from dataclasses import replace

import numpy as np

from ..arrays import Floats, Ints
from .distribution import NO_AUDIT, Audit
from .job import AUDIT_LEVELS, Job, block_size, stream
from .runner import Runner
from .statistic import Scores

AUDITED_TOYS = 192
"""From the tail, and as many again from just below it; fewer for very large models."""
CHUNKS = 2
BULK = 0.1


def with_audit(job: Job, data: Floats, values: Floats, log_weights: Floats, allowed: float, runner: Runner) -> Job:
    """The job with the fewest starts after which four times as many, and at least 16, move ``allowed`` of the tail.

    If it needs any, its statistic first learns where the hidden minima are, which makes few starts go far: in one
    pass or two, each on another sample of the toys.
    """
    levels: tuple[int, ...] = AUDIT_LEVELS if allowed <= 0.02 else AUDIT_LEVELS[:-1]
    if job.statistic.is_taught:
        passes = {"third": levels}
    else:
        passes = {"first": AUDIT_LEVELS[:4], "second": AUDIT_LEVELS[:4], "third": levels}
    for enough, (name, tried) in enumerate(passes.items()):
        audit, scores = _calibrate(job, data, values, log_weights, allowed, runner, name, tried)
        settled = audit.starts <= enough and audit.overturned <= allowed
        if job.statistic.is_taught or not settled:
            job = replace(job, statistic=job.statistic.taught(scores))
        if settled:
            break
    return replace(job, audit=audit)


def _calibrate(
    job: Job,
    data: Floats,
    values: Floats,
    log_weights: Floats,
    allowed: float,
    runner: Runner,
    name: str,
    levels: tuple[int, ...],
) -> tuple[Audit, list[Scores]]:
    inside, rng = values >= job.threshold, stream(job.seed, f"{job.label}: {name} audit")
    groups = [rows for rows in map(np.flatnonzero, (inside, ~inside & (values >= job.window))) if len(rows)]
    if inside.all() or not groups:
        return NO_AUDIT, []
    count = min(AUDITED_TOYS, block_size(job.ensemble))
    picks = [_pick(rows, log_weights[rows] - job.log_p, count, rng) for rows in groups]
    rows, weights = (np.concatenate(parts) for parts in zip(*picks, strict=True))
    chunks = [rows[k::CHUNKS] for k in range(min(CHUNKS, len(rows)))]
    rows, weights = np.concatenate(chunks), np.concatenate([weights[k::CHUNKS] for k in range(len(chunks))])
    scores = runner.map(lambda chunk: job.statistic(data[chunk]), chunks)
    margin = 0.01 + 10 * np.concatenate([part.errors for part in scores])
    earned = np.searchsorted(AUDIT_LEVELS, job.deserved_starts(log_weights[rows]), side="right") - 1

    near = max(float(np.median(values[inside])) - job.threshold, 1e-9) if inside.any() else 1e-9

    def audit_chunk(k: int, starts: int) -> None:
        own = stream(job.seed, f"{job.label}: {name} audit {starts}", k)
        scores[k].audit_across(job.threshold, np.arange(len(chunks[k])), starts, own)

    history = np.concatenate([part.values for part in scores])[None]
    for level, starts in enumerate(levels[1:], 1):
        runner.map(lambda k, starts=starts: audit_chunk(k, starts), range(len(chunks)))
        history = np.vstack([history, np.concatenate([part.values for part in scores])])
        # At each level, a heavy toy in the tail would have had the starts that its weight earns.
        heavy = history[np.minimum(earned, level), np.arange(len(rows))]
        outcomes = np.where((history >= job.threshold) & (np.arange(level + 1)[:, None] < earned), heavy, history)
        in_tail = history[-1] >= job.threshold
        # Few toys cross the threshold itself. Those near it tell the chance of that by how far they move.
        moves, close = np.abs(outcomes - history[-1]), np.abs(outcomes - job.threshold) < near
        crossed = np.where(close, np.minimum(moves / near, 1), (outcomes >= job.threshold) != in_tail)
        shares = (moves > margin) * weights / max(in_tail @ weights, 0.05 * len(values))
        overturned = np.sum(crossed * shares, axis=1)
        enough = min(int(np.argmax(overturned <= allowed)), level - 1)
        unmoved = np.all(np.abs(history - history[-1]) <= margin)
        if (level == 2 and unmoved) or (level > 2 and overturned[enough] <= allowed):
            break
    audit = Audit(AUDIT_LEVELS[enough], float(overturned[enough]), idle=bool(np.all(moves[0] <= 10 * margin)))
    # In the bulk, later starts go only to toys near enough the threshold to cross it. A rare tail has fakes anywhere.
    least_cost = float(audit.starts)
    for k in range(1, min(enough, 3)) if job.log_p > math.log(BULK) else ():
        distance = np.abs(outcomes[k] - job.threshold)
        for reach in near * 0.7 ** np.arange(-4, 8):
            beyond = np.where(close[k], np.maximum(crossed[k] - reach / near, 0), crossed[k] * (distance > reach))
            missed = float(overturned[enough] + beyond @ shares[k])
            cost = AUDIT_LEVELS[k] + (audit.starts - AUDIT_LEVELS[k]) * np.average(distance <= reach, weights=weights)
            if missed <= allowed and cost < least_cost:
                audit = audit._replace(overturned=missed, reach=float(reach), for_all=AUDIT_LEVELS[k])
                least_cost = cost
    return audit, scores


def _pick(rows: Ints, log_weights: Floats, count: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """About ``count`` of the rows, the heavier the likelier, with weights that make up for the others."""
    weights = np.exp(log_weights - log_weights.max())
    chance = np.minimum(count * (weights / weights.sum() + 1 / len(rows)) / 2, 1)
    chosen = rng.random(len(rows)) < chance
    return rows[chosen], np.exp(np.minimum(log_weights[chosen], 300)) / chance[chosen]

"""The double bootstrap: the chance, at the null fit, of a p value as small as the observed one.

Outer toys are importance-sampled toward the tail of a likelihood ratio, which has nearly the same outcomes in it. That
tail's own probability is cheap to find precisely, so the costly toys only need to measure how the two differ.
"""

import functools
import math
from dataclasses import replace

import numpy as np

from ...arrays import Floats
from ...sampling import Sampler, Tail
from ...sampling.distribution import relative_error_per_sigma
from ...sampling.job import Job, stream
from ...sampling.mixtures import blend, normalised
from ...sampling.pilot import Pilot
from ..calibration import exact_distributions
from ..nested import InnerToys, audited
from ..options import Test
from ..pvalue import BOUND_EVENTS, PValue, finer, null_ensemble, piloted_tail
from ..statistics import TestStatistic, build_statistic
from .outcome import Adjusted, require

BLOCK = 128
FEWEST_OUTER, MOST_OUTER = 1024, 4096
"""The outer toys at the default precision. A finer one allows more."""
FEWEST_INNER, USUAL_INNER, MOST_INNER = 48, 400, 3000
"""An outer toy whose side stays in doubt gets inner ones in proportion to its weight, within these limits."""


def check(test: Test, method: str) -> None:
    require(test, method, ["plug-in", "prior-predictive", "posterior-predictive"], ["supremum"])


def run(test: Test, statistic: TestStatistic, threshold: float) -> Adjusted:
    analysis, sampler, name = test.analysis, test.sampler, test.ensemble
    pilot = sampler.pilot(f"{name} toys without signal", null_ensemble(analysis, name, statistic), statistic, threshold)
    first = _precise_tail(test, name, pilot)
    if first.is_bound or first.p == 1 or not analysis.nuisances.any():
        return Adjusted(first, {name: first}, [])
    ratio = (
        statistic
        if statistic.fitted
        else build_statistic("tevatron" if test.has_alternative else "lhc", analysis, 0, test.mu)
    )
    outer = sampler.pilot(
        "outer toys", analysis.ensemble("plug-in", 0), ratio, ratio.observe(analysis.observed).threshold
    )
    control, job = _precise_tail(test, "plug-in", outer), outer.job
    if ratio is not statistic and name == "plug-in":
        job = replace(job, proposal=blend([job.proposal, pilot.job.proposal]))
    inner = InnerToys(analysis.fitter, statistic, name, guide=pilot.job)
    work = functools.partial(_outer_block, job, inner, first.log_p, control.log_p)
    goal, toys = sampler.toys or FEWEST_OUTER, np.zeros((5, 0))
    while toys.shape[1] < goal:
        blocks = [(k // BLOCK, min(BLOCK, goal - k)) for k in range(toys.shape[1], goal, BLOCK)]
        toys = np.hstack([toys, *sampler.map(f"double bootstrap of p = {first.p:.8g}", work, blocks)])
        log_p, spread, floor = _estimate(toys, control)
        floor = math.hypot(floor, _carried_error(first, log_p))
        if sampler.toys or toys.shape[1] < goal:
            break
        wanted = sampler.wanted_error(log_p)
        most = MOST_OUTER * max((Sampler().wanted_error(log_p) / wanted) ** 2, 1)
        goal = BLOCK * math.ceil(min(goal * spread**2 / max(wanted**2 - floor**2, wanted**2 / 3), most) / BLOCK)
    counts = first.toys + control.toys + int(toys[3].sum()) + toys.shape[1], first.failed_toys + int(toys[4].sum())
    if log_p == -math.inf:
        bound = replace(PValue.from_log(math.log(BOUND_EVENTS / toys.shape[1]), 1, *counts), is_bound=True)
        return Adjusted(bound, {name: first}, ["No outer toy had so small a p value, so p is a bound."])
    answer = PValue.from_log(log_p, math.hypot(spread, floor), *counts)
    remarks = [f"{toys.shape[1]:,} outer toys were each given {toys[3].mean():.0f} inner ones on average."]
    if not sampler.toys and answer.relative_error > 1.2 * sampler.wanted_error(log_p):
        remarks.append(f"The run ended with p known to {answer.relative_error:.1%}, short of the precision.")
    heaviest = (toys[0] * toys[1]).max() / (toys[0] @ toys[1])
    untrusted = (
        f"one outer toy carries {heaviest:.0%} of p" if heaviest > 0.5 and toys.shape[1] >= FEWEST_OUTER else None
    )
    return Adjusted(answer, {name: first}, remarks, untrusted)


def _precise_tail(test: Test, ensemble: str, pilot: Pilot) -> PValue:
    """A tail that costs little beside the inner toys, and so is made to add little to the outer toys' error."""
    statistic, threshold, sampler = pilot.job.statistic, pilot.job.threshold, finer(test.sampler, pilot, 2.5)
    if sampler.toys and sampler.adaptive:
        sampler.precision, sampler.toys = max(sampler.precision or 0, 0.5 / math.sqrt(sampler.toys)), None
    exact = exact_distributions(test.analysis, ensemble, statistic, [0], threshold, sampler)
    return PValue.of(exact[0], threshold) if exact else piloted_tail(pilot, sampler)


def _carried_error(first: PValue, log_p: float) -> float:
    """The relative error that the unadjusted p value gives the adjusted one, which stretches z and its error alike."""
    if not -math.inf < log_p < 0:
        return first.relative_error
    stretch = max(Tail(log_p).z, 0.5) / max(first.z, 0.5)
    return stretch * first.z_error * relative_error_per_sigma(log_p)


def _outer_block(job: Job, inner: InnerToys, level: float, log_control: float, block: tuple[int, int]) -> Floats:
    """Rows of each toy's weight over the control's p, whether it is in either tail, its inner toys and failed fits."""
    rng = stream(job.seed, "double bootstrap", block[0])
    toys = job.ensemble.draw(rng, block[1], job.proposal)
    weights = np.exp(np.minimum(normalised(toys) - log_control, 300))
    scores = audited(job.statistic, toys.data, rng)  # type: ignore[arg-type]
    found = inner.estimate(toys.data, np.array([level]), np.clip(USUAL_INNER * weights, FEWEST_INNER, MOST_INNER), rng)
    same = np.isclose(toys.data, job.ensemble.data, rtol=1e-12, atol=0).all(axis=1)
    tails = (found.log_p <= level) | same, scores.values + scores.errors >= job.threshold
    return np.array([weights, *tails, found.toys, found.failed + scores.failed], float)


def _estimate(toys: Floats, control: PValue) -> tuple[float, float, float]:
    """ln p, its error from the outer toys, and that from the control: by the ratio to it, unless that is noisier."""
    adjusted, plain = toys[0] * toys[1:3]
    if not adjusted.any():
        return -math.inf, math.inf, 0.0
    size, direct = math.sqrt(len(adjusted)), adjusted / adjusted.mean()
    if plain.any() and not control.is_bound and (spread := np.std(direct - plain / plain.mean())) < direct.std():
        one_toy = np.mean(direct**2) / len(direct)  # even if the two tails held the same toys, the next might not
        log_p = control.log_p + math.log(adjusted.mean() / plain.mean())
        return log_p, math.hypot(spread / size, one_toy), control.relative_error
    return control.log_p + math.log(adjusted.mean()), float(direct.std() / size), 0.0

"""What a reader should know about an answer: other minima, bounds, displaced ensembles, failed toys."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import ndtr

from ..arrays import Floats
from ..engine import FREE, GAUSSIAN, Minimum
from ..model.names import counted, listing
from ..sampling import Distribution, Ensemble, Sampler, Tail, has_prior
from .analysis import NOTHING, Analysis
from .hypotheses import ALTERNATIVE
from .statistics import ProfileRatio

RIVAL_MINIMUM = 9.0
"""A second minimum is worth a note within this deviance of the first."""
DISPLACED = 0.3
"""So is a shift of the toys by this many standard deviations."""
FEW_EVENTS = 5.0
DISAGREEMENT = 0.1
HEAVY_TIE = 0.1
"""A tie is worth a note if it holds this share of the tail."""


def about_fits(analysis: Analysis, *strengths: float | None) -> Iterator[str]:
    """Second minima, bounds and walls in the fits at these signal strengths; ``None`` is the free fit."""
    for mu in dict.fromkeys(strengths):
        if mu is None and analysis.model.poi == ALTERNATIVE:
            continue
        minimum = analysis.observed.free() if mu is None else analysis.observed.at(mu)
        if mu is not None and None in strengths and mu == analysis.best_strength:
            continue
        fit = "The best fit" if mu is None else f"The fit at a signal strength of {mu:g}"
        yield from (f"{fit} {remark}." for remark in _about_minimum(analysis, minimum))


def about_asimov(analysis: Analysis, mu: float) -> Iterator[str]:
    """A second minimum in the fit behind the asymptotic formula, where another program may well end."""
    for remark in _second_minimum(analysis, analysis.asimov().at(mu)):
        yield f"The fit to the Asimov data at a signal strength of {mu:g} {remark}."


def _second_minimum(analysis: Analysis, minimum: Minimum) -> Iterator[str]:
    likelihood, (best, *others) = analysis.likelihood, minimum.minima.points
    if others and (rise := minimum.minima.deviance[1] - minimum.deviance) < RIVAL_MINIMUM:
        moves = np.abs(others[0] - best) / likelihood.scales * np.where(likelihood.constraints == FREE, 0.1, 1)
        moved = [p for p in np.argsort(-moves)[:2] if moves[p] > 0.3 * moves.max()]
        where = " and ".join(f"{likelihood.names[p]} at {others[0][p]:.2f}, not {best[p]:.2f}" for p in moved)
        yield f"has a second minimum, higher by {rise:.2f} in -2 ln L, with {where}. The lowest is used"


def _about_minimum(analysis: Analysis, minimum: Minimum) -> Iterator[str]:
    likelihood, best = analysis.likelihood, minimum.point
    yield from _second_minimum(analysis, minimum)
    # A parameter of a template's empty bin is at home on its bound, as a signal strength is at zero.
    margin = 1e-7 * likelihood.scales
    ends = [
        (np.abs(best - end) <= margin) & (likelihood.nominal != end) for end in (likelihood.lower, likelihood.upper)
    ]
    if len(bounded := np.flatnonzero(analysis.nuisances & (ends[0] | ends[1]))):
        yield f"ends on the bound of {listing([f'{likelihood.names[p]} ({best[p]:.4g})' for p in bounded])}"
    nominal = likelihood.yields(likelihood.at_strength(likelihood.nominal, 0))
    if len(walls := np.flatnonzero((minimum.yields < 1e-5 * nominal) & (nominal > NOTHING))):
        yield f"pushes the yield down to zero in {'; '.join(map(likelihood.bin_name, walls[:4]))}"


def about_displacement(analysis: Analysis, mu: float, gradient: Floats) -> Iterator[str]:
    """Name the one-sided systematics that displace plug-in toys from the data, along a statistic's gradient.

    The data's auxiliary measurements sit at their nominal values, and a toy's never do. So fits to toys expect yields
    averaged over each systematic's spread, which for a one-sided one differs from the yields that were drawn.
    """
    likelihood, point = analysis.likelihood, analysis.observed.at(mu).point
    candidates = np.flatnonzero(likelihood.constraints[: likelihood.n_global] == GAUSSIAN)
    sigma = math.sqrt(Ensemble(likelihood, point, analysis.data).variance(gradient))
    if not (len(candidates) and sigma > 0):
        return
    weights, steps = gradient[: likelihood.n_bins], np.arange(len(point)) == candidates[:, None]
    nodes, shares = np.polynomial.hermite_e.hermegauss(6)
    moved = (np.clip(point + node * steps * likelihood.scales, likelihood.lower, likelihood.upper) for node in nodes)
    averages = sum(
        share * likelihood.yields(points) @ weights for share, points in zip(shares / shares.sum(), moved, strict=True)
    )
    shifts = (likelihood.yields(point) @ weights - averages) / sigma
    if abs(total := shifts.sum()) < DISPLACED:
        return
    # That sum is linear, and only names suspects. Whether fits to toys are off centre is for toys to say.
    toys = Ensemble(likelihood, point, analysis.data).draw(np.random.default_rng(0), 400).data
    above = np.mean(ProfileRatio(analysis, mu, side=1)(toys).values > 0)
    if abs(above - 0.5) > ndtr(DISPLACED) - 0.5:
        names = [likelihood.names[candidates[k]] for k in np.argsort(-shifts * total) if shifts[k] / total > 0.02]
        yield (
            f"One-sided systematics displace the plug-in toys at a signal strength of {mu:g}: about {above:.0%} "
            f"of them fit a larger one, where half should. The cause is {listing(names, 5)}. Symmetrising them is the "
            "remedy."
        )


def about_few_events(analysis: Analysis, mu: float) -> Iterator[str]:
    """Warn of an asymptotic answer whose sensitivity comes from bins with few background events."""
    null = analysis.observed.at(0)
    background, signal = np.maximum(null.yields, 0), np.abs(analysis.signal(mu, null.point))
    share = signal**2 / (background + signal / 2 + NOTHING)
    if share.sum() > 0 and (events := share.sum() ** 2 / np.sum(share**2 / (background + NOTHING))) < FEW_EVENTS:
        yield (
            f"The sensitivity rests on about {round(events, 3):.2g} background events, too few for the "
            "asymptotic formula to be reliable. The default method, toys, does not need it."
        )


def about_ensembles(
    analysis: Analysis, chosen: str, claims: dict[str, tuple[float, float]], shown: dict[str, str]
) -> Iterator[str]:
    """Say when the two ensembles of a checked answer disagree, and what a predictive one leaves out."""
    if len(claims) > 1:
        (z, error), (check, check_error) = claims["plug-in"], claims["prior-predictive"]
        if chosen != "plug-in" or abs(z - check) > DISAGREEMENT + 2 * math.hypot(error, check_error):
            yield (
                f"The ensembles disagree: {shown['plug-in']} by plug-in toys, {shown['prior-predictive']} by "
                f"prior-predictive ones. The answer is the more cautious, {chosen}."
            )
    free = [analysis.likelihood.names[p] for p in np.flatnonzero(analysis.nuisances & ~has_prior(analysis.likelihood))]
    if chosen == "prior-predictive" and free:
        yield f"Free parameters have no prior, so the toys hold them at their fit to the data: {listing(free, 5)}."


def about_asymptotics(z: float, z_error: float, asymptotic_z: float, shown: str) -> Iterator[str]:
    """Say when the asymptotic formula is off."""
    if abs(z - asymptotic_z) > DISAGREEMENT + 2 * z_error:
        yield (
            f"The asymptotic formula disagrees: it gives {shown}, which "
            f"{'overstates' if asymptotic_z > z else 'understates'} the evidence."
        )


def about_toys(name: str, distribution: Distribution, tail: Tail, sampler: Sampler, tails: int = 1) -> Iterator[str]:
    """Failed fits, an audit that did not settle, heavy weights, and a precision that was not reached."""
    if failed := distribution.tally.failed:
        yield (
            f"The fits of {counted(failed, 'toy')} did not converge. They stay in the count, and could move {name} "
            f"by {tail.failed:.2%} of itself."
        )
    if distribution.audit.overturned > 0.03:
        yield (
            f"Toy fits have many minima: after {distribution.audit.starts} further starts each, yet more starts still "
            f"moved {distribution.audit.overturned:.0%} of {name} across the threshold."
        )
    if distribution.weighted and tail.largest > 0.1:
        yield f"One toy carries {tail.largest:.0%} of {name}, so its error is itself uncertain. More toys would help."
    if tail.toys and not sampler.reached_precision(tail, tails):
        yield f"The run gave up at {distribution.toys:,} toys, with {name} known only to {tail.relative_error:.1%}."


def tied_share(distribution: Distribution, threshold: float) -> float:
    """The share of a tail that ties with its threshold."""
    return distribution.tie(threshold) / max(distribution.tail(threshold).p, 1e-300)


def about_ties(name: str, share: float) -> Iterator[str]:
    """Junk's odd p values: outcomes that tie with the data count in full, until a weak channel splits them."""
    if share > HEAVY_TIE:
        yield (
            f"Outcomes that tie with the data hold {share:.0%} of {name}. A weak extra channel would split them, and "
            "could move the answer by more than its own sensitivity suggests."
        )


def distrust(name: str, distribution: Distribution, tail: Tail) -> str | None:
    """The reason, if there is one, why a tail cannot be relied on."""
    if tail.failed > max(0.1, 2 * tail.relative_error):
        return f"toys whose fits failed could move {name} by {tail.failed:.0%}"
    if distribution.audit.overturned > 0.2:
        return f"toy fits keep finding lower minima, which move {distribution.audit.overturned:.0%} of {name}"
    if distribution.weighted and distribution.toys >= 2000 and (tail.largest > 0.5 or tail.toys == 0):
        return f"importance sampling found too few ways into the tail of {name}"
    return None

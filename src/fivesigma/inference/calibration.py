"""A statistic's distributions in a named ensemble, and the ``checked`` default that weighs two ensembles."""

from collections.abc import Callable, Sequence

from ..sampling import Distribution, Sampler, Statistic, has_prior, outcomes, sum_exactly
from ..sampling.conditional import ConditionalEnsemble
from .analysis import JOINT_ENSEMBLES, Analysis, choice
from .custom import Discrepancy
from .statistics import relevant_bins
from .treatments import drawn_from_priors, marked
from .worst_case import A, Domain, WorstCase

ENSEMBLES = ("checked", "plug-in", "prior-predictive", *JOINT_ENSEMBLES)
CAUTION = 0.1
"""The check takes over where it is more cautious than the plug-in ensemble by this much in z."""


def exact_distributions(
    analysis: Analysis,
    ensemble: str,
    statistic: Statistic,
    strengths: Sequence[float],
    threshold: float,
    sampler: Sampler,
) -> list[Distribution] | None:
    """The distribution at each signal strength as an exact sum, if that can be done and toys were not asked for."""
    if sampler.toys or not sampler.adaptive or isinstance(statistic, Discrepancy):
        return None
    if ensemble == "posterior-predictive" and analysis.nuisances.any():
        return None
    if ensemble == "conditional" and analysis.nuisances.any():
        sums = [
            ConditionalEnsemble(analysis.likelihood, analysis.generating_point(mu), analysis.data).exact(
                statistic, threshold
            )
            for mu in strengths
        ]
        return [found for found in sums if found] if all(sums) else None
    ensemble = "plug-in" if ensemble in JOINT_ENSEMBLES else ensemble  # without nuisances, all are the same
    ensembles, relevant = [analysis.ensemble(ensemble, mu) for mu in strengths], relevant_bins(statistic, analysis)
    data = outcomes(ensembles, relevant)
    return None if data is None else sum_exactly(ensembles, statistic, data, relevant, threshold)


def calibrate(
    analysis: Analysis, ensemble: str, sampler: Sampler, answer: Callable[[str, Sampler], A], beta: float | None = None
) -> tuple[str, dict[str, A]]:
    """The name of the ensemble that gives the answer, and what ``answer`` found in each that was run.

    ``checked`` runs the plug-in ensemble, and the prior-predictive one coarsely. If that may be more cautious by
    ``CAUTION``, it is run in full; if it then is, it gives the answer. Nuisances marked ``supremum`` are taken at
    their worst, with ``beta`` only within their confidence set; the analysis's notes then say where that is.
    """
    choice("ensemble", ensemble, ENSEMBLES)
    if not marked(analysis.likelihood, "supremum").any():
        return _weigh(analysis, ensemble, sampler, answer)
    worst = WorstCase(Domain(analysis, beta), answer)
    chosen, answers = _weigh(analysis, ensemble, sampler, worst)
    worst.record(chosen)
    return chosen, answers


def _weigh(
    analysis: Analysis, ensemble: str, sampler: Sampler, answer: Callable[[str, Sampler], A]
) -> tuple[str, dict[str, A]]:
    if ensemble != "checked":
        return ensemble, {ensemble: answer(ensemble, sampler)}
    fewer, more = (drawn_from_priors(analysis.likelihood, name) for name in ("plug-in", "prior-predictive"))
    if (fewer == more).all():  # the two ensembles are the same
        name = "prior-predictive" if more.any() and (more == has_prior(analysis.likelihood)).all() else "plug-in"
        return name, {name: answer(name, sampler)}
    answers = {"plug-in": answer("plug-in", sampler)}
    claim, _ = answers["plug-in"].boldness
    answers["prior-predictive"] = check = answer("prior-predictive", sampler.coarse())
    if claim - check.boldness[0] + 2 * check.boldness[1] > CAUTION:
        answers["prior-predictive"] = check = answer("prior-predictive", sampler)
        if claim - check.boldness[0] > CAUTION:
            return "prior-predictive", answers
    return "plug-in", answers

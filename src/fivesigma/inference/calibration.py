"""A statistic's distributions in a named ensemble, and the ``checked`` default that weighs two ensembles."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from ..sampling import Distribution, Sampler, Statistic, has_prior, outcomes, sum_exactly
from .analysis import Analysis, choice
from .statistics import relevant_bins

ENSEMBLES = ("checked", "plug-in", "prior-predictive")
CAUTION = 0.1
"""The check takes over where it is more cautious than the plug-in ensemble by this much in z."""


class Answer(Protocol):
    """What one ensemble gave. ``boldness`` is a z, or anything on which ``CAUTION`` is the margin that matters."""

    @property
    def boldness(self) -> tuple[float, float]:
        """The strength of the claim, and its Monte Carlo error."""


A = TypeVar("A", bound=Answer)


def exact_distributions(
    analysis: Analysis,
    ensemble: str,
    statistic: Statistic,
    strengths: Sequence[float],
    threshold: float,
    sampler: Sampler,
) -> list[Distribution] | None:
    """The distribution at each signal strength as an exact sum, if that can be done and toys were not asked for."""
    if sampler.toys or not sampler.adaptive:
        return None
    ensembles, relevant = [analysis.ensemble(ensemble, mu) for mu in strengths], relevant_bins(statistic, analysis)
    data = outcomes(ensembles, relevant)
    return None if data is None else sum_exactly(ensembles, statistic, data, relevant, threshold)


def calibrate(
    analysis: Analysis, ensemble: str, sampler: Sampler, answer: Callable[[str, Sampler], A]
) -> tuple[str, dict[str, A]]:
    """The name of the ensemble that gives the answer, and what ``answer`` found in each that was run.

    ``checked`` runs the plug-in ensemble, and the prior-predictive one coarsely. If that may be more cautious by
    ``CAUTION``, it is run in full; if it then is, it gives the answer.
    """
    if choice("ensemble", ensemble, ENSEMBLES) != "checked":
        return ensemble, {ensemble: answer(ensemble, sampler)}
    answers = {"plug-in": answer("plug-in", sampler)}
    if not has_prior(analysis.likelihood).any():  # the two ensembles are then the same
        return "plug-in", answers
    claim, _ = answers["plug-in"].boldness
    answers["prior-predictive"] = check = answer("prior-predictive", sampler.coarse())
    if claim - check.boldness[0] + 2 * check.boldness[1] > CAUTION:
        answers["prior-predictive"] = check = answer("prior-predictive", sampler)
        if claim - check.boldness[0] > CAUTION:
            return "prior-predictive", answers
    return "plug-in", answers

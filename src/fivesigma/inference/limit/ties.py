"""Junk's odd p values: an outcome that ties with the data counts in full, until a weak channel splits it."""

from collections.abc import Iterator

import numpy as np

from ...sampling import Sampler
from ...sampling.job import stream
from ..analysis import Analysis
from ..calibration import exact_distributions
from ..statistics import TestStatistic

HEAVY_TIE = 0.1
"""A tie is worth a note if it holds this share of the tail."""
TOYS = 2048


def tie_note(name: str, share: float) -> Iterator[str]:
    """Say so if outcomes that tie with the data carry much of a tail."""
    if share > HEAVY_TIE:
        yield (
            f"Outcomes that tie with the data hold about {share:.0%} of {name}. A weak extra channel would split them, "
            "and could move the answer by more than its own sensitivity suggests."
        )


def about_ties(
    analysis: Analysis, ensemble: str, statistic: TestStatistic, mu: float, sampler: Sampler
) -> Iterator[str]:
    """The note for the tail with a signal of strength ``mu``, from an exact sum or a few plain toys."""
    observed = statistic.observe(analysis.observed)
    if exact := exact_distributions(analysis, ensemble, statistic, [mu], observed.threshold, sampler):
        yield from tie_note(
            "CLs+b", exact[0].tie(observed.threshold) / max(exact[0].tail(observed.threshold).p, 1e-300)
        )
        return
    scores = statistic(analysis.ensemble(ensemble, mu).draw(stream(sampler.seed, "ties"), TOYS).data)
    scores.polish(np.flatnonzero(np.abs(scores.values - observed.value) < 1e-2))
    tied = np.count_nonzero(np.abs(scores.values - observed.value) <= scores.errors + observed.error)
    if tied > 3:
        yield from tie_note("CLs+b", tied / np.count_nonzero(scores.values + scores.errors >= observed.threshold))

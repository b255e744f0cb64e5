"""Exact distributions, by summing over all outcomes where they are few."""

import math

import numpy as np
from scipy.special import gammaln, xlogy

from ..arrays import Bools, Floats
from .distribution import Distribution, grid_for
from .ensemble import Ensemble
from .statistic import Statistic
from .tally import Tally

MOST_OUTCOMES = 300_000
NEGLECTED = 28.0
"""Outcomes are left out when they are less likely, by this many powers of e, than any that is asked about."""


def outcomes(ensembles: list[Ensemble], relevant: Bools) -> Floats | None:
    """Every data set that matters in any of the ensembles, or ``None`` if there are too many or they are continuous.

    Bins that are not ``relevant`` to the statistic stay as observed.
    """
    if any(ensemble.sources for ensemble in ensembles):
        return None
    data, bins = ensembles[0].data, np.flatnonzero(relevant)
    means = np.array([ensemble.means[bins] for ensemble in ensembles])
    if np.sum(np.log(8 * np.sqrt(means.max(axis=0)) + 2)) > math.log(10 * MOST_OUTCOMES):
        return None
    # Reach from the ensembles' means to the observed counts and beyond, which covers the ways into a deep tail.
    centres = np.vstack([means, data[bins]])
    surprise = _surprise(data[bins], np.maximum(means, 1e-30)).sum(axis=1).max() + NEGLECTED
    counts, costs = np.zeros((1, 0)), np.zeros((1, len(ensembles)))
    for b in range(len(bins)):
        reach = math.sqrt(2 * surprise * centres[:, b].max()) + surprise
        low, high = max(math.floor(centres[:, b].min() - reach), 0), math.ceil(centres[:, b].max() + reach)
        if len(counts) * (high - low) > 30 * MOST_OUTCOMES:
            return None
        axis = np.arange(low, high + 1.0)
        joint = costs[:, None] + _surprise(axis[:, None], means[:, b])
        old, new = np.nonzero(joint.min(axis=2) < surprise)
        if len(old) > MOST_OUTCOMES:
            return None
        counts, costs = np.column_stack([counts[old], axis[new]]), joint[old, new]
    if len(counts) * len(data) > 30 * MOST_OUTCOMES:
        return None
    everything = np.tile(data, (len(counts), 1))
    everything[:, bins] = counts
    return everything


def _surprise(counts: Floats, means: Floats) -> Floats:
    """Half the Poisson deviance."""
    return means - counts + xlogy(counts, counts) - xlogy(counts, means)


def sum_exactly(
    ensembles: list[Ensemble], statistic: Statistic, data: Floats, relevant: Bools, threshold: float
) -> list[Distribution]:
    """The statistic's distribution in each ensemble, from the data sets that ``outcomes`` gave."""
    scores, rows = statistic(data), np.arange(len(data))
    layout = ensembles[0].likelihood.layout
    if layout.n_global > 1 or len(layout.nodes):  # a lone signal strength that scales samples has one minimum
        scores.audit(rows, 2, np.random.default_rng(0))
    scores.polish(rows)
    grid, distributions = grid_for(scores.values, scores.errors, np.array([threshold]), most=None), []
    counts = data[:, np.flatnonzero(relevant)]
    for ensemble in ensembles:
        log_p = np.sum(_log_poisson(counts, ensemble.means[relevant]), axis=1)
        possible = log_p > -math.inf
        values = (scores.values + scores.errors)[possible]
        tally = Tally.of(grid.edges, values, log_p[possible], scores.failed[possible], np.zeros(4, int))
        distributions.append(Distribution(grid, tally, exact=True))
    return distributions


def _log_poisson(counts: Floats, means: Floats) -> Floats:
    return xlogy(counts, means) - means - gammaln(counts + 1)

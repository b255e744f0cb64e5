"""The posterior-predictive ensemble: counts drawn at a sample of the nuisances' posterior."""

import math

import numpy as np
from scipy.special import softmax

from ..arrays import Floats, Ints
from ..engine import Landscape, Likelihood
from ..errors import UntrustedResultError
from .ensemble import Proposal
from .joint import JointEnsemble
from .posterior import sample_posterior
from .runner import Runner

AIMING_DRAWS = 2048
"""So many of the draws are enough to aim a proposal."""
FEWEST_DRAWS, MOST_DRAWS, MOST_NUMBERS = 4096, 32_768, 10_000_000


def posterior_draws(landscape: Landscape, mu: float, seed: int) -> Floats:
    """A converged sample of the posterior with the signal strength held, as ``[chain, step, parameter]``."""
    size = int(np.clip(MOST_NUMBERS / len(landscape.data), FEWEST_DRAWS, MOST_DRAWS))
    with Runner(1) as runner:
        sample = sample_posterior(landscape, size, mu=mu, seed=seed, runner=runner)
    if not sample.converged:
        raise UntrustedResultError(
            f"{landscape.likelihood.model.source}: the chains of the posterior at a signal strength of {mu:g} "
            f"do not agree (R-hat {sample.r_hat:.2f})"
        )
    by_chain = sample.points[np.argsort(sample.chains, kind="stable")]
    return by_chain.reshape(sample.chains.max() + 1, -1, by_chain.shape[1])


class PredictiveEnsemble(JointEnsemble):
    """Toys at ``draws[chain, step]``, with the auxiliary data as in ``data``.

    A toy's random numbers are its counts and then the yields of its draw, so a tilt also favours the draws that lead
    into a tail. With ``for_discrepancy``, its data set is those numbers followed by the draw itself.
    """

    def __init__(self, likelihood: Likelihood, data: Floats, draws: Floats, for_discrepancy: bool = False) -> None:
        self.chains, self.draws, self.for_discrepancy = len(draws), draws.reshape(-1, draws.shape[-1]), for_discrepancy
        super().__init__(likelihood, self.draws.mean(axis=0), data, 2 * likelihood.n_bins)
        self.yields = np.maximum(likelihood.yields(self.draws), 0)
        self._few = self.yields[:: math.ceil(len(self.yields) / AIMING_DRAWS)]
        self._prepared: tuple[Floats, Floats, Floats] | None = None

    def mean(self, tilts: Floats) -> Floats:
        yields = softmax(self._favour(tilts, self._few), axis=1) @ self._few
        return np.hstack([yields * np.exp(tilts[:, : yields.shape[1]]), yields])

    def select(self, data: Floats) -> Floats:
        bins = self.likelihood.n_bins
        return data[:, : 2 * bins] if self.for_discrepancy else np.pad(data[:, :bins], ((0, 0), (0, bins)))

    def as_observed(self) -> Floats:
        return np.append(self.data[: self.likelihood.n_bins], self.yields.mean(axis=0))[None]

    def draw_tilted(self, rng: np.random.Generator, tilts: Floats, picks: Ints) -> tuple[Floats, Floats, Floats]:
        (ladder, cumulants), bins = self._ladder(tilts), self.likelihood.n_bins
        rows = np.searchsorted(ladder, picks + rng.random(len(picks))) - picks * len(self.draws)
        rows = np.clip(rows, 0, len(self.draws) - 1)
        counts = rng.poisson(np.minimum(self.yields[rows] * np.exp(tilts[picks, :bins]), 1e18))
        numbers = np.hstack([counts, self.yields[rows]])
        if self.for_discrepancy:
            return np.hstack([numbers, self.draws[rows]]), numbers, cumulants
        return np.hstack([counts, np.tile(self.data[bins:], (len(rows), 1))]), numbers, cumulants

    def sample_error(self, proposal: Proposal, gradient: Floats) -> float:
        """The relative error that the finite sample of the posterior gives the tail at which ``proposal`` is aimed.

        A tilt favours each draw about as much as that draw's own tail grows, and the chains are independent. For a
        tail that needs no proposal, the tilt is one standard deviation along the statistic's ``gradient``.
        """
        if self.chains == 1:  # there are no nuisances
            return 0.0
        tilts, shares = proposal.tilts[1:], proposal.shares[1:]
        if proposal.is_plain:
            tilts, shares = self.select(gradient[None]) / math.sqrt(self.variance(gradient) + 1e-100), np.ones(1)
        by_chain = (shares @ softmax(self._favour(tilts, self.yields), axis=1)).reshape(self.chains, -1).sum(axis=1)
        return float(by_chain.std(ddof=1) / by_chain.mean() / math.sqrt(self.chains))

    def _favour(self, tilts: Floats, yields: Floats) -> Floats:
        """The logarithm of the factor by which each tilt favours each draw."""
        of_counts, of_yields = np.hsplit(tilts, 2)
        return np.asarray((np.expm1(of_counts) + of_yields) @ yields.T)

    def _ladder(self, tilts: Floats) -> tuple[Floats, Floats]:
        """The cumulative chances of the draws, those of tilt ``k`` running from k to k + 1; and the cumulants."""
        prepared = self._prepared
        if prepared is None or prepared[0] is not tilts:  # all blocks of a run share their tilts
            favour = self._favour(tilts, self.yields)
            largest = favour.max(axis=1)
            sums = np.cumsum(np.exp(favour - largest[:, None]), axis=1)
            ladder = (sums / sums[:, -1:] + np.arange(len(tilts))[:, None]).ravel()
            self._prepared = prepared = tilts, ladder, largest + np.log(sums[:, -1] / len(self.draws))
        return prepared[1:]

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_prepared": None}

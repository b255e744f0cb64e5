"""Importance sampling for a tail that has no direction, as that of a chi-square has none.

Every datum of a toy is a function of one unit normal number. Those combinations of the numbers that the statistic sees
are drawn wider. The weights are ratios of normal densities, so they are exact however rough the combinations are.
"""

import math

import numpy as np
from scipy import special

from ...arrays import Bools, Floats
from ...engine import FREE, Likelihood
from ...sampling import Ensemble, Statistic
from ...sampling.ensemble import Proposal, Toys
from ...sampling.sources import Counts

MOST_BINS = 3000
"""The combinations are a dense matrix, which is built for no more bins than this."""
DEEPEST = 200.0
"""Toys are aimed no further than a tail of about exp(-DEEPEST)."""
TABULATED = 1e4
"""Above this mean, the Cornish-Fisher expansion gives Poisson quantiles to a small part of an event."""
TRIAL_TOYS = 192


class Inflated(Ensemble):
    """Plug-in toys whose proposal's one column of ``tilts`` is the factor on the width, less one.

    The statistic is blind to what the ``fitted`` free parameters can absorb. Of the rest, it sees what the ``tested``
    parameters could change or, without any, everything.
    """

    def __init__(self, likelihood: Likelihood, point: Floats, data: Floats, fitted: Bools, tested: Bools) -> None:
        super().__init__(likelihood, point, data)
        self.plain = Proposal(np.zeros((1, 1)), np.ones(1))
        slopes, n_global = likelihood.slopes(point), likelihood.n_global
        effects = np.zeros((len(point), likelihood.n_bins))
        effects[:n_global] = slopes.of_globals
        effects[np.arange(likelihood.layout.first_local, len(point)), likelihood.local_bins] = slopes.of_locals
        effects *= likelihood.scales[:, None]
        # What each number does to each bin's excess over the yield that the auxiliary data predict.
        loads = np.vstack([np.diag(np.sqrt(self.means + 1e-9)), *(-effects[s.parameters] for s in self.sources)])
        self.seen = np.linalg.qr(loads)[0]
        whitening = np.linalg.inv(self.seen.T @ loads).T
        absorbed = _span(whitening @ effects[fitted & (likelihood.constraints == FREE)].T)
        candidates = _span(whitening @ effects[tested].T) if tested.any() else np.eye(likelihood.n_bins)
        self.seen = self.seen @ _span(candidates - absorbed @ (absorbed.T @ candidates), scaled=False)
        self.freedom = self.seen.shape[1]
        self._quantiles = [PoissonQuantiles(s.means) if isinstance(s, Counts) else None for s in self.sources]
        self._counts_at = PoissonQuantiles(self.means)

    def draw(self, rng: np.random.Generator, size: int, proposal: Proposal | None = None) -> Toys:
        proposal, n_bins = proposal or self.plain, self.likelihood.n_bins
        widths = 1 + proposal.tilts[:, 0]
        numbers, chosen = rng.standard_normal((size, self.width)), rng.choice(widths, (size, 1), p=proposal.shares)
        seen = numbers @ self.seen
        numbers += (chosen - 1) * seen @ self.seen.T
        squares = ((chosen * seen) ** 2).sum(axis=1, keepdims=True)
        ratios = squares * (1 - widths**-2) / 2 - self.freedom * np.log(widths)
        data = np.tile(self.data, (size, 1))
        data[:, :n_bins] = self._counts_at(numbers[:, :n_bins])
        for (source, columns), quantiles in zip(self.columns(), self._quantiles, strict=True):
            data[:, n_bins + source.parameters] = (quantiles or source.value)(numbers[:, columns])
        return Toys(data, numbers, -special.logsumexp(ratios, axis=1, b=proposal.shares), np.zeros(4, int))

    def reach(
        self, statistic: Statistic, threshold: float, values: Floats, rng: np.random.Generator
    ) -> tuple[Proposal, float]:
        """The proposal for a tail, given plain toys' ``values``, and its start: short of a hopeless threshold."""
        variance, most = 1.0, float(special.chdtri(self.freedom, math.exp(-DEEPEST))) / self.freedom
        for _ in range(4):
            variance *= min(threshold / max(float(np.mean(values)), 1e-3), 30)
            variance = float(np.clip(variance, 1, most))
            trial = Proposal(np.array([[math.sqrt(variance) - 1]]), np.ones(1))
            values = statistic(self.draw(rng, TRIAL_TOYS, trial).data).values
        # The plain ensemble bounds the weights. It and the middle width fill in the bulk.
        step = min(math.sqrt(2 / self.freedom), 0.4)
        variances = np.maximum([1, math.sqrt(variance), *(variance * np.array([1 - step, 1, 1 + step]))], 1)
        proposal = Proposal(np.sqrt(variances)[:, None] - 1, np.array([0.15, 0.15, 0.15, 0.4, 0.15]))
        return proposal, min(threshold, float(np.quantile(values, 0.8))) if variance == most else threshold


class PoissonQuantiles:
    """Turns a column of unit normal numbers into the same quantiles of a Poisson distribution, for each mean."""

    def __init__(self, means: Floats) -> None:
        self.means, self.tables = means, {}
        for column in np.flatnonzero(means < TABULATED):
            mean = means[column]
            counts = np.arange(max(math.floor(mean - 30 * mean**0.5), 0), mean + 30 * mean**0.5 + 200)
            below, above = special.pdtr(counts, mean), special.pdtrc(counts, mean)
            self.tables[column] = counts[0], np.where(below < 0.5, special.ndtri(below), -special.ndtri(above))

    def __call__(self, z: Floats) -> Floats:
        root = np.sqrt(np.maximum(self.means, TABULATED))
        counts = np.floor(self.means + root * z + (2 + z * z) / 6 - z * (2 + z * z) / (72 * root))
        for column, (first, edges) in self.tables.items():
            counts[:, column] = first + np.searchsorted(edges, z[:, column])
        return np.maximum(counts, 0)


def _span(columns: Floats, scaled: bool = True) -> Floats:
    """An orthonormal basis of the columns. If ``scaled``, their lengths do not matter."""
    lengths = np.linalg.norm(columns, axis=0) + 1e-12 if scaled else 1
    vectors, sizes, _ = np.linalg.svd(columns / lengths, full_matrices=False)
    return vectors[:, sizes > 1e-6]

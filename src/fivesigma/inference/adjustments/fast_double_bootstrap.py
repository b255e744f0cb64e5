"""Davidson and MacKinnon's fast double bootstrap, with a single second-level toy for each first-level one.

The second level's quantile at the plug-in p value takes the observed statistic's place in the first level. That is
right if the statistic is independent of the fitted nuisances, as a likelihood ratio asymptotically is.
"""

import math

import numpy as np
from scipy.special import logsumexp

from ...engine import Fitter
from ...sampling import Ensemble
from ...sampling.ensemble import Proposal, Toys
from ...sampling.sources import Counts
from .. import notes
from ..options import Test
from ..pvalue import PValue, finer
from ..statistics import TestStatistic
from .outcome import Adjusted, require

RUNS = 3


class SecondGeneration(Ensemble):
    """Each toy is drawn at the null fit to a plain toy of its own. Tilts act on the second draw alone."""

    def __init__(self, first: Ensemble) -> None:
        super().__init__(first.likelihood, first.point, first.data)
        self.fitter = Fitter(first.likelihood, first.point)

    def draw(self, rng: np.random.Generator, size: int, proposal: Proposal | None = None) -> Toys:
        likelihood, bins, (tilts, shares) = self.likelihood, self.likelihood.n_bins, proposal or self.plain
        fits = self.fitter.fit(super().draw(rng, size).data, self.point, likelihood.bounds(0))
        data, centre = likelihood.expected_data(fits.points), likelihood.expected_data(self.point)
        picked, numbers = tilts[rng.choice(len(shares), size, p=shares)], np.empty((size, self.width))
        cumulants = np.zeros((size, len(shares)))
        for source, columns in ((Counts(np.arange(-bins, 0), self.means), slice(bins)), *self.columns()):
            cells = bins + source.parameters
            if isinstance(source, Counts):
                cumulants += data[:, cells] @ np.expm1(tilts[:, columns]).T
                numbers[:, columns] = data[:, cells] = rng.poisson(data[:, cells] * np.exp(picked[:, columns]))
            else:  # a Gaussian datum just moves with its parameter
                cumulants += source.cumulant(tilts[:, columns]).sum(axis=1)
                numbers[:, columns] = source.draw(rng, picked[:, columns], size)
                data[:, cells] += source.value(numbers[:, columns]) - centre[cells]
        return Toys(data, numbers, -logsumexp(numbers @ tilts.T - cumulants, b=shares, axis=1), np.zeros(4, int))


def check(test: Test, method: str) -> None:
    require(test, method, ["plug-in"], ["prior", "supremum"])


def run(test: Test, statistic: TestStatistic, threshold: float) -> Adjusted:
    sampler, ensemble = test.sampler, test.analysis.ensemble("plug-in", 0)
    pilot = sampler.pilot("plug-in toys without signal", ensemble, statistic, threshold)
    precise = finer(sampler, pilot, math.sqrt(RUNS))
    first = PValue.of(precise.run([pilot])[0], threshold)
    if first.is_bound or first.p == 1 or not test.analysis.nuisances.any():
        return Adjusted(first, {"plug-in": first}, [])
    generation, quantile = SecondGeneration(ensemble), threshold
    for attempt in (1, 2):  # the first pilot finds out where to aim the second
        second_pilot = sampler.pilot(f"second-level toys {attempt}", generation, statistic, quantile)
        quantile = max(second_pilot.last.threshold_for(pilot.job.log_p), float(second_pilot.last.values.min()))
    last_pilot = sampler.pilot("first-level toys at the second level's quantile", ensemble, statistic, quantile)
    (second,) = precise.run([second_pilot])
    (last,) = precise.run([last_pilot])
    quantile = second.threshold_for(first.p)
    tails = second.tail(quantile), last.tail(quantile)
    error = math.hypot(first.relative_error, *(tail.relative_error for tail in tails))
    counts = first.toys + second.toys + last.toys, first.failed_toys + second.tally.failed + last.tally.failed
    remarks = (
        []
        if statistic.fitted
        else [
            "The fast double bootstrap assumes that the statistic is independent of the fitted nuisances. "
            "That holds for a likelihood ratio, but hardly for this one: prefer double-bootstrap."
        ]
    )
    untrusted = notes.distrust("the second level", second, tails[0]) or notes.distrust("p", last, tails[1])
    return Adjusted(PValue.from_log(tails[1].log_p, error, *counts), {"plug-in": first}, remarks, untrusted)

"""Importance sampling for a search over many signals.

The tails of SupLR and ExpLR are reached by one bump, anywhere: their proposal is a mixture over the locations. That of
AveLR is also reached by many small bumps at once, in more ways than any list of tilts covers. So a part of its toys
gets a random tilt each.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, xlogy

from ...arrays import Floats, Ints
from ...sampling import Ensemble, Statistic
from ...sampling.bisection import bisect_logarithm
from ...sampling.ensemble import Proposal
from ...sampling.pilot import PLAIN_SHARE
from .family import one_sided
from .linear import Directions
from .orderings import Average, Ordering

SPACING = 0.9
"""Neighbouring tilts lie about this many standard deviations apart."""
MOST_CENTRES = 600
SCATTERED = 200
DIFFUSE_SHARE = 0.6
FEW_EVENTS = 1.0
"""Random tilts fade out in bins with fewer events, where a count is far from Gaussian."""


class Diffusion(NamedTuple):
    """Tilts along orthonormal ``axes``, by normal amounts with this ``mean`` and ``spread``, in standard deviations."""

    axes: Floats
    mean: Floats
    spread: Floats


class Aimed(Ensemble):
    """An ensemble with the proposals for one ordering's tail, which a bump of about ``height`` sigma reaches.

    A toy with a random tilt t has no closed density. So t is made a part of the toy, and given a conditional density
    under the ensemble too: its posterior, were all numbers Gaussian. That leaves the weights unbiased at any count.
    """

    diffusion: Diffusion | None = None

    def __init__(self, base: Ensemble, directions: Directions, side: int, ordering: Ordering, threshold: float) -> None:
        super().__init__(base.likelihood, base.point, base.data, base.drawn)
        self.directions, self.side, self.ordering, self.threshold = directions, side, ordering, threshold
        self.middle = self.centre()
        variances = self.middle.copy()
        for source, columns in self.columns():
            step = np.full_like(variances[:, columns], 1e-6)
            variances[:, columns] = (source.mean(step) - source.mean(-step)) / 2e-6
        self.sigma = np.sqrt(np.maximum(variances[0], 1e-12))
        self.height = self._heights(directions.vectors[:: 1 + len(directions.vectors) // 9]).min()

    def over_locations(self) -> Proposal:
        """A tilt for each of a net of locations, toward the bump there that just reaches the threshold."""
        vectors, typical = self.directions.vectors, self.height
        angle = SPACING / max(typical, 2)
        amounts = 1.0 * (_net(vectors, angle)[:, None] == np.arange(len(vectors)))
        if isinstance(self.ordering, Average):
            amounts = np.vstack([self._climb(typical), amounts])
            amounts = amounts[_net(self.directions.combined(amounts).vectors, angle)]
        bumps = self.directions.combined(amounts)
        heights = self._heights(bumps.vectors)
        crowding = np.exp(typical**2 * (bumps.vectors @ bumps.vectors.T - 1)).sum(axis=1)
        shares = np.exp(np.maximum(0.35 * (heights.min() ** 2 - heights**2), -30)) / crowding
        signs = (self.side,) if self.side else (1, -1)
        tilts = np.vstack([self.plain.tilts, *(self._toward(bumps, heights, sign) for sign in signs)])
        shares = np.tile(shares, len(signs))
        return Proposal(tilts, np.append(PLAIN_SHARE, (1 - PLAIN_SHARE) * shares / shares.sum()))

    def diffuse(self) -> None:
        """Add the random tilts that make the mean of AveLR its threshold: nearly the density tilted by AveLR itself."""
        bins, weights = self.likelihood.n_bins, self.ordering.weights
        loads = self._by_numbers(self.directions.gradients) * self.sigma * (self.side or 1)
        variances = (loads**2).sum(axis=1)
        loads[:, :bins] *= self.middle[:, :bins] / (self.middle[:, :bins] + FEW_EVENTS)
        strengths, axes = np.linalg.eigh(loads.T @ (weights[:, None] * loads))
        kept = strengths > 3e-3 * strengths[-1] + 1e-12
        if not kept.any():
            return
        loads, strengths = loads @ axes[:, kept], strengths[kept]

        def moments(tension: float) -> tuple[Floats, Floats]:
            # The square of a normal number's positive part is close to half its square plus 0.96 of itself.
            rate = tension / (1 + tension) / strengths[-1]
            inflation = 1 / (1 - rate * strengths)
            return 0.96 * abs(self.side) * rate * inflation * (weights @ loads), inflation - 1

        def average(tensions: Floats) -> Floats:
            mean, extra = moments(tensions[0])
            shift, sigma = loads @ mean, np.sqrt(variances + loads**2 @ extra + 1e-12)
            squares, pull = shift**2 + sigma**2, shift / sigma
            positive = squares * ndtr(pull) + shift * sigma * np.exp(-(pull**2) / 2) / math.sqrt(2 * math.pi)
            return self.ordering((positive if self.side else squares)[None])

        mean, extra = moments(_solve(average, self.threshold, 1)[0])
        self.diffusion = Diffusion(axes[:, kept].T, mean, np.sqrt(extra))

    def log_weights(self, numbers: Floats, means: Floats, proposal: Proposal) -> Floats:
        listed = super().log_weights(numbers[:, : self.width], means, proposal)
        if self.diffusion is None:
            return listed
        (axes, mean, spread), bins = self.diffusion, self.likelihood.n_bins
        numbers, was_diffuse, noise = numbers[:, : self.width], numbers[:, [self.width]], numbers[:, self.width + 1 :]
        shifts = numbers - self.middle
        shifts[:, :bins] = numbers[:, :bins] - means
        # The amounts are mean + spread * u. A toy holds its u, or else how far that is from its posterior's centre.
        width = 1 / np.sqrt(1 + spread**2)
        centre = (shifts @ (axes / self.sigma).T - mean) * spread * width**2
        u = np.where(was_diffuse, noise, centre + width * noise)
        tilts = self._limited((mean + spread * u) @ (axes / self.sigma))
        ratio = (((u - centre) / width) ** 2 - u**2).sum(axis=1) / 2 + np.log(width).sum()
        ratio += (tilts * numbers).sum(axis=1) - (means * np.expm1(tilts[:, :bins])).sum(axis=1)
        ratio -= sum(source.cumulant(tilts[:, columns]).sum(axis=1) for source, columns in self.columns())
        return -np.logaddexp(math.log1p(-DIFFUSE_SHARE) - listed, math.log(DIFFUSE_SHARE) + ratio)

    def draw_sources(self, rng: np.random.Generator, size: int, proposal: Proposal) -> tuple[Floats, Floats]:
        if self.diffusion is None or proposal.is_plain:
            return super().draw_sources(rng, size, proposal)
        axes, mean, spread = self.diffusion
        tilts = proposal.tilts[rng.choice(len(proposal.shares), size, p=proposal.shares)]
        is_diffuse, noise = rng.random(size) < DIFFUSE_SHARE, rng.standard_normal((size, len(axes)))
        tilts[is_diffuse] = self._limited((mean + spread * noise[is_diffuse]) @ (axes / self.sigma))
        numbers = np.empty((size, self.width + 1 + len(axes)))
        numbers[:, self.width], numbers[:, self.width + 1 :] = is_diffuse, noise
        for source, columns in self.columns():
            numbers[:, columns] = source.draw(rng, tilts[:, columns], size)
        return tilts, numbers

    def _heights(self, bumps: Floats) -> Floats:
        """How many standard deviations along each unit vector reach the threshold, amid typical noise."""
        overlap = np.maximum(one_sided(bumps @ self.directions.vectors.T, abs(self.side)), 0) ** 2
        noise = (1 - overlap) * (0.5 if self.side else 1)
        return _solve(lambda z: self.ordering(z[:, None] ** 2 * overlap + noise), self.threshold, len(bumps))

    def _climb(self, height: float) -> Floats:
        """The sums of signals that raise AveLR most for their size, and those that noise of a toy's size leads to."""
        vectors, rng = self.directions.vectors, np.random.default_rng(0)

        def step(places: Floats) -> tuple[Floats, Floats]:
            roots = places @ vectors.T
            amounts = self.ordering.weights * (np.maximum(roots, 1e-9) if self.side else roots)
            places = amounts @ vectors
            return amounts, places / np.linalg.norm(places, axis=1, keepdims=True)

        places = vectors[_net(vectors, 0.6)]
        for _ in range(round(np.clip(5 * height, 4, 150))):
            tops, places = step(places)
        heights = self._heights(places)
        chances = np.exp(0.25 * (heights.min() ** 2 - heights**2))
        places = places[rng.choice(len(places), SCATTERED, p=chances / chances.sum())]
        for _ in range(12):
            amounts, places = step(places + rng.standard_normal(places.shape) / max(heights.min(), 2))
        return np.vstack([tops, amounts])

    def _toward(self, bumps: Directions, heights: Floats, sign: int) -> Floats:
        """The tilts whose means hold these bumps, at the strengths that give these roots of the likelihood ratio."""
        gradients, by_counts, constrained = sign * bumps.gradients, sign * bumps.by_counts, bumps.constrained

        def rises(strengths: Floats) -> Floats:
            return np.maximum(1 + strengths[:, None] * by_counts, 0.02)

        def root(strengths: Floats) -> Floats:
            rise = rises(strengths)
            in_bins = 2 * (xlogy(rise, rise) - rise + 1) @ bumps.yields
            return np.sqrt(np.maximum(in_bins, 0) + strengths**2 * constrained) - heights

        strengths = np.minimum(_solve(root, 0, len(heights)), 100 * heights)
        gradients *= strengths[:, None]
        gradients[:, : by_counts.shape[1]] = np.log(rises(strengths))
        return self._limited(self._by_numbers(gradients))

    def _by_numbers(self, gradients: Floats) -> Floats:
        return self.along_numbers(np.repeat(self.middle, len(gradients), axis=0), gradients)[0]

    def _limited(self, tilts: Floats) -> Floats:
        np.clip(tilts[:, : self.likelihood.n_bins], -9, 9, out=tilts[:, : self.likelihood.n_bins])
        for source, columns in self.columns():
            tilts[:, columns] = source.limit(tilts[:, columns])
        return tilts


def refitted(ensemble: Ensemble, proposal: Proposal, statistic: Statistic, threshold: float) -> Proposal:
    """The tilts of an ensemble of counts alone, aimed anew by real fits to their means.

    Far out and at low counts, a bump moves the background's fit further than its linear approximation holds.
    """
    tilts = proposal.tilts[1:]
    for _ in range(4):
        data = np.tile(ensemble.data, (len(tilts), 1))
        data[:, : ensemble.width] = counts = ensemble.means * np.exp(tilts)
        scores = statistic(data)
        gaps = statistic.straighten(np.array([threshold])) - statistic.straighten(scores.values)
        if not len(tilts := ensemble.aim(counts, scores.gradient(np.arange(len(data))), gaps)):
            return proposal
    costs = (np.exp(tilts) * (tilts - 1) + 1) @ ensemble.means
    shares = np.exp(np.maximum(0.5 * (costs.min() - costs), -30))
    return Proposal(tilts, shares / shares.sum())


def _solve(rising: Callable[[Floats], Floats], level: float, size: int) -> Floats:
    """Where each of many rising functions of a positive number meets a level."""
    return bisect_logarithm(lambda x: rising(x) < level, size, -5, 11)


def _net(vectors: Floats, angle: float) -> Ints:
    """Some of the unit vectors, such that each of the others is within an angle of one of them."""
    covered, centres = np.zeros(len(vectors), bool), list[int]()
    while not covered.all():
        if len(centres) == MOST_CENTRES:
            return _net(vectors, 1.4 * angle)
        centres.append(int(covered.argmin()))
        covered |= vectors @ vectors[centres[-1]] > math.cos(min(angle, math.pi)) - 1e-9
    return np.array(centres)

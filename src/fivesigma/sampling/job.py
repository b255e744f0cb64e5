"""One run of toys, cut into blocks that depend on nothing but the seed and their index."""

import math
import zlib
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from .distribution import NO_AUDIT, Audit, Distribution, Grid
from .ensemble import Ensemble, Proposal, Toys
from .statistic import Scores, Statistic
from .tally import Tally

NEAR_THRESHOLD = 5e-3
"""Values this close to the threshold are polished, so that ties are decided at full accuracy."""
HEAVY = 4.0
"""Without an audit, a toy gets a further start for each such multiple of the tail's probability in its weight."""
AUDIT_LEVELS = (0, 1, 4, 16, 64, 256)
"""The numbers of further starts that a toy can get."""


def stream(seed: int, label: str, index: int = 0) -> np.random.Generator:
    """The random numbers of one block of one named run."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(zlib.crc32(label.encode()), index)))


def block_size(ensemble: Ensemble) -> int:
    """Enough toys to keep the SIMD lanes full, and few enough to keep a block's arrays small."""
    return int(np.clip(2 ** round(math.log2(400_000 / len(ensemble.data))), 64, 4096))


@dataclass(frozen=True, eq=False)
class Job:
    """Everything that a pilot run fixes. It can be pickled, and any block can be run anywhere.

    Toys with a value from ``window`` upward get the further starts of ``audit``; heavy ones in the tail get more, in
    proportion to their weight over the pilot's estimate ``log_p``. With ``ties``, all values are polished.
    ``companions`` hold the audits for further thresholds.
    """

    label: str
    seed: int
    ensemble: Ensemble
    statistic: Statistic
    threshold: float
    proposal: Proposal
    log_p: float = 0.0
    window: float = -math.inf
    audit: Audit = NO_AUDIT
    ties: bool = False
    companions: tuple["Job", ...] = ()

    def sample(self, rng: np.random.Generator, size: int) -> tuple[Toys, Scores]:
        """Draw toys and score them, with all the care that the job asks for."""
        toys = self.ensemble.draw(rng, size, self.proposal)
        scores = self.statistic(toys.data)
        if self.statistic.fitted:
            scores.audit(np.flatnonzero(scores.failed), 16, rng)
            for job in (*self.companions, self):
                job.apply_audit(toys, scores, rng)
            near = np.abs(scores.values - self.threshold) < NEAR_THRESHOLD + scores.errors
            near &= (scores.values != 0) | (self.threshold != 0)  # zero is in the tail from zero, however polished
            scores.polish(np.flatnonzero(near | self.ties))
        return toys, scores

    def apply_audit(self, toys: Toys, scores: Scores, rng: np.random.Generator) -> None:
        """Look for the better minima that would move toys across the threshold."""
        if self.audit.starts:
            rows = np.flatnonzero(scores.values >= self.window)
            scores.audit_across(self.threshold, rows, self.audit.for_all, rng)
            rows = rows[np.abs(scores.values[rows] - self.threshold) <= self.audit.reach]
            scores.audit_across(self.threshold, rows, self.audit.starts, rng)
        self.audit_heavy(toys, scores, rng)

    def deserved_starts(self, log_weights: Floats) -> Floats:
        """Effort in proportion to what a toy in the tail contributes: on average, less than the audit's own."""
        starts = np.exp(np.minimum(log_weights - self.log_p, 20)) / HEAVY * max(2 * self.audit.starts, 1)
        # Plain toys all weigh the same, so the audit has tried their like.
        return np.minimum(starts, max(self.audit.starts, 16)) if self.proposal.is_plain else starts

    def audit_heavy(self, toys: Toys, scores: Scores, rng: np.random.Generator) -> None:
        """Give the tail's toys the starts that they deserve, for as long as they stay in it."""
        deserved = self.deserved_starts(toys.log_weights)
        for starts in AUDIT_LEVELS[1:]:
            if len(rows := np.flatnonzero((deserved >= starts) & (scores.values >= self.threshold))):
                scores.audit_across(self.threshold, rows, starts, rng)

    def block(self, grid: Grid, index: int, size: int) -> Tally:
        """Run one block."""
        toys, scores = self.sample(stream(self.seed, self.label, index), size)
        return Tally.of(grid.edges, scores.values + scores.errors, toys.log_weights, scores.failed, toys.draws)

    def distribution(self, grid: Grid, tally: Tally) -> Distribution:
        """What the merged blocks say."""
        return Distribution(grid, tally, weighted=not self.proposal.is_plain, audit=self.audit, window=self.window)

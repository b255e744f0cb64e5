"""What the sampler needs from a statistic. Larger values speak against the hypothesis that is tested."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from ..arrays import Bools, Floats, Ints


class Scores(ABC):
    """A statistic on a batch of data sets.

    ``errors`` bound how far each value may be off, which decides ties; ``failed`` marks values from fits that did not
    converge. A statistic that rests on fits can improve all three, in place.
    """

    values: Floats
    errors: Floats
    failed: Bools

    def polish(self, rows: Ints) -> None:  # noqa: B027
        """Make these values as accurate as they can be."""

    def audit(self, rows: Ints, starts: int, rng: np.random.Generator) -> None:  # noqa: B027
        """Look for better minima behind these values, from further starts."""

    def audit_across(self, threshold: float, rows: Ints, starts: int, rng: np.random.Generator) -> None:
        """Bring these rows up to ``starts`` further starts in all, where that could move them across a threshold."""
        for group, lacking in self._lacking(0, rows, starts):
            self.audit(group, lacking, rng)

    def _lacking(self, fit: int, rows: Ints, starts: int) -> Iterator[tuple[Ints, int]]:
        """The rows, grouped by how many starts one of their fits still lacks. It is then taken to have had them."""
        given = vars(self).setdefault(f"_starts_given_{fit}", np.zeros(len(self.values), int))
        before, given[rows] = given[rows], np.maximum(given[rows], starts)
        for count in np.unique(before[before < starts]).tolist():
            yield rows[before == count], starts - count

    @abstractmethod
    def gradient(self, rows: Ints) -> Floats:
        """The derivative of the straightened statistic with respect to each datum. It only aims proposals."""


class Statistic(ABC):
    """An ordering of outcomes. It must be picklable, to travel to other processes."""

    fitted = False
    """Whether it rests on fits, which are then audited."""

    @property
    def is_taught(self) -> bool:
        """Whether it has learned from an audit."""
        return False

    @abstractmethod
    def __call__(self, data: Floats) -> Scores:
        """Score a batch of data sets."""

    def settings(self) -> object:
        """The numbers that tell it from others of its class. Checkpoints hold them, so they are part of that format."""
        return vars(self)

    def taught(self, audited: Sequence[Scores]) -> "Statistic":
        """The same statistic, with audits that start from the minima which these audits found."""
        return self

    def straighten(self, values: Floats) -> Floats:
        """A rising function of the statistic that is roughly linear in the data."""
        return values

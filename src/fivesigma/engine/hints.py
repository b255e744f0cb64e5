"""Minima that the fits of some toys missed, as starts for other toys whose fits ended in like places."""

from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints
from .likelihood import Likelihood

MOST_HINTS = 256
INVOLVED = 0.05
"""A parameter takes a hint's value if its mean squared move is this share of the largest."""


class Hints(NamedTuple):
    """Each row is a fit that ended ``before``, and was lower ``after`` a restart. ``owners`` tell its data set."""

    before: Floats
    after: Floats
    owners: Floats

    @classmethod
    def of(cls, data: Floats, before: Floats, after: Floats) -> "Hints":
        return cls(before, after, _owners(data))

    @classmethod
    def joined(cls, parts: list["Hints"]) -> "Hints | None":
        """The latest of them all, if there are any."""
        whole = (
            cls._make(np.concatenate(column)[-MOST_HINTS:] for column in zip(*parts, strict=True)) if parts else None
        )
        return whole if whole and len(whole.owners) else None

    def starts(self, likelihood: Likelihood, data: Floats, points: Floats, ranks: Ints) -> Floats:
        """For each rank and each point in turn, the point as moved by the hint that began that near to it.

        A toy's own hints come last, or an audit of the toys that gave them would think one start enough.
        """
        n = likelihood.n_global
        moves = np.mean(((self.after - self.before) / likelihood.scales)[:, :n] ** 2, axis=0)
        moves[likelihood.constraints[:n] == 0] *= 0.1  # a free parameter's scale is measured with the others held
        involved = np.flatnonzero(moves >= INVOLVED * moves.max())
        units = np.sqrt(moves) / likelihood.scales[:n] * (np.arange(n) != likelihood.poi)
        places = self.before[:, :n] * units
        distances = (places**2).sum(axis=1) - 2 * points[:, :n] @ (places * units).T
        distances[_owners(data)[:, None] == self.owners] = np.inf
        nearest = np.argsort(distances, axis=1)[:, ranks].T if ranks.any() else distances.argmin(axis=1)
        starts = np.tile(points, (len(ranks), 1))
        starts[:, involved] = self.after[:, involved][nearest.ravel()]
        return starts


def _owners(data: Floats) -> Floats:
    return np.asarray((data * np.sqrt(np.arange(2, data.shape[1] + 2))).sum(axis=1))

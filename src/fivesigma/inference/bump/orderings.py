"""SupLR, AveLR and ExpLR: three ways to make one number of the likelihood ratio at every location.

Each takes rows of q = -2 ln(likelihood ratio), and rises with every one of them.
"""

from abc import ABC, abstractmethod

import numpy as np

from ...arrays import Floats


class Ordering(ABC):
    """``weights`` sum to one."""

    def __init__(self, weights: Floats) -> None:
        self.weights = weights

    @abstractmethod
    def __call__(self, q: Floats) -> Floats:
        """The statistic of each row."""

    @abstractmethod
    def slopes(self, q: Floats) -> Floats:
        """Its derivative with respect to each q."""

    @abstractmethod
    def slack(self, low: Floats, high: Floats, threshold: float) -> Floats:
        """How far each q, known to lie between two values, could move a statistic that is near the threshold."""


class Supremum(Ordering):
    def __call__(self, q: Floats) -> Floats:
        return q.max(axis=-1)

    def slopes(self, q: Floats) -> Floats:
        return (np.arange(q.shape[1]) == q.argmax(axis=1)[:, None]).astype(float)

    def slack(self, low: Floats, high: Floats, threshold: float) -> Floats:
        return np.where(high >= threshold, high - low, 0)


class Average(Ordering):
    def __call__(self, q: Floats) -> Floats:
        return q @ self.weights

    def slopes(self, q: Floats) -> Floats:
        return np.broadcast_to(self.weights, q.shape)

    def slack(self, low: Floats, high: Floats, threshold: float) -> Floats:
        return (high - low) * self.weights


class Exponential(Ordering):
    """The logarithm of ExpLR, which orders outcomes alike and does not overflow."""

    def __call__(self, q: Floats) -> Floats:
        largest = q.max(axis=-1)
        terms = q - largest[..., None]
        terms *= 0.5
        return largest / 2 + np.log(np.exp(np.maximum(terms, -600, out=terms), out=terms) @ self.weights)

    def slopes(self, q: Floats) -> Floats:
        return self.weights * np.exp(q / 2 - self(q)[:, None]) / 2

    def slack(self, low: Floats, high: Floats, threshold: float) -> Floats:
        above, below = (np.exp(np.clip(q / 2 - threshold, -600, 600)) for q in (high, low))
        return self.weights * (above - below + (high > 2 * threshold + 1200) * (high > low))


ORDERINGS: dict[str, type[Supremum | Average | Exponential]] = {"sup": Supremum, "ave": Average, "exp": Exponential}

"""Upper limits: by toys, by exact sums, or asymptotically. Bayesian ones are handed on."""

from ..limit_results import Limit
from .upper import limit

__all__ = ["Limit", "limit"]

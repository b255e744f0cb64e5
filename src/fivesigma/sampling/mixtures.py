"""For toys that are weighed one by one, outside a tally."""

import math
from collections.abc import Sequence

import numpy as np

from ..arrays import Floats
from .ensemble import Proposal, Toys


def blend(proposals: Sequence[Proposal]) -> Proposal:
    """The mixture of proposals in equal shares."""
    tilts, shares = map(np.concatenate, zip(*proposals, strict=True))
    return Proposal(tilts, shares / len(proposals))


def normalised(toys: Toys) -> Floats:
    """The logarithms of the toys' weights, with the normalisation of truncated priors."""
    tried, _, plain_tried, _ = toys.draws
    return toys.log_weights + (math.log(plain_tried / tried) if tried else 0)

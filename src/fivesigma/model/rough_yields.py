"""Yields that are exact at the nominal point of an ordinary model, and linear around it. Enough to inspect one."""

from collections.abc import Mapping

import numpy as np

from ..arrays import Floats
from .effects import BinErrors, BinFactors, Rate, Scale, Shape
from .structure import Sample


def rough_yields(sample: Sample, values: Mapping[str, float]) -> Floats:
    """The sample's yields at these values of parameters and formulas, with every interpolation a straight line."""
    morphed, norm = sample.yields, 1.0
    factors, offsets = np.ones_like(morphed), np.zeros_like(morphed)
    for effect in sample.effects:
        if isinstance(effect, BinFactors):
            factors *= [values[name] if name else 1.0 for name in effect.parameters]
        elif isinstance(effect, BinErrors):
            offsets += effect.errors * [values[name] if name else 0.0 for name in effect.parameters]
        elif isinstance(effect, Scale):
            norm *= values[effect.parameter]
        elif (theta := values[effect.parameter]) and isinstance(effect, Rate):
            norm *= max(1 + abs(theta) * ((effect.up if theta > 0 else effect.down) - 1), 0.0)
        elif theta and isinstance(effect, Shape):
            side, place = (effect.up, effect.up_at) if theta > 0 else (effect.down, effect.down_at)
            morphed = morphed + (side - sample.yields) * (theta / place)
    return norm * ((morphed.clip(min=0) if sample.floor else morphed) * factors + offsets)

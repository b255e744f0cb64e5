"""A function on a grid of two strengths, and the regions in which it is above a threshold."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...arrays import Floats
from ...errors import UntrustedResultError


class Surface(NamedTuple):
    """A function on a grid that is above each threshold inside its region."""

    x: Floats
    y: Floats
    values: Floats
    thresholds: Floats
    best: Floats

    def lines(self, threshold: float) -> tuple[Floats, ...]:
        return tuple(self._tracer().lines(threshold))

    def measure(self, threshold: float) -> tuple[tuple[tuple[float, float], tuple[float, float]], float]:
        """The extent and the area of a region. Outlines run anticlockwise, and those of holes the other way."""
        pieces, offsets = self._tracer().filled(threshold, math.inf)
        rings = [ring for piece, starts in zip(pieces, offsets, strict=True) for ring in np.split(piece, starts[1:-1])]
        if not rings:
            raise UntrustedResultError("a region is too small or too thin for the grid; ask for a higher level")
        area = sum(float(x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2 for x, y in (ring.T for ring in rings))
        (x_low, y_low), (x_high, y_high) = (end(np.vstack(rings), axis=0).tolist() for end in (np.min, np.max))
        return ((x_low, x_high), (y_low, y_high)), area

    def _tracer(self) -> Any:
        from contourpy import contour_generator

        # Where no yields are allowed, the region ends at the last point that has some.
        return contour_generator(self.x, self.y, np.nan_to_num(self.values, neginf=-1e3))

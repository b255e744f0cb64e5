"""CLs or limits at every point of a grid of signals, and the contour between them."""

from .results import Contour, Grid, GridPoint
from .scan import grid

__all__ = ["Contour", "Grid", "GridPoint", "grid"]

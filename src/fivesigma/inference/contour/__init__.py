"""Confidence and credible regions for two signal strengths."""

from .regions import contour
from .results import Regions

__all__ = ["Regions", "contour"]

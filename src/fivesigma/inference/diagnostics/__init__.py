"""Checks of a fit: pulls, correlations, impacts, yields, shapes, scans, goodness of fit and channel compatibility."""

from .channels import Compatibility, compatibility
from .goodness import GoodnessOfFit, gof
from .parameters import Correlations, Pulls, correlations, pulls
from .predictions import Yields, yields
from .profiles import Scan, scan
from .ranking import Impacts, impacts
from .refits import with_reach
from .shapes import Variations, variations

__all__ = [
    "Compatibility",
    "Correlations",
    "GoodnessOfFit",
    "Impacts",
    "Pulls",
    "Scan",
    "Variations",
    "Yields",
    "compatibility",
    "correlations",
    "gof",
    "impacts",
    "pulls",
    "scan",
    "variations",
    "with_reach",
    "yields",
]

"""The look-elsewhere effect: the best of many signals, in a spectrum or in a family of models."""

from .exclusions import false_exclusions
from .hunt import bump
from .results import Bump, FalseExclusions

__all__ = ["Bump", "FalseExclusions", "bump", "false_exclusions"]

"""The look-elsewhere effect: the best of many signals, in a spectrum or in a family of models."""

from .results import Bump, FalseExclusions

__all__ = ["Bump", "FalseExclusions"]

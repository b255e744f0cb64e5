"""Files to and from ``Model``, one module or package for each format."""

from .loading import SignalPoint, SignalPoints, load

__all__ = ["SignalPoint", "SignalPoints", "load"]

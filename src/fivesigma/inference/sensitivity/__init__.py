"""What a search can reach, before it has looked at any data."""

from .reach import sensitivity
from .results import Sensitivity

__all__ = ["Sensitivity", "sensitivity"]

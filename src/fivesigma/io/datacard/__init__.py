"""CMS Combine datacards: counting experiments and histogram templates."""

from .reader import masses, read_datacard

__all__ = ["masses", "read_datacard"]

"""HistFactory XML with its ROOT files, with the meaning that ROOT gives it."""

from .reader import read_xml

__all__ = ["read_xml"]

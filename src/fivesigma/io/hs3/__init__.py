"""Binned likelihoods in HS3 JSON (``histfactory_dist``), in each of the dialects that ROOT has written."""

from .reader import read_hs3

__all__ = ["read_hs3"]

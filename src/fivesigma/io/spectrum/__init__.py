"""Binned spectra: from CSV files, ROOT histograms, HEPData tables, UHI histograms and arrays."""

from .bins import Spectrum
from .reader import holds_spectrum, read_spectrum, template_values, to_spectrum

__all__ = ["Spectrum", "holds_spectrum", "read_spectrum", "template_values", "to_spectrum"]

"""Recognises a spectrum's format, and finds the templates that go with it."""

import os
import re
from dataclasses import replace
from typing import Any

import numpy as np

from ...arrays import Floats
from ...errors import InputError
from ...model.names import listing, suggestion
from ..root_files import Histogram, open_root_file
from ..text import PathLike, parse_json, read_text, suffix_of
from .bins import EDGE_ROUNDING, Spectrum, checked_edges
from .hepdata import read_hepdata
from .table import read_table

_ROOT = re.compile(r"(.*\.root)(?::(.*))?", re.IGNORECASE)
_HEPDATA = re.compile(r"""dependent_variables["']?\s*:""")
_MODEL = re.compile(r"\A\s*[<{]|^[ \t]*(channels *:|(imax|observation|process)[ \t])", re.IGNORECASE | re.MULTILINE)


def holds_spectrum(path: PathLike) -> bool:
    """Whether the file is a spectrum rather than a model."""
    name = os.fspath(path)
    if name.lower().startswith("example:"):
        return False
    if _ROOT.fullmatch(name) or suffix_of(name) in (".csv", ".tsv"):
        return True
    text = read_text(name)
    return bool(_HEPDATA.search(text) or not _MODEL.search(text))


def read_spectrum(path: PathLike) -> Spectrum:
    """Read delimited text, a HEPData table, or ``FILE.root:HISTOGRAM``."""
    source = os.fspath(path)
    if root := _ROOT.fullmatch(source):
        file = open_root_file(root[1])
        names = [root[2]] if root[2] else [name for name, kind in file.names.items() if kind.startswith("TH1")]
        if len(names) != 1:
            raise InputError(f"{source}: name the data's histogram, as {root[1]}:NAME; there are: {listing(names)}")
        return replace(_from_histogram(file.histogram(names[0]), f"{root[1]}:{names[0]}"), root_file=root[1])
    text = read_text(source)
    if not (_HEPDATA.search(text) or suffix_of(source) in (".yaml", ".yml")):
        return read_table(text, source)
    from ..yaml_text import parse_yaml

    return read_hepdata((parse_json if suffix_of(source) == ".json" else parse_yaml)(text, source), source)


def to_spectrum(given: Any, edges: Any = None) -> Spectrum:
    """A spectrum from a file, a UHI histogram, counts with ``edges``, or the pair that ``numpy.histogram`` returns."""
    if isinstance(given, Spectrum | str | os.PathLike) or hasattr(given, "axes"):
        if edges is not None:
            raise InputError("edges: the spectrum has its own; they are only for an array of counts")
        if isinstance(given, Spectrum):
            return given
        return _from_histogram(Histogram.from_uhi(given)) if hasattr(given, "axes") else read_spectrum(given)
    if edges is None and isinstance(given, tuple) and len(given) == 2 and np.ndim(given[0]):
        given, edges = given
    counts = _array(given, "spectrum")
    edges = np.arange(len(counts) + 1.0) if edges is None else _array(edges, "edges")
    if len(edges) != len(counts) + 1:
        raise InputError(f"edges: {len(counts)} bins need {len(counts) + 1} edges, not {len(edges)}")
    return _from_histogram(Histogram(counts, None, (edges,)))


def template_values(spectrum: Spectrum, given: Any, option: str) -> Floats:
    """A number for each bin: from the column or histogram of this name, from a UHI histogram, or from an array."""
    place = f"{spectrum.source}: {option}" + (f" {given!r}" if isinstance(given, str) else "")
    if isinstance(given, str) and not spectrum.root_file:
        folded = [name for name in spectrum.columns if name.casefold() == given.casefold()]
        if given not in spectrum.columns and len(folded) != 1:
            raise InputError(f"{place}: no column has this name{suggestion(given, spectrum.columns)}")
        given = spectrum.columns[given if given in spectrum.columns else folded[0]]
        if isinstance(given, str):
            raise InputError(given)
    if isinstance(given, str) and spectrum.root_file:
        histogram = open_root_file(spectrum.root_file).histogram(given)
    elif hasattr(given, "axes"):
        histogram = Histogram.from_uhi(given)
    else:
        histogram = Histogram(_array(given, option), None, (spectrum.edges,))
    values, slack = histogram.values, EDGE_ROUNDING * np.diff(spectrum.edges).min()
    if len(values) != len(spectrum.counts) or len(histogram.edges) != 1:
        raise InputError(f"{place}: has {len(values)} bins, but the data have {len(spectrum.counts)} on one axis")
    if not np.allclose(histogram.edges[0], spectrum.edges, 0, slack):
        raise InputError(f"{place}: its edges are not those of the data")
    for b in np.flatnonzero(~np.isfinite(values)):
        raise InputError(f"{place}: {values[b]} in the bin from {spectrum.bin_name(b)} is not a finite number")
    if not values.any():
        raise InputError(f"{place}: is empty in every bin")
    return values


def _from_histogram(histogram: Histogram, source: str = "spectrum") -> Spectrum:
    if len(histogram.edges) != 1:
        raise InputError(f"{source}: has {len(histogram.edges)} axes, but a spectrum has one")
    edges, counts = histogram.edges[0], histogram.values
    return Spectrum(checked_edges(edges[:-1], edges[1:], counts, source), np.round(counts), source)


def _array(given: Any, what: str) -> Floats:
    try:
        values = np.array(given, float)
    except (TypeError, ValueError):
        raise InputError(
            f"{what}: expected a histogram or a list of numbers, not this {type(given).__name__}"
        ) from None
    if values.ndim != 1:
        raise InputError(f"{what}: expected one number for each bin, not an array of shape {values.shape}")
    return values

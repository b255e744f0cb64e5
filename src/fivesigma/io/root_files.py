"""Histograms, from ROOT files and from any library that speaks the UHI protocol."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Floats
from ..errors import InputError


@dataclass(frozen=True, slots=True, eq=False)
class Histogram:
    """Bin contents without underflow and overflow, flat with the last axis fastest."""

    values: Floats
    variances: Floats | None
    edges: tuple[Floats, ...]

    @classmethod
    def from_uhi(cls, histogram: Any) -> "Histogram":
        """Copies a histogram of hist, boost-histogram, uproot or the like. Category axes get bins of unit width."""
        if not all(hasattr(histogram, member) for member in ("axes", "kind", "values", "variances")):
            raise InputError(f"a {type(histogram).__name__} is not a histogram")
        if histogram.kind == "MEAN":
            raise InputError("the histogram is a profile: it holds means, not counts")
        variances = histogram.variances()
        return cls(
            np.array(histogram.values(), dtype=float).ravel(),
            None if variances is None else np.array(variances, dtype=float).ravel(),
            tuple(_edges(axis) for axis in histogram.axes),
        )


def _edges(axis: Any) -> Floats:
    if axis.traits.discrete:
        return np.arange(len(axis) + 1.0)
    edges = getattr(axis, "edges", None)
    if edges is None:
        edges = [axis[0][0], *(high for _, high in axis)]
    return np.array(edges() if callable(edges) else edges, dtype=float)


def read_histogram(path: str | os.PathLike[str], name: str) -> Histogram:
    """The histogram ``folder/name`` of a ROOT file on this machine."""
    return open_root_file(path).histogram(name)


def open_root_file(path: str | os.PathLike[str]) -> "RootFile":
    """A ROOT file on this machine. Its index is remembered for as long as the file does not change."""
    if "://" in os.fspath(path):
        raise InputError(f"{path}: only files on this machine are read; copy it here first")
    try:
        status = os.stat(path)
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot read the ROOT file: {getattr(error, 'strerror', error)}") from error
    if not os.path.isfile(path):
        raise InputError(f"{path}: not a ROOT file")
    return _opened(os.fspath(path), os.path.abspath(path), (status.st_mtime_ns, status.st_size, status.st_ino))


@lru_cache(maxsize=32)
def _opened(label: str, location: str, stamp: tuple[int, ...]) -> "RootFile":
    return RootFile(label, Path(location))


class RootFile:
    """The histograms of one file, by their paths within it."""

    def __init__(self, label: str, location: Path) -> None:
        import uproot

        self.label = label
        with self._reading("it as a ROOT file"):
            self._top = uproot.open(_Unheld(location), object_cache=None, array_cache=None)

    @cached_property
    def names(self) -> list[str]:
        """The paths of all its objects."""
        with self._reading("its index"):
            return list(self._top.keys(recursive=True, cycle=False))

    def histogram(self, name: str) -> Histogram:
        """Reads one histogram."""
        name = "/".join(part for part in name.split("/") if part)
        head = name.partition(":")[0]
        if name.partition(";")[0] not in self.names:
            if head not in self.names:
                near = get_close_matches(name, self.names, n=1)
                raise InputError(f"{self.label}: no histogram {name!r}" + (f"; is it {near[0]!r}?" if near else ""))
            name = head
        with self._reading(repr(name)):
            kind = self._top.classname_of(name)
            if kind == "RooWorkspace":
                raise InputError(f"{self.label}: {name!r} is a RooWorkspace, which only ROOT can read; use histograms")
            if not kind.startswith(("TH1", "TH2", "TH3")):
                raise InputError(f"{self.label}: {name!r} is a {kind}, not a histogram of counts")
            return Histogram.from_uhi(self._top[name])

    @contextmanager
    def _reading(self, what: str) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # A damaged file fails in uproot in many ways.
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            raise InputError(f"{self.label}: cannot read {what}: {cause}") from error


class _Unheld:
    """A file that is open only during each read, so that a remembered index keeps nobody from replacing it."""

    closed = False

    def __init__(self, location: Path) -> None:
        self.location = location
        self.position = 0

    def seek(self, position: int) -> None:
        self.position = position

    def read(self, size: int) -> bytes:
        with self.location.open("rb", buffering=0) as file:
            file.seek(self.position)
            return file.read(size)

    def __enter__(self) -> "_Unheld":
        return self

    def __exit__(self, *error: object) -> None:
        pass

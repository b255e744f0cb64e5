"""Histograms, from ROOT files and from any library that speaks the UHI protocol."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Floats
from ..errors import InputError
from ..model.names import suggestion
from .root_records import decode_bins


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


def open_root_file(path: str | os.PathLike[str], folders: Sequence[Path] = (Path(),)) -> "RootFile":
    """A ROOT file in the first of the folders that has it. Its index is remembered until the file changes."""
    if re.match(r"[A-Za-z]{2,}:/", os.fspath(path)):
        raise InputError(f"{path}: only files on this machine are read; copy it here first")
    location = locate(path, folders)
    if not os.path.isfile(location):
        raise InputError(f"{location}: " + ("is not a ROOT file" if os.path.exists(location) else "no such ROOT file"))
    status = location.stat()
    return _opened(str(location), os.path.abspath(location), (status.st_mtime_ns, status.st_size, status.st_ino))


def locate(path: str | os.PathLike[str], folders: Sequence[Path]) -> Path:
    """The path from the first folder where it exists, or else from the first folder."""
    return next((folder / path for folder in folders if os.path.exists(folder / path)), folders[0] / path)


@lru_cache(maxsize=32)
def _opened(label: str, location: str, stamp: tuple[int, ...]) -> "RootFile":
    return RootFile(label, Path(location))


class RootFile:
    """The histograms of one file, by their paths within it."""

    def __init__(self, label: str, location: Path) -> None:
        import uproot

        self.label = label
        with self._reading("it as a ROOT file"):
            self._folders = {"": uproot.open(_Unheld(location), object_cache=None, array_cache=None, use_threads=False)}

    @cached_property
    def names(self) -> dict[str, str]:
        """The paths of all its objects, each with its class."""
        with self._reading("its index"):
            return dict(self._folders[""].classnames(recursive=True, cycle=False))

    def __contains__(self, name: str) -> bool:
        return _tidy(name).partition(";")[0] in self.names

    def histogram(self, name: str) -> Histogram:
        """Reads one histogram: the last version written, unless the name ends in another, as ``data;1`` does."""
        name = _tidy(name)
        kind = self.names.get(name.partition(";")[0])
        outer = re.split("[:/]", name)[0]
        if self.names.get(outer) == "RooWorkspace":
            raise InputError(f"{self.label}: {outer!r} is a RooWorkspace, which only ROOT can read; use histograms")
        if kind is None:
            raise InputError(f"{self.label}: no histogram {name!r}{suggestion(name, self.names)}")
        if not kind.startswith(("TH1", "TH2", "TH3")):
            raise InputError(f"{self.label}: {name!r} is a {kind}, not a histogram of counts")
        with self._reading(repr(name)):
            folder, _, leaf = name.rpartition("/")
            key = self._folder(folder).key(leaf)
            chunk, _ = key.get_uncompressed_chunk_cursor()
            bins = decode_bins(chunk.raw_data.tobytes(), key.fClassName)
            if bins is None:
                return Histogram.from_uhi(key.get())
            return Histogram(bins.values, np.abs(bins.values) if bins.variances is None else bins.variances, bins.edges)

    def _folder(self, path: str) -> Any:
        if path not in self._folders:
            self._folders[path] = self._folders[""][path]
        return self._folders[path]

    @contextmanager
    def _reading(self, what: str) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # A damaged file fails in uproot in many ways.
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            raise InputError(f"{self.label}: cannot read {what}: {cause}") from error


def _tidy(name: str) -> str:
    return "/".join(part for part in name.split("/") if part not in ("", "."))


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

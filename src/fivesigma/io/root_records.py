"""The bins of a common ROOT histogram, straight from its uncompressed record.

Every part of a record starts with its length, so names, styles and attached functions can be stepped over. Building
them all as objects is most of the time that uproot takes for a histogram, and a datacard has thousands.
"""

import struct
from typing import NamedTuple

import numpy as np

from ..arrays import Floats

_CLASSES = {"TH1F": (1, ">f4"), "TH1D": (1, ">f8"), "TH2F": (2, ">f4"), "TH2D": (2, ">f8")}
_TH1_VERSIONS = (7, 8)
_HAS_LENGTH = 0x40000000
_HEAD = struct.Struct(">IH")
_AXIS = struct.Struct(">idd")
_BAR_AND_SUMS = struct.calcsize(">2h8d")


class Bins(NamedTuple):
    """Flat contents without underflow and overflow. An unweighted histogram stores no variances."""

    values: Floats
    variances: Floats | None
    edges: tuple[Floats, ...]


def decode_bins(record: bytes, kind: str) -> Bins | None:
    """The bins, or ``None`` if the class or its version is one that must be left to uproot."""
    if kind not in _CLASSES:
        return None
    dimensions, number_type = _CLASSES[kind]
    base = _HEAD.size  # The contents follow this base class, which is TH1 or starts with it.
    th1 = base * dimensions
    if _HEAD.unpack_from(record, th1)[1] not in _TH1_VERSIONS:
        return None
    position = _skip(record, th1 + _HEAD.size, parts=4) + 4  # name, line, fill, marker; the number of cells
    axes = [_axis(record, _skip(record, position, parts=index)) for index in range(dimensions)]
    _, position = _array(record, _skip(record, position, parts=3) + _BAR_AND_SUMS, ">f8")  # contour levels
    variances, _ = _array(record, position, ">f8")
    values, _ = _array(record, _skip(record, base, parts=1), number_type)

    def inner(cells: Floats) -> Floats:
        grid = cells.reshape([bins + 2 for bins, *_ in axes], order="F")
        return grid[(slice(1, -1),) * dimensions].flatten()

    contents = inner(values)
    edges = tuple(given if len(given) else np.linspace(low, high, bins + 1) for bins, low, high, given in axes)
    return Bins(contents, inner(variances) if len(variances) else None, edges)


def _skip(record: bytes, position: int, parts: int) -> int:
    for _ in range(parts):
        position += 4 + (_HEAD.unpack_from(record, position)[0] & ~_HAS_LENGTH)
    return position


def _array(record: bytes, position: int, number_type: str) -> tuple[Floats, int]:
    """A counted array, and the position after it."""
    (count,) = struct.unpack_from(">I", record, position)
    stored = np.frombuffer(record, number_type, count, position + 4)
    return stored.astype(float), position + 4 + stored.nbytes


def _axis(record: bytes, position: int) -> tuple[int, float, float, Floats]:
    """The number of bins, the two ends, and the edges if they are uneven."""
    position = _skip(record, position + _HEAD.size, parts=2)  # name, style
    bins, low, high = _AXIS.unpack_from(record, position)
    return bins, low, high, _array(record, position + _AXIS.size, ">f8")[0]

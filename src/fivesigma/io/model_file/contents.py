"""Bin contents in each form that a model takes: a number, a list, rows, an array, a histogram or a reference to one."""

import math
import re
import reprlib
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from ...arrays import Floats
from ..root_files import Histogram, read_histogram


@dataclass(frozen=True, eq=False)
class Contents:
    """Flat values, with the shape they were given in, and a histogram's edges and variances."""

    values: Floats
    shape: tuple[int, ...]
    edges: tuple[Floats, ...] = ()
    variances: Floats | None = None


def read_contents(given: Any, folder: Path) -> Contents:
    """Convert any form, or raise ``ValueError``. ROOT files are looked for from ``folder``."""
    if isinstance(given, str):
        reference = re.fullmatch(r"(.+\.root):(.+)", given.strip(), re.IGNORECASE | re.DOTALL)
        if not reference:
            raise ValueError(
                f"expected a list such as [1, 2.5] or a histogram as FILE.root:NAME, but found {reprlib.repr(given)}"
            )
        given = read_histogram(folder / reference[1], reference[2])
    elif hasattr(given, "variances") and not isinstance(given, Histogram):
        given = Histogram.from_uhi(given)
    if isinstance(given, Histogram):
        return Contents(given.values, tuple(len(axis) - 1 for axis in given.edges), given.edges, given.variances)
    given = np.asarray(given).tolist() if hasattr(given, "__array__") else given
    given = given if isinstance(given, Sequence) else [given]
    if given and all(isinstance(row, list | tuple | np.ndarray) for row in given):
        if len({len(row) for row in given}) > 1:
            raise ValueError("the rows have different lengths")
        return Contents(_numbers([value for row in given for value in row]), (len(given), len(given[0])))
    return Contents(_numbers(given), (len(given),))


def _numbers(values: Any) -> Floats:
    for index, value in enumerate(() if {int, float}.issuperset(map(type, values)) else values):
        if isinstance(value, bool) or not isinstance(value, Real):
            found = "nothing" if value is None else reprlib.repr(value)
            raise ValueError(f"bin {index}: expected a number, but found {found}")
    try:
        return np.array(values, dtype=float)
    except OverflowError:
        raise ValueError("a number is too large") from None


def read_edges(given: Any) -> tuple[Floats, ...]:
    """One list of edges, or one such list for each axis."""
    if not isinstance(given, list | tuple | np.ndarray):
        raise ValueError(f"expected a list of edges, but found {reprlib.repr(given)}")
    axes = given if len(given) and all(isinstance(axis, list | tuple | np.ndarray) for axis in given) else [given]
    return tuple(map(_numbers, axes))


class Binning:
    """The axes of a channel: as stated, or else as the first histogram or rows have them. All others must agree."""

    def __init__(self, edges: tuple[Floats, ...], contents: Sequence[Contents]) -> None:
        self.edges = edges or next((item.edges for item in contents if item.edges), ())
        if not self.edges and (rows := next((item for item in contents if len(item.shape) > 1), None)):
            self.edges = tuple(np.arange(size + 1.0) for size in rows.shape)
        self.shape = tuple(len(axis) - 1 for axis in self.edges)
        self.bins = len(contents[0].values)

    def fault(self, item: Contents) -> str | None:
        """How the contents disagree with the channel, if they do."""
        if len(item.values) != self.bins:
            return f"has {len(item.values)} bins, but the channel has {self.bins} observed counts"
        if (item.edges or len(item.shape) > 1) and item.shape != self.shape and math.prod(self.shape) == self.bins:
            return f"has the shape {item.shape}, but the channel's is {self.shape}"
        for own, edges in zip(item.edges, self.edges, strict=False):
            if len(own) == len(edges) and not np.allclose(own, edges, rtol=1e-6, atol=1e-6 * np.ptp(edges)):
                return "the histogram's edges differ from the channel's"
        return None

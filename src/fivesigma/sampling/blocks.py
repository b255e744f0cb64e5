"""The blocks of one run that are done.

Rounding depends on the order in which tallies are merged. So they are merged along one fixed binary tree over the
blocks' indices: any stretch of blocks is then a few tallies, and stretches join to the same bits in any order.
"""

import itertools
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from ..arrays import Floats
from .distribution import Grid
from .job import Job, block_size
from .tally import Tally

Span = tuple[int, int]
"""A node of the tree: its first block, and their number."""
SAME_POINT = 1e-4
"""Fits on two kinds of processor agree to this, in standard deviations."""


@dataclass(eq=False)
class Blocks:
    """The tallies of a run, with what tells it from other runs: a ``name``, and the ``place`` that fits gave it.

    The place is the threshold and then the generating point; ``tuning`` sums up the statistic's own numbers, which may
    come from an earlier run. ``size`` counts a block's toys, and ``starts`` its audit's.
    """

    name: tuple[str, ...]
    place: Floats
    tuning: Floats
    edges: Floats
    size: int
    starts: int
    spans: dict[Span, Tally] = field(default_factory=dict)

    @classmethod
    def of(cls, job: Job, grid: Grid, coarse: bool = False) -> "Blocks":
        """None of a job's blocks."""
        model, precision = job.ensemble.likelihood.model, "coarse" if coarse else "full"
        name = job.label, precision, type(job.statistic).__name__, str(job.seed), model.digest
        place = np.append(job.threshold, job.ensemble.point)
        return cls(
            name,
            place,
            np.array(list(_magnitudes(job.statistic.settings()))),
            grid.edges,
            block_size(job.ensemble),
            job.audit.starts,
        )

    @property
    def toys(self) -> int:
        return sum(tally.toys for tally in self.spans.values())

    def total(self) -> Tally:
        """All blocks as one tally."""
        return reduce(Tally.merge, (self.spans[span] for span in sorted(self.spans)))

    def add(self, span: Span, tally: Tally) -> None:
        """Enter a node, and merge it upward. A short last block stays apart, so that a longer run can replace it."""
        first, count = span
        while (other := self.spans.get((first ^ count, count))) and other.toys == tally.toys == count * self.size:
            del self.spans[first ^ count, count]
            tally = other.merge(tally) if first & count else tally.merge(other)
            first, count = first & ~count, 2 * count
        self.spans[first, count] = tally

    def drop_short_block(self) -> None:
        """Make way for a longer run."""
        self.spans = {span: tally for span, tally in self.spans.items() if tally.toys == span[1] * self.size}

    def lacking(self, wanted: Iterable[range]) -> list[range]:
        """The stretches of the wanted blocks that are not done."""
        bounds = [0, *(end for first, count in sorted(self.spans) for end in (first, first + count)), 2**62]
        pairs = itertools.product(wanted, zip(bounds[::2], bounds[1::2], strict=True))
        return [gap for blocks, (low, high) in pairs if (gap := range(max(blocks.start, low), min(blocks.stop, high)))]

    def is_run_of(self, other: "Blocks", scales: Floats) -> bool:
        """Whether both sample the same distribution for the same threshold, given the parameters' scales."""
        mine, theirs = ((run.name, run.size, run.place.shape, run.tuning.shape) for run in (self, other))
        return (
            mine == theirs
            and np.allclose(self.place, other.place, rtol=1e-7, atol=SAME_POINT * np.append(1, scales))
            and np.allclose(self.tuning, other.tuning, rtol=SAME_POINT / 10, atol=SAME_POINT)
        )

    def take(self, other: "Blocks") -> None:
        """Add the blocks of the same run from a file."""
        for span, tally in other.spans.items():
            self.add(span, tally if np.array_equal(self.edges, other.edges) else self._rebinned(tally, other))

    def _rebinned(self, tally: Tally, other: "Blocks") -> Tally:
        """Another processor's pilot has other edges. A bin goes by its middle, but keeps its side of the threshold."""
        middles = np.concatenate([[-np.inf], (other.edges[1:] + other.edges[:-1]) / 2, [np.inf]])
        in_tail, threshold = np.append(-np.inf, other.edges) >= other.place[0], self.place[0]
        middles = np.where(in_tail, np.fmax(middles, threshold), np.fmin(middles, np.nextafter(threshold, -np.inf)))
        bins = np.searchsorted(self.edges, middles, side="right")

        def moved(name: str, operation: np.ufunc, nothing: float) -> np.ndarray:
            column = np.full(len(self.edges) + 1, nothing)
            operation.at(column, bins, getattr(tally, name))
            return column

        return tally._replace(
            counts=moved("counts", np.add, 0),
            log_weight=moved("log_weight", np.logaddexp, -np.inf),
            log_square=moved("log_square", np.logaddexp, -np.inf),
            log_largest=moved("log_largest", np.maximum, -np.inf),
            log_failed=moved("log_failed", np.logaddexp, -np.inf),
        )


def _magnitudes(value: object) -> Iterator[float]:
    """The size of each number and array in some containers. Other objects follow from the model."""
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _magnitudes(item)
    elif isinstance(value, float | np.ndarray) and (numbers := np.asarray(value)).dtype.kind == "f":
        yield float(np.abs(numbers[np.isfinite(numbers)]).sum())


def share(count: int, index: int, shards: int) -> range:
    """The stretch of ``count`` blocks that belongs to a shard, numbered from 1."""
    return range(count * (index - 1) // shards, count * index // shards)


def run_blocks(job: Job, grid: Grid, toys: int, merged: bool, indices: range) -> tuple[dict[Span, Tally], float]:
    """Some blocks of a run of ``toys``, one by one or ``merged`` as far as they go; and the seconds that each took."""
    done, start = Blocks.of(job, grid), time.perf_counter()
    for index in indices:
        tally = job.block(grid, index, min(done.size, toys - index * done.size))
        (done.add if merged else done.spans.__setitem__)((index, 1), tally)
    return done.spans, (time.perf_counter() - start) / len(indices)

"""Runs blocks of toys on threads, and merges their tallies in order."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, Self, TypeVar

from threadpoolctl import threadpool_limits

from .distribution import Grid
from .job import Job, block_size
from .progress import ProgressBar
from .tally import Tally

T = TypeVar("T")


def usable_cores() -> int:
    """The cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Runner:
    """A context in which work is spread over threads, with BLAS kept to one thread inside each."""

    def __init__(self, threads: int | None = None, progress: bool = False) -> None:
        self.threads = threads or usable_cores()
        self._bar = ProgressBar(progress)
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        self._stack.enter_context(threadpool_limits(1, user_api="blas"))
        self._stack.callback(self._bar.close)
        self._pool = ThreadPoolExecutor(self.threads)
        self._stack.callback(self._pool.shutdown, cancel_futures=True)
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def announce(self, activity: str) -> None:
        """Say what is being done, when its length is not known."""
        self._bar.update(activity)

    def map(self, function: Callable[..., T], items: Iterable[Any]) -> list[T]:
        """The function of each item, in order."""
        return list(self._pool.map(function, items))

    def tally(self, job: Job, grid: Grid, most: int, needed: Callable[[Tally], float]) -> Tally:
        """Run blocks until there are ``most`` toys, or as many as ``needed`` asks for in view of the tally so far."""
        size, total = block_size(job.ensemble), None
        blocks = ((index, min(size, most - first)) for index, first in enumerate(range(0, most, size)))
        for block in self._in_order(lambda block: job.block(grid, *block), blocks):
            total = block if total is None else total.merge(block)
            goal = min(needed(total), most)
            self._bar.update(job.label, total.toys, goal)
            if total.toys >= goal:
                break
        assert total is not None
        return total

    def _in_order(self, function: Callable[..., T], items: Iterator[Any]) -> Iterator[T]:
        """Like ``map``, but only a few items ahead of the consumer, which may stop at any time."""
        pending: deque[Future[T]] = deque()
        try:
            while True:
                ahead = 2 * self.threads - 1 - len(pending)
                pending.extend(self._pool.submit(function, item) for item in itertools.islice(items, ahead))
                if not pending:
                    return
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()

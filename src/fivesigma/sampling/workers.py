"""Keeps workers busy with tasks, a few ahead of a consumer that may stop at any time."""

import ctypes
import functools
import os
import queue
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from threadpoolctl import ThreadpoolController

POLL_SECONDS = 0.2
RECOUNT_SECONDS = 1.0
"""Workers come and go, so they are counted this often."""
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def usable_cores() -> int:
    """The cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def one_blas_thread() -> Any:
    """Keep BLAS to one thread from now on, or until the end of the context that this returns."""
    return _libraries(len(sys.modules)).limit(limits=1, user_api="blas")


@functools.lru_cache(maxsize=1)
def _libraries(modules: int) -> ThreadpoolController:
    """Finding them takes longer than a small fit, and only an import can add one."""
    return ThreadpoolController()


@functools.cache
def keep_freed_memory() -> None:
    """Raise glibc's thresholds to the most that it would choose by itself.

    Otherwise, and always in a Dask worker, each block's arrays go back to the system and are faulted in again for the
    next, which costs a tenth to a third of the time.
    """
    if sys.platform == "linux" and "CS_GNU_LIBC_VERSION" in os.confstr_names:
        for option, size in ((M_MMAP_THRESHOLD, 32 << 20), (M_TRIM_THRESHOLD, 64 << 20)):
            ctypes.CDLL(None).mallopt(option, size)


class Workers(ABC):
    """Somewhere to run tasks."""

    tasks_per_slot = 2
    counted = 1
    """The slots when they were last counted."""

    @abstractmethod
    def slots(self) -> int:
        """How many tasks can run at once."""

    def task_seconds(self) -> float:
        """How long a task should last, to be worth its overhead."""
        return 0.0

    def pack(self, function: Callable[..., Any]) -> Any:
        """A function as ``submit`` takes it."""
        return function

    @abstractmethod
    def submit(self, packed: Any, item: Any, again: bool = False) -> Any:
        """The future of the function of an item."""

    def wants_again(self, future: Any) -> bool:
        """Whether a task that ended must be submitted again."""
        return False

    def result(self, future: Any) -> Any:
        return future.result()

    def each(
        self, function: Callable[[Any], Any], tasks: Iterator[tuple[Any, Any]], waiting: Callable[[], bool]
    ) -> Iterator[tuple[Any, Any]]:
        """For each key and item, the key and the function of the item, as they finish and while ``waiting`` is true.

        The tasks are taken as they are needed, so they may depend on the results so far.
        """
        packed, ended, recount = self.pack(function), queue.SimpleQueue[int](), 0.0
        pending: dict[int, tuple[Any, Any, Any]] = {}

        def start(key: Any, item: Any, again: bool = False) -> None:
            future = self.submit(packed, item, again)
            pending[ticket := id(future)] = future, key, item
            future.add_done_callback(lambda _: ended.put(ticket))

        try:
            while waiting():
                if time.monotonic() >= recount:
                    self.counted, recount = self.slots(), time.monotonic() + RECOUNT_SECONDS
                while len(pending) < max(self.tasks_per_slot * self.counted - 1, 1) and (task := next(tasks, None)):
                    start(*task)
                if not pending:
                    return
                try:
                    future, key, item = pending.pop(ended.get(timeout=POLL_SECONDS))
                except queue.Empty:
                    continue
                if self.wants_again(future):
                    start(key, item, again=True)
                elif waiting():  # a task that ended after the stop may have been cut short by it
                    yield key, self.result(future)
        finally:
            for future, _, _ in pending.values():
                self.abandon(future)

    def abandon(self, future: Any) -> None:
        future.cancel()


class Threads(Workers):
    """Threads of this process."""

    def __init__(self, count: int, initializer: Callable[[], Any]) -> None:
        self._count, self.pool = count, ThreadPoolExecutor(count, initializer=initializer)

    def slots(self) -> int:
        return self._count

    def submit(self, packed: Any, item: Any, again: bool = False) -> Any:
        return self.pool.submit(packed, item)

"""Runs the blocks of toys that a batch still lacks, on threads or on its cluster."""

import functools
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from typing import Any, Self, TypeVar

from ..errors import InputError
from .batch import CURRENT, Batch
from .blocks import Blocks, Span, run_blocks
from .distribution import Grid
from .encoding import encode
from .job import Job
from .progress import ProgressBar
from .tally import Tally
from .workers import Threads, Workers, keep_freed_memory, one_blas_thread, usable_cores

T = TypeVar("T")

THREAD_TASK_SECONDS = 0.03
"""Where the number of toys is fixed, quick blocks are grouped on threads too."""


class Runner:
    """A context in which work is spread over threads, with BLAS kept to one thread inside each."""

    def __init__(self, threads: int | None = None, progress: bool = False) -> None:
        self.threads = threads or usable_cores()
        self._bar = ProgressBar(progress)
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        keep_freed_memory()
        self.batch = CURRENT.get() or Batch()
        self._stack.enter_context(one_blas_thread())
        self._stack.callback(self._bar.close)
        self._local = Threads(self.threads, lambda: CURRENT.set(self.batch.for_task()))
        self._stack.callback(self._local.pool.shutdown, cancel_futures=True)
        self._workers: Workers = self.batch.workers or self._local
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def announce(self, activity: str) -> None:
        """Say what is being done, when its length is not known."""
        self._bar.update(activity)

    def map(self, function: Callable[..., T], items: Iterable[Any]) -> list[T]:
        """The function of each item, in order, on this process's threads."""
        return list(self._local.pool.map(function, items))

    def tally(
        self, job: Job, grid: Grid, most: int, needed: Callable[[Tally], float] | None = None, coarse: bool = False
    ) -> Tally:
        """Run blocks until there are ``most`` toys, or as many as ``needed`` asks for in view of the tally so far.

        Only a run without ``needed`` is split among shards.
        """
        run = Blocks.of(job, grid, coarse)
        self.batch.restore(run, job.ensemble.likelihood.scales, split=needed is None)
        if needed is None and run.toys > most:
            raise InputError(f"save: the file holds {run.toys:,} {job.label}; ask for as many or more")
        if max((first * run.size + tally.toys for (first, _), tally in run.spans.items()), default=0) < most:
            run.drop_short_block()
        count = -(-most // run.size)
        work = functools.partial(run_blocks, job, grid, most, needed is None)
        if needed is None:
            self._fixed(run, work, run.lacking(self.batch.wanted(count)))
        else:
            self._until(run, work, count, lambda tally: min(needed(tally), most))
        # A shard with no share of this run, or one that was stopped, still needs something to go on with.
        return run.total() if run.spans else job.block(grid, 0, min(run.size, most))

    def results(
        self,
        label: str,
        function: Callable[[Any], T],
        items: Sequence[Any],
        *,
        identity: str = "",
        load: Callable[[Any], Any] = lambda item: item,
        keep: Callable[[T], bool] = lambda _: True,
        split: bool = True,
        unit: str = "parts",
    ) -> dict[int, T]:
        """The function of each item, by its index: saved, ``split`` among shards and sent to the cluster.

        ``load`` turns an item into the function's argument. A saved result is used if it has the same label and
        ``identity``, and ``keep`` accepts it.
        """
        saved, names = self.batch.results(f"{label} {identity}".strip()), [json.dumps(encode(item)) for item in items]
        done = {k: saved[name] for k, name in enumerate(names) if name in saved}
        done = {k: result for k, result in done.items() if self.batch.inputs or keep(result)}
        wanted = self.batch.wanted(len(items)) if split else [range(len(items))]
        lacking = [k for stretch in wanted for k in stretch if k not in done]
        total = len(done) + len(lacking)
        for k, result in self._each(function, ((k, load(items[k])) for k in lacking)) if lacking else ():
            saved[names[k]] = done[k] = result
            self._advance(label, len(done), total, unit=unit)
        self.batch.cut_short |= len(done) < total
        return dict(sorted(done.items()))

    def _fixed(self, run: Blocks, work: Callable[[range], Any], lacking: list[range]) -> None:
        left, seconds = sum(map(len, lacking)), 0.0
        goal = run.toys + left * run.size

        def tasks() -> Iterator[tuple[range, range]]:
            for stretch in lacking:
                while stretch:
                    count = self._task_size(seconds, left, THREAD_TASK_SECONDS)
                    yield stretch[:count], stretch[:count]
                    stretch = stretch[count:]

        for indices, (spans, seconds) in self._each(work, tasks()) if left else ():  # noqa: B007
            for span, tally in spans.items():
                run.add(span, tally)
            left -= len(indices)
            self._advance(run.name[0], run.toys, goal)
        self.batch.cut_short |= left > 0

    def _until(self, run: Blocks, work: Callable[[range], Any], count: int, goal_of: Callable[[Tally], float]) -> None:
        """Add blocks strictly in order, so that the run ends at the same one wherever they were made."""
        goal, seconds = goal_of(run.total()) if run.spans else 1.0, 0.0
        if run.toys >= goal:
            return
        early: dict[Span, Tally] = {}
        following = next(iter(run.lacking([range(count)])), range(count, count)).start

        def tasks(first: int) -> Iterator[tuple[None, range]]:
            while first < count:
                size = self._task_size(seconds, goal / run.size - following)
                yield None, range(first, min(first + size, count))
                first += size

        with closing(self._each(work, tasks(following))) as finished:
            for _, (spans, seconds) in finished:  # noqa: B007
                early |= spans
                while tally := early.pop((following, 1), None):
                    run.add((following, 1), tally)
                    total, following = run.total(), following + 1
                    goal = goal_of(total)
                    self._advance(run.name[0], total.toys, goal)
                    if total.toys >= goal:
                        return
        self.batch.cut_short = True

    def _task_size(self, block_seconds: float, blocks_left: float, least_seconds: float = 0.0) -> int:
        """Enough blocks to be worth a task, but fewer toward the end, so that all workers finish together."""
        worthwhile = max(self._workers.task_seconds(), least_seconds) / block_seconds if block_seconds else 1
        return max(1, int(min(worthwhile, blocks_left / (6 * max(self._workers.counted, 1)))))

    def _each(self, function: Callable[[Any], Any], tasks: Iterator[tuple[Any, Any]]) -> Any:
        def waiting() -> bool:
            if not self._workers.counted:
                self.announce("waiting for the cluster's workers")
            return not self.batch.stop.is_set()

        return self._workers.each(function, tasks, waiting)

    def _advance(self, activity: str, done: int, total: float, unit: str = "toys") -> None:
        self.batch.advance()
        self._bar.update(activity, done, total, unit)

"""Where a calculation runs and is kept: its checkpoint, its shard, its cluster, and what Ctrl-C does to it."""

import functools
import inspect
import os
import re
import signal
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, TypeVar, overload

import numpy as np

from ..arrays import Floats
from ..errors import InputError, Interrupted
from ..result import Result
from .blocks import Blocks, share
from .checkpoint import Call, Checkpoint, Progress
from .encoding import describe
from .workers import Workers

F = TypeVar("F", bound=Callable[..., Any])

DEFAULT_SEED = 5
BATCH_OPTIONS = ("save", "shard", "cluster")
WITHOUT_EFFECT = ("threads", "progress")
TOYLESS = ("asymptotic", "bayes")
STAND_IN = (
    "A run has fewer parts than there are shards, and this shard got none of it. It shows the first part instead, "
    "which merge counts only once. Use fewer shards."
)


class Batch:
    """What all the samplers of one calculation share.

    ``shares`` are the shards, out of ``shards``, whose blocks this process must see done. In a merge, ``inputs`` are
    their files' contents. Once ``stop`` is set, every run makes do with the toys that it has.
    """

    def __init__(self, shares: Sequence[int] = (1,), shards: int = 1, inputs: Sequence[Progress] = ()) -> None:
        self.shares, self.shards, self.inputs = shares, shards, inputs
        self.checkpoint: Checkpoint | None = None
        self.workers: Workers | None = None
        self.stop = threading.Event()
        self.used = self.advanced = self.cut_short = self.idle = False
        self._claimed: set[Blocks] = set()

    @property
    def has_files(self) -> bool:
        return bool(self.checkpoint or self.inputs)

    def for_task(self) -> "Batch":
        """The batch of a calculation within one task: it stops with this one, and is neither saved nor split."""
        inner = Batch()
        inner.stop = self.stop
        return inner

    def wanted(self, count: int) -> list[range]:
        """This process's stretches of ``count`` blocks. If there are more shards than blocks, it may be ``idle``."""
        stretches = [share(count, index, self.shards) for index in self.shares]
        self.idle |= not any(stretches)
        return stretches

    def restore(self, run: Blocks, scales: Floats, split: bool) -> None:
        """Fill a run with the blocks that files hold, and keep it. Every shard repeats a run that is not ``split``."""
        self.used = True
        for progress in self.inputs:
            if (saved := self._claim(progress, run, scales)) and (split or not run.spans):
                run.take(saved)
        if self.checkpoint:
            runs = self.checkpoint.progress.runs
            self._claimed.add(run)
            if saved := self._claim(self.checkpoint.progress, run, scales):
                runs[runs.index(saved)] = run
                if saved.starts >= run.starts:  # a finer precision may ask for more careful fits
                    run.take(saved)
            else:
                runs.append(run)

    def results(self, label: str) -> dict[str, Any]:
        """The results of a map that files hold, by item. The checkpoint keeps what is added."""
        self.used = True
        if self.checkpoint:
            return self.checkpoint.progress.maps.setdefault(label, {})
        return {item: result for progress in self.inputs for item, result in progress.maps.get(label, {}).items()}

    def advance(self) -> None:
        """Note that a task is done."""
        self.advanced = True
        if self.checkpoint:
            self.checkpoint.write_if_due()

    def run(self, calculation: Callable[[], Result], cluster: Any = None) -> Result:
        """The result of a calculation within this batch."""
        with ExitStack() as stack:
            if cluster is not None:
                from .cluster import connect

                self.workers = connect(cluster, stack)
            stack.callback(CURRENT.reset, CURRENT.set(self))
            interrupted = stack.enter_context(_gentle_interrupt(self.stop))
            try:
                result = calculation()
            except BaseException as error:
                if self.checkpoint and self.advanced and not isinstance(error, InputError):
                    self.checkpoint.write()
                raise
            if self.checkpoint:
                self.checkpoint.progress.finished = not self.cut_short
                self.checkpoint.write()
        if interrupted.is_set():
            resume = f" The same command resumes from {self.checkpoint.path}." if self.checkpoint else ""
            remark = f"Interrupted: this is the estimate so far.{resume}"
            raise Interrupted(with_notes(result, remark) if self.cut_short else result)
        return result

    def _claim(self, progress: Progress, run: Blocks, scales: Floats) -> Blocks | None:
        for saved in progress.runs:
            if saved not in self._claimed and saved.is_run_of(run, scales):
                self._claimed.add(saved)
                return saved
        return None


CURRENT: ContextVar[Batch | None] = ContextVar("batch", default=None)


@overload
def batchable(function: F, /) -> F: ...
@overload
def batchable(*, toyless: Collection[str] = ..., shards_need_toys: bool = ...) -> Callable[[F], F]: ...
def batchable(function: Any = None, /, *, toyless: Collection[str] = TOYLESS, shards_need_toys: bool = True) -> Any:
    """Gives a function that draws toys the keywords ``save``, ``shard`` and ``cluster``, and an answer to Ctrl-C.

    They are refused for the ``toyless`` methods. A call within another such call is a part of that one.
    """
    if function is None:
        return functools.partial(batchable, toyless=toyless, shards_need_toys=shards_need_toys)
    signature = inspect.signature(function)

    @functools.wraps(function)
    def wrapper(*positional: Any, **keywords: Any) -> Any:
        given = {name: value for name in BATCH_OPTIONS if (value := keywords.pop(name, None)) is not None}
        arguments = _by_name(signature, positional, keywords)
        if (method := arguments.get("method")) in toyless:
            for name in given:
                raise InputError(f"{name}: the {method} method has no runs of toys to save or share out")
            return function(*positional, **keywords)
        if CURRENT.get() and not given:
            return function(*positional, **keywords)
        if arguments.get("rng") is not None:
            arguments["rng"] = seed_from(arguments["rng"])
        shard = _shard(given["shard"]) if "shard" in given else None
        if shard and "save" not in given:
            raise InputError("shard: give --save FILE too, a file of its own for each shard, for merge to join")
        if shard and shards_need_toys and not arguments.get("toys"):
            raise InputError("shard: give --toys too, since no shard can know when a precision is reached")
        batch = Batch(shard[:1], shard[1]) if shard else Batch()
        if "save" in given:
            batch.checkpoint = Checkpoint(given["save"], _call(function, arguments, shard))
        result = batch.run(functools.partial(function, **arguments), given.get("cluster"))
        if given and not batch.used:
            return with_notes(result, "This answer needed no run of toys, so there was nothing to save or share out.")
        if shard and shard[1] > 1:
            remark = f"This is shard {shard[0]} of {shard[1]} alone; merge joins the shards' files."
            doubt = [f"On its own it is not to be trusted: {result.untrusted}."] if result.untrusted else []
            return replace(with_notes(result, remark, *[STAND_IN] * batch.idle, *doubt), untrusted=None)
        return result

    wrapper.is_batchable = True  # type: ignore[attr-defined]
    return wrapper


def with_notes(result: Result, *notes: str) -> Result:
    """The result with these notes before its own."""
    return replace(result, notes=(*notes, *result.notes))


def seed_from(rng: int | np.random.Generator | None) -> int:
    """The seed that an ``rng`` keyword stands for."""
    if rng is None:
        return DEFAULT_SEED
    if not isinstance(rng, int | np.integer):
        return int(np.random.default_rng(rng).integers(2**53))
    if rng < 0:
        raise InputError(f"seed: expected a whole number of at least 0, not {rng}")
    return int(rng)


def _by_name(signature: inspect.Signature, positional: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
    bound = signature.bind(*positional, **keywords)
    bound.apply_defaults()
    named = {
        name: value
        for name, value in bound.arguments.items()
        if signature.parameters[name].kind != inspect.Parameter.VAR_KEYWORD
    }
    return named | keywords


def _call(function: Callable[..., Any], arguments: dict[str, Any], shard: tuple[int, int] | None) -> Call:
    kept = {name: value for name, value in arguments.items() if name not in WITHOUT_EFFECT}
    named = kept | {"seed": seed_from(kept.get("rng")), "rng": None, "sampling": kept.get("sampling", "adaptive")}
    settings: dict[str, str] = {}
    for name, value in named.items():
        try:
            settings |= {} if value is None or value is False else {name: describe(value)}
        except TypeError:
            raise InputError(f"save: {name} is a {type(value).__name__}, which a checkpoint cannot hold") from None
    return Call(f"{function.__module__}:{function.__name__}", kept, settings, shard)


def _shard(given: Any) -> tuple[int, int]:
    text = "/".join(map(str, given)) if isinstance(given, tuple | list) else str(given)
    match = re.fullmatch(r"\s*([0-9]{1,6})\s*/\s*([0-9]{1,6})\s*", text)
    if not (match and 1 <= int(match[1]) <= int(match[2])):
        raise InputError(f"shard: expected I/K with I from 1 to K and K under a million, such as 1/3, not {text}")
    return int(match[1]), int(match[2])


@contextmanager
def _gentle_interrupt(stop: threading.Event) -> Iterator[threading.Event]:
    """Let the first Ctrl-C only set ``stop`` and the event that this gives. A handler of the program's own is left."""
    interrupted, default = threading.Event(), signal.default_int_handler
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGINT) is not default:
        yield interrupted
        return

    def handle(*_: Any) -> None:
        signal.signal(signal.SIGINT, default)
        interrupted.set()
        stop.set()
        os.write(2, b"\nfivesigma: finishing with the toys so far; Ctrl-C again to give up.\n")

    signal.signal(signal.SIGINT, handle)
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, default)

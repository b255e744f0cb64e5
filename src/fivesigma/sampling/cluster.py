"""Runs tasks on a Dask cluster or any executor. A function travels as parcels, which each worker unpacks once."""

import asyncio
import hashlib
import io
import operator
import pickle
import pkgutil
import threading
import uuid
import zlib
from collections import Counter
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, CancelledError, Executor, ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

from ..engine import Likelihood
from ..errors import InputError, UntrustedResultError
from ..version import __version__
from .workers import Workers, keep_freed_memory, one_blas_thread, usable_cores

CONNECT_SECONDS = 4
TASK_SECONDS = 0.5
"""Blocks are grouped into tasks this long, beside which a scheduler's millisecond or two does not count."""
MOST_TASKS_A_SECOND = 500
"""One scheduler and one client cannot handle many more, so on a large cluster tasks are longer."""
KEPT_PARCELS = 8

_unpacked: dict[str, Any] = {}
_unpacking = threading.Lock()


class ParcelMissingError(Exception):
    """A worker was sent only the name of a parcel that it has not seen."""


def connect(cluster: Any, stack: ExitStack) -> Workers:
    """The workers of a Dask scheduler's address, a Dask client or an executor. The stack closes what this opens."""
    if isinstance(cluster, Executor):
        return ExecutorWorkers(cluster)
    try:
        import distributed
    except ImportError:
        raise InputError("cluster: Dask is not installed; run: pip install 'fivesigma[dask]'") from None
    if isinstance(cluster, distributed.Client):
        return DaskWorkers(cluster)
    if not (isinstance(cluster, str) and cluster.strip()):
        raise InputError(f"cluster: expected a scheduler's address, a Dask client or an executor, not {cluster!r}")
    try:
        with ThreadPoolExecutor(1) as thread:  # a notebook's own thread already has an event loop
            thread.submit(asyncio.run, _greet(cluster.strip())).result()
        client = distributed.Client(cluster.strip(), timeout=CONNECT_SECONDS, set_as_default=False)
    except OSError:
        raise InputError(f"cluster: no Dask scheduler answered at {cluster} within {CONNECT_SECONDS} s") from None
    except (ValueError, TypeError) as error:
        raise InputError(f"cluster: cannot connect to {cluster} (give tcp://HOST:PORT): {error}") from None
    return DaskWorkers(stack.enter_context(client))


async def _greet(address: str) -> None:
    """Dask's client would wait for ever on a port that is open but silent."""
    import distributed

    security = distributed.Security().get_connection_args("client")
    async with asyncio.timeout(CONNECT_SECONDS), distributed.rpc(address, connection_args=security) as server:
        if (kind := (await server.identity())["type"]) != "Scheduler":
            raise ValueError(f"it is a Dask {kind.lower()}, not a scheduler")


class RemoteWorkers(Workers):
    """Workers in other processes. Each compiled model is a parcel of its own, shared by all runs of a calculation."""

    tasks_per_slot = 3

    def __init__(self) -> None:
        self._models: dict[Likelihood, tuple[str, Any]] = {}

    def task_seconds(self) -> float:
        return max(TASK_SECONDS, self.counted / MOST_TASKS_A_SECOND)

    def pack(self, function: Callable[..., Any]) -> dict[str, Any]:
        """The parcels of a function by name: its models first, and itself last."""
        parcels: dict[str, Any] = {}

        def set_apart(value: Any) -> str | None:
            if not isinstance(value, Likelihood):
                return None
            if value not in self._models:
                self._models[value] = self._parcel(value, lambda _: None)
            name, parcels[name] = self._models[value]
            return name

        name, parcels[name] = self._parcel(function, set_apart)
        return parcels

    def post(self, content: bytes) -> Any:
        """What tasks carry in the place of a parcel's content."""
        return content

    def _parcel(self, value: Any, set_apart: Callable[[Any], str | None]) -> tuple[str, Any]:
        class Packer(pickle.Pickler):
            def persistent_id(self, value: Any) -> str | None:
                return set_apart(value)

        buffer = io.BytesIO()
        try:
            Packer(buffer, 4).dump(value)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise InputError(f"cluster: this calculation cannot be sent to other processes: {error}") from None
        return hashlib.sha256(buffer.getvalue()).hexdigest(), self.post(zlib.compress(buffer.getvalue(), 1))


class ExecutorWorkers(RemoteWorkers):
    """An executor cannot address its workers. So a model goes with the first task for each, and then on demand."""

    def __init__(self, executor: Executor) -> None:
        super().__init__()
        self._executor = executor
        self._sent: Counter[str] = Counter()

    def slots(self) -> int:
        return getattr(self._executor, "_max_workers", None) or usable_cores()

    def submit(self, packed: dict[str, Any], item: Any, again: bool = False) -> Any:
        parcels = dict(packed)
        for name in list(packed)[:-1]:
            self._sent[name] += 1
            parcels[name] = packed[name] if again or self._sent[name] <= self.slots() else None
        try:
            return self._executor.submit(run_task, __version__, list(parcels), item, *parcels.values())
        except RuntimeError as error:
            raise UntrustedResultError(f"the executor takes no more tasks: {error}") from None

    def wants_again(self, future: Any) -> bool:
        return not future.cancelled() and isinstance(future.exception(), ParcelMissingError)

    def result(self, future: Any) -> Any:
        try:
            return future.result()
        except (BrokenExecutor, CancelledError) as error:
            raise UntrustedResultError(f"the executor broke down: {error or 'a task was cancelled'}") from None


class DaskWorkers(RemoteWorkers):
    """Parcels are results of tasks, so Dask sends them once to each worker, and makes them again if workers die."""

    def __init__(self, client: Any) -> None:
        super().__init__()
        self._client = client
        # Tasks hold only text and bytes: the scheduler needs no fivesigma, and a worker that lacks it says so.
        self._task = client.submit(pkgutil.resolve_name, f"{__name__}:run_pickled", pure=False)

    def slots(self) -> int:
        try:
            return sum(self._client.nthreads().values())
        except (OSError, RuntimeError, AttributeError, CancelledError):
            raise UntrustedResultError("the connection to the Dask scheduler was lost") from None

    def post(self, content: bytes) -> Any:
        return self._client.submit(bytes, content, key=f"parcel-{uuid.uuid4().hex}")

    def submit(self, packed: dict[str, Any], item: Any, again: bool = False) -> Any:
        arguments = __version__, " ".join(packed), pickle.dumps(item, 4), *packed.values()
        return self._client.submit(operator.call, self._task, *arguments, key=f"toys-{uuid.uuid4().hex}")

    def abandon(self, future: Any) -> None:
        future.release()

    def result(self, future: Any) -> Any:
        from distributed import KilledWorker

        try:
            return future.result()
        except ImportError as error:
            raise InputError(f"cluster: every worker needs fivesigma {__version__} installed: {error}") from None
        except KilledWorker:
            raise UntrustedResultError("one task lost several Dask workers in a row; check their memory") from None
        except (OSError, CancelledError):
            raise UntrustedResultError("the connection to the Dask scheduler was lost") from None


def run_pickled(version: str, names: str, item: bytes, *contents: bytes) -> Any:
    """``run_task`` for arguments that are plain text and bytes."""
    return run_task(version, names.split(), pickle.loads(item), *contents)


def run_task(version: str, names: list[str], item: Any, *contents: bytes | None) -> Any:
    """On a worker: the function in the last parcel, of an item."""
    if version != __version__:
        raise InputError(f"cluster: a worker has fivesigma {__version__}, not {version}, so its toys may differ")

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, name: str) -> Any:
            return _unpacked[name]

    keep_freed_memory()
    with _unpacking:
        for name, content in zip(names, contents, strict=True):
            if name not in _unpacked:
                if content is None:
                    raise ParcelMissingError(name)
                _unpacked[name] = Unpacker(io.BytesIO(zlib.decompress(content))).load()
                one_blas_thread()  # as in the calling process, or sums would round otherwise
            _unpacked[name] = _unpacked.pop(name)
        for name in list(_unpacked)[: -max(KEPT_PARCELS, len(names))]:
            del _unpacked[name]
        function = _unpacked[names[-1]]
    return function(item)

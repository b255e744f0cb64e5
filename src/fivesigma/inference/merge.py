"""Joins the files of shards into the answer that one run would have given."""

import functools
import os
from collections.abc import Sequence
from typing import Any

from ..errors import InputError
from ..io.text import PathLike
from ..model.names import listing
from ..result import Result
from ..sampling.batch import Batch, with_notes
from ..sampling.checkpoint import Call, Progress, read_checkpoint
from ..sampling.encoding import find
from ..version import __version__


def merge(
    files: Sequence[PathLike] | PathLike, *, threads: int | None = None, cluster: Any = None, progress: bool = False
) -> Result:
    """The result of the command that saved these files, from all their toys. It needs no other file.

    Missing and unfinished shards are named in the notes. If the merged toys call for a run that a shard did not
    foresee, it is drawn here, on ``threads`` or the ``cluster``.
    """
    call, shards = _read([files] if isinstance(files, str | os.PathLike) else list(files))
    count = call.shard[1] if call.shard else 1
    finished = [index for index, saved in shards.items() if saved.finished]
    batch = Batch(finished, count, list(shards.values()))
    if not finished:
        batch.stop.set()
    function = functools.partial(find(call.function), **call.arguments, threads=threads, progress=progress)
    result = batch.run(function, cluster)
    if batch.advanced and call.release != __version__:
        raise InputError(f"merge: these files lack toys, which only their release can draw: fivesigma {call.release}")
    if count == 1 and not finished:
        return with_notes(result, "Unfinished: this is the estimate from the work saved so far.")
    lacking = {
        "Missing": [index for index in range(1, count + 1) if index not in shards],
        "Unfinished": [index for index in shards if index not in finished],
    }
    notes = [
        f"{state} shards, of {count}: {listing(map(str, indices), 50)}. The answer rests on the work that was done."
        for state, indices in lacking.items()
        if indices
    ]
    if batch.advanced:
        notes.append("The merged toys called for runs that not every shard had made, so merge drew those itself.")
    return with_notes(result, *notes)


def _read(paths: list[PathLike]) -> tuple[Call, dict[int, Progress]]:
    """The call that all files share, and each shard's progress."""
    if not paths:
        raise InputError("merge: give the files that the shards saved")
    first, shards, names = None, dict[int, Progress](), dict[int, PathLike]()
    for path in paths:
        call, progress = read_checkpoint(path)
        first = first or call
        (index, count), (_, first_count) = call.shard or (1, 1), first.shard or (1, 1)
        if difference := call.difference(first):
            raise InputError(f"{path}: does not belong with {paths[0]}: it was saved with {difference}")
        if count != first_count:
            raise InputError(f"{path}: is one of {count} shards, but {paths[0]} is one of {first_count}")
        if index in shards:
            raise InputError(f"{path}: holds shard {index}/{count}, as {names[index]} does; its toys would count twice")
        shards[index], names[index] = progress, path
    assert first
    try:
        find(first.function).is_batchable  # noqa: B018
    except (ValueError, AttributeError, ImportError):
        raise InputError(f"{paths[0]}: names the unknown command {first.function}") from None
    return first, dict(sorted(shards.items()))

"""The file behind ``--save``: three gzipped lines, with the call and its progress as JSON, and their checksum."""

import gzip
import hashlib
import json
import re
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..io.text import PathLike, read_text
from ..io.writing import write_file
from ..version import __version__
from .blocks import Blocks
from .encoding import decode, encode

FORMAT, VERSION = "fivesigma checkpoint", 1
"""The version rises when a release can no longer give the result of an earlier one's file from its tallies."""
SECONDS_BETWEEN_WRITES = 2.0
WRITING_SHARE = 0.02
"""On a slow disk, writes are spaced so that they take no more than this share of the time."""
EFFORT = ("toys", "precision")
"""The settings in which a top-up may differ."""
PLACEMENT = ("save", "shard", "cluster", "threads", "progress")
"""The arguments that say where a call runs and writes. Only the user gives these, never a file."""


@dataclass(frozen=True)
class Call:
    """A calculation: its function, the arguments that repeat it, and the settings that its answer depends on.

    Two releases may draw different toys, so a call by another ``release`` is another call.
    """

    function: str
    arguments: dict[str, Any]
    settings: dict[str, str]
    shard: tuple[int, int] | None = None
    release: str = __version__

    @property
    def command(self) -> str:
        return self.function.rpartition(":")[2].lstrip("_")

    def difference(self, other: "Call", but: tuple[str, ...] = ()) -> str | None:
        """The first way in which this call is not the other, in words."""
        if self.function != other.function:
            return f"the command {self.command}, not {other.command}"
        for name in {**self.settings, **other.settings}:
            mine, theirs = (call.settings.get(name, "unset") for call in (self, other))
            if mine != theirs and name not in but:
                return f"another {name}: {mine}, not {theirs}"
        if self.release != other.release and "release" not in but:
            return f"fivesigma {self.release}, whose toys may differ from those of {other.release}"
        return None


@dataclass
class Progress:
    """The blocks of each run, and the results of each map by their item."""

    runs: list[Blocks] = field(default_factory=list)
    maps: dict[str, dict[str, Any]] = field(default_factory=dict)
    finished: bool = False


def read_checkpoint(path: PathLike) -> tuple[Call, Progress]:
    """What a file holds, whichever release wrote it in this format."""
    text = read_text(path)
    if not (start := re.match(rf'{{"format": "{FORMAT}", "version": (\d{{1,9}}),', text)):
        raise InputError(f"{path}: is not a file that --save wrote")
    if int(start[1]) != VERSION:
        raise InputError(f"{path}: is in format {start[1]}, but fivesigma {__version__} reads format {VERSION}")
    lines = text.split("\n", 3)
    if len(lines) < 4:
        raise InputError(f"{path}: the checkpoint is cut short")
    if lines[2:] != [_checksum(*lines[:2]), ""]:
        raise InputError(f"{path}: the checkpoint is damaged: it has changed since it was saved")
    try:
        call, progress = decode(json.loads(lines[0])["call"]), decode(json.loads(lines[1]))
        if not (isinstance(call, Call) and isinstance(progress, Progress)):
            raise ValueError("it lacks the call or its progress")
        for name in call.arguments.keys() & PLACEMENT:
            raise ValueError(f"it sets {name}")
    except (ValueError, TypeError, LookupError, AttributeError, ImportError, RecursionError) as error:
        raise InputError(f"{path}: the checkpoint is damaged: {error}") from None
    return call, progress


class Checkpoint:
    """The file of one call. An existing one is resumed if it is from the same call, and otherwise refused.

    The finished file of another release gives its result, but gets no new toys and stays as it is.
    """

    def __init__(self, path: PathLike, call: Call) -> None:
        self.path = Path(path)
        try:
            head = json.dumps({"format": FORMAT, "version": VERSION, "call": encode(call)})
        except TypeError as error:
            raise InputError(f"{path}: the arguments go into the checkpoint, but {error}") from None
        self._head, self._packed_head, self._due = head, _packed(head), 0.0
        self._other_release: str | None = None
        if self.path.is_file() and self.path.stat().st_size:
            saved, self.progress = read_checkpoint(path)
            self._refuse_other(saved, call)
            self._other_release = saved.difference(call, but=EFFORT)
            if not self.progress.finished:
                self._refuse(self._other_release)
            self.progress.finished = False
        else:
            self.progress = Progress()
            self.write()

    def write_if_due(self) -> None:
        """Called whenever there are new toys."""
        self._refuse(self._other_release)
        if time.monotonic() >= self._due:
            self.write()

    def write(self) -> None:
        """Replace the file in one step, so that a kill or a full disk leaves the last one whole."""
        if self._other_release:
            return
        start, progress = time.monotonic(), json.dumps(encode(self.progress))
        try:
            content = self._packed_head + _packed(progress) + _packed(_checksum(self._head, progress))
            write_file(self.path, content, force=True)
        except InputError as error:
            kept = "; the last checkpoint is intact, and the same command resumes from it"
            raise InputError(f"{error}{kept if self.path.is_file() and self.path.stat().st_size else ''}") from None
        self._due = start + max(SECONDS_BETWEEN_WRITES, (time.monotonic() - start) / WRITING_SHARE)

    def _refuse_other(self, saved: Call, call: Call) -> None:
        difference = saved.difference(call, but=("release",) if call.shard else ("release", *EFFORT))
        if saved.shard != call.shard:
            shards = ("/".join(map(str, one.shard or ["unset"])) for one in (saved, call))
            difference = difference or "another shard: {}, not {}".format(*shards)
        self._refuse(difference)
        if (before := saved.arguments.get("toys") or 0) > (call.arguments.get("toys") or before):
            raise InputError(f"{self.path}: was saved with {int(before):,} toys; ask for as many or more")

    def _refuse(self, difference: str | None) -> None:
        if difference:
            raise InputError(f"{self.path}: was saved with {difference}. It is untouched; choose another file")


def _checksum(head: str, progress: str) -> str:
    return hashlib.sha256((head + progress).encode()).hexdigest()


def _packed(line: str) -> bytes:
    """A gzip member. Members can be joined, so the call with its model is compressed only once."""
    return gzip.compress(line.encode() + b"\n", compresslevel=1, mtime=0)

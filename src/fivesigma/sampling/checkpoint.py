"""The file behind ``--save``: two lines of gzipped JSON, one for the call and one for its progress."""

import gzip
import json
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..io.text import PathLike, parse_json, read_text
from ..io.writing import write_file
from ..version import __version__
from .blocks import Blocks
from .encoding import decode, encode

FORMAT, VERSION = "fivesigma checkpoint", 1
SECONDS_BETWEEN_WRITES = 2.0
WRITING_SHARE = 0.02
"""On a slow disk, writes are spaced so that they take no more than this share of the time."""
EFFORT = ("toys", "precision")
"""The settings in which a top-up may differ."""


@dataclass(frozen=True)
class Call:
    """A calculation: its function, the arguments that repeat it, and the settings that its answer depends on."""

    function: str
    arguments: dict[str, Any]
    settings: dict[str, str]
    shard: tuple[int, int] | None = None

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
        return None


@dataclass
class Progress:
    """The blocks of each run, and the results of each map by their item."""

    runs: list[Blocks] = field(default_factory=list)
    maps: dict[str, dict[str, Any]] = field(default_factory=dict)
    finished: bool = False


def read_checkpoint(path: PathLike) -> tuple[Call, Progress]:
    """What a file holds."""
    first, _, second = read_text(path).partition("\n")
    if not first.startswith(json.dumps({"format": FORMAT})[:-1]):
        raise InputError(f"{path}: is not a file that --save wrote")
    head = parse_json(first, path)
    if (head.get("version"), head.get("fivesigma")) != (VERSION, __version__):
        raise InputError(
            f"{path}: was written by fivesigma {head.get('fivesigma')} in format {head.get('version')}; this is "
            f"{__version__} with format {VERSION}, whose toys may differ"
        )
    if not second.endswith("\n"):
        raise InputError(f"{path}: the checkpoint is cut short")
    try:
        call, progress = decode(head["call"]), decode(json.loads(second))
        if not (isinstance(call, Call) and isinstance(progress, Progress)):
            raise ValueError("it lacks the call or its progress")
    except (ValueError, TypeError, LookupError, AttributeError, ImportError, RecursionError) as error:
        raise InputError(f"{path}: the checkpoint is damaged: {error}") from None
    return call, progress


class Checkpoint:
    """The file of one call. An existing one is resumed if it is from the same call, and otherwise refused."""

    def __init__(self, path: PathLike, call: Call) -> None:
        self.path = Path(path)
        try:
            head = {"format": FORMAT, "version": VERSION, "fivesigma": __version__, "call": encode(call)}
        except TypeError as error:
            raise InputError(f"{path}: the arguments go into the checkpoint, but {error}") from None
        self._head, self._due = _line(head), 0.0
        if self.path.is_file() and self.path.stat().st_size:
            saved, self.progress = read_checkpoint(path)
            self._refuse_other(saved, call)
            self.progress.finished = False
        else:
            self.progress = Progress()
            self.write()

    def write_if_due(self) -> None:
        if time.monotonic() >= self._due:
            self.write()

    def write(self) -> None:
        """Replace the file in one step, so that a kill or a full disk leaves the last one whole."""
        start = time.monotonic()
        try:
            write_file(self.path, self._head + _line(encode(self.progress)), force=True)
        except InputError as error:
            kept = "; the last checkpoint is intact, and the same command resumes from it"
            raise InputError(f"{error}{kept if self.path.is_file() and self.path.stat().st_size else ''}") from None
        self._due = start + max(SECONDS_BETWEEN_WRITES, (time.monotonic() - start) / WRITING_SHARE)

    def _refuse_other(self, saved: Call, call: Call) -> None:
        difference = saved.difference(call, but=() if call.shard else EFFORT)
        if saved.shard != call.shard:
            shards = ("/".join(map(str, one.shard or ["unset"])) for one in (saved, call))
            difference = difference or "another shard: {}, not {}".format(*shards)
        if difference:
            raise InputError(f"{self.path}: was saved with {difference}. It is untouched; choose another file")
        if (before := saved.arguments.get("toys") or 0) > (call.arguments.get("toys") or before):
            raise InputError(f"{self.path}: was saved with {int(before):,} toys; ask for as many or more")


def _line(value: Any) -> bytes:
    """A gzip member. Members can be joined, so the call with its model is compressed only once."""
    return gzip.compress(json.dumps(value).encode() + b"\n", compresslevel=1, mtime=0)

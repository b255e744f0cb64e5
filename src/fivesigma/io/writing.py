"""Writes a model in a format chosen by the file's name."""

import gzip
import json
import os
import shutil
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ..errors import InputError
from ..model import Model
from ..model.names import counted
from ..result import Result, Summary
from .text import PathLike, suffix_of

Format = Literal["model", "histfactory"]


@dataclass(frozen=True, kw_only=True)
class Written(Result):
    """A file that was written, and the size of its model."""

    path: str
    format: Format
    channels: int
    parameters: int

    def summary(self) -> Summary:
        kind = "a model file" if self.format == "model" else "HistFactory JSON"
        size = f"{counted(self.channels, 'channel')} and {counted(self.parameters, 'parameter')}"
        return Summary(f"Wrote {self.path}: {kind} with {size}")


def convert(model: Model, output: PathLike, *, format: Format | None = None, force: bool = False) -> Written:
    """Write a model file (``.yaml``) or HistFactory JSON (``.json``), gzipped if the name ends in ``.gz``.

    ``format="model"`` makes a ``.json`` a model file. What HistFactory cannot express raises ``InputError``, and so
    does a file that exists with other content, unless ``force`` is set.
    """
    path, suffix = Path(output), suffix_of(output)
    if format not in (None, "model", "histfactory"):
        raise InputError(f"{output}: the format is 'model' or 'histfactory', not '{format}'")
    if suffix not in ((".json",) if format == "histfactory" else (".json", ".yaml", ".yml")):
        raise InputError(f"{output}: the name must end in .yaml for a model file, or in .json for HistFactory JSON")
    format = format or ("histfactory" if suffix == ".json" else "model")
    notes: list[str] = []
    if format == "histfactory":
        from .histfactory.writer import workspace_document

        document, notes = workspace_document(model)
    else:
        from .model_file.writer import model_document

        document = model_document(model)
    if suffix == ".json":
        content = (json.dumps(document, indent=1, ensure_ascii=False, allow_nan=False) + "\n").encode()
    else:
        from .yaml_text import format_yaml

        content = format_yaml(document).encode()
    write_file(path, gzip.compress(content, mtime=0) if path.suffix.lower() == ".gz" else content, force=force)
    return Written(
        method="convert",
        path=str(path),
        format=format,
        notes=(*model.notes, *notes),
        channels=len(model.channels),
        parameters=len(model.parameters),
    )


def write_file(path: Path, content: bytes, *, force: bool) -> None:
    """Write all of the content or nothing. Other content under that name is replaced only by ``force``."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        if target.exists() and not target.is_file():
            raise InputError(f"{path}: is not a regular file")
        if target.exists() and not force and target.stat().st_size and target.read_bytes() != content:
            raise InputError(f"{path}: exists already; choose another name, or replace it with --force")
        try:
            with draft.open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None

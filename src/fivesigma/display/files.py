"""Where figures, tables and pages are written."""

import os
from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError

FIGURES = (".png", ".pdf", ".svg")


def check_destination(path: str | os.PathLike[str], suffixes: Sequence[str]) -> str:
    """The lower-case ending of a file that is yet to be made, if it is one of these and the folder exists."""
    path = Path(path)
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path}: the name must end in {' or '.join(suffixes)}")
    if not path.parent.is_dir():
        raise InputError(f"{path}: cannot be written: there is no folder {path.parent}")
    return path.suffix.lower()


def check_export(path: str | os.PathLike[str]) -> str:
    """The same for a table. A file that is no exported table may well be a model or a spectrum, and stays."""
    suffix = check_destination(path, (".csv", ".yaml", ".yml"))
    if os.path.isfile(path) and os.access(path, os.R_OK):
        with open(path, "rb") as file:
            first = file.readline(100_000).strip()
        if first and not (b"method" in first.split(b",") if suffix == ".csv" else first == b"independent_variables:"):
            raise InputError(f"{path}: exists already and is no exported table; choose another name")
    return suffix

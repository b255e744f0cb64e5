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
    """The same for a table. A YAML file that is no HEPData table may well be a model, and is not replaced."""
    suffix = check_destination(path, (".csv", ".yaml", ".yml"))
    if suffix != ".csv" and os.path.isfile(path) and os.access(path, os.R_OK):
        with open(path, "rb") as file:
            if not b"independent_variables".startswith(file.read(21)):
                raise InputError(f"{path}: exists already and is no exported table; choose another name")
    return suffix

"""Model files with made-up numbers, which commands take as ``example:NAME``."""

from pathlib import Path

from ..errors import InputError
from ..model.names import suggestion


def example_path(name: str) -> Path:
    """The file of the example."""
    paths = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}
    if name.lower() not in paths:
        raise InputError(f"there is no example '{name}'{suggestion(name, paths)}")
    return paths[name.lower()]

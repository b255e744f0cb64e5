"""Recognises a model's format, and hands it to the one reader that it needs."""

import os
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from ..errors import InputError
from ..model import Model
from .text import PathLike, parse_json, read_json, read_text, suffix_of

if TYPE_CHECKING:
    from .histfactory.patchsets import NamedPatch
    from .histfactory.reader import SampleCache

Document: TypeAlias = PathLike | dict[str, Any]

_OPTIONS = {
    "HistFactory JSON": ("patch", "patchset", "point", "measurement"),
    "HistFactory XML": ("measurement",),
    "HS3 JSON": ("patch", "measurement"),
    "a datacard": ("mass",),
    "a model file": ("patch",),
}


def named_json(given: Any, label: str) -> tuple[Any, str]:
    """The JSON value of a file, or the value itself, and what to call it in messages."""
    return (read_json(given), os.fspath(given)) if isinstance(given, str | os.PathLike) else (given, label)


@dataclass(frozen=True)
class OpenedFile:
    """A model's file with its format known, and parsed if it is JSON or YAML."""

    source: str
    format: str
    document: Any = None
    text: str = ""
    path: Path = Path("model")

    @classmethod
    def open(cls, given: Document) -> "OpenedFile":
        if isinstance(given, dict):
            return cls("model", _format_of(given, "model"), given)
        if not isinstance(given, str | os.PathLike):
            raise InputError(f"a model is loaded from a path or a dict, not from a {type(given).__name__}")
        source = os.fspath(given)
        path = Path(source)
        if source.lower().startswith("example:"):
            from ..examples import example_path

            path = example_path(source.partition(":")[2])
        text = read_text(path)
        suffix = suffix_of(path)
        start = re.search(r"\S", text)
        if not start:
            raise InputError(f"{source}: the file is empty")
        if start[0] == "<" and suffix not in (".yaml", ".yml"):
            return cls(source, "HistFactory XML")
        if suffix == ".json" or (re.match(r'\s*(\{\s*["}]|\[\s*[\]{])', text) and suffix not in (".yaml", ".yml")):
            document = parse_json(text, source)
            if _format_of(document, source) == "a model file":
                document = parse_json(text, source, _without_repeats)
        elif suffix in (".yaml", ".yml") or re.search(r"^channels *:\s*(#.*)?$|^channels *: *\{", text, re.I | re.M):
            from .yaml_text import parse_yaml

            document = parse_yaml(text, source)
        else:
            return cls(source, "a datacard")
        return cls(source, _format_of(document, source), document, text, path)

    def allow(self, **options: Any) -> None:
        """Refuse options that mean nothing for this format."""
        for option, value in options.items():
            if value is not None and option not in _OPTIONS[self.format]:
                formats = " or ".join(name for name, known in _OPTIONS.items() if option in known)
                raise InputError(f"{self.source}: --{option} is for {formats}, but this is {self.format}")

    def patchset(self, given: Document) -> Any:
        """The patchset, once it is known to belong to this file."""
        from .histfactory.patchsets import Patchset

        patchset = Patchset(*named_json(given, "patchset"))
        patchset.verify(self.document, self.source)
        return patchset

    def read(
        self,
        point: "NamedPatch | None",
        patches: list[tuple[Any, str]],
        measurement: str | None,
        mass: Any = None,
        cache: "SampleCache | None" = None,
    ) -> Model:
        document, source = self.document, self.source
        if point:
            patches = [(point.operations, f"point {point.name}"), *patches]
        for operations, name in patches:
            from .histfactory.patches import apply_patch

            document = apply_patch(document, operations, name)
            source += f" + {name}"
        if self.format == "HistFactory JSON":
            from .histfactory.reader import read_workspace

            return read_workspace(document, source, measurement, cache)
        if self.format == "a model file":
            from .model_file.reader import read_model_file

            return read_model_file(document, source, "" if patches else self.text, self.path.parent)
        if self.format == "HS3 JSON":
            from .hs3 import read_hs3

            return read_hs3(document, source, measurement)
        if self.format == "HistFactory XML":
            from .histfactory_xml import read_xml

            return read_xml(Path(source), measurement)
        from .datacard import read_datacard

        return read_datacard(Path(source), mass)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Model files name their parts by keys, so a repeated key would lose a part."""
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"'{key}' appears twice in one object")
    return dict(pairs)


def _format_of(document: Any, source: str) -> str:
    if isinstance(document, dict):
        if "distributions" in document:
            return "HS3 JSON"
        if "observations" in document or "measurements" in document or isinstance(document.get("channels"), list):
            return "a model file" if "format" in document else "HistFactory JSON"
        if "patches" in document:
            raise InputError(f"{source}: is a patchset; name the background-only model, and give this with --patchset")
        return "a model file"
    if isinstance(document, list) and document and isinstance(document[0], dict) and "op" in document[0]:
        raise InputError(f"{source}: is a JSON patch; name the model, and give this with --patch")
    raise InputError(f"{source}: is not a model: it has no 'channels'")

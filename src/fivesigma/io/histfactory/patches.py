"""JSON patches (RFC 6902), and the patchsets that hold one for each signal point."""

import copy
import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jsonpatch
from jsonpointer import JsonPointer, JsonPointerException

from ...errors import InputError
from ...model.names import suggestion
from ..json_values import items, record, string
from ..text import MAX_DEPTH

MAX_COPIED_VALUES = 10**7
"""How much a patch may copy and move in all. Without a limit, thirty copies could fill the memory."""

_CAUSES: dict[type, str] = {
    jsonpatch.JsonPatchTestFailed: "the value there is not the one that it tests for",
    jsonpatch.InvalidJsonPatch: "it is not a valid operation",
}


def apply_patch(document: Any, operations: Any, source: str) -> Any:
    """The patched document. The original is left alone, and shares with it all that did not change."""
    if isinstance(operations, dict) and "patches" in operations:
        raise InputError(f"{source}: is a patchset, not a patch; give it with --patchset and choose a --point")
    budget, own = MAX_COPIED_VALUES, dict[int, Any]()
    for index, operation in enumerate(items(operations, f"{source}: the patch")):
        place = f"{source}: operation {index}"
        carries = record(operation, place, ("op", "path"), None)["op"] in ("copy", "move")
        record(operation, place, ["from"] * carries, None)
        place += f" ({operation['op']} {operation['path']})"
        try:
            path, origin = (JsonPointer(string(operation.get(key, ""), place)) for key in ("path", "from"))
            carried = origin.resolve(document) if carries else None
            budget -= _size(carried, len(path.parts), place)
            if budget < 0:
                raise InputError(f"{place}: the patch copies more than the limit of {MAX_COPIED_VALUES:,} values")
            if operation["op"] == "copy":  # Both places share the value until one changes.
                own.clear()
            elif operation["op"] == "move":  # Taking the value out may shift what the path leads through.
                if path.contains(origin) and path != origin:
                    raise jsonpatch.InvalidJsonPatch
                removal = {"op": "remove", "path": origin.path}
                document = jsonpatch.apply_patch(_unshared(document, origin.parts, own), [removal], in_place=True)
            if carries:
                operation = {"op": "add", "path": path.path, "value": carried}
            document = _unshared(document, path.parts, own)
            document = jsonpatch.apply_patch(document, [operation], in_place=True)
        except InputError:
            raise
        except (jsonpatch.JsonPatchException, JsonPointerException, LookupError, TypeError, ValueError) as error:
            cause = _CAUSES.get(type(error), "the model has no such place")
            raise InputError(f"{place} does not apply: {cause}") from None
    return document


def _unshared(document: Any, path: list[str], own: dict[int, Any]) -> Any:
    """The document with its ``own`` copies of the containers that lead to the path's end."""

    def owned(node: Any) -> Any:
        node = node if id(node) in own else copy.copy(node)
        return own.setdefault(id(node), node)

    root = node = owned(document)
    for part in path[:-1]:
        key = int(part) if isinstance(node, list) and part.isdecimal() else part
        node[key] = owned(node[key])
        node = node[key]
    return root


def _size(value: Any, depth: int, place: str) -> int:
    """The number of values within one that is to be put at this depth."""
    size, level = 0, [value]
    for _ in range(depth, MAX_DEPTH + 1):
        containers = [node for node in level if isinstance(node, dict | list)]
        level = [child for node in containers for child in (node.values() if isinstance(node, dict) else node)]
        size += len(level)
        if not level:
            return size
    raise InputError(f"{place}: the result would be nested more than {MAX_DEPTH} deep")


@dataclass(frozen=True)
class NamedPatch:
    """One signal point: its name, its value of each label, and its operations."""

    name: str
    values: tuple[float | str, ...]
    operations: Any


class Patchset:
    """The signal points that belong to one background-only workspace."""

    def __init__(self, document: Any, source: str) -> None:
        if isinstance(document, list):
            raise InputError(f"{source}: is a single patch, not a patchset; give it with --patch")
        record(document, source, ("metadata", "patches"), None)
        metadata = record(document["metadata"], f"{source}: metadata", ("labels", "digests"), None)
        self.source = source
        self.labels = tuple(string(label, f"{source}: labels") for label in items(metadata["labels"], source))
        self.digests = record(metadata["digests"], f"{source}: digests", (), ("sha256", "md5"))
        self.patches: dict[str, NamedPatch] = {}
        for index, entry in enumerate(items(document["patches"], f"{source}: patches")):
            place = f"{source}: patch {index}"
            about = record(record(entry, place, ("metadata", "patch"))["metadata"], place, ("name", "values"), None)
            name, values = string(about["name"], place), tuple(items(about["values"], f"{place}, values"))
            if name in self.patches:
                raise InputError(f"{source}: point '{name}' appears twice")
            if len(values) != len(self.labels):
                raise InputError(f"{place}: has {len(values)} values for {len(self.labels)} labels")
            self.patches[name] = NamedPatch(name, values, entry["patch"])

    def verify(self, workspace: Any, source: str) -> None:
        """Refuse a workspace other than the one that the patches were made for."""
        content = json.dumps(workspace, sort_keys=True, ensure_ascii=False).encode(errors="replace")
        for algorithm, digest in self.digests.items():
            if hashlib.new(algorithm, content, usedforsecurity=False).hexdigest() != str(digest).lower():
                raise InputError(
                    f"{self.source}: was made for another workspace: its {algorithm} digest is not that of {source}"
                )

    def find(self, point: str | float | Sequence[float | str] | None) -> NamedPatch:
        """The point of that name, or with those values: a sequence, or text such as ``"700,200"``."""
        if point is None:
            raise InputError(f"{self.source}: choose a signal with --point{suggestion('', self.patches)}")
        if isinstance(point, str) and point in self.patches:
            return self.patches[point]
        parts = point if isinstance(point, list | tuple) else re.findall(r"[^\s,;()\[\]]+", str(point))
        values = list(map(_comparable, parts))
        found = [patch for patch in self.patches.values() if list(map(_comparable, patch.values)) == values]
        if len(found) > 1:
            raise InputError(f"{self.source}: both '{found[0].name}' and '{found[1].name}' have the values {point}")
        if not found:
            hint = suggestion(str(point), self.patches)
            raise InputError(f"{self.source}: no point has the name or the ({', '.join(self.labels)}) '{point}'{hint}")
        return found[0]


def _comparable(value: Any) -> Any:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return value

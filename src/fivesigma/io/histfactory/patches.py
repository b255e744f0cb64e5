"""JSON patches (RFC 6902), for any format that is a JSON document."""

import copy
from typing import Any

import jsonpatch
from jsonpointer import JsonPointer, JsonPointerException

from ...errors import InputError
from ..json_values import items, record, string
from ..text import MAX_DEPTH

MAX_COPIED_VALUES = 10**6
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

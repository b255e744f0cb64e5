"""Patchsets, which hold a JSON patch for each signal point."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...errors import InputError
from ...model.names import suggestion
from ..json_values import items, record, string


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

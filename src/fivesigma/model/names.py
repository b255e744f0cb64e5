"""Looking up names and patterns, with a suggestion when nothing matches."""

import difflib
import fnmatch
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from ..errors import InputError

T = TypeVar("T")

_LONGEST_COMPARED = 200  # Comparing two names takes up to the cube of their length.


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or else the first few."""
    known = list(known)
    folded = {other.casefold(): other for other in known if len(other) <= _LONGEST_COMPARED}
    if close := difflib.get_close_matches(name[:_LONGEST_COMPARED].casefold(), folded, n=1):
        return f"; did you mean '{folded[close[0]]}'?"
    return f"; there are: {listing(known)}" if known else "; there are none"


def find(entries: Mapping[str, T], name: str, kind: str, place: str) -> T:
    """The entry of that name, or ``InputError``."""
    if name not in entries:
        raise InputError(f"{place}: no {kind} is named '{name}'{suggestion(name, entries)}")
    return entries[name]


def listing(names: Iterable[str], most: int = 8) -> str:
    """The first few names, and how many more there are."""
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def family(name: str) -> str:
    """``stat`` for the per-bin parameter ``stat[3]``; any other name itself."""
    stem, _, index = name.rpartition("[")
    return stem if stem and index.endswith("]") and index[:-1].isdecimal() else name


def select(patterns: str | Iterable[str], labels: Mapping[str, Sequence[str]], kind: str, source: str) -> list[str]:
    """The keys of ``labels`` that the patterns pick: by exact name, else by one of their labels, else as a glob.

    Square brackets are not special, since they number the bins.
    """
    chosen: dict[str, None] = {}
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        found = (
            [pattern]
            if pattern in labels
            else [name for name, own in labels.items() if pattern in own]
            or [name for name in labels if fnmatch.fnmatchcase(name, pattern.replace("[", "[[]"))]
        )
        if not found:
            known = dict.fromkeys(label for name, own in labels.items() for label in own or (name,))
            raise InputError(f"{source}: no {kind} is named '{pattern}'{suggestion(pattern, known)}")
        chosen.update(dict.fromkeys(found))
    return list(chosen)


def counted(count: int, noun: str) -> str:
    """``1 bin`` or ``3 bins``."""
    return f"{count} {noun}{'' if count == 1 else 's'}"

"""What a datacard says, before any histogram is read."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import NamedTuple

from ...errors import InputError
from ...model import Formula, Parameter

_NUMBER = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def is_number(word: str) -> bool:
    """Whether the word is a decimal number."""
    return _NUMBER.fullmatch(word) is not None


def nuisance_name(word: str) -> str:
    """The name of a nuisance: old cards number them, and ``3`` becomes ``theta3``."""
    return f"theta{word}" if word[0].isdigit() else word


@dataclass(frozen=True, slots=True)
class Line:
    """The words of one line, without its comment."""

    place: str
    words: tuple[str, ...]

    def error(self, cause: str) -> InputError:
        """The error to raise for this line."""
        return InputError(f"{self.place}: {cause}")

    def number(self, word: str, what: str) -> float:
        """The word as a finite number."""
        if not is_number(word) or math.isinf(float(word)):
            hint = " (write decimals with a point)" if is_number(word.replace(",", ".")) and "," in word else ""
            raise self.error(f"{what} must be a number, not {word!r}{hint}")
        return float(word)

    def require(self, fits: bool, usage: str) -> None:
        """Refuses the line unless it fits its usage."""
        if not fits:
            raise self.error(f"expected '{usage}'")


def lines_of(text: str, source: str) -> Iterator[Line]:
    """The lines that say something: no comments, rules or blank lines."""
    for number, line in enumerate(text.split("\n"), 1):
        words = line.partition("#")[0].split()
        if control := _CONTROL.search("".join(words)):
            raise InputError(f"{source}, line {number}: holds the control character {control[0]!r}; remove it")
        if words and not words[0].startswith("--") and words != ["-"]:
            yield Line(f"{source}, line {number}", tuple(words))


class Column(NamedTuple):
    """One process in one channel."""

    channel: str
    process: str

    def __str__(self) -> str:
        return f"process '{self.process}' in channel '{self.channel}'"


@dataclass(frozen=True, slots=True)
class Entry:
    """One cell of the table: ``value``, or ``down/value``.

    ``template`` is the name that the nuisance's histograms go by, which a renaming leaves alone.
    """

    value: float
    down: float | None
    template: str

    @property
    def factors(self) -> tuple[float, float]:
        """The multipliers at +1 and at -1."""
        return self.value, 1 / self.value if self.down is None else self.down


@dataclass(slots=True)
class Row:
    """One nuisance line with its filled cells. Several rows may share a name, and so a parameter."""

    line: Line
    name: str
    kind: str
    arguments: tuple[float, ...]
    entries: dict[Column, Entry]


@dataclass(frozen=True, slots=True)
class BinErrorRule:
    """An ``autoMCStats`` line."""

    line: Line
    threshold: float
    include_signal: bool
    mode: int


@dataclass
class Card:
    """Everything on the card. An observation or a rate of -1 stands for its histogram's integral.

    ``declared`` holds what ``rateParam`` and ``extArg`` lines define, ``constrained`` what ``param`` lines do, and
    ``factors`` the names of those that multiply each column.
    """

    source: str
    keyword_lines: dict[str, Line] = field(default_factory=dict)
    shapes: dict[Column, Line] = field(default_factory=dict)
    observations: dict[str, float] = field(default_factory=dict)
    rates: dict[Column, float] = field(default_factory=dict)
    signals: set[str] = field(default_factory=set)
    rows: list[Row] = field(default_factory=list)
    declared: dict[str, tuple[Line, Parameter | Formula]] = field(default_factory=dict)
    constrained: dict[str, tuple[Line, Parameter]] = field(default_factory=dict)
    factors: dict[Column, list[str]] = field(default_factory=dict)
    groups: dict[str, list[tuple[Line, str]]] = field(default_factory=dict)
    frozen: set[str] = field(default_factory=set)
    bin_errors: dict[str, BinErrorRule] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def channels_like(self, pattern: str) -> list[str]:
        """The channels of that name, or that match it as a glob."""
        if pattern in self.observations:
            return [pattern]
        return [channel for channel in self.observations if fnmatchcase(channel, pattern)]

    def names(self) -> list[str]:
        """The names of all nuisances and other parameters so far."""
        return list(dict.fromkeys([*(row.name for row in self.rows), *self.constrained, *self.declared]))

    def note(self, line: Line, text: str) -> None:
        """Records something that the user may not expect."""
        self.notes.append(f"{line.place}: {text}")

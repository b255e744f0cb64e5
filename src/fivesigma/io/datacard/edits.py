"""``nuisance edit`` lines, which change what stands above them."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from ...model import Formula
from ...model.expression import substitute
from ...model.names import suggestion
from .card import Card, Column, Entry, Line, Row, nuisance_name
from .patterns import matches
from .rows import check_entry, kind_of, read_entry, takes_arguments

_OPTIONS = ("ifexists", "addq", "overwrite", "p2n", "n2p")


def apply_edit(line: Line, card: Card) -> None:
    """Applies one edit. One that matches nothing is refused, unless it ends in ``ifexists``."""
    line.require(len(line.words) > 3, "nuisance edit ACTION ...")
    action, *words = line.words[2:]
    if action.lower() not in _ACTIONS:
        raise line.error(f"unknown edit {action!r}{suggestion(action, _ACTIONS)}")
    options = set()
    while words and words[-1].lower() in _OPTIONS:
        options.add(words.pop().lower())
    forms = _ACTIONS[action.lower()]
    apply = next((apply for usage, apply in forms.items() if len(usage.split()) == len(words)), None)
    if apply is None:
        raise line.error("expected " + " or ".join(f"'nuisance edit {action} {usage}'" for usage in forms))
    if not apply(_Edit(line, card, options), *words) and "ifexists" not in options:
        raise line.error("the edit matches nothing above it; end the line with 'ifexists' to allow that")


class _Edit:
    """Each action takes the words of its usage, and says whether anything matched."""

    def __init__(self, line: Line, card: Card, options: set[str]) -> None:
        self.line = line
        self.card = card
        self.options = options
        self.filled: dict[str, list[Row]] = {}

    def add(self, process: str, channel: str, name: str, word: str, value: str) -> bool:
        kind = self.plain_kind(word)
        entry = read_entry(self.line, value, kind, name, "the value")
        columns = self.columns(process, channel)
        if entry:
            for column in columns:
                self.put(nuisance_name(name), kind, (), column, entry, self.options)
        return bool(columns)

    def drop(self, process: str, channel: str, name: str) -> bool:
        return bool(self.take(process, channel, self.named(name)))

    def rename_in(self, process: str, channel: str, old: str, new: str) -> bool:
        taken = self.take(process, channel, self.named(old))
        for row, column, entry in taken:
            self.put(nuisance_name(new), row.kind, row.arguments, column, entry, {"addq"})
        return bool(taken)

    def rename(self, old: str, new: str) -> bool:
        old, new, card = nuisance_name(old), nuisance_name(new), self.card
        if old not in card.names():
            return False
        if old != new and any(old in table and new in table for table in (card.declared, card.constrained)):
            raise self.line.error(f"'{new}' is already defined")
        for row in card.rows:
            row.name = new if row.name == old else row.name
        if old in card.constrained:
            line, parameter = card.constrained.pop(old)
            card.constrained[new] = line, replace(parameter, name=new)
        if old in card.declared:
            line, definition = card.declared.pop(old)
            card.declared[new] = line, replace(definition, name=new)
        for name, (line, definition) in card.declared.items():
            if isinstance(definition, Formula):
                card.declared[name] = line, Formula(name, substitute(definition.expression, {old: new}))
        for factors in card.factors.values():
            factors[:] = [new if name == old else name for name in factors]
        for members in card.groups.values():
            members[:] = [(line, new if name == old else name) for line, name in members]
        card.frozen = {new if name == old else name for name in card.frozen}
        return True

    def change_prior(self, name: str, word: str) -> bool:
        kind = self.plain_kind(word)
        rows = self.named(name)
        for row in rows:
            row.kind, row.arguments = kind, ()
            for column, entry in row.entries.items():
                check_entry(self.line, entry, kind, f"the value of '{row.name}' for {column}")
        return bool(rows)

    def freeze(self, name: str) -> bool:
        names = self.matching(name, self.card.names())
        self.card.frozen |= names
        return bool(names)

    def merge(self, process: str, channel: str, kept: str, absorbed: str) -> bool:
        kept = nuisance_name(kept)
        taken = self.take(process, channel, [row for row in self.named(absorbed) if row.name != kept])
        for row, column, entry in self.log_normal(taken, "merged"):
            self.put(kept, row.kind, (), column, entry, {"addq"})
        return bool(taken)

    def split(self, process: str, channel: str, old: str, first: str, second: str, *values: str) -> bool:
        taken = self.take(process, channel, self.named(old))
        for row, column, _ in self.log_normal(taken, "split"):
            for name, value in zip((first, second), values, strict=True):
                if entry := read_entry(self.line, value, row.kind, name, "the value"):
                    self.put(nuisance_name(name), row.kind, (), column, entry, set())
        return bool(taken)

    def flip(self, process: str, channel: str, name: str) -> bool:
        self.line.require(bool(self.options & {"p2n", "n2p"}), "nuisance edit flip PROCESS CHANNEL NAME p2n|n2p")
        taken = self.take(process, channel, self.named(name))
        for row, column, entry in self.log_normal(taken, "flipped"):
            if ("p2n" if entry.value > 1 else "n2p") in self.options:
                entry = replace(entry, value=1 / entry.value, down=entry.down and 1 / entry.down)
            row.entries[column] = entry
        return bool(taken)

    def plain_kind(self, word: str) -> str:
        kind = kind_of(self.line, word)
        if takes_arguments(kind):
            raise self.line.error(f"an edit cannot give the arguments of {kind}; write the nuisance as a full line")
        return kind

    def matching(self, pattern: str, names: Iterable[str]) -> set[str]:
        """The names that equal the pattern, or match it whole as a regular expression; ``*`` matches all."""
        names = set(names)
        if pattern == "*":
            return names
        literal = names & {pattern, nuisance_name(pattern)}
        try:
            return literal if pattern.isidentifier() else literal | matches(pattern, names)
        except ValueError as error:
            if literal:
                return literal
            raise self.line.error(f"{pattern!r} {error}") from None

    def columns(self, process: str, channel: str) -> list[Column]:
        processes = self.matching(process, (column.process for column in self.card.rates))
        channels = self.matching(channel, self.card.observations)
        return [column for column in self.card.rates if column.process in processes and column.channel in channels]

    def named(self, pattern: str) -> list[Row]:
        names = self.matching(pattern, {row.name for row in self.card.rows})
        return [row for row in self.card.rows if row.name in names]

    def take(self, process: str, channel: str, rows: list[Row]) -> list[tuple[Row, Column, Entry]]:
        """Removes the chosen cells from the rows, and returns them."""
        columns = self.columns(process, channel)
        return [(row, column, row.entries.pop(column)) for row in rows for column in columns if column in row.entries]

    def log_normal(self, cells: list[tuple[Row, Column, Entry]], done: str) -> Iterator[tuple[Row, Column, Entry]]:
        for row, column, entry in cells:
            if row.kind != "lnN":
                raise self.line.error(f"only lnN nuisances can be {done}, and '{row.name}' is {row.kind}")
            yield row, column, entry

    def put(
        self, name: str, kind: str, arguments: tuple[float, ...], column: Column, entry: Entry, options: set[str]
    ) -> None:
        """Fills a cell. If it is full already, the options must say how to settle that."""
        if name not in self.filled:
            self.filled[name] = [row for row in self.card.rows if row.name == name]
        rows = self.filled[name]
        for row in rows:
            if column not in row.entries:
                continue
            old = row.entries.pop(column)
            if "overwrite" in options or (row.kind == "lnN" and old.factors == (1, 1)):
                continue
            if "addq" not in options or {kind, row.kind} != {"lnN"}:
                remedy = "end the line with 'overwrite', or with 'addq' for lnN"
                raise self.line.error(f"'{name}' already acts on {column}; {remedy}")
            up, down = (self.quadrature(a, b, column) for a, b in zip(old.factors, entry.factors, strict=True))
            entry = Entry(up, None if old.down is None and entry.down is None else down, entry.template)
        target = next((row for row in rows if (row.kind, row.arguments) == (kind, arguments)), None)
        if target is None:
            target = Row(self.line, name, kind, arguments, {})
            self.card.rows.append(target)
            rows.append(target)
        target.entries[column] = entry

    def quadrature(self, first: float, second: float, column: Column) -> float:
        a, b = math.log(first), math.log(second)
        if a * b < 0:
            raise self.line.error(f"{first:g} and {second:g} of {column} go opposite ways: no sum in quadrature")
        if math.hypot(a, b) > 700:
            raise self.line.error(f"the sum of {first:g} and {second:g} for {column} is too large")
        return math.exp(math.copysign(math.hypot(a, b), a + b))


_ACTIONS: dict[str, dict[str, Callable[..., bool]]] = {
    "add": {"PROCESS CHANNEL NAME TYPE VALUE": _Edit.add},
    "drop": {"PROCESS CHANNEL NAME": _Edit.drop},
    "rename": {"OLD NEW": _Edit.rename, "PROCESS CHANNEL OLD NEW": _Edit.rename_in},
    "changepdf": {"NAME TYPE": _Edit.change_prior},
    "freeze": {"NAME": _Edit.freeze},
    "merge": {"PROCESS CHANNEL KEPT ABSORBED": _Edit.merge},
    "split": {"PROCESS CHANNEL OLD NEW1 NEW2 VALUE1 VALUE2": _Edit.split},
    "flip": {"PROCESS CHANNEL NAME": _Edit.flip},
}

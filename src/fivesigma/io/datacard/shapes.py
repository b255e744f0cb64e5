"""Finds the histograms that a card's ``shapes`` lines point to."""

import glob
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ...errors import InputError
from ..root_files import Histogram, RootFile, open_root_file
from .card import Card, Column, Line, is_number

DATA = "data_obs"


def mass_text(mass: float | str) -> str:
    """What stands for ``$MASS``: a whole number has no decimals."""
    text = str(mass).strip()
    return repr(float(text)).removesuffix(".0") if is_number(text) else text


def rate_agrees(rate: float, integral: float) -> bool:
    """Whether a rate on the card is its histogram's integral, as closely as Combine demands."""
    return rate == -1 or abs(rate - integral) <= 0.01 * max(1, abs(rate))


class Shapes:
    """The histograms of one card at one mass."""

    def __init__(self, card: Card, folder: Path, mass: str | None) -> None:
        self.card = card
        self.folder = folder
        self.mass = mass
        self._files: dict[str, RootFile] = {}

    def line(self, column: Column) -> Line | None:
        """The most specific ``shapes`` line for the column, or ``None`` if it only counts events."""
        channel, process = column
        for key in (column, Column(channel, "*"), Column("*", process), Column("*", "*")):
            if line := self.card.shapes.get(key):
                return None if line.words[3].upper() == "FAKE" else line
        if self.card.shapes and process != DATA:
            remedy = f"if the channel only counts events, add 'shapes * {channel} FAKE'"
            raise InputError(f"{self.card.source}: no 'shapes' line covers {column}; {remedy}")
        return None

    def nominal(self, column: Column) -> Histogram | None:
        """The column's histogram, if it has one."""
        line = self.line(column)
        if line is None:
            return None
        with _placed(line, str(column)):
            return self._file(line, column).histogram(self._filled(line.words[4], column))

    def varies(self, column: Column, nuisance: str) -> bool:
        """Whether the column has an ``Up`` histogram for the nuisance."""
        line = self.line(column)
        if line is None or len(line.words) < 6:
            return False
        with _placed(line, str(column)):
            file = self._file(line, column, f"{nuisance}Up")
            return self._filled(line.words[5], column, f"{nuisance}Up") in file

    def varied(self, column: Column, variation: str, row: Line) -> Histogram:
        """The histogram for a variation such as ``jesUp``."""
        line = self.line(column)
        if line is None or len(line.words) < 6:
            raise row.error(f"a shape uncertainty on {column} needs a 'shapes' line that names its varied histograms")
        with _placed(row, str(column)):
            return self._file(line, column, variation).histogram(self._filled(line.words[5], column, variation))

    def by_mass(self) -> list[Column]:
        """The columns whose histograms depend on the mass."""
        columns = [Column(channel, DATA) for channel in self.card.observations]
        columns += [column for column, rate in self.card.rates.items() if rate]
        return [column for column in columns if (line := self.line(column)) and "$MASS" in "".join(line.words[3:6])]

    def masses(self) -> list[str]:
        """The masses for which every column finds its histogram, ascending."""
        found = [set(self._masses_of(column)) for column in self.by_mass()]
        return sorted(set.intersection(*found), key=float) if found else []

    def rates_agree(self) -> bool:
        """Whether the card's rates are those of the histograms at this mass."""
        histograms = {column: self.nominal(column) for column in self.by_mass() if column in self.card.rates}
        return all(rate_agrees(self.card.rates[column], h.values.sum()) for column, h in histograms.items() if h)

    def _masses_of(self, column: Column) -> Iterator[str]:
        line = self.line(column)
        assert line is not None
        file, nominal, *varied = (self._filled(word, column) for word in line.words[3:6])
        with _placed(line, str(column)):
            if "$MASS" in file:
                pattern = self.folder / file
                top = next(parent for parent in pattern.parents if "$MASS" not in str(parent))
                paths = top.glob(glob.escape(str(pattern.relative_to(top))).replace("$MASS", "[0-9]*"))
                for mass in _fitting(str(pattern), map(str, paths)):
                    at_mass = Shapes(self.card, self.folder, mass)
                    if at_mass._filled(nominal, column) in at_mass._file(line, column):
                        yield mass
            else:
                name = nominal if "$MASS" in nominal else varied[0]
                yield from _fitting(name.strip("/"), self._file(line, column).names)

    def _filled(self, pattern: str, column: Column, variation: str = "$SYSTEMATIC") -> str:
        filled = pattern.replace("$PROCESS", column.process).replace("$CHANNEL", column.channel)
        return filled.replace("$SYSTEMATIC", variation).replace("$MASS", self.mass or "$MASS")

    def _file(self, line: Line, column: Column, variation: str = "") -> RootFile:
        if ":" in line.words[4]:
            raise InputError(f"{line.words[4]!r} is in a RooWorkspace, which only ROOT can read; use histograms")
        name = self._filled(line.words[3], column, variation)
        if name not in self._files:
            self._files[name] = open_root_file(name, (self.folder, Path()))
        return self._files[name]


def _fitting(pattern: str, names: Iterable[str]) -> Iterator[str]:
    """The numbers that ``$MASS`` can stand for to make the pattern one of the names."""
    expression = re.escape(pattern)
    for word, group, form in ("MASS", "mass", r"[0-9]+(?:\.[0-9]+)?"), ("SYSTEMATIC", "variation", ".+"):
        expression = expression.replace(rf"\${word}", f"(?P<{group}>{form})", 1).replace(rf"\${word}", f"(?P={group})")
    matches = map(re.compile(expression).fullmatch, names)
    return (match["mass"] for match in matches if match and mass_text(match["mass"]) == match["mass"])


@contextmanager
def _placed(line: Line, what: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise line.error(f"{what}: {error}") from None

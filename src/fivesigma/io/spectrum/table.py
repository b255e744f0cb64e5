"""Spectra as delimited text: low edge, high edge, count, and any further columns."""

import csv
import itertools
import re
from typing import NamedTuple

import numpy as np

from ...arrays import Floats
from ...errors import InputError
from .bins import MOST_BINS, Spectrum, checked_edges

SEPARATORS = ("\t", ";", "|", ",", " ")
MOST_LINES = 20 * MOST_BINS
_COMMENT = re.compile(r"""\s*"?(#+(?!#|N/A|NV\b|DIV/0|[A-Z]+[!?])|%|//)""")
"""A spreadsheet's error, such as #N/A, starts no comment."""
_NUMBER = re.compile(r"[-+]?((\d++[.,]?\d*+|[.,]\d++)(e[-+]?\d++)?|nan|inf)", re.IGNORECASE | re.ASCII)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_HEADINGS = {
    "low edge": r"((bin|x|m|mass) ?)?(lo|low|lower|min|left)( edge)?( \W?.ev\W?)?",
    "high edge": r"((bin|x|m|mass) ?)?(hi|high|upper|max|right)( edge)?( \W?.ev\W?)?",
    "count": r"(n ?)?(counts?|data|obs|observed|events)( counts?| events)?",
}


class Row(NamedTuple):
    line: int
    cells: list[str]
    is_comment: bool

    @property
    def holds_numbers(self) -> bool:
        """Whether it is a bin, even one with a mistake in it."""
        cells = itertools.islice(filter(None, self.cells), 3)
        return not self.is_comment and sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) >= 2


def read_table(text: str, source: str) -> Spectrum:
    """The spectrum in the text. Titles, comments and empty rows are passed over, and the header is optional."""
    lines = text.replace("\N{MINUS SIGN}", "-").split("\n", MOST_LINES)
    if lines[MOST_LINES:] and lines[-1].strip():
        raise InputError(f"{source}: has over {MOST_LINES} lines, but a spectrum has at most {MOST_BINS} bins")
    splits = {separator: _split(lines, separator, source) for separator in SEPARATORS}
    separator = max(SEPARATORS, key=lambda s: sum(min(len(r.cells), 3) for r in splits[s] if r.holds_numbers))
    rows = splits[separator]
    first = next((i for i, row in enumerate(rows) if row.holds_numbers), None)
    if first is None:
        raise InputError(
            f"{source}: found no row of numbers (without units or thousands separators); a spectrum"
            " has the columns low edge, high edge and count"
        )
    body = [row for row in rows[first:] if not row.is_comment]
    width = len(body[0].cells)
    headers = [r for r in rows[:first] if len(r.cells) == width or (not r.is_comment and len(r.cells) > width)]
    names = max(reversed(headers), key=lambda r: (not r.is_comment, len(set(r.cells)))).cells if headers else []
    numbered = names[:1] == [""] and width > 3 and [row.cells[0] for row in body] == list(map(str, range(len(body))))
    skip = 1 if numbered else min(next(i for i, cell in enumerate(row.cells) if cell) for row in body)
    for row in body:
        if len(row.cells) > max(len(names), width):
            raise InputError(f"{source}, line {row.line}: has {len(row.cells)} columns, but the first row has {width}")
    commas = [cell for row in body for cell in row.cells if "," in cell and _NUMBER.fullmatch(cell)]
    decimal_comma = not all(map(_THOUSANDS.fullmatch, commas))

    def column(index: int, what: str) -> Floats:
        return np.array([_number(row, index, what, decimal_comma, source) for row in body])

    indices = _headed(names) or [skip, skip + 1, skip + 2]
    low, high, counts = map(column, indices, _HEADINGS)
    edges = checked_edges(low, high, counts, source, [f"line {row.line}" for row in body])
    if re.search("densit", heading := "".join(names[indices[2] : indices[2] + 1]), re.IGNORECASE):
        raise InputError(f"{source}, line {body[0].line}: {heading!r} is a density; give the events in each bin")
    columns: dict[str, Floats | str] = {}
    for index in sorted(set(range(skip, max(len(names), width))) - set(indices)):
        name = "".join(names[index : index + 1]) or str(index - skip + 1)
        try:
            columns[name] = f"{source}: two columns are named {name!r}" if name in columns else column(index, name)
        except InputError as error:
            columns[name] = str(error)
    return Spectrum(edges, np.round(counts), source, columns)


def _headed(names: list[str]) -> list[int]:
    """Where the two edges and the count stand, if the header plainly names one column as each."""
    words = [name.lower().replace("_", " ") for name in names]
    found = [[i for i, word in enumerate(words) if re.fullmatch(form, word)] for form in _HEADINGS.values()]
    return [indices[0] for indices in found] if all(len(indices) == 1 for indices in found) else []


def _split(lines: list[str], separator: str, source: str) -> list[Row]:
    rows = []
    for number, line in enumerate(lines, 1):
        comment = _COMMENT.match(line)
        line = line[comment.end() :] if comment else re.split(r"\s#", line, maxsplit=1)[0]
        line = " ".join(line.split()) if separator == " " else line
        try:
            cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
        except csv.Error as error:
            raise InputError(f"{source}, line {number}: not a row of a table: {error}") from None
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append(Row(number, cells, bool(comment)))
    return rows


def _number(row: Row, index: int, what: str, decimal_comma: bool, source: str) -> float:
    cell, place = "".join(row.cells[index : index + 1]), f"{source}, line {row.line}"
    if not cell:
        raise InputError(f"{place}: the {what} is missing; the columns are low edge, high edge, count")
    if not _NUMBER.fullmatch(cell):
        hint = "; write it without thousands separators" if re.fullmatch(r"[0-9\s,.'\u2019]+", cell) else ""
        raise InputError(f"{place}: the {what} {cell[:40]!r} is not a number{hint}")
    if "," in cell and not decimal_comma:
        raise InputError(f"{place}: the comma in {cell!r} may mark decimals or thousands; use a point, or leave it out")
    return float(cell.replace(",", "."))

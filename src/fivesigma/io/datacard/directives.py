"""The lines below ``rate``: nuisances, free parameters, formulas, groups and Monte Carlo errors."""

import math
import re
from collections.abc import Callable
from fnmatch import fnmatchcase

from ...errors import InputError
from ...model import Formula, Gaussian, Parameter
from ...model.names import suggestion
from ...model.parser import parse_formula
from .card import BinErrorRule, Card, Column, Line, is_number, lines_of, nuisance_name
from .edits import apply_edit
from .header import check_count, read_header
from .rows import kind_of, read_row

_UNBOUNDED = (-math.inf, math.inf)


def parse_card(text: str, source: str) -> Card:
    """All that the text says, with its edits applied in order."""
    card = Card(source)
    lines = lines_of(text, source)
    read_header(lines, card)
    directives = {name.lower(): read for name, read in _DIRECTIVES.items()}
    edited = False
    flat = []
    for line in lines:
        line.require(len(line.words) > 1, "NAME TYPE ...")
        first, second = line.words[0].lower(), line.words[1].lower()
        if (first, second) == ("nuisance", "edit"):
            apply_edit(line, card)
            edited = True
        elif second == "flatparam":
            flat.append(line)
        elif second in directives:
            directives[second](line, card)
        elif first in ("shapes", "bin", "observation", "process", "rate") and second not in ("lnn", "shape"):
            raise line.error(f"a '{first}' line belongs above the card's first 'rate' line")
        else:
            read_row(line, kind_of(line, line.words[1], (*_DIRECTIVES, "flatParam")), card)
    if not edited:
        check_count(card, "kmax", len(card.rows) + len(card.constrained), "nuisance and param lines")
    for line in flat:
        if line.words[0] not in card.declared:
            card.note(line, f"flatParam has no effect: '{line.words[0]}' is not a rateParam or an extArg")
    return card


def _split_range(line: Line, words: tuple[str, ...]) -> tuple[list[str], str | None]:
    """The words before a closing ``[...]``, and the text within it."""
    text = " ".join(words)
    before, bracket, inside = text.rpartition("[")
    if bracket and inside.endswith("]") and ("," in inside or inside[:-1].strip().lower() == "const"):
        return before.split(), inside[:-1].strip()
    if bracket and before.split() and is_number(before.split()[0]):
        raise line.error(f"expected a range such as [0,5] at the end of the line, not {'[' + inside!r}")
    return list(words), None


def _bounds(line: Line, text: str | None, value: float, default: tuple[float, float]) -> tuple[float, float]:
    if text is None:
        return default
    ends = [end.strip() for end in text.split(",")]
    line.require(len(ends) == 2, "[LOW,HIGH]")
    low, high = (float(e) if re.fullmatch("[-+]?inf", e) else line.number(e, "the end of a range") for e in ends)
    if not low <= value <= high:
        raise line.error(f"the value {value:g} is outside its range [{low:g}, {high:g}]")
    return low, high


def _declare(line: Line, words: tuple[str, ...], usage: str, card: Card) -> None:
    """Defines the line's name as a free parameter or as a formula, unless an earlier line has."""
    name = line.words[0]
    line.require(bool(words), usage)
    if re.search(r"\.root:", words[0], re.IGNORECASE):
        raise line.error(f"'{name}' comes from the RooWorkspace {words[0]}, which only ROOT can read; give its value")
    rest, bracket = _split_range(line, words)
    definition: Parameter | Formula
    if len(rest) == 1 and (bracket or "@" not in rest[0]):
        value = line.number(rest[0], f"the value of '{name}'")
        constant = bracket is not None and bracket.lower() == "const"
        low, high = _bounds(line, None if constant else bracket, value, _UNBOUNDED)
        fixed = constant or low == high
        definition = Parameter(name, value, _UNBOUNDED if fixed else (low, high), fixed=fixed)
    else:
        line.require(len(rest) > 1 and bracket is None and not is_number(" ".join(rest[:-1])), usage)
        start = len(rest) - 1
        while start > 1 and rest[start - 1].endswith(","):
            start -= 1
        try:
            arguments = [nuisance_name(word) for word in "".join(rest[start:]).split(",") if word]
            definition = Formula(name, parse_formula(" ".join(rest[:start]), arguments))
        except InputError as error:
            raise line.error(str(error)) from None
    if card.declared.setdefault(name, (line, definition))[1] != definition:
        card.note(line, f"'{name}' was defined otherwise above; the first definition counts, as in Combine")


def _read_rate_parameter(line: Line, card: Card) -> None:
    _declare(line, line.words[4:], "NAME rateParam CHANNEL PROCESS VALUE [LOW,HIGH]' or '... FORMULA A,B", card)
    name, _, channel, process = line.words[:4]
    channels = set(_channels(line, channel, card))
    columns = [Column(channel, process)]
    if columns[0] not in card.rates:
        columns = [column for column in card.rates if column.channel in channels and _is_like(column.process, process)]
    if not columns:
        known = dict.fromkeys(column.process for column in card.rates if column.channel in channels)
        raise line.error(f"there is no {Column(channel, process)}{suggestion(process, known)}")
    for column in columns:
        factors = card.factors.setdefault(column, [])
        if name in factors:
            card.note(line, f"'{name}' multiplies {column} a second time")
        factors.append(name)


def _is_like(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)


def _channels(line: Line, pattern: str, card: Card) -> list[str]:
    if channels := card.channels_like(pattern):
        return channels
    raise line.error(f"there is no channel '{pattern}'{suggestion(pattern, card.observations)}")


def _read_external_argument(line: Line, card: Card) -> None:
    _declare(line, line.words[2:], "NAME extArg VALUE [LOW,HIGH]", card)


def _read_constraint(line: Line, card: Card) -> None:
    name = nuisance_name(line.words[0])
    words, bracket = _split_range(line, line.words[2:])
    line.require(len(words) == 2, "NAME param MEAN SIGMA [LOW,HIGH]")
    mean = line.number(words[0], "the mean")
    low, slash, high = words[1].rpartition("/")
    above = line.number(high, "the width")
    below = -line.number(low, "the width") if slash else above
    if min(above, below) <= 0:
        raise line.error(f"the width must be a positive number, or two as in -0.1/+0.2, not {words[1]!r}")
    if name in card.constrained:
        raise line.error(f"'{name}' already has a param line")
    bounds = _bounds(line, bracket, mean, (mean - 4 * below, mean + 4 * above))
    constraint = Gaussian(mean, above, None if below == above else below)
    card.constrained[name] = line, Parameter(name, mean, bounds, constraint)


def _read_group(line: Line, card: Card) -> None:
    name = line.words[0]
    line.require(len(line.words) > 2 and line.words[2] in ("=", "+="), "NAME group = NUISANCE ...")
    if line.words[2] == "=" and name in card.groups:
        raise line.error(f"the group '{name}' is already defined; add to it with +=")
    card.groups.setdefault(name, []).extend((line, nuisance_name(member)) for member in line.words[3:])


def _read_bin_errors(line: Line, card: Card) -> None:
    line.require(3 <= len(line.words) <= 5, "CHANNEL autoMCStats THRESHOLD [INCLUDE_SIGNAL] [HIST_MODE]")
    given = [line.number(word, "each argument of autoMCStats") for word in line.words[2:]]
    threshold, include_signal, mode = (*given, *(0.0, 1.0)[len(given) - 1 :])
    for channel in _channels(line, line.words[0], card):
        card.bin_errors[channel] = BinErrorRule(line, threshold, bool(include_signal), int(mode))


_DIRECTIVES: dict[str, Callable[[Line, Card], None]] = {
    "rateParam": _read_rate_parameter,
    "extArg": _read_external_argument,
    "param": _read_constraint,
    "group": _read_group,
    "autoMCStats": _read_bin_errors,
}

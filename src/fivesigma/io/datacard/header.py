"""The top of a datacard, down to its ``rate`` line."""

import re
from collections import Counter
from collections.abc import Iterator

from ...errors import InputError
from ...model.names import suggestion
from .card import Card, Column, Line, is_number
from .rows import KINDS

_INTEGER = re.compile(r"[-+]?[0-9]{1,9}")
_COUNTS = ("imax", "jmax", "kmax")
_KEYWORDS = (*_COUNTS, "shapes", "bin", "observation", "process", "rate")


def read_header(lines: Iterator[Line], card: Card) -> None:
    """Takes lines up to and including ``rate``, and enters them in the card."""
    bins: Line | None = None
    observed_bins: Line | None = None
    processes: list[Line] = []
    for line in lines:
        keyword = _keyword(line)
        if keyword is None or (keyword == "process" and line.words[0] != keyword and bins is None):
            _check_title(line, card)
        elif keyword == "shapes":
            _read_shapes(line, card)
        elif keyword == "bin":
            bins = line
        elif keyword == "process":
            processes.append(line)
        elif keyword in card.keyword_lines:
            raise line.error(f"a second '{keyword}' line")
        else:
            card.keyword_lines[keyword] = line
            if keyword == "observation" and not processes:
                observed_bins, bins = bins, None
            if keyword == "rate":
                _read_columns(bins, processes, line, card)
                _read_observations(observed_bins, card)
                check_count(card, "imax", len(card.observations), "channels")
                check_count(card, "jmax", len({column.process for column in card.rates}) - 1, "processes besides one")
                return
    raise InputError(f"{card.source}: has no 'rate' line, so it is not a datacard (nor a model in another format)")


def check_count(card: Card, keyword: str, found: int, what: str) -> None:
    """Refuses a card whose ``imax``, ``jmax`` or ``kmax`` is not what it holds."""
    line = card.keyword_lines.get(keyword)
    if line is None or line.words[1:2] == ("*",):
        return
    line.require(len(line.words) > 1, f"{keyword} NUMBER")
    if line.number(line.words[1], keyword) != found:
        raise line.error(f"{keyword} is {line.words[1]}, but the card has {found} {what}; correct it, or write *")


def _keyword(line: Line) -> str | None:
    """The line's keyword in any letter case. A title may start with one in capitals: the words after it tell."""
    first, *rest = line.words
    keyword = first.lower()
    if keyword not in _KEYWORDS:
        return None
    if first == keyword or keyword in _COUNTS:
        return keyword
    if keyword in ("observation", "rate") and not (rest and is_number(rest[0].replace(",", "."))):
        return None
    if keyword == "shapes" and not (len(rest) > 2 and rest[2].lower().endswith((".root", "fake"))):
        return None
    return keyword


def _check_title(line: Line, card: Card) -> None:
    """Any other line is a title, unless it is plainly meant to act."""
    words = [word.lower() for word in line.words]
    if len(words) > 3 and words[0].startswith("shape") and words[3].endswith(".root"):
        raise line.error(f"unknown keyword {line.words[0]!r}; did you mean 'shapes'?")
    acts = len(words) > 2 and words[1] in (*KINDS, "param", "rateparam", "extarg", "automcstats")
    if acts and any(map(is_number, words[2:])):
        card.note(line, "stands above the 'rate' line, so it has no effect, as in Combine")


def _read_shapes(line: Line, card: Card) -> None:
    fake = len(line.words) > 3 and line.words[3].upper() == "FAKE"
    line.require(fake or len(line.words) > 4, "shapes PROCESS CHANNEL FILE HISTOGRAM [VARIED_HISTOGRAM]")
    column = Column(channel=line.words[2], process=line.words[1])
    if column in card.shapes:
        raise line.error(f"a second 'shapes' line for {column}")
    card.shapes[column] = line


def _read_columns(bins: Line | None, processes: list[Line], rates: Line, card: Card) -> None:
    if bins is None:
        raise rates.error("there is no 'bin' line that gives the channel of each column")
    indexed = [line for line in processes if all(map(_INTEGER.fullmatch, line.words[1:]))]
    if not indexed or len(processes) > 2:
        raise rates.error("expected two 'process' lines above this one: one of names, and one of whole numbers")
    numbers = indexed[-1]
    names = processes[0] if processes[-1] is numbers else processes[-1]  # The oldest cards have numbers only.
    bins.require(len(bins.words) > 1, "bin CHANNEL ...")
    for line in (*processes, rates):
        if len(line.words) != len(bins.words):
            raise line.error(f"has {len(line.words) - 1} columns, but the 'bin' line has {len(bins.words) - 1}")
    is_signal: dict[str, bool] = {}
    for channel, process, number, rate in zip(*(line.words[1:] for line in (bins, names, numbers, rates)), strict=True):
        column = Column(channel, process)
        if column in card.rates:
            raise names.error(f"{column} has two columns")
        if is_signal.setdefault(process, int(number) <= 0) != (int(number) <= 0):
            raise numbers.error(f"process '{process}' is signal (0 or less) in one channel and background in another")
        card.rates[column] = rates.number(rate, f"the rate of {column}")
    card.signals = {process for process, signal in is_signal.items() if signal}


def _read_observations(bins: Line | None, card: Card) -> None:
    used = dict.fromkeys(column.channel for column in card.rates)
    line = card.keyword_lines.get("observation")
    if line is None:
        card.observations = dict.fromkeys(used, -1.0)
        return
    channels = list(used) if bins is None else bins.words[1:]
    if len(channels) != len(line.words) - 1:
        raise line.error(f"has {len(line.words) - 1} observations for {len(channels)} channels")
    for channel, count in Counter(channels).items():
        if count > 1:
            raise line.error(f"channel '{channel}' has {count} observations")
    for channel, word in zip(channels, line.words[1:], strict=True):
        if channel not in used:
            raise line.error(f"channel '{channel}' has an observation but no process{suggestion(channel, used)}")
        card.observations[channel] = line.number(word, f"the observation of channel '{channel}'")
        if card.observations[channel] < 0 and card.observations[channel] != -1:
            raise line.error(f"the observation of channel '{channel}' is negative")
    for channel in used:
        if channel not in card.observations:
            raise line.error(f"channel '{channel}' has processes but no observation")

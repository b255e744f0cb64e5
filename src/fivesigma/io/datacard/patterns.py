"""The regular expressions of ``nuisance edit`` lines, without those that could take for ever to match."""

import math
import re
import warnings
from collections.abc import Collection, Iterator

MAX_WAYS = 10**7
"""In how many ways an expression may try to match one name."""

_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^]\\])*+\]|\(\??|(?:[*+?]|\{[0-9]*,[0-9]*\}|\{[0-9]+\})[?+]?|.")


def matches(pattern: str, names: Collection[str]) -> set[str]:
    """The names that the expression matches whole, or ``ValueError``."""
    try:
        with warnings.catch_warnings(action="ignore"):
            expression = re.compile(pattern)
        repeats, choices = _freedom(iter(_TOKEN.findall(pattern)))
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    longest = max(map(len, names), default=0)
    if choices * math.comb(longest + repeats, repeats) > MAX_WAYS:
        raise ValueError(f"could match a name in more than the limit of {MAX_WAYS:,} ways; use fewer repeats")
    return set(filter(expression.fullmatch, names))


def _freedom(tokens: Iterator[str]) -> tuple[int, float]:
    """Up to the end of a group: the most repeats in a row, and the number of choices among alternatives."""
    branches: list[list[tuple[int, float]]] = [[(0, 1)]]
    for token in tokens:
        parts = branches[-1]
        if token == ")":
            break
        if token == "|":
            branches.append([(0, 1)])
        elif token[0] == "(":
            parts.append(_freedom(tokens))
        elif token[0] == "?":
            parts.append((0, 2))
        elif token[0] in "*+{" and token != "{":
            parts.append((1, 1 if parts[-1] == (0, 1) else math.inf))
        else:
            parts.append((0, 1))
    repeats = max(sum(count for count, _ in parts) for parts in branches)
    return repeats, sum(math.prod(float(ways) for _, ways in parts) for parts in branches)

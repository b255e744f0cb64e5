"""Formulas as text: ordinary arithmetic and ROOT's spellings of it. Nothing here is ever evaluated as Python."""

import math
import re
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple, NoReturn, cast

from ..errors import InputError
from .expression import Expression, Operation, Operator

MAX_LENGTH = 100_000
MAX_DEPTH = 150
_RUN = 40  # Longer sums are added in runs of this many terms, which keeps their trees shallow.

_NAME = r"[^\W\d]\w*"
_TOKEN = re.compile(
    rf"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    | (?P<argument>@[0-9]{{1,6}}|x\[[0-9]{{1,6}}\])
    | (?P<name>{_NAME}(?:::{_NAME})?)
    | (?P<quoted>`(?:[^`]|``)++`)
    | (?P<symbol>\*\*|\S)""",
    re.VERBOSE,
)
_OPERAND_COUNTS = {"exp": 1, "log": 1, "log10": 1, "sqrt": 1, "abs": 1, "sq": 1, "pow": 2, "min": 2, "max": 2, "pi": 0}
_SPELLINGS = {"power": "pow", "fabs": "abs", "ln": "log", "fmin": "min", "fmax": "max"}
_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, "pow": 3}


def parse_formula(text: str, arguments: Sequence[str] = ()) -> Expression:
    """The tree of a formula, in which ``@0`` and ``x[0]`` stand for the first of ``arguments``.

    A name that is no plain word goes between backticks, with any backtick of its own doubled.
    """
    if len(text) > MAX_LENGTH:
        raise InputError(f"a formula of {len(text):,} characters is over the limit of {MAX_LENGTH:,}")
    return _Parser(text, arguments).formula()


def format_formula(expression: Expression) -> str:
    """The text that ``parse_formula`` turns back into this tree."""
    return _format(expression, 0)


class _Token(NamedTuple):
    kind: str
    text: str
    column: int


class _Parser:
    """Recursive descent, with one method for each level of precedence."""

    def __init__(self, text: str, arguments: Sequence[str]) -> None:
        self.text = text
        self.arguments = arguments
        self.tokens: Iterator[_Token] = (_Token(str(m.lastgroup), m[0], m.start() + 1) for m in _TOKEN.finditer(text))
        self.end = _Token("end", "", len(text) + 1)
        self.token = next(self.tokens, self.end)
        self.depth = 0

    def formula(self) -> Expression:
        expression = self.sum()
        if self.token is not self.end:
            self.unexpected("an operator (+ - * / ^)")
        level = [expression]
        for _ in range(MAX_DEPTH + 1):
            level = [operand for node in level if isinstance(node, Operation) for operand in node.operands]
        if level:
            self.refuse(self.end, f"operations are nested more than {MAX_DEPTH} deep")
        return expression

    def sum(self) -> Expression:
        terms = [("+", self.product())]
        while self.token.text in ("+", "-"):
            terms.append((self.take().text, self.product()))
        while len(terms) > _RUN:
            terms = [("+", _added(terms[start : start + _RUN])) for start in range(0, len(terms), _RUN)]
        return _added(terms)

    def product(self) -> Expression:
        result = self.power()
        while self.token.text in ("*", "/"):
            result = _operation(self.take().text, result, self.power())
        return result

    def power(self) -> Expression:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            self.refuse(self.token, f"operations are nested more than {MAX_DEPTH} deep")
        if self.accept("-"):
            result = _negated(self.power())
        elif self.accept("+"):
            result = self.power()
        else:
            result = self.atom()
            if self.accept("^") or self.accept("**"):
                result = _operation("pow", result, self.power())
        self.depth -= 1
        return result

    def atom(self) -> Expression:
        if self.accept("("):
            inner = self.sum()
            self.close()
            return inner
        if self.token.kind in ("symbol", "end"):
            self.unexpected("a number, a name or '('")
        token = self.take()
        if token.kind == "number":
            if math.isinf(float(token.text)):
                self.refuse(token, "the number is too large")
            return float(token.text)
        if token.kind == "argument":
            index = int(token.text.strip("@x[]"))
            if index >= len(self.arguments):
                self.refuse(token, f"{token.text} is not among the {len(self.arguments)} arguments, which count from 0")
            return self.arguments[index]
        if token.kind == "quoted":
            return token.text[1:-1].replace("``", "`")
        if self.accept("("):
            return self.call(token)
        if "::" in token.text:
            self.unexpected("'('")
        return token.text

    def call(self, token: _Token) -> Expression:
        name = token.text.lower().removeprefix("tmath::").removeprefix("std::")
        name = _SPELLINGS.get(name, name)
        if name not in _OPERAND_COUNTS:
            self.refuse(token, f"unknown function {token.text!r}; the functions are {', '.join(_OPERAND_COUNTS)}")
        operands = [] if self.token.text == ")" else [self.sum()]
        while self.accept(","):
            operands.append(self.sum())
        self.close()
        if name in ("min", "max") and len(operands) > 2:
            return reduce(lambda left, right: _operation(name, left, right), operands)
        if len(operands) != _OPERAND_COUNTS[name]:
            self.refuse(token, f"{token.text} takes {_OPERAND_COUNTS[name]} argument(s), not {len(operands)}")
        if name == "pi":
            return math.pi
        if name == "sq":
            return _operation("pow", operands[0], 2.0)
        if name == "log10":
            return _operation("/", _operation("log", *operands), math.log(10))
        return _operation(name, *operands)

    def take(self) -> _Token:
        token, self.token = self.token, next(self.tokens, self.end)
        return token

    def accept(self, symbol: str) -> bool:
        return self.token.text == symbol and bool(self.take())

    def close(self) -> None:
        if not self.accept(")"):
            self.unexpected("')'")

    def unexpected(self, wanted: str) -> NoReturn:
        found = "the end" if self.token is self.end else repr(self.token.text[:40])
        self.refuse(self.token, f"expected {wanted}, found {found}")

    def refuse(self, token: _Token, cause: str) -> NoReturn:
        shown = self.text if len(self.text) <= 80 else self.text[:77] + "..."
        raise InputError(f"formula {shown!r}, column {token.column}: {cause}")


def _operation(operator: str, *operands: Expression) -> Operation:
    return Operation(cast(Operator, operator), operands)


def _negated(expression: Expression) -> Expression:
    return -expression if isinstance(expression, float) else _operation("*", -1.0, expression)


def _added(terms: Sequence[tuple[str, Expression]]) -> Expression:
    sign, total = terms[0]
    if sign == "-":
        total = _negated(total)
    for sign, term in terms[1:]:
        total = _operation(sign, total, term)
    return total


def _format(expression: Expression, precedence: int, terms: int = 1) -> str:
    """In brackets if it binds less tightly than ``precedence``, or would make a sum of more than one run."""
    if isinstance(expression, str):
        return expression if re.fullmatch(_NAME, expression) else "`" + expression.replace("`", "``") + "`"
    if not isinstance(expression, Operation):
        text = repr(float(expression)).removesuffix(".0")
        return f"({text})" if text.startswith("-") and precedence > _PRECEDENCE["pow"] else text
    own = _PRECEDENCE.get(expression.operator)
    if own is None:
        return f"{expression.operator}({', '.join([_format(operand, 0) for operand in expression.operands])})"
    left, right = expression.operands
    bracketed = own < precedence or (own == 1 and terms == _RUN)
    if expression.operator == "pow":
        text = f"{_format(left, own + 1)}^{_format(right, own)}"
    else:
        terms = terms + 1 if own == 1 and not bracketed else 2
        text = f"{_format(left, own, terms)} {expression.operator} {_format(right, own + 1)}"
    return f"({text})" if bracketed else text

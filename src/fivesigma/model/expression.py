"""Quantities that are formulas of parameters, held as trees."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

Operator: TypeAlias = Literal["+", "-", "*", "/", "pow", "min", "max", "exp", "log", "sqrt", "abs"]


@dataclass(frozen=True, slots=True)
class Operation:
    """An operator with its operands: one for ``exp``, ``log``, ``sqrt`` and ``abs``, otherwise two."""

    operator: Operator
    operands: tuple["Expression", ...]


Expression: TypeAlias = Operation | str | float
"""A string is the name of a parameter or of another formula."""


@dataclass(frozen=True, slots=True)
class Formula:
    """A named expression. Effects use its name as they would a parameter's."""

    name: str
    expression: Expression


def names_in(expression: Expression) -> Iterator[str]:
    """The parameters and formulas that an expression refers to directly."""
    if isinstance(expression, str):
        yield expression
    elif isinstance(expression, Operation):
        for operand in expression.operands:
            yield from names_in(operand)

"""Quantities that are formulas of parameters, held as trees."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

Operator: TypeAlias = Literal["+", "-", "*", "/", "pow", "min", "max", "exp", "log", "sqrt", "abs"]

_UFUNCS = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide", "min": "minimum", "max": "maximum"}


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


def depth_of(expression: Expression, formulas: Mapping[str, int]) -> int:
    """How deep its operations nest, counting those of the formulas that it uses, whose depths are given."""
    if isinstance(expression, Operation):
        return 1 + max(depth_of(operand, formulas) for operand in expression.operands)
    return formulas.get(expression, 0) if isinstance(expression, str) else 0


def substitute(expression: Expression, replacements: Mapping[str, Expression]) -> Expression:
    """The expression with other expressions in the place of some names."""
    if isinstance(expression, Operation):
        return Operation(expression.operator, tuple(substitute(item, replacements) for item in expression.operands))
    return replacements.get(expression, expression) if isinstance(expression, str) else expression


def evaluate(expression: Expression, values: Mapping[str, float]) -> float:
    """The expression's value: NaN or infinite where it is undefined."""
    return float(evaluate_arrays(expression, values))


def evaluate_arrays(expression: Expression, values: Mapping[str, Any]) -> Any:
    """The same, element by element."""
    if not isinstance(expression, Operation):
        return values[expression] if isinstance(expression, str) else float(expression)
    function = getattr(np, _UFUNCS.get(expression.operator, expression.operator))
    with np.errstate(all="ignore"):
        return function(*[evaluate_arrays(operand, values) for operand in expression.operands])

"""Formulas of parameters: a tape of nodes, run forward for values and backward for derivatives."""

import math

from . import tables
from .jit import kernel
from .lanes import Rows, exp, lanes, log_ratio, maximum, minimum, rows, sqrt, where
from .tables import Layout, Work


@kernel
def evaluate_formulas(layout: Layout, work: Work) -> None:
    value = rows(work.value)
    for i in range(len(layout.nodes)):
        node = layout.nodes[i]
        a, b, operator = value[node.left], value[node.right], node.operator
        if operator == tables.CONSTANT:
            result = lanes(node.constant)
        elif operator == tables.ADD:
            result = a + b
        elif operator == tables.SUBTRACT:
            result = a - b
        elif operator == tables.MULTIPLY:
            result = a * b
        elif operator == tables.DIVIDE:
            result = a / b
        elif operator == tables.POWER:  # whole powers were compiled to products
            result = where(a < 0, math.nan, exp(b * log_ratio(a, 1)))
        elif operator == tables.MINIMUM:
            result = minimum(a, b)
        elif operator == tables.MAXIMUM:
            result = maximum(a, b)
        elif operator == tables.EXP:
            result = exp(a)
        elif operator == tables.LOG:
            result = where(a < 0, math.nan, log_ratio(a, 1))
        elif operator == tables.SQRT:
            result = sqrt(a)
        else:
            result = abs(a)
        value[-1 - i] = result


@kernel
def chain_formulas(layout: Layout, work: Work, derivative: Rows, width: int) -> None:
    """Pass derivatives with respect to formulas, ``width`` for each variable, on to the parameters."""
    value = rows(work.value)
    for i in range(len(layout.nodes) - 1, -1, -1):
        node = layout.nodes[i]
        a, b, result, operator = value[node.left], value[node.right], value[-1 - i], node.operator
        by_a, by_b = lanes(0), lanes(0)
        if operator == tables.CONSTANT:
            continue
        if operator == tables.ADD:
            by_a, by_b = lanes(1), lanes(1)
        elif operator == tables.SUBTRACT:
            by_a, by_b = lanes(1), lanes(-1)
        elif operator == tables.MULTIPLY:
            by_a, by_b = b, a
        elif operator == tables.DIVIDE:
            by_a, by_b = 1 / b, -result / b
        elif operator == tables.POWER:
            by_a, by_b = b * exp((b - 1) * log_ratio(maximum(a, 1e-16), 1)), result * log_ratio(a, 1)
        elif operator == tables.MINIMUM or operator == tables.MAXIMUM:
            by_a, by_b = where(result == a, 1, 0), where(result == a, 0, 1)
        elif operator == tables.EXP:
            by_a = result
        elif operator == tables.LOG:
            by_a = 1 / a
        elif operator == tables.SQRT:  # a finite slope at zero lets a fit start there
            by_a = 0.5 / maximum(result, 1e-8)
        else:
            by_a = where(a < 0, -1, 1)
        for k in range(width):
            outer = derivative[(-1 - i) * width + k]
            derivative[node.left * width + k] += outer * by_a
            derivative[node.right * width + k] += outer * by_b

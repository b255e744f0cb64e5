"""Compiles a model's formulas into the kernels' tape of nodes."""

from ..model import Expression, Formula, Operation
from .kernels import tables


class Tape:
    """Gives each parameter and formula its variable index, adding the nodes that a formula needs."""

    def __init__(self, parameter_index: dict[str, int], formulas: tuple[Formula, ...]) -> None:
        self.nodes: list[tuple[int, int, int, float]] = []
        self._index = dict(parameter_index)
        self._formulas = {formula.name: formula.expression for formula in formulas}

    def variable(self, expression: Expression) -> int:
        """The variable that holds an expression, such as a name."""
        match expression:
            case str(name):
                if name not in self._index:
                    self._index[name] = self.variable(self._formulas[name])
                return self._index[name]
            case Operation("pow", (base, (float() | int()) as power)) if power == round(power) and abs(power) <= 64:
                return self._whole_power(self.variable(base), int(power))
            case Operation(operator, operands):
                variables = [self.variable(operand) for operand in operands]
                return self._add(tables.OPERATORS.index(operator), variables[0], variables[-1])
        return self._add(tables.CONSTANT, 0, 0, float(expression))

    def _whole_power(self, base: int, power: int) -> int:
        """Products, which unlike ``exp(power * log(base))`` allow a negative base."""
        if power < 0:
            return self._add(tables.DIVIDE, self.variable(1.0), self._whole_power(base, -power))
        if power < 2:
            return base if power else self.variable(1.0)
        half = self._whole_power(base, power // 2)
        square = self._add(tables.MULTIPLY, half, half)
        return self._add(tables.MULTIPLY, square, base) if power % 2 else square

    def _add(self, operator: int, left: int, right: int, constant: float = 0.0) -> int:
        self.nodes.append((operator, left, right, constant))
        return -len(self.nodes)

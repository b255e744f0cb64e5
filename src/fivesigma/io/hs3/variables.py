"""The parameters of an HS3 file: their values, ranges and constraints, and the functions of them."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from typing import Any

from ...errors import InputError
from ...model import Constraint, Expression, Formula, Gaussian, Operation, Parameter, Poisson
from ...model.expression import Operator, names_in
from ...model.names import find
from ...model.parser import MAX_DEPTH, parse_formula
from ..json_values import by_name, items, number, record, string, wrong

_CHAINS: dict[str, tuple[Operator, str]] = {"product": ("*", "factors"), "sum": ("+", "summands")}


def names_at(entry: dict[str, Any], keys: Iterable[str], place: str) -> list[str]:
    """The names under the first of the keys that is there, whether it holds one or a list."""
    value: Any = next((entry[key] for key in keys if entry.get(key) is not None), [])
    return [string(name, place) for name in (value if isinstance(value, list) else [value])]


class Variables:
    """Collects the parameters and formulas that modifiers use, with what the file says about each."""

    def __init__(self, document: dict[str, Any], analysis: dict[str, Any], source: str) -> None:
        self.source = source
        self.distributions = by_name(document["distributions"], source, "distribution")
        self.functions = by_name(document.get("functions", []), source, "function")
        self.parameters: dict[str, Parameter] = {}
        self.formulas: dict[str, Formula] = {}
        self.constraints: dict[str, None] = {}
        self.observables: set[str] = set()
        self.settings: dict[str, dict[str, Any]] = {}
        self.notes: list[str] = []
        points = by_name(document.get("parameter_points", []), source, "parameter point")
        domains = by_name(document.get("domains", []), source, "domain")
        self._settle(points, "parameter point", "parameters", "default_values", names_at(analysis, ["init"], source))
        self._settle(domains, "domain", "axes", "default_domain", names_at(analysis, ["domains", "domain"], source))

    def _settle(self, sets: dict[str, Any], kind: str, key: str, default: str, chosen: list[str]) -> None:
        """The analysis's own sets override the default one, or else the file's first."""
        for name in [*([default] if default in sets else list(sets)[:1]), *chosen]:
            entries = find(sets, name, kind, self.source).get(key, [])
            place = f"{self.source}: {kind} '{name}'"
            for parameter, entry in by_name(entries, place, "parameter").items():
                self.settings.setdefault(parameter, {}).update(entry)

    def setting(self, name: str, key: str, default: float) -> float:
        """The file's ``value``, ``min`` or ``max`` of a parameter."""
        value = self.settings.get(name, {}).get(key)
        return default if value is None else number(value, f"{self.source}: parameter '{name}', {key}")

    def use(self, default: Parameter) -> str:
        """Enters a parameter, with the file's settings over the default's, or the function of that name."""
        pending = [default]
        while pending:
            parameter = pending.pop()
            name = parameter.name
            if name in self.functions:
                if name not in self.formulas:
                    self.formulas[name] = Formula(name, self._expression(name))
                    pending += [Parameter(other, math.nan) for other in names_in(self.formulas[name].expression)]
                continue
            if name in self.observables:
                raise InputError(f"{self.source}: '{default.name}' depends on the observable '{name}': not supported")
            earlier = self.parameters.get(name)
            if earlier is None or math.isnan(earlier.value) or (parameter.constraint and not earlier.constraint):
                self.parameters[name] = self._configured(parameter)
            elif parameter.constraint and parameter.constraint != earlier.constraint:
                self.notes.append(f"{self.source}: '{name}' has two constraints; the first counts, as in ROOT")
        return default.name

    def _configured(self, default: Parameter) -> Parameter:
        name = default.name
        constant = self.settings.get(name, {}).get("const", False)
        if constant not in (True, False):
            raise wrong(constant, "true or false", f"{self.source}: parameter '{name}', const")
        bounds = self.setting(name, "min", default.bounds[0]), self.setting(name, "max", default.bounds[1])
        value = self.setting(name, "value", default.value)
        fixed = default.fixed or bool(constant)
        if fixed:  # ROOT writes no range for some constants, and the default one need not hold them.
            bounds = min(bounds[0], value), max(bounds[1], value)
        return replace(default, value=value, bounds=bounds, fixed=fixed)

    def _expression(self, name: str) -> Expression:
        function, place = self.functions[name], f"{self.source}: function '{name}'"
        kind = string(function.get("type"), f"{place}, type")
        if kind in ("generic_function", "generic"):
            text = string(function.get("expression"), f"{place}, expression")
            try:
                return parse_formula(text)
            except InputError as error:
                raise InputError(f"{place}: {error}") from None
        if kind not in _CHAINS:
            raise InputError(f"{place}: the type '{kind}' is not supported; generic_function, product and sum are")
        operator, key = _CHAINS[kind]
        operands = [self._operand(operand, place) for operand in items(function.get(key), f"{place}, {key}")]
        if not 0 < len(operands) <= MAX_DEPTH:
            raise InputError(f"{place}: needs from 1 to {MAX_DEPTH} {key}")
        return reduce(lambda left, right: Operation(operator, (left, right)), operands)

    def _operand(self, value: Any, place: str) -> Expression:
        """A name or a number. ROOT names some constants by their value."""
        if not isinstance(value, str):
            return number(value, place)
        try:
            return value if value in self.settings or value.isidentifier() else float(value)
        except ValueError:
            return value

    def finish(self) -> tuple[Parameter, ...]:
        """All parameters, each with the constraint that the file names for it."""
        constrained: dict[str, str] = {}
        for distribution in self.constraints:
            name, constraint = self._constraint(distribution)
            if constrained.setdefault(name, distribution) != distribution:
                raise InputError(f"{self.source}: both '{constrained[name]}' and '{distribution}' constrain '{name}'")
            self.parameters[name] = replace(self.parameters[name], constraint=constraint)
        for name, parameter in self.parameters.items():
            if math.isnan(parameter.value):
                raise InputError(f"{self.source}: a function uses '{name}', but no parameter point gives its value")
        return tuple(self.parameters.values())

    def _constraint(self, name: str) -> tuple[str, Constraint]:
        """The parameter that a distribution constrains, and how."""
        entry, place = (
            find(self.distributions, name, "distribution", self.source),
            f"{self.source}: constraint '{name}'",
        )
        if entry.get("type") in ("gaussian_dist", "normal_dist"):
            record(entry, place, ("x", "mean", "sigma"), None)
            parameter, (centre,) = self._split([entry["x"], entry["mean"]], place)
            return parameter, Gaussian(centre, self._constant(entry["sigma"], place))
        if entry.get("type") == "poisson_dist":
            mean = record(entry, place, ("x", "mean"), None)["mean"]
            function = self.functions.get(string(mean, f"{place}, mean"), {})
            factors = items(function.get("factors"), place) if function.get("type") == "product" else [mean]
            parameter, scales = self._split(factors, place)
            return parameter, Poisson(self._constant(entry["x"], place), math.prod(scales))
        raise InputError(
            f"{place}: the type {entry.get('type')!r} is not supported; gaussian_dist and poisson_dist are"
        )

    def _split(self, operands: list[Any], place: str) -> tuple[str, list[float]]:
        """The one operand that is a parameter of the model, and the values of the others."""
        known = [operand for operand in operands if isinstance(operand, str) and operand in self.parameters]
        chosen = [name for name in known if not self.parameters[name].fixed] or known[:1]
        if len(chosen) != 1:
            raise InputError(f"{place}: must act on exactly one parameter of the model, not on {len(chosen)}")
        return chosen[0], [self._constant(operand, place) for operand in operands if operand != chosen[0]]

    def _constant(self, value: Any, place: str) -> float:
        operand = self._operand(value, place)
        if isinstance(operand, float):
            return operand
        name = str(operand)
        if "value" not in self.settings.get(name, {}) or (name in self.parameters and not self.parameters[name].fixed):
            raise InputError(f"{place}: '{name}' must be a constant whose value a parameter point gives")
        return self.setting(name, "value", math.nan)

"""The parameters of one ``Measurement``: how each systematic is constrained, and what is held."""

import itertools
import re
from dataclasses import replace

from ...errors import InputError
from ...model import Formula, Gaussian, Parameter, Poisson, Uniform
from ...model.names import suggestion
from ...model.parser import parse_formula
from ..root_conventions import ALPHA_BOUNDS, first_poi
from .elements import Element

LUMINOSITY = "Lumi"

_MOST_HINTS = 10  # Each is a search through all parameters.
_TERMS = {word: word for word in ("Gaussian", "Gamma", "LogNormal", "Uniform", "NoConstraint")} | {
    "NoSyst": "NoConstraint"
}
_DEPENDENT = re.compile(r"\s*([^\s,\[\]]+)\s*(?:\[([^\]]*)\]\s*)?(?:,|$)")


class Measurement:
    """Collects parameters and formulas as the samples name them. The first definition of a name counts."""

    def __init__(self, element: Element, functions: list[Element]) -> None:
        self.element = element
        self.parameters: dict[str, Parameter] = {}
        self.formulas: dict[str, Formula] = {}
        self.notes: list[str] = []
        self.terms = {name: term for term in element.all("ConstraintTerm") for name in term.text.split()}
        self.systematics: set[str] = set()
        luminosity, error = element.number("Lumi"), element.number("LumiRelErr")
        if luminosity <= 0 or error < 0:
            raise element.error("Lumi must be positive, and LumiRelErr cannot be negative")
        constraint = Gaussian(luminosity, luminosity * error) if error else None
        self.define(Parameter(LUMINOSITY, luminosity, (0.0, 10 * luminosity), constraint, fixed=not error), element)
        if element.attributes.keys() & {"BinLow", "BinHigh"}:
            self.note(element, "BinLow and BinHigh have no effect, as in ROOT")
        for function in functions:
            self._define_function(function)

    def note(self, element: Element, text: str) -> None:
        """Records something that the user may not expect."""
        self.notes.append(element.describe(text))

    def define(self, parameter: Parameter, element: Element) -> str:
        """Enters the parameter unless its name is taken, and gives the name."""
        if parameter.name not in self.formulas and self.parameters.setdefault(parameter.name, parameter) != parameter:
            self.note(element, "differs from an earlier definition of this name, which counts, as in ROOT")
        return parameter.name

    def alpha(self, element: Element) -> str:
        """The parameter of a systematic."""
        name = element.string("Name")
        self.systematics.add(name)
        # ROOT's "Uniform" is a Gaussian of width 100 normalised within 10 of zero, which is flat to 1e-5.
        constraint = Uniform() if self._term(name) == "Uniform" else Gaussian()
        return self.define(Parameter(f"alpha_{name}", 0.0, ALPHA_BOUNDS, constraint), element)

    def rate_variable(self, element: Element) -> str | None:
        """What an ``OverallSys`` interpolates in, which its ``ConstraintTerm`` may change or take away."""
        name = element.string("Name")
        kind = self._term(name)
        if kind in ("Gaussian", "Uniform"):
            return self.alpha(element)
        self.systematics.add(name)
        if kind == "NoConstraint":
            self.note(self.terms[name], f"the OverallSys '{name}' is left out")
            return None
        width = self.terms[name].number("RelativeUncertainty")
        if not 1e-50 < width < 1e50:
            raise self.terms[name].error("RelativeUncertainty must be positive")
        if kind == "Gamma":
            beta = Parameter(f"beta_{name}", 1.0, (0.0, 10.0), Poisson(width**-2, width**-2))
            expression = parse_formula(f"(@0 - 1) / {width!r}", [self.define(beta, element)])
        else:
            expression = parse_formula(f"({1 + width!r}^@0 - 1) / {width!r}", [self.alpha(element)])
        return self.formulas.setdefault(f"alphaOfBeta_{name}", Formula(f"alphaOfBeta_{name}", expression)).name

    def finish(self) -> str | None:
        """Applies the settings once all parameters are known, and gives the signal strength."""
        for name, term in self.terms.items():
            if name not in self.systematics:
                self.note(term, f"no sample has a systematic '{name}'")
        misses = itertools.count()
        for setting in self.element.all("ParamSetting"):
            for name in setting.text.split():
                if name not in self.parameters:
                    hint = suggestion(name, self.parameters) if next(misses) < _MOST_HINTS else ""
                    self.note(setting, f"there is no parameter '{name}'{hint}")
                    continue
                old = self.parameters[name]
                value = setting.number("Val", old.value)
                self.parameters[name] = replace(old, value=value, fixed=old.fixed or setting.flag("Const"))
        named = [name for element in self.element.all("POI") for name in element.text.split()]
        poi, remarks = first_poi(named, self.parameters)
        self.notes += map(self.element.describe, remarks)
        return poi

    def _term(self, name: str) -> str:
        return self.terms[name].choice("Type", _TERMS) if name in self.terms else "Gaussian"

    def _define_function(self, element: Element) -> None:
        """Dependents are ``name``, ``name[value]``, ``name[low,high]`` or ``name[value,low,high]``."""
        name, text = element.string("Name"), element.string("Dependents")
        arguments, position = [], 0
        while position < len(text):
            match = _DEPENDENT.match(text, position)
            if match is None or (match[2] or "").count(",") > 2:
                raise element.error(f"Dependents must be a list such as 'a[1,0,5],b', not {text!r}")
            arguments.append(match[1])
            position = match.end()
            if match[2] is None:
                continue
            numbers = [element.parse_number(word, f"each number of '{match[1]}'") for word in match[2].split(",")]
            if len(numbers) == 1:
                self.define(Parameter(match[1], numbers[0], fixed=True), element)
            else:
                value = numbers[0] if len(numbers) == 3 else sum(numbers) / 2
                self.define(Parameter(match[1], value, (numbers[-2], numbers[-1])), element)
        if name in self.formulas:
            raise element.error("is defined twice")
        expression = element.string("Expression")
        try:
            self.formulas[name] = Formula(name, parse_formula(expression, arguments))
        except InputError as error:
            raise element.error(str(error)) from None

"""A HistFactory XML file as elements that know their line. No DTD or other outside entity is ever opened."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn, TypeVar
from xml.parsers import expat

from ...errors import InputError
from ...model.names import suggestion
from ..text import read_text

MAX_GROWTH = 10**7
"""How many characters an entity or an attribute's default may add to a file."""

_LOCATION = "InputFile HistoPath HistoName"
_SIDES = " ".join(f"Histo{part}{side}" for part in ("File", "Path", "Name") for side in ("Low", "High"))
_SCHEMA = {  # element: (attributes, children)
    "file": ("", "Combination Channel"),
    "Combination": ("OutputFilePrefix Mode", "Input Function Measurement"),
    "Input": ("", ""),
    "Function": ("Name Expression Dependents", ""),
    "Measurement": ("Name Lumi LumiRelErr BinLow BinHigh Mode ExportOnly", "POI ParamSetting ConstraintTerm Asimov"),
    "POI": ("", ""),
    "ParamSetting": ("Val Const", ""),
    "ConstraintTerm": ("Type RelativeUncertainty", ""),
    "Asimov": ("Name FixParams", ""),
    "Channel": (f"Name {_LOCATION}", "Data StatErrorConfig Sample"),
    "Data": (f"Name {_LOCATION}", ""),
    "StatErrorConfig": ("RelErrorThreshold ConstraintType", ""),
    "Sample": (f"Name NormalizeByTheory {_LOCATION}", "NormFactor OverallSys HistoSys StatError ShapeSys ShapeFactor"),
    "NormFactor": ("Name Val Low High Const", ""),
    "OverallSys": ("Name Low High", ""),
    "HistoSys": (f"Name InputFile {_SIDES}", ""),
    "StatError": (f"Activate {_LOCATION}", ""),
    "ShapeSys": (f"Name ConstraintType {_LOCATION}", ""),
    "ShapeFactor": (f"Name Const {_LOCATION}", ""),
}

Choice = TypeVar("Choice")


@dataclass
class Element:
    """One element, with checked access to its attributes."""

    tag: str
    attributes: dict[str, str]
    place: str
    parent: "Element | None" = None
    children: list["Element"] = field(default_factory=list)
    pieces: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        """The text between its tags."""
        return "".join(self.pieces).strip()

    def all(self, tag: str) -> list["Element"]:
        """Its children of one kind."""
        return [child for child in self.children if child.tag == tag]

    def describe(self, cause: str) -> str:
        """A message about this element."""
        name = f" '{self.attributes['Name']}'" if "Name" in self.attributes else ""
        return f"{self.place}: {self.tag}{name}: {cause}"

    def error(self, cause: str) -> InputError:
        """The error to raise for this element."""
        return InputError(self.describe(cause))

    def string(self, key: str) -> str:
        """An attribute that must be there."""
        if not self.attributes.get(key):
            raise self.error(f"the attribute {key} is missing")
        return self.attributes[key]

    def inherited(self, key: str) -> str:
        """The attribute of this element, or of the nearest one around it that has it."""
        if key in self.attributes:
            return self.attributes[key]
        return self.parent.inherited(key) if self.parent else ""

    def number(self, key: str, default: float | None = None) -> float:
        """An attribute that is a finite number."""
        if default is not None and key not in self.attributes:
            return default
        return self.parse_number(self.string(key), key)

    def parse_number(self, text: str, what: str) -> float:
        """Some text of this element as a finite number."""
        try:
            if math.isfinite(number := float(text)):
                return number
        except ValueError:
            pass
        raise self.error(f"{what} must be a number, not {text!r}")

    def choice(self, key: str, choices: Mapping[str, Choice], default: str | None = None) -> Choice:
        """The meaning of an attribute that is one of a few words, in any letter case."""
        word = self.string(key) if default is None else self.attributes.get(key, default)
        for known, meaning in choices.items():
            if known.lower() == word.lower():
                return meaning
        raise self.error(f"{key} must be one of {', '.join(choices)}, not {word!r}")

    def flag(self, key: str, default: bool = False) -> bool:
        """An attribute that is true or false."""
        return self.choice(key, {"True": True, "False": False}, str(default))


def read_elements(path: Path) -> Element:
    """The file's outermost element. Elements and attributes that HistFactory does not have are refused."""
    text = read_text(path)
    parser = expat.ParserCreate()
    open_elements = [Element("file", {}, str(path))]

    def refuse(cause: str) -> NoReturn:
        raise InputError(f"{path}, line {parser.CurrentLineNumber}: {cause}")

    def start(tag: str, attributes: dict[str, str]) -> None:
        parent = open_elements[-1]
        if tag not in (children := _SCHEMA[parent.tag][1].split()):
            refuse(f"a HistFactory {parent.tag} cannot hold <{tag}>{suggestion(tag, children)}")
        known = _SCHEMA[tag][0].split()
        for key in attributes:
            if key not in known:
                refuse(f"{tag} has no attribute {key}{suggestion(key, known)}")
        stripped = {key: value.strip() for key, value in attributes.items()}
        open_elements.append(Element(tag, stripped, f"{path}, line {parser.CurrentLineNumber}", parent))
        parent.children.append(open_elements[-1])

    references, tags = text.count("&"), text.count("<")

    def bound(what: str, value: str | None, uses: int) -> None:
        if len(value or "") * uses > MAX_GROWTH:
            refuse(f"{what} could add more than the limit of {MAX_GROWTH:,} characters")

    def declare(name: str, is_parameter: bool, value: str | None, *origin: str | None) -> None:
        if value is None or is_parameter or "&" in value:
            refuse(f"the entity '{name}' refers to another file or entity; only entities of plain text are read")
        bound(f"the entity '{name}'", value, references)

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda tag: open_elements.pop()
    parser.CharacterDataHandler = lambda piece: open_elements[-1].pieces.append(piece)
    parser.EntityDeclHandler = declare
    parser.AttlistDeclHandler = lambda tag, key, kind, default, _: bound(f"the default of {key}", default, tags)
    parser.SkippedEntityHandler = lambda name, is_parameter: refuse(f"the entity '{name}' is not defined in this file")
    try:
        parser.Parse(text, True)
    except expat.ExpatError as error:
        raise InputError(f"{path}, line {error.lineno}: not valid XML: {expat.ErrorString(error.code)}") from None
    return open_elements[0].children[0]

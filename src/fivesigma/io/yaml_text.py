"""YAML to and from plain values.

Keys are always names, so a channel may be called ``on`` or ``2018``, and values follow YAML 1.2, so ``1e3`` is a
number. Building them from the parser's events also finds repeated keys, and bounds nesting and aliases.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from ..errors import InputError
from .text import MAX_DEPTH

MAX_ALIASED_VALUES = 10**6
_CHARACTERS_PER_VALUE = 30  # A long text, such as a formula, counts as several values.

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_NUMBER = re.compile(r"[-+]?(([0-9]++\.?[0-9]*+|\.[0-9]++)(e[-+]?[0-9]++)?|\.inf|\.nan)$", re.IGNORECASE)
_LONG_LIST = re.compile(r"\[N(?:,\s*+N){15,}+\]".replace("N", r"-?[0-9]++(?:\.[0-9]++)?+(?:e[-+][0-9]++)?+"))
_JOINT = "\ufdd0"  # Unicode keeps this code for a program's own use.
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}


def _spaced(text: str) -> str:
    """YAML forbids tabs in indentation, but editors put them there."""
    return re.sub(r"(?m)^ *\t[ \t]*", lambda indent: indent[0].expandtabs(), text) if "\t" in text else text


def _joined(text: str) -> str:
    """Each long list of numbers made one scalar, since an event for each number would take most of the time."""
    return _LONG_LIST.sub(lambda numbers: numbers[0].replace(",", _JOINT), text)


def parse_yaml(text: str, source: str) -> Any:
    """The value of the one document in the text."""
    if _JOINT in text:
        raise InputError(f"{source}: not valid YAML: it holds U+FDD0, which is no character")
    try:
        return _Builder(yaml.parse(_joined(_spaced(text)), _LOADER), source).document()
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        context = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        context += "; the file has no-break spaces, which YAML does not take for spaces" if "\xa0" in text else ""
        raise InputError(f"{source}{line}: not valid YAML: {error.problem}{context}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{source}: not valid YAML: {str(error).splitlines()[0]}") from None


class _Builder:
    def __init__(self, events: Iterator[Any], source: str) -> None:
        self.events = events
        self.source = source
        self.anchors: dict[str, tuple[Any, int]] = {}
        self.values = self.aliased = 0

    def error(self, event: Any, cause: str) -> InputError:
        return InputError(f"{self.source}, line {event.start_mark.line + 1}: {cause}")

    def document(self) -> Any:
        found = None
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self.value(next(self.events), 0)
                if found is not None and value is not None:
                    raise self.error(event, "a second document starts here, but a file holds one model")
                found = value if found is None else found
        return found

    def value(self, event: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise self.error(event, f"nested more than {MAX_DEPTH} deep")
        if isinstance(event, yaml.AliasEvent):
            return self.alias(event)
        before = self.values
        self.values += 1
        if isinstance(event, yaml.ScalarEvent):
            self.values += len(event.value) // _CHARACTERS_PER_VALUE
            value = _text(event) if event.style or _JOINT in event.value else _scalar(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self.sequence(depth + 1)
        else:
            value = self.mapping(depth + 1)
        if event.anchor:
            self.anchors[event.anchor] = value, self.values - before
        return value

    def sequence(self, depth: int) -> list[Any]:
        values: list[Any] = []
        for item in self.members():
            if isinstance(item, yaml.ScalarEvent) and not item.style and _JOINT in item.value and "]" not in item.value:
                words = item.value.split(_JOINT)
                values += [float(word) if "." in word else _scalar(word.strip()) for word in words]
                self.values += len(words)
            else:
                values.append(self.value(item, depth))
        return values

    def members(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def alias(self, event: Any) -> Any:
        if event.anchor not in self.anchors:
            raise self.error(event, f"*{event.anchor} is not defined above")
        value, size = self.anchors[event.anchor]
        self.values += size
        self.aliased += size
        if self.aliased > MAX_ALIASED_VALUES:
            raise self.error(event, f"aliases repeat more than the limit of {MAX_ALIASED_VALUES} values")
        return value

    def mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        parents: list[Any] = []
        for key in self.members():
            if not isinstance(key, yaml.ScalarEvent):
                raise self.error(key, "a key must be a name")
            value = self.value(next(self.events), depth)
            if (name := _text(key)) in own:
                raise self.error(key, f"'{name}' appears twice")
            if name != "<<" or key.style:
                own[name] = value
                continue
            added = value if isinstance(value, list) else [value]
            if not all(isinstance(parent, dict) for parent in added):
                raise self.error(key, "only mappings can be merged with <<")
            parents += added
        return dict(item for parent in (*reversed(parents), own) for item in parent.items()) if parents else own


def _text(event: Any) -> str:
    return str(event.value.replace(_JOINT, ","))


def _scalar(text: str) -> Any:
    if not _NUMBER.match(text):
        return _WORDS.get(text.lower(), text)
    if text.isdecimal() and len(text) < 16:
        return int(text)
    return float(text.replace(".", "") if text[-1].isalpha() else text)


def line_of(text: str, path: Sequence[str | int]) -> int | None:
    """The line of the deepest part of the path that the YAML or JSON text has."""
    try:
        node = yaml.compose(_spaced(text), _LOADER)
    except yaml.YAMLError:
        return None
    line = None
    for step in path:
        if isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
            node = node.value[step]
            line = node.start_mark.line + 1
        elif isinstance(node, yaml.MappingNode) and isinstance(step, str):
            pairs = [pair for pair in node.value if str(pair[0].value).lower() == step.lower()]
            if not pairs:
                break
            key, node = next((pair for pair in pairs if pair[0].value == step), pairs[0])
            line = key.start_mark.line + 1
    return line


class Inline(dict[str, Any]):
    """A mapping that is written on one line."""


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(Inline, lambda dumper, data: dumper.represent_mapping("tag:yaml.org,2002:map", data, True))
# Names that would be read back as something else get quotes.
_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", _NUMBER, list("-+.0123456789"))
_Dumper.add_implicit_resolver("tag:yaml.org,2002:bool", re.compile("(?i)(true|false|null)$"), list("tTfFnN"))


def format_yaml(document: Any) -> str:
    """The text, with lists of numbers and innermost mappings inline."""
    return str(
        yaml.dump(document, Dumper=_Dumper, default_flow_style=None, sort_keys=False, allow_unicode=True, width=116)
    )

"""Lets commands share options: a parameter whose type is a dataclass stands for all of that class's fields."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

from ..errors import Interrupted


def flatten(command: Callable[..., None]) -> Callable[..., None]:
    """The command with each dataclass parameter spread into the separate options that Typer expects."""
    groups: dict[str, Any] = {}
    flat: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if dataclasses.is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            flat += inspect.signature(groups[name]).parameters.values()
        else:
            flat.append(parameter)

    @functools.wraps(command)
    def run(**options: Any) -> None:
        built = {
            name: group(**{f.name: options.pop(f.name) for f in dataclasses.fields(group)})
            for name, group in groups.items()
        }
        try:
            command(**built, **options)
        except Interrupted as stop:
            built["output"].show(stop.result) if "output" in built else print(stop.result)
            raise

    run.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in flat])  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in flat}
    return run

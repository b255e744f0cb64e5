"""Commands that inspect, translate and join models."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ..errors import InputError
from .options import name_option
from .output import AsJson, Output
from .source import Source

if TYPE_CHECKING:
    from ..model import Model


@dataclass(frozen=True)
class Destination:
    """The file to write."""

    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="A model file (.yaml) or HistFactory JSON (.json).")
    ]
    format: Annotated[
        Literal["model", "histfactory"] | None, typer.Option(help="'model' makes a .json a model file.")
    ] = None
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False
    json: AsJson = False

    def write(self, model: "Model") -> None:
        """Write the model, and say so."""
        from ..io.writing import convert

        Output(self.json).show(convert(model, self.output, format=self.format, force=self.force))


@dataclass(frozen=True)
class Edits:
    """Changes to make on the way, in the order of the fields."""

    channel: Annotated[list[str] | None, name_option("Keep only this channel.")] = None
    drop_channel: Annotated[list[str] | None, name_option("Remove this channel.")] = None
    drop_sample: Annotated[list[str] | None, name_option("Remove this sample.")] = None
    drop_nuisance: Annotated[list[str] | None, name_option("Remove this nuisance or group.")] = None
    smooth: Annotated[list[str] | None, name_option("Smooth this systematic's templates.")] = None
    symmetrise: Annotated[list[str] | None, name_option("Mirror the larger shift of this systematic.")] = None
    prune: Annotated[float | None, typer.Option(metavar="FRACTION", help="Remove effects smaller than this.")] = None
    scale_signal: Annotated[float | None, typer.Option(metavar="K", help="Multiply the signal.")] = None
    scale_luminosity: Annotated[float | None, typer.Option(metavar="K", help="Multiply yields and counts.")] = None
    rename: Annotated[
        list[str] | None, typer.Option(metavar="OLD=NEW", help="Rename a channel or parameter. Repeats.")
    ] = None

    def apply(self, model: "Model") -> "Model":
        """The changed model."""
        model = model.pick_channels(*self.channel) if self.channel else model
        model = model.drop_channels(*self.drop_channel) if self.drop_channel else model
        model = model.drop_samples(*self.drop_sample) if self.drop_sample else model
        model = model.drop_nuisances(*self.drop_nuisance) if self.drop_nuisance else model
        model = model.smooth(*self.smooth) if self.smooth else model
        model = model.symmetrise(*self.symmetrise) if self.symmetrise else model
        model = model if self.prune is None else model.prune(threshold=self.prune)
        model = model if self.scale_signal is None else model.scale_signal(self.scale_signal)
        model = model if self.scale_luminosity is None else model.scale_luminosity(self.scale_luminosity)
        return model.rename(dict(map(_old_and_new, self.rename))) if self.rename else model


def _old_and_new(text: str) -> tuple[str, str]:
    old, _, new = text.partition("=")
    if not (old and new):
        raise InputError(f"--rename {text}: expected OLD=NEW")
    return old, new


def check(source: Source, as_json: AsJson = False) -> None:
    """Summarise a model and look for the usual mistakes."""
    from ..io.inspection import check

    Output(as_json).show(check(source.load()))


def convert(source: Source, destination: Destination, edits: Edits) -> None:
    """Write a model as a model file or as HistFactory JSON."""
    destination.write(edits.apply(source.load()))


def combine(
    models: Annotated[
        list[str],
        typer.Argument(metavar="MODEL...", help="Models of any formats. LABEL=MODEL prefixes the channels' names."),
    ],
    destination: Destination,
    mass: Annotated[float | None, typer.Option(metavar="M", help="The $MASS of the datacards.")] = None,
) -> None:
    """Join models of disjoint data.

    Equal names are one parameter.
    """
    from ..io.loading import load_all
    from ..model.combination import join

    labels, paths = zip(*map(_label_and_path, models), strict=True)
    destination.write(join(list(zip(labels, load_all(paths, mass), strict=True))))


def _label_and_path(text: str) -> tuple[str, str]:
    label, equals, path = text.partition("=")
    return (
        (label, path) if equals and label.replace("-", "_").isidentifier() and not Path(text).exists() else ("", text)
    )


def schema() -> None:
    """Print the model file's JSON Schema, for editors."""
    from ..io.model_file.schema import json_schema

    print(json.dumps(json_schema(), indent=1))


COMMANDS = (check, convert, combine, schema)

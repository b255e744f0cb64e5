"""The options that say which model to read."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..errors import InputError

if TYPE_CHECKING:
    from ..io import SignalPoints
    from ..model import Model

MODEL_HELP = "A model file, HistFactory JSON or XML, HS3 JSON, a Combine datacard, or example:NAME."
FIX_HELP = "Hold a parameter, group or glob at VALUE, or without one at its nominal value. Repeats."


@dataclass(frozen=True)
class Source:
    """A model's file, the choice of signal, and the parameters to hold."""

    model: Annotated[str, typer.Argument(metavar="MODEL", help=MODEL_HELP, show_default=False)]
    patch: Annotated[list[Path] | None, typer.Option(metavar="FILE", help="Apply a JSON patch. Repeats.")] = None
    patchset: Annotated[Path | None, typer.Option(metavar="FILE", help="A HistFactory patchset of signals.")] = None
    point: Annotated[
        str | None, typer.Option(metavar="NAME", help="The patchset's point: a name, or values as 700,200.")
    ] = None
    mass: Annotated[float | None, typer.Option(metavar="M", help="The $MASS of a datacard.")] = None
    measurement: Annotated[str | None, typer.Option(metavar="NAME", help="The measurement, if not the first.")] = None
    fix: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help=FIX_HELP)] = None
    poi: Annotated[str | None, typer.Option(metavar="NAME", help="The signal strength to test.")] = None

    def load(self) -> "Model":
        """The model that the options describe."""
        from ..io import load

        return load(
            self.model,
            patches=self.patch or (),
            patchset=self.patchset,
            point=self.point,
            mass=self.mass,
            measurement=self.measurement,
            poi=self.poi,
            fix=self._fixes(),
        )

    def points(self) -> "SignalPoints":
        """The model at every point of the patchset."""
        from ..io import SignalPoints

        if self.patchset is None or self.point is not None or self.mass is not None:
            raise InputError(f"{self.model}: all signal points are used, so give --patchset without --point or --mass")
        patches, fix = self.patch or (), self._fixes()
        return SignalPoints(
            self.model, self.patchset, patches=patches, measurement=self.measurement, poi=self.poi, fix=fix
        )

    def _fixes(self) -> dict[str, float | None]:
        return dict(map(_assignment, self.fix or ()))


def _assignment(text: str) -> tuple[str, float | None]:
    name, equals, value = text.rpartition("=")
    if not equals:
        return text.strip(), None
    try:
        number = float(value)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"--fix {text}: '{value}' is not a finite number")
    return name.strip(), number

"""The options that the statistical commands share. Each group's ``keywords`` are those of the library."""

from dataclasses import dataclass
from typing import Annotated, Any

import typer


@dataclass(frozen=True)
class Data:
    """Which data to fit, and how."""

    blind: Annotated[bool, typer.Option("--blind", help="Replace the data by the nominal background.")] = False
    inject: Annotated[float | None, typer.Option(metavar="MU", help="Replace them by that with a signal.")] = None
    uncapped: Annotated[bool, typer.Option("--uncapped", help="Let the signal strength go negative.")] = False

    def keywords(self) -> dict[str, Any]:
        return dict(vars(self))


@dataclass(frozen=True)
class Test:
    """The statistic, the ensemble and the hypotheses."""

    statistic: Annotated[str | None, typer.Option(metavar="NAME", help="lhc (default), tevatron, lep or count.")] = None
    ensemble: Annotated[
        str | None, typer.Option(metavar="NAME", help="checked (default), plug-in or prior-predictive.")
    ] = None
    alternative: Annotated[
        str | None, typer.Option(metavar="MODEL", help="A test hypothesis that need not contain the null.")
    ] = None
    truth: Annotated[str | None, typer.Option(metavar="MODEL", help="Draw the toys from this model.")] = None

    def keywords(self) -> dict[str, Any]:
        from ..io import load

        models = {name: load(path) for name in ("alternative", "truth") if (path := getattr(self, name))}
        return vars(self) | models

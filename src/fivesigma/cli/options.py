"""The options that the statistical commands share. Each group's ``keywords`` are those of the library."""

from dataclasses import dataclass
from typing import Annotated, Any

import typer

from ..errors import InputError

Ensemble = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="checked (default), plug-in, prior-predictive, posterior-predictive or conditional."
    ),
]
Method = Annotated[str, typer.Option(metavar="NAME", help="toys or asymptotic.")]
Methods = Annotated[list[str] | None, typer.Option(metavar="NAME", help="A method to show. Repeats.")]
Beta = Annotated[
    float | None, typer.Option(metavar="B", help="The chance that the confidence set misses. Default: 1.97e-9.")
]
Treat = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=HOW", help="Treat a nuisance, group or glob as plug-in, prior or supremum. Repeats."),
]


def name_option(help: str, metavar: str = "NAME") -> Any:
    """An option that picks parts of a model by their names."""
    return typer.Option(metavar=metavar, help=f"{help} Takes globs; repeats.")


def given(**options: Any) -> dict[str, Any]:
    """The options that the user gave, which leaves the others to the library's defaults."""
    return {name: value for name, value in options.items() if value is not None and value is not False}


def treatments(texts: list[str] | None) -> dict[str, str] | None:
    """The ``--treat`` options as the library takes them, in the order in which they were last given."""
    found: dict[str, str] = {}
    for text in texts or ():
        name, equals, how = (part.strip() for part in text.rpartition("="))
        if not (name and equals):
            raise InputError(f"--treat {text}: expected NAME=plug-in, NAME=prior or NAME=supremum")
        found.pop(name, None)
        found[name] = how.lower()
    return found or None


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
    ensemble: Ensemble = None
    treat: Treat = None
    alternative: Annotated[
        str | None, typer.Option(metavar="MODEL", help="A test hypothesis that need not contain the null.")
    ] = None
    truth: Annotated[str | None, typer.Option(metavar="MODEL", help="Draw the toys from this model.")] = None

    def keywords(self) -> dict[str, Any]:
        from ..io import load

        models = {name: load(path) for name in ("alternative", "truth") if (path := getattr(self, name))}
        return vars(self) | models | {"treat": treatments(self.treat)}

"""Commands that test many signals at once."""

from dataclasses import dataclass, replace
from typing import Annotated, Any

import typer

from ..errors import InputError
from .options import Ensemble, Treat, treatments
from .output import Output
from .source import Source
from .toys import Toys

BACKGROUND_HELP = (
    "dijet3, dijet4, dijet5, diphoton, exppolyN, powerN, bernsteinN; or columns of the file, with commas between, "
    "each with a free coefficient. Default: auto, the best exppoly or power."
)
WIDTH_HELP = (
    "The Gaussian's sigma, the Breit-Wigner's full width, or the window's length: 2.5, 4% or 2bins; a scan, as "
    "1%:10%; or linear, as 2@200,13@2000. Default: one bin; windows of 1 to 10."
)


@dataclass(frozen=True)
class Shapes:
    """The background and the signals of a spectrum."""

    background: Annotated[str | None, typer.Option(metavar="NAME", help=BACKGROUND_HELP)] = None
    fixed: Annotated[bool, typer.Option("--fixed", help="Take the background's columns as they are.")] = False
    energy: Annotated[
        float | None, typer.Option(metavar="E", help="The collision energy, in the edges' units. Default: 13000.")
    ] = None
    signal: Annotated[
        str | None, typer.Option(metavar="NAME", help="gaussian (default), breit-wigner, cauchy, window, or a column.")
    ] = None
    width: Annotated[str | None, typer.Option(metavar="W", help=WIDTH_HELP)] = None
    locations: Annotated[
        int | None, typer.Option(metavar="N", help="So many even locations. Default: as fine as is needed.")
    ] = None


def bump(
    source: Source,
    shapes: Shapes,
    toys: Toys,
    output: Output,
    range: Annotated[tuple[float, float] | None, typer.Option(metavar="L U", help="Where to search.")] = None,
    sides: Annotated[str, typer.Option(metavar="NAME", help="peaks, troughs or both.")] = "peaks",
    weight: Annotated[
        str | None, typer.Option(metavar="FORMULA", help="The weight of location x in ave and exp, such as 1/x.")
    ] = None,
    statistic: Annotated[str | None, typer.Option(metavar="NAMES", help="Some of sup,ave,exp. Default: all.")] = None,
    method: Annotated[str, typer.Option(metavar="NAME", help="toys, gaussian or upcrossings.")] = "toys",
    ensemble: Ensemble = None,
    treat: Treat = None,
    blind: Annotated[bool, typer.Option("--blind", help="Replace the models' data by the nominal background.")] = False,
    inject: Annotated[float | None, typer.Option(metavar="MU", help="Replace them by that with a signal.")] = None,
    inject_at: Annotated[str | None, typer.Option(metavar="NAME", help="The point or mass of that signal.")] = None,
) -> None:
    """Local and global significance among many signals.

    MODEL is a spectrum (CSV of low edge, high edge and count; FILE.root:HISTOGRAM; HEPData YAML), a model with
    --patchset, or a datacard with $MASS.
    """
    signals = _signals(source)
    from ..inference.bump import bump

    search: dict[str, Any] = {"range": range, "sides": sides, "weight": weight, "statistic": statistic}
    search |= {"method": method, "ensemble": ensemble, "treat": treatments(treat)}
    search |= {"blind": blind, "inject": inject, "inject_at": inject_at}
    output.show(bump(signals, **vars(shapes), **search, **toys.keywords()))


def false_exclusions(
    source: Source,
    toys: Toys,
    output: Output,
    cl: Annotated[float, typer.Option(help="The confidence level of each exclusion.")] = 0.95,
    hypothesis: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="background, or a signal's name. Repeats. Default: all.")
    ] = None,
    method: Annotated[str, typer.Option(metavar="NAME", help="The critical values: toys or asymptotic.")] = "toys",
) -> None:
    """How often is at least one of many signals excluded?"""
    signals = _signals(source)
    from ..inference.bump import false_exclusions

    output.show(false_exclusions(signals, cl=cl, hypotheses=hypothesis or None, method=method, **toys.keywords()))


def _signals(source: Source) -> Any:
    """A spectrum, or signal points."""
    from ..inference.bump.points import find_points, mass_points
    from ..io.spectrum import holds_spectrum, read_spectrum

    if source.patchset is None and holds_spectrum(source.model):
        for name, value in vars(source).items():
            if name != "model" and value not in (None, []):
                raise InputError(f"{source.model}: --{name} is for a model, but this is a spectrum")
        return read_spectrum(source.model)
    if source.patchset is None and source.mass is None:
        return mass_points(source.model, lambda mass: replace(source, mass=mass).load())
    return find_points(source.points())


COMMANDS = (bump, false_exclusions)

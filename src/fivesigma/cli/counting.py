"""Commands for one counting experiment."""

from dataclasses import dataclass
from typing import Annotated, Any

import typer

from .output import Output

Observed = Annotated[float, typer.Option(metavar="N", help="The number of events seen.")]
PriorFamily = Annotated[
    str | None,
    typer.Option(
        metavar="FAMILY",
        help="gaussian, gamma or log-normal: --background and --sigma are a prior's mean and width, not a measurement.",
    ),
]


@dataclass(frozen=True)
class Experiment:
    """What is known of the background, and the methods to apply."""

    background: Annotated[
        float | None, typer.Option(metavar="X", help="The background: as measured or, for coverage, the true one.")
    ] = None
    sigma: Annotated[float | None, typer.Option(metavar="S", help="Its Gaussian uncertainty, in events.")] = None
    sideband: Annotated[float | None, typer.Option(metavar="M", help="The events in a sideband.")] = None
    tau: Annotated[
        float | None, typer.Option(metavar="T", help="The sideband's expected count over the background.")
    ] = None
    method: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A method to show; repeats. Default: all that apply.")
    ] = None
    beta: Annotated[
        float | None,
        typer.Option(metavar="B", help="The chance that the confidence set misses the background. Default: 1.97e-9."),
    ] = None

    def keywords(self) -> dict[str, Any]:
        """The options that were given, as the library names them."""
        return {"methods" if key == "method" else key: value for key, value in vars(self).items() if value is not None}


def count(observed: Observed, experiment: Experiment, output: Output, prior: PriorFamily = None) -> None:
    """Every p value for one count. Give --background and --sigma, or --sideband and --tau."""
    from .. import counting

    output.show(counting.count(observed, prior=prior, **experiment.keywords()))


def coverage(
    experiment: Experiment,
    output: Output,
    alpha: Annotated[
        list[float] | None, typer.Option(metavar="A", help="A threshold for p; repeats. Default: 1 to 5 sigma.")
    ] = None,
    ensemble: Annotated[str, typer.Option(metavar="NAME", help="frequentist or prior-predictive.")] = "frequentist",
    signal: Annotated[float | None, typer.Option(metavar="EVENTS", help="Also give the power against it.")] = None,
) -> None:
    """Are these p values uniform? Give the true --background, and --sigma or --tau."""
    from .. import counting

    output.show(counting.counting_coverage(alpha=alpha, ensemble=ensemble, signal=signal, **experiment.keywords()))


def monotonicity(observed: Observed, experiment: Experiment, output: Output, prior: PriorFamily = None) -> None:
    """Does each p value for one count rise as the uncertainty grows to the one given?"""
    from .. import counting

    output.show(counting.monotonicity(observed, prior=prior, **experiment.keywords()))


COMMANDS = (count, coverage, monotonicity)

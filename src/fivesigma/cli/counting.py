"""Commands for one counting experiment, and those that judge p values there or on a model."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..errors import InputError
from .options import Beta, Data, Methods, Treat, given, treatments
from .output import Output
from .source import MODEL_HELP, Source
from .toys import Toys

if TYPE_CHECKING:
    from ..model import Model

OBSERVED = typer.Option(metavar="N", help="The number of events seen.")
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
    method: Methods = None
    beta: Beta = None

    def keywords(self) -> dict[str, Any]:
        """The options that were given, as the library names them."""
        return given(**vars(self) | {"method": None}, methods=self.method)


def count(
    observed: Annotated[float, OBSERVED], experiment: Experiment, output: Output, prior: PriorFamily = None
) -> None:
    """Every p value for one count. Give --background and --sigma, or --sideband and --tau."""
    from .. import counting

    output.show(counting.count(observed, prior=prior, **experiment.keywords()))


@dataclass(frozen=True)
class Subject(Source):
    """A model, if the command is not about a counting experiment."""

    model: Annotated[str, typer.Argument(metavar="[MODEL]", help=MODEL_HELP, show_default=False)] = ""

    def arguments(self, **for_a_model: Any) -> tuple["Model | None", dict[str, Any]]:
        """The model and the options for it that were given. Without one, they are refused."""
        if self.model:
            return self.load(), given(**for_a_model)
        for name in given(**for_a_model | vars(self) | {"model": None, "progress": None}):
            raise InputError(
                f"--{'seed' if name == 'rng' else name} needs a MODEL; a counting experiment is summed exactly"
            )
        return None, {}


def coverage(
    subject: Subject,
    experiment: Experiment,
    toys: Toys,
    output: Output,
    alpha: Annotated[
        list[float] | None, typer.Option(metavar="A", help="A threshold for p; repeats. Default: 1 to 5 sigma.")
    ] = None,
    ensemble: Annotated[str, typer.Option(metavar="NAME", help="frequentist or prior-predictive.")] = "frequentist",
    signal: Annotated[
        float | None, typer.Option(metavar="S", help="Also give the power against it: events, or a model's strength.")
    ] = None,
    exclusion: Annotated[
        bool, typer.Option("--exclusion", help="How often CLs, CLs+b and Bayesian limits exclude a true --signal.")
    ] = False,
    fitted: Annotated[bool, typer.Option("--fitted", help="Take the null fit as true, not the nominal model.")] = False,
    statistic: Annotated[str | None, typer.Option(metavar="NAME", help="The toys' statistic, in place of lhc.")] = None,
    treat: Treat = None,
    truth: Annotated[str | None, typer.Option(metavar="MODEL", help="Draw the outer toys from this model.")] = None,
) -> None:
    """Are these p values uniform?

    Give a MODEL, or the true --background with --sigma or --tau.
    """
    model, options = subject.arguments(
        exclusion=exclusion, fitted=fitted, statistic=statistic, treat=treatments(treat), truth=truth, **toys.keywords()
    )
    if truth:
        options["truth"] = Source(truth).load()
    from ..inference.coverage import coverage

    output.show(coverage(model, alpha=alpha, ensemble=ensemble, signal=signal, **experiment.keywords(), **options))


def monotonicity(
    subject: Subject,
    experiment: Experiment,
    data: Data,
    toys: Toys,
    output: Output,
    observed: Annotated[float | None, OBSERVED] = None,
    prior: PriorFamily = None,
    treat: Treat = None,
) -> None:
    """Does each p value rise as the uncertainty grows?

    Give a MODEL, or the options of count.
    """
    model, options = subject.arguments(treat=treatments(treat), **data.keywords(), **toys.keywords())
    if model is None and observed is None:
        raise InputError("give a MODEL, or --observed and a background")
    options |= given(observed=observed, prior=prior)
    from ..inference.coverage import monotonicity

    output.show(monotonicity(model, **experiment.keywords(), **options))


COMMANDS = (count, coverage, monotonicity)

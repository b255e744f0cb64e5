"""Commands that bound the signal strength, and that say what a search can reach."""

from dataclasses import dataclass
from typing import Annotated, Any

import typer

from .export import Export
from .options import Data, Method, Test, given
from .output import Output
from .source import Source
from .toys import Threads, Toys

Level = Annotated[float, typer.Option(help="The confidence level, or the credibility.")]
Cutoff = Annotated[float | None, typer.Option(metavar="X", help="For bayes: where the prior is cut off.")]


@dataclass(frozen=True)
class Bayes:
    """The options of the Bayesian method."""

    prior: Annotated[
        str | None, typer.Option(metavar="TEXT", help="For bayes: flat (default), yield, or a formula in mu.")
    ] = None
    mu_max: Cutoff = None
    profiled: Annotated[
        bool, typer.Option("--profiled", help="For bayes: fit the nuisances instead of integrating over them.")
    ] = False

    def keywords(self) -> dict[str, Any]:
        return given(**vars(self))


def limit(
    source: Source,
    test: Test,
    data: Data,
    toys: Toys,
    bayes: Bayes,
    output: Output,
    export: Export,
    cl: Level = 0.95,
    method: Annotated[str, typer.Option(metavar="NAME", help="toys, asymptotic or bayes.")] = "toys",
    criterion: Annotated[str | None, typer.Option(metavar="NAME", help="cls (default), or clsb for CLs+b.")] = None,
    asimov: Annotated[
        str | None, typer.Option(metavar="NAME", help="For asymptotic: post-fit (default) or pre-fit Asimov data.")
    ] = None,
    no_expected: Annotated[bool, typer.Option("--no-expected", help="For bayes: only the observed limit.")] = False,
) -> None:
    """How large can the signal be?

    --precision is that of the limits, 1% by default.
    """
    model, options = source.load(), test.keywords() | data.keywords() | toys.keywords() | bayes.keywords()
    from ..inference.limit import limit

    options |= {"expected": False} if no_expected else {}
    export.show(limit(model, cl=cl, method=method, criterion=criterion, asimov=asimov, **options), output)


def interval(
    source: Source,
    test: Test,
    data: Data,
    toys: Toys,
    bayes: Bayes,
    output: Output,
    cl: Level = 0.68,
    method: Annotated[
        str, typer.Option(metavar="NAME", help="toys (Feldman-Cousins), asymptotic (profile likelihood) or bayes.")
    ] = "toys",
    kind: Annotated[str | None, typer.Option(metavar="NAME", help="For bayes: shortest (default) or central.")] = None,
) -> None:
    """Where does the signal strength lie?

    --precision is that of each end's distance from the best fit.
    """
    model, options = source.load(), test.keywords() | data.keywords() | toys.keywords() | bayes.keywords()
    from ..inference.interval import interval

    output.show(interval(model, cl=cl, method=method, **options, **given(kind=kind)))


def contour(
    source: Source,
    first: Annotated[str, typer.Argument(metavar="FIRST", help="A free parameter or a signal sample.")],
    second: Annotated[str, typer.Argument(metavar="SECOND", help="Another.")],
    data: Data,
    output: Output,
    method: Annotated[str, typer.Option(metavar="NAME", help="profile or bayes.")] = "profile",
    cl: Annotated[list[float] | None, typer.Option(help="A level. Repeats. Default: 0.68 and 0.95.")] = None,
    mu_max: Cutoff = None,
    precision: Annotated[
        float | None, typer.Option(metavar="R", help="For bayes: the relative error to reach.")
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="For bayes: the seed.")] = None,
    threads: Threads = None,
) -> None:
    """Where do two signal strengths lie together?"""
    model = source.load()
    from ..inference.contour import contour

    options: dict[str, Any] = data.keywords() | {"precision": precision, "rng": seed, "threads": threads}
    options |= {"progress": True, "cl": cl or (0.68, 0.95)}
    output.show(contour(model, first, second, method=method, mu_max=mu_max, **options))


def sensitivity(
    source: Source,
    test: Test,
    toys: Toys,
    output: Output,
    method: Method = "toys",
    mu: Annotated[float, typer.Option(help="The strength of the signal, if it is real.")] = 1.0,
    systematics: Annotated[
        str, typer.Option(metavar="RULE", help="With more data they stay fixed, or shrink with its square root.")
    ] = "fixed",
    no_luminosity: Annotated[bool, typer.Option("--no-luminosity", help="Leave out the luminosity factors.")] = False,
) -> None:
    """What can this search reach? It reads no data."""
    model, options = source.load(), test.keywords() | toys.keywords()
    from ..inference.sensitivity import sensitivity

    output.show(
        sensitivity(model, mu=mu, method=method, systematics=systematics, luminosity=not no_luminosity, **options)
    )


COMMANDS = (limit, interval, contour, sensitivity)

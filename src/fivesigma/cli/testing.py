"""Commands that fit a model and test hypotheses on it."""

from typing import Annotated

import typer

from .options import Beta, Data, Method, Methods, Test, Treat, treatments
from .output import Output
from .source import Source
from .toys import Toys

SIGNIFICANCE_METHODS = (
    "toys, asymptotic, bartlett, double-bootstrap, fast-double-bootstrap, supremum or confidence-set."
)


def significance(
    source: Source,
    test: Test,
    data: Data,
    toys: Toys,
    output: Output,
    method: Annotated[str, typer.Option(metavar="NAME", help=SIGNIFICANCE_METHODS)] = "toys",
    mu: Annotated[float, typer.Option(help="The rival signal strength of the tevatron and lep statistics.")] = 1.0,
    beta: Beta = None,
    discrepancy: Annotated[
        str | None, typer.Option(metavar="NAME", help="chi-square or deviance, in the posterior-predictive ensemble.")
    ] = None,
) -> None:
    """How surprising are the data without a signal?"""
    model, options = source.load(), test.keywords() | data.keywords() | toys.keywords()
    from ..inference.significance import significance

    output.show(significance(model, method=method, mu=mu, beta=beta, discrepancy=discrepancy, **options))


def compare(
    source: Source,
    data: Data,
    toys: Toys,
    output: Output,
    method: Methods = None,
    treat: Treat = None,
    beta: Beta = None,
) -> None:
    """Every p value that applies to a model, side by side."""
    model, options = source.load(), data.keywords() | toys.keywords()
    from ..inference.compare import compare

    output.show(compare(model, methods=method, treat=treatments(treat), beta=beta, **options))


def cls(
    source: Source,
    test: Test,
    data: Data,
    toys: Toys,
    output: Output,
    method: Method = "toys",
    mu: Annotated[float, typer.Option(help="The signal strength to test.")] = 1.0,
) -> None:
    """Is this signal excluded?"""
    model, options = source.load(), test.keywords() | data.keywords() | toys.keywords()
    from ..inference.cls import cls

    output.show(cls(model, mu, method=method, **options))


def fit(source: Source, data: Data, output: Output) -> None:
    """The best fit, with errors."""
    model = source.load()
    from ..inference.fit import fit

    output.show(fit(model, **data.keywords()))


COMMANDS = (significance, compare, cls, fit)

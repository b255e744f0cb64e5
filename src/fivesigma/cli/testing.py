"""Commands that fit a model and test hypotheses on it."""

from typing import Annotated

import typer

from .options import Data, Test
from .output import Output
from .source import Source
from .toys import Toys

Method = Annotated[str, typer.Option(metavar="NAME", help="toys or asymptotic.")]


def significance(
    source: Source,
    test: Test,
    data: Data,
    toys: Toys,
    output: Output,
    method: Method = "toys",
    mu: Annotated[float, typer.Option(help="The rival signal strength of the tevatron and lep statistics.")] = 1.0,
) -> None:
    """How surprising are the data without a signal?"""
    model, options = source.load(), test.keywords() | data.keywords() | toys.keywords()
    from ..inference.significance import significance

    output.show(significance(model, method=method, mu=mu, **options))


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


COMMANDS = (significance, cls, fit)

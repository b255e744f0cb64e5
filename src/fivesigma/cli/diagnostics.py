"""Commands that check a fit, and the report."""

import dataclasses
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from ..errors import InputError
from .export import Export
from .options import Data, Method, Test, name_option
from .output import Output
from .source import Source
from .toys import Toys

Channels = Annotated[list[str] | None, name_option("Show this channel.")]


def _groups(texts: list[str] | None) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for text in texts or ():
        name, equals, members = text.partition("=")
        patterns = [pattern.strip() for pattern in (members if equals else name).split(",")]
        if not (name.strip() and all(patterns)):
            raise InputError(f"--group {text}: expected NAME=A,B")
        groups.setdefault(name.strip(), []).extend(patterns)
    return groups


def pulls(source: Source, data: Data, output: Output) -> None:
    """How far does the fit move and narrow each nuisance?"""
    model = source.load()
    from ..inference.diagnostics import pulls

    output.show(pulls(model, **data.keywords()))


def correlations(source: Source, data: Data, output: Output) -> None:
    """The correlation matrix of the best fit."""
    model = source.load()
    from ..inference.diagnostics import correlations

    output.show(correlations(model, **data.keywords()))


def impacts(
    source: Source,
    data: Data,
    output: Output,
    group: Annotated[
        list[str] | None, name_option("Also give the impact of these nuisances together.", "NAME=A,B")
    ] = None,
) -> None:
    """Which nuisances matter to the signal strength?"""
    model, groups = source.load(), _groups(group)
    from ..inference.diagnostics import impacts

    output.show(impacts(model, groups=groups, **data.keywords()))


def yields(
    source: Source,
    data: Data,
    output: Output,
    channel: Channels = None,
    view: Annotated[
        str, typer.Option(metavar="NAME", help="The figure: post-fit, pre-fit, or merged (all bins by log s/b).")
    ] = "post-fit",
) -> None:
    """Data and predictions, before and after the fit."""
    model = source.load()
    from ..inference.diagnostics import yields

    output.show(yields(model, channels=channel or "*", view=view, **data.keywords()))


def variations(
    source: Source,
    output: Output,
    nuisance: Annotated[str | None, typer.Option(metavar="NAME", help="Default: the one that does most.")] = None,
    channel: Channels = None,
    sample: Annotated[list[str] | None, name_option("Show this sample.")] = None,
) -> None:
    """A systematic's up and down shapes."""
    model = source.load()
    from ..inference.diagnostics import variations

    output.show(variations(model, nuisance, channels=channel or "*", samples=sample or "*"))


def scan(
    source: Source,
    data: Data,
    output: Output,
    export: Export,
    parameter: Annotated[str | None, typer.Option(metavar="NAME", help="Default: the signal strength.")] = None,
    range: Annotated[tuple[float, float] | None, typer.Option(metavar="L U", help="Default: three sigma.")] = None,
    points: Annotated[int, typer.Option(metavar="N", help="The number of values.")] = 61,
) -> None:
    """The profile likelihood of one parameter."""
    model = source.load()
    from ..inference.diagnostics import scan

    export.show(scan(model, parameter, range=range, points=points, **data.keywords()), output)


def gof(
    source: Source,
    data: Data,
    toys: Toys,
    output: Output,
    statistic: Annotated[str, typer.Option(metavar="NAME", help="saturated or ks (Kolmogorov-Smirnov).")] = "saturated",
    method: Method = "toys",
) -> None:
    """Does the model describe the data?"""
    model = source.load()
    from ..inference.diagnostics import gof

    output.show(gof(model, statistic=statistic, method=method, **data.keywords(), **toys.keywords()))


def compatibility(
    source: Source,
    data: Data,
    toys: Toys,
    output: Output,
    group: Annotated[list[str] | None, name_option("Give these channels one strength.", "NAME=A,B")] = None,
    method: Method = "toys",
) -> None:
    """Do the channels agree on the signal strength?"""
    model, groups = source.load(), _groups(group)
    from ..inference.diagnostics import compatibility

    output.show(compatibility(model, groups=groups, method=method, **data.keywords(), **toys.keywords()))


def report(
    source: Source,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The page to write (.html).")],
    test: Test,
    data: Data,
    toys: Toys,
    method: Method = "toys",
    cl: Annotated[float, typer.Option(help="The confidence level of the limit.")] = 0.95,
    as_json: Annotated[bool, typer.Option("--json", help="Print all the results as JSON.")] = False,
) -> None:
    """Significance, limit and every check, on one page."""
    model, options = source.load(), test.keywords() | data.keywords() | toys.keywords()
    from ..display.report import report

    words = [word for group in (source, test, data, toys) for word in _words(group)]
    command = shlex.join(["fivesigma", "report", *words, "--method", method, "--cl", str(cl), "-o", str(output)])
    Output(as_json).show(report(model, output, method=method, cl=cl, command=command, **options))


def _words(group: Any) -> Iterator[str]:
    """A group's options as they would be typed, but for defaults and for where the toys run."""
    for field in dataclasses.fields(group):
        value, option = getattr(group, field.name), f"--{field.name.replace('_', '-')}"
        if field.name == "model":
            yield value
        elif value != field.default and field.name not in ("threads", "save", "cluster"):
            for one in value if isinstance(value, list) else [value]:
                yield option if one is True else f"{option}={one}"


COMMANDS = (report, pulls, correlations, impacts, yields, variations, scan, gof, compatibility)

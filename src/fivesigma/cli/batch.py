"""Commands for long runs: whole grids of signals, and joining shards."""

import itertools
import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from ..errors import InputError, UntrustedResultError
from .export import Export
from .options import Data, Method, Test
from .output import Output
from .source import Source
from .toys import Threads, Toys

MOST_MASSES = 100_000
MASSES_HELP = "A datacard's masses, or one for each MODEL: 120,125,130 or FROM:TO:STEP."


def grid(
    source: Source,
    test: Test,
    data: Data,
    toys: Toys,
    output: Output,
    export: Export,
    others: Annotated[
        list[str] | None, typer.Argument(metavar="[MODEL]...", help="More models, each a point.", show_default=False)
    ] = None,
    masses: Annotated[str | None, typer.Option(metavar="LIST", help=MASSES_HELP)] = None,
    only: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this point or glob. Repeats.")] = None,
    limits: Annotated[bool, typer.Option("--limits", help="Find the upper limit at each point too.")] = False,
    method: Method = "toys",
    mu: Annotated[float, typer.Option(help="The signal strength to test.")] = 1.0,
    cl: Annotated[float, typer.Option(help="The confidence level.")] = 0.95,
) -> None:
    """CLs at every signal point, and the contour."""
    models = _models(source, others or [], None if masses is None else _masses(masses))
    options = test.keywords() | data.keywords() | toys.keywords()
    from ..inference.grid import grid

    result = grid(models, mu, method=method, cl=cl, limits=limits, only=only, **options)
    try:
        export.show(result, output)
    except UntrustedResultError:  # the table marks the points at fault, and the rest are good
        export.write(result)
        raise


def _models(source: Source, others: list[str], masses: list[float] | None) -> Any:
    """The points that the options describe, each to be read on its own so that a bad one stops no other."""
    paths = [source.model, *others]
    if not others and masses is None:
        if source.patchset is None:
            raise InputError(f"{source.model}: a grid needs --patchset, --masses or several models")
        return source.points()
    if source.patchset or (masses and source.mass is not None):
        raise InputError("give the points in one way only: by --patchset, or by --masses (not --mass) or models")
    if len(set(paths)) < len(paths):
        raise InputError(f"{max(paths, key=paths.count)}: is given twice")
    if masses is None:
        return {path: replace(source, model=path).load for path in paths}
    if not others:
        return {mass: replace(source, mass=mass).load for mass in masses}
    if len(masses) != len(paths):
        raise InputError(f"--masses: there are {len(masses)} for {len(paths)} models")
    return {mass: replace(source, model=path).load for mass, path in zip(masses, paths, strict=True)}


def _masses(text: str) -> list[float]:
    masses: list[float] = []
    for part in re.findall(r"[^\s,;]+", text) or [text]:
        try:
            numbers = [float(number) for number in part.split(":")]
            first, last, step = numbers if len(numbers) > 1 else (numbers[0], numbers[0], 1)
            steps = math.floor((last - first) / step + 1e-9)
        except (ValueError, ArithmeticError):
            steps = -1
        if steps < 0 or not math.isfinite(step):
            raise InputError(f"--masses: '{part}' is neither a number nor FROM:TO:STEP")
        if len(masses) + steps >= MOST_MASSES:
            raise InputError(f"--masses: there are more than the limit of {MOST_MASSES:,}")
        masses += [float(f"{first + k * step:.12g}") for k in range(steps + 1)]
    if len(set(masses)) < len(masses):
        raise InputError(
            f"--masses: {next(a for a, b in itertools.pairwise(sorted(masses)) if a == b):g} appears twice"
        )
    return masses


def merge(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="What the shards wrote with --save.")],
    output: Output,
    threads: Threads = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler for any run that no shard foresaw.")
    ] = None,
) -> None:
    """Join shards, or show a saved run again."""
    from ..inference.merge import merge

    output.show(merge(files, threads=threads, cluster=cluster, progress=True))


COMMANDS = (grid, merge)

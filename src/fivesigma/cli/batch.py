"""Commands for long runs: whole grids of signals, and joining shards."""

from pathlib import Path
from typing import Annotated

import typer

from .output import Output


def merge(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="What the shards wrote with --save.")],
    output: Output,
    threads: Annotated[int | None, typer.Option(metavar="N", help="Default: all usable cores.")] = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler for any run that no shard foresaw.")
    ] = None,
) -> None:
    """Join shards, or show a saved run again."""
    from ..inference.merge import merge

    output.show(merge(files, threads=threads, cluster=cluster, progress=True))


COMMANDS = (merge,)

"""The options that say how many toys to draw, and where."""

from dataclasses import dataclass
from typing import Annotated, Any

import typer

from .options import given

Threads = Annotated[int | None, typer.Option(metavar="N", help="Default: all usable cores.")]


@dataclass(frozen=True)
class Toys:
    """How many toys to draw, and where."""

    precision: Annotated[
        float | None, typer.Option(metavar="R", help="The relative Monte Carlo error to reach. Default: 0.01 in z.")
    ] = None
    toys: Annotated[float | None, typer.Option(metavar="N", help="Exactly this many toys for each hypothesis.")] = None
    sampling: Annotated[
        str | None, typer.Option(metavar="NAME", help="adaptive (importance sampling; default) or plain.")
    ] = None
    seed: Annotated[int | None, typer.Option(metavar="N", help="The seed. Default: a fixed one.")] = None
    threads: Threads = None
    save: Annotated[
        str | None, typer.Option(metavar="FILE", help="Keep a checkpoint there, and resume from it if it exists.")
    ] = None
    shard: Annotated[
        str | None, typer.Option(metavar="I/K", help="Run share I of K, given --toys and --save; merge joins them.")
    ] = None
    cluster: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler.")] = None

    def keywords(self) -> dict[str, Any]:
        return given(**vars(self) | {"seed": None}, rng=self.seed, progress=True)

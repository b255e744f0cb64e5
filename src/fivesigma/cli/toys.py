"""The options that say how many toys to draw, and where."""

from dataclasses import dataclass
from typing import Annotated, Any

import typer


@dataclass(frozen=True)
class Toys:
    """How many toys to draw, and where."""

    precision: Annotated[
        float | None, typer.Option(metavar="R", help="The relative Monte Carlo error to reach. Default: 0.01 in z.")
    ] = None
    toys: Annotated[float | None, typer.Option(metavar="N", help="Exactly this many toys for each hypothesis.")] = None
    sampling: Annotated[str, typer.Option(metavar="NAME", help="adaptive (importance sampling) or plain.")] = "adaptive"
    seed: Annotated[int | None, typer.Option(metavar="N", help="The seed. Default: a fixed one.")] = None
    threads: Annotated[int | None, typer.Option(metavar="N", help="Default: all usable cores.")] = None
    save: Annotated[
        str | None, typer.Option(metavar="FILE", help="Keep a checkpoint there, and resume from it if it exists.")
    ] = None
    shard: Annotated[
        str | None, typer.Option(metavar="I/K", help="Run share I of K, given --toys and --save; merge joins them.")
    ] = None
    cluster: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler.")] = None

    def keywords(self) -> dict[str, Any]:
        return {"rng" if name == "seed" else name: value for name, value in vars(self).items()} | {"progress": True}

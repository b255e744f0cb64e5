"""Time the diagnostics and the report against their targets. Exits with status 1 if one is missed.

Usage: python benchmarks/diagnostics.py [--no-peer] [NAME...]

The names are those of files in $FIVESIGMA_DATA/histfactory to report on, by default 4top. The diagnostics and
NextStat's ranking run on one core, and the report on all.
"""

import os
import statistics
import sys
import tempfile
import timeit
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import peers
from threadpoolctl import threadpool_limits

import fivesigma

FOLDER = Path(os.environ["FIVESIGMA_DATA"]) / "histfactory"
SPEED_UP = 20


def measurements(names: list[str], with_peer: bool) -> Iterator[tuple[str, float, float | None]]:
    """Each job's name, its seconds, and its target."""
    model = fivesigma.load(FOLDER / "4top.json")
    fivesigma.fit(model)  # loads the kernels
    checks = fivesigma.impacts, fivesigma.pulls, fivesigma.correlations, fivesigma.yields, fivesigma.scan
    jobs = {check.__name__: partial(check, model) for check in checks} | {
        "gof": partial(fivesigma.gof, model, threads=1)
    }
    with threadpool_limits(1):
        seconds = {name: statistics.median(timeit.repeat(job, number=1, repeat=3)) for name, job in jobs.items()}
    for name, taken in seconds.items():
        yield f"{name}, 4top", taken, 2 if name == "impacts" else None
    if with_peer and (found := peers.run("nextstat", "ranking", FOLDER / "4top.json", 1)):
        peer = found["seconds"]
        yield "NextStat's ranking, 4top", peer, None
        yield f"impacts again: {peer / seconds['impacts']:.0f} times as fast", seconds["impacts"], peer / SPEED_UP
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            job = partial(fivesigma.report, fivesigma.load(FOLDER / f"{name}.json"), Path(folder) / "report.html")
            yield f"report, {name}", timeit.timeit(job, number=1), 120


def main(arguments: list[str]) -> int:
    print("| Job | Seconds | Target |\n|---|---|---|")
    names, missed = [word for word in arguments if word != "--no-peer"] or ["4top"], False
    for name, seconds, target in measurements(names, "--no-peer" not in arguments):
        late = target is not None and seconds > target
        missed |= late
        print(f"| {name} | {seconds:.3g} | {f'{target:.3g}' if target else ''}{' MISSED' * late} |", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

"""Time grids and clusters against their targets. Exits with status 1 if one is missed.

Usage: python benchmarks/batch.py [asymptotic] [blocks] [dask] [stau]

It needs FIVESIGMA_DATA. Without arguments it runs all but ``stau``, the whole grid by toys, which takes far longer.
"""

import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import peers

import fivesigma
from fivesigma.sampling.job import Job

DATA = Path(os.environ["FIVESIGMA_DATA"]) / "histfactory"
CORES = 2
DASK_RUN_SECONDS = 60

Row = tuple[str, float, float | None]
"""What was measured, its value, and the most that it should be."""


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def grid_seconds(name: str, *options: str) -> float:
    folder = DATA / "patchsets" / name
    command = [sys.executable, "-c", "from fivesigma.cli import main; main()", "grid", str(folder / "BkgOnly.json")]
    command += ["--patchset", str(folder / "patchset.json.gz"), "--threads", str(CORES), *options]
    return seconds(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL))


def four_top() -> fivesigma.Model:
    return fivesigma.load(DATA / "4top.json")


def asymptotic() -> Iterator[Row]:
    ours = grid_seconds("1Lbb", "--method", "asymptotic")
    yield "1Lbb, 125 points, asymptotic, from the shell: seconds", ours, 30
    for peer in peers.TASKS:  # each builds and compiles a model for every point
        if found := peers.run(peer, "cls", DATA / "1Lbb.json", 1, 300):
            whole, fits = found["cold_seconds"] - found["import_seconds"], found["seconds"]
            yield f"{peer}, one point's fits times 125 / {CORES}: seconds", fits * 125 / CORES, None
            yield "the same with its model built: seconds", whole * 125 / CORES, None
            yield "our time over that", ours / (whole * 125 / CORES), 0.1


def stau() -> Iterator[Row]:
    yield "stau, 57 points, toys, from the shell: seconds", grid_seconds("stau"), 600


def blocks() -> Iterator[Row]:
    """What the estimate for many cores rests on."""
    block, costs = Job.block, []

    def timed(*arguments):
        start, tally = time.process_time(), block(*arguments)
        costs.append((time.process_time() - start, tally.toys, len(pickle.dumps(tally))))
        return tally

    model, start = four_top(), time.process_time()
    with mock.patch.object(Job, "block", timed):
        fivesigma.significance(model, ensemble="plug-in", toys=16_384, threads=1)
    yield "4top: CPU seconds of fits and pilots", time.process_time() - start - sum(cost[0] for cost in costs), None
    yield "4top: CPU seconds of a block", sum(cost[0] for cost in costs) / len(costs), None
    yield "4top: toys in a block", costs[0][1], None
    yield "4top: kB in a tally", costs[0][2] / 1000, None


@contextmanager
def loopback_cluster() -> Iterator[str]:
    from distributed import LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=CORES, threads_per_worker=1, **local) as cluster:
        yield cluster.scheduler_address


def dask() -> Iterator[Row]:
    """One run on threads and on as many new worker processes, which share their cores with the scheduler."""
    model = four_top()

    def run(toys: int, **where: object) -> float:
        return seconds(lambda: fivesigma.significance(model, ensemble="plug-in", toys=toys, threads=CORES, **where))

    short, longer = run(2048), run(2048 + 32_768)
    toys = int(DASK_RUN_SECONDS * 32_768 / (longer - short))
    on_threads = run(toys)
    with loopback_cluster() as address:
        on_dask = run(toys, cluster=address)
    yield f"4top, {toys:,} toys on threads: seconds", on_threads, None
    yield "the same on Dask: seconds", on_dask, None
    yield "Dask's overhead: percent", 100 * (on_dask / on_threads - 1), 10


def main(names: list[str]) -> int:
    jobs = {job.__name__: job for job in (asymptotic, blocks, dask, stau)}
    fivesigma.cls(fivesigma.load("example:wh"), toys=100)  # compile first
    print("| Job | Measured | Target |\n|---|---|---|")
    missed = False
    for name in names or list(jobs)[:-1]:
        for what, value, target in jobs[name]():
            late = target is not None and value > target
            missed |= late
            print(f"| {what} | {value:.4g} | {target or ''}{' MISSED' * late} |", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

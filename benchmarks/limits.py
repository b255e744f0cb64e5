"""Limits with their five bands: asymptotic ones beside the peers, and plug-in toys to 1%.

Usage: FIVESIGMA_DATA=... [ROOT_PYTHON=...] python benchmarks/limits.py [asymptotic] [toys] [MODEL...]
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
import peers

import fivesigma

FILES = Path(os.environ.get("FIVESIGMA_DATA", "data")) / "histfactory"
PUBLISHED = ("sbottom", "3L", "2L2J", "stau", "1Lbb", "ttZ", "4top")
TOY_MODELS = ("sbottom", "3L", "2L2J", "4top")
PEER_TIMEOUT = 40
PLAIN_TOYS = 6 * 2 * 20_000
"""The least that a peer needs: six crossings, two hypotheses, and the plain toys that give 1% on a median limit.

There CLs+b is 0.025, and 1% in the limit is 4.6% in CLs. The lower bands need many more, and a search more points.
"""


def chosen(names):
    return [name for name in names if name in sys.argv[1:]] or names


def peer_results(task, name, budget):
    """For each peer: its seconds and its answer, or a string if it is missing, fails or runs out of time."""

    def run(peer):
        found = peers.run(peer, task, FILES / f"{name}.json", budget, PEER_TIMEOUT)
        return (min(found["seconds"], found["cpu_seconds"]), found["answer"]) if found else "no answer"

    with peers.one_core_each() as pool:
        return dict(zip(peers.TASKS, pool.map(run, peers.TASKS), strict=True))


def timed(model, **options):
    """The lesser of wall and processor time, as for the peers, and the result."""
    wall, processor = time.perf_counter(), time.process_time()
    result = fivesigma.limit(model, **options)
    return min(time.perf_counter() - wall, time.process_time() - processor), result


def asymptotic():
    """One core. Targets: 2x the fastest peer on every file, and 10x on the large ones. In brackets: the largest gap."""
    print("| Model | fivesigma |", " | ".join(peers.TASKS), "| Ratio to the fastest |")
    for name in chosen(PUBLISHED):
        model = fivesigma.load(FILES / f"{name}.json")
        seconds, result = min((timed(model, method="asymptotic", threads=1) for _ in range(3)), key=lambda run: run[0])
        cells, times = [], []
        for found in peer_results("limit", name, 0.1).values():
            if isinstance(found, str):
                cells.append(found)
                continue
            theirs = np.array([found[1]["observed"], *found[1]["expected"]])
            cells.append(f"{found[0]:.3g} s ({np.abs(theirs / [result.observed, *result.expected] - 1).max():.1%})")
            times.append(found[0])
        print(
            f"| {name} | {seconds:.3g} s |",
            " | ".join(cells),
            f"| {min(times, default=np.nan) / seconds:.0f}x |",
            flush=True,
        )


def toys():
    """All cores. Targets: about 30 s on two, and 500x sooner than the fastest peer's rate on as many cores."""
    print("| Model | Time | Toys | Limit | Largest error | Fastest peer, a toy | Its least time | Ratio |")
    for name in chosen(TOY_MODELS):
        seconds, result = timed(fivesigma.load(FILES / f"{name}.json"), ensemble="plug-in")
        errors = np.array([result.observed_error, *result.expected_error]) / [result.observed, *result.expected]
        rates = [found[0] for found in peer_results("toys", name, 2).values() if not isinstance(found, str)]
        rate = min(rates, default=np.nan)
        least = rate * PLAIN_TOYS / os.cpu_count()
        cells = [name, f"{seconds:.1f} s", f"{result.toys:,}", f"{result.observed:.4g}", f"{errors.max():.2%}"]
        print(
            "|",
            " | ".join([*cells, f"{1e3 * rate:.3g} ms", f"{least:.0f} s", f"{least / seconds:.0f}x"]),
            "|",
            flush=True,
        )


if __name__ == "__main__":
    fivesigma.fit(fivesigma.load("example:wh"))
    parts = {"asymptotic": asymptotic, "toys": toys}
    for part in chosen(list(parts)):
        print(f"\n{part}: {parts[part].__doc__}", flush=True)
        parts[part]()

"""Time bump hunts against their targets, and beside pyBumpHunter. Exits with status 1 if a target is missed.

Usage: python benchmarks/bump.py
"""

import contextlib
import io
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.special import ndtr

import fivesigma

PEER_TOYS, OWN_TOYS = 10_000, 400_000


def timed(job: Callable[[], Any], repeats: int = 1) -> tuple[Any, float, float]:
    """The job's result, and the wall and processor seconds of its quickest run."""
    runs = []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        result = job()
        runs.append((time.perf_counter() - wall, time.process_time() - cpu))
    return result, *min(runs)


def five_sigma() -> Iterator[tuple[str, str, float, float, str, bool]]:
    """A million events in 100 bins, with a fitted dijet background and 200 locations."""
    edges = np.linspace(1000, 5000, 101)
    x = (edges[1:] + edges[:-1]) / 26000
    background = (1 - x) ** 8 * x**-4
    counts = np.random.default_rng(1).poisson(1e6 * background / background.sum())
    counts += np.round(420 * np.diff(ndtr((edges - 2500) / 75))).astype(int)
    options = {"edges": edges, "background": "dijet3", "width": "3%", "locations": 200}
    fivesigma.bump(counts, toys=100, **options | {"locations": 2})  # loads the kernels
    for method, target, repeats in (("gaussian", 1, 3), ("toys", 30, 1)):
        result, wall, cpu = timed(lambda method=method: fivesigma.bump(counts, method=method, **options), repeats)
        answer = ", ".join(f"{name} {one.z:.3f} +- {one.z_error:.3f}" for name, one in result.global_.items())
        precise = all(one.z_error < 0.0101 for one in result.global_.values())
        yield f"global z by {method}", answer, wall, cpu, f"{target} s", precise and wall < target


def beside_pybumphunter() -> Iterator[tuple[str, str, float, float, str, bool]]:
    """The setting of pyBumpHunter's example: 60 bins of a falling exponential, fixed, and windows of 2 to 6 bins."""
    from pyBumpHunter import BumpHunter1D

    edges = np.linspace(0, 20, 61)
    background = -1e5 * np.diff(np.exp(-edges / 2))
    counts = np.random.default_rng(1).poisson(background + 180 * np.diff(ndtr((edges - 5.5) / 0.35)))

    def peer() -> BumpHunter1D:
        hunter = BumpHunter1D(rang=[0, 20], bins=edges, width_min=2, width_max=6, npe=PEER_TOYS, nworker=1, seed=1)
        with contextlib.redirect_stdout(io.StringIO()):
            hunter.bump_scan(counts, background, is_hist=True)
        return hunter

    hunter, wall, cpu = timed(peer, 3)
    rate = PEER_TOYS / wall
    yield f"pyBumpHunter, {PEER_TOYS:,} toys", f"p = {hunter.global_Pval:.4f}; {rate:,.0f} toys/s", wall, cpu, "", True
    options = {"edges": edges, "background": background, "fixed": True, "signal": "window", "width": "2:6bins"}
    for threads in (1, None):
        settings = options | {"statistic": "sup", "sampling": "plain", "toys": OWN_TOYS, "threads": threads}
        result, wall, cpu = timed(lambda settings=settings: fivesigma.bump(counts, **settings), 3)
        ratio = OWN_TOYS / wall / rate
        answer = f"p = {result.global_['sup'].p:.4f}; {OWN_TOYS / wall:,.0f} toys/s, {ratio:.0f} times as many"
        name = f"the same windows, {OWN_TOYS:,} plain toys, {'one thread' if threads else 'all threads'}"
        yield name, answer, wall, cpu, "20 times", ratio >= 20


def main() -> int:
    print("| Job | Answer | Seconds | CPU seconds | Target |\n|---|---|---|---|---|")
    missed = False
    for jobs in (five_sigma, beside_pybumphunter):
        for name, answer, wall, cpu, target, met in jobs():
            missed |= not met
            print(f"| {name} | {answer} | {wall:.2g} | {cpu:.2g} | {target}{' MISSED' * (not met)} |", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())

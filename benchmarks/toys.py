"""The headline: toys a second beside the peers, the time to a five sigma p value, threads, memory and start-up.

Usage: FIVESIGMA_DATA=... [ROOT_PYTHON=...] python benchmarks/toys.py [rates] [excesses] [scaling] [startup] [size]
"""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import peers

import fivesigma

FILES = Path(os.environ.get("FIVESIGMA_DATA", "data")).resolve() / "histfactory"
PUBLISHED = ("sbottom", "3L", "2L2J", "stau", "1Lbb", "ttZ", "4top")
EXCESS_SECONDS = {"sbottom": 10, "3L": 10, "2L2J": 10, "4top": 10, "1Lbb": 60, "stau": 60}
TOYS = 100_000
PEER_SECONDS, PEER_TIMEOUT = 4, 240
MEASURED = """
import atexit, sys
atexit.register(lambda: print(open("/proc/self/status").read(), file=sys.stderr))
from fivesigma.cli import main
main()
"""


def shell(*arguments, timeout=None, cwd=None, **environment):
    """Run a command of fivesigma. Returns its wall time, its peak memory in MB (on Linux), and its output."""
    command, start = [sys.executable, "-c", MEASURED, *map(str, arguments)], time.perf_counter()
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | environment, timeout=timeout, cwd=cwd
    )
    if done.returncode not in (0, 3):
        raise RuntimeError(done.stderr.splitlines()[0])
    peak = re.search(r"VmHWM:\s*(\d+)", done.stderr)
    return time.perf_counter() - start, int(peak[1]) / 1024 if peak else np.nan, done.stdout


def plain_cls(model, toys, threads=1, **options):
    """Seconds for each toy of a whole call: the global fits, the pilot and the audit are all in it."""
    wall, processor = time.perf_counter(), time.process_time()
    result = fivesigma.cls(model, ensemble="plug-in", sampling="plain", toys=toys, threads=threads, **options)
    return min(time.perf_counter() - wall, time.process_time() - processor) / result.toys


def peer_seconds(peer, name):
    found = peers.run(peer, "toys", FILES / f"{name}.json", PEER_SECONDS, PEER_TIMEOUT)
    return found and min(found["seconds"], found["cpu_seconds"])


def rates():
    """Targets: a geometric mean of 500x, none under 100x, and 50x on many-bins."""
    names, ratios = (*PUBLISHED, "many-bins"), {}
    with peers.one_core_each() as pool:
        theirs = {(peer, name): pool.submit(peer_seconds, peer, name) for peer in peers.TASKS for name in names}
    print("| Model | fivesigma |", " | ".join(peers.TASKS), "| Ratio to the fastest |")
    for name in names:
        ours, times = (
            plain_cls(fivesigma.load(FILES / f"{name}.json"), TOYS),
            [theirs[p, name].result() for p in peers.TASKS],
        )
        ratios[name] = min(filter(None, times), default=np.nan) / ours
        cells = " | ".join(f"{1e3 * t:.3g} ms" if t else "-" for t in times)
        print(f"| {name} | {1e6 * ours:.3g} us | {cells} | {ratios[name]:.0f}x |", flush=True)
    print(f"Geometric mean over the published files: {statistics.geometric_mean(ratios[n] for n in PUBLISHED):.0f}x")


def excesses():
    """From the shell, on all cores. The default may take twice the target of plug-in."""
    print(
        "| Excess | Target | plug-in | Default | z, default | Ensemble | z, plug-in | z, check | Asymptotic | Memory |"
    )
    for name, target in EXCESS_SECONDS.items():
        command = "significance", FILES / f"{name}.json", "--patch", FILES / "excess" / f"{name}.json", "--json"
        (alone, _, _), (checked, memory, output) = shell(*command, "--ensemble", "plug-in"), shell(*command)
        result = json.loads(output)
        default, *both = (f"{r['z']:.3f} +- {r['z_error']:.3f}" for r in (result, *result["ensembles"].values()))
        cells = [name, f"{target} s", f"{alone:.1f} s", f"{checked:.1f} s", default, result["ensemble"], *both]
        print("|", " | ".join([*cells, f"{result['asymptotic']['z']:.3f}", f"{memory:.0f} MB"]), "|", flush=True)


def scaling():
    """Targets: 1.8x on two threads; memory flat in the number of toys, and under 1 GB."""
    for name, toys in (("3L", 400_000), ("sbottom", 200_000), ("4top", 40_000)):
        one, two = (plain_cls(fivesigma.load(FILES / f"{name}.json"), toys, threads) for threads in (1, 2))
        print(f"{name}: two threads give {one / two:.2f}x")
    for toys in (20_000, 2_000_000):
        _, memory, _ = shell("cls", FILES / "3L.json", "--ensemble", "plug-in", "--sampling", "plain", "--toys", toys)
        print(f"3L with {toys:,} toys for each hypothesis: {memory:.0f} MB")


def startup():
    """Targets: under a minute to compile, and then under 1.5 s for a small job."""
    with tempfile.TemporaryDirectory() as cache:
        print(f"first run, compiling: {shell('significance', 'example:wh', NUMBA_CACHE_DIR=cache)[0]:.1f} s")
    for command in (["--help"], *([name, "example:wh"] for name in ("fit", "significance", "cls"))):
        print(f"fivesigma {' '.join(command)}: {min(shell(*command)[0] for _ in range(3)):.2f} s")


def spectrum(bins, morph="vertical", errors=True):
    """A peak on two falling backgrounds with Monte Carlo errors, and an energy scale that moves all three."""
    x = (np.arange(bins) + 0.5) / bins
    shapes = {
        "signal": lambda t: np.exp(-0.5 * ((t - 0.5) / 0.05) ** 2),
        "a": lambda t: np.exp(-2 * t),
        "b": lambda t: 1.2 - t,
    }
    samples = {}
    for name, shape in shapes.items():
        size = 30 / np.sqrt(bins) if name == "signal" else 30
        samples[name] = {
            "yields": size * shape(x),
            "signal": name == "signal",
            "rate": {f"rate_{name}": 0.1},
            "shape": {"scale": {"up": size * shape(x / 1.02), "down": size * shape(x * 1.02), "morph": morph}},
        } | ({"errors": 0.05 * size * shape(x)} if errors and name != "signal" else {})
    observed = np.random.default_rng(1).poisson(samples["a"]["yields"] + samples["b"]["yields"])
    return fivesigma.build({"spectrum": {"observed": observed, "samples": samples}})


def size():
    """Targets: cost linear in bins; a horizontal morph at most 3x a vertical one."""
    for bins in (100, 1000, 10_000):
        model, toys = spectrum(bins), 20_000_000 // bins
        short, long = (2 * count * plain_cls(model, count) for count in (64, 64 + toys))
        each = (long - short) / (2 * toys)
        print(f"{bins} bins, two parameters each: {short:.1f} s, then {1e9 * each / bins:.0f} ns for each toy and bin")
    for bins in (10, 30, 100):
        vertical, horizontal = (plain_cls(spectrum(bins, morph, False), 50_000) for morph in ("vertical", "horizontal"))
        print(f"{bins} bins: vertical {1e6 * vertical:.1f} us a toy, horizontal {horizontal / vertical:.1f}x that")


if __name__ == "__main__":
    fivesigma.fit(fivesigma.load("example:wh"))
    for part in (rates, excesses, scaling, startup, size):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print(f"\n{part.__name__}: {part.__doc__}", flush=True)
            part()

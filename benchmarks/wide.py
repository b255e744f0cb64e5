"""Commands and their Python functions on a small, a published and two large models, beside the fastest peer.

Usage: FIVESIGMA_DATA=... [ROOT_PYTHON=...] python benchmarks/wide.py [--no-peers] [SIZE...]

The sizes are small, published, parameters (2,500 of them) and bins (10,000).
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import peers
from toys import FILES, shell

import fivesigma

TOYS = {"ensemble": "plug-in", "toys": 2000}
JOBS = (
    ("check", {}, None),
    ("fit", {}, "fit"),
    ("significance", {"method": "asymptotic"}, None),
    ("cls", {"method": "asymptotic"}, "cls"),
    ("limit", {"method": "asymptotic"}, "limit"),
    ("impacts", {}, "ranking"),
    ("significance", TOYS, None),
    ("cls", TOYS, None),
    ("gof", {"toys": 2000}, None),
)
"""Each command, its options, and the peers' task that does the same."""
PEER_TIMEOUT = 60


def generated(channels, bins, systematics, seed=1):
    """HistFactory JSON with six samples, Monte Carlo errors in every bin, and systematics that each touch a few."""
    rng, described, observations = np.random.default_rng(seed), [], []
    share = min(1.0, 40 / systematics + 0.02)
    for c in range(channels):
        samples, total = [], 0
        for s in range(6):
            yields = rng.uniform(3, 15, bins) * (
                6 / np.sqrt(channels * bins) * np.linspace(0, 1, bins) ** 3 if s == 0 else 1
            )
            modifiers = [{"name": f"stat{c}", "type": "staterror", "data": (0.1 * yields).tolist()}]
            modifiers += [{"name": "mu", "type": "normfactor", "data": None}] * (s == 0)
            for k in np.flatnonzero(rng.random(systematics) < share):
                shift = rng.normal(0, 0.02) * (np.linspace(-1, 1, bins) if k % 4 == 0 else 1)
                sides = {"hi": 1 + shift, "lo": 1 - 0.9 * shift}
                shape = {f"{side}_data": (yields * factor).tolist() for side, factor in sides.items()}
                kind, data = ("histosys", shape) if k % 4 == 0 else ("normsys", sides)
                modifiers.append({"name": f"n{k}", "type": kind, "data": data})
            samples.append({"name": f"s{s}", "data": yields.tolist(), "modifiers": modifiers})
            total = total + yields * (0.6 if s == 0 else 1)
        described.append({"name": f"c{c}", "samples": samples})
        observations.append({"name": f"c{c}", "data": rng.poisson(total).tolist()})
    measurements = [{"name": "m", "config": {"poi": "mu", "parameters": []}}]
    return {"version": "1.0.0", "channels": described, "observations": observations, "measurements": measurements}


def fastest_peer(task, path):
    times = {}
    for peer in (peer for peer, tasks in peers.TASKS.items() if task in tasks and "--no-peers" not in sys.argv):
        try:
            if found := peers.run(peer, task, path, 0.5, PEER_TIMEOUT):
                times[peer] = found["seconds"]
        except (RuntimeError, subprocess.TimeoutExpired):
            continue
    return min(times.items(), key=lambda item: item[1], default=None)


def time_jobs(name, path):
    model = fivesigma.load(path)
    bins = sum(len(channel.observed) for channel in model.channels)
    print(f"\n{name}: {len(model.parameters)} parameters, {bins} bins\n| Job | Python | Shell | Fastest peer | Ratio |")
    for command, options, task in JOBS:
        start = time.perf_counter()
        getattr(fivesigma, command)(model, **options)
        seconds, words = time.perf_counter() - start, [w for k, v in options.items() for w in (f"--{k}", str(v))]
        from_shell, memory, _ = shell(command, path, *words)
        peer = fastest_peer(task, path)
        beside = f"{peer[0]} {peer[1]:.3g} s | {peer[1] / seconds:.1f}x" if peer else "|"
        job = " ".join([command, *words])
        print(f"| {job} | {seconds:.3g} s | {from_shell:.3g} s, {memory:.0f} MB | {beside} |", flush=True)


if __name__ == "__main__":
    fivesigma.impacts(fivesigma.load("example:wh"))
    sizes = {"small": (2, 5, 8), "published": None, "parameters": (30, 10, 2200), "bins": (20, 500, 40)}
    with tempfile.TemporaryDirectory() as folder:
        for name in [name for name in sizes if name in sys.argv] or sizes:
            path = Path(folder) / f"{name}.json" if sizes[name] else FILES / "2L2J.json"
            if sizes[name]:
                path.write_text(json.dumps(generated(*sizes[name])))
            time_jobs(name, path)

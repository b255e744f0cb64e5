"""Every command and its Python function on a small, a published and two large inputs, beside the fastest peer.

Usage: FIVESIGMA_DATA=... [ROOT_PYTHON=...] python benchmarks/wide.py [--no-peers] [SIZE...] [COMMAND...]

The sizes are small, published, parameters (2,500 of them) and bins (10,000). Each measurement has a process and a core
to itself. The target is twice the speed of the best peer.
"""

import contextlib
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import peers
from inputs import write_inputs
from toys import shell

SIZES = "small", "published", "parameters", "bins"
TIMEOUT, PEER_TIMEOUT = 60, 120
IN_PYTHON = """
import sys, time, fivesigma as fs
fs.fit(fs.load("example:wh"))
model, times = fs.load("model.json"), []
while len(times) < 5 and sum(times) < 2:
    start = time.perf_counter()
    result = {call}
    times.append(time.perf_counter() - start)
print(min(times), getattr(result, "toys", 0))
"""


class Job(NamedTuple):
    """A command line, the same call in Python, and the peers' task, of which it takes ``share`` (for each toy)."""

    words: str
    call: str
    task: str | None = None
    share: float = 1.0


def on_model(command, task=None, share=1.0, **options):
    flags = "".join(f" --{name} {value}" for name, value in options.items())
    return Job(f"{command} model.json{flags}", f"fs.{command}(model, **{options})", task, share)


def jobs(poi, free):
    quick, toys = {"method": "asymptotic"}, {"ensemble": "plug-in", "toys": 2000}
    family, points = "background.json --patchset patchset.json", "fs.SignalPoints('background.json', 'patchset.json')"
    return [
        on_model("check"),
        Job("convert model.json -o OUT.yaml --force", "fs.convert(model, 'copy.yaml', force=True)"),
        Job("combine model.json other.json -o OUT.json --force", "fs.combine(model, fs.load('other.json'))"),
        on_model("fit", "fit"),
        on_model("pulls", "fit"),
        on_model("correlations", "fit"),
        on_model("impacts", "ranking"),
        on_model("scan", "scan"),
        on_model("yields"),
        on_model("variations"),
        Job("yields model.json --plot OUT.png", "fs.yields(model).plot().figure.savefig('yields.png')"),
        on_model("significance", "significance", **quick),
        on_model("cls", "cls", **quick),
        on_model("limit", "limit", **quick),
        on_model("interval", "interval", **quick),
        on_model("sensitivity", **quick),
        on_model("compatibility", **quick),
        Job("monotonicity model.json --method asymptotic", "fs.monotonicity(model, methods='asymptotic')"),
        Job(f"contour model.json {poi} {free}", f"fs.contour(model, '{poi}', '{free}')"),
        Job("report model.json -o OUT.html --method asymptotic", "fs.report(model, 'page.html', method='asymptotic')"),
        Job(f"grid {family} --method asymptotic", f"fs.grid({points}, method='asymptotic')", "cls", 4),
        Job(f"bump {family} --method gaussian", f"fs.bump({points}, method='gaussian')"),
        Job(f"false-exclusions {family} --toys 200", f"fs.false_exclusions({points}, toys=200)"),
        Job(
            "bump spectrum.csv --background dijet4 --width 5% --toys 2000",
            "fs.bump('spectrum.csv', background='dijet4', width='5%', toys=2000)",
        ),
        Job(
            "bump spectrum.csv --background dijet4 --width 5% --method gaussian",
            "fs.bump('spectrum.csv', background='dijet4', width='5%', method='gaussian')",
        ),
        on_model("significance", "toys", **toys),
        on_model("cls", "toys", **toys),
        on_model("gof", "toys", 0.5, toys=2000),
        on_model("limit", "toys", **toys | {"toys": 500}),
        on_model("limit", method="bayes", precision=0.05),
        Job("coverage model.json --method asymptotic --toys 500", "fs.coverage(model, methods='asymptotic', toys=500)"),
        Job("compare model.json --method bartlett --toys 2000", "fs.compare(model, methods='bartlett', toys=2000)"),
        Job("merge shard1.ck shard2.ck", "fs.merge(['shard1.ck', 'shard2.ck'])"),
        Job("count --observed 26 --background 5.7 --sigma 0.47", "fs.count(26, 5.7, 0.47)"),
    ]


def measure(job, folder):
    """The seconds in Python and from the shell, the peak memory, and the toys; None for what ran out of time."""
    warm = cold = memory = toys = None
    with contextlib.suppress(subprocess.TimeoutExpired):
        for shard in (1, 2) if job.words.startswith("merge") else ():
            words = f"gof model.json --toys 2000 --shard {shard}/2 --save shard{shard}.ck"
            shell(*words.split(), timeout=TIMEOUT, cwd=folder)
        cold, memory, _ = shell(*job.words.replace("OUT", f"out{id(job)}").split(), timeout=TIMEOUT, cwd=folder)
        command = [sys.executable, "-c", IN_PYTHON.format(call=job.call)]
        done = subprocess.run(command, cwd=folder, timeout=TIMEOUT, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr.splitlines()[-1])
        warm, toys = map(float, done.stdout.split())
    return warm, cold, memory, toys


def beside(job, theirs, warm, cold, toys):
    """The best peer's name and ratio, in Python and from the shell. Its time for toys is its rate times our number."""
    count, cells = job.share * (toys if job.task == "toys" else 1), []
    times = {}
    for peer, found in theirs.items():
        if one := found.get(job.task):
            again = one["seconds"] if job.task == "toys" else one["cold_seconds"] - one["import_seconds"]
            times[peer] = count * one["seconds"], one["cold_seconds"] + (count - 1) * again
    for k, ours in enumerate((warm, cold)):
        best = min(times, key=lambda peer, k=k: times[peer][k], default=None)
        cells.append(f"{times[best][k] / ours:.3g}x {best}" if best else "none finished" * bool(job.task and theirs))
    return cells


def time_size(size, folder, pool):
    folder.mkdir()
    model = write_inputs(size, folder)
    modifiers = (m for channel in model["channels"] for sample in channel["samples"] for m in sample["modifiers"])
    poi = model["measurements"][0]["config"]["poi"]
    chosen = jobs(poi, next(m["name"] for m in modifiers if m["type"] == "normfactor" and m["name"] != poi))
    chosen = [job for job in chosen if job.words.split()[0] in sys.argv] or chosen
    theirs = {
        peer: pool.submit(peers.run_each, peer, wanted, folder / "model.json", 0.5, PEER_TIMEOUT)
        for peer, tasks in peers.TASKS.items()
        if "--no-peers" not in sys.argv and (wanted := [t for t in tasks if any(job.task == t for job in chosen)])
    }
    ours = [pool.submit(measure, job, folder) for job in chosen]
    theirs = {peer: future.result() for peer, future in theirs.items()}
    print(f"\n{size}\n| Job | Python | Shell | Memory | Ratio in Python | Ratio from the shell |", flush=True)
    for job, future in zip(chosen, ours, strict=True):
        try:
            warm, cold, memory, toys = future.result()
            cells = [f"{warm:.3g} s", f"{cold:.3g} s", f"{memory:.0f} MB"] if warm else [f"over {TIMEOUT} s"]
            cells += beside(job, theirs, warm, cold, toys) if warm else []
        except RuntimeError as error:
            cells = [str(error)]
        print("|", " | ".join([job.words, *cells]), "|", flush=True)


if __name__ == "__main__":
    shell("cls", "example:wh")  # compiles
    with tempfile.TemporaryDirectory() as scratch, peers.one_core_each() as pool:
        for size in [size for size in SIZES if size in sys.argv] or SIZES:
            time_size(size, Path(scratch) / size, pool)

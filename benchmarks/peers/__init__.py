"""Times other programs on the same jobs, each in a process of its own on one core.

NextStat and pyhf with JAX must be installed in this Python. For RooFit, ROOT_PYTHON names a Python that has ROOT.
"""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

TASKS = {
    "nextstat": ("significance", "cls", "toys", "fit", "scan", "limit", "ranking"),
    "pyhf": ("significance", "cls", "toys", "limit", "scan"),
    "roofit": ("significance", "cls", "toys", "fit", "interval", "scan", "limit"),
}
"""What each peer can time, the quickest first. ``toys`` are those of a plug-in CLs at mu = 1; the rest is asymptotic.
A limit has its five expected values, a fit has its covariance, and a scan has 61 points."""

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"), "1")


def run(
    peer: str, task: str, workspace: str | Path, budget: float = 10.0, timeout: float | None = None
) -> dict[str, Any] | None:
    """One task of ``run_each``; None if the peer is not installed, fails or runs out of time."""
    return run_each(peer, [task], workspace, budget, timeout).get(task)


def run_each(
    peer: str, tasks: Sequence[str], workspace: str | Path, budget: float, timeout: float | None
) -> dict[str, dict[str, Any]]:
    """Time a peer on a HistFactory JSON file for about ``budget`` seconds a task: those that end within ``timeout``.

    A measurement has ``seconds`` and ``cpu_seconds`` for each toy or call, how many were ``timed``, how many toys
    ``failed``, and the peer's ``answer``, which is worth checking. Importing, loading, compiling and the first call are
    not in those, but in ``cold_seconds``; the first is also in ``import_seconds``.
    """
    python = _python(peer)
    if python is None:
        return {}
    command = [python, Path(__file__).with_name(f"time_{peer}.py"), workspace, str(budget), "--task", *tasks]
    # ROOT looks on the path for the compiler that it was installed with.
    path = os.pathsep.join([str(Path(python).parent), os.environ.get("PATH", os.defpath)])
    try:
        done = subprocess.run(
            command, env=os.environ | ONE_THREAD | {"PATH": path}, capture_output=True, timeout=timeout
        )
        output, fault = done.stdout, done.returncode and done.stderr.decode().strip()[-200:]
    except subprocess.TimeoutExpired as late:
        output, fault = late.stdout or b"", f"stopped after {timeout} s"
    if fault:
        print(f"{peer} on {Path(workspace).name}: {fault}", file=sys.stderr)
    return {
        found["task"]: found for line in output.splitlines() if line.startswith(b"{") and (found := json.loads(line))
    }


def one_core_each() -> ThreadPoolExecutor:
    """A thread for each core, whose processes stay on that core (on Linux)."""
    cores = sorted(os.sched_getaffinity(0))
    return ThreadPoolExecutor(len(cores), initializer=lambda: os.sched_setaffinity(0, {cores.pop()}))


def _python(peer: str) -> str | None:
    if peer == "roofit":
        return shutil.which(os.environ.get("ROOT_PYTHON", ""))
    modules = ("pyhf", "jax") if peer == "pyhf" else (peer,)
    return sys.executable if all(map(importlib.util.find_spec, modules)) else None

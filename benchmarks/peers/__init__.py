"""Times other programs on the same jobs, each in a process of its own on one core.

NextStat and pyhf with JAX must be installed in this Python. For RooFit, ROOT_PYTHON names a Python that has ROOT.
"""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

TASKS = {
    "nextstat": ("toys", "cls", "limit", "fit", "ranking"),
    "pyhf": ("toys", "cls", "limit", "fit"),
    "roofit": ("toys", "cls", "limit", "fit"),
}
"""What each peer can time: plug-in CLs toys at mu = 1, an asymptotic CLs at mu = 1, an asymptotic limit with its five
expected values, one free fit without errors, and a ranking of the nuisance parameters."""

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"), "1")


def run(
    peer: str,
    task: str,
    workspace: str | Path,
    budget: float = 10.0,
    timeout: float | None = None,
    optimizer: str | None = None,
) -> dict[str, Any] | None:
    """Time a peer on a HistFactory JSON file for about ``budget`` seconds; None if the peer is not installed.

    Loading, compiling and one warm-up come on top of the budget, and are not in the measurement. It has ``seconds``
    and ``cpu_seconds`` for each toy or call, ``per_second``, how many were ``timed``, how many toys ``failed``, and the
    peer's ``answer``, which is worth checking. A peer that fails raises RuntimeError, and one that passes ``timeout``
    subprocess.TimeoutExpired. For pyhf, ``optimizer`` may be "minuit" in place of the faster "slsqp".
    """
    if task not in TASKS.get(peer, ()):
        raise ValueError(f"no task {task!r} for peer {peer!r}; there are {TASKS}")
    python = _python(peer)
    if python is None:
        return None
    script = Path(__file__).with_name(f"time_{peer}.py")
    # ROOT looks on the path for the compiler that it was installed with.
    path = os.pathsep.join([str(Path(python).parent), os.environ.get("PATH", os.defpath)])
    process = subprocess.run(
        [python, script, workspace, str(budget), "--task", task, *(["--optimizer", optimizer] if optimizer else [])],
        env=os.environ | ONE_THREAD | {"PATH": path},
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    if process.returncode:
        raise RuntimeError(
            f"{peer} failed at {task} on {workspace}, status {process.returncode}:\n{process.stderr[-2000:]}"
        )
    return json.loads(process.stdout.splitlines()[-1])


def _python(peer: str) -> str | None:
    if peer == "roofit":
        return shutil.which(os.environ.get("ROOT_PYTHON", ""))
    modules = ("pyhf", "jax") if peer == "pyhf" else (peer,)
    return sys.executable if all(map(importlib.util.find_spec, modules)) else None

"""What the peers' scripts share: arguments, one core, the timing loop, the JSON line and a search for limits."""

import argparse
import json
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import NormalDist
from typing import Any

LIMIT_TOLERANCE = 1e-3
"""The relative accuracy asked of each limit."""

HIGHEST_MU = 100.0
"""Files often bound the signal strength below its limit, so every peer gets the range from 0 to this."""

LONG_CALL = 15
"""A first call that takes so many seconds is the measurement, not a warm-up."""
SCAN = [k / 20 for k in range(61)]

STARTED = time.perf_counter()

# On import, which the scripts do before their libraries size their thread pools.
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


class Job:
    """The measurements that the command line asks for."""

    def __init__(self, peer: str, version: str, tasks: Sequence[str], optimizers: Sequence[str] = ("own",)) -> None:
        self.facts = {"import_seconds": time.perf_counter() - STARTED}
        parser = argparse.ArgumentParser(description=f"Time {peer} on one core, and print a line of JSON.")
        parser.add_argument("workspace", type=Path, help="a HistFactory JSON file")
        parser.add_argument("budget", type=float, help="seconds to spend timing")
        parser.add_argument("--task", choices=tasks, nargs="+", default=["toys"])
        parser.add_argument("--optimizer", choices=optimizers, default=optimizers[0])
        arguments = parser.parse_args()
        self.tasks, self.budget, self.optimizer = arguments.task, arguments.budget, arguments.optimizer
        self.workspace = json.loads(arguments.workspace.read_bytes())
        self.facts |= {"peer": peer, "version": version, "model": arguments.workspace.stem}
        self.facts["optimizer"] = self.optimizer
        config = self.workspace["measurements"][0]["config"]
        settings = {entry["name"]: entry for entry in config["parameters"]}
        settings[config["poi"]] = {"name": config["poi"], "bounds": [[0.0, HIGHEST_MU]], "inits": [1.0]}
        config["parameters"] = list(settings.values())

    def run(self, calls: dict[str, Callable[[], Any]], toys: Callable[[], None]) -> None:
        """Time each task that was asked for: ``toys`` times itself, and the other calls return their answers."""
        ready = time.perf_counter() - STARTED
        for task in self.tasks:
            self.facts |= {"task": task, "cold_seconds": ready}
            if task == "toys":
                toys()
                continue
            answer, wall, cpu = clocked(calls[task])
            self.facts["cold_seconds"] += wall
            _, wall, cpu, count = self._loop(calls[task]) if wall < LONG_CALL else (None, wall, cpu, 1)
            self.report(count, wall, cpu, answer)

    def toys(self, pair: Callable[[], tuple[float | None, float | None]], observed: float) -> None:
        """Time a call that gives the statistic of a signal toy and of a background toy: None where a fit failed."""
        pair()
        pairs, wall, cpu, calls = self._loop(pair)
        columns = [[q for q in column if q is not None] for column in zip(*pairs, strict=True)]
        clsb, clb = (sum(q >= observed for q in column) / len(column) if column else None for column in columns)
        failed = 2 * calls - sum(map(len, columns))
        self.report(
            2 * calls, wall, cpu, {"q": observed, "clsb": clsb, "clb": clb, "draws_auxiliary_data": True}, failed
        )

    def report(self, timed: int, wall: float, cpu: float, answer: Any, failed: int | None = None) -> None:
        """Print the measurement of ``timed`` toys or calls."""
        times = {"seconds": wall / timed, "cpu_seconds": cpu / timed, "per_second": timed / wall}
        print(json.dumps(self.facts | times | {"timed": timed, "failed": failed, "answer": answer}), flush=True)

    def _loop(self, call: Callable[[], Any]) -> tuple[list[Any], float, float, int]:
        results, wall, cpu = [], 0.0, 0.0
        while not results or wall < self.budget:
            result, more_wall, more_cpu = clocked(call)
            results.append(result)
            wall, cpu = wall + more_wall, cpu + more_cpu
        return results, wall, cpu, len(results)


def clocked(call: Callable[[], Any]) -> tuple[Any, float, float]:
    """A call's result, and the wall and processor seconds that it took."""
    wall, cpu = time.perf_counter(), time.process_time()
    result = call()
    return result, time.perf_counter() - wall, time.process_time() - cpu


def solve_for_mu(function: Callable[[float], float], target: float, mu: float) -> float:
    """Secant steps on a function that is 0 at mu = 0 and nearly proportional to it."""
    last, last_value = 0.0, 0.0
    for _ in range(30):
        value = function(mu)
        slope = (value - last_value) / (mu - last)
        step = (target - value) / slope if slope > 0 else mu * (target / max(value, 0.1) - 1)
        last, last_value, mu = mu, value, min(max(mu + step, mu / 10), 10 * mu, HIGHEST_MU)
        if abs(mu - last) < LIMIT_TOLERANCE * mu:
            return mu
    raise RuntimeError("the limit did not converge")


def limit_from_cls(cls: Callable[[float], float], start: float) -> float:
    """Where CLs falls to 0.05, solved on a scale on which it is nearly a straight line."""
    sigmas = NormalDist().inv_cdf
    return solve_for_mu(lambda mu: -sigmas(max(cls(mu), 1e-300) / 2), -sigmas(0.025), start)

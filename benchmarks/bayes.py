"""Time Bayesian limits against their target. Exits with status 1 if it is missed.

Usage: FIVESIGMA_DATA=FOLDER python benchmarks/bayes.py
"""

import os
import sys
import time
from pathlib import Path

import numpy as np

import fivesigma as fs

PUBLISHED = ("sbottom", "3L", "2L2J", "stau", "1Lbb", "ttZ", "4top")
WITH_BANDS = {"sbottom": None, "3L": None, "4top": 20.0}
"""The target in seconds on two cores, where there is one."""


def spectrum(bins: int) -> fs.Model:
    """A model with a nuisance in each bin, and one for all."""
    background = fs.sample([50] * bins, errors=[5] * bins, rate={"norm": 0.1})
    return fs.build(c=fs.channel([50] * bins, s=fs.sample(np.linspace(0, 2, bins), signal=True), b=background))


def report(name: str, model: fs.Model, expected: bool, target: float | None = None) -> bool:
    """Print the row of one limit to 1%, and say whether it misses its target."""
    wall, cpu = time.perf_counter(), time.process_time()
    result = fs.limit(model, method="bayes", expected=expected, precision=0.01, threads=2)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    error = max(np.divide((result.observed_error, *result.expected_error), (result.observed, *result.expected)))
    missed = bool(result.untrusted) or (target is not None and wall > target)
    job = "observed and expected" if expected else "observed"
    cells = (name, job, f"{result.observed:.4g}", f"{error:.2%}", f"{wall:.1f}", f"{cpu:.1f}", target or "")
    print(f"| {' | '.join(map(str, cells))}{' MISSED' * missed} |", flush=True)
    return missed


def main() -> int:
    folder = Path(os.environ["FIVESIGMA_DATA"]) / "histfactory"
    models = {name: fs.load(folder / f"{name}.json") for name in PUBLISHED}
    fs.limit(spectrum(2), method="bayes", expected=False)  # loads the kernels
    print("| Model | Limits | Observed | Largest error | Seconds | CPU seconds | Target |\n" + "|---" * 7 + "|")
    missed = [report(name, model, False) for name, model in models.items()]
    missed += [report(f"{bins} bins", spectrum(bins), False) for bins in (250, 1000)]
    missed += [report(name, models[name], True, target) for name, target in WITH_BANDS.items()]
    return int(any(missed))


if __name__ == "__main__":
    sys.exit(main())

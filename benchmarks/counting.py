"""Time the counting experiment against its targets. Exits with status 1 if one is missed.

Usage: python benchmarks/counting.py
"""

import io
import runpy
import statistics
import subprocess
import sys
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from fivesigma.counting import count, counting_coverage

USUAL = (
    {"observed": 12, "background": 5.7, "sigma": 0.47},
    {"observed": 12, "background": 5.7, "sigma": 0.1},
    {"observed": 3893, "background": 3234, "sigma": 100},
    {"observed": 4, "sideband": 5, "tau": 5},
    {"observed": 523, "sideband": 2327, "tau": 5.99},
)
LARGE = (
    {"observed": 1_000_200_000, "background": 1e9, "sigma": 1e4},
    {"observed": 2119449, "sideband": 23650096, "tau": 11.21},
    {"observed": 1_000_200_000, "sideband": 1e9, "tau": 1},
)


def options(case: dict[str, float]) -> list[str]:
    return [word for name, value in case.items() for word in (f"--{name}", f"{value:.10g}")]


def jobs() -> Iterator[tuple[str, Callable[[], object], float | None]]:
    """Each job's name, how to run it, and its target in seconds."""
    for case in USUAL + LARGE:
        yield f"Python: count {' '.join(options(case))}", partial(count, **case), 0.05 if case in USUAL else None
    for case in USUAL[1], USUAL[-1]:
        command = [sys.executable, "-c", "from fivesigma.cli import main; main()", "count", *options(case)]
        yield (
            f"shell: count {' '.join(options(case))}",
            partial(subprocess.run, command, check=True, capture_output=True),
            1,
        )
    for case in {"background": 5.7, "sigma": 0.47}, {"background": 5.7, "tau": 2}:
        yield f"Python: coverage {' '.join(options(case))}", partial(counting_coverage, **case), None
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "demortier_figures.py"))
    for name, styles in example["FIGURES"].items():
        yield f"figure: {name}", lambda styles=styles: example["draw"](styles).savefig(io.BytesIO()), 20


def main() -> int:
    print("| Job | Median of 3, seconds | Target |\n|---|---|---|")
    missed = False
    for name, job, target in jobs():
        seconds = statistics.median(timeit.repeat(job, number=1, repeat=3))
        late = target is not None and seconds > target
        missed |= late
        print(f"| {name} | {seconds:.2g} | {target or ''}{' MISSED' * late} |", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())

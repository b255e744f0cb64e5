"""Time each general method on sbottom with its excess. Exits with status 1 if one misses its target.

Usage: python benchmarks/methods.py [FOLDER], where FOLDER (by default $FIVESIGMA_DATA) holds the published likelihoods.
"""

import os
import sys
import time
from pathlib import Path
from typing import Any

import fivesigma

TARGET_SECONDS = 120
SEARCHED = {"JET_JvtEfficiency": "supremum"}
JOBS: dict[str, dict[str, Any]] = {
    "bartlett": {"method": "bartlett"},
    "fast double bootstrap": {"method": "fast-double-bootstrap"},
    "double bootstrap": {"method": "double-bootstrap"},
    "supremum over one nuisance": {"method": "supremum", "treat": SEARCHED},
    "confidence set over one nuisance": {"method": "confidence-set", "treat": SEARCHED},
    "hybrid: jet nuisances from their priors": {"ensemble": "plug-in", "treat": {"JET_*": "prior"}},
    "posterior-predictive": {"ensemble": "posterior-predictive"},
    "posterior-predictive chi-square": {"discrepancy": "chi-square"},
    "recalibrated posterior-predictive": {"method": "double-bootstrap", "ensemble": "posterior-predictive"},
}


def main() -> int:
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else os.environ["FIVESIGMA_DATA"]) / "histfactory"
    model = fivesigma.load(folder / "sbottom.json", patches=[folder / "excess" / "sbottom.json"])
    fivesigma.significance(model, method="asymptotic")  # loads the compiled kernels
    print("| Method | Result | Toys | Seconds | CPU seconds | Target |\n|---|---|---|---|---|---|")
    missed = False
    for name, options in JOBS.items():
        wall, cpu = time.perf_counter(), time.process_time()
        result = fivesigma.significance(model, **options)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        missed |= wall > TARGET_SECONDS
        cells = name, result.answer.cells()[0], f"{result.toys:,}", f"{wall:.1f}", f"{cpu:.1f}", TARGET_SECONDS
        print(f"| {' | '.join(map(str, cells))}{' MISSED' * (wall > TARGET_SECONDS)} |", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())

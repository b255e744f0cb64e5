"""Compare the three calibrations of a global p value, from many events in a bin to far less than one.

Every bin is a search of its own, so the exact answer is 1 - (1 - p) ** BINS.

Usage: python examples/bump_calibrations.py
"""

import numpy as np
from scipy import stats

import fivesigma

BINS = 40
CASES = ((10_000, 10_480), (100, 152), (1, 9), (0.05, 3))
"""The background of every bin, and the count in the one with a bump."""


def main() -> None:
    print("| Background in a bin | Seen in one | Exact | toys | gaussian | upcrossings |\n|---|---|---|---|---|---|")
    for level, seen in CASES:
        background = np.full(BINS, float(level))
        counts = np.where(np.arange(BINS) == BINS // 2, seen, np.round(background))
        options = {"background": background, "fixed": True, "signal": "window", "width": "1bin", "statistic": "sup"}
        results = [fivesigma.bump(counts, method=method, **options) for method in ("toys", "gaussian", "upcrossings")]
        cells = [result.global_["sup"].cells()[0].removeprefix("z = ") for result in results]
        exact = stats.norm.isf(-np.expm1(BINS * stats.poisson.logcdf(seen - 1, level)))
        print(f"| {level:,} | {seen:,} | {exact:.3f} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()

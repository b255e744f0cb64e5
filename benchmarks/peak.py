"""What share of one core's arithmetic peak do toy fits reach? The peak is taken to be BLAS's on a large product.

Usage: FIVESIGMA_DATA=... python benchmarks/peak.py
"""

import time
import timeit

import numpy as np
from threadpoolctl import threadpool_limits
from toys import FILES, PUBLISHED

import fivesigma
from fivesigma.inference.analysis import Analysis

TOYS = 4096


def operations(layout, own_hessian):
    """Additions and multiplications in the inner loops of one evaluation and step. Nothing else counts."""
    n, bins = layout.n_global, len(layout.bins)
    fewer = min(n, bins)
    count = 8 * len(layout.terms) + 44 * len(layout.rates) + 8 * len(layout.cells) + 30 * n + 60 * bins
    if not own_hessian:
        return count + min(4 * n * bins, 2 * n * n)
    jacobian = 4 * len(layout.terms) + np.sum(5 + 2 * layout.samples["cells"][layout.rates["sample"]])
    return count + jacobian + n * bins * (fewer + 7) + fewer**3 / 3


if __name__ == "__main__":
    threadpool_limits(1)
    square = np.ones((1500, 1500))
    peak = 2 * 1500**3 / min(timeit.repeat(lambda: square @ square, number=1, repeat=5))
    print(f"BLAS: {peak / 1e9:.0f} GFLOP/s\n| Model | Evaluations a fit | One evaluation | GFLOP/s | Share |")
    for name in PUBLISHED:
        analysis = Analysis(fivesigma.load(FILES / f"{name}.json"))
        fitter, bounds = analysis.fitter, analysis.likelihood.bounds(0)
        toys = analysis.ensemble("plug-in", 0).draw(np.random.default_rng(1), TOYS).data
        start, evaluations = time.process_time(), fitter.fit_toys(toys, bounds).evaluations.sum()
        each = (time.process_time() - start) / evaluations
        rate = operations(analysis.likelihood.layout, fitter._prefers_own) / each
        print(f"| {name} | {evaluations / TOYS:.1f} | {1e6 * each:.2f} us | {rate / 1e9:.1f} | {rate / peak:.0%} |")

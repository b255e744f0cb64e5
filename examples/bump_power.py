"""Measure Demortier's claim that SupLR and ExpLR are about equally powerful, and AveLR much less so.

Each experiment is a falling spectrum with a bump at a random place, tested at a global 5% by all three statistics.

Usage: python examples/bump_power.py [EXPERIMENTS]
"""

import sys

import numpy as np
from scipy.special import ndtr

import fivesigma

EDGES = np.linspace(0, 60, 61)
BACKGROUND = np.geomspace(20_000, 2_000, 60)
WIDTH, LEVEL = 1.0, 0.05
STRENGTHS = (0, 3, 4, 5)
"""The bump's expected local significance, were the background known."""


def rejections(strength: float, rng: np.random.Generator) -> list[bool]:
    """Whether each statistic finds the bump of one experiment."""
    shape = np.diff(ndtr((EDGES - rng.uniform(2, 58)) / WIDTH))
    counts = rng.poisson(BACKGROUND + strength * shape / np.sqrt(np.sum(shape**2 / BACKGROUND)))
    options = {"background": BACKGROUND, "width": WIDTH, "locations": 60, "method": "gaussian", "toys": 2000}
    result = fivesigma.bump(counts, edges=EDGES, rng=rng, threads=1, **options)
    return [found.p <= LEVEL for found in result.global_.values()]


def main(experiments: int) -> None:
    rng = np.random.default_rng(1)
    print("| Local sigma | SupLR | AveLR | ExpLR |\n|---|---|---|---|")
    for strength in STRENGTHS:
        powers = np.mean([rejections(strength, rng) for _ in range(experiments)], axis=0)
        cells = [f"{power:.2f} +- {np.sqrt(power * (1 - power) / experiments):.2f}" for power in powers]
        print(f"| {strength} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 150)

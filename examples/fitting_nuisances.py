"""T. Junk's central result: fitting the nuisances in every toy tightens the expected limit to about the Bayesian one.

The background's error is large, and only a fit lets the bins without signal measure it.

Usage: python examples/fitting_nuisances.py [PRECISION]
"""

import sys

import numpy as np

import fivesigma as fs

EDGES = np.arange(40, 201, 20)


def search():
    """A narrow peak on a falling background of 600 events, whose rate is known to 20%. The numbers are made up."""
    mass = (EDGES[1:] + EDGES[:-1]) / 2
    peak, slope = np.exp(-0.5 * ((mass - 115) / 14) ** 2), np.exp(-mass / 90)
    background = 600 * slope / slope.sum()
    samples = {
        "signal": fs.sample(peak / peak.sum(), signal=True),
        "background": fs.sample(background, rate={"background_rate": 0.2}),
    }
    return fs.build(dijet=fs.channel(background.round(), samples, edges=EDGES))


def limits(precision=0.01):
    """The three limits, on the number of signal events. Both CLs limits draw the background rate from its prior."""
    model, options = search(), {"ensemble": "prior-predictive", "precision": precision}
    return {
        "CLs, nothing fitted (lep)": fs.limit(model, statistic="lep", **options),
        "CLs, nuisances fitted (tevatron)": fs.limit(model, statistic="tevatron", **options),
        "Bayesian, flat prior": fs.limit(model, method="bayes", **options),
    }


if __name__ == "__main__":
    for name, result in limits(*map(float, sys.argv[1:2])).items():
        print(f"{name:34} median expected limit {result.expected[2]:5.1f} +- {result.expected_error[2]:.1f}")

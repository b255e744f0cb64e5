"""T. Junk's odd p values: a weak extra channel splits the outcomes that tie with the data, and moves CLs a long way.

Usage: python examples/odd_p_values.py [FIGURE.png]
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import fivesigma as fs
from fivesigma.result import rounded

EVENTS = np.array([0.3, 1.4, 2.6])
"""Where the events of the continuous case lie: one in the strong region, and two in the weak one."""
BINS = (3, 6, 12, 24, 48, 96, 192)


def counting(signal, background, observed):
    samples = {"signal": fs.sample(signal, signal=True), "background": fs.sample(background)}
    return fs.build(search=fs.channel(observed, samples))


def continuous(edges):
    """A signal of 10.6 exp(-3.4 x) on a flat background of 1, for x from 0 to 3."""
    edges = np.asarray(edges, float)
    return counting(-np.diff(10.6 / 3.4 * np.exp(-3.4 * edges)), np.diff(edges), np.histogram(EVENTS, edges)[0])


def cls(model):
    """Without nuisances there is nothing to fit, so Junk's statistic is the plain likelihood ratio."""
    return fs.cls(model, statistic="lep", precision=0.005)


def outcomes(ax, model, title):
    """The cumulative distributions of -2 ln Q, whose steps are the outcomes."""
    samples = model.channels[0].samples
    s, b = (sample.yields for sample in samples)
    rng, q = np.random.default_rng(1), np.linspace(-16, 7, 2000)
    for mean, colour, label in ((b, "#0072B2", "background only"), (s + b, "#D55E00", "with signal")):
        values = np.sort(2 * s.sum() - 2 * rng.poisson(mean, (50_000, len(s))) @ np.log1p(s / b))
        ax.plot(q, 1 - np.searchsorted(values, q) / len(values), color=colour, label=label)
    ax.set(title=title, xlabel="-2 ln Q")


def main(path=None):
    alone = counting([3], [1], [1])
    print(f"s = 3, b = 1, n = 1 alone: CLs = {cls(alone).cls:.5f}")
    for seen in (0, 2, 5):
        print(f"  with s = 0.1, b = 2, n = {seen}: CLs = {cls(counting([3, 0.1], [1, 2], [1, seen])).cls:.5f}")
    print(f"The continuous case, with events at {EVENTS}:")
    for edges in ([0, 1, 3], *(np.linspace(0, 3, bins + 1) for bins in BINS)):
        result = cls(continuous(edges))
        observed, median = rounded(result.cls, result.cls_error), rounded(result.expected[2], result.expected_error[2])
        print(f"{len(edges) - 1:5} bins: CLs = {observed}, median expected {median}")
    if path:
        figure = Figure(figsize=(11, 3.4), layout="constrained")
        axes = figure.subplots(1, 3, sharey=True)
        outcomes(axes[0], alone, "One channel")
        outcomes(axes[1], counting([3, 0.1], [1, 2], [1, 2]), "With the weak channel")
        outcomes(axes[2], continuous(np.linspace(0, 3, 49)), "Continuous, in 48 bins")
        axes[0].set_ylabel("Probability of this value or more")
        axes[0].legend(frameon=False, loc="lower left")
        figure.savefig(path, dpi=90)


if __name__ == "__main__":
    main(*sys.argv[1:2])

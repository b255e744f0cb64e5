"""Redraw Figures 1 and 2 of L. Demortier, "P Values and Nuisance Parameters": how far each p value is from uniform.

Usage: python examples/demortier_figures.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from fivesigma.counting import counting_coverage

BACKGROUND = 5.7
SIGMAS = (0.1, 0.47, 1.0, 3.0)
ALPHA = np.geomspace(2.87e-7, 0.3, 200)

FIGURES = {
    "coverage-bootstrap.png": {
        "plug-in": ("#E69F00", (0, (2, 1.5))),
        "asymptotic": ("#009E73", "dashdot"),
        "plug-in-lr": ("#0072B2", "solid"),
        "adjusted-plug-in": ("#D55E00", (0, (6, 3))),
    },
    "coverage-predictive.png": {
        "prior-predictive": ("#0072B2", "solid"),
        "posterior-predictive": ("#D55E00", "dashed"),
    },
}


def draw(styles: dict[str, tuple]) -> Figure:
    """The relative coverage error against the threshold, one panel per uncertainty and one line per method."""
    figure = Figure(figsize=(8, 5.6), layout="constrained")
    panels = figure.subplots(2, 2, sharex=True, sharey=True)
    for panel, sigma in zip(panels.flat, SIGMAS, strict=True):
        coverage = counting_coverage(BACKGROUND, sigma, alpha=ALPHA, methods=list(styles))
        for name, (colour, dashes) in styles.items():
            panel.semilogx(ALPHA, coverage.methods[name].relative_error, color=colour, ls=dashes, lw=1.3, label=name)
        panel.axhline(0, color="black", ls="dotted", lw=0.8)
        panel.set_title(f"background {BACKGROUND} ± {sigma:g}", fontsize="medium")
        panel.set_xlim(ALPHA[0], ALPHA[-1])
    figure.supxlabel(r"threshold $\alpha$", fontsize="medium")
    figure.supylabel(r"$1 - P(p \leq \alpha) / \alpha$   (above 0: conservative)", fontsize="medium")
    figure.legend(
        *panel.get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False, handlelength=3
    )
    return figure


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, styles in FIGURES.items():
        draw(styles).savefig(folder / name, dpi=100)
        print(folder / name)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "."))

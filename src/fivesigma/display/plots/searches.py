"""Searches among many signals."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtr, xlogy

from .canvas import BLUE, DATA, GUIDE, LINES, MOST_ROWS, RED, SKY, Canvas, name_columns, plain, sigma_axis, some, steps
from .spectra import event_axis, points

if TYPE_CHECKING:
    from ...inference.bump.results import BackgroundFit, Bump, FalseExclusions


def bump(result: Bump, canvas: Canvas) -> None:
    fit, curve, ax = result.background, result.curve, canvas.ax
    if fit.edges is not None:
        canvas.size(8.2, 7.2)
        top, middle, ax = canvas.stacked(3, 1, 2.4)
        _spectrum(top, middle, fit)
        canvas.legend()
        if fit.edges[0] > 0 and fit.edges[-1] > 30 * fit.edges[0]:
            ax.set_xscale("log")
        ax.set(xlim=fit.edges[[0, -1]], xlabel="location")
    numbered = bool(curve.names) and not (len(curve.labels) == 1 and curve.values[-1][0] == curve.locations[-1])
    p = np.maximum(curve.p, 1e-300)
    rows = np.zeros(len(p), int) if curve.rows is None or len(curve.rows) != len(p) else np.array(curve.rows)
    for row in np.unique(rows):
        chosen = np.flatnonzero(rows == row)
        chosen = chosen[np.argsort(curve.locations[chosen], kind="stable")]
        style = (
            {"color": "black", "label": "local p"}
            if row == rows[result.best]
            else {"color": "#BBBBBB", "label": "other widths", "zorder": 1}
        )
        marks = {"marker": "o", "markersize": 3, "linestyle": "none" if numbered else "solid"} if curve.names else {}
        ax.plot(curve.locations[chosen], p[chosen], linewidth=1.2, **style, **marks)  # type: ignore[arg-type]
    lowest = _global_levels(ax, result)
    ax.set(yscale="log", ylim=(min(p.min(), lowest, 1e-3) / 5, 1.5), ylabel="local p")
    sigma_axis(ax)
    if curve.names and numbered:
        name_columns(ax, curve.locations, curve.names)
        ax.set_xlabel("signal point")
    elif curve.names:
        ax.set_xlabel(plain(curve.labels[0]))
    canvas.title(result.summary().headline)
    canvas.legend(ax, gap=0.3)


def _spectrum(top: Axes, middle: Axes, fit: BackgroundFit) -> None:
    assert fit.edges is not None
    points(top, fit.edges, fit.counts, label="data")
    steps(top, fit.yields, fit.edges, color=BLUE, linewidth=1.4, label="background fit", zorder=3)
    steps(top, fit.with_signal, fit.edges, color=RED, linestyle="dashed", label="with the signal")
    event_axis(top, fit.counts, fit.yields)

    def residuals(counts: np.ndarray) -> np.ndarray:
        expected = np.maximum(fit.yields, 1e-100)
        deviance = 2 * (expected - counts + xlogy(counts, np.maximum(counts, 0) / expected))
        return np.sign(counts - expected) * np.sqrt(np.maximum(deviance, 0))

    steps(middle, residuals(fit.counts), fit.edges, baseline=0, color=SKY, linewidth=0)
    steps(middle, residuals(np.maximum(fit.with_signal, 0)), fit.edges, color=RED, linestyle="dashed")
    middle.axhline(0, color="black", linewidth=0.6)
    middle.set_ylabel("residual, σ")
    middle.margins(y=0.15)


def _global_levels(ax: Axes, result: Bump) -> float:
    """Mark each local p that makes a whole global sigma, where the toys know it, and return the lowest."""
    sup, lowest = result.global_.get("sup"), 1.0
    found, highest = sup and sup.distribution, math.ceil(min(max(sup.z if sup else 0, 2), 30))
    for k, z in enumerate(range(max(highest - 4, 1), highest + 1)):
        q = found.threshold_for(ndtr(-z)) if found else 0
        if found and q > 0 and found.tail(q).relative_error < 0.3 and found.tail(q).p < 1.5 * ndtr(-z):
            lowest = float(ndtr(-math.sqrt(q))) * (2 if result.sides == "both" else 1)
            ax.axhline(lowest, color=LINES[k], linestyle=(0, (2 + 2 * k, 2)), linewidth=1, label=f"global {z}σ")
    if sup and result.q:
        place, label = result.curve.locations[result.best], f"best: global {'> ' * sup.is_bound}{sup.z:.1f}σ"
        ax.plot(place, max(result.local.p, 1e-300), "o", color=RED, label=label)
    return lowest


def false_exclusions(result: FalseExclusions, canvas: Canvas) -> None:
    ranked = sorted(range(1, len(result.chances)), key=lambda k: -result.chances[k].clsb)
    chances = [result.chances[k] for k in (0, *sorted(ranked[: MOST_ROWS - 1]))]
    ax, rows = canvas.ax, canvas.rows([c.hypothesis for c in chances], extra_width=1.2)
    values = np.array([(c.cls, c.cls_error, c.clsb, c.clsb_error) for c in chances]).T
    ax.errorbar(values[0], rows - 0.12, xerr=values[1], **DATA | {"color": BLUE, "label": "by CLs"})
    ax.errorbar(values[2], rows + 0.12, xerr=values[3], **DATA | {"color": RED, "fmt": "s", "label": "by CLs+b"})
    ax.axvline(1 - result.cl, label=f"level of {1 - result.cl:.3g}", **GUIDE)
    ax.set(xlim=(-0.02, 1.02), xlabel="chance that at least one signal is excluded", ylabel="if the truth is")
    canvas.title(
        f"Exclusions among {len(result.names)} signals" + some(len(chances), len(result.chances), "the {} likeliest")
    )
    canvas.legend()

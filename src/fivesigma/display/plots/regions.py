"""Regions in one or two parameters: those that are excluded, and those that are allowed."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.tri import Triangulation

from .canvas import BLUE, DASHES, GREEN, GREY, RED, YELLOW, Canvas, bands, everyday_numbers, name_columns, plain

if TYPE_CHECKING:
    from ...inference.contour import Regions
    from ...inference.grid.results import Contour, Grid


def contour(result: Regions, canvas: Canvas) -> None:
    ax, bayesian = canvas.ax, result.method == "bayes"
    canvas.size(6.8, 4.8)
    for k, region in enumerate(sorted(result.regions, key=lambda region: region.cl)):
        levels = (region.threshold, math.inf) if bayesian else (-math.inf, region.threshold)
        ax.contourf(
            result.x, result.y, np.minimum(result.surface, 1e6), np.clip(levels, -1, 1e300), colors=BLUE, alpha=0.2
        )
        label = f"{100 * region.cl:.3g}% {'credible' if bayesian else 'CL'}"
        for line in region.lines:
            ax.plot(*np.transpose(line), color=BLUE, linestyle=DASHES[k % len(DASHES)], label=label)
    ax.plot(*result.best, "+", color="black", markersize=10, label="mode" if bayesian else "best fit", clip_on=False)
    if result.x.min() < 1 < result.x.max() and result.y.min() < 1 < result.y.max():
        ax.plot(1, 1, "D", color=RED, markersize=5, label="nominal")
    ax.set(xlabel=plain(result.names[0]), ylabel=plain(result.names[1]))
    canvas.title("Credible regions" if bayesian else "Profile-likelihood regions")
    canvas.legend()


def grid(result: Grid, canvas: Canvas) -> None:
    if result.contour and len(result.contour.axes) == 2:
        canvas.size(7.8, 5)
        _plane(canvas.ax, result, result.contour)
    else:
        _line(canvas.ax, result)
    canvas.title(result.summary().headline)
    canvas.legend()


def _plane(ax: Axes, result: Grid, found: Contour) -> None:
    for lines, dashes, label in ((found.observed, "solid", "observed"), (found.expected[2], "dashed", "expected")):
        for line in lines:
            ax.plot(*np.transpose(line), color="black", linestyle=dashes, linewidth=1.5, label=label)
    if found.triangles:
        x, y = np.transpose(found.places)
        triangles = Triangulation(x, y, found.triangles)
        # Each band is the region of one expected result, covered by that of the next less sensitive one.
        for row, colour in ((1, YELLOW), (2, GREEN), (4, YELLOW), (5, "white")):
            if (highest := max(found.heights[row])) > found.level:
                ax.tricontourf(triangles, found.heights[row], [found.level, highest + 1], colors=[colour])
        ax.fill([], [], color=GREEN, label="expected ±1σ")
        ax.fill([], [], color=YELLOW, label="expected ±2σ")
    columns = [result.labels.index(axis) for axis in found.axes]
    looks = {
        "excluded": {"marker": "o", "color": "black"},
        "without sensitivity": {"marker": "^", "color": RED},
        "not excluded": {"marker": "o", "color": GREY, "markerfacecolor": "white"},
        "failed": {"marker": "x", "color": RED},
    }
    kinds = [3 if p.error else 1 if p.without_sensitivity else 0 if p.excluded else 2 for p in result.points]
    for k, (label, look) in enumerate(looks.items()):
        if places := [
            [p.values[c] for c in columns] for p, kind in zip(result.points, kinds, strict=True) if kind == k
        ]:
            ax.plot(*np.transpose(places), linestyle="none", markersize=3, label=label, **look)  # type: ignore[arg-type]
    ax.use_sticky_edges = False
    ax.margins(0.03)
    ax.set(xlabel=plain(found.axes[0]), ylabel=plain(found.axes[1]))


def _line(ax: Axes, result: Grid) -> None:
    """Limits or CLs along the one axis, or else point by point."""
    points, limits = list(result.points), result.has_limits
    observed = np.array([p.limit if limits else p.cls for p in points], float)
    errors = np.array([p.limit_error if limits else p.cls_error * (not p.is_bound) for p in points], float)
    expected = np.array([(p.expected_limit if limits else p.expected) or (math.nan,) * 5 for p in points]).T
    if result.contour:
        x = np.array([p.values[result.labels.index(result.contour.axes[0])] for p in points], float)
        ax.set_xlabel(plain(result.contour.axes[0]))
    else:
        x = np.arange(len(points), dtype=float)
        name_columns(ax, x, [p.name for p in points])
        ax.set_xlabel("signal point")
    order, level = np.argsort(x), result.mu if limits else 1 - result.cl
    style = "o-" if result.contour else "o"
    ax.errorbar(x[order], observed[order], errors[order], fmt=style, color="black", markersize=3.5, label="observed")
    if result.contour:
        bands(ax, x[order], expected[:, order])
    else:
        bands(ax, (x[:, None] + [-0.4, 0.4, math.nan]).ravel(), expected.repeat(3, axis=1))
    if weak := [k for k, p in enumerate(points) if p.without_sensitivity]:
        ax.plot(x[weak], observed[weak], "^", color=RED, zorder=6, label="without sensitivity")
    ax.axhline(level, color=RED, linewidth=1, label=f"level of {level:.3g}")
    ax.set(yscale="log", ylabel="upper limit on the signal strength" if limits else r"$\mathrm{CL_s}$")
    if not limits:
        ax.set_ylim(max(min(np.nanmin(observed, initial=1), level / 10) / 3, 1e-12), 1.5)
    everyday_numbers(ax.yaxis)
    ax.margins(x=0.02)

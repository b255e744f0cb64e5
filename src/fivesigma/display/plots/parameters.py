"""Figures with a row for each parameter or channel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from ...result import rounded
from .canvas import BLUE, DATA, GREEN, GUIDE, MOST_ROWS, ORANGE, SKY, YELLOW, Canvas, foremost, plain, some

if TYPE_CHECKING:
    from ...inference.diagnostics import Compatibility, Correlations, Impacts, Pulls
    from ...inference.diagnostics.parameters import Pull
    from ...inference.fit import Fit

MOST_FREE, MOST_IMPACTS, MOST_CORRELATED = 10, 20, 20
PULL = r"pull, $(\hat\theta - \theta_0) / \Delta\theta$"


def fit(result: Fit, canvas: Canvas) -> None:
    floating = {name: estimate for name, estimate in result.parameters.items() if estimate.error}
    names = list(floating)[:MOST_ROWS]
    ax, rows = canvas.ax, canvas.rows(names)
    values, errors = np.array([(floating[name].value, floating[name].error) for name in names]).reshape(-1, 2).T
    ax.errorbar(values, rows, xerr=errors, **DATA)
    ax.axvline(0, **GUIDE)
    if np.any(np.abs(values) + errors > 30):
        ax.set_xscale("symlog", linthresh=2)
    _values_beside(ax, list(map(rounded, values, errors)))
    ax.set_xlabel("fitted value")
    canvas.title("Best fit" + some(len(names), len(floating), "the first {} parameters"))


def pulls(result: Pulls, canvas: Canvas) -> None:
    free = [name for name, p in result.parameters.items() if p.pull is None][:MOST_FREE]
    constrained = {name: p for name, p in result.parameters.items() if p.pull is not None}
    # What the data did to a nuisance shows in its pull and in its narrowing.
    interest = {name: (p.pull or 0) ** 2 + (1 - (p.constraint or 1)) ** 2 * 4 for name, p in constrained.items()}
    kept = foremost(interest, MOST_ROWS)
    names = [*free, *kept]
    ax, rows = canvas.ax, canvas.rows(names)
    for sigmas, colour in ((2, YELLOW), (1, GREEN)):
        ax.fill_betweenx([len(free) - 0.5, len(names)], -sigmas, sigmas, color=colour, linewidth=0, alpha=0.75)
    _pull_points(ax, [result.parameters[name] for name in names])
    for row, name in zip(rows, free, strict=False):
        ax.text(0, row, _value(result.parameters[name]), ha="center", va="center", fontsize=8)
    ax.vlines(0, len(free) - 0.5, len(names), **GUIDE)
    unshown = len(result.parameters) - len(constrained) - len(free)
    which = some(len(kept), len(constrained), "the {} most changed") + f"; {unshown} more are free" * (unshown > 0)
    canvas.title("Nuisances after the fit" + which)


def _value(free: Pull) -> str:
    return "free: " + rounded(free.value, free.error).replace("+-", "±")


def _pull_points(ax: Axes, found: Sequence[Pull]) -> None:
    rows = [row for row, p in enumerate(found) if p.pull is not None]
    shifts, widths = np.array([(found[row].pull, found[row].constraint) for row in rows], float).reshape(-1, 2).T
    ax.errorbar(shifts, rows, xerr=widths, **DATA)
    reach = max(2.4, 1.08 * np.max(np.abs(shifts) + np.minimum(widths, 3), initial=0))
    ax.set(xlim=(-reach, reach), xlabel=PULL)


def _values_beside(ax: Axes, texts: Sequence[str]) -> None:
    side = ax.secondary_yaxis("right")
    side.set_yticks(range(len(texts)), [text.replace("+-", "±") for text in texts], fontsize=8)
    side.tick_params(which="both", length=0)


def impacts(result: Impacts, canvas: Canvas) -> None:
    names = list(result.parameters)[:MOST_IMPACTS]
    found = [result.parameters[name] for name in names]
    ax, rows = canvas.ax, canvas.rows(names, extra_width=2.2)
    cells = canvas.place().subgridspec(1, 2, width_ratios=(1, 1.7), wspace=0.03)
    ax.set_subplotspec(cells[0])
    _pull_points(ax, found)
    for place in (-1, 0, 1):
        ax.axvline(place, zorder=0, **GUIDE)
    for row in (row for row in rows if found[row].pull is None):
        ax.text(0, row, _value(found[row]), ha="center", va="center", fontsize=8, bbox={"color": "white", "pad": 0})
    side = canvas.add(cells[1], sharey=ax)
    side.tick_params(axis="y", which="both", left=False, right=False, labelleft=False)
    shifts = np.array([(i.up, i.down, i.prefit_up, i.prefit_down) for i in found], float).reshape(-1, 4).T
    same_side = (shifts[0] * shifts[1] > 0) | (shifts[2] * shifts[3] > 0)  # such bars would hide each other
    for k, (sign, colour) in enumerate((("+", BLUE), ("−", ORANGE))):
        places, height = rows + same_side * (k - 0.5) * 0.36, np.where(same_side, 0.36, 0.72)
        side.barh(places, shifts[k], height, color=colour, label=f"{sign}1σ post-fit")
        side.barh(places, shifts[k + 2], height, fill=False, edgecolor=colour, label=f"{sign}1σ pre-fit")
    reach = 1.1 * np.nanmax(np.abs(shifts), initial=1e-9)
    side.axvline(0, color="black", linewidth=0.8)
    side.set(xlim=(-reach, reach), xlabel=f"change of {plain(result.poi)}")
    side.locator_params(axis="x", nbins=5)
    ax.set_title(f"The largest {len(names)} of {len(result.parameters)}" * (len(names) < len(result.parameters)))
    canvas.title(result.summary().headline.rpartition("; of ")[0] or "No nuisances", side)
    if names:
        canvas.legend(side)


def correlations(result: Correlations, canvas: Canvas) -> None:
    strength = np.abs(result.matrix - np.eye(len(result.names))).max(axis=1, initial=0)
    strength[:1] = 2  # the signal strength is always of interest
    kept = np.sort(np.argsort(-strength, kind="stable")[:MOST_CORRELATED])
    ax, names, matrix = canvas.ax, [result.names[k] for k in kept], result.matrix[np.ix_(kept, kept)]
    rows, longest = canvas.rows(names), min(max(map(len, names), default=0), 44)
    side = max(0.27 * len(names), 2.6)
    canvas.size(side + 0.068 * longest + 1.6, side + 0.047 * longest + 0.8)
    cells = np.arange(len(names) + 1) - 0.5
    mesh = ax.pcolormesh(cells, cells, matrix, cmap="RdBu_r", vmin=-1, vmax=1, edgecolors="white", linewidth=0.5)
    for row, column in np.argwhere(np.abs(matrix) >= 0.095):
        colour = "white" if abs(matrix[row, column]) > 0.6 else "black"
        ax.text(column, row, f"{100 * matrix[row, column]:.0f}", ha="center", va="center", fontsize=7, color=colour)
    ax.set_xticks(rows, [plain(name) for name in names], fontsize=8, rotation=45, ha="right", rotation_mode="anchor")
    ax.set_ylim(max(len(names), 1) - 0.5, -0.5)
    ax.tick_params(which="both", length=0, labelsize=8)
    ax.figure.colorbar(mesh, ax=ax, label="correlation", aspect=30)
    canvas.title("Correlations in %" + some(len(names), len(result.names), "the {} strongest"))


def compatibility(result: Compatibility, canvas: Canvas) -> None:
    from ...inference.diagnostics.refits import with_reach

    common = result.common.mu
    distance = {
        name: abs(s.mu - common) / (abs(s.interval[int(s.mu < common)] - s.mu) or 1)
        for name, s in result.channels.items()
    }
    shown = {name: result.channels[name] for name in foremost(distance, MOST_ROWS)}
    ax, rows = canvas.ax, canvas.rows(list(shown), extra_width=1.8)
    mu, low, high = np.array([(s.mu, *s.interval) for s in shown.values()]).T
    ends = np.array([*mu, *low, *high, *result.common.interval])
    left, right = np.min(ends[np.isfinite(ends)]), np.max(ends[np.isfinite(ends)])
    left, right = left - 0.08 * (right - left), right + 0.08 * (right - left)
    ax.axvspan(*np.clip(result.common.interval, left, right), color=SKY, alpha=0.35, linewidth=0, label="together, 68%")
    ax.axvline(result.common.mu, color=BLUE, label="together")
    ax.errorbar(mu, rows, xerr=[mu - np.maximum(low, left), np.minimum(high, right) - mu], label="each, 68%", **DATA)
    _values_beside(ax, [with_reach(s.mu, s.interval) for s in shown.values()])
    ax.set(xlim=(left, right), xlabel=plain(result.poi))
    canvas.title(
        f"Compatibility: χ² = {result.q:.2f}, {result.p_text()}"
        + some(len(shown), len(distance), "the {} furthest out")
    )
    canvas.legend(gap=1.3)

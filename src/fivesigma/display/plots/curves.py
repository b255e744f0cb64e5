"""Functions of one parameter: CLs, p values, posteriors and profiles."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from .canvas import BLUE, GREEN, GREY, GUIDE, RED, YELLOW, Canvas, bands, everyday_numbers, plain

if TYPE_CHECKING:
    from ...inference.diagnostics import Scan
    from ...inference.limit_results import Curve, Interval, Limit
    from ...inference.sensitivity.results import Sensitivity

CRITERIA = {"cls": r"$\mathrm{CL_s}$", "clsb": r"$\mathrm{CL_{s+b}}$"}


def limit(result: Limit, canvas: Canvas) -> None:
    ax = canvas.ax
    if result.posterior:
        _posterior(ax, result.posterior, (-math.inf, result.observed), result.cl)
        if result.expected and math.isfinite(result.expected[2]):
            ax.axvline(result.expected[2], color="black", linestyle="dashed", linewidth=1.2, label="expected limit")
    elif result.curve:
        _tested(ax, result.curve, result.cl, CRITERIA.get(result.criterion or "", "p"))
        if result.curve.expected:
            bands(ax, result.curve.mu, result.curve.expected)
    _ends(ax, [result.observed], "limit")
    ax.set_xlabel(f"signal strength {plain(result.poi)}")
    canvas.title(result.summary().headline)
    canvas.legend()


def interval(result: Interval, canvas: Canvas) -> None:
    ax = canvas.ax
    if result.posterior:
        _posterior(ax, result.posterior, result.interval, result.cl)
    elif result.curve:
        _tested(ax, _through_best_fit(result.curve, result.mu), result.cl, "p value")
    _ends(ax, list(result.interval), "interval")
    ax.set_xlabel(f"signal strength {plain(result.poi)}")
    canvas.title(result.summary().headline)
    canvas.legend()


def _through_best_fit(curve: Curve, best: float) -> Curve:
    """Toys are run near an interval's ends only. Between them lies the best fit, where p is 1."""
    errors = curve.observed_error or (0.0,) * len(curve.mu)
    mu, p, errors = zip(*sorted([*zip(curve.mu, curve.observed, errors, strict=True), (best, 1.0, 0.0)]), strict=True)
    return replace(curve, mu=mu, observed=p, observed_error=errors)


def _tested(ax: Axes, curve: Curve, cl: float, name: str) -> None:
    """A p value of each signal strength, with the level below which it is excluded."""
    marks = ".-" if any(curve.observed_error) and len(curve.mu) < 30 else "-"
    ax.plot(curve.mu, curve.observed, marks, color="black", linewidth=1.4, label="observed")
    if any(curve.observed_error):
        low, high = (np.array(curve.observed) + sign * np.array(curve.observed_error) for sign in (-1, 1))
        ax.fill_between(curve.mu, low, high, color="black", alpha=0.3, linewidth=0, label="Monte Carlo error")
    ax.axhline(1 - cl, color=RED, linewidth=1, label=f"level of {1 - cl:.3g}")
    ax.margins(x=0)
    ax.set(ylabel=name, ylim=(0, 1.04) if cl < 0.8 else ((1 - cl) / 30, 1.3), yscale="linear" if cl < 0.8 else "log")


def _posterior(ax: Axes, curve: Curve, ends: tuple[float, float], cl: float) -> None:
    mu, density = np.array(curve.mu), np.array(curve.observed)
    ax.plot(mu, density, color="black", linewidth=1.6, label="posterior")
    inside = np.linspace(max(ends[0], mu[0]), min(ends[1], mu[-1]), 400)
    label = f"{100 * cl:.4g}% credible"
    ax.fill_between(inside, np.interp(inside, mu, density), color=BLUE, alpha=0.3, linewidth=0, label=label)
    if any(curve.observed_error):
        low, high = density - curve.observed_error, density + curve.observed_error
        ax.fill_between(mu, low, high, color="black", alpha=0.3, linewidth=0, label="Monte Carlo error")
    ax.margins(x=0)
    ax.set_ylim(bottom=0)
    ax.set_ylabel("posterior density")


def _ends(ax: Axes, ends: list[float], label: str) -> None:
    for end in filter(math.isfinite, ends):
        ax.axvline(end, color=BLUE, linewidth=1.2, label=label)


def scan(result: Scan, canvas: Canvas) -> None:
    ax, finite = canvas.ax, result.rise[np.isfinite(result.rise)]
    ax.plot(result.values, result.rise, color="black", linewidth=1.6, label="others fitted")
    if not np.allclose(result.rise, result.rise_frozen, atol=1e-3):
        ax.plot(result.values, result.rise_frozen, color=BLUE, linestyle="dashed", label="others held")
    top = 1.04 * max(finite.max(initial=0), 1.2)
    for level, name, ends in ((1, "68%", result.interval), (3.84, "95%", result.interval_95)):
        if level < 0.93 * top:
            ax.axhline(level, **GUIDE)
            ax.vlines([end for end in ends if math.isfinite(end)], 0, level, **GUIDE)
            ax.annotate(
                name, (1, level), (3, 0), ax.get_yaxis_transform(), "offset points", va="center", color=GREY, fontsize=8
            )
    ax.set(xlim=result.values[[0, -1]], ylim=(0, top), xlabel=plain(result.parameter), ylabel=r"$-2\,\Delta \ln L$")
    canvas.title(result.summary().headline.rpartition("; at 95%")[0])
    canvas.legend(gap=0.35)


def sensitivity(result: Sensitivity, canvas: Canvas) -> None:
    ax, band, growth = canvas.ax, result.expected_z_band, result.growth
    if growth:
        ax.plot(*np.transpose(growth), color="black", linestyle="dashed", linewidth=1.2, label="median, asymptotic")
    finite = [factor for factor in (1.0, *result.luminosity.values()) if 0 < factor < math.inf]
    ax.set(xscale="log", xlim=(min(finite) / 3, max(3 * max(finite), *(factor for factor, _ in growth[-1:]), 3)))
    everyday_numbers(ax.xaxis)
    top = 1.1 * max(5.5, *(z for z in (*band, *(z for _, z in growth)) if math.isfinite(z)))
    for k, colour, label in ((1, GREEN, "±1σ"), (0, YELLOW, "±2σ")):
        ends = np.clip([band[k], band[-1 - k]], 0, top)
        ax.vlines(1, *ends, color=colour, linewidth=12, zorder=k / 10, label=f"outcomes now, {label}")
    ax.plot(1, min(result.expected_z, top), "o", color="black", label="median now", clip_on=False)
    for goal, factor in result.luminosity.items():
        needed = f"{factor:.3g} times" if factor < math.inf else "never"
        label = f"{goal}{'σ' * goal.isdigit()}: {needed}"
        if goal == "exclusion":
            ax.axvline(factor if factor < math.inf else math.nan, color=BLUE, linewidth=1.2, label=label)
        else:
            ax.axhline(int(goal), **GUIDE)
            ax.plot(factor, int(goal), "s" if goal == "3" else "D", color=RED, label=label)
    ax.set(ylim=(0, top), xlabel="luminosity, relative to now", ylabel="expected significance z")
    canvas.title(result.summary().headline.partition(" for a")[0])
    canvas.legend()

"""Methods side by side: their answers, their coverage and their trends."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from .canvas import BLUE, DATA, GREY, RED, Canvas, line_style, plain

if TYPE_CHECKING:
    from ...counting import CountResult, CoverageResult, MonotonicityResult
    from ...inference.compare import Comparison
    from ...inference.coverage.trends import ModelMonotonicity


def side_by_side(canvas: Canvas, answers: Mapping[str, tuple[float, float, bool]], recommended: str | None) -> None:
    """A row for each method's z, given with its Monte Carlo error and whether it is only a lower bound."""
    ax, rows = canvas.ax, canvas.rows(list(answers), extra_width=1.6)
    for row, (name, (z, error, is_bound)) in zip(rows, answers.items(), strict=True):
        ax.axhline(row, color="#DDDDDD", linewidth=0.6, zorder=0)
        style = DATA | {"markersize": 5, "label": "method"}
        style |= {"color": RED, "fmt": "s", "label": "recommended"} if name == recommended else {}
        style |= {"fmt": ">", "label": "lower bound"} if is_bound else {}
        if math.isfinite(z):
            ax.errorbar([z], [row], xerr=None if is_bound or not error else error, **style)
        else:
            ax.text(
                0.5, row, "p = 0" if z > 0 else "p = 1", transform=ax.get_yaxis_transform(), va="center", fontsize=8
            )
    ax.margins(x=0.08)
    ax.set_xlabel("significance z")


def count(result: CountResult, canvas: Canvas) -> None:
    if np.ndim(result.observed):
        for k, (name, answer) in enumerate(result.methods.items()):
            canvas.ax.plot(np.ravel(answer.z), marker=".", label=name, **line_style(k))
        canvas.ax.set(xlabel="counting experiment", ylabel="significance z")
        canvas.ax.locator_params(axis="x", integer=True)
    else:
        side_by_side(canvas, {name: (p.z, 0, False) for name, p in result.methods.items()}, result.recommended)
        if math.isfinite(result.no_uncertainty.z):
            canvas.ax.axvline(result.no_uncertainty.z, color=BLUE, linestyle="dashed", label="no uncertainty")
    canvas.title(result.summary().headline.partition(": p =")[0])
    canvas.legend()


def coverage(result: CoverageResult, canvas: Canvas) -> None:
    order = np.argsort(result.alpha)
    alpha, powered = result.alpha[order], [found for found in result.methods.values() if found.power is not None]
    canvas.size(7.8, 6.2 if powered else 4.4)
    panels = canvas.stacked(3, 2) if powered else [canvas.ax]
    ax = panels[0]
    for k, (name, found) in enumerate(result.methods.items()):
        error = None if found.rate_error is None else found.rate_error[order] / alpha
        _curve(ax, alpha, found.rate[order] / alpha, error, label=plain(name), **line_style(k))
        if found.power is not None:
            error = None if found.power_error is None else found.power_error[order]
            _curve(panels[1], alpha, found.power[order], error, **line_style(k))
    ax.axhline(1, color=GREY, linewidth=0.8, zorder=0)
    ratios = np.concatenate([found.rate / result.alpha for found in result.methods.values()])
    if ratios.max() > 4:
        ax.set_yscale("symlog", linthresh=2, linscale=2)
        ax.set_yticks([0, 1, 2, *10.0 ** np.arange(1, math.log10(ratios.max()) + 0.3)])
        ax.set_ylim(bottom=0)
    ax.set(xscale="log", ylabel=r"$P(p \leq \alpha) \,/\, \alpha$  (above 1: undercovers)")
    panels[-1].set_xlabel(r"threshold $\alpha$")
    if powered:
        panels[1].set_ylabel(f"power at a signal of {result.signal:g}")
    canvas.title(f"Coverage for {result.subject}")
    canvas.legend()


def _curve(ax: Axes, x: Any, y: Any, error: Any, **style: Any) -> None:
    marks: Any = {"marker": "o", "markersize": 3} if len(x) < 20 else {}
    if error is None:
        ax.plot(x, y, linewidth=1.3, **marks, **style)
    else:
        ax.errorbar(x, y, error, linewidth=1.3, elinewidth=0.8, **marks, **style)


def monotonicity(result: MonotonicityResult, canvas: Canvas) -> None:
    ax = canvas.ax
    for k, (name, trend) in enumerate(result.methods.items()):
        ax.plot(result.sigma, trend.z, label=name + ", rises" * (not trend.monotonic), **line_style(k))
    ax.set(xlabel="uncertainty of the background, events", ylabel="significance z")
    ax.margins(x=0)
    canvas.title(f"{result.observed:.0f} observed, background {result.background:g}")
    canvas.legend()


def model_monotonicity(result: ModelMonotonicity, canvas: Canvas) -> None:
    for k, (name, trend) in enumerate(result.methods.items()):
        label = plain(name) + ", rises" * (not trend.monotonic)
        _curve(canvas.ax, result.scale, trend.z, np.nan_to_num(trend.z_error), label=label, **line_style(k))
    canvas.ax.set(xlabel="uncertainties, relative to those given", ylabel="significance z")
    canvas.title("Significance as the uncertainties grow")
    canvas.legend()


def compare(result: Comparison, canvas: Canvas) -> None:
    answers = {
        name: (one.z if one.p < 1 else -math.inf, one.z_error, one.is_bound) for name, one in result.methods.items()
    }
    side_by_side(canvas, answers, result.recommended)
    canvas.title("The methods side by side")
    canvas.legend()

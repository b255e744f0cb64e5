"""A statistic's distributions, down through the tail that gives the answer."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import chdtrc, chdtri, ndtr, ndtri

from ...arrays import Floats
from .canvas import BLUE, RED, Canvas

if TYPE_CHECKING:
    from ...inference.cls import CLs
    from ...inference.diagnostics import GoodnessOfFit
    from ...inference.significance import Significance
    from ...sampling import Distribution

BINS = 44
NAMES = {
    "tevatron": r"$-2 \ln Q$, nuisances fitted",
    "lep": r"$-2 \ln Q$",
    "count": "events in the signal bins",
    "saturated": r"deviance, $-2 \ln (L / L_\mathrm{saturated})$",
    "ks": "Kolmogorov-Smirnov distance",
}
STANDARD = "statistic, in standard deviations of the background's outcomes"


class Hypothesis(NamedTuple):
    """What is known of a distribution: its toys or exact sum, and a ``formula`` for the chance of at least a value."""

    name: str
    colour: str
    distribution: Distribution | None = None
    formula: Callable[[Floats], Floats] | None = None
    tail: str = ""


def significance(result: Significance, canvas: Canvas) -> None:
    chosen = result.ensembles.get(result.ensemble or "")
    found = chosen.distribution if chosen else None
    canvas.title(result.summary().headline)
    if result.statistic == "lhc" and math.isfinite(result.q) and not (found and result.threshold == 0 != result.q):
        centre, signed = float(_root(result.q)), bool(result.q < 0 or (found and found.threshold_for(0.9) < -1e-6))

        def formula(mean: float) -> Callable[[Floats], Floats]:
            return lambda q: np.where((q > 0) | signed, ndtr(mean - _root(q)), 1)

        shown = [Hypothesis("background", BLUE, found, formula(0), "p")]
        shown += [Hypothesis("best-fit signal", RED, None, formula(centre))] * (centre > 0)
        reach = -max(9, 1.3 * abs(result.q)) * signed, (max(centre, 1.5) + 1.5) ** 2
        _draw(canvas, shown, result.threshold if found else result.q, result.q, "$q_0$", reach)
    elif found:
        shown = [Hypothesis("background", BLUE, found, tail="p")]
        if math.isclose(abs(result.q), abs(result.threshold), rel_tol=1e-2, abs_tol=1e-2):
            _draw(canvas, shown, result.threshold, result.q, NAMES.get(result.statistic or "", "statistic"))
        else:
            _draw(canvas, shown, result.threshold, result.threshold, "statistic of a toy, less that of the data")
    else:
        z = result.z if result.p < 1 else -math.inf
        reach = -4, float(np.clip(z + 1.5, 4, 37))
        _draw(canvas, [Hypothesis("background", BLUE, None, lambda x: ndtr(-x), "p")], z, z, STANDARD, reach)


def cls(result: CLs, canvas: Canvas) -> None:
    chosen = result.ensembles.get(result.ensemble or "")
    toys: Sequence[Distribution | None] = (chosen and chosen.distributions) or (None, None)
    threshold, q, name, reach = result.threshold, result.q, NAMES.get(result.statistic or "", "statistic"), None
    # The asymptotic formula's Gaussians, from its expected results.
    apart, further = (-ndtri(max(result.asymptotic.expected[2 - k] * ndtr(-k), 1e-300)) for k in (0, 1))
    formulas: Sequence[Callable[[Floats], Floats] | None] = None, None
    if result.statistic == "lhc":

        def beyond(q: Floats) -> Floats:  # the best fit is held at zero past the Asimov value
            return np.where((q > apart**2) & (apart > 0), (q - apart**2) / (2 * apart + 1e-100), _root(q) - apart)

        def uncapped(q: Floats) -> Floats:
            return _root(q) - apart

        is_capped = math.isclose(ndtr(-beyond(np.array(q))), result.asymptotic.clb, rel_tol=1e-6) or apart > 36
        distance, name = (beyond, r"$\tilde{q}_\mu$") if is_capped else (uncapped, r"$q_\mu$")
        formulas = [lambda q, k=k: np.where(q > 0, ndtr(-distance(q) - k), 1) for k in (apart, 0)]  # type: ignore[misc]
        threshold, reach = threshold if toys[0] else q, (0, max(apart * (apart + 5), 1.2 * q, 1e-3))
    elif not toys[0]:
        formulas = (lambda x: ndtr(-apart - (further - apart) * x)), (lambda x: ndtr(-x))
        threshold = q = -float(ndtri(result.clb))
        name, reach = STANDARD, (-apart - 4, 4)
    shown = [
        Hypothesis(f"signal of {result.mu:g}", RED, toys[0], formulas[0], r"$\mathrm{CL_{s+b}}$"),
        Hypothesis("background", BLUE, toys[1], formulas[1], r"$\mathrm{CL_b}$"),
    ]
    canvas.title(result.summary().headline.partition(":")[0] + f" for a signal strength of {result.mu:g}")
    _draw(canvas, shown, threshold, q, name, reach)


def gof(result: GoodnessOfFit, canvas: Canvas) -> None:
    freedom = result.degrees_of_freedom
    formula = (lambda q: chdtrc(freedom, np.maximum(q, 0))) if freedom else None
    canvas.title(result.summary().headline)
    low, high = chdtri(freedom, [1 - 1e-3, 1e-3]) if freedom else (0, 1)
    reach = min(low, result.q), max(high, result.q + 0.15 * (result.q - low))
    shown = [Hypothesis("best fit", BLUE, result.distribution, formula, "p")]
    _draw(canvas, shown, result.q * (1 - 1e-7), result.q, NAMES[result.statistic or ""], reach)


def _root(q: Floats | float) -> Floats:
    return np.sign(q) * np.sqrt(np.abs(q))


def _edges(shown: Sequence[Hypothesis], threshold: float, reach: tuple[float, float] | None) -> Floats:
    """Even bins over the bulk and some way past the observed value, which lies on an edge."""
    ends = [*(reach or ()), *[threshold] * math.isfinite(threshold)]
    for found in (hypothesis.distribution for hypothesis in shown if hypothesis.distribution):
        p = found.tail(threshold).p if math.isfinite(threshold) else 1
        ends += [found.threshold_for(0.999), found.threshold_for(min(max(p / 30, 1e-300), 1e-3))]
    low, high = min(ends), max(ends)
    width = (high - low) / BINS or 1 / BINS
    if low > -1e-9 * high and low < 4 * width:  # a statistic that starts at zero
        low = -1e-9 * width
        if width / 2 < threshold < math.inf:
            width = (threshold - low) / round(threshold / width)
    elif math.isfinite(threshold):
        low = threshold - width * math.ceil((threshold - low) / width + 1e-6)
    return low + width * np.arange(max(math.ceil((high - low) / width) + 2, 10))


def _draw(
    canvas: Canvas,
    shown: Sequence[Hypothesis],
    threshold: float,
    observed: float,
    name: str,
    reach: tuple[float, float] | None = None,
) -> None:
    """``threshold`` is where the tail starts, and ``observed`` is the same as results show it: perhaps negated."""
    ax, edges, sign = canvas.ax, _edges(shown, threshold, reach), -1 if observed * threshold < -1e-12 else 1
    width, centres = edges[1] - edges[0], (edges[1:] + edges[:-1]) / 2
    first = int(np.searchsorted(centres, threshold))
    lowest = [1e-3]
    for one in shown:
        filled = None
        if one.distribution:
            filled, errors = _histogram(one.distribution, edges)
            kind = "exact" if one.distribution.exact else "toys"
            ax.stairs(filled, sign * edges, color=one.colour, linewidth=1.4, label=f"{one.name}, {kind}")
            ax.vlines(sign * centres, filled - errors, filled + errors, color=one.colour, linewidth=0.8)
        if one.formula:
            curve = -np.diff(one.formula(edges))
            style = {"color": one.colour, "linestyle": "dashed", "linewidth": 1.1}
            ax.plot(sign * centres, np.where(curve > 0, curve, np.nan), label=f"{one.name}, asymptotic", **style)  # type: ignore[arg-type]
            filled = curve if filled is None else filled
        if filled is not None and one.tail and first < len(filled):
            hatch = {"hatch": "////", "facecolor": "none", "edgecolor": one.colour} if one.colour == RED else {}
            area = {"fill": True, "linewidth": 0, "facecolor": (one.colour, 0.25), "label": one.tail} | hatch
            ax.stairs(filled[first:], sign * edges[first:], **area)  # type: ignore[arg-type]
            lowest += [value for value in filled[first:] if value > 1e-290][:1]
    if math.isfinite(observed):
        ax.axvline(observed, color="black", linewidth=1.4, label="observed")
    ax.set_ylim(min(lowest) / 100, 2)
    ax.set_yscale("log")
    ax.set_xlim(*sorted(sign * (edges[[0, -1]] - [width / 2, 0])))
    ax.set(xlabel=name, ylabel=f"probability per bin of {width:.2g}")
    canvas.legend()


def _histogram(distribution: Distribution, edges: Floats) -> tuple[Floats, Floats]:
    """The probability of each bin, and its Monte Carlo error."""
    tails = np.interp(edges, distribution.grid.edges, np.exp(distribution.log_tails))
    chances = np.where(-np.diff(tails) > 1e-10 * tails[:-1], -np.diff(tails), 0)
    if distribution.exact:
        return chances, np.zeros(len(chances))
    squares = np.cumsum(np.exp(distribution.tally.log_square[::-1]))[::-1][1:]
    variances = -np.diff(np.interp(edges, distribution.grid.edges, squares))
    return chances, np.sqrt(np.maximum(variances, 0)) / distribution.toys

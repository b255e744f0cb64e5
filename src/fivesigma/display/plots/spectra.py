"""Figures of yields, bin by bin."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ...arrays import Floats
from .canvas import (
    BLUE,
    DATA,
    ERROR_BAND,
    GUIDE,
    RED,
    SIGNAL,
    STACK,
    Canvas,
    everyday_numbers,
    foremost,
    name_columns,
    plain,
    poisson_bars,
    steps,
)

if TYPE_CHECKING:
    from ...inference.diagnostics import Variations, Yields
    from ...inference.diagnostics.predictions import Merged
    from ...io.inspection import Check

MOST_PANELS = 9
"""Beyond this, a figure shows each channel's total."""
MOST_CHANGED = 4
"""Beyond it, so many channels show a systematic's shapes, which totals would hide."""
MOST_POINTS = 150
"""Beyond this, data are drawn as dots without bars."""


class Panel(NamedTuple):
    """Bins that are drawn together: one channel's, or the totals of several, which then have ``names``."""

    title: str
    edges: Floats
    axis: str
    channels: list[str]
    names: Sequence[str] = ()

    def label(self, top: Axes, bottom: Axes) -> None:
        top.set_title(plain(self.title, 36))
        bottom.set(xlim=self.edges[[0, -1]], xlabel=self.axis)
        if self.names:
            name_columns(bottom, self.edges[:-1] + 0.5, self.names)
            top.tick_params(axis="x", which="minor", bottom=False, top=False)
        elif self.axis.startswith("bin"):
            bottom.xaxis.set_major_locator(MaxNLocator(6, integer=True))
            for ax in (top, bottom):
                ax.tick_params(axis="x", which="minor", bottom=False, top=False)

    def join(self, values: Sequence[Floats]) -> Floats:
        """The panel's bins, from those of each of its channels."""
        return np.array([np.sum(bins) for bins in values]) if self.names else values[0]


def has_room(bins: Collection[int]) -> bool:
    """Whether channels of these numbers of bins can be drawn bin by bin. Those of one bin share a panel."""
    return sum(count > 1 for count in bins) + (1 in bins) <= MOST_PANELS


def _panels(channels: Mapping[str, tuple[int, tuple[Floats, ...]]]) -> list[Panel]:
    """A panel for each channel of several bins, given their number and edges, and one for all the others."""
    room = has_room([bins for bins, _ in channels.values()])
    alone = [name for name, (bins, _) in channels.items() if bins > 1 and room]
    panels = []
    for name in alone:
        bins, edges = channels[name]
        if len(edges) == 1 and np.isfinite(edges[0]).all():
            panels.append(Panel(name, edges[0], "observable", [name]))
        else:
            panels.append(
                Panel(name, np.linspace(-0.5, bins - 0.5, bins + 1), "bin" + ", row by row" * (len(edges) > 1), [name])
            )
    if rest := [name for name in channels if name not in alone]:
        title = "channel totals" if any(channels[name][0] > 1 for name in rest) else ""
        panels.append(Panel(title, np.arange(len(rest) + 1.0), "channel", rest, rest))
    return panels


def yields(result: Yields, canvas: Canvas) -> None:
    data = "Asimov data" if result.asimov else "data"
    if result.view == "merged" and result.merged:
        return _merged(result.merged, data, canvas)
    channels = result.channels
    predictions = {name: c.prefit if result.view == "pre-fit" else c.postfit for name, c in channels.items()}
    panels = _panels({name: (len(c.observed), c.edges) for name, c in channels.items()})
    stacks, margin = canvas.grid(len(panels), 3, 1)
    signals = {name for channel in channels.values() for name in channel.signals}
    sizes: Counter[str] = Counter()
    for c in channels.values():  # shares before the fit, so that small channels count and both views agree
        sizes.update({n: abs(s.sum) / (abs(c.prefit.total.sum) or 1) for n, s in c.prefit.samples.items()})
    backgrounds = [name for name, _ in sizes.most_common() if name not in signals]
    named = backgrounds if len(backgrounds) <= len(STACK) else backgrounds[: len(STACK) - 1]
    layers = [(plain(name, 24), colour, {name}) for name, colour in zip(named, STACK, strict=False)]
    if others := set(backgrounds) - set(named):
        layers.append((f"{len(others)} others", STACK[-1], others))
    layers.reverse()
    if signals:
        layers.append((plain(min(signals), 24) if len(signals) == 1 else "signals", SIGNAL, signals))
    for panel, (top, bottom) in zip(panels, stacks, strict=True):
        here = [predictions[name] for name in panel.channels]
        parts = [
            panel.join([sum((s.values for n, s in p.samples.items() if n in names), 0 * p.total.values) for p in here])
            for _, _, names in layers
        ]
        errors = np.array([p.total.sum_error for p in here]) if panel.names else here[0].total.errors
        observed = panel.join([channels[name].observed for name in panel.channels])
        total = panel.join([p.total.values for p in here])
        _stack(top, panel.edges, [(*layer[:2], part) for layer, part in zip(layers, parts, strict=True)])
        _compare(top, bottom, panel.edges, observed, total, errors, (data, f"{result.view} error"))
        bottom.set_ylabel(f"data / {'fit' if result.view == 'post-fit' else 'model'}")
        panel.label(top, bottom)
    return canvas.legend(beside=margin)


def _stack(ax: Axes, edges: Floats, layers: Sequence[tuple[str, str, Floats]]) -> None:
    """Layers from the bottom up. Positive and negative yields are stacked apart, so that none hides another."""
    parts = np.array([values for _, _, values in layers])
    above, below = np.cumsum(np.maximum(parts, 0), axis=0), np.cumsum(np.minimum(parts, 0), axis=0)
    for k, (label, colour, values) in reversed(list(enumerate(layers))):
        tops = np.where(values < 0, below[k], above[k])
        steps(ax, tops, edges, baseline=tops - values, color=colour, linewidth=0, label=label)


def points(ax: Axes, edges: Floats, counts: Floats, scale: Any = 1.0, **style: Any) -> None:
    """Counts over a scale, with Poisson error bars."""
    few = len(counts) <= MOST_POINTS
    look = DATA | {"markersize": 3.5 if len(counts) < 40 else 2 if few else 1} | style
    ax.errorbar((edges[1:] + edges[:-1]) / 2, counts / scale, poisson_bars(counts) / scale if few else None, **look)


def event_axis(ax: Axes, counts: Floats, expected: Floats, errors: Any = 0.0, log: bool = False) -> None:
    """The range of a spectrum: logarithmic if it spans much."""
    highest = max(np.max(counts + poisson_bars(counts)[1]), np.max(expected + np.minimum(errors, expected)))
    lowest = max(np.min(expected[expected > 0], initial=highest), 0.05)
    if log or highest > 60 * max(lowest, 1):
        ax.set_ylim(min(lowest, np.min(counts[counts > 0], initial=lowest)) / 5, 3 * highest)
        ax.set_yscale("log")
        everyday_numbers(ax.yaxis)
    else:
        ax.set_ylim(min(ax.dataLim.y0, 0), 1.1 * highest)
    ax.set_ylabel("events per bin")


def _compare(
    top: Axes,
    bottom: Axes,
    edges: Floats,
    counts: Floats,
    expected: Floats,
    errors: Floats,
    labels: tuple[str, str],
    log: bool = False,
) -> None:
    """Data and the prediction's error band, and below them their ratio."""
    steps(top, expected + errors, edges, baseline=np.maximum(expected - errors, 0), label=labels[1], **ERROR_BAND)
    points(top, edges, counts, label=labels[0])
    event_axis(top, counts, expected, errors, log)
    scale = np.where(expected > 1e-6, expected, np.nan)
    spread = np.nan_to_num(errors / scale)
    steps(bottom, 1 + spread, edges, baseline=1 - spread, **ERROR_BAND)
    bottom.axhline(1, **GUIDE)
    points(bottom, edges, counts, scale)
    ratio = np.nan_to_num(counts / scale, nan=1)
    typical = np.median(np.nan_to_num(poisson_bars(counts)[1] / scale))
    reach = max(1.25 * np.abs(ratio - 1).max(), min(1.5 * typical, 1), min(1.2 * spread.max(), 1), 1e-3)
    bottom.set_ylim(max(1 - reach, -0.06 * (1 + reach)), 1 + reach)
    bottom.locator_params(axis="y", nbins=4)


def _merged(merged: Merged, data: str, canvas: Canvas) -> None:
    canvas.size(7.4, 4.8)
    top, bottom = canvas.stacked(3, 1)
    edges, background, filled = merged.edges, merged.background, merged.background + merged.observed > 0
    _stack(top, edges, [("background", STACK[0], background), ("fitted signal", SIGNAL, merged.signal)])
    observed = np.where(filled, merged.observed, 0)
    _compare(
        top,
        bottom,
        edges,
        observed,
        background,
        merged.background_error,
        (data, "background error"),
        log=len(observed) > 2,
    )
    with_signal = 1 + merged.signal / np.where(background > 1e-6, background, math.inf)
    steps(bottom, with_signal, edges, color=SIGNAL, linewidth=1.4)
    bottom.set_ylim(top=max(bottom.get_ylim()[1], 1 + 1.1 * (with_signal.max() - 1)))
    bottom.set(xlim=edges[[0, -1]], xlabel=r"$\log_{10}(s/b)$", ylabel="data / bkg.")
    canvas.title("All bins, merged by signal over background")
    canvas.legend()


def variations(result: Variations, canvas: Canvas) -> None:
    channels = result.channels
    if not has_room([len(c.total.nominal) for c in channels.values()]):
        totals = {name: c.total for name, c in channels.items()}
        change = {name: np.sum((t.up - t.down) ** 2 / (abs(t.nominal) + 1)) for name, t in totals.items()}
        channels = {name: channels[name] for name in foremost(change, MOST_CHANGED)}
    panels = _panels({name: (len(c.total.nominal), c.edges) for name, c in channels.items()})
    stacks, margin = canvas.grid(len(panels), 2, 1)
    for panel, (top, bottom) in zip(panels, stacks, strict=True):
        nominal, up, down = (
            panel.join([getattr(channels[name].total, side) for name in panel.channels])
            for side in ("nominal", "up", "down")
        )
        steps(top, nominal, panel.edges, color="black", linewidth=1.2, label="nominal")
        for label, values, colour, dashes in (("+1σ", up, RED, "solid"), ("−1σ", down, BLUE, "dashed")):
            style: Any = {"color": colour, "linestyle": dashes, "linewidth": 1.4}
            steps(top, values, panel.edges, label=label, **style)
            steps(bottom, 100 * (values / np.where(nominal, nominal, np.nan) - 1), panel.edges, **style)
        top.set_ylim(min(0, top.dataLim.y0), 1.1 * max(top.dataLim.y1, 1e-9))
        top.set_ylabel("events per bin")
        bottom.axhline(0, **GUIDE)
        bottom.margins(y=0.15)
        bottom.set_ylabel("change, %")
        panel.label(top, bottom)
    samples = list(dict.fromkeys(sample for channel in channels.values() for sample in channel.samples))
    canvas.legend(beside=margin)
    subject = plain(samples[0], 24) if len(samples) == 1 else f"{len(samples)} samples"
    if len(channels) < len(result.channels):
        subject += f"\nin the {len(channels)} most changed\nof {len(result.channels)} channels"
    margin.get_legend().set(title=f"{plain(result.nuisance, 28)}\non {subject}", alignment="left")  # type: ignore[union-attr]


def check(result: Check, canvas: Canvas) -> None:
    names = list(result.channels)
    observed, background, signal = np.array([(c.observed, c.background, c.signal) for c in result.channels.values()]).T
    ax, edges = canvas.ax, np.arange(len(names) + 1.0)
    _stack(ax, edges, [("background", STACK[0], background), ("signal", SIGNAL, signal)])
    points(ax, edges, observed, label="data")
    event_axis(ax, observed, background + signal)
    Panel("Nominal totals", edges, "channel", names, names).label(ax, ax)
    canvas.legend()

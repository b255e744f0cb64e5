"""The look that all figures share: colours, labels, panels and legends."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.gridspec import GridSpec, SubplotSpec
from matplotlib.patches import StepPatch
from matplotlib.ticker import LogLocator, NullFormatter
from matplotlib.transforms import ScaledTranslation
from numpy.typing import ArrayLike
from scipy.special import gammaincinv, ndtr

from ..text import printable

# The colours of Okabe and Ito, and for stacks those of Petroff (arXiv:2107.02270), suit colour-blind readers.
BLUE, RED, ORANGE, TEAL, SKY, PURPLE, GREY = "#0072B2", "#D55E00", "#E69F00", "#009E73", "#56B4E9", "#CC79A7", "#777777"
LINES = (BLUE, RED, TEAL, ORANGE, PURPLE, SKY, "black")
DASHES = ("solid", "dashed", "dashdot", "dotted")
STACK = ("#3f90da", "#ffa90e", "#94a4a2", "#832db6", "#a96b59", "#92dadd", "#b9ac70", "#e76300", "#717581")
SIGNAL = "#bd1f01"
GREEN, YELLOW = "#5DAE5B", "#FFE36E"
"""The bands of one and two sigma, which differ in lightness too."""

STYLE: Any = {
    "font.size": 10,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.formatter.useoffset": False,
    "legend.fontsize": 9,
    "legend.frameon": False,
    "hatch.linewidth": 0.6,
    "text.usetex": False,
    "text.parse_math": True,
    "svg.hashsalt": "fivesigma",
}
DATA: Any = {"fmt": "o", "color": "black", "markersize": 3.5, "linewidth": 1, "zorder": 5}
ERROR_BAND: Any = {"facecolor": "none", "edgecolor": "#444444", "hatch": "//////", "linewidth": 0}
GUIDE: Any = {"color": GREY, "linewidth": 0.8, "linestyle": "dotted"}
SIZE = (7.4, 4.2)
ROW_HEIGHT = 0.21
LEGEND_ROWS = 22
MOST_ROWS = 40


def plain(name: str, most: int = 44) -> str:
    """A user's name as a label: never read as mathematics or as hidden, and shortened in the middle if it is long."""
    text = printable(name)
    if len(text) > most:
        text = f"{text[: most // 2 - 1]}…{text[-(most // 2) :]}"
    return " " * text.startswith("_") + text.replace("$", r"\$")


def foremost(interest: Mapping[str, float], most: int) -> list[str]:
    """The names of the most interest, in their own order."""
    kept = set(sorted(interest, key=lambda name: -interest[name])[:most])
    return [name for name in interest if name in kept]


def some(shown: int, count: int, which: str) -> str:
    """The end of a title, which says so if a figure has only some of what there is."""
    return f": {which.format(shown)} of {count}" if shown < count else ""


def line_style(k: int) -> dict[str, Any]:
    """The ``k``-th of 28 styles, of which neighbours differ in both colour and dashes."""
    return {"color": LINES[k % len(LINES)], "linestyle": DASHES[k % len(DASHES)]}


def poisson_bars(counts: ArrayLike) -> Any:
    """The distances down and up to the ends of Garwood's 68% interval."""
    n, tail = np.asarray(counts, float), ndtr(-1)
    low = np.where(n > 0, gammaincinv(np.maximum(n, 1e-9), tail), 0)
    return np.array([n - low, gammaincinv(n + 1, 1 - tail) - n])


def steps(ax: Axes, values: Any, edges: Any, baseline: Any = None, **style: Any) -> None:
    """A line along the bins, or the area from a baseline. Unlike ``stairs``, it has no Python loop over the bins."""
    patch = StepPatch(values, edges, baseline=baseline, fill=baseline is not None, **style)
    ax.add_artist(patch)
    ax.update_datalim(patch.get_path().vertices)
    ax.autoscale(None)  # type: ignore[arg-type]


def bands(ax: Axes, x: ArrayLike, expected: Any) -> None:
    """Five rows of expected values as the yellow and green bands and a dashed median."""
    ax.plot(x, expected[2], color="black", linestyle="dashed", linewidth=1.2, label="expected")
    ax.fill_between(x, expected[1], expected[3], color=GREEN, linewidth=0, label="expected ±1σ", zorder=0.6)
    ax.fill_between(x, expected[0], expected[4], color=YELLOW, linewidth=0, label="expected ±2σ", zorder=0.5)


def sigma_axis(ax: Axes) -> None:
    """On a logarithmic axis of p values, mark the whole sigmas that fit, or every few of them."""
    low, high = ax.get_ylim()
    levels = [z for z in range(1, 38) if low < ndtr(-z) < high]
    levels = levels[:: -math.ceil(len(levels) / 7) or -1]
    levels = [z for z in levels if math.log(high / ndtr(-z)) > 0.02 * math.log(high / low)]
    for z in levels:
        ax.axhline(ndtr(-z), zorder=0.8, **GUIDE)
    ax.tick_params(which="both", right=False)
    side = ax.secondary_yaxis("right")
    side.set_yticks(ndtr(-np.array(levels, float)), [f"{z}σ" for z in levels])
    side.tick_params(which="both", length=0, labelsize=8, labelcolor=GREY)
    side.minorticks_off()


def everyday_numbers(axis: Axis) -> None:
    """On a logarithmic axis of few decades, label 1, 2, 5, 10 and so on."""
    low, high = axis.get_view_interval()
    if 4 * low < high < 1000 * low:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter(NullFormatter())


def ticks_inside(ax: Axes) -> Axes:
    """Ticks as particle physicists draw them."""
    ax.minorticks_on()
    ax.tick_params(which="both", direction="in", top=True, right=True, pad=5)
    return ax


def name_columns(ax: Axes, places: ArrayLike, names: Sequence[str]) -> None:
    """Label places along the x axis, with no more names than fit."""
    step = math.ceil(len(names) / 30)
    tilt: Any = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if len("".join(names)) > 16 else {}
    ax.set_xticks(np.asarray(places)[::step], [plain(name, 26) for name in names[::step]], fontsize=8, **tilt)
    ax.tick_params(axis="x", which="minor", bottom=False, top=False)


class Canvas:
    """The place of one figure: a user's axes, or those of a new figure that is our ``own`` to size."""

    def __init__(self, ax: Axes, own: bool) -> None:
        self.ax, self.own, self._width = ticks_inside(ax), own, SIZE[0]
        self.size(*SIZE)

    def size(self, width: float, height: float) -> None:
        """Ask for room, in inches."""
        self._width = width
        if self.own:
            self.ax.figure.set_size_inches(width, height)  # type: ignore[union-attr]

    def rows(self, names: Sequence[str], extra_width: float = 0.0) -> Any:
        """Make room for a row for each name, label them from the top, and return their heights."""
        longest = min(max(map(len, names), default=0), 44)
        self.size(5.9 + 0.07 * longest + extra_width, max(1.4 + ROW_HEIGHT * len(names), 2.4))
        rows = np.arange(len(names))
        self.ax.set_yticks(rows, [plain(name) for name in names], fontsize=9 if len(names) < 15 else 8)
        self.ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
        self.ax.tick_params(axis="y", which="both", left=False, right=False)
        return rows

    def title(self, text: str, ax: Axes | None = None) -> None:
        """Say what the figure shows. The text may hold users' names."""
        lines = textwrap.wrap(
            printable(text).replace(" +- ", "\N{NO-BREAK SPACE}±\N{NO-BREAK SPACE}"),
            int(8.5 * self._width),
            max_lines=3,
        )
        (ax or self.ax).set_title("\n".join(lines).replace("$", r"\$"))

    def legend(self, ax: Axes | None = None, beside: Axes | None = None, gap: float = 0.06) -> None:
        """List what the axes show, once each, where it can hide nothing: ``gap`` inches to their right."""
        ax = ax or self.ax
        handles, labels = ax.get_legend_handles_labels()
        entries = dict(zip(labels, handles, strict=True))
        if not entries:
            return
        beside = beside or ax
        beside.legend(
            entries.values(),
            entries,
            loc="upper left",
            bbox_to_anchor=(1, 1),
            bbox_transform=beside.transAxes + ScaledTranslation(gap, 0, beside.figure.dpi_scale_trans),
            borderaxespad=0,
            ncols=math.ceil(len(entries) / LEGEND_ROWS),
        )

    def stacked(self, *heights: float, place: SubplotSpec | None = None, first: bool = True) -> list[Axes]:
        """Panels one above the other with one x axis. They start with the canvas's own axes if ``first``."""
        cells = (place or self.place()).subgridspec(len(heights), 1, height_ratios=heights, hspace=0.04)
        top = self.ax if first else self.add(cells[0])
        top.set_subplotspec(cells[0])
        panels = [top, *(self.add(cells[k], sharex=top) for k in range(1, len(heights)))]
        for panel in panels[:-1]:
            panel.tick_params(labelbottom=False)
        return panels

    def grid(self, count: int, *heights: float) -> tuple[list[list[Axes]], Axes]:
        """``count`` stacks of panels, up to three abreast, and blank axes at their right for a legend."""
        columns = count if count < 4 else 2 if count == 4 else 3
        rows = math.ceil(count / columns)
        self.size(2.0 + (5.2 if count == 1 else 3.5 * columns), 4.8 if count == 1 else 0.6 + 3.5 * rows)
        cells = self.place().subgridspec(rows, columns + 1, width_ratios=[*[1] * columns, 0.001])
        stacks = [self.stacked(*heights, place=cells[divmod(k, columns)], first=k == 0) for k in range(count)]
        margin = self.add(cells[:, -1])
        margin.set_axis_off()
        return stacks, margin

    def place(self) -> SubplotSpec:
        """Where the canvas's axes are, even if they were put there by hand."""
        box = self.ax.get_position()
        by_hand = GridSpec(1, 1, self.ax.figure, left=box.x0, right=box.x1, bottom=box.y0, top=box.y1)  # type: ignore[arg-type]
        return self.ax.get_subplotspec() or by_hand[0]

    def add(self, cell: SubplotSpec, **sharing: Any) -> Axes:
        """A further panel."""
        return ticks_inside(self.ax.figure.add_subplot(cell, **sharing))

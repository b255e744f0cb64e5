"""A figure for every kind of result."""

import importlib
import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...errors import InputError
from ...io.writing import write_file
from ...result import Result
from ..files import FIGURES, check_destination
from .canvas import STYLE, Canvas

PAINTERS = {
    "Bump": "searches.bump",
    "CLs": "distributions.cls",
    "Check": "spectra.check",
    "Comparison": "methods.compare",
    "Compatibility": "parameters.compatibility",
    "Correlations": "parameters.correlations",
    "CountResult": "methods.count",
    "CoverageResult": "methods.coverage",
    "FalseExclusions": "searches.false_exclusions",
    "Fit": "parameters.fit",
    "GoodnessOfFit": "distributions.gof",
    "Grid": "regions.grid",
    "Impacts": "parameters.impacts",
    "Interval": "curves.interval",
    "Limit": "curves.limit",
    "ModelMonotonicity": "methods.model_monotonicity",
    "MonotonicityResult": "methods.monotonicity",
    "Pulls": "parameters.pulls",
    "Regions": "regions.contour",
    "Scan": "curves.scan",
    "Sensitivity": "curves.sensitivity",
    "Significance": "distributions.significance",
    "Variations": "spectra.variations",
    "Yields": "spectra.yields",
}
"""The function that draws each class of result. Both go by name, so that a figure imports no more than it needs."""

UNDATED = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}
"""Without a date, the same result gives the same file."""
MOST_CORNERS = 10_000
"""A figure whose shapes have more than this is smaller as pixels."""


def draw(result: Result, ax: Axes | None = None) -> Axes:
    """Draw on these axes or on a new pyplot figure. Further panels share the axes' place, and the first is returned."""
    painter = _painter(result)
    with matplotlib.rc_context(STYLE):
        own = ax is None
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.figure(layout="constrained").add_subplot()
        painter(result, Canvas(ax, own))
    return ax


def figure(result: Result) -> Figure:
    """The result's figure, unknown to pyplot."""
    painter = _painter(result)
    with matplotlib.rc_context(STYLE):
        made = Figure(layout="constrained")
        painter(result, Canvas(made.add_subplot(), own=True))
    return made


def _image(made: Figure, format: str) -> bytes:
    """The figure as the content of a ``png``, ``pdf`` or ``svg`` file."""
    buffer = io.BytesIO()
    with matplotlib.rc_context(STYLE):
        made.savefig(buffer, format=format, dpi=150, metadata=UNDATED.get(format))
    return buffer.getvalue()


def inline(result: Result) -> tuple[str, bytes]:
    """The figure for a web page, with its media type."""
    made = figure(result)
    if sum(len(patch.get_path()) for ax in made.axes for patch in ax.patches) > MOST_CORNERS:
        return "image/png", _image(made, "png")
    return "image/svg+xml", _image(made, "svg")


def save(result: Result, path: str | os.PathLike[str]) -> None:
    """Write the figure as PNG, PDF or SVG, by the name's ending."""
    format = check_destination(path, FIGURES)[1:]
    write_file(Path(path), _image(figure(result), format), force=True)


def _painter(result: Result) -> Callable[[Any, Canvas], None]:
    for kind in type(result).__mro__:
        if kind.__name__ in PAINTERS:
            module, name = PAINTERS[kind.__name__].split(".")
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise InputError(f"a result of the kind {type(result).__name__} has no figure")

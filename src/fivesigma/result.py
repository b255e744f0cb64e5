"""What all results share: provenance, notes, JSON, and a summary that the display package lays out."""

import dataclasses
import importlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .version import __version__

NOT_IN_JSON = {"json": False}
"""Field metadata for what a result keeps only for its figure or for further calculation."""


@dataclass(frozen=True)
class Table:
    """Cells of plain text. Without a header the rows are labels and values."""

    rows: Sequence[Sequence[str]]
    header: Sequence[str] = ()
    title: str = ""


@dataclass(frozen=True)
class Summary:
    """A result in words: the answer in a line, then its details."""

    headline: str
    tables: Sequence[Table] = ()


@dataclass(frozen=True, kw_only=True)
class Result:
    """The base of all results.

    ``notes`` say what a reader should know about the answer. ``untrusted`` gives the reason, if there is one, why it
    cannot be relied on; the command line then exits with status 3.
    """

    method: str
    statistic: str | None = None
    ensemble: str | None = None
    seed: int | None = None
    version: str = __version__
    notes: tuple[str, ...] = ()
    untrusted: str | None = None

    def summary(self) -> Summary:
        """The result in words and tables. Each kind of result has its own."""
        return Summary(type(self).__name__)

    def to_dict(self) -> dict[str, Any]:
        """The result as JSON values, with ``None`` for numbers that are not finite."""
        return dict(_plain(self))

    def plot(self, ax: Any = None) -> Any:
        """Draw the result's figure on Matplotlib axes, new ones by default, and return them."""
        return _renderer("plots").draw(self, ax)

    def __str__(self) -> str:
        return str(_renderer("text").render(self))

    def _repr_html_(self) -> str:
        return str(_renderer("html").render(self))


def _renderer(name: str) -> Any:
    """A module of the display package. This is the one late look upward, so that results can show themselves."""
    return importlib.import_module(f"{__package__}.display.{name}")


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        shown = (f for f in dataclasses.fields(value) if f.metadata.get("json", True))
        return {f.metadata.get("key", f.name): _plain(getattr(value, f.name)) for f in shown}
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers
        return _plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def rounded(value: float, error: float = 0.0, digits: int = 4) -> str:
    """``value +- error`` with the error to two digits, or the value alone to ``digits`` if it has none."""
    if not (error > 0 and math.isfinite(error) and math.isfinite(value)):
        return f"{value:.{digits}g}"
    exponent = math.floor(math.log10(max(abs(value), error)))
    if not -4 < exponent < 6:
        return f"({rounded(value / 10.0**exponent, error / 10.0**exponent)})e{exponent}"
    decimals = 1 - math.floor(math.log10(error))
    return " +- ".join(f"{round(number, decimals) + 0.0:.{max(decimals, 0)}f}" for number in (value, error))

"""What a grid of signals gives."""

import math
from dataclasses import dataclass, field

from ...model.names import counted
from ...result import NOT_IN_JSON, Result, Summary, Table, rounded
from ..asymptotics import BANDS
from ..limit_results import percent, stated

NO_BANDS = (math.nan,) * len(BANDS)
MEDIAN = BANDS.index(0)

Line = tuple[tuple[float, ...], ...]
"""The vertices of a contour in two dimensions; in one, the two ends of an excluded stretch, as 1-tuples."""


@dataclass(frozen=True)
class GridPoint:
    """One signal. ``expected`` is CLs at -2 to +2 sigma, and the limits are there only if they were asked for.

    A point is excluded ``without_sensitivity`` if the median background-only outcome would not exclude it, nor one a
    sigma lower. It ``stopped_early`` if its verdict was plain. One with an ``error`` has no numbers.
    """

    name: str
    values: tuple[float | str, ...]
    cls: float = math.nan
    cls_error: float = math.nan
    expected: tuple[float, ...] = NO_BANDS
    expected_error: tuple[float, ...] = NO_BANDS
    is_bound: bool = False
    excluded: bool = False
    without_sensitivity: bool = False
    limit: float | None = None
    limit_error: float | None = None
    expected_limit: tuple[float, ...] = ()
    expected_limit_error: tuple[float, ...] = ()
    ensemble: str | None = None
    toys: int = 0
    failed_toys: int = 0
    stopped_early: bool = False
    notes: tuple[str, ...] = ()
    untrusted: str | None = None
    error: str | None = None

    @property
    def verdict(self) -> str:
        if self.error:
            return "failed"
        verdict = "excluded without sensitivity" if self.without_sensitivity else "excluded" * self.excluded
        return ", ".join(filter(None, [verdict, "not to be trusted" * bool(self.untrusted)]))


@dataclass(frozen=True)
class Contour:
    """Where CLs crosses the level, over the one or two ``axes`` along which the points vary.

    ``expected`` has the lines at -2 to +2 sigma, which are the edges of the bands. For a figure, ``places`` are the
    points used, and ``triangles`` join them by index. ``heights`` has a row for the observed CLs and one for each
    band; it is linear within a triangle and above ``level`` where signals are excluded.
    """

    axes: tuple[str, ...]
    observed: tuple[Line, ...]
    expected: tuple[tuple[Line, ...], ...]
    level: float = field(repr=False, metadata=NOT_IN_JSON)
    places: tuple[tuple[float, ...], ...] = field(repr=False, metadata=NOT_IN_JSON)
    heights: tuple[tuple[float, ...], ...] = field(repr=False, metadata=NOT_IN_JSON)
    triangles: tuple[tuple[int, ...], ...] = field(default=(), repr=False, metadata=NOT_IN_JSON)


@dataclass(frozen=True, kw_only=True)
class Grid(Result):
    """The test of a signal strength ``mu`` at each point. A point's ``values`` are those of the ``labels``."""

    labels: tuple[str, ...]
    points: tuple[GridPoint, ...]
    contour: Contour | None
    mu: float
    cl: float
    toys: int
    failed_toys: int

    @property
    def has_limits(self) -> bool:
        return any(point.limit is not None for point in self.points)

    def summary(self) -> Summary:
        excluded = sum(point.excluded for point in self.points)
        headline = (
            f"A signal of strength {self.mu:g} is excluded at {percent(self.cl)} CL "
            f"at {excluded} of {counted(len(self.points), 'point')}"
        )
        header = ["point", *self.labels, "CLs", "expected", *["limit", "expected"] * self.has_limits]
        header += [*["ensemble", "toys"] * bool(self.toys), ""]
        tables = [Table([self._row(point, len(header)) for point in self.points], header)]
        if self.contour and len(self.contour.axes) == 1:
            stretches = {"observed": self.contour.observed, "expected": self.contour.expected[MEDIAN]}
            rows = [
                (name, ", ".join(f"{low:.5g} to {high:.5g}" for (low,), (high,) in lines) or "none")
                for name, lines in stretches.items()
            ]
            tables.append(Table(rows, title=f"Excluded {self.contour.axes[0]}, within the points"))
        return Summary(headline, tables)

    def _row(self, point: GridPoint, width: int) -> list[str]:
        cells = [point.name, *(value if isinstance(value, str) else f"{value:.10g}" for value in point.values)]
        if not point.error:
            pairs = (point.cls, point.cls_error), (point.expected[MEDIAN], point.expected_error[MEDIAN])
            cells += [f"< {value:.2g}" if 0 < value == error else rounded(value, error) for value, error in pairs]
            if point.limit is not None:
                expected = point.expected_limit[MEDIAN], point.expected_limit_error[MEDIAN]
                cells += [stated(point.limit, point.limit_error or 0), stated(*expected)]
            cells += [point.ensemble or "", f"{point.toys:,}"] * bool(self.toys)
        return [*cells, *[""] * (width - len(cells) - 1), point.verdict]

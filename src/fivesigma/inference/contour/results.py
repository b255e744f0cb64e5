"""The result of ``contour``."""

from dataclasses import dataclass, field

from ...arrays import Floats
from ...result import NOT_IN_JSON, Result, Summary, Table, rounded
from ..limit_results import percent


@dataclass(frozen=True)
class Region:
    """Where the surface is inside ``threshold``. Each of ``lines`` is a row of (first, second) for each of its points.

    ``extent`` is the range that the region covers in each strength.
    """

    cl: float
    threshold: float
    extent: tuple[tuple[float, float], tuple[float, float]]
    area: float
    area_error: float
    lines: tuple[Floats, ...] = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Regions(Result):
    """Regions for the two strengths in ``names``, about the ``best`` fit or the posterior's mode.

    ``surface[j, i]`` is the rise of -2 ln L, or the posterior density, at ``x[j, i]`` and ``y[j, i]``: the grid
    follows the ridge of correlated strengths.
    """

    names: tuple[str, str]
    best: tuple[float, float]
    regions: tuple[Region, ...]
    convergence: dict[str, float] = field(default_factory=dict)
    x: Floats = field(repr=False, metadata=NOT_IN_JSON)
    y: Floats = field(repr=False, metadata=NOT_IN_JSON)
    surface: Floats = field(repr=False, metadata=NOT_IN_JSON)

    def summary(self) -> Summary:
        where = ", ".join(f"{name} = {value:.4g}" for name, value in zip(self.names, self.best, strict=True))
        rows = [
            (percent(r.cl), *(f"{low:.3g} to {high:.3g}" for low, high in r.extent), rounded(r.area, r.area_error, 3))
            for r in self.regions
        ]
        headline = f"{'Best fit' if self.method == 'profile' else 'Most probable'}: {where}"
        return Summary(headline, [Table(rows, ("region", *self.names, "area"))])

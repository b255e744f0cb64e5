"""The search for the values of a few nuisances at which an answer is most cautious.

A grid of coarse answers is refined about its best point, and the leaders are repeated. The answer itself then comes
from fresh toys, so that picking the largest of many noisy numbers does not bias it.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

import numpy as np
from scipy import special

from ..arrays import Bools, Floats
from ..engine import GAUSSIAN, LOG_NORMAL, POISSON, Likelihood
from ..errors import InputError
from ..model.names import listing
from ..sampling import Sampler
from .analysis import Analysis
from .treatments import NOT_SEARCHED, marked

GRID_POINTS = {1: 21, 2: 7, 3: 4}
"""The points along each axis, by the number of nuisances searched."""
REFINEMENTS = 2
PLAY_OFFS = (6, 4, 3, 3, 2, 2)
"""The number of leading places that each further round repeats."""
FURTHEST = 1e4
"""A range without bounds ends this many scales from the fit, or where a yield has changed by this factor."""
MOST_SEARCH_TOYS = 32_768


class Answer(Protocol):
    """What one ensemble gave. ``boldness`` is a z, or anything on which a difference of 0.1 is one that matters."""

    @property
    def boldness(self) -> tuple[float, float]:
        """The strength of the claim, and its Monte Carlo error."""


A = TypeVar("A", bound=Answer)
Place = tuple[float, ...]


def confidence_box(likelihood: Likelihood, data: Floats, chosen: Bools, beta: float) -> tuple[Floats, Floats]:
    """Central intervals from the auxiliary data alone, which together miss with a chance of at most ``beta``.

    A nuisance that was not measured keeps its whole range.
    """
    measured, kind = data[..., likelihood.n_bins :][..., chosen], likelihood.constraints[chosen]
    above, below = (width[chosen] for width in likelihood.widths)
    miss = beta / max(np.isin(kind, (GAUSSIAN, LOG_NORMAL, POISSON)).sum(), 1)
    with np.errstate(all="ignore"):  # each formula is also tried on the kinds that it is not for
        # A datum with two widths falls to either side in proportion to that side's width.
        low = measured + below * special.ndtri(miss * (above + below) / (4 * below))
        high = measured - above * special.ndtri(miss * (above + below) / (4 * above))
        counted = np.nan_to_num(special.gammaincinv(measured, miss / 2)), special.gammainccinv(measured + 1, miss / 2)
        kinds, rate = [kind == GAUSSIAN, kind == LOG_NORMAL, kind == POISSON], likelihood.layout.parameters["rate"]
        low = np.select(kinds, [low, np.exp(low), counted[0] / rate[chosen]], -math.inf)
        high = np.select(kinds, [high, np.exp(high), counted[1] / rate[chosen]], math.inf)
    bounds = likelihood.lower[chosen], likelihood.upper[chosen]
    return np.clip(low, *bounds), np.clip(high, *bounds)


class Domain:
    """The range of the nuisances marked ``supremum``: all of it or, with ``beta``, their confidence set.

    A *place* gives each one's distance from the fit, on a scale that is linear nearby and logarithmic far away.
    """

    def __init__(self, analysis: Analysis, beta: float | None = None) -> None:
        self.analysis, likelihood = analysis, analysis.likelihood
        self.chosen = chosen = marked(likelihood, "supremum")
        self.names = [likelihood.names[p] for p in np.flatnonzero(chosen)]
        if len(self.names) > max(GRID_POINTS):
            raise InputError(
                f"{analysis.model.source}: the worst case can be searched reliably over {max(GRID_POINTS)} nuisances, "
                f"not {len(self.names)} ({listing(self.names, 4)}); choose them with --treat NAME=supremum"
            )
        self.allowed = (likelihood.lower[chosen], likelihood.upper[chosen])
        if beta is not None:
            self.allowed = confidence_box(likelihood, analysis.data, chosen, beta)
        self.point = analysis.generating_point(0).copy()
        self.point[chosen] = np.clip(self.point[chosen], *self.allowed)
        self.scales = likelihood.scales[chosen]
        self.low, self.high = (
            np.array([self._end(axis) for axis in sign * np.eye(len(self.names))]) for sign in (-1, 1)
        )

    def values(self, place: Place | Floats) -> Floats:
        """The nuisances' values at a place, or at each row of places."""
        return np.clip(self.point[self.chosen] + self.scales * np.sinh(place), *self.allowed)

    def grid(self) -> list[Place]:
        """The fit, and evenly spaced places from end to end."""
        axes = np.linspace(self.low, self.high, GRID_POINTS[len(self.names)]).T.tolist()
        return self.possible([(0.0,) * len(axes), *itertools.product(*axes)])

    def around(self, place: Place, depth: int) -> list[Place]:
        """A place's neighbours along each axis, with the grid's step halved ``depth`` times."""
        steps = np.diag(self.high - self.low) / (GRID_POINTS[len(self.names)] - 1) / 2**depth
        return self.possible(
            list(map(tuple, np.clip(place + np.vstack([steps, -steps]), self.low, self.high).tolist()))
        )

    def possible(self, places: list[Place]) -> list[Place]:
        """The distinct places, without those where a yield is negative."""
        allowed = (self._yields(np.array(places))[0] >= -1e-6).all(axis=1)
        return list(dict.fromkeys(itertools.compress(places, np.ravel(allowed))))

    def name(self, ensemble: str, place: Place, suffix: str = "") -> str:
        """The name by which the analysis knows an ensemble that is moved to a place."""
        name = f"{ensemble} at {self.describe(place, 9)}{suffix}"
        self.analysis.moved[name] = ensemble, self.chosen, self.values(place)
        return name

    def describe(self, place: Place, digits: int = 4) -> str:
        return ", ".join(f"{name} = {x:.{digits}g}" for name, x in zip(self.names, self.values(place), strict=True))

    def _yields(self, places: Floats) -> tuple[Floats, Floats]:
        """The background in each bin, and the signal's total."""
        likelihood, points = self.analysis.likelihood, np.tile(self.point, (len(places), 1))
        points[:, self.chosen] = self.values(places)
        with np.errstate(all="ignore"):
            background = likelihood.yields(points)
            return background, np.abs(likelihood.yields(likelihood.at_strength(points, 1)) - background).sum(axis=1)

    def _end(self, direction: Floats) -> float:
        """How far the range goes along one axis: to its bound, or as far as the yields stay within reason."""
        edge = np.where(direction > 0, *self.allowed[::-1]) - self.point[self.chosen]
        reach = float(np.arcsinh(np.clip(edge / self.scales, -FURTHEST, FURTHEST)) @ direction)
        distances = np.linspace(0, reach, 200)
        yields = np.column_stack(self._yields(distances[:, None] * direction))
        sane = ((yields >= yields[0] / FURTHEST - 1e-6) & (yields <= FURTHEST * np.maximum(yields[0], 1))).all(axis=1)
        return float(distances[max(np.logical_and.accumulate(sane).sum() - 1, 0)] * direction.sum())


class WorstCase(Generic[A]):
    """Turns a way to get an answer in an ensemble into one that gives the most cautious answer in a domain."""

    def __init__(self, domain: Domain, answer: Callable[[str, Sampler], A]) -> None:
        self.domain, self.answer = domain, answer
        self.places: dict[str, Place] = {}

    def __call__(self, ensemble: str, sampler: Sampler) -> A:
        if ensemble not in self.places:
            self.places[ensemble] = self._search(ensemble, sampler)
        return self.answer(self.domain.name(ensemble, self.places[ensemble]), sampler)

    def record(self, ensemble: str) -> None:
        """Tell the analysis where the worst case of the ensemble that gave the answer lies."""
        domain, place = self.domain, self.places[ensemble]
        analysis = domain.analysis
        analysis.worst = dict(zip(domain.names, domain.values(place).tolist(), strict=True))
        analysis.notes[:] = [note for note in analysis.notes if not note.startswith(NOT_SEARCHED)]
        ends = zip(domain.names, domain.values(domain.low), domain.values(domain.high), strict=True)
        ranges = ", ".join(f"{name} from {low:.4g} to {high:.4g}" for name, low, high in ends)
        analysis.notes.append(f"The worst case found lies at {domain.describe(place)}. The search covered {ranges}.")

    def _search(self, ensemble: str, sampler: Sampler) -> Place:
        coarse, claims = sampler.coarse(), defaultdict[Place, list[float]](list)
        coarse.toys = min(coarse.toys or MOST_SEARCH_TOYS, MOST_SEARCH_TOYS)

        def visit(places: list[Place]) -> list[Place]:
            for place in places:
                found = self.answer(self.domain.name(ensemble, place, f", try {len(claims[place]) + 1}"), coarse)
                # Where no toy reached the tail, the bound says nothing about how small it is.
                claims[place].append(math.inf if getattr(found, "is_bound", False) else found.boldness[0])
            return sorted(claims, key=lambda place: sum(claims[place]) / len(claims[place]))

        ranking = visit(self.domain.grid())
        for depth in range(1, REFINEMENTS + 1):
            ranking = visit([place for place in self.domain.around(ranking[0], depth) if place not in claims])
        for size in PLAY_OFFS:
            best = np.mean(claims[ranking[0]])
            close = [place for place in ranking[:size] if np.mean(claims[place]) < best + 0.1]
            ranking = visit(close if len(close) > 1 else [])
        return ranking[0]

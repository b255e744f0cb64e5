"""The best fit, and batches of fits about it with some parameters held."""

import math
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from ...arrays import Bools, Floats
from ...engine import Bounds, Fits, Fitter, Landscape, covariance
from ...engine.search import scatter
from ...errors import InputError, UntrustedResultError
from ...model.names import suggestion
from .. import notes
from ..analysis import Analysis
from ..roots import crossing

ACCURACY = 1e-8
"""In deviance, which places a parameter to a ten-thousandth of its error."""
LOWER = 1e-3
"""A held fit this far below the best fit has found a better minimum."""
MOST_RESTARTS = 8

T = TypeVar("T")


class Refitter:
    """The best fit of an analysis within ``bounds``, its covariance ``spread``, and fits within narrower bounds."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis, self.likelihood = analysis, analysis.likelihood
        self.bounds = self.likelihood.bounds(uncapped=analysis.uncapped)
        self._adopt()

    def _adopt(self) -> None:
        self.best = best = self.analysis.observed.free()
        self.spread = covariance(self.likelihood, best.point, self.analysis.data, self.bounds)
        self.errors = self.spread.errors
        self.fitter = Fitter(self.likelihood, best.point)
        self._lowest, self._depth = best.point, 0.0

    def settled(self, work: Callable[[], T]) -> T:
        """What ``work`` gives once none of its fits ends below the best fit. One that does restarts the search."""
        analysis = self.analysis
        for _ in range(MOST_RESTARTS):
            answer = work()
            if self._depth < LOWER:
                return answer
            seeds = np.vstack([self._lowest, self.best.minima.points])
            analysis.observed = Landscape(analysis.fitter, analysis.data, uncapped=analysis.uncapped, seeds=seeds)
            self._adopt()
        raise UntrustedResultError(f"{analysis.model.source}: fits with a parameter held keep finding lower minima")

    def fit(self, bounds: Bounds, guesses: Floats | None = None, starts: int = 0) -> Fits:
        """A fit for each row of ``bounds``: the best from its guess, each known minimum and scattered starts."""
        data, rows = self.analysis.data, len(np.atleast_2d(bounds.lower))
        rivals = self.best.minima.points[self.best.minima.deviance < self.best.deviance + notes.RIVAL_MINIMUM]
        first = np.broadcast_to(self.best.point if guesses is None else guesses, (rows, len(self.best.point)))
        tries = [first, *(np.broadcast_to(point, first.shape) for point in rivals[guesses is None :])]
        rng = np.random.default_rng(0)
        tries += [scatter(self.likelihood, data[None], np.array(first), rng) for _ in range(starts)]
        tried = self.fitter.fit(data, np.vstack(tries), Bounds(*(np.tile(end, (len(tries), 1)) for end in bounds)))
        ranking = np.where(tried.converged, np.nan_to_num(tried.deviance, nan=np.inf), np.inf).reshape(-1, rows)
        fits = tried.take(ranking.argmin(axis=0) * rows + np.arange(rows))
        self.improve(fits, bounds, fits.points)
        return fits

    def improve(self, fits: Fits, bounds: Bounds, starts: Floats) -> None:
        """Fit each row accurately from another start, and keep the better fit."""
        again = self.fitter.fit(self.analysis.data, starts, bounds, ACCURACY, wells=False)
        fits.improve(np.arange(len(starts)), again)
        fits.converged[~again.converged & self.likelihood.beyond_walls(fits.yields)] = False
        lowest = np.argmin(rises := self.rise(fits))
        if -rises[lowest] > self._depth:
            self._lowest, self._depth = fits.points[lowest].copy(), -float(rises[lowest])

    def rise(self, fits: Fits) -> Floats:
        """The deviance above the best fit; infinite where no fit is possible."""
        # A fit may end a little beyond a wall, and must not gain by that.
        here, best = (f.deviance + 2 * np.maximum(-f.yields, 0).sum(axis=1) for f in (fits, self.best.best))
        return np.where(fits.converged & np.isfinite(here), here - best, np.inf)

    def frozen(self, held: Bools) -> Bounds:
        """The bounds that hold these parameters at the best fit."""
        return Bounds(*(np.where(held, self.best.point, end) for end in self.bounds))

    def interval(
        self, p: int, rise: float = 1.0, bounds: Bounds | None = None, scanned: Fits | None = None
    ) -> tuple[float, float]:
        """Where the profile of a parameter has risen by ``rise``, or else its range ends.

        Fits that were ``scanned`` along it seed the search, which then starts from the outermost that lie inside.
        """
        bounds, level = bounds or self.bounds, math.sqrt(rise)
        centre, scale = float(self.best.point[p]), float(self.likelihood.scales[p])
        guess = level * float(np.clip(self.errors[p], 0.1 * scale, 100 * scale))

        def end(sign: int, room: float, guess: float) -> float:
            def excess(distance: float) -> float:
                place = centre + sign * min(distance, room)
                nearest = scanned.points[np.argmin(np.abs(scanned.points[:, p] - place))] if scanned else None
                fits = self.fit(bounds.holding(p, place), nearest, self.wary(8))
                found = math.sqrt(max(self.rise(fits)[0], 0)) - level
                return found if distance <= room else max(found, 0) + (distance - room) / guess

            if room < 1e-9 * scale or (room < 5 * guess and excess(room) <= 0):
                return centre + sign * room
            return centre + sign * min(crossing(excess, -level, min(guess, 0.9 * room), 1e-4), room)

        inside = scanned.points[self.rise(scanned) < rise, p] - centre if scanned else np.zeros(0)
        below, above = (float(far) * (far > 0.1 * guess) for far in (-inside.min(initial=0), inside.max(initial=0)))
        low, high = end(-1, centre - bounds.lower[p], below or guess), end(1, bounds.upper[p] - centre, above or guess)
        return float(low), float(high)

    def wary(self, starts: int) -> int:
        """These scattered starts if the likelihood is known to have several minima, and otherwise none."""
        return starts if len(self.best.minima.points) > 1 else 0

    def notes(self) -> Iterator[str]:
        """What a reader should know about the best fit and its errors."""
        yield from self.analysis.notes
        yield from notes.about_fits(self.analysis, None)
        if self.spread.forced:
            yield "The Hessian is not positive at the best fit, so the errors come from the Fisher information."


def floating_index(analysis: Analysis, name: str) -> int:
    """The place of a parameter that the user named, which must not be fixed."""
    names, source = analysis.likelihood.names, analysis.model.source
    if name not in names:
        raise InputError(f"{source}: no parameter is named '{name}'{suggestion(name, names)}")
    if not analysis.likelihood.floating[names.index(name)]:
        raise InputError(f"{source}: the parameter '{name}' is fixed")
    return names.index(name)


def with_reach(value: float, interval: tuple[float, float]) -> str:
    """``1.48 -0.60 +0.66``, to two or three digits of the interval's length."""
    low, high = interval
    digits = max(0, 2 - math.floor(math.log10(high - low))) if 0 < high - low < math.inf else 3
    return f"{round(value, digits) + 0.0:.{digits}f} -{value - low:.{digits}f} +{high - value:.{digits}f}"


def first_rows(rows: list[tuple[str, ...]], most: int = 30) -> list[tuple[str, ...]]:
    """The top of a long table, with a row that says what is left out."""
    if len(rows) <= most + 1:
        return rows
    return [*rows[:most], (f"and {len(rows) - most} more in the JSON", *[""] * (len(rows[0]) - 1))]

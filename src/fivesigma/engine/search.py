"""Searching for the global minimum: by scattered starts for toys, and exhaustively for observed and Asimov data."""

from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints
from ..errors import UntrustedResultError
from .fitting import LOOSE, TIGHT, Fits, Fitter
from .hints import Hints
from .kernels import tables
from .likelihood import Bounds, Likelihood

FIRST_STARTS = 48
MOST_STARTS = 1500
KEPT_MINIMA = 8
BATCH_NUMBERS = 2_000_000


def scatter(likelihood: Likelihood, data: Floats, points: Floats, rng: np.random.Generator) -> Floats:
    """A random start for each row: about its point or about its auxiliary data, near or far."""
    n, size = likelihood.n_global, len(points)
    kind, scales, centre = likelihood.constraints[:n], likelihood.scales[:n], points[:, :n]
    measured = (kind == tables.GAUSSIAN) & (rng.random((size, 1)) < 0.5)
    noise = rng.standard_normal((size, n)) * rng.uniform(0.6, 1.8, (size, 1))
    starts = points.copy()
    starts[:, :n] = np.where(measured, data[:, likelihood.n_bins :][:, :n], centre) + noise * scales
    # A free normalisation may be far less certain than its scale says, which is measured with the others held.
    norm = np.flatnonzero((kind == tables.FREE) & (likelihood.lower[:n] >= 0))
    starts[:, norm] = np.abs(starts[:, norm]) * np.exp(0.7 * noise[:, norm])
    return starts


def restart(
    fitter: Fitter,
    data: Floats,
    fits: Fits,
    rows: Ints,
    bounds: Bounds,
    starts: int,
    rng: np.random.Generator,
    hints: Hints | None = None,
    given: int = 0,
) -> None:
    """Improve some rows of ``fits`` from further starts, after the ``given`` ones. ``bounds`` has one row for all.

    Three starts in four follow ever more distant ``hints``, while those last. Of the rest, some are scattered. The
    others are the best points of other rows, which is how a minimum that is hard to find spreads through the batch.
    """
    data_of_rows, likelihood = data[rows], fitter.likelihood
    together = max(
        1, min(starts, BATCH_NUMBERS // max(1, data_of_rows.size), max(starts // 4, 256 // max(len(rows), 1)))
    )
    for done in range(0, starts, together):
        numbers = given + np.arange(done, min(done + together, starts))
        repeats, ranks = len(numbers), numbers - numbers // 4
        hinted = (numbers % 4 < 3) & (ranks < (len(hints.owners) if hints else 0))
        tiled = np.tile(rows, repeats - np.count_nonzero(hinted))
        points = scatter(likelihood, data[tiled], fits.points[tiled], rng)
        lenders = rng.integers(len(fits.points), size=len(tiled))
        borrowed = (rng.random(len(tiled)) < 0.4) & (lenders != tiled) & fits.converged[lenders]
        points[borrowed] = fits.points[lenders[borrowed]]
        if hints and hinted.any():
            points = np.vstack([points, hints.starts(likelihood, data_of_rows, fits.points[rows], ranks[hinted])])
        tried = fitter.fit(np.tile(data_of_rows, (repeats, 1)), points, bounds, bars=np.tile(fits.bars[rows], repeats))
        ranking = tried.bars.reshape(repeats, len(rows))
        fits.improve(rows, tried.take(ranking.argmin(axis=0) * len(rows) + np.arange(len(rows))))


class Minimum(NamedTuple):
    """The distinct minima found for one data set, as a batch of fits with the lowest first."""

    minima: Fits

    @property
    def best(self) -> Fits:
        """The lowest, as a batch of one."""
        return self.minima.take(np.arange(1))

    @property
    def point(self) -> Floats:
        return self.minima.points[0]

    @property
    def yields(self) -> Floats:
        return self.minima.yields[0]

    @property
    def deviance(self) -> float:
        return float(self.minima.deviance[0])


def find_minimum(fitter: Fitter, data: Floats, bounds: Bounds, seeds: Floats, starts: int = FIRST_STARTS) -> Minimum:
    """The global minimum, from the ``seeds`` and from scattered starts.

    With ``starts`` at its default, rounds of starts go on for as long as few of them find the lowest minimum. The
    starts are always the same, so the answer does not depend on a seed.
    """
    likelihood, rng = fitter.likelihood, np.random.default_rng(0)
    found = fitter.fit(data, np.atleast_2d(seeds), bounds)
    spent = hits = 0
    while starts and likelihood.n_global:  # the first round stays in the wells that it finds, to show them
        order = np.argsort(found.deviance)
        centres = found.points[order[np.arange(starts) % min(len(order), 3)]]
        tried = fitter.fit(data, scatter(likelihood, data[None], centres, rng), bounds, wells=spent > 0)
        lowest = found.deviance[order[0]]
        found = _distinct(likelihood, _join(found, tried))
        hits = np.count_nonzero(tried.deviance < found.deviance[0] + 0.01) + hits * (found.deviance[0] > lowest - 0.01)
        spent += starts
        if (
            starts < FIRST_STARTS
            or hits >= 0.9 * spent
            or (hits >= 24 and spent >= 4 * FIRST_STARTS)
            or spent >= MOST_STARTS
        ):
            break
        starts = spent
    if len(found.points) > 1:
        found = _distinct(likelihood, _join(found, fitter.fit(data, _distinct(likelihood, found).points, bounds)))
    found.deviance[likelihood.beyond_walls(found.yields)] = np.inf  # it is too low to be beaten by its own polish
    found.improve(np.arange(len(found.points)), fitter.fit(data, found.points, bounds, TIGHT, wells=False))
    found.converged[likelihood.beyond_walls(found.yields)] = False
    return Minimum(_distinct(likelihood, found))


def _join(first: Fits, second: Fits) -> Fits:
    return Fits._make(map(np.concatenate, zip(first, second, strict=True)))


def _distinct(likelihood: Likelihood, fits: Fits) -> Fits:
    """The lowest few converged fits that lie apart in depth or in a constrained parameter."""
    usable = fits.converged & np.isfinite(fits.deviance)
    fits = fits.take(usable) if usable.any() else fits
    places = fits.points * (likelihood.constraints != tables.FREE) / likelihood.scales
    remaining = np.argsort(fits.deviance, kind="stable")
    kept: list[int] = []
    while len(remaining) and len(kept) < KEPT_MINIMA:
        best, remaining = remaining[0], remaining[1:]
        kept.append(best)
        apart = np.abs(places[remaining] - places[best]).max(axis=1, initial=0) > 0.25
        remaining = remaining[apart | (fits.deviance[remaining] > fits.deviance[best] + 250 * LOOSE)]
    return fits.take(np.array(kept))


class Landscape:
    """The minima of one data set at any signal strength, and with the strength free. Each seeds the others."""

    def __init__(self, fitter: Fitter, data: Floats, *, uncapped: bool = False, seeds: Floats | None = None) -> None:
        self.fitter, self.likelihood, self.data, self.uncapped = fitter, fitter.likelihood, data, uncapped
        self._seeds = np.atleast_2d(self.likelihood.anchor if seeds is None else seeds)
        self._found: dict[float | None, Minimum] = {}

    @classmethod
    def expected_at(cls, fitter: Fitter, point: Floats, *, uncapped: bool = False) -> "Landscape":
        """That of the Asimov data of a point. Nothing fits them better, so the free fit needs no search."""
        landscape = cls(fitter, fitter.likelihood.expected_data(point), uncapped=uncapped, seeds=point)
        landscape._search(None, 0, point)
        return landscape

    def free(self) -> Minimum:
        """The best fit. It is never above any conditional fit made so far."""
        if None not in self._found:
            self._search(None, FIRST_STARTS)
        return self._found[None]

    def at(self, mu: float, starts: int = FIRST_STARTS) -> Minimum:
        """The best fit at one signal strength. Near one that was searched, few ``starts`` or none may be enough."""
        if mu not in self._found:
            self.free()
            found = self._search(mu, starts)
            if len(found.minima.points) > 1 or found.deviance < self.free().deviance:
                self._search(None, 0, found.minima.points)
        return self._found[mu]

    def _search(self, mu: float | None, starts: int, seeds: Floats | None = None) -> Minimum:
        likelihood = self.likelihood
        if seeds is None and mu is None:  # a signal strength of 1 may be far off the scale
            seeds = np.vstack([self._seeds, likelihood.at_strength(self._seeds, 0)])
        held = sorted((m for m in self._found if m is not None and mu is not None), key=lambda m: abs(m - (mu or 0)))
        known = [self._found[m].minima.points for m in (None, *held[:2]) if m in self._found]
        seeds = np.vstack([*known, self._seeds if seeds is None else seeds])
        found = find_minimum(self.fitter, self.data, likelihood.bounds(mu, uncapped=self.uncapped), seeds, starts)
        if not (found.minima.converged[0] and np.isfinite(found.deviance)):
            where = "with the signal strength free" if mu is None else f"at a signal strength of {mu:g}"
            negative = np.flatnonzero(~(found.yields >= -1e-9))
            cause = f": the yield of {likelihood.bin_name(negative[0])} stays negative" if len(negative) else ""
            raise UntrustedResultError(f"{likelihood.model.source}: no fit converged {where}{cause}")
        self._found[mu] = found
        return found

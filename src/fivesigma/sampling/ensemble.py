"""How toys are made: each nuisance is plugged in with its auxiliary datum drawn, or is itself drawn from its prior."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..engine import FREE, Likelihood
from ..errors import InputError, UntrustedResultError
from ..model import Uniform
from .sources import Counts, Source, auxiliary_sources, prior_sources

MOST_EVENTS = 1e15
WALL_ROUNDING = 1e-6
"""A fit on a wall may leave a yield this far below zero."""


class Proposal(NamedTuple):
    """A mixture of tilted ensembles: a row of ``tilts`` for each, with a column for each of a toy's random numbers."""

    tilts: Floats
    shares: Floats

    @property
    def is_plain(self) -> bool:
        return not self.tilts.any()


class Toys(NamedTuple):
    """A batch of toys. ``numbers`` are the counts and then each source's random numbers.

    A weight is the ratio of the two generating densities, which is right for any statistic. Where priors are truncated
    by drawing again, it still lacks the ratio of the two chances of acceptance: ``draws`` counts the tried and the
    accepted, under the proposal and then under the ensemble.
    """

    data: Floats
    numbers: Floats
    log_weights: Floats
    draws: Ints


def has_prior(likelihood: Likelihood) -> Bools:
    """The floating parameters that can be drawn: constrained or uniform ones, other than the signal strength."""
    uniform = np.array([isinstance(parameter.constraint, Uniform) for parameter in likelihood.parameters], bool)
    nuisance = np.array([name != likelihood.model.poi for name in likelihood.names], bool)
    return (uniform | (likelihood.constraints != FREE)) & likelihood.floating & nuisance


class Ensemble:
    """Toys at ``point``, with the ``drawn`` parameters taken from their priors and their data kept as in ``data``."""

    def __init__(self, likelihood: Likelihood, point: Floats, data: Floats, drawn: Bools | None = None) -> None:
        self.likelihood, self.point, self.data = likelihood, point, data
        self.drawn = np.zeros(len(point), bool) if drawn is None else drawn
        sources = auxiliary_sources(likelihood, point, ~self.drawn) + prior_sources(likelihood, data, self.drawn)
        self.sources = [source for source in sources if len(source.parameters)]
        self.means = np.maximum(likelihood.yields(point), 0)
        for b in np.flatnonzero(~(self.means < MOST_EVENTS)).tolist():
            where = f"{likelihood.model.source}: {likelihood.bin_name(b)}"
            raise InputError(f"{where}: {self.means[b]:.3g} events are expected; toys go up to {MOST_EVENTS:g}")
        self.width = likelihood.n_bins + sum(source.width for source in self.sources)
        self.plain = Proposal(np.zeros((1, self.width)), np.ones(1))

    def draw(self, rng: np.random.Generator, size: int, proposal: Proposal | None = None) -> Toys:
        """``size`` toys from the proposal, or from the ensemble itself."""
        proposal, n_bins = proposal or self.plain, self.likelihood.n_bins
        tilts, numbers, means, tried = self._draw_allowed(rng, size, proposal)
        numbers[:, :n_bins] = self._counts(means).draw(rng, tilts[:, :n_bins], size)
        data = np.tile(self.data, (size, 1))
        data[:, :n_bins] = numbers[:, :n_bins]
        for source, columns in self.columns(drawn=False):
            data[:, n_bins + source.parameters] = source.value(numbers[:, columns])
        if proposal.is_plain:
            return Toys(data, numbers, np.zeros(size), np.zeros(4, int))
        plain_tried = self._draw_allowed(rng, size, self.plain)[3] if self.drawn.any() else size
        return Toys(
            data, numbers, self.log_weights(numbers, means, proposal), np.array([tried, size, plain_tried, size])
        )

    def log_weights(self, numbers: Floats, means: Floats, proposal: Proposal) -> Floats:
        """The logarithm of the ensemble's density over the whole mixture's, for toys whose counts had these means."""
        tilts = proposal.tilts
        cumulants = sum(source.cumulant(tilts[:, columns]).sum(axis=1) for source, columns in self.columns())
        ratios = numbers @ tilts.T
        ratios -= means @ np.expm1(tilts[:, : self.likelihood.n_bins]).T + (cumulants - np.log(proposal.shares))
        largest = ratios.max(axis=1)
        ratios -= largest[:, None]
        return -largest - np.log(np.exp(np.maximum(ratios, -50, out=ratios), out=ratios).sum(axis=1))

    def points(self, numbers: Floats) -> Floats:
        """The parameters at which each toy's counts were drawn."""
        points = np.tile(self.point, (len(numbers), 1))
        for source, columns in self.columns(drawn=True):
            points[:, source.parameters] = source.value(numbers[:, columns])
        return points

    def aim(self, numbers: Floats, gradients: Floats, gaps: Floats) -> Floats:
        """For each toy, the tilt along a statistic's gradient whose mean raises the linearised statistic by its gap.

        A gradient misses a number that makes the tail fatter without pushing toward it. Such a number shows by straying
        from the tilted means of many toys; each tilt is then centred on its own toy's value of it.
        """
        directions, means = self.along_numbers(numbers, gradients)
        families = [(self._counts(means), slice(self.likelihood.n_bins)), *self.columns()]
        tilts = _reach(families, directions, gaps + (directions * numbers).sum(axis=1))
        distinct = np.unique(numbers, axis=0, return_counts=True)[1] / len(numbers)
        pinned, places = np.zeros(tilts.shape, bool), np.zeros(tilts.shape)
        for source, k in self.columns():
            squares = (source.standard(numbers[:, k]) - source.standard(source.mean(np.nan_to_num(tilts[:, k])))) ** 2
            strays = (squares.mean(axis=0) > 1 + 3 * np.sqrt(2 * distinct @ distinct)) & (squares > 2)
            pinned[:, k], places[:, k] = source.spread(strays), source.spread(source.standard(numbers[:, k]))
        if pinned.any():
            directions = np.where(pinned, 0, directions)
            tilts = np.where(pinned, places, _reach(families, directions, gaps + (directions * numbers).sum(axis=1)))
        return tilts[np.isfinite(tilts).all(axis=1)]

    def centre(self) -> Floats:
        """The mean of the random numbers, as one toy's."""
        numbers = np.zeros((1, self.width))
        for source, columns in self.columns():
            numbers[:, columns] = source.mean(numbers[:, columns])
        numbers[:, : self.likelihood.n_bins] = np.maximum(self.likelihood.yields(self.points(numbers)), 0)
        return numbers

    def as_observed(self) -> Floats:
        """The random numbers of a toy that came out as ``data``, with the parameters at ``point``."""
        values = np.where(self.drawn, self.point, self.data[self.likelihood.n_bins :])[None]
        places = (source.place(values[:, source.parameters]) for source in self.sources)
        return np.hstack([self.data[None, : self.likelihood.n_bins], *places])

    def centred_on(self, numbers: Floats) -> Floats:
        """The tilts that centre the counts and all normal numbers on those of these toys."""
        counts, means = numbers[:, : self.likelihood.n_bins], self.likelihood.yields(self.points(numbers))
        of_counts = np.log((counts + 0.1) / (np.maximum(means, 0) + 0.1))
        return np.hstack([of_counts, *(s.spread(s.standard(numbers[:, columns])) for s, columns in self.columns())])

    def variance(self, gradient: Floats) -> float:
        """The variance of a statistic that is linear in the data, with the yields linear in the drawn parameters."""
        directions, means = self.along_numbers(self.centre(), gradient[None])
        total = (directions[:, : means.shape[1]] ** 2 * means).sum()
        for source, columns in self.columns():
            step = 1e-6 * directions[:, columns]
            total += (directions[:, columns] * (source.mean(step) - source.mean(-step))).sum() / 2e-6
        return float(total)

    def _counts(self, means: Floats) -> Counts:
        return Counts(np.arange(0), means)

    def columns(self, drawn: bool | None = None) -> Iterator[tuple[Source, slice]]:
        """Each source with the columns of its random numbers: all, or only those that are or are not ``drawn``."""
        first = self.likelihood.n_bins
        for source in self.sources:
            if drawn in (None, source.drawn):
                yield source, slice(first, first + source.width)
            first += source.width

    def _draw_allowed(
        self, rng: np.random.Generator, size: int, proposal: Proposal
    ) -> tuple[Floats, Floats, Floats, int]:
        """Each toy's tilts, sources and yields, and the number of tries that it took to get them all allowed."""
        likelihood, tried = self.likelihood, size
        tilts, numbers = self.draw_sources(rng, size, proposal)
        if not self.drawn.any():
            return tilts, numbers, self.means, tried
        means, rows = np.empty((size, likelihood.n_bins)), np.arange(size)
        while True:
            points = self.points(numbers[rows])
            means[rows] = likelihood.yields(points)
            inside = ((points >= likelihood.lower) & (points <= likelihood.upper))[:, self.drawn].all(axis=1)
            rows = rows[~(inside & (means[rows] >= -WALL_ROUNDING).all(axis=1))]
            if len(rows) == 0:
                return tilts, numbers, np.maximum(means, 0), tried
            tried += len(rows)
            if tried > 300 * (size + 10):
                worst = likelihood.bin_name(int(np.argmin(means[rows[0]])))
                raise UntrustedResultError(
                    f"{likelihood.model.source}: nearly all draws from the priors give negative yields, as in {worst}"
                )
            again, numbers[rows] = self.draw_sources(rng, len(rows), proposal)
            if len(tilts) > 1 or size == 1:
                tilts[rows] = again

    def draw_sources(self, rng: np.random.Generator, size: int, proposal: Proposal) -> tuple[Floats, Floats]:
        """Each toy's tilts, and its random numbers with the counts still to be drawn."""
        mixed = len(proposal.shares) > 1
        tilts = proposal.tilts[rng.choice(len(proposal.shares), size, p=proposal.shares) if mixed else [0]]
        numbers = np.empty((size, self.width))
        for source, columns in self.columns():
            numbers[:, columns] = source.draw(rng, tilts[:, columns], size)
        return tilts, numbers

    def along_numbers(self, numbers: Floats, gradients: Floats) -> tuple[Floats, Floats]:
        """Gradients along the data, as gradients along the random numbers; and the toys' yields."""
        likelihood, n_bins = self.likelihood, self.likelihood.n_bins
        by_counts, by_parameters, means = gradients[:, :n_bins], gradients[:, n_bins:], self.means[None]
        if self.drawn.any():
            points = self.points(numbers)
            means = np.maximum(likelihood.yields(points), 0)
            by_parameters = np.where(self.drawn, likelihood.pull_back(points, by_counts), by_parameters)

        def respond(parameters: Ints, values: Floats) -> Floats:
            moved = (
                np.where(np.arange(len(self.point)) == p, v[:, None], points)
                for p, v in zip(parameters, values.T, strict=True)
            )
            return np.column_stack([(likelihood.yields(one) * by_counts).sum(axis=1) for one in moved])

        along = (
            s.direction(numbers[:, columns], by_parameters[:, s.parameters], respond) for s, columns in self.columns()
        )
        return np.hstack([by_counts, *along]), means


def _reach(families: list[tuple[Source, slice]], directions: Floats, goals: Floats) -> Floats:
    """The multiple of each direction that, as a tilt, brings the mean along it to its goal; NaN if none does."""
    units = directions / np.maximum(np.abs(directions).max(axis=1, keepdims=True), 1e-100)
    low, high = np.full(len(goals), -25.0), np.full(len(goals), 4.0)  # logarithms of the largest tilt
    for _ in range(16):
        middle = (low + high) / 2
        scaled = np.exp(middle)[:, None] * units
        # Tilting the counts by t favours a drawn parameter through exp(t) - 1, which is more than t.
        counts, of_counts = families[0][0], families[0][0].limit(scaled[:, families[0][1]])
        weights = counts.mean(0 * of_counts) * of_counts
        boost = ((weights * np.expm1(of_counts)).sum(axis=1) + 1e-200) / ((weights * of_counts).sum(axis=1) + 1e-200)
        tilts = np.hstack([family.limit(scaled[:, k] * boost[:, None] ** family.drawn) for family, k in families])
        short = sum((directions[:, k] * family.mean(tilts[:, k])).sum(axis=1) for family, k in families) < goals
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    return np.where(high[:, None] < 4, tilts, np.nan)

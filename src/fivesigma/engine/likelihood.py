"""A compiled model: its yields, likelihood and derivatives at any number of points."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln, xlogy

from ..arrays import Bools, Floats, Ints
from ..errors import InputError
from ..model import Model
from .kernels import solver, tables
from .layout import compile_model
from .workspace import room_to_evaluate

MOST_GLOBAL_PARAMETERS = 6000
WALL_STIFFNESS = 30.0
"""In units of one over the variance of a bin's yield. Stiffer walls take fewer updates, but are harder to land on."""


class Bounds(NamedTuple):
    """The range of each parameter in a fit, in one row or in one for each data set. Equal ends hold it."""

    lower: Floats
    upper: Floats

    def holding(self, index: ArrayLike, value: ArrayLike) -> "Bounds":
        """These bounds with a parameter held. Arrays of indices or values give a row for each."""
        index, value = np.broadcast_arrays(index, value)
        held = np.arange(self.lower.shape[-1]) == index[..., None]
        return Bounds(np.where(held, value[..., None], self.lower), np.where(held, value[..., None], self.upper))


class Slopes(NamedTuple):
    """The derivatives of the yields: ``[global parameter, bin]``, and of each local parameter's own bin."""

    of_globals: Floats
    of_locals: Floats


class Likelihood:
    """A model in the engine's terms.

    A *point* has one value for each of ``names``. A *data set* has the counts of all bins, then one auxiliary datum
    for each parameter (unused where there is no constraint). Methods take one of these or a batch of rows.
    ``lower`` and ``upper`` are the parameters' ranges: a single value for a fixed one, and zero to infinity for the
    signal strength, whose index is ``poi``.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self.layout, self.parameters, self.lower, self.upper, auxiliary = compile_model(model)
        self.names = tuple(parameter.name for parameter in self.parameters)
        self.n_bins, self.n_global = len(self.layout.bins), self.layout.n_global
        if self.n_global > MOST_GLOBAL_PARAMETERS:
            raise InputError(
                f"{model.source}: {self.n_global} parameters act on several bins or are free; "
                f"the limit is {MOST_GLOBAL_PARAMETERS}"
            )
        self.poi = self.names.index(model.poi) if model.poi else None
        self.observed: Floats = np.concatenate([*(channel.observed for channel in model.channels), auxiliary])
        self.nominal: Floats = np.array([parameter.value for parameter in self.parameters], float)
        fixed = np.array([p.fixed and p.name != model.poi for p in self.parameters], bool)
        self.lower[fixed] = self.upper[fixed] = self.nominal[fixed]
        if self.poi is not None:
            self.lower[self.poi], self.upper[self.poi] = 0, math.inf
        self.nominal = np.clip(self.nominal, self.lower, self.upper)
        self.floating: Bools = self.lower < self.upper
        self.constraints: Ints = np.where(self.floating, self.layout.parameters["constraint"], tables.FREE)
        self._measure_scales()

    @property
    def scales(self) -> Floats:
        """A typical change of each parameter: its constraint's width, or what the nominal model could resolve."""
        return self.layout.parameters["scale"]

    @property
    def widths(self) -> tuple[Floats, Floats]:
        """The width of each Gaussian or log-normal constraint, for a parameter above and below its datum."""
        return self.layout.parameters["precision"] ** -0.5, self.layout.parameters["precision_below"] ** -0.5

    @cached_property
    def local_bins(self) -> Ints:
        """The bin of each local parameter."""
        return np.repeat(np.arange(self.n_bins), self.layout.bins["last"] - self.layout.bins["first"])

    @cached_property
    def local_ranks(self) -> Ints:
        """The place of each local parameter among those of its bin."""
        return np.arange(self.layout.first_local, len(self.names)) - self.layout.bins["first"][self.local_bins]

    @cached_property
    def anchor(self) -> Floats:
        """A point with no negative yield, if the nominal one with or without its signal is such."""
        return self.nominal if self.yields(self.nominal).min() >= 0 else self.at_strength(self.nominal, 0)

    @cached_property
    def lopsided(self) -> Bools:
        """The Gaussian parameters whose two sides do not mirror each other, by an amount that some bin could show."""
        chosen, centre = np.flatnonzero(self.constraints[: self.n_global] == tables.GAUSSIAN), self.yields(self.nominal)
        sides = (np.clip(self.nominal + shift * self.scales, self.lower, self.upper) for shift in (1.5, -1.5))
        above, below = (self._yields_of_each(self.nominal, chosen, side) for side in sides)
        bends = np.sum((above + below - 2 * centre) ** 2 / np.maximum(centre, 1), axis=1)
        return np.isin(np.arange(len(self.names)), chosen[bends > 0.02])

    def beyond_walls(self, yields: Floats) -> Bools:
        """Whether fits have a yield further below zero than polishing leaves one on its wall."""
        return np.asarray(np.minimum(yields, 0) ** 2 @ self.layout.bins["stiffness"] > 2e-7)

    def bin_name(self, b: int) -> str:
        """Names a bin by its channel and its index there."""
        for channel in self.model.channels:
            if b < len(channel.observed):
                break
            b -= len(channel.observed)
        return f"channel {channel.name!r}, bin {b}"

    def bounds(self, mu: ArrayLike | None = None, *, uncapped: bool = False) -> Bounds:
        """The bounds of a fit with the signal strength held at ``mu``, or free: above zero unless ``uncapped``."""
        free = Bounds(self.at_strength(self.lower, -math.inf) if uncapped else self.lower, self.upper)
        return free if mu is None or self.poi is None else free.holding(self.poi, mu)

    def at_strength(self, points: Floats, mu: ArrayLike) -> Floats:
        """A copy of the points with another signal strength."""
        moved = np.array(points)
        if self.poi is not None:
            moved[..., self.poi] = mu
        return moved

    def yields(self, points: ArrayLike) -> Floats:
        """The expected counts."""
        return self._evaluate(points, self.observed)[1]

    def expected_data(self, points: ArrayLike) -> Floats:
        """The Asimov data: counts and auxiliary data at their expectations."""
        auxiliary = self._expected_auxiliary(np.asarray(points, float))
        # A fit on a wall leaves its yield within rounding of zero, on either side.
        return np.concatenate([np.maximum(self.yields(points), 0), auxiliary], axis=-1)

    def deviance(self, points: ArrayLike, data: Floats | None = None) -> Floats:
        """Minus twice the log-likelihood, counted from the saturated model, without the fixed parameters' constraints.

        It is infinite where a bin with events has a negative yield, and rises steeply where an empty one has.
        """
        return self._evaluate(points, data)[0]

    def gradient(
        self, points: ArrayLike, data: Floats | None = None, *, profile: bool = False
    ) -> tuple[Floats, Floats]:
        """The deviance and its gradient. With ``profile``, local parameters are at their optimum, and get zeros."""
        deviance, _, gradient = self._evaluate(points, data, profile=profile, gradient=True)
        return deviance, 2 * gradient

    def profile_locals(self, points: ArrayLike, data: Floats | None = None) -> tuple[Floats, Floats]:
        """The deviance with the local parameters at their optimum, and the points with them there."""
        deviance, _, profiled = self._evaluate(points, data, profile=True)
        return deviance, profiled

    def log_density(self, points: ArrayLike, data: Floats | None = None) -> Floats:
        """The log-likelihood with all its normalisations and every constraint, as pyhf's ``logpdf`` has it."""
        points, data = np.asarray(points, float), self.observed if data is None else data
        table, auxiliary = self.layout.parameters, data[..., self.n_bins :]
        kind = table["constraint"]
        counts = np.concatenate([data[..., : self.n_bins], auxiliary[..., kind == tables.POISSON]], axis=-1)
        widths = np.mean(self.widths, axis=0)
        normal = (kind == tables.GAUSSIAN) | (kind == tables.LOG_NORMAL)
        saturated = np.sum(xlogy(counts, counts) - counts - gammaln(counts + 1), axis=-1)
        saturated -= np.log(math.sqrt(2 * math.pi) * widths[normal]).sum()
        return saturated - self._evaluate(points, data, layout=self._with_fixed_constraints)[0] / 2

    def slopes(self, point: Floats) -> Slopes:
        """The derivatives of the yields at one point, by central differences over a thousandth of each scale."""
        ranges, moved = (np.minimum(self.lower, point), np.maximum(self.upper, point)), np.arange(self.n_global)
        steps = np.maximum(1e-3 * self.scales, 1e-12 * np.abs(point))
        above, below = np.clip([point + steps, point - steps], *ranges)
        changes = self._yields_of_each(point, moved, above) - self._yields_of_each(point, moved, below)
        return Slopes(np.nan_to_num(changes / (above - below)[moved, None], copy=False), self.local_slopes(point))

    def local_slopes(self, point: Floats) -> Floats:
        """The derivative of each local parameter's own bin. Yields are linear in them, so all bins move at once."""
        shifts = np.zeros((self.local_ranks.max(initial=0) + 2, len(point)))
        shifts[self.local_ranks + 1, np.arange(self.layout.first_local, len(point))] = 1
        yields = self.yields(point + shifts)
        return np.asarray((yields[1:] - yields[0])[self.local_ranks, self.local_bins])

    def pull_back(self, points: Floats, weights: Floats) -> Floats:
        """The gradient of ``weights @ yields`` at each point.

        The deviance's gradient is linear in the counts, so this is the difference between two made-up data sets.
        """
        data, size = self.expected_data(points), 2 * np.abs(weights).max(axis=-1, keepdims=True) + 1e-100
        shifted = data.copy()
        shifted[..., : self.n_bins] *= 1 - weights / size
        return (self.gradient(points, shifted)[1] - self.gradient(points, data)[1]) * size / 2

    def data_gradient(self, points: Floats, yields: Floats) -> Floats:
        """The derivative of a minimum's deviance with respect to each datum, but for terms of the data alone."""
        expected = self._expected_auxiliary(points)
        table = self.layout.parameters
        logarithm = np.log(np.maximum(np.concatenate([yields, expected], axis=-1), 1e-12))
        linear = np.where(self.constraints == tables.FREE, 0, expected * table["precision"])
        auxiliary = np.where(self.constraints == tables.POISSON, logarithm[..., self.n_bins :], linear)
        return -2 * np.concatenate([logarithm[..., : self.n_bins], auxiliary], axis=-1)

    def local_variance(self, slopes: Slopes) -> Floats:
        """The variance that each bin's yield gets from the constraints of its local parameters."""
        spread = (slopes.of_locals * (self.scales * self.floating)[self.layout.first_local :]) ** 2
        return np.bincount(self.local_bins, spread, self.n_bins).astype(float)

    def fisher(self, point: Floats) -> Floats:
        """The information on the global parameters, each in units of its scale, with the local ones profiled."""
        slopes = self.slopes(point)
        scaled = slopes.of_globals * self.scales[: self.n_global, None] / self.bin_errors(point, slopes)
        return scaled @ scaled.T + np.diag(self.constraints[: self.n_global] != tables.FREE)

    def bin_errors(self, point: Floats, slopes: Slopes) -> Floats:
        """The standard deviation of each count, with its local parameters' share. Nearly empty bins get a floor."""
        return np.sqrt(np.maximum(self.yields(point), 0.3) + self.local_variance(slopes))

    def _yields_of_each(self, point: Floats, moved: Ints, values: Floats) -> Floats:
        """The yields with each of some parameters in turn at its entry of ``values``."""
        yields, size = np.empty((len(moved), self.n_bins)), 16 * max(1, 20_000 // (len(point) + self.n_bins))
        for first in range(0, len(moved), size):
            chosen = moved[first : first + size]
            points = np.tile(point, (len(chosen), 1))
            points[np.arange(len(chosen)), chosen] = values[chosen]
            yields[first : first + size] = self.yields(points)
        return yields

    @cached_property
    def _with_fixed_constraints(self) -> tables.Layout:
        return self.layout._replace(n_global=self.layout.first_local)

    def _expected_auxiliary(self, points: Floats) -> Floats:
        kind = self.constraints
        auxiliary = np.where(kind == tables.POISSON, points * self.layout.parameters["rate"], points)
        auxiliary[..., kind == tables.LOG_NORMAL] = np.log(points[..., kind == tables.LOG_NORMAL])
        return np.where(kind == tables.FREE, self.observed[self.n_bins :], auxiliary)

    def _measure_scales(self) -> None:
        """Make fits indifferent to units: measure the scale of each free parameter, and of each bin's wall."""
        free = self.layout.parameters["constraint"][: self.n_global] == tables.FREE
        scales = self.scales[: self.n_global]
        scales[free] = np.abs(self.nominal[: self.n_global][free]) + (self.nominal[: self.n_global][free] == 0)
        background = self.at_strength(self.nominal, 0)
        slopes = self.slopes(background)
        squares = slopes.of_globals**2
        if self.poi is not None:  # at zero, a signal may have no slope at all
            squares[self.poi] = np.diff(self.yields([background, self.at_strength(background, 1)]), axis=0)[0] ** 2
        systematic = np.where(free, 0, scales**2) @ squares + self.local_variance(slopes)
        variance = np.nan_to_num(systematic + np.maximum(self.yields(background), 1), nan=1)
        information = np.nan_to_num(squares @ (1 / variance))
        resolved = free & (information > 0)
        scales[resolved] = np.minimum(
            information[resolved] ** -0.5, (self.upper - self.lower)[: self.n_global][resolved]
        )
        mobility = np.nan_to_num(systematic + np.where(free, scales**2, 0) @ squares)
        self.layout.bins["stiffness"] = WALL_STIFFNESS / np.maximum(mobility, 1e-6)

    def _evaluate(
        self,
        points: ArrayLike,
        data: Floats | None,
        *,
        profile: bool = False,
        gradient: bool = False,
        layout: tables.Layout | None = None,
    ) -> tuple[Floats, Floats, Floats]:
        points, data = np.asarray(points, float), self.observed if data is None else data
        shape = np.broadcast_shapes(points.shape[:-1], data.shape[:-1])
        batch = self.new_batch(math.prod(shape), data, points, self.lower, self.upper)
        solver.evaluate(layout or self.layout, room_to_evaluate(self.layout), batch, profile, gradient)
        deviance = 2 * batch.outcomes["objective"].reshape(shape)
        return deviance, batch.yields.reshape(*shape, self.n_bins), batch.points.reshape(*shape, len(self.names))

    def new_batch(self, size: int, data: Floats, starts: Floats, lower: Floats, upper: Floats) -> tables.Batch:
        """The kernels' arguments for ``size`` rows. They check nothing, so the shapes are checked here."""
        n = len(self.names)
        inputs = [_as_rows(a) for a in (data, starts, lower, upper)]
        for array, width in zip(inputs, (self.n_bins + n, n, n, n), strict=True):
            if array.shape not in ((1, width), (size, width)):
                raise InputError(f"{self.model.source}: expected rows of {width} numbers, not the shape {array.shape}")
        outputs = [np.empty((size, n)), np.empty((size, self.n_bins)), np.zeros(size, tables.OUTCOME)]
        return tables.Batch(*inputs, *outputs)


def _as_rows(array: Floats) -> Floats:
    """In the one form for which the kernels are compiled."""
    rows = np.array(array, float, copy=None, order="C", ndmin=2)
    return rows if rows.flags.behaved else rows.copy()

"""Statistics and discrepancy variables that are plain vectorised functions, the user's own among them."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import xlogy

from ..arrays import Floats, Ints
from ..engine import FREE, Likelihood
from ..errors import InputError
from ..sampling import Scores
from .statistics import TestStatistic

Function = Callable[..., ArrayLike]


def chi_square(counts: Floats, expected: Floats) -> Floats:
    """Pearson's sum of squared residuals."""
    return np.asarray(((counts - expected) ** 2 / np.maximum(expected, 1e-100)).sum(axis=-1))


def deviance(counts: Floats, expected: Floats) -> Floats:
    """Minus twice the log-likelihood of the counts, counted from the saturated model."""
    return np.asarray(2 * (expected - counts + xlogy(counts, counts / np.maximum(expected, 1e-100))).sum(axis=-1))


DISCREPANCIES: Mapping[str, Function] = {"chi-square": chi_square, "deviance": deviance}


class FunctionScores(Scores):
    def __init__(self, statistic: "FunctionStatistic", data: Floats) -> None:
        self.statistic, self.data = statistic, data
        self.values = statistic.evaluate(data)
        self.errors, self.failed = 1e-12 * np.abs(self.values), np.zeros(len(data), bool)

    def gradient(self, rows: Ints) -> Floats:
        data = self.data[rows]
        steps, gradient = self.statistic.steps(data), np.zeros(data.shape)
        for column in np.flatnonzero(steps.any(axis=0)):
            above, below = data.copy(), data.copy()
            above[:, column] += steps[:, column]
            below[:, column] -= steps[:, column]
            if column < self.statistic.likelihood.n_bins:
                below[:, column] = np.maximum(below[:, column], 0)
            rise = self.statistic.evaluate(above) - self.statistic.evaluate(below)
            gradient[:, column] = rise / np.maximum(above[:, column] - below[:, column], 1e-100)
        return gradient


class FunctionStatistic(TestStatistic):
    """``function(counts)``, with a row of counts for each toy, times ``sign``.

    A function with an ``auxiliary`` keyword also gets each constraint's data, by the nuisance's name.
    """

    option, keyword = "statistic", "auxiliary"

    def __init__(self, function: Function, likelihood: Likelihood, sign: float = 1.0) -> None:
        self.function, self.likelihood, self.junk_sign = function, likelihood, sign
        try:
            self.wants_keyword = self.keyword in inspect.signature(function).parameters
        except ValueError:  # some compiled functions have no signature
            self.wants_keyword = False

    def __call__(self, data: Floats) -> Scores:
        return FunctionScores(self, data)

    def evaluate(self, data: Floats) -> Floats:
        bins = self.likelihood.n_bins
        return self.junk_sign * self.apply(
            [data[:, :bins]], data[:, bins:], np.flatnonzero(self.likelihood.constraints != FREE)
        )

    def steps(self, data: Floats) -> Floats:
        """The step in each datum over which a slope is taken. Whole events suit a function of whole counts."""
        likelihood, steps = self.likelihood, np.zeros(data.shape)
        steps[:, : likelihood.n_bins] = np.ceil(np.sqrt(data[:, : likelihood.n_bins] + 1) / 2)
        if self.wants_keyword and data.shape[1] == len(likelihood.observed):
            steps[:, likelihood.n_bins :] = 1e-3 * likelihood.scales * (likelihood.constraints != FREE)
        return steps

    def apply(self, arrays: list[Floats], table: Floats, columns: Ints) -> Floats:
        """Call the function on copies, which it may change, and check what it gives."""
        named: dict[str, Any] = {}
        if self.wants_keyword:
            named[self.keyword] = {self.likelihood.names[p]: table[:, p].copy() for p in columns}
        values = np.asarray(self.function(*(array.copy() for array in arrays), **named), float)
        if values.shape != (len(table),):
            raise InputError(
                f"{self.option}: the function must give one number for each row of counts, but for the shape "
                f"{arrays[0].shape} it gave the shape {values.shape}"
            )
        for row in np.flatnonzero(np.isnan(values)):
            counts = np.array2string(arrays[0][row], threshold=12, precision=4)
            raise InputError(f"{self.option}: the function gave NaN for the counts {counts}")
        return np.clip(values, -1e100, 1e100)


class Discrepancy(FunctionStatistic):
    """``function(counts, expected)`` of a toy, minus that of the observed ``counts`` at the same draw.

    It scores the toys of a ``PredictiveEnsemble`` made for it. A function with a ``parameters`` keyword also gets the
    draws, by name.
    """

    option, keyword = "discrepancy", "parameters"

    def __init__(self, function: Function, likelihood: Likelihood, counts: Floats) -> None:
        super().__init__(function, likelihood)
        self.counts = counts

    def evaluate(self, data: Floats) -> Floats:
        bins = self.likelihood.n_bins
        toys, expected, draws = np.hsplit(data, [bins, 2 * bins])
        replicated, observed = (
            self.at(counts, expected, draws) for counts in (toys, np.broadcast_to(self.counts, toys.shape))
        )
        return np.where(np.abs(replicated - observed) <= 1e-12 * np.abs(observed), 0, replicated - observed)

    def at(self, counts: Floats, expected: Floats, points: Floats) -> Floats:
        """The variable itself."""
        return self.apply([counts, expected], points, np.arange(points.shape[1]))

    def steps(self, data: Floats) -> Floats:
        steps, bins = np.zeros(data.shape), self.likelihood.n_bins
        steps[:, :bins], steps[:, bins : 2 * bins] = super().steps(data)[:, :bins], 1e-4 * data[:, bins : 2 * bins]
        return steps

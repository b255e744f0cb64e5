"""The conditional ensemble: toys that share the data's sufficient statistic, so that no nuisance is left in them.

Counts whose means keep fixed ratios, whatever the nuisances are, form a group. Given its total they are multinomial.
"""

import itertools
import math

import numpy as np
from scipy.special import gammaln, xlogy

from ..arrays import Bools, Floats, Ints
from ..engine import POISSON, Likelihood
from ..errors import InputError
from ..model.names import listing
from .distribution import Distribution
from .enumeration import MOST_OUTCOMES, sum_exactly
from .joint import JointEnsemble
from .statistic import Statistic

PROBES = 24
"""The ratios are compared at this many random values of the nuisances."""
SAME = 1e-9


class ConditionalEnsemble(JointEnsemble):
    """Toys at the signal strength of ``point``, given each group's total and all auxiliary data that are in no group.

    ``cells`` are the data that vary: first those that no nuisance affects, which stay Poisson, then the ``groups``.
    """

    def __init__(self, likelihood: Likelihood, point: Floats, data: Floats) -> None:
        expected = likelihood.expected_data(_probes(likelihood, point))
        constant, groups = _proportional(likelihood, expected)
        _require_information(likelihood, point, constant, groups)
        groups = [group for group in groups if len(group) > 1]
        self.cells = np.concatenate([constant, *groups])
        super().__init__(likelihood, point, data, len(self.cells))
        ends = np.cumsum([len(constant), *map(len, groups)]).tolist()
        self.known, self.groups = slice(len(constant)), [slice(*pair) for pair in itertools.pairwise(ends)]
        self.totals = [_whole_total(likelihood, data, group) for group in groups]
        self.shape = expected[:, self.cells].mean(axis=0)
        self.means = data.copy()
        self.means[self.cells] = self.centre()[0]

    def mean(self, tilts: Floats) -> Floats:
        means = self.shape * np.exp(tilts)
        for group, total in zip(self.groups, self.totals, strict=True):
            means[:, group] *= total / means[:, group].sum(axis=1, keepdims=True)
        return means

    def select(self, data: Floats) -> Floats:
        return data[:, self.cells]

    def draw_tilted(self, rng: np.random.Generator, tilts: Floats, picks: Ints) -> tuple[Floats, Floats, Floats]:
        means, numbers = self.shape * np.exp(tilts), np.empty((len(picks), self.width))
        numbers[:, self.known] = rng.poisson(means[picks, self.known])
        cumulants = (means - self.shape)[:, self.known].sum(axis=1)
        for group, total in zip(self.groups, self.totals, strict=True):
            sums = means[:, group].sum(axis=1)
            numbers[:, group] = rng.multinomial(total, (means[:, group] / sums[:, None])[picks])
            cumulants += total * np.log(sums / self.shape[group].sum())
        return self._data(numbers), numbers, cumulants

    def exact(self, statistic: Statistic, threshold: float) -> Distribution | None:
        """The statistic's distribution as a sum over all outcomes, if they are few."""
        widths = [group.stop - group.start for group in self.groups]
        number = math.prod(math.comb(total + k - 1, k - 1) for total, k in zip(self.totals, widths, strict=True))
        if self.known.stop or number > MOST_OUTCOMES or number * len(self.data) > 30 * MOST_OUTCOMES:
            return None
        splits = [_splits(total, width) for total, width in zip(self.totals, widths, strict=True)]
        rows = np.unravel_index(np.arange(number), [len(split) for split in splits])
        data = self._data(np.hstack([split[row] for split, row in zip(splits, rows, strict=True)]))
        varying = np.isin(np.arange(len(self.data)), self.cells)
        (joint,) = sum_exactly([self], statistic, data, varying, threshold)
        # A multinomial is a product of Poisson terms, divided by the Poisson probability of their total.
        totals = np.array(self.totals, float)
        given, tally = np.sum(xlogy(totals, totals) - totals - gammaln(totals + 1)), joint.tally
        tally = tally._replace(log_weight=tally.log_weight - given, log_failed=tally.log_failed - given)
        return Distribution(joint.grid, tally, exact=True)

    def _data(self, numbers: Floats) -> Floats:
        data = np.tile(self.data, (len(numbers), 1))
        data[:, self.cells] = numbers
        return data


def _probes(likelihood: Likelihood, point: Floats) -> Floats:
    """Points with the signal strength of ``point``, and with the nuisances scattered near and far."""
    noise = np.random.default_rng(0).standard_normal((PROBES, len(point))) * np.linspace(0.1, 2, PROBES)[:, None]
    probes = np.clip(likelihood.nominal + noise * likelihood.scales, likelihood.lower, likelihood.upper)
    probes = np.where(likelihood.floating, np.where(probes == 0, 1e-3 * likelihood.scales, probes), point)
    return probes if likelihood.poi is None else likelihood.at_strength(probes, point[likelihood.poi])


def _proportional(likelihood: Likelihood, expected: Floats) -> tuple[Ints, list[Ints]]:
    """The counts, in bins or auxiliary, whose means never change; and the others, in groups that change together."""
    cells = np.flatnonzero(np.append(np.ones(likelihood.n_bins, bool), likelihood.constraints == POISSON))
    expected = expected[:, cells]
    varies: Bools = np.ptp(expected, axis=0) > SAME * expected.max(axis=0)
    patterns = expected[:, varies] / expected[:, varies].sum(axis=0)
    order = np.argsort(np.random.default_rng(0).random(len(patterns)) @ patterns)
    breaks = np.flatnonzero(np.abs(np.diff(patterns[:, order])).max(axis=0, initial=0) > SAME) + 1
    return cells[~varies], [np.sort(group) for group in np.split(cells[varies][order], breaks) if len(group)]


def _require_information(likelihood: Likelihood, point: Floats, constant: Ints, groups: list[Ints]) -> None:
    """Refuse a model in which conditioning would freeze a bin with signal, or leave nothing to test."""
    without, signal = likelihood.expected_data(likelihood.at_strength(np.tile(likelihood.nominal, (2, 1)), [0, 1]))
    signal -= without
    mu = 0 if likelihood.poi is None else point[likelihood.poi]
    start = f"{likelihood.model.source}: conditioning needs a sufficient statistic for the nuisances"
    start += f" at a signal strength of {mu:g}" * bool(mu)
    for b in (group[0] for group in groups if len(group) == 1 and signal[group[0]]):
        slopes = likelihood.slopes(likelihood.at_strength(likelihood.nominal, mu))
        acting = [
            *np.flatnonzero(slopes.of_globals[:, b]),
            *np.flatnonzero(likelihood.local_bins == b) + likelihood.layout.first_local,
        ]
        names = [likelihood.names[p] for p in acting if likelihood.floating[p] and p != likelihood.poi]
        raise InputError(
            f"{start}: the total of counts whose means keep fixed ratios, such as a signal region and its sideband. "
            f"But {likelihood.bin_name(b)} depends on {listing(names, 3) or 'the nuisances'} as no other count does"
        )
    tells = [np.ptp(signal[group] / np.maximum(without[group], 1e-100)) > 0 for group in groups]
    if not (
        any(tells)
        or signal[constant].any()
        or (likelihood.poi is None and len(constant) + sum(map(len, groups)) > len(groups))
    ):
        raise InputError(f"{start}, and given the one that this model has, a signal would change nothing")


def _whole_total(likelihood: Likelihood, data: Floats, group: Ints) -> int:
    for cell in group[np.abs(data[group] - np.round(data[group])) > 1e-6]:
        bins = likelihood.n_bins
        where = likelihood.bin_name(cell) if cell < bins else f"the constraint of {likelihood.names[cell - bins]}"
        raise InputError(f"{likelihood.model.source}: conditioning needs whole counts, but {where} has {data[cell]:g}")
    return round(data[group].sum())


def _splits(total: int, parts: int) -> Floats:
    """Every way to share out a total."""
    bars = np.array(list(itertools.combinations(range(total + parts - 1), parts - 1)), float)
    return np.diff(bars, axis=1, prepend=-1, append=total + parts - 1) - 1

"""The family of signals in a spectrum."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...arrays import Floats
from ...engine import TIGHT, Likelihood
from ...errors import InputError, UntrustedResultError
from ...io.spectrum import Spectrum
from ...model import Parameter, Sample, Scale
from ..analysis import Analysis
from .family import Family, Member, Observed, Pair, one_sided
from .linear import Metric
from .signals import SignalGrid, find_shape, parse_width, shape_grid, window_grid

AUDITED, STARTS = 5, 16
"""The fits of so many of the best locations are repeated from further starts."""


def signal_grid(
    spectrum: Spectrum, analysis: Analysis, metric: Metric, signal: Any, width: Any, span: Any, locations: Any
) -> SignalGrid:
    """The signals to try. They have no events in bins that the background leaves empty."""
    edges = spectrum.edges
    low, high = (edges[0], edges[-1]) if span is None else span
    slack = 1e-6 * (edges[-1] - edges[0])
    if not edges[0] - slack <= low <= high <= edges[-1] + slack:
        raise InputError(
            f"{spectrum.source}: the range {low:g} to {high:g} does not rise within the spectrum, "
            f"{edges[0]:g} to {edges[-1]:g}"
        )
    span = max(low, edges[0]), min(high, edges[-1])
    if isinstance(signal, str) and signal == "window":
        if locations is not None:
            raise InputError("locations: windows are whole bins, so choose them by their range and width")
        yields = np.maximum(analysis.observed.at(0).yields, 0)
        return window_grid(None if width is None else parse_width(width, edges), edges, span, yields)
    shapes, own_width = find_shape(spectrum, signal)
    used = np.any([sample.yields for sample in analysis.model.channels[0].samples], axis=0)
    widths = parse_width(own_width or "1 bin" if width is None else width, edges)
    return shape_grid(lambda x, w: shapes(x, w) * used, widths, edges, span, locations, metric)


class SpectrumFamily(Family):
    """Each signal is one more sample in the background's model. Strengths are numbers of events in the spectrum."""

    def __init__(self, analysis: Analysis, metric: Metric, signals: Floats, side: int) -> None:
        super().__init__(analysis, metric, signals, side)
        self.ensemble = analysis.ensemble("plug-in", 0)
        self._likelihoods: dict[int, Likelihood] = {}

    def likelihood(self, k: int) -> Likelihood:
        if k not in self._likelihoods:
            model, signal = self.analysis.model, Sample("signal", self.directions.signals[k], (Scale("mu"),))
            channel = replace(model.channels[0], samples=(*model.channels[0].samples, signal))
            self._likelihoods[k] = Likelihood(
                replace(model, channels=(channel,), parameters=(Parameter("mu"), *model.parameters), poi="mu")
            )
        return self._likelihoods[k]

    def observe(self) -> Observed:
        analysis, found = self.analysis, np.zeros((3, len(self)))
        yields = analysis.observed.at(0).yields
        scores = one_sided(self.directions.signals @ (analysis.counts / np.maximum(yields, 1e-100) - 1), self.side)

        def record(k: int, starts: int) -> None:
            pair = self._fit(k, starts)
            events = pair.free.points[0, self.likelihood(k).poi] * self.directions.signals[k].sum()
            found[:, k] = pair.q[0], pair.errors[0], events

        # Where the likelihood falls toward a signal, the best fit has none; but on a wall its slope says nothing.
        for k in np.flatnonzero((scores > -0.05) | (yields.min() < 1e-6)).tolist():
            record(k, 0)
        for k in np.argsort(-found[0])[:AUDITED].tolist():
            record(k, STARTS)
        return Observed(*found)

    def best_yields(self, k: int) -> Floats:
        return self._fit(k, STARTS).free.yields[0]

    def _fit(self, k: int, starts: int) -> Pair:
        member, data = Member(self.likelihood(k), self.ensemble, self.side, False), self.analysis.data[None]
        pair = member.fit(data, self.analysis.observed.at(0).best, TIGHT)
        if starts or pair.failed[0]:
            member.audit(data, pair, STARTS, np.random.default_rng(0))
            again = member.fitter.fit(member.translation.data(data), pair.free.points, member.free_bounds, TIGHT)
            pair.free.improve(np.arange(1), again)
        if pair.failed[0]:
            raise UntrustedResultError(f"{self.analysis.model.source}: no fit converged with signal {k} of the search")
        return pair


class FixedWindows(SpectrumFamily):
    """Windows on a background without parameters: each is a counting experiment, and needs no fit."""

    def __init__(self, analysis: Analysis, metric: Metric, signals: Floats, side: int) -> None:
        super().__init__(analysis, metric, signals, side)
        self.windows, self.expected = (signals != 0).T.astype(float, order="C"), signals.sum(axis=1)
        self.closed_form = partial(_window_curves, self.windows, self.expected, side)

    def observe(self) -> Observed:
        assert self.closed_form
        q, excess = self.closed_form(self.analysis.data[None])[0], self.analysis.counts @ self.windows - self.expected
        return Observed(q, (q > 0) * (1e-9 + 1e-14 * self.expected), (q > 0) * excess)


def _window_curves(windows: Floats, expected: Floats, side: int, data: Floats) -> Floats:
    counts = data[:, : len(windows)] @ windows
    (np.minimum if side < 0 else np.maximum)(counts, expected if side else 0, out=counts)
    q = counts / expected
    np.log(q if side > 0 else np.maximum(q, 1e-300, out=q), out=q)
    q -= 1
    q *= counts
    q += expected
    return np.add(q, q, out=q)

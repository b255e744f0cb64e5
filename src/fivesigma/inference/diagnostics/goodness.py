"""Does the model describe the data?"""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Unpack

import numpy as np
from scipy.special import xlogy

from ...arrays import Floats, Ints
from ...engine import FREE, POISSON, TIGHT, Fits, Fitter, restart
from ...errors import InputError
from ...model import Model
from ...result import Summary, Table
from ...sampling import Scores, Statistic
from ...sampling.batch import batchable
from .. import notes
from ..analysis import Analysis, DataOptions, choice
from ..fit import best_fit_analysis
from ..options import subset
from ..statistics import Observation
from .refits import first_rows
from .samples import channel_bins
from .tails import POOR, CheckOptions, FitCheck, calibrated, sampler_for


class DistanceScores(Scores):
    """Scores from one free fit to each data set."""

    def __init__(self, distance: "Distance", data: Floats, fits: Fits) -> None:
        self.distance, self.data, self.fits = distance, data, fits
        self._update()

    def polish(self, rows: Ints) -> None:
        if len(rows):
            fitter, bounds = self.distance.fitter, self.distance.bounds
            self.fits.improve(rows, fitter.fit(self.data[rows], self.fits.points[rows], bounds, TIGHT, wells=False))
            self._update()

    def audit(self, rows: Ints, starts: int, rng: np.random.Generator) -> None:
        if starts and len(rows):
            restart(self.distance.fitter, self.data, self.fits, rows, self.distance.bounds, starts, rng)
            self._update()

    def gradient(self, rows: Ints) -> Floats:
        return self.distance.gradient(self.data[rows], self.fits.take(rows))

    def _update(self) -> None:
        self.failed = ~self.fits.converged
        values, errors = self.distance.measure(self.data, self.fits)
        self.values, self.errors = np.nan_to_num(values, nan=1e100, posinf=1e100), np.where(self.failed, 0, errors)


class Distance(Statistic):
    """How far data lie from their own best fit."""

    fitted = True

    def __init__(self, analysis: Analysis) -> None:
        self.fitter = Fitter(analysis.likelihood, analysis.observed.free().point)
        self.bounds = analysis.likelihood.bounds(uncapped=analysis.uncapped)
        self.channels = channel_bins(analysis.model)

    def __call__(self, data: Floats) -> DistanceScores:
        return DistanceScores(self, data, self.fitter.fit_toys(data, self.bounds))

    @abstractmethod
    def measure(self, data: Floats, fits: Fits) -> tuple[Floats, Floats]:
        """The values, and how far the fits' accuracy leaves them in doubt."""

    @abstractmethod
    def gradient(self, data: Floats, fits: Fits) -> Floats:
        """Roughly the derivative of the straightened value with respect to each datum."""

    @abstractmethod
    def share(self, counts: Floats, expected: Floats) -> Floats:
        """What one channel adds to the value."""


class Saturated(Distance):
    """The deviance: -2 ln of the best fit's likelihood over that of a model that matches every datum."""

    def measure(self, data: Floats, fits: Fits) -> tuple[Floats, Floats]:
        return fits.deviance, np.minimum(4 * fits.accuracy, 4e-3) + 8 * TIGHT + 2e-13 * np.abs(fits.deviance)

    def straighten(self, values: Floats) -> Floats:
        return np.sqrt(np.maximum(values, 0))

    def gradient(self, data: Floats, fits: Fits) -> Floats:
        likelihood = self.fitter.likelihood
        expected = likelihood.expected_data(fits.points)
        counted = np.concatenate([np.ones(likelihood.n_bins, bool), likelihood.constraints == POISSON])
        precision = np.concatenate([np.zeros(likelihood.n_bins), likelihood.widths[0] ** -2])
        ratios = (np.abs(data) + 0.2) / (np.abs(expected) + 0.2)  # finite for empty bins
        slopes = np.where(counted, np.log(ratios), (data - expected) * precision)
        return slopes / (self.straighten(fits.deviance)[:, None] + 1e-100)

    def share(self, counts: Floats, expected: Floats) -> Floats:
        expected = np.maximum(expected, 1e-100)
        return 2 * np.sum(expected - counts + xlogy(counts, counts / expected), axis=-1)


class KolmogorovSmirnov(Distance):
    """The sum over channels of the largest gap between the two normalised cumulative counts, times sqrt(events)."""

    def measure(self, data: Floats, fits: Fits) -> tuple[Floats, Floats]:
        values = np.sum([self.share(data[:, bins], fits.yields[:, bins]) for bins in self.channels], axis=0)
        # A fit that is short by this much in deviance is off by its root in units of any yield's Poisson error.
        return values, np.sqrt(len(self.channels) * np.minimum(fits.accuracy, 1e-3)) + 1e-9

    def gradient(self, data: Floats, fits: Fits) -> Floats:
        slopes = np.zeros(data.shape)
        for bins in self.channels:
            gaps, events = self._gaps(data[:, bins], fits.yields[:, bins])
            place = np.abs(gaps).argmax(axis=1)[:, None]
            before = np.arange(gaps.shape[1]) <= place
            share = (before * data[:, bins]).sum(axis=1, keepdims=True) / events
            slopes[:, bins] = np.sign(np.take_along_axis(gaps, place, 1)) * (before - share) / np.sqrt(events)
        return slopes

    def share(self, counts: Floats, expected: Floats) -> Floats:
        return np.abs(self._gaps(counts, expected)[0]).max(axis=-1) * np.sqrt(counts.sum(axis=-1))

    @staticmethod
    def _gaps(counts: Floats, expected: Floats) -> tuple[Floats, Floats]:
        seen, fitted = np.cumsum(counts, axis=-1), np.cumsum(np.maximum(expected, 1e-100), axis=-1)
        events = np.where(seen[..., -1:] > 0, seen[..., -1:], 1)
        return seen / events - fitted / fitted[..., -1:], events


DISTANCES = {"saturated": Saturated, "ks": KolmogorovSmirnov}


@dataclass(frozen=True, kw_only=True)
class GoodnessOfFit(FitCheck):
    """How well the best fit describes the data. ``channels`` holds what each one's bins add to the statistic."""

    channels: Mapping[str, float]

    def summary(self) -> Summary:
        shares = sorted(self.channels.items(), key=lambda item: -item[1])
        table = Table(first_rows([(name, f"{share:.3f}") for name, share in shares], 12), ("channel", "contribution"))
        return Summary(f"Goodness of fit: {self.p_text()}", [self.facts(), table])


@batchable
def gof(
    model: Model, *, statistic: str = "saturated", method: str = "toys", **options: Unpack[CheckOptions]
) -> GoodnessOfFit:
    """Test the best fit by its deviance (``saturated``) or by Kolmogorov-Smirnov distances (``ks``).

    Toys are drawn at the best fit, and each is fitted again. To test the background alone, fix the strength at 0.
    """
    kind, sampler = DISTANCES[choice("statistic", statistic, DISTANCES)], sampler_for(method, options)
    if statistic == "ks" and all(len(channel.observed) == 1 for channel in model.channels):
        raise InputError(f"statistic: ks compares shapes, but each channel of {model.source} has one bin")
    analysis = best_fit_analysis(model, **subset(options, DataOptions))
    likelihood, best, distance = analysis.likelihood, analysis.observed.free(), kind(analysis)
    scores = DistanceScores(distance, analysis.data[None], best.best)
    observed = Observation(float(scores.values[0]), float(scores.errors[0]), np.zeros(0))
    free = np.count_nonzero(likelihood.floating & (likelihood.constraints == FREE))
    filled = np.count_nonzero((best.yields > 0) | (likelihood.yields(likelihood.nominal) > 0))
    freedom = max(int(filled - free), 0) if statistic == "saturated" else None
    tested = None if freedom is None else np.zeros(len(best.point), bool)
    fields, about_toys = calibrated(analysis, distance, observed, best.point, tested, freedom, method, sampler)
    remarks = [*analysis.notes, *notes.about_fits(analysis, None), *about_toys]
    if freedom == 0:
        remarks.append("The free parameters are as many as the bins, so this test has little or nothing to check.")
    if fields["p"] < POOR:
        remarks.append(
            f"The model fits the data poorly (p is {fields['p']:.2g}), so answers that rest on it are in doubt."
        )
    shares = [float(distance.share(analysis.counts[bins], best.yields[bins])) for bins in distance.channels]
    return GoodnessOfFit(
        **fields,
        channels={channel.name: max(share, 0) for channel, share in zip(model.channels, shares, strict=True)},
        statistic=statistic,
        notes=tuple(remarks),
    )

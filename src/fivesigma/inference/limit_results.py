"""The results of limits and intervals, whether frequentist or Bayesian."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from ..result import Result, Summary, Table, rounded
from .asymptotics import BANDS

BAND_NAMES = tuple(f"{k:+d} sigma" if k else "median" for k in BANDS)
CRITERIA = {"cls": "CLs", "clsb": "CLs+b"}


@dataclass(frozen=True)
class Curve:
    """A function of the signal strength, at rising ``mu``: a p value, CLs or a posterior density.

    ``expected`` has a row for each band, if there are bands. ``observed_error`` is empty if there is no error.
    """

    mu: tuple[float, ...]
    observed: tuple[float, ...]
    observed_error: tuple[float, ...] = ()
    expected: tuple[tuple[float, ...], ...] = ()


@dataclass(frozen=True)
class Limits:
    """What one way of calculating gave. A limit that does not exist is infinite; a cross-check has no ``expected``."""

    observed: float
    expected: tuple[float, ...] = ()
    observed_error: float = 0.0
    expected_error: tuple[float, ...] = ()
    toys: int = 0
    failed_toys: int = 0

    def cells(self) -> list[str]:
        """The observed limit and the expected ones, in words."""
        errors = self.expected_error or (0.0,) * len(self.expected)
        expected = [stated(*pair) for pair in zip(self.expected, errors, strict=True)]
        return [stated(self.observed, self.observed_error), *(expected or [""] * len(BANDS))]


def stated(value: float, error: float = 0.0) -> str:
    """A number with its error, or a word if it does not exist."""
    return rounded(value, error) if math.isfinite(value) else "none"


def percent(cl: float) -> str:
    """A level as a percentage."""
    return f"{100 * cl:.10g}%"


@dataclass(frozen=True, kw_only=True)
class Limit(Result):
    """An upper limit on the signal strength. One that does not exist is infinite, and ``null`` in JSON.

    ``expected`` is the limit at -2 to +2 sigma of the background-only outcomes. ``criterion`` is ``cls`` or ``clsb``,
    and ``curve`` holds its values; a Bayesian limit has a ``prior`` and a ``posterior`` instead, and its
    ``convergence`` diagnostics. ``ensembles`` holds what each ensemble gave. ``toys`` is 0 for an exact sum.
    """

    observed: float
    observed_error: float
    expected: tuple[float, ...]
    expected_error: tuple[float, ...]
    cl: float
    poi: str = "mu"
    criterion: str | None = None
    prior: str | None = None
    toys: int = 0
    failed_toys: int = 0
    asymptotic: Limits | None = None
    ensembles: Mapping[str, Limits] = field(default_factory=dict)
    convergence: Mapping[str, float] = field(default_factory=dict)
    curve: Curve | None = field(default=None, repr=False)
    posterior: Curve | None = field(default=None, repr=False)

    def summary(self) -> Summary:
        kind = f"CL ({CRITERIA[self.criterion]})" if self.criterion else "credibility"
        headline = (
            f"Upper limit: {self.poi} < {stated(self.observed, self.observed_error)} at {percent(self.cl)} {kind}"
        )
        if not math.isfinite(self.observed):
            headline = f"There is no upper limit on {self.poi} at {percent(self.cl)} {kind}"
        elif self.observed == 0:
            headline = f"Every {self.poi} above 0 is excluded at {percent(self.cl)} {kind}"
        own = Limits(self.observed, self.expected, self.observed_error, self.expected_error)
        ways = dict(self.ensembles) or {self.method: own}
        if self.asymptotic:
            ways["asymptotic"] = self.asymptotic
        columns = [one.cells() for one in ways.values()]
        names = ["observed", *(f"expected, {band}" for band in BAND_NAMES)]
        rows = [row for row in zip(names, *columns, strict=True) if any(row[1:])]
        if self.ensembles:
            rows.append(("toys", *(_toys(name, one.toys) for name, one in ways.items())))
        return Summary(headline, [Table(rows, ["", *ways]), *_bayesian_facts(self.prior, self.convergence)])


@dataclass(frozen=True, kw_only=True)
class Interval(Result):
    """An interval for the signal strength. An end that does not exist is infinite, and ``null`` in JSON.

    ``mu`` is the best fit, or the posterior's mode. ``curve`` holds the p value of each signal strength; a Bayesian
    interval has a ``prior`` and a ``posterior`` instead. ``asymptotic`` is the profile-likelihood interval.
    """

    interval: tuple[float, float]
    interval_error: tuple[float, float]
    mu: float
    cl: float
    poi: str = "mu"
    prior: str | None = None
    toys: int = 0
    failed_toys: int = 0
    asymptotic: tuple[float, float] | None = None
    convergence: Mapping[str, float] = field(default_factory=dict)
    curve: Curve | None = field(default=None, repr=False)
    posterior: Curve | None = field(default=None, repr=False)

    def summary(self) -> Summary:
        name = {"toys": "Feldman-Cousins", "asymptotic": "Profile-likelihood"}.get(self.method, "Bayesian")
        ends = [
            rounded(*end) if math.isfinite(end[0]) else "no end"
            for end in zip(self.interval, self.interval_error, strict=True)
        ]
        level = f"{percent(self.cl)} {'credibility' if name == 'Bayesian' else 'CL'}"
        rows = [("most probable value" if name == "Bayesian" else "best fit", f"{self.mu:.4g}")]
        if self.method == "toys":
            rows.append(("toys", _toys(self.method, self.toys)))
        if self.asymptotic and self.method != "asymptotic":
            rows.append(("profile likelihood", " to ".join(map(stated, self.asymptotic))))
        headline = f"{name} interval: {self.poi} from {ends[0]} to {ends[1]} at {level}"
        return Summary(headline, [Table(rows), *_bayesian_facts(self.prior, self.convergence)])


def _toys(way: str, toys: int) -> str:
    return "" if way == "asymptotic" else f"{toys:,}" if toys else "none: exact sum"


def _bayesian_facts(prior: str | None, convergence: Mapping[str, float]) -> list[Table]:
    rows = [("prior", prior)] if prior else []
    rows += [(name.replace("_", " "), f"{value:.6g}") for name, value in convergence.items()]
    return [Table(rows)] if rows else []

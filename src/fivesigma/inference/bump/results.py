"""What a bump hunt and a study of false exclusions return."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ...arrays import Floats
from ...result import Result, Summary, Table, rounded
from ..pvalue import PValue, effort

TITLES = {"sup": "SupLR", "ave": "AveLR", "exp": "ExpLR"}
POOR_FIT = 1e-3
"""A background whose goodness of fit stays below this, even with the best signal, makes the answer meaningless."""


@dataclass(frozen=True)
class Curve:
    """The local evidence at every signal that was tried.

    A spectrum has ``locations`` and ``widths``; a scan of widths holds one run of rising locations for each value of
    ``rows``. A family has ``names``, and ``values`` for each of ``labels``; its ``locations`` are the first value if
    that is the only one and a number, else 0, 1, 2 and so on. ``q`` is -2 ln(likelihood ratio), ``p`` and ``z`` are its
    asymptotic local p value and significance, and ``signal`` is the fitted number of events, or the signal strength.
    """

    locations: Floats
    q: Floats
    p: Floats
    z: Floats
    signal: Floats
    weights: Floats
    widths: Floats | None = None
    rows: tuple[int, ...] | None = None
    names: tuple[str, ...] | None = None
    labels: tuple[str, ...] = ()
    values: tuple[tuple[float | str, ...], ...] = ()

    def location(self, k: int) -> float | str:
        """Where signal ``k`` is: a number if one says so, or else its name."""
        return self.names[k] if self.names and self.values[k] != (self.locations[k],) else float(self.locations[k])


@dataclass(frozen=True)
class BackgroundFit:
    """The data with the fit of the background alone, and the fit ``with_signal`` at the best location.

    ``p`` is the goodness of fit, from the ``deviance`` of toys. ``p_with_signal`` is the same for the deviance that
    the best signal leaves, so it stays high when a signal is all that the background lacks. A family has no ``edges``.
    """

    name: str
    parameters: int
    log_likelihood: float
    deviance: float
    degrees_of_freedom: int
    p: PValue
    p_with_signal: PValue
    edges: Floats | None
    counts: Floats
    yields: Floats
    with_signal: Floats


@dataclass(frozen=True, kw_only=True)
class Bump(Result):
    """The most significant signal among many, and how surprising it is that there should be one anywhere.

    ``location`` is a place in the spectrum, a mass, or a point's name; ``best`` is its index in ``curve``. ``local`` is
    asymptotic; toys also give ``local_by_toys``, which then enters the ``trials_factor``. ``global_`` (``global`` in
    JSON) holds a p value for each of ``sup``, ``ave`` and ``exp``. Their values are in ``observed``, with ``exp`` as a
    logarithm. ``ensembles`` holds what each ensemble that was run gave.
    """

    location: float | str
    width: float | None
    signal: float
    q: float
    local: PValue
    local_by_toys: PValue | None
    global_: Mapping[str, PValue] = field(metadata={"key": "global"})
    trials_factor: float | None
    trials_factor_error: float | None
    observed: Mapping[str, float]
    sides: str
    toys: int
    failed_toys: int
    ensembles: Mapping[str, Mapping[str, PValue]]
    background: BackgroundFit
    best: int
    curve: Curve = field(repr=False)

    def summary(self) -> Summary:
        name, found = next(iter(self.global_.items()))
        place = self.location if isinstance(self.location, str) else f"{self.location:.5g}"
        kind = "deficit" if self.signal < 0 or self.sides == "troughs" else "excess"
        headline = f"Largest {kind} at {place}: local {self.local.cells()[0]}, global {found.cells()[0]}"
        headline = headline if self.q else f"No {kind} anywhere"
        if self.background.p_with_signal.p < POOR_FIT:
            headline = f"THE BACKGROUND DOES NOT DESCRIBE THE DATA. {headline}"
        rows = [("local", *self.local.cells(), "asymptotic")]
        if self.local_by_toys:
            rows.append(("local, by toys", *self.local_by_toys.cells(), effort(self.local_by_toys.distribution)))
        rows += [(f"global, {TITLES[s]}", *one.cells(), effort(one.distribution)) for s, one in self.global_.items()]
        return Summary(headline, [Table(rows), Table(self._facts(name)), self._fit_table()])

    def _facts(self, statistic: str) -> list[tuple[str, str]]:
        facts = [("signals tried", f"{len(self.curve.q)} ({self.sides})")]
        facts += [] if self.width is None else [("width", f"{self.width:.4g}")]
        facts.append(("fitted signal strength" if self.curve.names else "fitted events", f"{self.signal:.4g}"))
        if self.trials_factor is not None:
            bound = "< " * self.global_[statistic].is_bound
            facts.append(("trials factor", bound + rounded(self.trials_factor, self.trials_factor_error or 0, 3)))
        return facts

    def _fit_table(self) -> Table:
        fit = self.background
        rows = [
            ("ln L", f"{fit.log_likelihood:.2f}"),
            ("deviance", f"{fit.deviance:.1f} for {fit.degrees_of_freedom} degrees of freedom"),
            ("goodness of fit", f"{fit.p.cells()[1]}; with the best signal, {fit.p_with_signal.cells()[1]}"),
        ]
        return Table(rows, title=f"Background: {fit.name}")


@dataclass(frozen=True)
class ExclusionChances:
    """The chance that at least one point is excluded if ``hypothesis`` is true, by CLs and by CLs+b."""

    hypothesis: str
    cls: float
    cls_error: float
    clsb: float
    clsb_error: float


@dataclass(frozen=True, kw_only=True)
class FalseExclusions(Result):
    """The look-elsewhere effect for exclusions: ``chances`` under the background and under each signal of ``names``."""

    cl: float
    names: tuple[str, ...]
    chances: tuple[ExclusionChances, ...]
    toys: int
    failed_toys: int

    def summary(self) -> Summary:
        rows = [(c.hypothesis, rounded(c.cls, c.cls_error), rounded(c.clsb, c.clsb_error)) for c in self.chances]
        headline = f"The chance that at least one of {len(self.names)} signals is excluded at {100 * self.cl:g}% CL"
        return Summary(headline, [Table(rows, ("if the truth is", "by CLs", "by CLs+b"))])

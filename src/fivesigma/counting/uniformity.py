"""The result of a coverage study, whether summed exactly or estimated from toys."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from ..arrays import Floats
from ..result import Result, Summary, Table, rounded

DEFAULT_ALPHA = tuple(special.ndtr(-np.arange(1.0, 6.0)).tolist())
"""The one-sided thresholds from one to five sigma."""


@dataclass(frozen=True, kw_only=True)
class MethodCoverage:
    """How often one method gives p <= alpha, at each threshold. Errors are None where the rates are exact."""

    rate: Floats
    relative_error: Floats
    """(alpha - rate) / alpha: positive if the method is conservative, negative if it undercovers."""
    rate_error: Floats | None = None
    power: Floats | None = None
    """The rate when the signal is present."""
    power_error: Floats | None = None

    @classmethod
    def from_rates(cls, alpha: Floats, rate: Floats, **others: Floats | None) -> "MethodCoverage":
        """The coverage with these rejection rates; ``others`` are the optional fields."""
        return cls(rate=rate, relative_error=(alpha - rate) / alpha, **others)


@dataclass(frozen=True, kw_only=True)
class CoverageResult(Result):
    """Rejection rates against the threshold alpha, by method."""

    alpha: Floats
    methods: Mapping[str, MethodCoverage]
    subject: str
    """What was studied, in a few words, such as "background 5.7 +- 0.47"."""
    truth: Mapping[str, float] = field(default_factory=dict)
    """The numbers that define the ensemble."""
    signal: float | None = None
    """The signal that ``power`` refers to."""
    toys: int | None = None

    def summary(self) -> Summary:
        exact = np.zeros(self.alpha.size)
        rates, relative, power = {}, {}, {}
        for name, found in self.methods.items():
            error = exact if found.rate_error is None else found.rate_error
            rates[name] = list(map(rounded, found.rate, error))
            relative[name] = [
                rounded(value, spread) if spread else f"{value:+.3f}" if abs(value) < 1e3 else f"{value:+.3g}"
                for value, spread in zip(found.relative_error, error / self.alpha, strict=True)
            ]
            if found.power is not None:
                power[name] = list(map(rounded, found.power, exact if found.power_error is None else found.power_error))
        tables = [
            self._table("Rejection rate with no signal, P(p <= alpha)", rates),
            self._table("Relative coverage error, (alpha - rate) / alpha: negative means undercoverage", relative),
        ]
        if power:
            tables.append(self._table(f"Power: rejection rate with a signal of {self.signal:g}", power))
        return Summary(f"Coverage for {self.subject}, in the {self.ensemble} ensemble", tables)

    def _table(self, title: str, cells: Mapping[str, list[str]]) -> Table:
        """Methods down the page, unless there are too many thresholds to fit across it."""
        lines = [
            ["alpha", *(f"{alpha:.4g}" for alpha in self.alpha)],
            ["z", *(f"{0.0 - special.ndtri(alpha):.2f}" for alpha in self.alpha)],
            *([name, *row] for name, row in cells.items()),
        ]
        if self.alpha.size > max(len(cells), 6):
            lines = [list(line) for line in zip(*lines, strict=True)]
        return Table(lines[1:], lines[0], title)

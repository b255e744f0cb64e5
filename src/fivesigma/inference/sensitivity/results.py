"""The result of ``sensitivity``."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from ...result import Result, Summary, Table, rounded
from ..limit_results import BAND_NAMES

SIGMAS = (2, 3, 5)
GOALS = {"exclusion": "exclusion at 95% CL", "3": "evidence, 3 sigma", "5": "discovery, 5 sigma"}
RULES = {"fixed": "systematics keep their relative size", "shrink": "systematics shrink with its square root"}


@dataclass(frozen=True, kw_only=True)
class Sensitivity(Result):
    """What to expect if a signal of strength ``mu`` is real.

    ``expected_z`` is the median significance, and ``expected_z_band`` has it at -2 to +2 sigma of the outcomes.
    ``discovery_probability`` is the chance of at least 2, 3 and 5 sigma. ``luminosity`` is the factor on the data at
    which the median outcome without a signal excludes it, and that with it gives 3 and 5 sigma; it is infinite, and
    ``null`` in JSON, if no amount of data does. ``systematics`` names the rule by which they scale, and
    ``growth`` pairs factors with the median significance that the asymptotic formula gives for them.
    """

    expected_z: float
    expected_z_error: float
    expected_z_band: tuple[float, ...]
    expected_z_band_error: tuple[float, ...]
    discovery_probability: Mapping[str, float]
    discovery_probability_error: Mapping[str, float]
    luminosity: Mapping[str, float]
    luminosity_error: Mapping[str, float]
    systematics: str
    mu: float
    asymptotic_z: float
    s_over_sqrt_b: float
    s_over_sqrt_s_plus_b: float
    toys: int
    failed_toys: int
    growth: tuple[tuple[float, float], ...] = field(default=(), repr=False)

    def summary(self) -> Summary:
        band = list(map(rounded, self.expected_z_band, self.expected_z_band_error))
        chances = [rounded(p, self.discovery_probability_error[k], 3) for k, p in self.discovery_probability.items()]
        factors = [
            (GOALS[goal], rounded(factor, self.luminosity_error[goal]) if math.isfinite(factor) else "out of reach")
            for goal, factor in self.luminosity.items()
        ]
        thumbs = [
            ("asymptotic formula", f"{self.asymptotic_z:.3g}"),
            ("s/sqrt(b)", f"{self.s_over_sqrt_b:.3g}"),
            ("s/sqrt(s+b)", f"{self.s_over_sqrt_s_plus_b:.3g}"),
        ]
        tables = [
            Table([band], BAND_NAMES, "Expected significance"),
            Table([chances], [f"{k} sigma" for k in SIGMAS], "Chance of reaching"),
            Table(factors, title=f"Luminosity factor, if {RULES[self.systematics]}"),
            Table(thumbs, title="Rules of thumb for the median (s and b: totals of the bins that expect signal)"),
        ]
        z = rounded(self.expected_z, self.expected_z_error)
        return Summary(
            f"Expected significance: z = {z} for a signal of strength {self.mu:g}", [t for t in tables if t.rows]
        )

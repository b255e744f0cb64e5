"""Whether a p value grows, as it should, with the uncertainty of the background."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from ..errors import InputError
from ..result import Result, Summary, Table
from . import inputs
from .comparison import ACCURACY, count

STEPS = 41
SPAN = 100
"""The uncertainty grows by this factor, ending at the one given."""


@dataclass(frozen=True, kw_only=True)
class MethodTrend:
    """One method's p value at each uncertainty."""

    p: Floats
    z: Floats
    monotonic: bool
    largest_fall: float
    """The largest fraction by which p lies below its value at some smaller uncertainty."""
    lowest_at: float | None
    """The uncertainty at which that fall ends."""


@dataclass(frozen=True, kw_only=True)
class MonotonicityResult(Result):
    """p values of a fixed count and background estimate, against a growing uncertainty ``sigma``."""

    observed: float
    background: float
    sigma: Floats
    methods: Mapping[str, MethodTrend]

    def summary(self) -> Summary:
        rows = [
            [
                name,
                f"{trend.p[0]:.4g}",
                f"{trend.p[-1]:.4g}",
                "yes" if trend.monotonic else f"no: {100 * trend.largest_fall:.3g}% lower at +- {trend.lowest_at:.3g}",
            ]
            for name, trend in self.methods.items()
        ]
        header = ["method", *(f"p at +- {self.sigma[end]:.3g}" for end in (0, -1)), "never falls"]
        steady = sum(trend.monotonic for trend in self.methods.values())
        headline = (
            f"{self.observed:.0f} observed, background {self.background:g}: "
            f"p never falls as the uncertainty grows for {steady} of {len(rows)} methods"
        )
        return Summary(headline, [Table(rows, header)])


def monotonicity(
    observed: float,
    background: float | None = None,
    sigma: float | None = None,
    *,
    sideband: float | None = None,
    tau: float | None = None,
    prior: str | None = None,
    beta: float | None = None,
    methods: str | Sequence[str] | None = None,
) -> MonotonicityResult:
    """Follow each p value of ``count`` as the uncertainty grows from almost nothing to the one given.

    A Gaussian's sigma starts at 0. A sideband starts 10,000 times as large, at the same estimate of the background.
    """
    given = count(observed, background, sigma, sideband=sideband, tau=tau, prior=prior, beta=beta, methods=methods)
    inputs.single("each input", np.asarray(given.observed))
    if given.sigma == 0:
        raise InputError(f"{'sigma' if tau is None else 'sideband'} must be above 0 for the uncertainty to grow")
    shares = np.geomspace(1 / SPAN, 1, STEPS)
    if tau is None:
        scan = count(observed, background, given.sigma * np.append(0, shares), prior=prior, beta=beta, methods=methods)
    else:
        events = np.unique(np.round(np.minimum(given.sideband / shares**2, inputs.MOST_SIDEBAND_EVENTS)))[::-1]
        scan = count(observed, sideband=events, tau=events / given.background, beta=beta, methods=methods)
    trends = {}
    for name, answer in scan.methods.items():
        log_p = np.maximum(answer.log_p, -np.finfo(float).max)
        fall = 0.0 - np.expm1(log_p - np.maximum.accumulate(log_p))
        steady = bool(fall.max() <= 2 * ACCURACY)
        trends[name] = MethodTrend(
            p=answer.p,
            z=answer.z,
            monotonic=steady,
            largest_fall=0.0 if steady else float(fall.max()),
            lowest_at=None if steady else float(scan.sigma[fall.argmax()]),
        )
    return MonotonicityResult(
        method="exact", observed=given.observed, background=given.background, sigma=scan.sigma, methods=trends
    )

"""Exact rejection rates for the counting experiment.

Every method's p value falls as the count rises and as the measured background falls. So the outcomes with p <= alpha
form a region with one edge, and its probability is summed as a p value's own tail is.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ..arrays import Floats, Ints
from ..errors import InputError
from . import inputs, poisson
from .gaussian import Gaussian
from .measurement import Measurement, Region
from .methods import Outcomes, log_p_value, worst_case
from .priors import log_prior_predictive
from .search import crossing
from .sideband import Sideband
from .uniformity import DEFAULT_ALPHA, CoverageResult, MethodCoverage

ENSEMBLES = ("frequentist", "prior-predictive")

MOST_LATTICE_EVENTS = {"confidence-set": 1e3, "adjusted-plug-in": 1e4, "plug-in-lr": 1e4, "others": 1e6}
"""A sideband's outcomes are visited one by one, and some p values are themselves such sums. These limits on the
smaller of the two expected counts keep each method within about half a minute."""

FURTHEST = 30.0
"""Outcomes beyond this many standard deviations are left out, so a rate below 1e-190 may come out as 0."""

ROUNDING = 1e-9
"""A p value that exceeds alpha by less than this fraction equals it."""


def counting_coverage(
    background: float | None = None,
    sigma: float | None = None,
    *,
    sideband: float | None = None,
    tau: float | None = None,
    alpha: ArrayLike | None = None,
    methods: str | Sequence[str] | None = None,
    ensemble: str = "frequentist",
    signal: float | None = None,
    beta: float | None = None,
) -> CoverageResult:
    """How often each method gives p <= ``alpha`` in a counting experiment with a true ``background``.

    The background is measured with a Gaussian ``sigma``, or in a sideband ``tau`` times as large; ``sideband``, its
    expected count, may stand in for ``background``. The "frequentist" ensemble draws the count and the measurement. The
    "prior-predictive" one holds the measurement at its expectation and draws the background from the prior that it
    gives. With a ``signal``, in events, the result also has each method's power.
    """
    truth = _truth(background, sigma, sideband, tau)
    counted = "tau" in truth
    names = inputs.chosen_methods(methods, sideband=counted)
    beta = inputs.chosen_beta(beta, names)
    levels = inputs.probabilities("alpha", DEFAULT_ALPHA if alpha is None else alpha).ravel()
    if not levels.size or levels.min() < 1e-100:
        raise InputError("alpha must hold at least one threshold, and none below 1e-100")
    ensemble = ensemble.lower()
    if ensemble not in ENSEMBLES:
        raise InputError(f"unknown ensemble {ensemble!r} for a counting experiment; choose from {', '.join(ENSEMBLES)}")
    if signal is not None:
        events = inputs.numbers("signal", signal)
        inputs.require("signal", events, events >= 0, "0 or more")
        signal = inputs.single("signal", events)

    mean, scale = truth["background"], truth["tau" if counted else "sigma"]
    measurement = (Sideband if counted else Gaussian)(np.full(levels.size, scale))
    aux = float(round(mean * scale)) if counted else mean
    notes = []
    if counted and ensemble == "frequentist":
        beyond, reason = _beyond_lattice_limit(names, mean + (signal or 0), mean * scale, scale)
        if beyond and (methods or beyond == names):
            raise InputError(reason)
        names = [name for name in names if name not in beyond]
        notes += [f"Some methods are left out: {reason}."] if beyond else []
    elif counted and abs(aux - mean * scale) > 1e-9 * aux:
        notes.append(f"The sideband is held at {aux:.0f} events, the whole number nearest to its expectation.")

    found = {}
    with np.errstate(all="ignore"):
        for name in names:
            signals = [0.0] if signal is None else [0.0, signal]
            if ensemble == "frequentist" and scale > 0:
                rates = _frequentist(name, measurement, mean, levels, beta, signals)
            else:
                rates = _with_fixed_measurement(name, measurement, aux, levels, beta, signals)
            rate, *power = (np.exp(np.minimum(log_rate, 0)) for log_rate in rates)
            found[name] = MethodCoverage.from_rates(levels, rate, power=power[0] if power else None)
    return CoverageResult(
        method="exact",
        ensemble=ensemble,
        alpha=levels,
        methods=found,
        subject=f"background {mean:g}" + (f" with a sideband of tau {scale:g}" if counted else f" +- {scale:g}"),
        truth=truth,
        signal=signal,
        notes=tuple(notes),
    )


def _truth(
    background: float | None, sigma: float | None, sideband: float | None, tau: float | None
) -> dict[str, float]:
    """The true background, and the sigma or tau of its measurement."""
    if tau is not None and sigma is None and sideband is None and background is not None:
        counted, name, value = True, "background", background
    else:
        counted = inputs.is_sideband(background, sigma, sideband, tau)
        name, value = ("sideband", sideband) if counted else ("background", background)  # type: ignore[assignment]
    expected = inputs.numbers(name, value)
    inputs.require(name, expected, expected >= 0, "0 or more, as it is the true mean here")
    scale_name = "tau" if counted else "sigma"
    scale = inputs.single(scale_name, inputs.scale(scale_name, tau if counted else sigma))  # type: ignore[arg-type]
    return {"background": inputs.single(name, expected) / (scale if name == "sideband" else 1), scale_name: scale}


def _beyond_lattice_limit(names: list[str], n_mean: float, m_mean: float, tau: float) -> tuple[list[str], str]:
    """The methods that would take too long, and a sentence that says so."""
    limits = {name: MOST_LATTICE_EVENTS.get(name, MOST_LATTICE_EVENTS["others"]) for name in names}
    beyond = [name for name in names if (n_mean if tau >= 1 else m_mean) > limits[name]]
    listed = ", ".join(f"{name} (over {limits[name]:,.0f})" for name in beyond)
    return beyond, (
        f"both regions expect too many events for the exact coverage of {listed}; "
        f"this sideband is close to a Gaussian measurement with sigma {np.sqrt(m_mean) / tau:.4g}"
    )


def _depth(log_p: Floats, alpha: Floats) -> Floats:
    """How far below alpha a p value lies, in standard deviations."""
    return poisson.sigmas(log_p - ROUNDING * (log_p < 0)) + special.ndtri(alpha)


def _frequentist(
    name: str, measurement: Measurement, background: float, alpha: Floats, beta: float, signals: list[float]
) -> list[Floats]:
    """ln of the rejection rates when the count and the measurement are both drawn."""
    z, rows = -special.ndtri(alpha), np.arange(alpha.size)
    if name == "confidence-set":
        rows = rows[alpha > beta]

    def depth(rows: Ints, n: Floats, aux: Floats) -> Floats:
        # Thresholds share many outcomes.
        outcomes, back = np.unique(n + 1j * aux, return_inverse=True)
        data = Outcomes(outcomes.real, outcomes.imag, measurement[np.zeros(outcomes.size, np.int64)], beta)
        return _depth(log_p_value(name, data)[0][back], alpha[rows])

    region = Region(depth, z, z)
    if name == "supremum":  # It depends on the likelihood ratio alone, so one critical value settles it.
        region = measurement.ratio_region(_critical_root(measurement, alpha))
    furthest = np.full(alpha.size, FURTHEST)
    answers = []
    for signal in signals:
        log_rate, pending = np.full(alpha.size, -np.inf), rows
        # Few outcomes are needed unless the rate turns out to be far below alpha.
        for reach in (np.abs(z) + 2, furthest):
            if pending.size:
                truth = np.full(pending.size, background)
                log_rate[pending] = measurement.log_probability(replace(region, reach=reach), pending, truth, signal)
                pending = pending[log_rate[pending] < -(reach[pending] ** 2) / 2 - 10]
        answers.append(log_rate)
    return answers


def _critical_root(measurement: Measurement, alpha: Floats) -> Floats:
    """The least signed root at which the supremum is no more than alpha."""
    z = np.maximum(-special.ndtri(alpha), 1e-3)
    return crossing(
        lambda rows, root: _depth(worst_case(measurement[rows], root)[0], alpha[rows]),
        guess=z,
        slope=np.ones(z.size),
        low=z,
        high=z + 10,
        tolerance=1e-7,
    )


def _with_fixed_measurement(
    name: str, measurement: Measurement, aux: float, alpha: Floats, beta: float, signals: list[float]
) -> list[Floats]:
    """ln of the rejection rates when only the count varies: the tail from the first count that is rejected."""
    held = np.full(alpha.size, aux)
    background = measurement.estimate(held)
    spread = np.sqrt(background + 1) + (measurement.interval(held, 1.0)[1] - background)

    def depth(rows: Ints, n: Floats) -> Floats:
        return _depth(log_p_value(name, Outcomes(n, held[rows], measurement[rows], beta))[0], alpha[rows])

    guess = background - special.ndtri(alpha) * spread
    highest = np.ceil(background + FURTHEST**2 * spread)
    first = crossing(depth, guess, 1 / spread, np.zeros(alpha.size), highest)
    reached, first = np.isfinite(first), np.minimum(first, highest)
    if measurement.scale[0] == 0:
        tails = [poisson.log_at_least(first, background + signal) for signal in signals]
    else:
        tails = [log_prior_predictive(first, measurement.prior(held), signal) for signal in signals]
    return [np.where(reached, tail, -np.inf) for tail in tails]

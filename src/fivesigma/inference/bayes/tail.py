"""Whether the posterior converges at large signal strengths. No chain could tell, so Laplace's approximation does."""

import math
from typing import NamedTuple

import numpy as np

from ...errors import InputError
from ...sampling.posterior import Density, Metric
from .problem import Problem
from .profile import fit_at, log_profile

RUNG = 4.0
FITTED_RUNGS = 6
FURTHER_RUNGS = 4
"""The marginal likelihood is followed by fits, and then as a power law, to a million times the strength's scale."""
RULED_OUT = 60.0
HARMLESS = 0.01
"""A far tail with less than this share of the probability beyond a limit moves it by about 0.2% or less."""


class FarTail(NamedTuple):
    """Whether the integral still grows at the ``horizon``, and the far tail's rough share of it by then."""

    diverges: bool
    share: float
    horizon: float

    def matters(self, cl: float) -> bool:
        return self.diverges and self.share > HARMLESS * (1 - cl)


def far_tail(problem: Problem) -> FarTail:
    """Follow the probability in each factor of four of the signal strength."""
    likelihood, analysis = problem.likelihood, problem.analysis
    best, point = max(analysis.best_strength, 0), analysis.observed.free().point
    base = best + problem.scale
    first = math.floor(math.log(problem.scale / base, RUNG)) - 1
    distances = base * RUNG ** np.arange(first, FITTED_RUNGS + FURTHER_RUNGS + 1.0)
    marginal = np.full(len(distances), -math.inf)
    for k, mu in enumerate(best + distances[:-FURTHER_RUNGS]):
        fit = fit_at(problem, analysis.data, np.array([mu]), np.array([point, likelihood.anchor]), starts=0)
        if not fit.deviance[0] < analysis.observed.free().deviance + 200:
            break
        point, marginal[k] = fit.points[0], log_profile(problem, fit)[0]
        if not problem.by_quadrature:
            marginal[k] += Metric(Density(likelihood, likelihood.bounds(mu)), point).log_volume
    before, last = marginal[-FURTHER_RUNGS - 2 : -FURTHER_RUNGS]
    if math.isfinite(last):
        marginal[-FURTHER_RUNGS:] = last + min(last - before, 0) * np.arange(1, FURTHER_RUNGS + 1)
    masses = marginal + problem.prior.log_shape(best + distances) + np.log(distances)
    if not math.isfinite(masses[-1]):
        return FarTail(False, 0.0, best + distances[-1])
    masses = np.exp(masses - masses.max())
    share = masses[-FURTHER_RUNGS - FITTED_RUNGS // 2 :].sum() / masses.sum()
    return FarTail(bool(masses[-1] > masses[-2] / 2), float(share), best + distances[-1])


def refuse_pole(problem: Problem) -> None:
    """Refuse a prior such as 1/mu, which puts all the probability at zero unless the data rule that out."""
    strengths = problem.scale * np.array([1e-20, 1e-10])
    nearer, near = problem.prior.log_shape(strengths) + np.log(strengths)
    observed = problem.analysis.observed
    if nearer > near - 1:
        at_zero = fit_at(problem, observed.data, strengths[:1], observed.free().minima.points)
        if at_zero.deviance[0] < observed.free().deviance + RULED_OUT:
            raise InputError(f"prior: its integral diverges at {problem.name} = 0, and so does the posterior's")


def about_tail(problem: Problem, tail: FarTail, cl: float) -> tuple[list[str], str | None]:
    """Notes on the far tail, and the reason if it leaves no answer."""
    name = problem.name
    if not tail.matters(cl):
        if tail.diverges and tail.share > 1e-9 and problem.highest == math.inf:
            return [
                f"Strictly, the posterior does not converge at large {name}, as the signal can vanish. But that tail "
                f"has only about {tail.share:.0e} of the probability up to {name} = {tail.horizon:.0e}."
            ], None
        return [], None
    cause = f"the posterior does not converge at large {name}"
    if problem.highest < math.inf:
        return [f"Without the cut-off {cause}, so the answer depends on where it is put."], None
    return [], f"{cause}, as the signal can vanish or be absorbed. Give a cut-off with mu_max (--mu-max)"

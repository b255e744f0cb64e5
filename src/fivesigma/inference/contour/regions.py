"""Which pairs of two signal strengths do the data allow?"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from ...errors import InputError, UntrustedResultError
from ...model import Model
from .. import notes
from ..analysis import choice
from ..bayes.problem import BayesOptions, Problem
from ..bayes.tail import about_tail, far_tail
from ..limit.criterion import level
from .posterior import posterior_surface
from .profile import profile_surface
from .results import Region, Regions
from .strengths import with_strengths

METHODS = ("profile", "bayes")


def contour(
    model: Model,
    first: str,
    second: str,
    *,
    method: str = "profile",
    cl: float | Sequence[float] = (0.68, 0.95),
    mu_max: float | None = None,
    uncapped: bool = False,
    **options: Unpack[BayesOptions],
) -> Regions:
    """Regions at the levels ``cl`` for two free parameters, or for the strengths of two signal samples, by name.

    ``profile`` uses the chi-square law with two degrees of freedom. ``bayes`` gives the regions of highest posterior
    density for flat priors, cut off at ``mu_max``. The strengths are 0 or more unless ``uncapped``.
    """
    levels = 1 - np.array([level(one) for one in sorted(np.ravel(cl).tolist())])
    if len(levels) == 0:
        raise InputError("cl: give at least one level")
    if choice("method", method, METHODS) == "profile":
        for name in ("mu_max",) * (mu_max is not None) + ("precision",) * (options.get("precision") is not None):
            raise InputError(f"{name}: only the bayes method takes it")
    model = with_strengths(model, first, second, (-math.inf if uncapped else 0.0, mu_max or math.inf))
    problems = [
        Problem(replace(model, poi=name), options, mu_max=mu_max, uncapped=uncapped) for name in (first, second)
    ]
    problem, remarks = problems[0], list(problems[0].analysis.notes)
    facts: dict[str, Any] = {}
    with problem.sampler:
        if method == "profile":
            surface, errors = profile_surface(problems, levels), np.zeros(len(levels))
            remarks += notes.about_fits(problem.analysis, None)
        else:
            for each in problems:
                about, reason = about_tail(each, far_tail(each), levels[-1])
                if reason:
                    raise UntrustedResultError(f"{model.source}: {reason}")
                remarks += about
            surface, errors, (facts["convergence"], about_chains, facts["untrusted"]) = posterior_surface(
                problems, levels
            )
            remarks, facts["seed"] = remarks + list(about_chains), problem.sampler.seed
    sign = -1 if method == "profile" else 1
    regions = [
        Region(round(float(one), 12), sign * threshold, *surface.measure(threshold), error, surface.lines(threshold))
        for one, threshold, error in zip(levels, surface.thresholds.tolist(), errors.tolist(), strict=True)
    ]
    return Regions(
        names=(first, second),
        best=(float(surface.best[0]), float(surface.best[1])),
        regions=tuple(regions),
        x=surface.x,
        y=surface.y,
        surface=sign * surface.values,
        method=method,
        notes=tuple(remarks),
        **facts,
    )

"""Whether a model's p values grow, as they should, with its uncertainties."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np

from ...arrays import Floats
from ...errors import InputError
from ...model import Gaussian, LogNormal, Model, Parameter, Poisson, Uniform
from ...result import Result, Summary, Table, rounded
from ...sampling.batch import batchable
from ..catalogue import CATALOGUE, chosen
from ..compare import CompareOptions, compare
from .study import DEFAULT_METHODS

SHARES = (0.01, 0.1, 0.25, 0.5, 0.75, 1.0)
CERTAIN = 3.0
"""A fall of p counts if it is this many Monte Carlo errors."""


@dataclass(frozen=True, kw_only=True)
class Trend:
    """One method's answer at each size of the uncertainties. ``largest_rise`` is the most that z certainly grows."""

    p: Floats
    p_error: Floats
    z: Floats
    z_error: Floats
    monotonic: bool
    largest_rise: float


@dataclass(frozen=True, kw_only=True)
class ModelMonotonicity(Result):
    """p values of fixed data, with every constraint's width times each ``scale``."""

    scale: Floats
    methods: Mapping[str, Trend]

    def summary(self) -> Summary:
        columns = [
            [
                name,
                *map(rounded, trend.z, trend.z_error),
                "yes" if trend.monotonic else f"no: by {trend.largest_rise:.2f}",
            ]
            for name, trend in self.methods.items()
        ]
        header, *rows = zip(["widths times", *(f"{s:g}" for s in self.scale), "z never rises"], *columns, strict=True)
        steady = sum(trend.monotonic for trend in self.methods.values())
        headline = f"p never falls as the uncertainties grow for {steady} of {len(columns)} methods"
        return Summary(headline, [Table(rows, header, "Significance z")])


@batchable
def model_monotonicity(
    model: Model,
    *,
    methods: str | Sequence[str] | None = None,
    treat: Mapping[str, str] | None = None,
    beta: float | None = None,
    **options: Unpack[CompareOptions],
) -> ModelMonotonicity:
    """Follow the p values of ``compare`` as all constraints widen together, from almost nothing to what they are."""
    if not any(p.constraint and not p.fixed and p.name != model.poi for p in model.parameters):
        raise InputError(f"{model.source}: no nuisance has a constraint, so there is no uncertainty to grow")
    names, steps = chosen(methods, CATALOGUE, DEFAULT_METHODS), []
    for share in SHARES:
        parameters = tuple(p if p.name == model.poi else _narrowed(p, share) for p in model.parameters)
        steps.append(compare(replace(model, parameters=parameters), methods=names, treat=treat, beta=beta, **options))
    trends = {}
    for name in names:
        p, p_error, z, z_error = np.array(
            [[getattr(step.methods[name], key) for step in steps] for key in ("p", "p_error", "z", "z_error")]
        )
        pairs = itertools.combinations(range(len(steps)), 2)
        rises = [z[j] - z[i] for i, j in pairs if z[j] > z[i] + CERTAIN * math.hypot(z_error[i], z_error[j]) + 1e-4]
        trends[name] = Trend(
            p=p, p_error=p_error, z=z, z_error=z_error, monotonic=not rises, largest_rise=max(rises, default=0.0)
        )
    doubts = [
        f"with widths times {s:g}, {step.untrusted}" for s, step in zip(SHARES, steps, strict=True) if step.untrusted
    ]
    return ModelMonotonicity(
        scale=np.array(SHARES),
        methods=trends,
        method="toys",
        seed=steps[-1].seed,
        notes=steps[-1].notes,
        untrusted="; ".join(doubts) or None,
    )


def _narrowed(parameter: Parameter, share: float) -> Parameter:
    """The parameter with the same estimate, and a share of its uncertainty."""
    match constraint := parameter.constraint:
        case Gaussian(centre, sigma, below):
            return replace(parameter, constraint=Gaussian(centre, share * sigma, below and share * below))
        case LogNormal(median, sigma):
            return replace(parameter, constraint=LogNormal(median, share * sigma))
        case Poisson(count, scale):
            whole = count > 0 and float(count).is_integer()
            growth = round(count / share**2) / count if whole else share**-2
            return replace(parameter, constraint=replace(constraint, count=growth * count, scale=growth * scale))
        case Uniform():
            low, high = (parameter.value + share * (end - parameter.value) for end in parameter.bounds)
            return replace(parameter, bounds=(low, high))
    return parameter

"""What every Bayesian question starts from: the analysis, the prior and its range, and the options checked."""

import math
from collections.abc import Mapping
from typing import Any, TypedDict

import numpy as np

from ...engine import FREE, Bounds
from ...errors import InputError
from ...model import Model, Uniform
from ...model.names import listing
from ...sampling import Sampler
from ...sampling.posterior import Density
from ..analysis import Analysis
from ..options import subset
from .priors import Prior, read_prior

PRECISION = 0.01


class _Data(TypedDict, total=False):
    blind: bool
    inject: float | None


class _Draws(TypedDict, total=False):
    precision: float | None
    rng: int | np.random.Generator | None
    threads: int | None
    progress: bool


class BayesOptions(_Data, _Draws, total=False):
    """The keywords of ``DataOptions`` and ``ToyOptions`` that have a meaning for Markov chains."""


class Problem:
    """The posterior of a model's signal strength, which lies between ``lowest`` and ``highest``."""

    def __init__(
        self,
        model: Model,
        options: Mapping[str, Any],
        prior: Prior | None = None,
        mu_max: float | None = None,
        *,
        profiled: bool = False,
        uncapped: bool = False,
        toys: int | None = None,
    ) -> None:
        for name, value in options.items():
            if name not in BayesOptions.__annotations__ and value:
                raise InputError(f"{name}: the bayes method has no use for this option")
        if mu_max is not None and not mu_max > 0:
            raise InputError(f"mu_max: expected a cut-off above 0, not {mu_max:g}")
        self.sampler = Sampler(toys=toys, **subset(options, _Draws))
        self.analysis = Analysis(model, uncapped=uncapped, **subset(options, _Data))
        self.likelihood, self.name = self.analysis.likelihood, model.require_poi()
        self.poi = self.likelihood.names.index(self.name)
        self.prior, self.description = read_prior(prior, self.name)
        self.lowest, self.highest = -math.inf if uncapped else 0.0, mu_max or math.inf
        if self.highest < math.inf:
            self.description += f", up to {self.highest:g}"
        lower, upper = self.likelihood.bounds(uncapped=uncapped)
        self.density = Density(
            self.likelihood, Bounds(lower, self.likelihood.at_strength(upper, self.highest)), self.prior
        )
        self.scale = float(self.likelihood.scales[self.poi])
        self.precision = self.sampler.precision or PRECISION
        self.patience = min(max(PRECISION / self.precision, 1) ** 2, 25)  # a finer precision may take longer
        self.profiled = profiled
        self.by_quadrature = profiled or not self.analysis.nuisances.any()

    def about_nuisances(self) -> list[str]:
        """Say what was done with the nuisances, where the model does not."""
        if self.profiled:
            return ["The nuisances were fitted at each signal strength, not integrated over."]
        free = np.flatnonzero(self.analysis.nuisances & (self.likelihood.constraints == FREE))
        names = [p.name for k in free if not isinstance((p := self.likelihood.parameters[k]).constraint, Uniform)]
        return [f"Free parameters have flat priors within their bounds: {listing(names, 5)}."] if names else []

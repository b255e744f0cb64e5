"""Sorts a model's parameters into global, fixed and local ones, and tabulates their constraints."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from ..model import BinErrors, BinFactors, Gaussian, LogNormal, Model, Parameter, Poisson
from ..model.expression import names_in
from .kernels import tables


class Ordering(NamedTuple):
    """The parameters in the engine's order, and the bin of each local one."""

    parameters: tuple[Parameter, ...]
    n_global: int
    first_local: int
    local_bins: list[int]


def order_parameters(model: Model) -> Ordering:
    """The signal strength is always global. A parameter is local if it can be solved inside a single bin."""
    home = _local_parameters(model)
    others = [p for p in model.parameters if p.name not in home]
    moving = [p for p in others if not p.fixed or p.name == model.poi]
    fixed = [p for p in others if p.fixed and p.name != model.poi]
    local = sorted((p for p in model.parameters if p.name in home), key=lambda p: home[p.name])
    return Ordering((*moving, *fixed, *local), len(moving), len(others), [home[p.name] for p in local])


def _local_parameters(model: Model) -> dict[str, int]:
    bins: dict[str, set[int]] = defaultdict(set)
    barred = {name for formula in model.formulas for name in names_in(formula.expression)} | {model.poi}
    barred |= {p.name for p in model.parameters if p.fixed or not _solvable(p)} | {f.name for f in model.formulas}
    additive: set[str | None] = set()
    sharing: list[tuple[str | None, ...]] = []
    first_bin = 0
    for channel in model.channels:
        for sample in channel.samples:
            per_bin = [e for e in sample.effects if isinstance(e, BinFactors | BinErrors)]
            barred.update(e.parameter for e in sample.effects if not isinstance(e, BinFactors | BinErrors))
            for effect in per_bin:
                for b, name in enumerate(effect.parameters, first_bin):
                    if name is not None:
                        bins[name].add(b)
                if isinstance(effect, BinErrors):
                    additive.update(effect.parameters)
            factors = [e.parameters for e in per_bin if isinstance(e, BinFactors)]
            if len(factors) > 1:
                sharing.extend(zip(*factors, strict=True))
        first_bin += len(channel.observed)
    home = {name: min(its) for name, its in bins.items() if len(its) == 1 and (name not in barred or name in additive)}
    for names in sharing:  # a cell can have one local factor only
        for name in [name for name in names if name in home][1:]:
            home.pop(name, None)
    return home


def _solvable(parameter: Parameter) -> bool:
    constraint = parameter.constraint
    return isinstance(constraint, Poisson) or (isinstance(constraint, Gaussian) and constraint.sigma_below is None)


def tabulate_constraints(parameters: tuple[Parameter, ...]) -> tuple[tables.Table, list[float]]:
    """The kernels' table of parameters, and the observed auxiliary datum of each."""
    table = np.zeros(len(parameters), tables.PARAMETER)
    kind, scale, scale_below, rate, data = zip(*map(_describe, parameters), strict=True) if parameters else [()] * 5
    table["constraint"], table["scale"], table["rate"] = kind, scale, rate
    table["precision"], table["precision_below"] = table["scale"] ** -2, np.array(scale_below) ** -2.0
    logarithmic = table["constraint"] == tables.LOG_NORMAL
    table["scale"][logarithmic] *= np.exp(np.array(data)[logarithmic])
    share = np.where(table["constraint"] == tables.GAUSSIAN, 0.25, 1e-3)
    table["least_curvature"] = share / np.maximum(table["scale"], np.where(logarithmic, 0, scale_below)) ** 2
    table["smoothing"] = 1
    return table, list(data)


def _describe(parameter: Parameter) -> tuple[int, float, float, float, float]:
    match parameter.constraint:
        case Gaussian(centre, sigma, below):
            return tables.GAUSSIAN, sigma, below or sigma, 0, centre
        case LogNormal(median, sigma):
            return tables.LOG_NORMAL, sigma, sigma, 0, math.log(median)
        case Poisson(count, rate):
            sigma = math.sqrt(max(count, 1)) / rate
            return tables.POISSON, sigma, sigma, rate, count
    return tables.FREE, 1, 1, 0, 0

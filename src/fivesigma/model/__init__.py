"""The immutable description of a binned search: channels, samples, parameters and their effects."""

from .effects import BinErrors, BinFactors, Effect, Rate, Scale, Shape
from .expression import Expression, Formula, Operation
from .parameters import Constraint, Gaussian, LogNormal, Parameter, Poisson, Uniform
from .structure import Channel, Model, Sample

__all__ = [
    "BinErrors",
    "BinFactors",
    "Channel",
    "Constraint",
    "Effect",
    "Expression",
    "Formula",
    "Gaussian",
    "LogNormal",
    "Model",
    "Operation",
    "Parameter",
    "Poisson",
    "Rate",
    "Sample",
    "Scale",
    "Shape",
    "Uniform",
]

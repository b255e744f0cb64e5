"""One ``histfactory_dist`` with its data."""

import math
from typing import Any

import numpy as np

from ...arrays import Floats
from ...errors import InputError
from ...model import BinFactors, Channel, Effect, Gaussian, Parameter, Rate, Sample, Scale, Shape
from ...model.effects import RateInterpolation, ShapeInterpolation
from ...model.names import suggestion
from ...model.validation import is_axis
from ..json_values import by_name, items, number, numbers, record, string, wrong
from ..root_conventions import ALPHA_BOUNDS, FREE_BOUNDS, gamma, gamma_names, relative_errors
from .variables import Variables, names_at

_MOST_AXES = 3
_TYPES = ("normfactor", "normsys", "histosys", "shapesys", "shapefactor", "staterror", "custom")
_KINDS = {"gauss": "gaussian", "gaussian": "gaussian", "poisson": "poisson", "lognormal": "lognormal", "const": "const"}
_CODES = {  # (type, in, out): ROOT's number
    ("add", "poly1", None): 0,
    ("mult", "exp", None): 1,
    ("add", "poly2", "poly1"): 2,
    ("add", "poly6", "poly1"): -4,  # For a rate, ROOT's 4 means its 5.
    ("mult", "poly6", "exp"): 5,
    ("mult", "poly6", "poly1"): 6,
}
_RATES: dict[int, RateInterpolation] = {
    0: "code0",
    1: "code1",
    2: "code2",
    3: "code2",
    4: "exponential",
    5: "exponential",
    6: "code4p",
    -4: "code4p",
}
_ADDITIVE = (0, 2, 3, -4)
_SHAPES: dict[int, ShapeInterpolation] = {0: "code0", 2: "code2", 3: "code2", 4: "code4p", -4: "code4p"}


class ChannelReader:
    """Reads a distribution, and enters its parameters in ``variables``."""

    def __init__(self, distribution: dict[str, Any], data: dict[str, Any], variables: Variables) -> None:
        self.distribution = distribution
        self.variables = variables
        self.place = f"{variables.source}: distribution '{distribution['name']}'"
        self.name = distribution["name"].removeprefix("model_")
        if distribution.get("type") != "histfactory_dist":
            raise InputError(
                f"{self.place}: the type {distribution.get('type')!r} is not supported; histfactory_dist is"
            )
        where = f"{variables.source}: data '{data['name']}'"
        axes = by_name(distribution.get("axes", data.get("axes", [])), self.place, "axis")
        if len(axes) > _MOST_AXES:
            raise InputError(f"{self.place}: has {len(axes)} axes, but a histogram has at most {_MOST_AXES}")
        order = list(by_name(data.get("axes", []), where, "axis"))
        if order != list(axes) and sorted(order) == sorted(axes):
            raise InputError(f"{where}: its axes are in another order than those of '{distribution['name']}'")
        variables.observables.update(axes)
        self.entries = by_name(distribution.get("samples"), self.place, "sample")
        first = record(next(iter(self.entries.values()), {}).get("data"), f"{self.place}, first sample", (), None)
        self.size = len(items(first.get("contents"), f"{self.place}, first sample, contents"))
        self.edges = tuple(self._edges(axis, f"{self.place}, axis '{name}'") for name, axis in axes.items())
        self.shape = [len(axis) - 1 for axis in self.edges] or [self.size]
        if math.prod(self.shape) != self.size:
            raise InputError(f"{self.place}: its axes make {math.prod(self.shape)} bins, but a sample has {self.size}")
        self.observed = self._observed(data, where)
        self.stat_terms: dict[tuple[str, ...], list[tuple[Floats, Floats]]] = {}
        self.stat_kinds: dict[tuple[str, ...], str] = {}
        self.stat_config = record(distribution.get("staterror", {}), f"{self.place}, staterror", (), None)

    def channel(self) -> Channel:
        """The channel. Three axes are flattened into one."""
        samples = tuple(self._sample(entry, f"{self.place}, sample '{name}'") for name, entry in self.entries.items())
        threshold = number(self.stat_config.get("relThreshold", 0), f"{self.place}, relThreshold")
        for names, terms in self.stat_terms.items():
            self._gammas(names, relative_errors(*np.sum(terms, axis=0)), self.stat_kinds[names], threshold)
        return Channel(self.name, self.observed, samples, self.edges if len(self.edges) < 3 else ())

    def _edges(self, axis: dict[str, Any], place: str) -> Floats:
        if "edges" in axis:
            edges = np.array(numbers(axis["edges"], f"{place}, edges"))
        else:
            edges = self._even_edges(record(axis, place, ("min", "max", "nbins"), None), place)
        if not is_axis(edges):
            raise InputError(f"{place}: needs two or more finite edges, each above the last")
        return edges

    def _even_edges(self, axis: dict[str, Any], place: str) -> Floats:
        low, high, bins = numbers([axis["min"], axis["max"], axis["nbins"]], place)
        if not (1 <= bins <= self.size and bins.is_integer()):
            raise InputError(f"{place}: nbins is {bins:g}, but a sample has {self.size} bins")
        return np.linspace(low, high, int(bins) + 1)

    def _observed(self, data: dict[str, Any], place: str) -> Floats:
        """ROOT writes data of several axes as weighted points."""
        if data.get("type") == "binned":
            return self._bins(data, "contents", place)
        if data.get("type") != "unbinned" or not self.edges:
            raise InputError(f"{place}: the type {data.get('type')!r} is not supported; binned is")
        points = [numbers(point, f"{place}, entries", len(self.edges)) for point in items(data.get("entries"), place)]
        weights = numbers(data.get("weights", [1] * len(points)), f"{place}, weights", len(points))
        for point in points:
            if not all(axis[0] <= x <= axis[-1] for x, axis in zip(point, self.edges, strict=True)):
                raise InputError(f"{place}: the entry {point} is outside the axes of '{self.distribution['name']}'")
        return np.histogramdd(np.reshape(points, (-1, len(self.edges))), self.edges, weights=weights)[0].ravel()

    def _bins(self, holder: Any, key: str, place: str) -> Floats:
        values = np.array(numbers(record(holder, place, (key,), None)[key], f"{place}, {key}", self.size))
        if not np.isfinite(values).all():
            raise wrong(values.tolist(), "finite numbers", f"{place}, {key}")
        return values

    def _sample(self, entry: dict[str, Any], place: str) -> Sample:
        yields = self._bins(entry.get("data"), "contents", f"{place}, data")
        effects, codes = [], []
        for index, modifier in enumerate(items(entry.get("modifiers", []), f"{place}, modifiers")):
            type_ = record(modifier, f"{place}, modifier {index}", ("type",), None)["type"]
            where = f"{place}, modifier {modifier.get('name', index)!r}"
            if type_ not in _TYPES:
                raise InputError(f"{where}: unknown type {type_!r}{suggestion(str(type_), _TYPES)}")
            if type_ == "staterror":
                effects.append(self._stat_error(modifier, yields, self._bins(entry["data"], "errors", place), where))
            elif type_ in ("shapesys", "shapefactor"):
                effects.append(self._bin_factors(modifier, yields, where))
            else:
                effects.append(self._scalar(modifier, where))
            if type_ == "normsys":
                codes.append(self._code(modifier, where))
        if len(codes) > 1 and set(codes) & set(_ADDITIVE):
            raise InputError(f"{place}: its normsys modifiers add up instead of multiplying, which is not supported")
        return Sample(entry["name"], yields, tuple(effects), floor=any(isinstance(e, Shape) for e in effects))

    def _scalar(self, modifier: dict[str, Any], place: str) -> Effect:
        systematic = modifier["type"] in ("normsys", "histosys")
        names = names_at(modifier, ("parameter", "parameters"), place)
        name, *others = names or ["alpha_" * systematic + string(modifier.get("name"), f"{place}, name")]
        if others:
            raise InputError(f"{place}: needs one parameter, not {len(names)}")
        kind = self._constraint_kind(modifier, "gaussian" if systematic else "none", place)
        if kind not in ("none", "const") and (kind != "gaussian" or not systematic):
            raise InputError(f"{place}: a {kind} constraint has no width here; name a distribution as its constraint")
        if not systematic:
            bounds = (-3.0, 5.0) if modifier["type"] == "normfactor" else (-math.inf, math.inf)
            known = name in self.variables.functions or name in self.variables.settings
            if modifier["type"] == "custom" and not known:
                raise InputError(f"{place}: no function is named '{name}'{suggestion(name, self.variables.functions)}")
            return Scale(self.variables.use(Parameter(name, 1.0, bounds, fixed=kind == "const")))
        constraint = Gaussian() if kind == "gaussian" else None
        self.variables.use(Parameter(name, 0.0, ALPHA_BOUNDS, constraint, fixed=kind == "const"))
        sides, code = record(modifier.get("data"), f"{place}, data", ("hi", "lo"), None), self._code(modifier, place)
        if code not in (_RATES if modifier["type"] == "normsys" else _SHAPES):
            raise InputError(f"{place}: interpolation {code} is not supported for a {modifier['type']}")
        if modifier["type"] == "normsys":
            return Rate(name, number(sides["hi"], f"{place}, hi"), number(sides["lo"], f"{place}, lo"), _RATES[code])
        up, down = (self._bins(sides[side], "contents", f"{place}, {side}") for side in ("hi", "lo"))
        return Shape(name, up, down, interpolation=_SHAPES[code])

    def _code(self, modifier: dict[str, Any], place: str) -> int:
        given = modifier.get("interpolation", self.distribution.get("default_interpolation", 4))
        if isinstance(given, dict):
            key = tuple(given.get(part) for part in ("type", "in", "out"))
            for known, code in _CODES.items():
                if key in (known, (*known[:2], known[2] or known[1])):
                    return code
        elif given in range(7):
            return int(given)
        raise wrong(given, "an interpolation code from 0 to 6, or an object that stands for one", place)

    def _constraint_kind(self, modifier: dict[str, Any], default: str, place: str) -> str:
        """The kind of constraint to build, or ``none``. Distributions that the modifier names are entered instead."""
        if "constraints" in modifier:
            words = [word for word in items(modifier["constraints"], f"{place}, constraints") if word is not None]
            words = [string(word, f"{place}, constraints") for word in words]
        else:
            words = names_at(modifier, ("constraint_name", "constraint", "constraint_type"), place) or [default]
            if words == [default] and default not in self.variables.distributions:
                return default
        if len(words) == 1 and words[0].lower() in _KINDS and words[0] not in self.variables.distributions:
            return _KINDS[words[0].lower()]
        for word in words:
            if word not in self.variables.distributions:
                hint = suggestion(word, ["Gauss", "Poisson", "Lognormal", "Const", *self.variables.distributions])
                raise InputError(f"{place}: the constraint '{word}' is neither a type nor a distribution{hint}")
            self.variables.constraints[word] = None
        return "none"

    def _names(self, modifier: dict[str, Any], stem: Any, place: str) -> tuple[str, ...]:
        names = names_at(modifier, ("parameters",), place) or gamma_names(string(stem, f"{place}, name"), self.shape)
        if len(names) != self.size:
            raise InputError(f"{place}: has {len(names)} parameters for {self.size} bins")
        return tuple(names)

    def _in_bin_order(self, names: tuple[str, ...]) -> BinFactors:
        """ROOT lists parameters with the first axis fastest, unlike contents. The indices in their names tell."""
        ordered = gamma_names(names[0].removeprefix("gamma_").rpartition("_bin_")[0], self.shape)
        return BinFactors(ordered if len(self.shape) > 1 and set(ordered) == set(names) else names)

    def _stat_error(self, modifier: dict[str, Any], yields: Floats, errors: Floats, place: str) -> Effect:
        names = self._names(modifier, f"stat_{self.name}", place)
        default = self._constraint_kind(self.stat_config, "poisson", place)
        self.stat_kinds.setdefault(names, self._constraint_kind(modifier, default, place))
        self.stat_terms.setdefault(names, []).append((yields, errors**2))
        return self._in_bin_order(names)

    def _bin_factors(self, modifier: dict[str, Any], yields: Floats, place: str) -> Effect:
        names = self._names(modifier, modifier.get("name"), place)
        kind = self._constraint_kind(modifier, "gaussian" if modifier["type"] == "shapesys" else "none", place)
        sigmas = np.zeros(len(names))
        if kind not in ("none", "const"):
            sigmas = self._relative(self._bins(modifier.get("data"), "vals", f"{place}, data"), yields, names, place)
            kind = kind if sigmas.any() else "none"
        self._gammas(names, sigmas, kind)
        return self._in_bin_order(names)

    def _relative(self, values: Floats, yields: Floats, names: tuple[str, ...], place: str) -> Floats:
        """The relative errors. Some writers store other things, which the ranges give away: they end at 1 + 5 sigma."""
        if (values < 0).any():
            raise wrong(values.tolist(), "errors that are not negative", place)
        given = values > 0
        implied = (np.array([self.variables.setting(name, "max", math.nan) for name in names]) - 1) / 5
        readings = {
            "relative errors": values,
            "absolute errors": relative_errors(yields, values**2),
            "numbers of events": relative_errors(values, values),
        }
        for reading, sigmas in readings.items():
            if np.allclose(sigmas[given], implied[given], rtol=1e-5, atol=0):
                if sigmas is not values:
                    self.variables.notes.append(f"{place}: vals are read as {reading}, as the parameters' ranges show")
                return sigmas
        return values

    def _gammas(self, names: tuple[str, ...], sigmas: Floats, kind: str, threshold: float = 0.0) -> None:
        for name, sigma in zip(names, sigmas.tolist(), strict=True):
            free = Parameter(name, 1.0, FREE_BOUNDS, fixed=kind == "const")
            self.variables.use(free if kind in ("none", "const") else gamma(name, sigma, kind, threshold))

"""The parameters behind modifiers: their defaults, and what a measurement may change."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...arrays import Floats
from ...errors import InputError
from ...model import Constraint, Gaussian, Parameter, Poisson
from ..json_values import items, numbers, record, wrong

PER_BIN = ("shapefactor", "shapesys", "staterror")
SETTINGS = ("inits", "bounds", "auxdata", "sigmas", "factors", "fixed")


def default_settings(kind: str, yields: Floats, variances: Floats) -> dict[str, Any]:
    """Each setting that the kind has, with one entry for each component; ``None`` where the file must give it."""
    size = len(yields) if kind in PER_BIN else 1
    settings: dict[str, Any] = {"inits": [1.0] * size, "bounds": [(0.0, 10.0)] * size, "fixed": [False] * size}
    if kind == "alpha":
        settings |= {"inits": [0.0], "bounds": [(-5.0, 5.0)], "auxdata": [0.0]}
    elif kind == "lumi":
        settings |= dict.fromkeys(("inits", "bounds", "auxdata", "sigmas"))
    elif kind in ("shapesys", "staterror"):
        usable = (yields > 0) & (variances > 0)
        with np.errstate(all="ignore"):
            counts = np.where(usable, yields**2 / variances, 1.0).tolist()
            sigmas = np.where(usable, np.sqrt(variances) / yields, 1.0).tolist()
        settings |= {"bounds": [(1e-10, 10.0)] * size, "fixed": (~usable).tolist()}
        if kind == "shapesys":
            settings |= {"auxdata": counts, "factors": counts}
        else:
            settings |= {"auxdata": [1.0] * size, "sigmas": sigmas}
    return settings


@dataclass
class ParameterSet:
    """What the modifiers of one name share. Per-bin ones sum their samples' yields and variances by channel."""

    name: str
    kind: str
    first_use: str
    sums: dict[str, Floats] = field(default_factory=dict)
    offsets: dict[str, int] = field(default_factory=dict)
    size: int = 0

    def add_bins(self, channel: str, yields: Floats, errors: Floats, place: str) -> tuple[str, ...]:
        """Count a sample in, and give the name of the parameter of each of its bins."""
        if self.kind == "shapesys":
            if self.sums:
                raise InputError(f"{place}: shapesys '{self.name}' is already used by {self.first_use}")
            errors = np.maximum(errors, 0.0)
        key = channel if self.kind == "staterror" else ""
        if key not in self.sums:
            self.offsets[key] = self.size
            self.size += len(yields)
            self.sums[key] = np.zeros((2, len(yields)))
        if self.sums[key].shape[1] != len(yields):
            raise InputError(f"{place}: {self.kind} '{self.name}' has another number of bins in {self.first_use}")
        with np.errstate(over="ignore"):
            self.sums[key] += yields, errors**2
        return tuple(f"{self.name}[{self.offsets[key] + index}]" for index in range(len(yields)))

    def parameters(self, given: dict[str, Any], place: str) -> list[Parameter]:
        """The parameters, with the settings given by the measurement."""
        sums = np.hstack(list(self.sums.values())) if self.sums else np.zeros((2, 1))
        settings = default_settings(self.kind, *sums)
        size = sums.shape[1]
        for key, value in record(given, place, (), ("name", *SETTINGS)).items():
            if key == "name":
                continue
            if key not in settings:
                raise InputError(f"{place}: this kind of parameter has no '{key}'")
            settings[key] = _setting(key, value, size, f"{place}, {key}")
        if missing := [key for key, value in settings.items() if value is None]:
            raise InputError(f"{place}: the measurement must give the luminosity's {', '.join(missing)}")
        if self.kind == "lumi" and settings["sigmas"] == [0.0]:  # What XML without a luminosity error converts to.
            return [Parameter(self.name, settings["inits"][0], settings["bounds"][0], fixed=True)]
        return [
            Parameter(
                f"{self.name}[{index}]" if self.kind in PER_BIN else self.name,
                settings["inits"][index],
                settings["bounds"][index],
                _constraint(settings, index),
                settings["fixed"][index],
            )
            for index in range(size)
        ]


def _setting(key: str, value: Any, size: int, place: str) -> list[Any]:
    if key == "fixed":
        if not isinstance(value, bool):
            raise wrong(value, "true or false", place)
        return [value] * size
    if key != "bounds":
        return numbers(value, place, size)
    if len(items(value, place)) != size:
        raise wrong(value, f"a list of {size} [low, high]", place)
    return [tuple(numbers(pair, place, 2)) for pair in value]


def _constraint(settings: dict[str, Any], index: int) -> Constraint | None:
    if "factors" in settings:
        return Poisson(settings["auxdata"][index], settings["factors"][index])
    if "auxdata" in settings:
        return Gaussian(settings["auxdata"][index], settings["sigmas"][index] if "sigmas" in settings else 1.0)
    return None

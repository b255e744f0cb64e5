"""Builds a model in Python with the model file's own words. Any list may be an array or a UHI histogram."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from ..errors import InputError
from ..model import Model


def sample(
    yields: Any = None,
    *,
    signal: bool = False,
    errors: Any = None,
    mc_counts: Any = None,
    weight: float | None = None,
    scale: str | Sequence[str] | None = None,
    rate: Mapping[str, Any] | None = None,
    shape: Mapping[str, Any] | None = None,
    **more: Any,
) -> dict[str, Any]:
    """One process, for ``channel``. ``errors=True`` takes the Monte Carlo errors from the histogram of yields."""
    statistics = {"yields": yields, "errors": errors, "mc_counts": mc_counts, "weight": weight}
    return _given(signal=signal, **statistics, scale=scale, rate=rate, shape=shape, **more)


def channel(
    observed: Any,
    samples: Mapping[str, Any] | None = None,
    *,
    edges: Any = None,
    mc_statistics: Literal["full", "light"] = "full",
    **named: Any,
) -> dict[str, Any]:
    """Observed counts and their samples, for ``build``. Bare yields stand for a background without uncertainties."""
    return _given(observed=observed, edges=edges, mc_statistics=mc_statistics, samples=_both(samples, named))


def build(
    channels: Mapping[str, Any] | None = None,
    *,
    nuisances: Mapping[str, Any] | None = None,
    formulas: Mapping[str, str] | None = None,
    poi: str | None = None,
    **named: Any,
) -> Model:
    """The model of these channels, given by keyword or as a mapping. The signal strength is ``mu`` or ``poi``."""
    from .model_file.reader import read_model_file

    document = _given(poi=poi, nuisances=nuisances, formulas=formulas, channels=_both(channels, named))
    return read_model_file(document, "model")


def _given(**entries: Any) -> dict[str, Any]:
    return {key: value for key, value in entries.items() if value is not None}


def _both(mapping: Mapping[str, Any] | None, named: Mapping[str, Any]) -> dict[str, Any]:
    for name in named.keys() & (mapping or {}).keys():
        raise InputError(f"model: '{name}' is given twice")
    return {**(mapping or {}), **named}

"""One column of a card as a sample, with the effects of its nuisances."""

import math
from typing import NamedTuple

import numpy as np

from ...arrays import Floats
from ...model import Effect, Rate, Sample, Scale, Shape
from .card import Card, Column, Entry, Row
from .shapes import Shapes, rate_agrees

_NEGLIGIBLE = 1e-3
"""Combine drops a shape's change of rate if it is below this on both sides."""


class Process(NamedTuple):
    """A sample, with the errors and edges of its histogram."""

    sample: Sample
    errors: Floats
    edges: tuple[Floats, ...]


def read_process(column: Column, cells: list[tuple[Row, Entry]], card: Card, shapes: Shapes) -> Process | None:
    """The column without its signal strength and Monte Carlo errors, or ``None`` if it predicts nothing."""
    rate, rates = card.rates[column], card.keyword_lines["rate"]
    controls = [(row, entry) for row, entry in cells if row.kind == "gmN"]
    if rate == 0 and not controls:
        return None
    histogram = shapes.nominal(column)
    if histogram is None and rate == -1:
        raise rates.error(f"the rate of {column} is -1, but it has no histogram to take the rate from")
    values = np.array([rate or 1.0]) if histogram is None else histogram.values
    integral = float(values.sum())
    if not math.isfinite(integral):
        raise rates.error(f"the histogram of {column} has bins that are not finite")
    if rate and not rate_agrees(rate, integral):
        hint = f" at mass {shapes.mass}" if column in shapes.by_mass() else ""
        raise rates.error(
            f"the rate of {column} is {rate:g}, but its histogram holds {integral:g}{hint}; -1 takes that"
        )
    if integral == 0:
        card.note(rates, f"{column} is left out, because its histogram adds up to zero")
        return None
    rule = card.bin_errors.get(column.channel) if histogram else None
    total = integral if rate == -1 or rule else rate
    if controls:
        total = _weight_of_control(column, controls, total if rate else 0.0)
    scale = total / integral
    effects, morphs = _effects(column, cells, values, scale, card, shapes)
    floor = total > 0 and bool(morphs or values.min() < 0)
    logarithmic = any(morph.morph == "logarithmic" for morph in morphs)
    normalise = floor if rule is None else logarithmic and rule.mode == 1
    factors = map(Scale, card.factors.get(column, ()))
    sample = Sample(column.process, values * scale, (*factors, *effects, *morphs), floor, normalise)
    if histogram is None:
        return Process(sample, np.zeros(1), ())
    variances = values if histogram.variances is None else histogram.variances
    return Process(sample, np.sqrt(np.abs(variances)) * abs(scale), histogram.edges)


def _weight_of_control(column: Column, controls: list[tuple[Row, Entry]], rate: float) -> float:
    """The yield for each event of the control region, which must explain the rate."""
    row, entry = controls[-1]
    if len(controls) > 1:
        raise row.line.error(f"{column} already has a gmN, '{controls[0][0].name}', and cannot have two")
    expected = row.arguments[0] * entry.value
    if abs(expected - rate) > max(0.05 * max(expected, rate), entry.value):
        raise row.line.error(f"N times the value for {column} is {expected:g}, but its rate is {rate:g}")
    return entry.value


def _effects(
    column: Column, cells: list[tuple[Row, Entry]], nominal: Floats, scale: float, card: Card, shapes: Shapes
) -> tuple[list[Effect], list[Shape]]:
    effects: list[Effect] = []
    factors: list[tuple[str, float, float]] = []
    templated = []
    for row, entry in cells:
        if row.kind in ("gmN", "gmM"):
            effects.append(Scale(row.name))
        elif row.kind in ("trG", "unif"):
            if abs(entry.value) > 1:
                raise row.line.error(f"the value for {column} must be between -1 and 1")
            effects.append(Rate(row.name, 1 + entry.value, 1 - entry.value, "code0"))
        elif row.kind.startswith("ln") or (
            row.kind.endswith("?") and (entry.down is not None or not shapes.varies(column, entry.template))
        ):
            factors.append((row.name, *entry.factors))
        else:
            templated.append((row, entry))
    morphs = []
    smoothing = min([1.0, *(entry.value for _, entry in templated)])
    for row, entry in templated:
        if row.kind.startswith("shapeN") != templated[0][0].kind.startswith("shapeN"):
            raise row.line.error(f"{column} cannot have both shape and shapeN nuisances")
        (up, down), ratios = _templates(column, row, entry, nominal, card, shapes)
        if max(abs(ratio - 1) for ratio in ratios) >= _NEGLIGIBLE:
            if entry.value * max(abs(math.log(ratio)) for ratio in ratios) > 700:
                raise row.line.error(f"the value for {column} is too large")
            factors.append((row.name, ratios[0] ** entry.value, ratios[1] ** entry.value))
        if max(np.abs(up - nominal).max(), np.abs(down - nominal).max()) > 1e-14 * nominal.max():
            morphs.append(
                Shape(
                    row.name,
                    up * scale,
                    down * scale,
                    "logarithmic" if row.kind.startswith("shapeN") else "vertical",
                    up_at=1 / entry.value,
                    down_at=-1 / entry.value,
                    smoothing=smoothing / entry.value,
                )
            )
    return [*effects, *_log_normal(factors)], morphs


def _templates(
    column: Column, row: Row, entry: Entry, nominal: Floats, card: Card, shapes: Shapes
) -> tuple[list[Floats], list[float]]:
    """The up and down templates at the nominal total, and the changes of rate that were taken out of them."""
    rule = card.bin_errors.get(column.channel)
    if rule and rule.mode not in (1, 2):
        raise rule.line.error(f"hist-mode {rule.mode} cannot be used with shape nuisances; choose 1 or 2")
    templates, ratios = [], []
    integral = float(nominal.sum())
    for variation in (f"{entry.template}Up", f"{entry.template}Down"):
        values = shapes.varied(column, variation, row.line).values
        if len(values) != len(nominal):
            raise row.line.error(f"{variation} of {column} has {len(values)} bins, but the nominal has {len(nominal)}")
        varied = integral if rule and rule.mode == 2 else float(values.sum())
        if not (integral > 0 and 0 < varied < math.inf):
            cause = f"add up to {integral:g} (nominal) and {varied:g} ({variation})"
            raise row.line.error(f"the histograms of {column} {cause}, but both must be positive")
        ratios.append(varied / integral)
        templates.append(values / ratios[-1])
    return templates, ratios


def _log_normal(factors: list[tuple[str, float, float]]) -> list[Rate]:
    """One effect for each name: lnN factors of one parameter multiply exactly."""
    joined: dict[str, tuple[float, float]] = {}
    for name, up, down in factors:
        before = joined.get(name, (1.0, 1.0))
        joined[name] = before[0] * up, before[1] * down
    return [Rate(name, up, down, "lnN") for name, (up, down) in joined.items() if (up, down) != (1, 1)]

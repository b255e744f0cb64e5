"""The signals of a spectrum: their shapes and widths, and a grid of them that is fine enough."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from ...arrays import Floats, Ints
from ...errors import InputError
from ...io.spectrum import Spectrum, template_values
from .linear import Metric

SHAPES = ("gaussian", "breit-wigner", "cauchy", "window")
STEP, SCANNED_STEP = 0.12, 0.16
"""The angle between neighbouring signals. A peak midway between two loses an eighth of its square, relative, in z."""
MOST_SIGNALS = 20_000
MOST_NUMBERS = 30_000_000

Shapes = Callable[[Floats, Floats], Floats]
"""From locations and widths to a row of bin contents for each."""


class SignalGrid(NamedTuple):
    """A row of ``signals`` for each location and width. ``spans`` is how much of the search each stands for."""

    locations: Floats
    widths: Floats
    rows: Ints
    spans: Floats
    signals: Floats


@dataclass(frozen=True)
class Width:
    """From ``low`` to ``high`` times a ``unit`` that depends on the location."""

    low: float
    high: float
    unit: Callable[[Floats], Floats]

    def at(self, locations: Floats, size: float = 1.0) -> Floats:
        widths = size * np.broadcast_to(np.asarray(self.unit(locations), float), locations.shape)
        for k in np.flatnonzero(~((widths > 0) & np.isfinite(widths))):
            raise InputError(f"width: it is {widths[k]:g} at {locations[k]:g}, but must be above 0 in the whole range")
        return widths


def parse_width(given: Any, edges: Floats) -> Width:
    """``2.5``, ``"4%"``, ``"2 bins"``; a scan, as ``"1%:10%"`` or a pair; ``"2@200,13@2000"``; or a function."""
    if callable(given):
        return Width(1, 1, given)
    text = ":".join(map(str, given)) if isinstance(given, tuple | list) else str(given)
    text, number = "".join(text.lower().split()), r"(\d*\.?\d+(?:e[-+]?\d+)?|\d+\.)"
    if line := re.fullmatch(rf"{number}@{number},{number}@{number}", text):
        first, start, second, end = map(float, line.groups())
        if start != end:
            return Width(1, 1, lambda x: first + (second - first) * (x - start) / (end - start))
    if found := re.fullmatch(rf"(?:{number}(%|bins?)?:)?{number}(%|bins?)?", text):
        low, high, unit = float(found[1] or found[3]), float(found[3]), (found[4] or "")[:1]
        units: dict[str, Any] = {"": np.ones_like, "%": lambda x: x / 100, "b": partial(_bin_width, edges)}
        if 0 < low <= high < math.inf and (found[2] or unit)[:1] == unit:
            return Width(low, high, units[unit])
    raise InputError(
        f"width: {given!r} is not a width above 0; give it as 2.5, 4% or 2bins, as a scan such as 1%:10%, "
        "or at two locations, as 2@200,13@2000"
    )


def _bin_width(edges: Floats, locations: Floats) -> Floats:
    return np.interp(locations, (edges[:-1] + edges[1:]) / 2, np.diff(edges))


def find_shape(spectrum: Spectrum, signal: Any) -> tuple[Shapes, float | None]:
    """The bin contents of a named shape, a density or a histogram; and the histogram's own width."""
    edges = spectrum.edges
    if callable(signal) and not hasattr(signal, "axes"):
        return partial(_integrate, signal, edges), None
    if isinstance(signal, str) and signal in SHAPES:
        if signal == "breit-wigner" and edges[0] < 0:
            raise InputError(f"{spectrum.source}: a Breit-Wigner is for masses, but the edges are negative; use cauchy")
        return partial({"gaussian": _gaussian, "breit-wigner": _breit_wigner, "cauchy": _cauchy}[signal], edges), None
    try:
        values = template_values(spectrum, signal, "signal")
    except InputError as error:
        raise InputError(f"{error} (the built-in signals are {', '.join(SHAPES)})") from None
    if values.min() < 0:
        raise InputError(f"{spectrum.source}: the signal's shape is negative from {spectrum.bin_name(values.argmin())}")
    shares, centres = values / values.sum(), (edges[:-1] + edges[1:]) / 2
    mean, below = shares @ centres, np.append(0, np.cumsum(shares))
    spread = math.sqrt(shares @ ((centres - mean) ** 2 + np.diff(edges) ** 2 / 12))
    return lambda x, widths: np.diff(np.interp(mean + spread * _pulls(edges, x, widths), edges, below)), spread


def _pulls(edges: Floats, locations: Floats, widths: Floats) -> Floats:
    return (edges - locations[:, None]) / widths[:, None]


def _gaussian(edges: Floats, locations: Floats, widths: Floats) -> Floats:
    return np.diff(ndtr(np.clip(_pulls(edges, locations, widths), -7, 7)))


def _breit_wigner(edges: Floats, locations: Floats, widths: Floats) -> Floats:
    """The relativistic one, 1 / ((x**2 - m**2) ** 2 + (m * width) ** 2), integrated by partial fractions."""
    pole = np.sqrt(locations**2 + 1j * np.maximum(locations, 1e-3 * widths) * widths)[:, None]
    return np.maximum(np.diff((np.log((edges - pole) / (edges + pole)) * np.abs(pole) / pole).imag), 0) / math.pi


def _cauchy(edges: Floats, locations: Floats, widths: Floats) -> Floats:
    return np.diff(np.arctan(2 * _pulls(edges, locations, widths))) / math.pi


def _integrate(density: Callable[..., Any], edges: Floats, locations: Floats, widths: Floats) -> Floats:
    half, total = np.diff(edges) / 2, np.zeros((len(locations), len(edges) - 1))
    nodes = int(np.clip(8 * half.max() / widths.min(), 8, 200))
    for place, weight in zip(*np.polynomial.legendre.leggauss(nodes), strict=True):
        total += weight * half * density(edges[:-1] + half * (1 + place), locations[:, None], widths[:, None])
    for k in np.flatnonzero(~np.isfinite(total).all(axis=1)):
        raise InputError(f"signal: the function is not finite for the location {locations[k]:g}")
    return total


def shape_grid(
    shapes: Shapes, width: Width, edges: Floats, span: tuple[float, float], locations: Any, metric: Metric
) -> SignalGrid:
    """Signals at the given locations, or at equal angles from each other, for each of the widths that are needed."""
    step = STEP if width.low == width.high else SCANNED_STEP
    sizes, shares = np.array([width.low]), np.ones(1)
    if width.low < width.high:
        fine, places = np.geomspace(width.low, width.high, 60), np.linspace(*span, 41)
        angles = [_angles(shapes, np.full(len(fine), x), fine * width.at(np.array([x])), metric) for x in places]
        sizes, shares = _at_equal_angles(np.log(fine), np.quantile(angles, 0.9, axis=0), step)
        sizes = np.exp(sizes)
    parts = []
    for row, (size, share) in enumerate(zip(sizes, shares, strict=True)):
        if locations is None and span[0] < span[1]:
            fine = _fine_locations(edges, span, partial(width.at, size=size))
            widths = width.at(fine, size)
            # A signal much narrower than a bin does not turn inside it, and still gets a location there.
            crossing = step * np.diff(fine) / np.maximum(widths, _bin_width(edges, fine))[1:]
            places, spans = _at_equal_angles(fine, np.hypot(_angles(shapes, fine, widths, metric), crossing), step)
        else:
            places = _given_locations(locations, span)
            spans = np.diff(np.concatenate([places[:1], (places[1:] + places[:-1]) / 2, places[-1:]]))
        spans = spans / spans.sum() if len(places) > 1 else np.ones(1)
        parts.append((places, width.at(places, size), np.full(len(places), row), spans * share))
        _require_few(sum(len(part[0]) for part in parts), edges)
    places, widths, rows, spans = map(np.concatenate, zip(*parts, strict=True))
    return SignalGrid(places, widths, rows, spans, shapes(places, widths))


def window_grid(width: Width | None, edges: Floats, span: tuple[float, float], background: Floats) -> SignalGrid:
    """Runs of whole bins, centred in the span, in which the background is scaled. By default 1 to 10 bins long."""
    bins, starts, lengths = len(background), [], []
    for start in range(bins):
        centres = (edges[start] + edges[start + 1 :]) / 2
        inside = np.flatnonzero((centres >= span[0]) & (centres <= span[1]))
        if width is None:
            inside = inside[inside < np.clip(bins // 2, 1, 10)]
        elif len(inside):
            sizes = _window_sizes(width, edges, start, inside)
            fitting = (sizes >= width.low * 0.999) & (sizes <= width.high * 1.001)
            nearest = np.argmin(np.abs(sizes - width.low))
            fitting[nearest] |= not fitting.any() and abs(sizes[nearest] - width.low) <= sizes[nearest] / (
                2 * inside[nearest] + 2
            )
            inside = inside[fitting]
        starts += [start] * len(inside)
        lengths += (inside + 1).tolist()
        _require_few(len(starts), edges)
    if not starts:
        raise InputError("width: no run of whole bins in the range has this width")
    length, first = np.array(sorted(zip(lengths, starts, strict=True))).T
    low, high, index = edges[first], edges[first + length], np.arange(bins)
    signals = background * ((index >= first[:, None]) & (index < (first + length)[:, None]))
    rows = np.unique(length, return_inverse=True)[1]
    return SignalGrid((low + high) / 2, high - low, rows, np.ones(len(rows)), signals)


def _window_sizes(width: Width, edges: Floats, start: int, lasts: Ints) -> Floats:
    if isinstance(width.unit, partial) and width.unit.func is _bin_width:
        return lasts.astype(float) + 1
    ends = edges[start + 1 + lasts]
    return (ends - edges[start]) / width.at((ends + edges[start]) / 2)


def _given_locations(locations: Any, span: tuple[float, float]) -> Floats:
    if locations is None:
        return np.array(span[:1])
    if np.ndim(locations) == 0:
        if not (1 <= locations <= MOST_SIGNALS and float(locations).is_integer()):
            raise InputError(f"locations: expected a list, or a number from 1 to {MOST_SIGNALS}, not {locations}")
        return (
            np.unique(np.linspace(*span, int(locations), dtype=float)) if locations > 1 else np.full(1, sum(span) / 2)
        )
    places: Floats = np.unique(np.asarray(locations, float))
    if not (len(places) and span[0] <= places[0] and places[-1] <= span[1]):
        raise InputError(f"locations: they must lie in the range from {span[0]:g} to {span[1]:g}")
    return places


def _fine_locations(edges: Floats, span: tuple[float, float], width_at: Callable[[Floats], Floats]) -> Floats:
    """Locations so close that the signal turns little between them."""
    knots = np.unique(np.clip(edges, *span))
    needed = np.clip(6 * np.diff(knots) / width_at((knots[:-1] + knots[1:]) / 2), 200 / len(knots), 200)
    total = np.append(0, np.cumsum(needed))
    return np.interp(np.linspace(0, total[-1], math.ceil(total[-1]) + 1), total, knots)


def _angles(shapes: Shapes, locations: Floats, widths: Floats, metric: Metric) -> Floats:
    """The angle from each signal to the next."""
    angles, size = [], max(2, 1_000_000 // len(metric.sigma))
    for first in range(0, len(locations) - 1, size):
        vectors = metric.residuals(shapes(locations[first : first + size + 1], widths[first : first + size + 1]))
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-100
        angles.append(2 * np.arcsin(np.minimum(np.linalg.norm(np.diff(vectors, axis=0), axis=1) / 2, 1)))
    return np.concatenate(angles)


def _at_equal_angles(fine: Floats, angles: Floats, step: float) -> tuple[Floats, Floats]:
    """Points at most ``step`` apart, each with the length that it stands for if the curve is linear between them."""
    arc = np.append(0, np.cumsum(angles + 1e-9))
    count = math.ceil(arc[-1] / step) + 1
    places = np.interp(np.linspace(0, arc[-1], count), arc, fine)
    knots = np.union1d(fine, places)
    index = np.interp((knots[:-1] + knots[1:]) / 2, fine, arc) * (count - 1) / arc[-1]
    below = np.minimum(index.astype(int), count - 2)
    above = np.diff(knots) * (index - below)
    spans = np.bincount(below, np.diff(knots) - above, count) + np.bincount(below + 1, above, count)
    return places, spans.astype(float)


def _require_few(signals: int, edges: Floats) -> None:
    if signals > (most := min(MOST_SIGNALS, MOST_NUMBERS // len(edges))):
        raise InputError(
            f"the search has over {most} signals, the limit for these bins; narrow its range or its widths"
        )

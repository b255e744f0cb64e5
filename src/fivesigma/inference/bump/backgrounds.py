"""The background of a spectrum as a model: templates, or a smooth family integrated over the bins.

Free parameters move along combinations that are orthonormal in the data's own metric, so fits are well conditioned
whatever the family's usual parameters are.
"""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy.special import betainc

from ...arrays import Floats
from ...engine import TIGHT, Fitter, Likelihood
from ...errors import InputError
from ...io.spectrum import Spectrum, template_values
from ...model import Channel, Model, Parameter, Sample, Scale, Shape
from ...model.names import counted, listing

FAMILIES = "auto, dijet3, dijet4, dijet5, diphoton, exppolyN, powerN, bernsteinN"
ALIASES = {"dijet": "dijet4", "diphoton": "diphoton3", "flat": "exppoly0", "exponential": "exppoly1", "power": "power1"}
ORDERS = {"dijet": (3, 5), "diphoton": (3, 4), "exppoly": (0, 12), "power": (0, 12), "bernstein": (0, 20)}
ENERGY = 13000.0
MOST_NODES = 12
QUADRATURE_DEVIANCE = 1e-4
"""Bins get the fewest nodes whose integrals differ from the best by less than this chi-square."""
PRICE = 3.84
"""The automatic choice takes one more parameter if it lowers the deviance by this much: a test at 5%."""

Basis = Callable[[Floats], Floats]
"""The functions whose sum, with free coefficients, is the logarithm of the density. They run along a new last axis."""


class Background(NamedTuple):
    """A model without a signal, and what to call it. ``unexplained`` events lie in bins that it leaves empty."""

    name: str
    model: Model
    notes: tuple[str, ...] = ()
    unexplained: float = 0.0


def build_background(spectrum: Spectrum, given: Any, fixed: bool, energy: float | None) -> Background:
    """The background that a family's name, columns' names, or one or several histograms or arrays stand for."""
    given = "auto" if given is None else given
    word = given.strip().lower() if isinstance(given, str) and given not in spectrum.columns else ""
    family = re.fullmatch(rf"({'|'.join(ORDERS)})[-:_ ]?(\d{{1,3}})", ALIASES.get(word, word))
    if energy is not None and not (family and family[1] in ("dijet", "diphoton")):
        raise InputError("energy: only the dijet and diphoton backgrounds use the collision energy")
    if not (family or word == "auto"):
        return _from_templates(spectrum, given, fixed)
    if fixed:
        raise InputError(f"fixed: only templates can be held fixed; the background {given!r} has free parameters")
    if not spectrum.counts.any():
        raise InputError(f"{spectrum.source}: there are no events to fit a background to")
    if not family:
        return _choose(spectrum)
    name, order = family[1], int(family[2])
    if not ORDERS[name][0] <= order <= ORDERS[name][1]:
        raise InputError(f"background: {name} takes a number from {ORDERS[name][0]} to {ORDERS[name][1]}, not {order}")
    if name == "bernstein":
        place, k = (spectrum.edges - spectrum.edges[0]) / np.ptp(spectrum.edges), np.arange(order + 1)[:, None]
        return Background(f"{name}{order}", _linear(spectrum, np.diff(betainc(k + 1, order - k + 1, place))))
    energy = ENERGY if energy is None else energy
    title = f"{name}{order}" + (f" at an energy of {energy:g}" if name in ("dijet", "diphoton") else "")
    return Background(title, _LogLinear(spectrum, _basis(spectrum, name, order, energy)).model())


def _basis(spectrum: Spectrum, name: str, order: int, energy: float = ENERGY) -> Basis:
    low, high = spectrum.edges[[0, -1]]
    if name != "exppoly" and low <= 0:
        raise InputError(f"{spectrum.source}: the {name} background needs edges above 0, but they start at {low:g}")
    if name in ("exppoly", "power"):
        axis: Any = np.log if name == "power" else np.asarray
        return lambda x: legendre.legvander(2 * (axis(x) - axis(low)) / (axis(high) - axis(low)) - 1, order)
    if not high <= energy < math.inf:
        raise InputError(f"{spectrum.source}: the edges reach {high:g}; give the collision energy in their units")
    return partial(_collider_basis, energy, 1 / 3 if name == "diphoton" else 1, order)


def _collider_basis(energy: float, power: float, parameters: int, mass: Floats) -> Floats:
    x = mass / energy
    return np.stack([np.log1p(-(x**power)), *(np.log(x) ** k for k in range(parameters - 1))], axis=-1)


def _choose(spectrum: Spectrum) -> Background:
    def candidates() -> Iterator[tuple[float, str, _LogLinear]]:
        for name in ("exppoly", "power")[: 1 + int(spectrum.edges[0] > 0)]:
            for order in range(name == "power", min(6, int(np.count_nonzero(spectrum.counts)) // 3) + 1):
                smooth = _LogLinear(spectrum, _basis(spectrum, name, order))
                yield smooth.deviance + PRICE * order, f"{name}{order}", smooth

    _, name, smooth = min(candidates(), key=lambda candidate: candidate[0])
    note = f"No background was named, so {name} was chosen by its fit to the data. Toys do not repeat that choice."
    return Background(name, smooth.model(), (note,))


class _LogLinear:
    """A smooth family, fitted to the data. The model's samples are the quadrature nodes of each bin."""

    def __init__(self, spectrum: Spectrum, basis: Basis) -> None:
        self.spectrum, self.basis = spectrum, basis
        edges, counts = spectrum.edges, spectrum.counts + 0.5
        design = basis((edges[:-1] + edges[1:]) / 2) * np.sqrt(counts)[:, None]
        _require_bins(spectrum, design.shape[1])
        self.coefficients = np.linalg.lstsq(design, np.log(counts / np.diff(edges)) * np.sqrt(counts))[0]
        likelihood = Likelihood(self._model(MOST_NODES))
        fit = Fitter(likelihood).fit(likelihood.observed, likelihood.nominal, likelihood.bounds(), TIGHT)
        moves = [fit.points[0, likelihood.names.index(f"background {k}")] for k in range(len(likelihood.names))]
        self.coefficients = self.coefficients + self._axes() @ moves
        self.deviance = float(fit.deviance[0]) if fit.converged[0] else math.inf

    def model(self) -> Model:
        """The model about the fit, with no more nodes than it needs."""
        best = self._nodes(MOST_NODES)[1].sum(axis=0)
        misses = (np.sum((self._nodes(n)[1].sum(axis=0) - best) ** 2 / best) for n in range(1, MOST_NODES + 1))
        # One node cannot follow a slope that a toy has and the data lack.
        return self._model(max(2, next(n for n, miss in enumerate(misses, 1) if miss < QUADRATURE_DEVIANCE)))

    def _nodes(self, count: int) -> tuple[Floats, Floats]:
        """The basis and the yields at each node of each bin."""
        (places, weights), edges = legendre.leggauss(count), self.spectrum.edges
        half = np.diff(edges) / 2
        basis = self.basis(edges[:-1] + half * (1 + places[:, None]))
        return basis, weights[:, None] * half * np.exp(np.clip(basis @ self.coefficients, -400, 400))

    def _axes(self) -> Floats:
        basis, yields = self._nodes(2)
        return _orthonormal((basis * np.sqrt(yields + 1e-6)[..., None]).reshape(yields.size, -1))

    def _model(self, count: int) -> Model:
        basis, yields = self._nodes(count)
        moves = np.moveaxis(basis @ self._axes(), -1, 0)
        steps = 1 / np.abs(moves).max(axis=(1, 2))

        def shape(k: int, node: int) -> Shape:
            up, down = (yields[node] * np.exp(step * moves[k, node]) for step in (steps[k], -steps[k]))
            return Shape(f"background {k}", up, down, "logarithmic", up_at=steps[k], down_at=-steps[k])

        samples = [Sample(f"node {n}", yields[n], tuple(shape(k, n) for k in range(len(moves)))) for n in range(count)]
        return _model(self.spectrum, samples, len(moves))


def _from_templates(spectrum: Spectrum, given: Any, fixed: bool) -> Background:
    if isinstance(given, str):
        parts: list[Any] = [given] if given in spectrum.columns else [part.strip() for part in given.split(",")]
    else:
        listed = isinstance(given, list | tuple | np.ndarray) and len(given) > 0
        parts = list(given) if listed and not isinstance(given[0], int | float | np.number) else [given]
    try:
        templates = np.array([template_values(spectrum, part, "background") for part in parts])
    except InputError as error:
        hint = f" (the built-in backgrounds are {FAMILIES})" if isinstance(given, str) and len(parts) == 1 else ""
        raise InputError(f"{error}{hint}") from None
    title = " + ".join(part if isinstance(part, str) else "a template" for part in parts)
    templates = templates.sum(axis=0, keepdims=True) if fixed else templates
    lost = np.where(templates.any(axis=0), 0, spectrum.counts)
    spectrum = replace(spectrum, counts=spectrum.counts - lost)
    if fixed:
        _require_positive(spectrum, templates[0])
    model = _model(spectrum, [Sample("background", templates[0])], 0) if fixed else _linear(spectrum, templates)
    note = (
        f"The search leaves out the bins in which the background is empty. They hold "
        f"{counted(int(lost.sum()), 'event')}, from {listing(map(spectrum.bin_name, np.flatnonzero(lost)), 4)}."
    )
    title += ", fixed" if fixed else ", with free coefficients"
    return Background(title, model, (note,) if lost.any() else (), float(lost.sum()))


def _linear(spectrum: Spectrum, templates: Floats) -> Model:
    """Any combination of the templates that is nowhere negative."""
    used, sigma = templates.any(axis=0), np.sqrt(spectrum.counts + 1)
    start = np.linalg.lstsq((templates / sigma).T, spectrum.counts / sigma)[0] @ templates
    if not (start[used] > 0).all():
        _require_positive(spectrum, start := templates.sum(axis=0))
        start = start * max(spectrum.counts.sum(), 1) / start.sum()
    moves = _orthonormal((templates / sigma).T).T @ templates
    _require_bins(spectrum, len(moves))
    samples = [Sample(f"combination {k}", move, (Scale(f"background {k}"),)) for k, move in enumerate(moves)]
    return _model(spectrum, [Sample("background", start), *samples], len(moves))


def _orthonormal(design: Floats) -> Floats:
    """Combinations of the columns that are orthonormal, without those that repeat others."""
    lengths = np.linalg.norm(design, axis=0)
    _, values, axes = np.linalg.svd(design / lengths, full_matrices=False)
    independent = values > 1e-11 * values[0]
    return np.asarray(axes[independent].T / values[independent] / lengths[:, None])


def _model(spectrum: Spectrum, samples: list[Sample], free: int) -> Model:
    channel = Channel("spectrum", spectrum.counts, tuple(samples), (spectrum.edges,))
    return Model((channel,), tuple(Parameter(f"background {k}") for k in range(free)), poi=None, source=spectrum.source)


def _require_bins(spectrum: Spectrum, parameters: int) -> None:
    if parameters >= len(spectrum.counts):
        raise InputError(
            f"{spectrum.source}: a background of {parameters} free parameters fits any {len(spectrum.counts)} bins, "
            "which leaves nothing for a signal"
        )


def _require_positive(spectrum: Spectrum, total: Floats) -> None:
    for b in np.flatnonzero(total < 0):
        raise InputError(f"{spectrum.source}: the background is {total[b]:g} in the bin from {spectrum.bin_name(b)}")

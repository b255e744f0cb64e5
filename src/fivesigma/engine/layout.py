"""Compiles a model into the flat tables that the kernels read."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Floats
from ..model import BinErrors, BinFactors, Channel, Model, Parameter, Rate, Sample, Scale, Shape
from . import transport
from .coefficients import CORNER, Even, code4_table, positive_range, rate_term, shape_term
from .kernels import tables
from .kernels.tables import Layout
from .ordering import order_parameters, tabulate_constraints
from .tape import Tape

FLOOR_ROUNDING = 1e-3
"""A floored cell's corner is rounded over this share of its yield."""
CACHED_CELLS = 1000
"""Terms are grouped by stretches of this many cells, whose rows then stay in the processor's cache."""
KNOT, BOTH, GUIDE = range(3)
"""Whether a term enters the likelihood, the Jacobian that preconditions fits, or both."""


class Compiled(NamedTuple):
    """A layout, with the parameters in its order, their ranges, and their observed auxiliary data."""

    layout: Layout
    parameters: tuple[Parameter, ...]
    lower: Floats
    upper: Floats
    auxiliary: Floats


def compile_model(model: Model) -> Compiled:
    """The tables of a model. The caller measures the scales of free parameters and the stiffness of walls."""
    builder = _Builder(model)
    first_bin = 0
    for channel in model.channels:
        for sample in channel.samples:
            builder.add_sample(channel, sample, first_bin)
        first_bin += len(channel.observed)
    return builder.finish()


def thinned(layout: Layout, share: float) -> Layout:
    """The layout with every yield scaled by ``share``."""
    if share == 1:
        return layout
    rows = layout.rows.copy()
    rows["base"][len(layout.cells) :][: len(layout.samples)] += np.log(share)
    return layout._replace(rows=rows)


class _Builder:
    def __init__(self, model: Model) -> None:
        self.order = order_parameters(model)
        self.index = {p.name: i for i, p in enumerate(self.order.parameters)}
        self.tape = Tape(self.index, model.formulas)
        self.lower, self.upper = np.array([p.bounds for p in self.order.parameters], float).reshape(-1, 2).T.copy()
        self.n_bins = sum(len(channel.observed) for channel in model.channels)
        self.n_cells = sum(len(channel.observed) * len(channel.samples) for channel in model.channels)
        self.n_samples = sum(len(channel.samples) for channel in model.channels)
        self.cells = np.zeros(self.n_cells, tables.CELL)
        self.rows = np.zeros(self.n_cells + self.n_samples, tables.ROW)
        self.records: dict[str, list[Any]] = defaultdict(list)
        self.terms: dict[tuple[int, Even, int], tuple[list, list, list]] = defaultdict(lambda: ([], [], []))
        self.kinked: set[int] = set()
        self.next_cell = 0

    def add_sample(self, channel: Channel, sample: Sample, first_bin: int) -> None:
        s, first_cell, size = len(self.records["samples"]), self.next_cell, len(sample.yields)
        self.next_cell += size
        cells = np.arange(first_cell, self.next_cell)
        self.records["samples"].append((first_cell, size, first_bin))
        self.rows[self.n_cells + s] = (first_cell, size, first_bin, 0)
        self.rows["bin"][cells] = self.cells["load"][cells] = first_bin + np.arange(size)
        for effect in sample.effects:
            match effect:
                case Scale(parameter):
                    self._add_factor(s, parameter, 0.0, Even(tables.SMOOTH, 1.0), 1.0, 0.0)
                case Rate():
                    self._add_rate(s, effect)
                case BinFactors() | BinErrors():
                    self._add_per_bin(s, first_cell, effect)
        self._add_shapes(s, cells, channel, sample)

    def _add_terms(self, name: str, rows: Any, even: Even, slope: Any, coefficient: Any, role: int = BOTH) -> None:
        stretch = self.next_cell // CACHED_CELLS
        self.terms[self.tape.variable(name), even, stretch][role].append((rows, slope, coefficient))

    def _new_rows(self, bases: Sequence[float] | Floats, cell: int = 0, cells: int = 0, first_bin: int = 0) -> int:
        first = len(self.rows) + len(self.records["rows"])
        self.records["rows"] += [(cell, cells, first_bin, base) for base in bases]
        return first

    def _add_factor(self, s: int, name: str, base: float, even: Even, slope: float, coefficient: float) -> None:
        row = self._new_rows([base], *self.records["samples"][s])
        self.records["sample_factors"].append((s, row))
        self._add_terms(name, [row], even, [slope], [coefficient])
        if base and name in self.index:  # the prior is truncated where the factor would go negative
            p, (low, high) = self.index[name], positive_range(even, slope, coefficient)
            self.lower[p], self.upper[p] = max(self.lower[p], low), min(self.upper[p], high)

    def _add_rate(self, s: int, rate: Rate) -> None:
        if rate.up == rate.down == 1:
            return
        if rate.interpolation == "exponential":
            self.records["rates"].append((self.tape.variable(rate.parameter), s, rate.up, rate.down))
            return
        logarithmic, even, slope, coefficient = rate_term(rate)
        if logarithmic:
            self._add_terms(rate.parameter, [self.n_cells + s], even, [slope], [coefficient])
        else:
            self._add_factor(s, rate.parameter, 1.0, even, slope, coefficient)

    def _add_per_bin(self, s: int, first_cell: int, effect: BinFactors | BinErrors) -> None:
        for i, name in enumerate(effect.parameters):
            if name is None:
                continue
            cell, local = first_cell + i, self.index.get(name, -1) - self.order.first_local
            if isinstance(effect, BinErrors):
                self.records["errors"].append((s, cell, self.n_bins + local, effect.errors[i] ** 2))
            elif local >= 0:
                self.cells["load"][cell] = self.n_bins + local
            else:
                row = self._new_rows([0.0], first_bin=self.rows["bin"][cell])
                self.records["cell_factors"].append((cell, row))
                self._add_terms(name, [row], Even(tables.SMOOTH, 1.0), [1.0], [0.0])

    def _add_shapes(self, s: int, cells: Any, channel: Channel, sample: Sample) -> None:
        nominal = sample.yields
        shapes = [effect for effect in sample.effects if isinstance(effect, Shape)]
        horizontal = [shape for shape in shapes if shape.morph == "horizontal"]
        logarithmic = any(shape.morph == "logarithmic" for shape in shapes)
        largest = np.abs(nominal)
        for shape in shapes:
            up, down = (_change(nominal, side, shape.morph) for side in (shape.up, shape.down))
            role = GUIDE if shape.morph == "horizontal" else BOTH
            self._add_terms(shape.parameter, cells, *shape_term(shape, up, down), role=role)
            if sample.floor:
                largest = np.where(nominal > 0, nominal, np.maximum(largest, np.maximum(shape.up, shape.down)))
        if horizontal and nominal.sum() > 0:
            self._add_horizontal(s, cells[0], channel, nominal, horizontal)
        elif not logarithmic:
            self.rows["base"][cells] = nominal
        self.cells["nominal"][cells], self.cells["softness"][cells] = nominal, FLOOR_ROUNDING * largest + 1e-100
        normalise = sample.normalise and nominal.sum() > 0
        if logarithmic or ((sample.floor or normalise) and (shapes or nominal.min() < 0)):
            self.records["reshaped"].append((s, logarithmic, sample.floor, normalise, nominal.sum()))

    def _add_horizontal(self, s: int, cell: int, channel: Channel, nominal: Floats, shapes: list[Shape]) -> None:
        total = nominal.sum()
        sides = [side if side.sum() > 0 else nominal for shape in shapes for side in (shape.up, shape.down)]
        for shape in shapes:
            term = shape_term(shape, shape.up.sum() / total - 1, shape.down.sum() / total - 1)
            self._add_factor(s, shape.parameter, 1.0, *term)
            self.kinked.add(self.tape.variable(shape.parameter))

        def moving_rows(places: Floats) -> int:
            first = self._new_rows(places[0])
            rows, moves = np.arange(first, first + places.shape[1]), places[1:] - places[0]
            for k, shape in enumerate(shapes):
                self._add_terms(shape.parameter, rows, *shape_term(shape, moves[2 * k], moves[2 * k + 1]), role=KNOT)
            return first

        axes = [(e - e[0]) / (e[-1] - e[0]) for e in channel.edges or (np.arange(len(nominal) + 1.0),)]
        x_edges, x_bins = len(self.records["edges"]), len(axes[0]) - 1
        self.records["edges"] += np.concatenate(axes).tolist()
        segments = self.records["segments"]
        for y_low, y_high, pieces in transport.strips(np.array([nominal, *sides]), axes):
            # A piece starts where the last one ended, unless a template has empty bins between them.
            gap = np.append(True, np.any(pieces.low[:, 1:] != pieces.high[:, :-1], axis=0))
            ends = moving_rows(np.hstack([pieces.high, pieces.low[:, gap]])) + np.arange(len(gap))
            starts = np.where(gap, ends[-1] + np.cumsum(gap), ends - 1)
            y, first = moving_rows(np.column_stack([y_low, y_high])), len(segments)
            segments += zip(starts, ends, total * pieces.mass, strict=True)
            geometry = (x_edges, x_bins, x_edges + x_bins + 1, len(nominal) // x_bins)
            self.records["strips"].append((cell, *geometry, y, y + 1, first, len(segments)))

    def finish(self) -> Compiled:
        parameters, auxiliary = tabulate_constraints(self.order.parameters)
        bases, terms = self._pack_terms(parameters)
        kinked = [p for p in self.kinked if p >= 0]
        parameters["kinked"][kinked], parameters["smoothing"][kinked] = True, 0
        rates = np.array(sorted(self.records["rates"])).reshape(-1, 4)
        variables, firsts, counts = np.unique(rates[:, 0], return_index=True, return_counts=True)
        bins = np.zeros(self.n_bins, tables.BIN)
        for end, side in (("first", "left"), ("last", "right")):
            bins[end] = self.order.first_local + np.searchsorted(self.order.local_bins, np.arange(self.n_bins), side)  # type: ignore[call-overload]
        bins["stiffness"] = 1

        def table(name: str, kind: np.dtype) -> tables.Table:
            return np.array(self.records[name], kind)

        errors = table("errors", tables.ERROR)
        layout = Layout(
            n_global=self.order.n_global,
            first_local=self.order.first_local,
            parameters=parameters,
            nodes=np.array(self.tape.nodes, tables.NODE),
            bases=bases,
            terms=terms,
            rows=np.concatenate([self.rows, table("rows", tables.ROW)], dtype=tables.ROW),
            rate_groups=np.array(list(zip(variables, firsts, firsts + counts, strict=True)), tables.RATE_GROUP),
            rates=code4_table(*rates[:, 1:].T),
            sample_factors=table("sample_factors", tables.FACTOR),
            cell_factors=table("cell_factors", tables.FACTOR),
            samples=table("samples", tables.SAMPLE),
            reshaped=table("reshaped", tables.RESHAPED),
            cells=self.cells,
            errors=errors,
            error_loads=np.unique(errors["load"]),
            bins=bins,
            strips=table("strips", tables.STRIP),
            segments=table("segments", tables.SEGMENT),
            edges=np.array(self.records["edges"], float),
        )
        return Compiled(layout, self.order.parameters, self.lower, self.upper, np.array(auxiliary, float))

    def _pack_terms(self, parameters: tables.Table) -> tuple[tables.Table, tables.Table]:
        bases, packed, count = [], [np.zeros(0, tables.TERM)], 0
        for (variable, even, _), roles in self.terms.items():
            packed += map(_term_table, roles)
            first, first_guide, last, count = np.cumsum([count, *map(len, packed[-3:])])
            bases.append((variable, even.kind, first, last, first_guide, count, even.width))
            terms = packed[-2]
            if variable >= 0 and even.kind == tables.SMOOTH and np.any(np.abs(terms["even"]) > 1e-14):
                parameters["smoothing"][variable] = min(parameters["smoothing"][variable], even.width)
                if even == CORNER:
                    self.kinked.add(variable)
        return np.array(bases, tables.BASIS), np.concatenate(packed, dtype=tables.TERM)


def _change(nominal: Floats, side: Floats, morph: str) -> Floats:
    if morph == "logarithmic":
        return np.log(np.divide(side, nominal, out=np.ones(len(side)), where=(side > 0) & (nominal > 0)))
    if morph == "horizontal" and side.sum() > 0:  # the change of the total is a factor of its own
        return side * (nominal.sum() / side.sum()) - nominal
    return side - nominal


def _term_table(runs: list[tuple[Any, Any, Any]]) -> tables.Table:
    rows, slope, even = map(np.concatenate, zip(*runs, strict=True)) if runs else np.zeros((3, 0))
    acting = (slope != 0) | (even != 0)
    table = np.zeros(np.count_nonzero(acting), tables.TERM)
    table["row"], table["slope"], table["even"] = rows[acting], slope[acting], even[acting]
    return table

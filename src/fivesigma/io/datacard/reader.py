"""A datacard as a ``Model``, with the likelihood that Combine builds from it."""

import math
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...model import Channel, Formula, Model, Parameter
from ...model.expression import names_in
from ...model.names import listing, select, suggestion
from ..text import PathLike, read_text
from .bin_errors import with_bin_errors
from .card import Card, Column, Entry, Row, is_number
from .directives import parse_card
from .rows import parameters_of_rows
from .samples import Process, read_process
from .shapes import DATA, Shapes, mass_text

STRENGTH = "r"
MASS = "MH"


def read_datacard(
    path: PathLike, mass: float | str | None = None, *, strengths: Mapping[str, str] | None = None
) -> Model:
    """The model of a Combine datacard, whose signal strength is ``r``.

    ``mass`` fills in ``$MASS``; it may be left out if only one mass agrees with the card's rates. ``strengths`` gives
    signal processes their own in the place of ``r``, as in ``{"r_ggH": "ggH*", "r_qqH": "qqH*"}``; the first is tested.
    """
    card = parse_card(read_text(path), os.fspath(path))
    shapes = Shapes(card, Path(path).parent, None if mass is None else mass_text(mass))
    if mass is None and shapes.by_mass():
        shapes.mass = _only_mass(shapes)
    strength_of = _strengths(card, strengths or {})
    processes = _processes(card, shapes, strength_of)
    channels = [_channel(name, members, card, shapes) for name, members in processes.items()]
    used = {strength_of.get(sample.name) for channel in channels for sample in channel.samples}
    if STRENGTH in card.declared or any(STRENGTH in names_in(formula.expression) for formula in _formulas(card)):
        used.add(STRENGTH)
    tested = [name for name in dict.fromkeys([*(strengths or ()), STRENGTH]) if name in used]
    if not tested:
        card.notes.append("the card has no signal: no process with a number of 0 or less has any events")
    parameters = _parameters(card, tested, shapes.mass)
    model = Model(tuple(channels), parameters, _formulas(card), next(iter(tested), None), card.source)
    for index, channel in enumerate(channels):
        if channel.name in card.bin_errors and card.bin_errors[channel.name].threshold >= 0:
            errors = [process.errors for process in processes[channel.name]]
            channels[index], more = with_bin_errors(channel, errors, card, model.nominal)
            parameters += tuple(more)
            if not channel.edges and card.bin_errors[channel.name].line.words[0] == channel.name:
                card.note(card.bin_errors[channel.name].line, "autoMCStats has no effect without histograms")
    if len(parameters) == len(model.parameters) and not card.notes:
        return model
    return replace(model, channels=tuple(channels), parameters=parameters, notes=tuple(card.notes))


def masses(path: PathLike) -> tuple[float, ...]:
    """The values of ``$MASS`` for which the card's files hold all histograms, ascending; empty if it uses none."""
    card = parse_card(read_text(path), os.fspath(path))
    return tuple(map(float, Shapes(card, Path(path).parent, None).masses()))


def _only_mass(shapes: Shapes) -> str:
    card, available = shapes.card, shapes.masses()
    agreeing = [mass for mass in available if Shapes(card, shapes.folder, mass).rates_agree()]
    if len(agreeing) != 1:
        hint = f"; its files have {listing(agreeing or available, 30)}" if available else ""
        raise InputError(f"{card.source}: the card uses $MASS, so choose a mass with --mass{hint}")
    card.notes.append(f"{card.source}: $MASS is {agreeing[0]}, the only one whose histograms have the card's rates")
    return agreeing[0]


def _strengths(card: Card, patterns: Mapping[str, str]) -> dict[str, str]:
    """The name of each signal process's strength."""
    chosen: dict[str, str] = {}
    for name, pattern in patterns.items():
        for process in select(pattern, dict.fromkeys(sorted(card.signals), ()), "signal process", card.source):
            if chosen.setdefault(process, name) != name:
                raise InputError(f"{card.source}: both '{chosen[process]}' and '{name}' would scale '{process}'")
    return dict.fromkeys(card.signals, STRENGTH) | chosen


def _processes(card: Card, shapes: Shapes, strength_of: Mapping[str, str]) -> dict[str, list[Process]]:
    cells: dict[Column, list[tuple[Row, Entry]]] = {column: [] for column in card.rates}
    for row in card.rows:
        for column, entry in row.entries.items():
            cells[column].append((row, entry))
    processes: dict[str, list[Process]] = {channel: [] for channel in card.observations}
    for column in card.rates:
        if column.process in strength_of:
            card.factors.setdefault(column, []).insert(0, strength_of[column.process])
        with np.errstate(all="ignore"):  # What overflows is refused, with its place, when the model is built.
            if process := read_process(column, cells[column], card, shapes):
                processes[column.channel].append(process)
    return processes


def _channel(name: str, processes: list[Process], card: Card, shapes: Shapes) -> Channel:
    count = card.observations[name]
    line = card.keyword_lines.get("observation", card.keyword_lines["rate"])
    data = shapes.nominal(Column(name, DATA))
    if data is None and count == -1:
        raise line.error(f"channel '{name}' has no observation, and no '{DATA}' histogram to take it from")
    if data is None and any(len(process.sample.yields) > 1 for process in processes):
        raise line.error(f"channel '{name}' has histograms, but no 'shapes' line covers its '{DATA}'")
    observed = np.array([count]) if data is None else data.values
    if count != -1 and abs(observed.sum() - count) > 0.005 * count:
        cause = f"the observation of channel '{name}' is {count:g}, but its histogram holds {observed.sum():g}"
        raise line.error(f"{cause}; -1 takes that")
    edges = () if data is None else data.edges
    for process in processes:
        comparable = [len(axis) for axis in process.edges] == [len(axis) for axis in edges]
        if comparable and not all(map(np.allclose, process.edges, edges)):
            card.note(
                line, f"{Column(name, process.sample.name)} has other bin edges than the data; bins pair by order"
            )
    return Channel(name, observed, tuple(process.sample for process in processes), edges)


def _formulas(card: Card) -> tuple[Formula, ...]:
    return tuple(definition for _, definition in card.declared.values() if isinstance(definition, Formula))


def _parameters(card: Card, strengths: list[str], mass: str | None) -> tuple[Parameter, ...]:
    parameters = {name: Parameter(name, 1.0, (0.0, math.inf)) for name in strengths}
    nuisances = parameters_of_rows(card.rows)
    for row in card.rows:
        if row.name in parameters or row.name in card.declared or row.name in card.constrained:
            raise row.line.error(f"'{row.name}' is also a signal strength, rateParam, extArg or param; rename one")
    parameters |= nuisances
    for name, (line, definition) in card.declared.items():
        if isinstance(definition, Parameter):
            parameters.setdefault(name, definition)
        elif name in card.constrained or name in strengths:
            raise line.error(f"'{name}' is a formula, so it can be neither a param nor the signal strength")
    for name, (line, parameter) in card.constrained.items():
        if name in strengths:
            raise line.error(f"the signal strength '{name}' cannot have a constraint")
        parameters[name] = parameter
    used = {name for factors in card.factors.values() for name in factors}
    for formula in _formulas(card):
        for name in names_in(formula.expression):
            used.add(name)
            if name == MASS and name not in card.declared and mass and is_number(mass):
                parameters.setdefault(name, Parameter(name, float(mass), fixed=True))
            if name not in parameters and name not in card.declared:
                hint = "; give --mass" if name == MASS else suggestion(name, card.names())
                raise card.declared[formula.name][0].error(f"the formula uses '{name}', which is not defined{hint}")
    for name, (line, _) in (card.declared | card.constrained).items():
        if name not in used:
            card.note(line, f"'{name}' acts on nothing")
    groups = _groups(card, parameters)
    return tuple(
        replace(p, fixed=p.fixed or name in card.frozen, groups=tuple(groups.get(name, ())))
        for name, p in parameters.items()
    )


def _groups(card: Card, parameters: Mapping[str, Parameter]) -> dict[str, dict[str, None]]:
    """The groups of each parameter."""
    groups: dict[str, dict[str, None]] = {}
    for group, members in card.groups.items():
        for line, name in members:
            if name not in parameters:
                raise line.error(f"there is no parameter '{name}' to put in the group{suggestion(name, parameters)}")
            groups.setdefault(name, {})[group] = None
    return groups

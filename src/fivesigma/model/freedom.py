"""Finds free parameters that the data cannot determine."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from ..arrays import Floats
from .effects import BinFactors, parameters_of
from .expression import names_in
from .parameters import Uniform
from .rough_yields import rough_yields
from .structure import Model

MAX_SHARED = 500
"""Free parameters that reach beyond one bin are compared with each other if there are at most this many."""
TOO_MANY = f"more than {MAX_SHARED} free parameters act on several bins or on whole samples"

_STEP = 1e-3
_SINGULAR = 1e-7


def undetermined(model: Model) -> Iterator[tuple[list[str], str]]:
    """Sets of free parameters, each with the reason why no bin pins it down, or with ``TOO_MANY``."""
    free = [p.name for p in model.parameters if not p.fixed and (p.constraint is None or p.constraint == Uniform())]
    homes = _single_bins(model, set(free))
    shared = [name for name in free if name not in homes]
    in_bin = defaultdict(list)
    for name, (index, content) in homes.items():
        if content:
            in_bin[index].append(name)
        else:
            yield [name], "it is free, and its bin is empty"
    for names in in_bin.values():
        if len(names) > 1:
            yield names, "they are free in the same bin"
    if len(shared) > MAX_SHARED:
        yield shared, TOO_MANY
        return
    slopes = dict(zip(shared, _slopes(model, shared), strict=True))
    for name in shared:
        slope = slopes.pop(name)
        if not slope.any():
            yield [name], "it is free, and changes no yield"
            continue
        slope[list(in_bin)] = 0  # A free factor of its own takes up all that a bin has to tell.
        if slope.any():
            slope /= np.abs(slope).max()  # Its square could underflow.
            slopes[name] = slope / np.linalg.norm(slope)
        else:
            yield [name], "every bin that it changes has a free factor of its own"
    if slopes:
        vectors, singular, _ = np.linalg.svd(np.array(list(slopes.values())), full_matrices=False)
        determined = (vectors[:, singular > _SINGULAR] ** 2).sum(axis=1)
        if tied := [name for name, share in zip(slopes, determined, strict=True) if share < 1 - 1e-6]:
            yield tied, "they are free, and a change of one can be undone by the others"


def _single_bins(model: Model, free: set[str]) -> dict[str, tuple[int, bool]]:
    """The free factors of a single bin, with its place among all bins and whether they multiply anything."""
    places: dict[str, set[int]] = defaultdict(set)
    filled, elsewhere = set(), {name for formula in model.formulas for name in names_in(formula.expression)}
    start = 0
    for channel in model.channels:
        for sample in channel.samples:
            for effect in sample.effects:
                if not isinstance(effect, BinFactors):
                    elsewhere.update(parameters_of(effect))
                    continue
                for index, name in enumerate(effect.parameters):
                    if name in free:
                        places[name].add(start + index)
                        filled.update([name] if sample.yields[index] else [])
        start += len(channel.observed)
    return {n: (min(bins), n in filled) for n, bins in places.items() if len(bins) == 1 and n not in elsewhere}


def _slopes(model: Model, names: list[str]) -> Iterator[Floats]:
    """How each parameter changes all bins, near the nominal point but with no factor at zero."""
    start = {name: model.nominal[name] or 0.1 for name in names}
    base = model.evaluate(start)
    uses = [[{n for e in s.effects for n in parameters_of(e)} for s in channel.samples] for channel in model.channels]
    for name in names:
        moved = model.evaluate(start | {name: start[name] * (1 + _STEP)})
        changed = {name} | {f.name for f in model.formulas if moved[f.name] != base[f.name]}
        parts = []
        for channel, used in zip(model.channels, uses, strict=True):
            samples = [sample for sample, own in zip(channel.samples, used, strict=True) if own & changed]
            changes = (rough_yields(sample, moved) - rough_yields(sample, base) for sample in samples)
            parts.append(sum(changes, np.zeros(len(channel.observed))))
        yield np.nan_to_num(np.concatenate(parts), posinf=0, neginf=0)

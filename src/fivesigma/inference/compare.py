"""Every p value that applies to a model, side by side."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from ..counting.inputs import chosen_beta
from ..errors import InputError, UntrustedResultError
from ..model import Model
from ..result import Result, Summary, Table
from ..sampling import ToyOptions
from ..sampling.batch import batchable
from .analysis import DataOptions
from .catalogue import CATALOGUE, chosen, without_worst_cases
from .options import prepare, subset
from .significance import WORST_CASES, Significance, significance
from .treatments import treated

RECOMMENDED = "checked"


class CompareOptions(DataOptions, ToyOptions, total=False):
    """The keywords of ``DataOptions`` and ``ToyOptions``."""


@dataclass(frozen=True, kw_only=True)
class Comparison(Result):
    """The result of each method, and why each one that is ``left_out`` does not apply."""

    methods: Mapping[str, Significance]
    left_out: Mapping[str, str]
    recommended: str | None

    def summary(self) -> Summary:
        rows = [
            (
                name + " *" * (name == self.recommended),
                *found.answer.cells(),
                "NOT TO BE TRUSTED" if found.untrusted else CATALOGUE[name].errs,
            )
            for name, found in self.methods.items()
        ]
        low, high = np.quantile([found.z for found in self.methods.values()], [0, 1], method="nearest")
        headline = f"z from {low:.2f} to {high:.2f}, by method"
        if self.recommended:
            headline += f"; the default (*) gives {self.methods[self.recommended].answer.cells()[0]}"
        return Summary(headline, [Table(rows)])


@batchable
def compare(
    model: Model,
    *,
    methods: str | Sequence[str] | None = None,
    treat: Mapping[str, str] | None = None,
    beta: float | None = None,
    **options: Unpack[CompareOptions],
) -> Comparison:
    """The significance by each of ``methods``: by default all that apply, with the reasons why the others do not.

    Nuisances that ``treat`` or the model marks ``supremum`` are those that the two worst-case methods search.
    """
    for name in options.keys() - CompareOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword {name!r}; the options are {', '.join(CompareOptions.__annotations__)}")
    marked = treated(model, treat)
    plain = without_worst_cases(marked)
    test = prepare(plain, "toys", 1.0, options)  # what is wrong for every method is an error, and no reason to skip one
    test.analysis.observed.free()
    one_bin = np.count_nonzero(test.analysis.signal()) == 1  # elsewhere a total count is a poor statistic
    names = chosen(methods, CATALOGUE, [name for name, way in CATALOGUE.items() if one_bin or way.statistic != "count"])
    chosen_beta(beta, names)
    found, left_out = {}, {}
    for name in names:
        method, statistic, ensemble, _ = CATALOGUE[name]
        own: dict[str, Any] = subset(options, DataOptions if method == "asymptotic" else CompareOptions)
        own |= {"method": method, "statistic": statistic, "ensemble": ensemble, "rng": test.sampler.seed}
        own["beta"] = beta if method == "confidence-set" else None
        try:
            found[name] = significance(marked if method in WORST_CASES else plain, **own)
        except (InputError, UntrustedResultError) as reason:
            if methods:
                raise
            left_out[name] = str(reason).removeprefix(f"{model.source}: ")
    doubts = "; ".join(f"{name}: {result.untrusted}" for name, result in found.items() if result.untrusted)
    reasons = [f"{', '.join(names)} left out: {reason}." for reason, names in _owners(left_out.items()).items()]
    return Comparison(
        methods=found,
        left_out=left_out,
        recommended=RECOMMENDED if RECOMMENDED in found else None,
        method="compare",
        seed=test.sampler.seed,
        notes=(*_merged(found, test.analysis.notes), *reasons),
        untrusted=doubts or None,
    )


def _merged(found: Mapping[str, Significance], shared: Sequence[str]) -> list[str]:
    """Each note once, with the methods that it concerns. The table itself shows where the asymptotic formula is off."""
    return [
        note if note in shared or len(names) == len(found) else f"{', '.join(names)}: {note}"
        for note, names in _owners((name, note) for name, result in found.items() for note in result.notes).items()
        if not note.startswith("The asymptotic formula disagrees")
    ]


def _owners(texts: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """The methods that gave each text."""
    owners: dict[str, list[str]] = {}
    for name, text in texts:
        owners.setdefault(text, []).append(name)
    return owners

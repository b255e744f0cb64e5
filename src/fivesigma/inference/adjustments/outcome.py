"""What a method found, and the conditions that the adjustments share."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from ...errors import InputError
from ...model.names import listing
from ..hypotheses import TRUTH
from ..options import Test
from ..pvalue import PValue
from ..treatments import marked


class Adjusted(NamedTuple):
    """An answer, with the unadjusted tails behind it by ensemble, and Bartlett's ``factor`` if it has one."""

    answer: PValue
    ensembles: Mapping[str, PValue]
    notes: list[str]
    untrusted: str | None = None
    factor: float | None = None


def require(test: Test, method: str, ensembles: Collection[str], without: Collection[str], truth: bool = False) -> None:
    """Refuse other ``ensembles``, the treatments in ``without``, and unless allowed a separate ``truth``."""
    likelihood = test.analysis.likelihood
    if test.ensemble not in ensembles:
        raise InputError(f"ensemble: the {method} method takes {' or '.join(ensembles)}, not {test.ensemble}")
    for treatment in without:
        if names := [likelihood.names[p] for p in np.flatnonzero(marked(likelihood, treatment))]:
            raise InputError(
                f"{likelihood.model.source}: the {method} method cannot treat {listing(names, 3)} as {treatment}; "
                "use the method toys, or --treat NAME=plug-in"
            )
    if TRUTH in likelihood.names and not truth:
        raise InputError(f"truth: the {method} method draws toys from fits of the model itself")

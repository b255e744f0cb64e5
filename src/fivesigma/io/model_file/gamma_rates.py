"""Rate uncertainties whose nuisance has a gamma prior."""

from dataclasses import dataclass

import numpy as np

from ...model import Formula, Operation
from .faults import Fault, KeyPath, at
from .priors import multipliers
from .schema import ModelEntry, NuisanceEntry, RateEntry

ANTICORRELATED = (
    "two anticorrelated acceptances cannot both have a gamma prior: a gamma variable has no upper end, so whatever "
    "falls as it rises would turn negative. Give the fraction of events in one selection a gaussian or uniform prior "
    "with bounds [0, 1], and scale the other by the formula 1 - fraction"
)


@dataclass(frozen=True)
class GammaRate:
    """A gamma-distributed factor near 1, as wide as the largest of the rate uncertainties that share it."""

    name: str
    size: float

    def entry(self, declared: NuisanceEntry) -> NuisanceEntry:
        """The declaration with its width, and its value to show that a rate may use it."""
        return declared.model_copy(update={"sigma": self.size, "value": 1.0})

    def factor(self, rate: RateEntry) -> Formula | None:
        """What multiplies a sample whose uncertainty is smaller than the largest."""
        share = abs(_size(rate)) / self.size
        expression = Operation("+", (1 - share, Operation("*", (share, self.name))))
        return None if share == 1 else Formula(f"{self.name}@{abs(_size(rate))!r}", expression)


def gamma_rates(model: ModelEntry) -> dict[str, GammaRate]:
    """The gamma nuisances that take their width from their rates. Anticorrelated uses of any are refused."""
    gammas = {name: entry for name, entry in model.nuisances.items() if entry.prior == "gamma"}
    for name in gammas.keys() & model.formulas.keys():
        raise Fault(("nuisances", name), f"a formula takes no prior of its own. In particular, {ANTICORRELATED}")
    uses: dict[str, list[tuple[KeyPath, RateEntry]]] = {}
    for channel_name, channel in model.channels.items():
        for sample_name, sample in channel.samples.items():
            for name, rates in sample.rate.items():
                if name in gammas and gammas[name].value is None:
                    path: KeyPath = ("channels", channel_name, "samples", sample_name, "rate", name)
                    uses.setdefault(name, []).extend((path, rate) for rate in rates)
    found = {}
    for name, own in uses.items():
        sizes, signs = [], set()
        for path, rate in own:
            with at(*path):
                sizes.append(_size(rate))
            signs.add(np.sign(sizes[-1]))
            if {-1, 1} <= signs:
                raise Fault(path, ANTICORRELATED)
        if not gammas[name].model_fields_set & {"count", "scale", "sigma", "centre"} and any(sizes):
            for path, rate in own:
                if rate.size is None and rate.up != -(rate.down or 0):
                    raise Fault(path, "a gamma prior has a shape of its own, so give its width as one number")
            found[name] = GammaRate(name, max(map(abs, sizes)))
    return found


def _size(rate: RateEntry) -> float:
    up, down = multipliers(rate)
    return (up - down) / 2 if rate.size is None else rate.size

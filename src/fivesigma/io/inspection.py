"""The summary of a model, with its likely mistakes."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from ..model import Model, Parameter
from ..model.mistakes import ADVICE, Finding, find_mistakes, yields_at
from ..model.names import counted, listing
from ..model.parameters import PRIOR_NAMES
from ..result import Result, Summary, Table

_SHOWN_CHANNELS = 40
_SHOWN_FINDINGS = 6


@dataclass(frozen=True)
class ChannelTotals:
    """A channel's size and its events: observed, expected at mu = 0, and added by mu = 1."""

    bins: int
    samples: int
    observed: float
    background: float
    signal: float


@dataclass(frozen=True, kw_only=True)
class Check(Result):
    """What a model holds. ``parameters`` counts them by prior."""

    source: str
    digest: str
    poi: str | None
    channels: dict[str, ChannelTotals]
    parameters: dict[str, int]
    free: tuple[str, ...]
    formulas: int
    findings: tuple[Finding, ...]

    def summary(self) -> Summary:
        bins = sum(channel.bins for channel in self.channels.values())
        sizes = (
            counted(len(self.channels), "channel"),
            counted(bins, "bin"),
            counted(sum(self.parameters.values()), "parameter"),
        )
        verdict = f"{counted(len(self.findings), 'finding')} to look at" if self.findings else "no mistakes found"
        rows = [
            [name, str(c.bins), str(c.samples), f"{c.observed:.10g}", f"{c.background:.6g}", f"{c.signal:.4g}"]
            for name, c in self.channels.items()
        ]
        facts = {
            "Signal strength": self.poi or "none",
            "Parameters": ", ".join(f"{count} {kind}" for kind, count in self.parameters.items()),
            "Free": listing(self.free),
            "Formulas": str(self.formulas or ""),
        }
        tables = [
            Table(_first(rows, _SHOWN_CHANNELS), ("Channel", "Bins", "Samples", "Observed", "Background", "Signal")),
            Table([[label, text] for label, text in facts.items() if text]),
        ]
        for kind, title in ADVICE.items():
            if found := [[f"{f.place}: {f.detail}"] for f in self.findings if f.kind == kind]:
                tables.append(Table(_first(found, _SHOWN_FINDINGS), title=title))
        return Summary(f"{self.source}: {', '.join(sizes)}; {verdict}", tables)


def _first(rows: list[list[str]], most: int) -> list[list[str]]:
    if len(rows) <= most + 1:
        return rows
    return [*rows[:most], [f"and {len(rows) - most} more (see --json)", *[""] * (len(rows[0]) - 1)]]


def _kind(parameter: Parameter) -> str:
    return "fixed" if parameter.fixed else PRIOR_NAMES[type(parameter.constraint)]


@np.errstate(all="ignore")  # Yields that are not finite become findings.
def check(model: Model) -> Check:
    """Summarise the model, and look for same-sign shifts, empty or negative bins, templates of one or two Monte
    Carlo events, and parameters that nothing constrains.
    """
    null, tested = yields_at(model, 0.0), yields_at(model, 1.0)
    channels = {}
    for c in model.channels:
        background, signal = float(null[c.name].sum()), float((tested[c.name] - null[c.name]).sum())
        channels[c.name] = ChannelTotals(len(c.observed), len(c.samples), float(c.observed.sum()), background, signal)
    return Check(
        method="check",
        source=model.source,
        digest=model.digest,
        poi=model.poi,
        channels=channels,
        parameters=dict(Counter(map(_kind, model.parameters)).most_common()),
        free=tuple(parameter.name for parameter in model.parameters if _kind(parameter) == "flat"),
        formulas=len(model.formulas),
        findings=tuple(find_mistakes(model)),
        notes=model.notes,
    )

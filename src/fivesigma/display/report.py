"""All of an analysis on one page."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from ..errors import InputError
from ..inference.analysis import choice
from ..inference.diagnostics import Yields
from ..inference.options import METHODS, TestOptions
from ..io.writing import write_file
from ..model import Model
from ..result import Table
from ..sampling.batch import BATCH_OPTIONS, seed_from
from .files import check_destination
from .findings import Report, findings
from .page import Concern, Section, page
from .plots.spectra import MOST_PANELS, has_room

SECTIONS = {
    "significance": ("Significance", "The statistic without a signal. The shaded tail is the p value."),
    "limit": ("Upper limit", "Strengths are excluded where the curve lies below the red line."),
    "scan": ("Best fit", "The profile likelihood of the signal strength."),
    "yields": ("Yields", "Data and the prediction after the fit."),
    "gof": ("Goodness of fit", "The deviance, were the best fit true. The shaded tail is the p value."),
    "compatibility": ("Channels", "The signal strength of each channel, with the nuisances shared."),
    "pulls": ("Pulls", "Each nuisance's fitted value and error, in units of its prior width."),
    "impacts": ("Impacts", "How the signal strength moves when one nuisance is held a sigma away."),
    "correlations": ("Correlations", "The correlations of the best fit, from the Hessian."),
}
MOST_CHANNELS = 4 * MOST_PANELS
"""Channels beyond these many are drawn only as totals."""


def report(
    model: Model,
    path: str | os.PathLike[str],
    *,
    method: str = "toys",
    cl: float = 0.95,
    command: str | None = None,
    **options: Unpack[TestOptions],
) -> Report:
    """Write the significance, the limit and the checks of the fit as one self-contained HTML page.

    With ``blind``, nothing on it depends on the observed counts. ``command`` is shown as the way to reproduce it, in
    place of this call. The other keywords are those of ``TestOptions``.
    """
    check_destination(path, (".html", ".htm"))
    choice("method", method, METHODS)
    for name in ("shard", "alternative"):
        if options.get(name) is not None:
            raise InputError(f"{name}: a report does not take this option; use it with significance or cls")
    if options.get("rng") is not None:
        options["rng"] = seed_from(options["rng"])
    found = findings(model, method=method, cl=cl, **options)
    replaced = options.get("blind") or options.get("inject") is not None
    digest = (
        model.with_observed({c.name: np.zeros(len(c.observed)) for c in model.channels}) if replaced else model
    ).digest
    command = command or _call(model, path, {"method": method, "cl": cl, **options})
    facts = [
        ("model", model.source),
        ("digest of the model" + (", without its data" if replaced else " and its data"), digest),
        ("seed", str(seed_from(options.get("rng")))),
        ("version", f"fivesigma {found.version}"),
        *((f"left out: {name}", reason) for name, reason in found.left_out.items()),
    ]
    title, banner = f"Report on {Path(model.source).name}", _banner(found.blind, options.get("inject"))
    answer = "NOT TO BE TRUSTED: see below. " * bool(found.untrusted) + found.answer
    content = page(title, banner, answer, _concerns(found), list(_sections(found)), command, Table(facts))
    write_file(Path(path), content.encode(), force=True)
    return replace(found, path=str(path), digest=digest, command=command)


def _call(model: Model, path: str | os.PathLike[str], options: dict[str, Any]) -> str:
    def text(value: Any) -> str:
        return f"fivesigma.load({value.source!r})" if isinstance(value, Model) else repr(value)

    ignored = (*BATCH_OPTIONS, "threads", "progress")
    keywords = [f"{name}={text(value)}" for name, value in options.items() if value is not None and name not in ignored]
    return f"fivesigma.report({', '.join([text(model), repr(os.fspath(path)), *keywords])})"


def _banner(blind: bool, inject: float | None) -> str:
    if blind:
        return "Blind: the data were not used. The limit sees the nominal background, and all else the signal too."
    return "" if inject is None else f"The data were replaced by the expectation at a signal strength of {inject:g}."


def _title(name: str) -> str:
    return SECTIONS[name][0] if name in SECTIONS else name[0].upper() + name[1:]


def _concerns(found: Report) -> list[Concern]:
    """What makes the answer untrustworthy, and then every note, once, under the first section that has it."""
    grave = [Concern(_title(name), f"No result: {reason}.", True) for name, reason in found.failed.items()]
    remarks: dict[str, str] = {}
    for name in (*SECTIONS, *found.results):
        if result := found.results.get(name):
            remarks |= {note: _title(name) for note in result.notes if note not in remarks}
    grave += [
        Concern(_title(n), f"Not to be trusted: {r.untrusted}.", True) for n, r in found.results.items() if r.untrusted
    ]
    return grave + [
        Concern(title, note) for note, title in remarks.items() if not note.startswith("The data were replaced")
    ]


def _sections(found: Report) -> Iterator[Section]:
    for name, (title, caption) in SECTIONS.items():
        if result := found.results.get(name):
            figures = [(result, caption)]
            if isinstance(result, Yields):
                figures += _more_yields(result)
            if name == "impacts":
                shapes = ((key, one) for key, one in found.results.items() if key.startswith("variations"))
                figures += [(one, f"{_title(key)}, before the fit.") for key, one in shapes]
            yield Section(title, result, figures)


def _more_yields(yields: Yields) -> Iterator[tuple[Yields, str]]:
    yield replace(yields, view="pre-fit"), "Data and the prediction before the fit."
    binned = [name for name, channel in yields.channels.items() if len(channel.observed) > 1]
    if not has_room([len(channel.observed) for channel in yields.channels.values()]):
        for first in range(0, min(len(binned), MOST_CHANNELS), MOST_PANELS):
            some = {name: yields.channels[name] for name in binned[first : first + MOST_PANELS]}
            caption = f"After the fit, channels {first + 1} to {first + len(some)} of {len(binned)} with several bins."
            yield replace(yields, channels=some), caption
    if yields.merged and len(yields.merged.observed) > 1:
        yield replace(yields, view="merged"), "All bins after the fit, merged by s/b at a signal strength of 1."

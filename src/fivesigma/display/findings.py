"""The calculations behind a report, and its answer in words."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ..errors import InputError, UntrustedResultError
from ..inference import diagnostics
from ..inference.analysis import DataOptions
from ..inference.limit import limit
from ..inference.limit_results import Limit, percent, stated
from ..inference.options import subset
from ..inference.significance import Significance, significance
from ..model import Model
from ..result import Result, Summary, Table
from ..sampling import ToyOptions
from ..sampling.batch import batchable

CHECK_PRECISION = 0.1
"""The relative error to which the checks of the fit need their p values."""
WORTH_TOYS = 0.1
"""The channels' compatibility, whose toys can be slow, gets them only below this asymptotic p."""
SHAPES = 3


@dataclass(frozen=True, kw_only=True)
class Report(Result):
    """The ``answer`` in words, and the ``results`` behind it by name.

    ``left_out`` says why a check does not apply to the model, and ``failed`` why a calculation gave no result.
    """

    answer: str
    results: Mapping[str, Result]
    left_out: Mapping[str, str]
    failed: Mapping[str, str]
    blind: bool
    path: str | None = None
    digest: str | None = None
    command: str | None = None

    def summary(self) -> Summary:
        return Summary(self.answer, [Table([("written to", self.path)])] if self.path else [])


@batchable
def findings(model: Model, *, method: str, cl: float, **options: Any) -> Report:
    """Run the tests and the checks. Blind, the limit sees the nominal background, and all else the signal too."""
    results: dict[str, Any] = {}
    left_out, failed = {}, {}
    blind = bool(options.get("blind")) and options.get("inject") is None
    testable = model.poi is not None and not model.parameter[model.poi].fixed
    with_signal = options | ({"inject": 1.0} if blind and testable else {})
    data = subset(with_signal, DataOptions)

    def run(name: str, calculation: Callable[..., Result], *arguments: Any, **keywords: Any) -> Any:
        try:
            results[name] = calculation(model, *arguments, **keywords)
        except UntrustedResultError as error:
            failed[name] = str(error)
        except InputError as error:
            if name in ("pulls", "significance", "limit"):  # these fail only if the model or an option is bad
                raise
            left_out[name] = str(error).removeprefix(f"{model.source}: ")
        return results.get(name)

    run("pulls", diagnostics.pulls, **data)
    if testable:
        run("limit", limit, method=method, cl=cl, **options)
        run("significance", significance, method=method, **with_signal)
        run("scan", diagnostics.scan, **data)
        ranking = run("impacts", diagnostics.impacts, **data)
        ranked = [name for name, impact in ranking.parameters.items() if impact.pull is not None] if ranking else []
        for name in ranked[:SHAPES]:
            run(f"variations of {name}", diagnostics.variations, name)
    run("yields", diagnostics.yields, **data)
    run("correlations", diagnostics.correlations, **data)
    if options.get("blind") or options.get("inject") is not None:
        left_out |= dict.fromkeys(("gof", "compatibility"), "expected data always fit")
    else:
        toys = subset(options, ToyOptions)
        toys |= {"precision": CHECK_PRECISION} if method == "toys" and not toys.get("toys") else {}
        run("gof", diagnostics.gof, method=method, **data, **toys)
        rough = testable and run("compatibility", diagnostics.compatibility, method="asymptotic", **data)
        if rough and rough.p < WORTH_TOYS and method == "toys":
            run("compatibility", diagnostics.compatibility, **data, **toys)
    doubts = [f"{name}: {result.untrusted}" for name, result in results.items() if result.untrusted]
    doubts += [f"{name}: {reason}" for name, reason in failed.items()]
    main = results.get("limit") or results.get("significance") or results.get("gof")
    return Report(
        answer=_answer(results, blind) if testable else _answer_without_signal(results),
        results=results,
        left_out=left_out,
        failed=failed,
        blind=blind,
        method=method,
        statistic=main and main.statistic,
        ensemble=" and ".join(dict.fromkeys(r.ensemble for r in results.values() if r.ensemble)) or None,
        seed=main and main.seed,
        notes=tuple(dict.fromkeys(note for result in results.values() for note in result.notes)),
        untrusted="; ".join(doubts) or None,
    )


def _answer(results: Mapping[str, Any], blind: bool) -> str:
    sentences = []
    if found := results.get("significance"):
        sentences.append(_evidence(found, results.get("scan"), blind))
    if upper := results.get("limit"):
        sentences.append(_exclusion(upper, blind))
    return " ".join(sentences) or "No trustworthy answer was reached."


def _evidence(found: Significance, scan: diagnostics.Scan | None, blind: bool) -> str:
    z, p = found.answer.cells()
    best = f"the best fit is {scan.parameter} = {diagnostics.with_reach(scan.best, scan.interval)}" if scan else ""
    if blind:
        return f"The nominal signal would show with a significance of {z}."
    if found.p >= 0.5:
        return f"There is no excess over the background{': ' * bool(best)}{best}."
    verdict = "no significant excess" if found.z < 2 else "an excess"
    return f"The data show {verdict}, with {z} and {p}{'; ' * bool(best)}{best}."


def _exclusion(upper: Limit, blind: bool) -> str:
    expected, level = stated(upper.expected[2], upper.expected_error[2]), f"at {percent(upper.cl)} CL"
    if not math.isfinite(upper.expected[2] if blind else upper.observed):
        return f"There is no upper limit on {upper.poi} {level}."
    if blind:
        return f"Without a signal, the expected limit is {upper.poi} < {expected} {level}."
    observed = stated(upper.observed, upper.observed_error)
    return f"The upper limit is {upper.poi} < {observed} {level}, where {expected} was expected without a signal."


def _answer_without_signal(results: Mapping[str, Any]) -> str:
    check = results.get("gof")
    return "No signal strength is free to be tested." + (f" The goodness of fit is {check.p_text()}." if check else "")

"""How surprising is the best of many signals?"""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from ...arrays import Floats
from ...errors import InputError
from ...io.spectrum import to_spectrum
from ...model import Model
from ...sampling import Sampler, ToyOptions
from ...sampling.batch import batchable
from .. import notes
from ..analysis import JOINT_ENSEMBLES, Analysis, choice
from ..calibration import ENSEMBLES, calibrate
from ..pvalue import PValue
from ..treatments import treated, untreated
from . import goodness
from .blinding import blinded
from .calibrations import Tails, Target, by_gaussians, by_toys, by_upcrossings, local_by_toys
from .family import SIDES, Family
from .orderings import ORDERINGS
from .points import find_points
from .results import TITLES, Bump, Curve
from .search import Search, search_points, search_spectrum

METHODS = ("toys", "gaussian", "upcrossings")


@batchable(toyless=("upcrossings",))
def bump(
    source: Any,
    *,
    edges: Any = None,
    background: Any = None,
    fixed: bool = False,
    energy: float | None = None,
    signal: Any = None,
    width: Any = None,
    locations: Any = None,
    patchset: Any = None,
    blind: bool = False,
    inject: float | None = None,
    inject_at: str | float | None = None,
    range: Sequence[float] | None = None,
    sides: str = "peaks",
    weight: Any = None,
    statistic: str | Sequence[str] | None = None,
    method: str = "toys",
    ensemble: str | None = None,
    treat: Mapping[str, str] | None = None,
    **options: Unpack[ToyOptions],
) -> Bump:
    """The local and the global significance of the best of many signals.

    ``source`` is a spectrum: a file, a UHI histogram, or counts with their ``edges``. Its ``background`` is a family's
    name, or templates (columns' names, histograms or arrays) with free coefficients unless ``fixed``; ``energy`` is
    that of the collisions. The ``signal`` is ``gaussian``, ``breit-wigner``, ``cauchy``, ``window``, a histogram to
    slide along, or a density ``f(x, location, width)``. ``width`` is a number, ``"4%"``, ``"2bins"``, a pair to scan,
    or a function of the location. ``locations``, a number or a list, replaces the automatic grid.

    Or ``source`` is a family: a file with a ``patchset``, a datacard with ``$MASS``, ``SignalPoints``, or a list or a
    mapping of models. ``blind`` replaces its data by the nominal background, and ``inject`` by that with the signal
    named ``inject_at``, at this strength.

    ``range`` is where to search, and ``sides`` is ``peaks``, ``troughs`` or ``both``. ``statistic`` picks some of
    ``sup``, ``ave`` and ``exp``; the last two average with a ``weight``, a function or a formula in ``x``. ``method``
    is ``toys``, ``gaussian`` or ``upcrossings``. ``ensemble`` and ``treat`` are as in ``significance``.
    """
    side, names = SIDES[choice("sides", sides, SIDES)], _statistics(statistic, choice("method", method, METHODS))
    asked = choice("ensemble", ensemble or ("checked" if method == "toys" else "plug-in"), ENSEMBLES)
    if method != "toys" and (treat or asked not in ENSEMBLES[:2]):
        raise InputError(f"{'treat' if treat else 'ensemble'}: the {method} method has only plug-in; use toys")
    if method == "upcrossings":
        unused = {name: options.get(name) for name in ("toys", "precision")}
        _refuse(unused | {"sampling": options.get("sampling") == "plain"}, "the upcrossings method draws no toys")
    if names == ["sup"]:
        _refuse({"weight": weight}, "only ave and exp average with a weight; range limits where sup looks")
    if inject is None:
        _refuse({"inject_at": inject_at}, "give the signal's strength too, with --inject")
    if range is not None and np.shape(range) != (2,):
        raise InputError(f"range: expected a low and a high end, not {range!r}")
    sampler = Sampler(**options)

    def analyse(model: Model) -> Analysis:
        model = untreated(model, asked) if asked in JOINT_ENSEMBLES else model
        analysis = Analysis(treated(model, treat), needs_signal=False)
        analysis.seed = sampler.seed
        return analysis

    shapes = {"background": background, "fixed": fixed, "energy": energy}
    shapes |= {"signal": signal, "width": width, "locations": locations}
    with sampler:
        if points := find_points(source, patchset):
            _refuse(
                shapes | {"edges": edges}, "it is for a spectrum, but models bring their own background and signals"
            )
            if blind or inject is not None:
                points = blinded(points, inject, inject_at, signed=side <= 0)
            search = search_points(points, analyse, side, range, weight)
        else:
            _refuse({"blind": blind, "inject": inject}, "it is for models; a spectrum has no nominal expectation")
            search = search_spectrum(to_spectrum(source, edges), analyse, side, range, weight, **shapes)
        return _hunt(search, names, sides, method, asked, sampler)


def _statistics(given: str | Sequence[str] | None, method: str) -> list[str]:
    words = given.split(",") if isinstance(given, str) else given or ()
    chosen = {choice("statistic", word.strip().lower().removesuffix("lr"), ORDERINGS) for word in words}
    if method == "upcrossings" and chosen - {"sup"}:
        raise InputError("statistic: upcrossings bound sup alone; use toys or gaussian for ave and exp")
    return ["sup"] if method == "upcrossings" else [name for name in ORDERINGS if name in (chosen or ORDERINGS)]


def _refuse(options: Mapping[str, Any], reason: str) -> None:
    for name, value in options.items():
        if value is not None and value is not False:
            raise InputError(f"{name}: {reason}")


def _hunt(search: Search, names: list[str], sides: str, method: str, ensemble: str, sampler: Sampler) -> Bump:
    family, (q, errors, strengths) = search.family, search.family.observe()
    q = np.where(q > errors, q, 0)
    best, orderings = int(q.argmax()), {name: ORDERINGS[name](search.weights) for name in names}
    log_p, z = _local(q, family.side)
    curve = Curve(q=q, p=np.exp(log_p), z=z, signal=strengths, weights=search.weights, **search.places)
    fit = goodness.judge_background(search, best, q[best], sampler)
    # The outcome itself is in the tail, and so is any that the fits cannot tell from it.
    lowest = np.maximum(q - errors, 0)
    targets = {name: Target(one, float(one(lowest[None])[0]) - 1e-12) for name, one in orderings.items()}
    chosen, answers = _calibrate(family, targets if q.any() else {}, method, ensemble, sampler)
    found = answers[chosen].found or dict.fromkeys(names, PValue(1.0, 0.0))
    local = PValue(float(curve.p[best]), float(z[best]))
    exact = local_by_toys(family, best, lowest[best], chosen, sampler) if method == "toys" and q.any() else None
    trials = _trials_factor(found[names[0]], exact or local) if q.any() else (None, None)
    remarks = [*search.notes, *family.analysis.notes, *goodness.about_background(fit)]
    if q.any():
        remarks += _about_search(family, curve, best, method, exact)
        remarks += _about_toys(family, targets, chosen, answers, sampler)
    else:
        remarks.append("No signal improves the fit, so p = 1 and z = 0.")
    runs = [(TITLES[name], one.distribution, targets[name].threshold) for name, one in found.items()]
    doubts = [notes.distrust(f"the p of {title}", run, run.tail(start)) for title, run, start in runs if run]
    return Bump(
        location=curve.location(best),
        width=None if curve.widths is None else float(curve.widths[best]),
        signal=float(strengths[best]),
        q=float(q[best]),
        local=local,
        local_by_toys=exact,
        global_=found,
        trials_factor=trials[0],
        trials_factor_error=trials[1],
        observed={name: float(one(q[None])[0]) for name, one in orderings.items()},
        sides=sides,
        toys=sum(one.toys for one in found.values()),
        failed_toys=sum(one.failed_toys for one in found.values()),
        ensembles={name: tails.found for name, tails in answers.items()} if method == "toys" else {},
        background=fit,
        best=best,
        curve=curve,
        method=method,
        statistic=", ".join(names),
        ensemble=chosen,
        seed=sampler.seed,
        notes=tuple(remarks),
        untrusted=next(filter(None, [goodness.distrust(fit, search.unexplained), *doubts]), None),
    )


def _calibrate(
    family: Family, targets: Mapping[str, Target], method: str, ensemble: str, sampler: Sampler
) -> tuple[str, dict[str, Tails]]:
    """The name of the ensemble that gives the answer, and the tails in each that was run."""
    if targets and method == "toys":
        return calibrate(family.analysis, ensemble, sampler, partial(by_toys, family, targets))
    name = "plug-in" if ensemble == "checked" else ensemble
    if not targets:
        return name, {name: Tails({})}
    if method == "gaussian":
        return name, {name: by_gaussians(family, targets, sampler)}
    return name, {name: by_upcrossings(family, targets["sup"].threshold)}


def _local(q: Floats, side: int) -> tuple[Floats, Floats]:
    """The logarithm of the asymptotic p value, and its one-sided significance."""
    log_p = np.where(q > 0, np.minimum(log_ndtr(-np.sqrt(q)) + math.log(1 if side else 2), 0), 0)
    return log_p, np.where(log_p < 0, -ndtri_exp(log_p), 0)


def _trials_factor(found: PValue, local: PValue) -> tuple[float, float]:
    """The global p value over the local one, and its error. It goes by z where a p value underflows."""
    logs = [math.log(one.p) if one.p else float(log_ndtr(-one.z)) for one in (found, local)]
    errors = [one.p_error / one.p if one.p else one.z * one.z_error for one in (found, local)]
    factor = math.exp(min(logs[0] - logs[1], 700))
    return factor, 0.0 if found.is_bound else factor * math.hypot(*errors)


def _about_search(family: Family, curve: Curve, best: int, method: str, local: PValue | None) -> Iterator[str]:
    shares = family.directions.by_counts[best] ** 2 * family.directions.yields
    events = shares.sum() ** 2 / np.sum(shares**2 / family.directions.yields)
    if local:
        shown = f"a local z of {curve.z[best]:.2f}"
        yield from notes.about_asymptotics(local.z, local.z_error, curve.z[best], shown)
    elif method != "toys" and events < notes.FEW_EVENTS:
        yield (
            f"The best signal rests on about {events:.2g} background events, too few for the {method} method to be "
            "reliable. The default method, toys, needs no approximation."
        )
    if method == "upcrossings":
        loose = len(curve.labels) > 1 or any(curve.rows or ())
        yield "The global p value is an upper bound" + (", and a loose one in two dimensions." if loose else ".")


def _about_toys(
    family: Family, targets: Mapping[str, Target], chosen: str, answers: Mapping[str, Tails], sampler: Sampler
) -> Iterator[str]:
    shown = {name: next(iter(tails.found.values())).cells()[0] for name, tails in answers.items()}
    yield from notes.about_ensembles(family.analysis, chosen, {n: t.boldness for n, t in answers.items()}, shown)
    for name, one in answers[chosen].found.items():
        if one.is_bound:
            yield f"None of {one.toys:,} toys reached the observed {TITLES[name]}: its p is a bound, at 95% confidence."
        if one.distribution:
            tail = one.distribution.tail(targets[name].threshold)
            yield from notes.about_toys(f"the p of {TITLES[name]}", one.distribution, tail, sampler)

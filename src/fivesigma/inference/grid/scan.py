"""Tests each point of a grid as a task of its own, with more toys where the verdict is close."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Unpack

from ...errors import InputError, UntrustedResultError
from ...model import Model
from ...model.names import counted, listing
from ...sampling import Sampler, ToyOptions
from ...sampling.batch import batchable
from ..analysis import choice, strength
from ..asymptotics import BANDS, AsymptoticCLs
from ..cls import CLs, cls
from ..limit.criterion import level
from ..options import METHODS, TestOptions, subset
from .contours import find_contour, height
from .results import MEDIAN, Grid, GridPoint
from .signals import Models, Signals, read_signals

SURVEY_PRECISION = 0.1
NEAR = 0.1
"""A verdict is plain if the observed and the median CLs lie this far from the level in z, beyond three errors."""
SHOWN_FAILURES = 10


def grid(
    models: Models,
    mu: float = 1.0,
    *,
    method: str = "toys",
    cl: float = 0.95,
    limits: bool = False,
    labels: Sequence[str] | str | None = None,
    only: Sequence[str] | str | None = None,
    **options: Unpack[TestOptions],
) -> Grid:
    """CLs of a signal of strength ``mu`` at every point, with the upper ``limits`` if asked, and the contour.

    ``models`` is ``SignalPoints``, a list of models, or a dict from a mass, a tuple of values or a name to a model (or
    to a function that loads it). ``labels`` names the values, and ``only`` picks points by name or glob. A point that
    fails is reported with the rest. The other keywords are those of ``TestOptions``; shards and clusters split the grid
    by points, for either method.
    """
    mu, method = strength("mu", mu), choice("method", method, METHODS)
    level(cl)
    return _grid(read_signals(models, labels, only), mu=mu, method=method, cl=cl, limits=limits, **options)


class Tested(NamedTuple):
    """A point with the effort that was asked for it, which tells a top-up whether to test it again."""

    point: GridPoint
    statistic: str | None = None
    effort: tuple[float | None, float | None] = (None, None)


@dataclass(frozen=True)
class PointTest:
    """The test of one point. It can be pickled."""

    mu: float
    method: str
    cl: float
    limits: bool
    options: dict[str, Any]

    @property
    def effort(self) -> tuple[float | None, float | None]:
        return self.options.get("toys"), self.options.get("precision")

    def __call__(self, given: tuple[GridPoint, Model]) -> Tested:
        point, model = given
        try:
            found, stopped_early = self._cls(model)
            point = replace(self._with_cls(point, found), stopped_early=stopped_early)
            return Tested(self._with_limit(point, model) if self.limits else point, found.statistic, self.effort)
        except (InputError, UntrustedResultError) as error:
            return Tested(replace(given[0], error=str(error)))

    def accepts(self, saved: Tested) -> bool:
        """Whether a saved point is as good as this test would make it."""
        (toys, precision), (saved_toys, saved_precision) = self.effort, saved.effort
        finer = bool(precision and saved_precision and saved_precision <= precision)
        plain = saved.point.stopped_early and not (toys or self.limits)
        return not saved.point.error and toys == saved_toys and (precision == saved_precision or finer or plain)

    def _cls(self, model: Model) -> tuple[CLs, bool]:
        run: Callable[..., CLs] = functools.partial(cls, model, self.mu)
        toys, precision = self.effort
        if self.method == "toys" and not toys and (precision or 0) < SURVEY_PRECISION:
            # The formula only chooses the order of work: where it sees a close call, a survey would be wasted.
            formula = {name: self.options.get(name) for name in ("blind", "inject", "uncapped", "alternative")}
            if self._is_plain(run(method="asymptotic", threads=1, **formula).asymptotic):
                survey = run(**self.options | {"precision": SURVEY_PRECISION})
                if not survey.untrusted and (self._is_plain(survey) or not survey.toys):
                    return survey, survey.toys > 0
        return run(method=self.method, **self.options), False

    def _is_plain(self, found: CLs | AsymptoticCLs) -> bool:
        errors = (found.cls_error, found.expected_error[MEDIAN]) if isinstance(found, CLs) else (0.0, 0.0)
        return all(
            height(value + 3 * error) > height(1 - self.cl) + NEAR
            or height(value - 3 * error) < height(1 - self.cl) - NEAR
            for value, error in zip((found.cls, found.expected[MEDIAN]), errors, strict=True)
        )

    def _with_cls(self, point: GridPoint, found: CLs) -> GridPoint:
        excluded = bool(found.cls <= 1 - self.cl)
        insensitive = excluded and bool(found.expected[BANDS.index(-1)] > 1 - self.cl)
        numbers = {name: value for name, value in vars(found).items() if name in vars(point)}
        return replace(point, **numbers, excluded=excluded, without_sensitivity=insensitive)

    def _with_limit(self, point: GridPoint, model: Model) -> GridPoint:
        from ..limit import limit

        found = limit(model, cl=self.cl, method=self.method, **self.options)
        return replace(
            point,
            limit=found.observed,
            limit_error=found.observed_error,
            expected_limit=found.expected,
            expected_limit_error=found.expected_error,
            toys=point.toys + found.toys,
            failed_toys=point.failed_toys + found.failed_toys,
            notes=tuple(dict.fromkeys((*point.notes, *found.notes))),
            untrusted=point.untrusted or found.untrusted,
        )


@batchable(toyless=(), shards_need_toys=False)
def _grid(signals: Signals, *, mu: float, method: str, cl: float, limits: bool, **options: Any) -> Grid:
    readable = {point.name: point for point in signals.points if not point.error}
    with Sampler(**subset(options, ToyOptions)) as sampler:
        threads = max(sampler.runner.threads // max(len(readable), 1), 1)
        test = PointTest(mu, method, cl, limits, options | {"rng": sampler.seed, "threads": threads, "progress": False})
        tested = sampler.runner.results(
            "grid",
            test,
            list(readable),
            load=lambda name: (readable[name], signals.models[name]),
            keep=test.accepts,
            unit="points",
        ).values()
    by_name = {one.point.name: one.point for one in tested}
    points = tuple(by_name.get(point.name, point) for point in signals.points if point.error or point.name in by_name)
    good = [point for point in points if not point.error]
    if not good and len(points) == len(signals.points):
        raise InputError(f"no point of the grid could be tested. The first: {points[0].error}")
    contour = find_contour(signals.labels, good, 1 - cl)
    notes = list(_about_points(points, len(signals.points)))
    if signals.labels and not contour:
        notes.append("There is no contour: that needs distinct points which differ in one or two numbers.")
    doubtful = [point.name for point in points if point.error or point.untrusted]
    default = "checked" if method == "toys" else "plug-in"
    return Grid(
        labels=signals.labels,
        points=points,
        contour=contour,
        mu=mu,
        cl=cl,
        toys=sum(point.toys for point in good),
        failed_toys=sum(point.failed_toys for point in good),
        method=method,
        statistic=next((one.statistic for one in tested if one.statistic), None),
        ensemble=options.get("ensemble") or default,
        seed=sampler.seed,
        notes=tuple(notes),
        untrusted=f"{counted(len(doubtful), 'point')} failed or in doubt: {listing(doubtful)}" if doubtful else None,
    )


def _about_points(points: Sequence[GridPoint], total: int) -> Iterator[str]:
    if len(points) < total:
        yield f"{total - len(points)} of the {total} points have not been tested."
    failures = [f"{point.name} failed, and the contour leaves it out: {point.error}" for point in points if point.error]
    failures += [f"{point.name} is not to be trusted: {point.untrusted}" for point in points if point.untrusted]
    yield from (f"Point {failure}." for failure in failures[:SHOWN_FAILURES])
    if len(failures) > SHOWN_FAILURES:
        yield f"The JSON has the causes at {counted(len(failures) - SHOWN_FAILURES, 'more point')}."
    if names := [point.name for point in points if point.without_sensitivity]:
        yield (
            f"Excluded without sensitivity, by a deficit: {listing(names)}. "
            "Fewer than 16% of background-only outcomes would exclude such a signal."
        )
    if early := sum(point.stopped_early for point in points):
        yield f"The verdict was plain at {counted(early, 'point')}, so toys stopped at {SURVEY_PRECISION:.0%} in CLs."
    if remarked := sum(bool(point.notes) for point in points):
        yield f"There are notes on {counted(remarked, 'point')}: see the JSON, or run cls on one."

"""From a statistic and an ensemble to a distribution: by an exact sum if possible, otherwise by toys."""

import copy
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal, Self, TypedDict, TypeVar

import numpy as np

from ..errors import InputError
from .batch import seed_from
from .distribution import Distribution, Grid, Tail, grid_for, relative_error_per_sigma
from .encoding import fingerprint
from .ensemble import Ensemble
from .job import Job
from .pilot import Pilot
from .runner import Runner
from .statistic import Statistic
from .tally import Tally

T = TypeVar("T")

Z_PRECISION = 0.01
COARSE_Z_PRECISION = 0.03
FEWEST_TOYS = 4096
"""A shorter run could stop before it has seen how heavy the weights get."""
MOST_RELATIVE_VARIANCE = 3000
MOST_PLAIN_TOYS = 10_000_000
"""These two end a run that is not getting to its precision."""


class ToyOptions(TypedDict, total=False):
    """The keywords of every function that draws toys.

    ``precision`` is the relative Monte Carlo error to reach, by default what makes 0.01 in the z of a tail; or
    ``toys`` is the exact number for each hypothesis. ``rng`` is a seed or a generator that gives one, by default a
    fixed one. ``threads`` defaults to all usable cores, and does not change the answer.

    Nor do the rest. ``save`` is a checkpoint file, which is resumed if it exists. ``shard`` is ``(i, k)`` or ``"i/k"``:
    the share of the toys to draw. ``cluster`` is a Dask scheduler's address, a Dask client or any executor.
    """

    precision: float | None
    toys: int | None
    sampling: Literal["adaptive", "plain"]
    rng: int | np.random.Generator | None
    threads: int | None
    progress: bool
    save: str | os.PathLike[str] | None
    shard: tuple[int, int] | str | None
    cluster: Any


class Sampler:
    """Runs the toys of one calculation, as a context. Each run has a label, which picks its random streams."""

    def __init__(
        self,
        *,
        precision: float | None = None,
        toys: int | None = None,
        sampling: str = "adaptive",
        rng: int | np.random.Generator | None = None,
        threads: int | None = None,
        progress: bool = False,
        save: object = None,
        shard: object = None,
        cluster: object = None,
    ) -> None:
        for name, given in (("save", save), ("shard", shard), ("cluster", cluster)):
            if given is not None:  # a batchable function takes these for itself
                raise InputError(f"{name}: this calculation runs only whole, unsaved and in this process")
        if precision is not None and toys is not None:
            raise InputError("give a precision or a number of toys, not both")
        if precision is not None and not 0 < precision < 1:
            raise InputError(f"precision: a relative error lies between 0 and 1, not at {precision}")
        for name, number in (("toys", toys), ("threads", threads)):
            if number is not None and not (number >= 1 and float(number).is_integer()):
                raise InputError(f"{name}: expected a whole number of at least 1, not {number}")
        if sampling not in ("adaptive", "plain"):
            raise InputError(f"sampling: expected 'adaptive' or 'plain', not {sampling!r}")
        self.precision, self.toys, self.adaptive = (
            precision,
            None if toys is None else int(toys),
            sampling == "adaptive",
        )
        self.seed, self.is_coarse = seed_from(rng), False
        self.runner = Runner(threads, progress)

    def __enter__(self) -> Self:
        self.runner.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self.runner.__exit__(*exception)

    def coarse(self) -> Self:
        """This sampler at the precision of a cross-check, with no more toys than were asked for."""
        coarse = copy.copy(self)
        coarse.is_coarse = True
        return coarse

    def wanted_error(self, log_p: float, tails: int = 1) -> float:
        """The relative error to reach on a tail, of which the answer combines ``tails``."""
        per_sigma = relative_error_per_sigma(min(max(log_p, -1e4), math.log(0.5)))
        wanted = self.precision / math.sqrt(tails) if self.precision else Z_PRECISION * per_sigma
        return max(wanted, COARSE_Z_PRECISION * per_sigma) if self.is_coarse else wanted

    def pilot(
        self, label: str, ensemble: Ensemble, statistic: Statistic, threshold: float, targets: Sequence[float] = ()
    ) -> Pilot:
        """Prepare a run for the tail from ``threshold``, which should also serve the tails from ``targets``."""
        pilot = Pilot(Job(label, self.seed, ensemble, statistic, threshold, ensemble.plain), self.runner)
        if self.adaptive:
            pilot.adapt(targets)
        wanted = self.wanted_error(pilot.last.log_tail(threshold))
        # Where a coarse answer was asked for, stuck fits may move it by a third of that precision.
        pilot.set_audit(max(float(np.clip(wanted, 0.01, 0.02)), min((self.precision or 0) / 3, 0.05)))
        return pilot

    def run(self, pilots: Sequence[Pilot]) -> list[Distribution]:
        """The main runs that these pilots prepared, all on one grid."""
        rounds = [done for pilot in pilots for done in (pilot.plain, pilot.last)]
        values, errors = (np.concatenate([getattr(done, name) for done in rounds]) for name in ("values", "errors"))
        marks = [mark for pilot in pilots for mark in (pilot.job.threshold, pilot.job.window) if math.isfinite(mark)]
        grid = grid_for(values, errors, np.array(marks))
        return [replace(self._run(p.job, grid, len(pilots)), shared_error=p.shared_error()) for p in pilots]

    def distribution(self, label: str, ensemble: Ensemble, statistic: Statistic, threshold: float) -> Distribution:
        """A pilot and its main run."""
        return self.run([self.pilot(label, ensemble, statistic, threshold)])[0]

    def map(self, label: str, function: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
        """The function of each item, in order: saved, split among shards and sent to the cluster as toys are.

        The function must be picklable, and an item is a plain value. A saved result is used again for the same label,
        item and ``fingerprint`` of the function. A shard or an interrupted run gives fewer results, but at least one.
        """
        identity = f"seed {self.seed}, {fingerprint(function)}" if self.runner.batch.has_files else ""
        results = self.runner.results(label, function, items, identity=identity, split=not self.is_coarse)
        return list(results.values()) or [function(item) for item in items[:1]]

    def reached_precision(self, tail: Tail, tails: int = 1) -> bool:
        """Whether a tail is as precise as was asked. A fixed number of toys asks for nothing."""
        wanted = math.hypot(self.wanted_error(tail.log_p, tails), tail.shared_error)
        return self.toys is not None or tail.relative_error <= wanted * 1.001

    def _run(self, job: Job, grid: Grid, tails: int) -> Distribution:
        if self.toys and not self.is_coarse:
            return job.distribution(grid, self.runner.tally(job, grid, self.toys))

        def needed(tally: Tally) -> float:
            tail = job.distribution(grid, tally).tail(job.threshold)
            if tail.toys < 10:
                return math.inf
            # Where every toy is in the tail, the run is for the distribution's bulk.
            error = tail.relative_error if tail.toys < tally.toys else tally.toys**-0.5
            return max(tally.toys * (error / self.wanted_error(tail.log_p, tails)) ** 2, FEWEST_TOYS)

        most = int(MOST_RELATIVE_VARIANCE / self.wanted_error(job.log_p, tails) ** 2)
        if not self.adaptive:
            most = max(most, MOST_PLAIN_TOYS // (10 if self.is_coarse else 1))
        most = self.toys or max(most, FEWEST_TOYS)
        return job.distribution(grid, self.runner.tally(job, grid, most, needed, self.is_coarse))

"""Three ways to a global p value: toys with real fits, Gaussian toys without any, and a bound from upcrossings."""

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, logsumexp

from ...arrays import Floats
from ...engine import Likelihood
from ...model import Channel, Gaussian, Model, Parameter, Sample
from ...sampling import Distribution, Ensemble, Sampler, Tail, has_prior, outcomes, sum_exactly
from ...sampling.job import Job, stream
from ...sampling.mixtures import blend
from ...sampling.pilot import RARE, Pilot
from ..pvalue import PValue
from .family import Family, one_sided
from .linear import Directions
from .orderings import Average, Ordering, Supremum
from .proposals import Aimed, refitted
from .screen import CALIBRATION_TOYS, Screen, Screened
from .statistics import ClosedForm, CurveStatistic

TRIAL_TOYS = 512
FAR_HEIGHT, FAR_TILT = 6.5, 0.3
"""Bumps of more sigma, which change a count by more as a logarithm, are not left to the linear approximation."""


class Target(NamedTuple):
    """An ordering, and where its tail starts."""

    ordering: Ordering
    threshold: float


@dataclass(frozen=True)
class Tails:
    """The global p value of each statistic. The first speaks for all when ensembles are weighed."""

    found: dict[str, PValue]

    @property
    def boldness(self) -> tuple[float, float]:
        return next(iter(self.found.values())).boldness


def by_toys(family: Family, targets: Mapping[str, Target], name: str, sampler: Sampler) -> Tails:
    """A parametric bootstrap in the named ensemble. A coarse cross-check runs the first statistic alone."""
    analysis, directions = family.analysis, family.directions
    ensemble = analysis.ensemble(name if analysis.nuisances.any() else "plug-in", 0)
    screen = None if family.closed_form else _calibrated_screen(family, ensemble, targets, sampler.seed)
    everything = np.ones(analysis.likelihood.n_bins, bool)
    summable = sampler.adaptive and not sampler.toys and not analysis.nuisances.any()
    data, found = outcomes([ensemble], everything) if summable else None, {}
    for key, (ordering, threshold) in list(targets.items())[: 1 if sampler.is_coarse else None]:
        statistic: CurveStatistic
        if screen:
            statistic = Screened(screen, ordering, threshold)
        else:
            assert family.closed_form
            statistic = ClosedForm(ordering, family.closed_form, directions, ensemble.means)
        if data is None:
            adapt = bool(has_prior(analysis.likelihood).any()) or type(ensemble) is not Ensemble
            label = f"{name} toys for {key}"
            distribution = _sample(label, ensemble, statistic, threshold, directions, family.side, sampler, adapt)
        else:
            (distribution,) = sum_exactly([ensemble], statistic, data, everything, threshold)
        found[key] = PValue.of(distribution, threshold)
    return Tails(found)


def local_by_toys(family: Family, k: int, threshold: float, name: str, sampler: Sampler) -> PValue | None:
    """The p value of one signal alone; ``None`` if no toy reached it, or it needs a worst case."""
    targets = {"one signal": Target(Supremum(np.ones(1)), threshold)}
    # In a spectrum the tail has one way in, which a short run measures well. A model's nuisances may open many.
    aimed = copy.copy(sampler) if family.own_nulls else sampler.coarse()
    aimed.adaptive = True
    (found,) = by_toys(family.only(k), targets, name, aimed).found.values()
    return None if found.is_bound or family.analysis.worst else found


def _calibrated_screen(family: Family, ensemble: Ensemble, targets: Mapping[str, Target], seed: int) -> Screen:
    """The screen, with margins from toys that have a bump as large as the tails need."""
    screen, proposal = Screen(family, ensemble), None
    if type(ensemble) is Ensemble:
        proposal = Aimed(ensemble, family.directions, family.side, *next(iter(targets.values()))).over_locations()
    screen.calibrate(ensemble.draw(stream(seed, "screen"), CALIBRATION_TOYS, proposal).data)
    return screen


def _sample(
    label: str,
    ensemble: Ensemble,
    statistic: CurveStatistic,
    threshold: float,
    directions: Directions,
    side: int,
    sampler: Sampler,
    adapt: bool = False,
) -> Distribution:
    """Run toys that are aimed at all locations. With ``adapt``, half of them follow the sampler's own pilot instead."""
    if type(ensemble) is not Ensemble:
        return sampler.distribution(label, ensemble, statistic, threshold)
    proposal = ensemble.plain
    trial = ensemble.draw(stream(sampler.seed, f"{label}: trial"), TRIAL_TOYS).data
    if sampler.adaptive and np.mean(statistic.estimate(trial) >= threshold) < RARE:
        aimed = Aimed(ensemble, directions, side, statistic.ordering, threshold)
        proposal = aimed.over_locations()
        if adapt:  # nuisances that act far from linearly open other ways into the tail
            scout = Pilot(
                Job(f"{label}, first", sampler.seed, ensemble, statistic, threshold, ensemble.plain), sampler.runner
            )
            scout.adapt()
            proposal = blend([proposal, scout.job.proposal])
        elif isinstance(statistic, Screened) and aimed.height > FAR_HEIGHT and np.abs(proposal.tilts).max() > FAR_TILT:
            proposal = blend([proposal, refitted(ensemble, proposal, statistic.unscreened(), threshold)])
        if isinstance(statistic.ordering, Average):
            aimed.diffuse()
        ensemble = aimed
    pilot = Pilot(Job(label, sampler.seed, ensemble, statistic, threshold, proposal), sampler.runner, TRIAL_TOYS)
    pilot.set_audit(0.02)
    return sampler.run([pilot])[0]


def by_gaussians(family: Family, targets: Mapping[str, Target], sampler: Sampler) -> Tails:
    """Demortier's equation 29. The normal numbers are the auxiliary data of a model without events."""
    vectors, lengths, _ = np.linalg.svd(family.directions.vectors, full_matrices=False)
    vectors = (vectors * lengths)[:, lengths**2 > 1e-7]  # only the directions that some signal has
    parameters = tuple(Parameter(f"z{k}", constraint=Gaussian()) for k in range(vectors.shape[1]))
    nothing = Channel("none", np.zeros(1), (Sample("none", np.zeros(1)),))
    likelihood = Likelihood(Model((nothing,), parameters, poi=None))
    ensemble = Ensemble(likelihood, likelihood.nominal, likelihood.observed)
    gradients, empty = np.pad(vectors, ((0, 0), (1, 0))), np.zeros((len(vectors), 1))
    directions = Directions(vectors, gradients, empty, np.zeros(1))
    curves, found = partial(_gaussian_curves, np.ascontiguousarray((family.side or 1) * gradients.T), family.side), {}
    for key, (ordering, threshold) in targets.items():
        statistic = ClosedForm(ordering, curves, directions, likelihood.observed)
        run = _sample(f"gaussian toys for {key}", ensemble, statistic, threshold, directions, family.side, sampler)
        found[key] = PValue.of(run, threshold)
    return Tails(found)


def _gaussian_curves(loads: Floats, side: int, data: Floats) -> Floats:
    roots = data @ loads
    return np.square(np.maximum(roots, 0, out=roots) if side else roots, out=roots)


def by_upcrossings(family: Family, q: float) -> Tails:
    """Davies' bound on SupLR: the local p value, plus the expected number of upcrossings of the observed level."""
    angles = neighbour_angles(family.directions.vectors, family.side)
    log_p = np.logaddexp(log_ndtr(-math.sqrt(q)), log_upcrossings(angles, q)) + math.log(1 if family.side else 2)
    bound = Tail(min(float(log_p), 0))
    return Tails({"sup": PValue(bound.p, bound.z if bound.log_p else 0.0)})


def neighbour_angles(vectors: Floats, side: int) -> Floats:
    """The angles along the shortest tree that joins all signals: for one run of locations, from each to the next."""
    closest, latest = np.full(len(vectors), -1.0), 0
    joined, cosines = np.arange(len(vectors)) == latest, []
    while not joined.all():
        closest = np.maximum(closest, one_sided(vectors @ vectors[latest], abs(side)))
        latest = int(np.where(joined, -2, closest).argmax())
        joined[latest] = True
        cosines.append(closest[latest])
    return np.arccos(np.clip(cosines, -1, 1))


def log_upcrossings(angles: Floats, q: float) -> float:
    """The logarithm of the mean number of steps on which one side's root rises through that of ``q``.

    A step's chance is the integral of exp(-q / (2 cos(t / 2) ** 2)) / (2 pi) over its angle. Small steps give the
    scaling of Gross and Vitells, exp(-q / 2).
    """
    places, weights = np.polynomial.legendre.leggauss(32)
    angles = np.clip(angles, 1e-100, 2 * math.atan(9 / math.sqrt(q + 1e-9)))[:, None]
    terms = np.log(angles * weights / (4 * math.pi)) - q / 2 / np.cos(angles * (1 + places) / 4) ** 2
    return float(logsumexp(terms)) if len(angles) else -math.inf

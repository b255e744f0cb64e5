"""Does the background describe the data? If it does not, a significance against it means nothing."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...sampling import Sampler
from ...sampling.job import Job
from ...sampling.pilot import Pilot
from ..diagnostics.goodness import Saturated
from ..pvalue import PValue
from .results import POOR_FIT, BackgroundFit
from .search import Search

TOYS = 4096
"""Enough to show that a p value is below ``POOR_FIT``."""
DOUBTFUL_FIT = 0.02
MOST_UNEXPLAINED = 5
"""A background made from a sample of events may miss a few of the data's in its far tail, but not more."""


def judge_background(search: Search, best: int, q: float, main: Sampler) -> BackgroundFit:
    """The fit without signal, with its deviance set against that of plug-in toys; and the same less the best ``q``."""
    family, analysis = search.family, search.family.analysis
    null, ensemble = analysis.observed.at(0), analysis.ensemble("plug-in", 0)
    whole, rest = (deviance - 1e-6 for deviance in (null.deviance, null.deviance - q))
    with Sampler(toys=TOYS, sampling="plain", rng=main.seed, threads=main.runner.threads) as sampler:
        pilot = Pilot(
            Job("goodness of fit", main.seed, ensemble, Saturated(analysis), whole, ensemble.plain), sampler.runner, 256
        )
        pilot.job = replace(pilot.job, window=rest)
        (distribution,) = sampler.run([pilot])
    free = family.metric.background.shape[1] - (len(family.metric.background) - analysis.likelihood.n_bins)
    return BackgroundFit(
        name=search.background,
        parameters=int(analysis.nuisances.sum()),
        log_likelihood=float(analysis.likelihood.log_density(null.point)),
        deviance=null.deviance,
        degrees_of_freedom=int(np.count_nonzero(analysis.likelihood.yields(analysis.likelihood.nominal))) - free,
        p=PValue.of(distribution, whole),
        p_with_signal=PValue.of(distribution, rest),
        edges=search.edges,
        counts=analysis.counts,
        yields=null.yields,
        with_signal=family.best_yields(best) if q else null.yields,
    )


def distrust(fit: BackgroundFit, unexplained: float) -> str | None:
    """The reason, if there is one, why no significance against this background can be relied on."""
    if unexplained > MOST_UNEXPLAINED:
        cause = f"{unexplained:g} events lie in bins where it is empty"
    elif fit.p_with_signal.p < POOR_FIT:
        cause = f"its goodness of fit is {fit.p_with_signal.cells()[1]} even with the best signal"
    else:
        return None
    return f"the background does not describe the data: {cause}. The significance means nothing; try another background"


def about_background(fit: BackgroundFit) -> Iterator[str]:
    """Warn of a fit that is poor, but not hopeless."""
    if POOR_FIT <= fit.p_with_signal.p < DOUBTFUL_FIT:
        yield (
            f"The background describes the data poorly, even with the best signal: {fit.p_with_signal.cells()[1]}. "
            "See whether the significance holds with another background."
        )

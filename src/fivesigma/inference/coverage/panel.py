"""Builds the judge of each method for one model."""

from functools import partial

from ...arrays import Floats
from ...errors import InputError
from ..adjustments import ADJUSTMENTS
from ..adjustments.bartlett import two_sided
from ..analysis import Analysis
from ..catalogue import CATALOGUE
from ..nested import InnerBartlett, InnerToys
from ..options import Test
from ..significance import WORST_CASES
from ..statistics import ProfileRatio, build_statistic
from ..treatments import marked
from . import judges
from .judges import Judge

EXCLUSIONS = ("cls", "clsb", "bayes")


class Panel:
    """``test`` has the statistic that replaces the likelihood ratio in toys; ``searched`` marks what to search."""

    def __init__(self, test: Test, searched: Analysis | None, beta: float, critical: Floats) -> None:
        self.test, self.searched, self.beta, self.critical = test, searched, beta, critical
        self.ratio = ProfileRatio(test.analysis, 0, side=1)

    def judge(self, name: str) -> Judge:
        if name in EXCLUSIONS:
            return self._of_exclusion(name)
        (method, statistic, ensemble, _), analysis = CATALOGUE[name], self.test.analysis
        statistic = self.test.statistic if statistic == "lhc" else statistic
        if name == "checked":
            return partial(judges.checked, self.judge("plug-in-lr"), self.judge("prior-predictive"))
        if method == "asymptotic":
            return partial(judges.asymptotic, self.ratio)
        if method == "bartlett":
            inner = InnerBartlett(self.ratio.fitter, self.ratio, ensemble, two_sided=two_sided(analysis))
            return partial(judges.by_toys, inner)
        if method in WORST_CASES:
            assert self.searched
            if not marked(self.searched.likelihood, "supremum").any():
                raise InputError(f"{analysis.model.source}: there is no nuisance for the {method} method to search")
            beta = self.beta if method == "confidence-set" else None
            return judges.WorstCaseTable.of(self.searched, self.ratio, beta, self.critical, self.test.sampler)
        if statistic == "count" and analysis.own_statistic:
            analysis = analysis.with_data(analysis.data)
            analysis.own_statistic = None
        if method in ADJUSTMENTS:
            return partial(judges.whole_test, analysis, name, statistic)
        return partial(
            judges.by_toys,
            InnerToys(self.ratio.fitter, build_statistic(statistic, analysis, 0, self.test.mu), ensemble),
        )

    def _of_exclusion(self, name: str) -> Judge:
        analysis, mu = self.test.analysis, self.test.mu
        if name == "bayes":
            return partial(judges.bayes, analysis.fitter, mu)
        statistic = build_statistic(self.test.statistic, analysis, mu, 0)
        with_signal, without = (InnerToys(analysis.fitter, statistic, "plug-in", strength) for strength in (mu, 0))
        return partial(judges.by_toys, with_signal) if name == "clsb" else partial(judges.cls, with_signal, without)

"""RooFit's codegen backend with Minuit2 at strategy 0. Run it with a Python that has ROOT.

RooStats' calculators would compile a likelihood for each data set. Here one is compiled once and given new data, which
is RooFit at its fastest, so the toy loop and the asymptotic formulas are written out.
"""

import functools
import math
from collections.abc import Callable, Iterator
from statistics import NormalDist

from stopwatch import SCAN, Job, limit_from_cls, solve_for_mu

# isort: split
import numpy as np
import ROOT
from root_workspace import build

NORMAL = NormalDist()


class Likelihood:
    """A compiled likelihood whose counts and auxiliary data can be replaced."""

    def __init__(self, workspace: dict) -> None:
        self.workspace = build(workspace)
        config, observed = self.workspace["ModelConfig"], self.workspace["obsData"]
        self.pdf, self.mu = config.GetPdf(), config.GetParametersOfInterest().first()
        self.observables, auxiliary = config.GetObservables(), config.GetGlobalObservables()
        self.auxiliary = list(auxiliary)
        self.free = ROOT.RooArgSet([p for p in self.pdf.getParameters(observed) if not p.isConstant()])
        self.bins, self.counts = [], []
        for index in range(observed.numEntries()):
            self.bins.append(observed.get(index).snapshot())
            self.counts.append(observed.weight())
        self.nominal, self.measured = self.free.snapshot(), [datum.getVal() for datum in self.auxiliary]
        self.data, self.loaded = observed, self.counts
        constraints = [next(iter(datum.clients())) for datum in self.auxiliary]
        self.sigmas = [pdf.getSigma().getVal() if isinstance(pdf, ROOT.RooGaussian) else 0 for pdf in constraints]
        for datum, sigma in zip(self.auxiliary, self.sigmas, strict=True):
            if sigma:  # A drawn value may fall outside HistFactory's range; an infinite one breaks the gradient.
                datum.setRange(-1e3, 1e3)
        self.nll = self.pdf.createNLL(
            observed, GlobalObservables=auxiliary, GlobalObservablesSource="model", EvalBackend="codegen"
        )
        self.minimizer = ROOT.RooMinimizer(self.nll)
        self.minimizer.setPrintLevel(-1)
        self.minimizer.setPrintEvalErrors(-1)
        self.minimizer.setStrategy(0)
        self.failures = 0

    def load(self, counts: list[float], auxiliary: list[float]) -> None:
        data = self.data.emptyClone()
        for place, count in zip(self.bins, counts, strict=True):
            data.add(place, count)
        for datum, value in zip(self.auxiliary, auxiliary, strict=True):
            datum.setVal(value)
        self.nll.setData(data, False)
        self.data, self.loaded = data, counts

    def fit(self, start: ROOT.RooArgSet | None, mu: float | None = None) -> float:
        """The least -ln L, with the signal strength held at mu if that is given; from the last fit if no start is."""
        if start:
            self.free.assign(start)
        self.mu.setConstant(mu is not None)
        if mu is not None:
            self.mu.setVal(mu)
        self.failures += self.minimizer.minimize("Minuit2", "Migrad") > 1  # 1 only faults the covariance.
        return self.nll.getVal()

    def expected(self) -> tuple[list[float], list[float]]:
        """The means of the counts and of the auxiliary data, at the current parameters."""
        counts, auxiliary = [], []
        for place in self.bins:
            self.observables.assign(place)
            channel = self.pdf.getPdf(self.pdf.indexCat().getCurrentLabel())
            own = channel.getObservables(self.observables)
            counts.append(max(channel.getVal(own) * channel.expectedEvents(own), 0.0))
        for datum, measured in zip(self.auxiliary, self.measured, strict=True):
            name = datum.GetName().replace("nominalLumi", "Lumi").removeprefix("nom_")
            auxiliary.append(self.workspace[name].getVal() * (measured if name.startswith("gamma_") else 1))
        return counts, auxiliary

    def statistic(self, start: ROOT.RooArgSet) -> float:
        """The one-sided profile ratio at mu = 1, from two fits."""
        held = self.fit(start, 1.0)
        free = self.fit(None)
        return max(2 * (held - free), 0.0) if self.mu.getVal() < 1 else 0.0


def toys(job: Job, likelihood: Likelihood) -> None:
    likelihood.load(likelihood.counts, likelihood.measured)
    observed = likelihood.statistic(likelihood.nominal)
    rng = np.random.default_rng(1)

    sigmas = np.array(likelihood.sigmas)

    def statistics(truth: ROOT.RooArgSet, means: list[float], auxiliary: list[float]) -> Iterator[float | None]:
        while True:
            drawn = np.where(sigmas > 0, rng.normal(auxiliary, sigmas), rng.poisson(np.where(sigmas > 0, 0, auxiliary)))
            likelihood.load(rng.poisson(means).astype(float).tolist(), drawn.tolist())
            likelihood.failures = 0
            q = likelihood.statistic(truth)
            yield None if likelihood.failures else q

    streams = []
    for mu in 1.0, 0.0:
        likelihood.fit(likelihood.nominal, mu)
        streams.append(statistics(likelihood.free.snapshot(), *likelihood.expected()))
    job.toys(lambda: tuple(map(next, streams)), observed)


def asymptotics(likelihood: Likelihood) -> tuple[Callable[[float], float], Callable[[float], float]]:
    """CLs, and the root of the Asimov statistic, as functions of mu. Each fit is made once."""
    observed = likelihood.counts, likelihood.measured
    likelihood.load(*observed)
    likelihood.fit(likelihood.nominal, 0.0)
    null, asimov = likelihood.free.snapshot(), likelihood.expected()
    least = likelihood.fit(null)
    best_mu = likelihood.mu.getVal()
    likelihood.load(*asimov)
    likelihood.free.assign(null)
    least_asimov = likelihood.nll.getVal()

    def root(data: tuple, floor: float, mu: float) -> float:
        likelihood.load(*data)
        return math.sqrt(max(2 * (likelihood.fit(null, mu) - floor), 1e-12))

    asimov_root = functools.cache(functools.partial(root, asimov, least_asimov))

    def cls(mu: float) -> float:
        seen, scale = root(observed, least, mu) if mu > best_mu else 0.0, asimov_root(mu)
        z = seen if seen <= scale else (seen**2 + scale**2) / (2 * scale)
        return math.erfc(z / math.sqrt(2)) / math.erfc((z - scale) / math.sqrt(2))

    return cls, asimov_root


def limit(likelihood: Likelihood) -> dict:
    cls, asimov_root = asymptotics(likelihood)
    expected, mu = [], 1.0
    for band in range(-2, 3):
        mu = solve_for_mu(asimov_root, band - NORMAL.inv_cdf(0.05 * NORMAL.cdf(band)), mu)
        expected.append(mu)
    observed = limit_from_cls(cls, expected[2])
    return {"observed": observed, "expected": expected}


def main() -> None:
    job = Job(
        "roofit",
        ROOT.__version__,
        ("toys", "significance", "cls", "limit", "fit", "interval", "scan"),
        optimizers=("minuit2",),
    )
    ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.FATAL)
    ROOT.gErrorIgnoreLevel = ROOT.kFatal
    likelihood = Likelihood(job.workspace)

    def free() -> float:
        if likelihood.loaded is not likelihood.counts:
            likelihood.load(likelihood.counts, likelihood.measured)
        return likelihood.fit(likelihood.nominal)

    def fit() -> dict:
        free()
        likelihood.minimizer.hesse()
        return {"mu": likelihood.mu.getVal(), "error": likelihood.mu.getError()}

    def interval() -> dict:
        free()
        likelihood.minimizer.minos(ROOT.RooArgSet(likelihood.mu))
        return {"errors": [likelihood.mu.getErrorLo(), likelihood.mu.getErrorHi()]}

    def profile(strengths: list[float]) -> dict:
        least = free()
        return {"rises": [2 * (likelihood.fit(None, mu) - least) for mu in strengths]}

    calls = {
        "significance": lambda: profile([0.0]),
        "cls": lambda: {"cls": asymptotics(likelihood)[0](1.0)},
        "limit": lambda: limit(likelihood),
        "fit": fit,
        "interval": interval,
        "scan": lambda: profile(SCAN),
    }
    job.run(calls, lambda: toys(job, likelihood))


if __name__ == "__main__":
    main()

"""The keywords that the hypothesis tests share, checked and turned into an analysis and a sampler."""

import functools
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from ..errors import InputError
from ..model import Model
from ..sampling import Sampler, ToyOptions
from .analysis import JOINT_ENSEMBLES, Analysis, DataOptions, choice, strength
from .calibration import ENSEMBLES
from .custom import Function, FunctionStatistic
from .hypotheses import with_alternative
from .statistics import STATISTICS
from .treatments import treated, untreated

METHODS = ("toys", "asymptotic")


class TestOptions(DataOptions, ToyOptions, total=False):
    """The keywords of a hypothesis test, with those of ``DataOptions`` and ``ToyOptions``.

    ``statistic`` is ``lhc`` (the default), ``tevatron``, ``lep``, ``count``, or a function from rows of counts to
    one number each, the larger the more signal-like. ``ensemble`` is ``checked`` (the default for toys), ``plug-in``,
    ``prior-predictive``, ``posterior-predictive`` or ``conditional``. ``treat`` maps names, groups or globs of
    nuisances to ``plug-in``, ``prior`` or ``supremum``. ``alternative`` is a test hypothesis that need not contain the
    null, and ``truth`` is a model from which to draw the toys.
    """

    statistic: str | Function | None
    ensemble: str | None
    treat: Mapping[str, str] | None
    alternative: Model | None
    truth: Model | None


class Test(NamedTuple):
    """A test that is ready to run. ``mu`` is the signal strength in the analysis's own terms."""

    analysis: Analysis
    sampler: Sampler
    statistic: str
    ensemble: str
    mu: float
    has_alternative: bool


def subset(options: Mapping[str, Any], kind: type) -> dict[str, Any]:
    """The options that a ``TypedDict`` declares."""
    return {name: value for name, value in options.items() if name in kind.__annotations__}


def prepare(
    model: Model,
    method: str,
    mu: float,
    options: Mapping[str, Any],
    *,
    methods: Collection[str] = METHODS,
    rival_only: bool = False,
) -> Test:
    """Check the options of a test. With ``rival_only``, ``mu`` is not tested, so it must be a real rival to zero."""
    for name in options.keys() - TestOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword {name!r}; the options are {', '.join(TestOptions.__annotations__)}")
    choice("method", method, methods)
    alternative, truth, mu = options.get("alternative"), options.get("truth"), strength("mu", mu)
    asked = options.get("statistic") or ("tevatron" if alternative else "lhc")
    statistic = "custom" if callable(asked) else choice("statistic", asked, STATISTICS)
    ensemble = choice("ensemble", options.get("ensemble") or ("checked" if method == "toys" else "plug-in"), ENSEMBLES)
    if rival_only and mu == 0:
        raise InputError("mu: the rival to no signal needs a strength above 0")
    if method == "asymptotic":
        for name in ("precision", "toys", "treat", "sampling"):
            if options.get(name) not in (None, {}, "adaptive"):
                raise InputError(f"{name}: the asymptotic method draws no toys")
        if statistic == "custom" or ensemble in JOINT_ENSEMBLES:
            subject = "a statistic of your own" if statistic == "custom" else f"the {ensemble} ensemble"
            raise InputError(f"method: there is no asymptotic formula for {subject}; use toys")
        if truth and statistic == "lhc":
            raise InputError("truth: the asymptotic formula for the lhc statistic takes the fitted model to be true")
        ensemble = "plug-in" if ensemble == "checked" else ensemble
    if alternative:
        if statistic == "lhc":
            raise InputError("statistic: lhc needs nested hypotheses; with an alternative use tevatron, lep or count")
        model, mu = with_alternative(model, alternative, mu), 1.0
    if ensemble in JOINT_ENSEMBLES:
        if options.get("treat"):
            raise InputError(
                f"treat: the {ensemble} ensemble handles all nuisances alike; use plug-in or prior-predictive"
            )
        model = untreated(model, ensemble)
    sampler = Sampler(**subset(options, ToyOptions))
    analysis = Analysis(treated(model, options.get("treat")), truth=truth, **subset(options, DataOptions))
    analysis.seed = sampler.seed
    if method == "asymptotic" and ensemble == "prior-predictive" and statistic == "lhc":
        analysis.notes.append(
            "At large counts the lhc statistic has one distribution in both ensembles, so one formula."
        )
    if callable(asked):
        analysis.own_statistic = functools.partial(FunctionStatistic, asked, analysis.likelihood)
    return Test(analysis, sampler, statistic, ensemble, mu, alternative is not None)

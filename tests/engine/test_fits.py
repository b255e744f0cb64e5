import math
import os
from dataclasses import replace

import numpy as np
import pytest
from iminuit import Minuit
from random_models import counting, histosys, modifier, random_model
from scipy.optimize import minimize

import fivesigma
from fivesigma.engine import TIGHT, Fitter, Landscape, Likelihood
from fivesigma.engine.search import scatter
from fivesigma.sampling import Ensemble

SEEDS = range(int(os.environ.get("FIVESIGMA_RANDOM_MODELS", 40)))


def minuit_minimum(likelihood, bounds, starts):
    """Minuit's best, over all parameters at once, among the ends at which no yield is negative."""
    best = math.inf
    for start in np.clip(starts, *bounds):
        fit = Minuit(lambda x: min(float(likelihood.deviance(x)), 1e30), start)
        fit.limits, fit.errors, fit.strategy = (
            list(zip(*bounds, strict=True)),
            0.1 * np.minimum(likelihood.scales, 1),
            0,
        )
        fit.migrad(ncall=1500, iterate=1)
        if likelihood.yields(np.array(fit.values)).min() >= 0:
            best = min(best, fit.fval)
    return best


@pytest.mark.parametrize("seed", SEEDS)
def test_no_fit_is_worse_than_minuits_best_of_several_starts(seed):
    likelihood = Likelihood(random_model(seed))
    landscape = Landscape(Fitter(likelihood), likelihood.observed)
    mu = [None, 0.0, 1.0][seed % 3]
    found = landscape.free() if mu is None else landscape.at(mu)
    starts = scatter(
        likelihood, likelihood.observed[None], np.tile(likelihood.nominal, (2, 1)), np.random.default_rng(seed)
    )
    theirs = minuit_minimum(likelihood, likelihood.bounds(mu), np.vstack([starts, found.point]))
    assert found.deviance <= theirs + 2e-3 + 1e-9 * abs(theirs)
    assert found.yields.min() > -1e-5 * max(1, likelihood.yields(likelihood.nominal).max())


@pytest.mark.parametrize("seed", SEEDS)
def test_toy_fits_converge_with_either_preconditioner(seed):
    likelihood = Likelihood(random_model(seed))
    point = Landscape(Fitter(likelihood), likelihood.observed).at(1.0).point
    toys = Ensemble(likelihood, point, likelihood.observed).draw(np.random.default_rng(seed), 100).data
    own, shared = (
        Fitter(likelihood, point, own_hessian=flag).fit(toys, point, likelihood.bounds(1.0)) for flag in (True, False)
    )
    assert np.isfinite(own.deviance).all()
    assert min(own.converged.mean(), shared.converged.mean()) >= 0.97
    assert np.median(np.abs(own.deviance - shared.deviance)) < 2e-3


@pytest.mark.parametrize("seed", SEEDS)
def test_barlow_beeston_equals_a_plain_minimisation(seed):
    likelihood = Likelihood(random_model(seed, size=3.0))
    first, rng = likelihood.layout.first_local, np.random.default_rng(seed)
    data = Ensemble(likelihood, likelihood.nominal, likelihood.observed).draw(rng, 1).data[0]
    data[: likelihood.n_bins] = rng.poisson(likelihood.yields(likelihood.nominal) * rng.choice([0.3, 1, 4]))
    solved, point = likelihood.profile_locals(likelihood.nominal, data)
    assert solved == pytest.approx(likelihood.deviance(point, data), abs=1e-9)

    def plain(local):
        deviance, gradient = likelihood.gradient(np.append(likelihood.nominal[:first], local), data)
        return (deviance, gradient[first:]) if np.isfinite(deviance) else (1e9, 0 * local)

    if first < len(point):  # the problem is convex, so any lower point would be found from here too
        bounds = list(zip(likelihood.lower[first:], likelihood.upper[first:], strict=True))
        options = {"ftol": 1e-15, "gtol": 1e-10}
        starts = (likelihood.nominal[first:], point[first:] + 0.01)
        ends = [minimize(plain, x, jac=True, bounds=bounds, method="L-BFGS-B", options=options).fun for x in starts]
        assert solved <= min(ends) + 1e-6


@pytest.mark.parametrize("seed", SEEDS[:20])
def test_results_do_not_depend_on_order_or_on_the_signals_unit(seed):
    model = random_model(seed, size=[1.0, 30.0][seed % 2])
    backward = tuple(
        replace(c, samples=tuple(replace(s, effects=s.effects[::-1]) for s in c.samples[::-1]))
        for c in model.channels[::-1]
    )
    reordered = replace(model, channels=backward, parameters=model.parameters[::-1])
    factor = 10.0 ** (seed - 8) if seed < 16 else 3.0
    plain, turned, scaled = (
        fivesigma.cls(m, mu, method="asymptotic")
        for m, mu in ((model, 1), (reordered, 1), (model.scale_signal(factor), 1 / factor))
    )
    for other in (turned, scaled):
        assert other.q == pytest.approx(plain.q, abs=5e-3)
        assert other.expected == pytest.approx(plain.expected, abs=5e-3)


def test_a_fit_does_not_stop_early():
    result = fivesigma.fit(counting(7, 50, (50, histosys(60, 40))))
    assert (result.mu, result.parameters["shape"].value) == pytest.approx((0, 0), abs=1e-5)
    assert result.notes == ()


def test_the_lower_of_two_minima_is_found_and_the_other_is_named():
    result = fivesigma.fit(counting(1, 130, (100, histosys(110, 105))).fix(mu=0))
    assert (result.parameters["shape"].value, result.deviance) == pytest.approx((1.402, 4.107), abs=1e-3)
    assert "second minimum, higher by 2.39" in result.notes[0]
    assert "shape at -1.15" in result.notes[0]


def test_a_toy_fit_started_in_the_wrong_well_finds_the_other():
    likelihood = Likelihood(counting(1, 130, (100, histosys(110, 105))))
    start = np.where(np.array(likelihood.names) == "shape", -1.2, 0)
    stuck, freed = (
        Fitter(likelihood).fit(likelihood.observed, start, likelihood.bounds(0), TIGHT, wells)
        for wells in (False, True)
    )
    assert (stuck.deviance[0], freed.deviance[0]) == pytest.approx((6.501, 4.107), abs=1e-3)


def test_a_fit_ends_on_the_wall_of_an_empty_bin():
    result = fivesigma.fit(counting(1, 0, (3, histosys(6, 0.3))).fix(mu=0))
    assert result.parameters["shape"].value == pytest.approx(-1 / 0.9, abs=1e-5)
    assert result.yields["only"][0] == pytest.approx(0, abs=1e-5)
    assert result.deviance == pytest.approx(1 / 0.81, abs=1e-7)
    assert "down to zero in channel 'only', bin 0" in result.notes[0]


def test_a_negative_signal_strength_ends_on_the_wall():
    result = fivesigma.fit(counting(2, 0, 3), uncapped=True)
    assert (result.mu, result.deviance) == pytest.approx((-1.5, 0), abs=1e-5)
    assert result.mu_interval == pytest.approx((-1.5, -1.25), abs=1e-3)


def test_a_whole_rate_uncertainty_is_the_limit_of_a_large_one():
    def q(lo):
        model = counting(5, 3, (8, modifier("normsys", "rate", {"hi": 2, "lo": lo})), 1)
        return fivesigma.cls(model, method="asymptotic").cls

    assert q(0) == pytest.approx(q(1e-10), rel=1e-6)


def test_a_parameter_on_its_bound_is_named():
    result = fivesigma.fit(counting(1, 200, (100, histosys(101, 99))).fix(mu=0).with_observed([1000]))
    assert result.parameters["shape"].value == 5
    assert "bound of shape (5)" in result.notes[0]


def test_errors_are_those_of_minuits_hessian():
    model = random_model(5, size=40.0, smooth=True).fix("free", box=None)
    result, likelihood = fivesigma.fit(model, uncapped=True), Likelihood(model)
    theirs = Minuit(lambda x: float(likelihood.deviance(x)), [result.parameters[n].value for n in likelihood.names])
    theirs.fixed, theirs.errors, theirs.strategy = ~likelihood.floating, 0.01, 2
    inside = [p for p in np.flatnonzero(likelihood.floating) if theirs.values[int(p)] != 0]
    theirs.fixed = ~np.isin(np.arange(len(likelihood.names)), inside)
    theirs.hesse()
    assert len(inside) > 8
    for p in inside:
        assert result.parameters[likelihood.names[p]].error == pytest.approx(theirs.errors[int(p)], rel=0.01)


def test_the_slope_at_no_signal_counts_the_signals_own_errors():
    samples = {"s": fivesigma.sample([4.0], signal=True, errors=[9.0]), "b": fivesigma.sample([10.0])}
    likelihood = Likelihood(fivesigma.build(only=fivesigma.channel([13], samples)))
    point, data = likelihood.at_strength(likelihood.nominal, 0), likelihood.observed.copy()
    data[-1] += 1.2 * likelihood.scales[-1]
    here, slopes = likelihood.gradient(point, data, profile=True)
    there, _ = likelihood.profile_locals(likelihood.at_strength(point, 1e-7), data)
    assert slopes[likelihood.poi] == pytest.approx((there - here) / 1e-7, rel=1e-4)


@pytest.mark.parametrize("seed", [52, 461])
def test_billions_of_events_with_large_systematics_have_a_limit(seed):
    """Their valleys are so narrow that the limit is that of a thousandth of the events."""
    model = random_model(seed)
    whole, thinned = (
        fivesigma.limit(m, method="asymptotic", blind=True) for m in (model, model.scale_luminosity(1e-3))
    )
    assert whole.observed == pytest.approx(thinned.observed, rel=0.01)
    assert math.isfinite(fivesigma.limit(model, method="asymptotic").observed)


def test_an_uncapped_fit_to_no_events_ends_on_the_wall_of_tiny_yields():
    result = fivesigma.fit(random_model(57), uncapped=True)
    assert result.mu < 0 and result.deviance < 1e-4

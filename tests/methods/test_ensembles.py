"""The conditional, posterior-predictive and hybrid ensembles, and statistics of the user's own."""

import numpy as np
import pytest
from method_helpers import agrees, benchmark, two_backgrounds, with_control_region, with_sideband
from scipy import stats

from fivesigma import InputError, build, channel, cls, count, sample, significance


def test_control_region_by_plug_in_and_by_conditioning():
    assert significance(with_control_region()).p == pytest.approx(0.02015, abs=5e-6)
    result = significance(with_control_region(), ensemble="conditional")
    assert result.p == pytest.approx(0.02734, abs=5e-6)
    assert result.p_error == 0


@pytest.mark.parametrize(("observed", "sideband", "tau"), [(4, 5, 5), (523, 2327, 5.99)])
def test_conditioning_on_a_poisson_constraint_by_sum_and_by_toys(observed, sideband, tau):
    model, p = with_sideband(observed, sideband, tau), stats.binom.sf(observed - 1, observed + sideband, 1 / (1 + tau))
    assert significance(model, ensemble="conditional").p == pytest.approx(p, rel=1e-6)
    assert agrees(significance(model, ensemble="conditional", toys=8000), p)


def test_conditioning_with_two_groups_and_a_known_bin():
    def region(observed, scale):
        return channel(observed, signal=sample([1.0, 0], signal=True), background=sample([1.0, 3.0], scale=scale))

    known = channel([5], signal=sample([1.0], signal=True), background=[2.0])
    model = build(a=region([9, 11], "j"), b=region([8, 7], "k"), c=known, nuisances={"j": "flat", "k": "flat"})
    n = np.arange(60)
    total = np.convolve(
        np.convolve(stats.binom.pmf(n, 20, 0.25), stats.binom.pmf(n, 15, 0.25)), stats.poisson.pmf(n, 2)
    )
    assert agrees(significance(model, ensemble="conditional", statistic="count"), total[22:].sum())


def test_conditioning_says_why_it_does_not_apply():
    with pytest.raises(InputError, match=r"sufficient statistic.*'region', bin 0 depends on b"):
        significance(benchmark(), ensemble="conditional")
    with pytest.raises(InputError, match="at a signal strength of 1"):
        cls(with_control_region(), ensemble="conditional")
    with pytest.raises(InputError, match=r"whole counts.*the constraint of b has 20\.5"):
        significance(with_sideband(12, 20.5, 4), ensemble="conditional")


def posterior_grid(observed, signal=0.0):
    """The benchmark's posterior with sigma = 2, on a grid of expected counts."""
    background = np.linspace(1e-3, 30, 3000)
    weights = stats.norm.pdf(background, 5.7, 2) * stats.poisson.pmf(observed, background + signal)
    return background + signal, weights / weights.sum()


def test_posterior_predictive_cls():
    tails = [weights @ stats.poisson.cdf(6, means) for means, weights in (posterior_grid(6, s) for s in (8, 0))]
    result = cls(benchmark(6, sigma=2), 8, ensemble="posterior-predictive", threads=1)
    assert abs(result.cls - tails[0] / tails[1]) < 3.5 * result.cls_error


@pytest.mark.parametrize(
    ("discrepancy", "variable"),
    [
        ("chi-square", lambda n, nu: (n - nu) ** 2 / nu),
        ("deviance", lambda n, nu: -stats.poisson.logpmf(n, nu) + stats.poisson.logpmf(n, n)),
        (lambda counts, expected, parameters: counts[:, 0] / parameters["b"], lambda n, nu: n / nu),
    ],
)
def test_discrepancy_variables(discrepancy, variable):
    (means, weights), n = posterior_grid(24), np.arange(120)[:, None]
    p = (stats.poisson.pmf(n, means) * (variable(n, means) >= variable(24, means))).sum(axis=0) @ weights
    result = significance(benchmark(24, sigma=2), discrepancy=discrepancy, threads=1)
    assert agrees(result, p)
    assert result.ensemble == "posterior-predictive"
    assert result.to_dict()["asymptotic"]["p"] is None


def test_hybrid_draws_one_nuisance_and_plugs_in_the_other():
    total = (10 - 2.44) / 2 + np.sqrt(((10 - 2.44) / 2) ** 2 + 25 * 2.44)
    b, a = 4 + (total - 10) * 1.44 / 2.44, np.linspace(0, 12, 601)
    p = np.average(stats.poisson.sf(24, a + b), weights=stats.norm.pdf(a, 6, 1))
    options = {"statistic": "count", "threads": 1}
    by_option = significance(two_backgrounds(), ensemble="plug-in", treat={"a": "prior"}, **options)
    by_file = significance(two_backgrounds(treatment="prior"), ensemble="plug-in", **options)
    reversed_roles = significance(two_backgrounds(), ensemble="prior-predictive", treat={"b": "plug-in"}, **options)
    assert by_option.p == by_file.p
    assert agrees(by_option, p)
    assert agrees(reversed_roles, p)


def test_cls_takes_a_nuisance_at_its_worst():
    result = cls(benchmark(3, bounds=[2, 8], treatment="supremum"), 6, statistic="count", toys=4000)
    assert abs(result.cls - stats.poisson.cdf(3, 8) / stats.poisson.cdf(3, 2)) < 3.5 * result.cls_error
    assert any("lies at b = 2." in note for note in result.notes)
    assert not any("no search" in note for note in result.notes)


def test_treatments_in_a_model_are_never_ignored_silently():
    model = benchmark(treatment="supremum")
    assert any("no search" in note for note in significance(model, method="asymptotic").notes)
    assert any("do not apply" in note for note in significance(model, ensemble="posterior-predictive", toys=100).notes)
    with pytest.raises(InputError, match="k is free, so it has no prior"):
        significance(with_control_region(), treat={"k": "prior"})


@pytest.mark.parametrize(
    ("ensemble", "name"),
    [
        ("plug-in", "plug-in"),
        ("prior-predictive", "prior-predictive"),
        ("posterior-predictive", "posterior-predictive"),
        ("conditional", "conditioning"),
    ],
)
def test_own_statistic_in_every_ensemble(ensemble, name):
    p = float(count(30, sideband=20, tau=4, methods=name).methods[name].p)
    result = significance(with_sideband(30, 20, 4), statistic=lambda n: np.sqrt(n[:, 0]), ensemble=ensemble)
    assert agrees(result, p)
    assert result.p_error < 0.2 * p
    assert (result.statistic, result.q) == ("custom", np.sqrt(30))


def test_own_statistic_can_use_auxiliary_data():
    result = significance(
        benchmark(20, sigma=2), statistic=lambda n, auxiliary: n[:, 0] - auxiliary["b"], ensemble="plug-in"
    )
    fit, n = 0.85 + np.sqrt(0.85**2 + 80), np.arange(80)
    assert agrees(result, stats.poisson.pmf(n, fit) @ stats.norm.cdf(n - 14.3, fit, 2))


def test_own_statistic_in_cls_counts_the_other_tail():
    model = build(region=channel([1], signal=sample([3.0], signal=True), background=[1.0]))
    assert cls(model, statistic=lambda n: n[:, 0]).cls == pytest.approx(0.12447, abs=5e-6)

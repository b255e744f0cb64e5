"""Each general method against the exact sums of the counting experiment."""

import numpy as np
import pytest
from method_helpers import agrees, benchmark, two_backgrounds, with_sideband
from scipy import stats

from fivesigma import InputError, build, channel, compare, convert, count, sample, significance

GENERAL = {
    "bartlett": {"method": "bartlett"},
    "plug-in": {"statistic": "count", "ensemble": "plug-in"},
    "plug-in-lr": {"ensemble": "plug-in"},
    "adjusted-plug-in": {"method": "double-bootstrap", "statistic": "count"},
    "prior-predictive": {"ensemble": "prior-predictive"},
    "posterior-predictive": {"ensemble": "posterior-predictive"},
}


def exact(name, observed, *background, **more):
    return float(count(observed, *background, methods=name, **more).methods[name].p)


@pytest.mark.parametrize("observed", [12, 23])
@pytest.mark.parametrize("name", GENERAL)
def test_benchmark_agrees_with_count_near_two_and_five_sigma(name, observed):
    result = significance(benchmark(observed, sigma=1), threads=1, **GENERAL[name])
    assert agrees(result, exact(name, observed, 5.7, 1))
    assert 0 < result.z_error < 0.02
    assert not result.untrusted


@pytest.mark.parametrize("observed", [12, 23])
@pytest.mark.parametrize("method", ["double-bootstrap", "fast-double-bootstrap"])
def test_double_bootstraps_leave_a_uniform_p_value_alone(method, observed):
    result = significance(benchmark(observed, sigma=1), method=method, threads=1)
    assert agrees(result, exact("plug-in-lr", observed, 5.7, 1))


def test_double_bootstrap_takes_away_the_posterior_predictive_conservatism():
    result = significance(benchmark(16, sigma=2), method="double-bootstrap", ensemble="posterior-predictive", toys=2048)
    # The same adjustment by direct sums: the chance, at the null fit, of so small a posterior-predictive p.
    fit = (5.7 - 4) / 2 + np.sqrt(((5.7 - 4) / 2) ** 2 + 16 * 4)
    n, x = np.arange(8, 45), np.linspace(-3, 20, 116)
    p = count(n[:, None], x, 2, methods="posterior-predictive").methods["posterior-predictive"].p
    observed = exact("posterior-predictive", 16, 5.7, 2)
    edges = [np.interp(np.log(observed), np.log(row), x, left=-np.inf) for row in p]
    adjusted = stats.poisson.pmf(n, fit) @ stats.norm.cdf(edges, fit, 2)
    assert adjusted < observed / 4
    assert agrees(result, adjusted)


def test_the_error_of_a_double_bootstrap_holds_that_of_the_p_value_which_it_stretches():
    options = {"method": "double-bootstrap", "statistic": "count", "sampling": "plain", "toys": 512, "threads": 1}
    result = significance(benchmark(12, sigma=3), **options)
    first = result.ensembles["plug-in"]
    assert result.z > 1.3 * first.z
    assert result.z_error > result.z / first.z * first.z_error


@pytest.mark.parametrize(("method", "observed"), [("supremum", 12), ("supremum", 23), ("confidence-set", 26)])
def test_worst_cases_agree_with_count(method, observed):
    result = significance(benchmark(observed), method=method, threads=1)
    assert agrees(result, exact(method, observed, 5.7, 0.47))
    assert result.worst["b"] > 30 if method == "supremum" else 2.87 < result.worst["b"] < 8.53
    assert any("worst case found lies at b =" in note for note in result.notes)


def test_confidence_set_of_a_sideband_ends_at_its_exact_interval():
    result = significance(with_sideband(30, 20, 4), method="confidence-set", statistic="count", beta=1e-3, toys=4000)
    highest = stats.chi2.isf(5e-4, 42) / 8
    assert result.worst["b"] == pytest.approx(highest)
    assert result.p == pytest.approx(stats.poisson.sf(29, highest) + 1e-3, abs=4 * result.p_error)


def test_search_over_two_nuisances_finds_the_corner():
    result = significance(two_backgrounds(), method="confidence-set", statistic="count", beta=0.01, toys=4000)
    reach = stats.norm.isf(0.01 / 4)
    assert result.worst == pytest.approx({"a": 6 + reach, "b": 4 + 1.2 * reach})
    assert agrees(result, stats.poisson.sf(24, 10 + 2.2 * reach) + 0.01)


def test_too_many_nuisances_to_search_are_refused():
    background = sample([5.0], rate=dict.fromkeys("abcd", 0.1))
    model = build(region=channel([12], signal=sample([1.0], signal=True), background=background))
    with pytest.raises(InputError, match=r"over 3 nuisances, not 4.*--treat"):
        significance(model, method="supremum")


def test_bartlett_without_nuisances_is_an_exact_sum():
    model = build(region=channel([9], signal=sample([1.0], signal=True), background=[2.5]))
    result = significance(model, method="bartlett")
    assert result.p == pytest.approx(exact("bartlett", 9, 2.5, 0), rel=1e-5)
    assert result.p_error == 0


def test_threads_do_not_change_a_double_bootstrap():
    one, two = (significance(benchmark(), method="double-bootstrap", toys=256, threads=n) for n in (1, 2))
    assert one.to_dict() == two.to_dict()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "bartlett", "statistic": "count"}, "needs lhc"),
        ({"method": "double-bootstrap", "ensemble": "conditional"}, "not conditional"),
        ({"method": "fast-double-bootstrap", "treat": {"b": "prior"}}, "cannot treat b as prior"),
        ({"method": "supremum", "ensemble": "posterior-predictive"}, "no nuisance"),
        ({"method": "confidence-set", "beta": 2}, "above 0 and below 1"),
        ({"beta": 0.01}, "confidence-set"),
        ({"method": "asymptotic", "treat": {"b": "prior"}}, "draws no toys"),
        ({"treat": {"b": "priors"}}, "did you mean 'prior'"),
        ({"treat": {"mu": "prior"}}, "picks no nuisance"),
        ({"treat": {"b": "prior"}, "ensemble": "posterior-predictive"}, "all nuisances alike"),
        ({"discrepancy": "deviance", "ensemble": "plug-in"}, "needs the posterior-predictive"),
        ({"statistic": lambda counts: counts}, r"one number for each row"),
        ({"statistic": lambda counts: np.full(len(counts), np.nan)}, "NaN"),
    ],
)
def test_options_that_make_no_sense_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        significance(benchmark(), **options)


def test_compare_runs_what_applies_and_says_why_the_rest_does_not():
    background = sample([5.0, 9.0], rate=dict.fromkeys("abcd", 0.1), shape={"e": {"up": [6, 9], "down": [4, 9]}})
    model = build(region=channel([12, 11], signal=sample([2.0, 1.0], signal=True), background=background))
    result = compare(model, toys=256, threads=1)
    assert set(result.left_out) == {"conditioning", "supremum", "confidence-set"}
    assert result.methods["plug-in-lr"].p == significance(model, ensemble="plug-in", toys=256).p
    assert "left out" in str(result)


def test_command_line(run, tmp_path):
    convert(with_sideband(14, 20, 4), path := tmp_path / "model.yaml")
    shown = run("compare", path, "--method", "conditioning", "--method", "asymptotic", "--json").json()["methods"]
    for name, found in shown.items():
        assert found["p"] == pytest.approx(exact(name, 14, sideband=20, tau=4), rel=1e-6)
    hybrid = run("significance", path, "--treat", "b*=prior", "--json").json()
    assert hybrid["ensemble"] == "prior-predictive"
    assert abs(hybrid["p"] - exact("prior-predictive", 14, sideband=20, tau=4)) < 4 * hybrid["p_error"]
    assert "expected NAME=" in run("significance", path, "--treat", "prior").err

"""Coverage by toys, against the exact rates of the counting experiment."""

import numpy as np
import pytest
from method_helpers import benchmark, with_sideband
from scipy import stats

from fivesigma import InputError, build, channel, convert, coverage, sample
from fivesigma.inference.coverage import monotonicity

ALPHA = [0.0228, 2.87e-7]


def assert_same_rates(toys, exact):
    for name, found in toys.methods.items():
        assert np.all(np.abs(found.rate - exact.methods[name].rate) < 3.5 * found.rate_error), name
        if found.power is not None:
            assert np.all(np.abs(found.power - exact.methods[name].power) < 3.5 * found.power_error), name


def test_rates_at_two_and_five_sigma_and_the_order_of_the_methods():
    options = {"alpha": ALPHA, "methods": ["plug-in-lr", "bartlett", "prior-predictive", "posterior-predictive"]}
    study = coverage(benchmark(sigma=1), toys=512, threads=1, **options)
    assert_same_rates(study, coverage(background=5.7, sigma=1, **options))
    ratio, _, prior, posterior = (found.rate for found in study.methods.values())
    assert np.all((posterior < prior) & (prior < ratio))


def test_power_and_the_prior_predictive_ensemble():
    options = {"alpha": ALPHA, "methods": "asymptotic", "signal": 15, "ensemble": "prior-predictive"}
    assert_same_rates(coverage(benchmark(sigma=2), **options), coverage(background=5.7, sigma=2, **options))


@pytest.mark.parametrize(
    ("model", "experiment", "method", "toys"),
    [
        (benchmark(), {"background": 5.7, "sigma": 0.47}, "confidence-set", 8192),
        (with_sideband(5, 20, 4), {"background": 5, "tau": 4}, "conditioning", 256),
    ],
)
def test_conservative_methods_do_not_undercover(model, experiment, method, toys):
    study = coverage(model, alpha=0.01, methods=method, toys=toys, threads=1)
    assert_same_rates(study, coverage(alpha=0.01, methods=method, **experiment))
    assert study.methods[method].rate < 0.01 + 3 * study.methods[method].rate_error


def test_false_exclusion_rates():
    model = build(region=channel([3], signal=sample([1.0], signal=True), background=[3.0]))
    study = coverage(model, exclusion=True, signal=4.5, alpha=0.1, toys=256, threads=1)
    n = np.arange(30)
    clsb = stats.poisson.cdf(n, 7.5)
    cls = clsb / stats.poisson.cdf(n, 3)  # without nuisances, also the posterior tail under a flat prior
    for name, p in {"clsb": clsb, "cls": cls, "bayes": cls}.items():
        found = study.methods[name]
        assert abs(found.rate[0] - stats.poisson.pmf(n, 7.5) @ (p <= 0.1)) < 3.5 * found.rate_error[0], name
    assert "False exclusion rate" in str(study)


def test_monotonicity_follows_the_exact_trend():
    model = benchmark(3, 1.0, 0.5)
    trends = monotonicity(model, methods=["plug-in-lr", "prior-predictive"], threads=1).methods
    exact = monotonicity(3, 1.0, 0.5, methods=["prior-predictive"]).methods["prior-predictive"]
    assert trends["prior-predictive"].monotonic
    for end in (0, -1):
        assert abs(trends["prior-predictive"].p[end] - exact.p[end]) < 3.5 * trends["prior-predictive"].p_error[end]
    assert trends["plug-in-lr"].p[0] < 0.7 * exact.p[0]


def test_command_line_serves_a_model_and_a_counting_experiment(run, tmp_path):
    convert(benchmark(), path := tmp_path / "model.yaml")
    options = "--alpha", 0.01, "--method", "asymptotic", "--json"
    toys = run("coverage", path, *options).json()["methods"]["asymptotic"]
    exact = run("coverage", "--background", 5.7, "--sigma", 0.47, *options).json()["methods"]["asymptotic"]
    assert abs(toys["rate"][0] - exact["rate"][0]) < 3.5 * toys["rate_error"][0]
    assert "does not go with a model" in run("coverage", path, "--sigma", 1).err
    assert "--toys needs a MODEL" in run("coverage", "--background", 5.7, "--sigma", 1, "--toys", 10).err


def test_limits_and_p_values_are_not_judged_together():
    with pytest.raises(InputError, match="ask apart"):
        coverage(benchmark(), methods=["cls", "asymptotic"])


@pytest.mark.parametrize("option", [{"statistic": "count"}, {"treat": {"b": "prior"}}])
def test_an_option_that_no_method_uses_is_refused(option):
    with pytest.raises(InputError, match="no effect on asymptotic"):
        coverage(benchmark(), methods=["asymptotic"], **option)

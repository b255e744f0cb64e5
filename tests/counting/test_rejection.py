import numpy as np
import pytest
from counting import direct_sums as direct
from scipy import special, stats

from fivesigma.counting import METHODS, CoverageResult, MethodCoverage, count, counting_coverage, monotonicity

ALPHA = special.ndtr(-np.linspace(1, 5, 17))
GAUSSIAN_METHODS = [name for name in METHODS if name != "conditioning"]


@pytest.mark.parametrize(("background", "tau"), [(2, 3), (4, 0.4)])
def test_sideband_rates_and_power_against_every_outcome(background, tau):
    result = counting_coverage(background, tau=tau, alpha=[0.3, 0.05, 1e-3], signal=1.5)
    n, m = np.meshgrid(np.arange(30), np.arange(int(background * tau * 3) + 14), indexing="ij")
    for name, answer in count(n, sideband=m, tau=tau).methods.items():
        for signal, found in ((0, result.methods[name].rate), (1.5, result.methods[name].power)):
            mass = stats.poisson.pmf(n, background + signal) * stats.poisson.pmf(m, background * tau)
            assert found == pytest.approx([mass[answer.p <= alpha].sum() for alpha in result.alpha], 1e-6, 1e-12), name


@pytest.mark.parametrize("method", GAUSSIAN_METHODS)
def test_gaussian_rate_at_five_sigma_against_bisection(method):
    def rejected(n, x):
        return count(n.astype(float), x.astype(float), 0.6, methods=method).methods[method].p <= ALPHA[-1]

    exact = np.exp(direct.log_gaussian_probability(rejected, 3, 0.6, reach=10))
    found = counting_coverage(3, 0.6, alpha=ALPHA[-1], methods=method).methods[method]
    assert found.rate == pytest.approx([exact], rel=1e-6, abs=0)
    assert found.relative_error == pytest.approx([1 - exact / ALPHA[-1]], rel=1e-6, abs=1e-6)


def test_gaussian_rates_and_power_against_plain_toys():
    rng, toys = np.random.default_rng(5), 3000
    result = counting_coverage(2, 1.5, alpha=[0.2, 0.05], signal=3)
    for signal in (0, 3):
        for name, answer in count(rng.poisson(2 + signal, toys), rng.normal(2, 1.5, toys), 1.5).methods.items():
            exact = result.methods[name].power if signal else result.methods[name].rate
            seen = np.mean(answer.p[:, None] <= result.alpha, axis=0)
            assert np.all(np.abs(seen - exact) < 4 * np.sqrt(exact * (1 - exact) / toys) + 1 / toys), name


def test_prior_predictive_ensemble_against_the_negative_binomial():
    result = counting_coverage(sideband=12, tau=2, alpha=ALPHA, ensemble="prior-predictive", signal=4)
    n = np.arange(120)
    mass = stats.nbinom.pmf(n, 13, 2 / 3)
    with_signal = np.convolve(mass, stats.poisson.pmf(n, 4))[: n.size]
    for name, answer in count(n, sideband=12, tau=2).methods.items():
        rejected = answer.p <= ALPHA[:, None]
        assert result.methods[name].rate == pytest.approx(rejected @ mass, rel=1e-6, abs=1e-30), name
        assert result.methods[name].power == pytest.approx(rejected @ with_signal, rel=1e-6, abs=1e-25), name


def test_prior_predictive_p_is_uniform_in_its_own_ensemble_at_the_values_it_takes():
    attained = count([9, 14, 27], 5.7, 1).methods["prior-predictive"].p
    result = counting_coverage(5.7, 1, alpha=attained, ensemble="prior-predictive", methods="prior-predictive")
    assert result.methods["prior-predictive"].rate == pytest.approx(attained, rel=1e-9)


def test_known_background():
    found = counting_coverage(5.7, 0, alpha=0.02).methods["plug-in"].rate
    assert found == pytest.approx([stats.poisson.sf(11, 5.7)])


@pytest.mark.parametrize("background", [0.5, 5.7, 30])
@pytest.mark.parametrize("measured", [{"sigma": 0.03}, {"sigma": 0.47}, {"sigma": 3}, {"tau": 0.3}, {"tau": 4}])
def test_conditioning_supremum_and_confidence_set_never_undercover(background, measured):
    names = ["supremum", "confidence-set"] + ["conditioning"] * ("tau" in measured)
    for name, found in counting_coverage(background, **measured, alpha=ALPHA[::8], methods=names).methods.items():
        assert found.relative_error.min() > -1e-6, name


@pytest.mark.parametrize("sigma", [0.1, 0.47, 1, 2, 4])
def test_prior_predictive_is_conservative_and_posterior_predictive_more_so(sigma):
    prior, posterior = counting_coverage(5.7, sigma, alpha=ALPHA, methods=GAUSSIAN_METHODS[-2:]).methods.values()
    assert np.all(prior.rate < ALPHA)
    assert np.all(posterior.rate <= prior.rate * (1 + 1e-6))


@pytest.mark.parametrize("sigma", [0.47, 1, 2, 4])
def test_plug_in_of_the_likelihood_ratio_is_the_most_nearly_uniform(sigma):
    names = [name for name in GAUSSIAN_METHODS if name != "confidence-set" or sigma < 1]
    methods = counting_coverage(5.7, sigma, alpha=ALPHA[::2], methods=names).methods
    error = {name: np.abs(found.relative_error).mean() for name, found in methods.items()}
    assert min(error, key=error.get) == "plug-in-lr"
    assert max(error["adjusted-plug-in"], error["asymptotic"]) < error["plug-in"]
    # Second place goes to the adjusted plug-in, except that at sigma = 2 it overcovers more than the asymptotic p.
    assert (error["adjusted-plug-in"] < error["asymptotic"]) == (sigma != 2)


def test_monotonicity():
    result = monotonicity(12, 5.7, 3)
    assert result.methods["prior-predictive"].monotonic
    assert result.methods["plug-in"].monotonic
    ratio = monotonicity(12, 5.7, 1e-3).methods["plug-in-lr"]
    # The smallest uncertainty halves the weight of the observed count.
    assert ratio.largest_fall == pytest.approx(stats.poisson.pmf(12, 5.7) / 2 / stats.poisson.sf(11, 5.7), rel=0.01)
    assert not ratio.monotonic
    shrinking = monotonicity(12, sideband=6, tau=1, methods="conditioning")
    assert shrinking.methods["conditioning"].p[[0, -1]] == pytest.approx(
        [stats.binom.sf(11, 60012, 1 / 10001), stats.binom.sf(11, 18, 0.5)]
    )


def test_commands(run):
    arguments = "coverage", "--background", 5.7, "--sigma", 0.47, "--alpha", 0.05, "--alpha", 2.87e-7
    found = run(*arguments, "--json").json()
    assert found["alpha"] == [0.05, 2.87e-7]
    assert list(found["methods"]) == GAUSSIAN_METHODS
    assert found["methods"]["plug-in-lr"]["rate"] == pytest.approx(found["alpha"], rel=1e-3)
    assert "Power" in run(*arguments, "--signal", 10, "--method", "plug-in").out
    assert "never falls" in run("monotonicity", "--observed", 12, "--background", 5.7, "--sigma", 2).out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--background -1 --sigma 1", "the true mean"),
        ("--background 5 --sigma 1 --tau 1", "not both"),
        ("--background 5 --sigma 1 --alpha 0", "alpha[0] must be above 0"),
        ("--background 5 --sigma 1 --signal -1", "signal must be 0 or more"),
        ("--background 5 --sigma 1 --ensemble other", "unknown ensemble"),
        ("--background 1e8 --tau 1", "too many events"),
        ("--background 2e3 --tau 1 --method confidence-set", "too many events"),
    ],
)
def test_impossible_input(run, arguments, cause):
    result = run("coverage", *arguments.split())
    assert result.status == 2
    assert cause in result.err


def test_monte_carlo_errors_are_shown():
    alpha = np.array([0.05])
    found = MethodCoverage.from_rates(alpha, np.array([0.04]), rate_error=np.array([0.002]))
    text = str(CoverageResult(method="toys", ensemble="frequentist", alpha=alpha, methods={"a": found}, subject="b"))
    assert "0.0400 +- 0.0020" in text
    assert "0.200 +- 0.040" in text

"""Bayesian limits against quadrature, closed forms and Combine."""

import csv
import math

import numpy as np
import pytest
from bayes_helpers import assert_agrees, counting, marginal, normal_nodes, quantile
from scipy import stats

import fivesigma as fs
from fivesigma.inference.asymptotics import BANDS
from fivesigma.inference.bayes import bayes_limit
from fivesigma.sampling.posterior import chains

MU = np.linspace(0, 60, 1501)
THETA, NORMAL = normal_nodes()


def observed(model, **options):
    return bayes_limit(model, **{"expected": False, "threads": 1, "precision": 0.01, **options})


def check(result, exact):
    assert result.untrusted is None
    assert 0 < result.observed_error < 0.04 * exact
    assert_agrees(result.observed, result.observed_error, exact)


def vanishing(error):
    """A signal whose efficiency is a Gaussian cut at zero."""
    rate = {"e": {"up": error, "down": -error, "interpolation": "quadratic"}}
    return counting([6], {"yields": [1], "rate": rate}, [5.5])


def poisson_limit(n, b, cl=0.95):
    return stats.gamma.isf((1 - cl) * stats.gamma.sf(b, n + 1), n + 1) - b


@pytest.mark.parametrize(
    ("n", "s", "b", "cl"),
    [
        (0, 1, 0, 0.95),
        (2, 1, 0, 0.95),
        (6, 1, 5.5, 0.9),
        (100, 1e-5, 100, 0.95),
        (100, 1e7, 100, 0.999),
        (10**6, 1, 9, 0.95),
    ],
)
def test_one_count_has_the_closed_form(n, s, b, cl):
    result = observed(counting([n], [s], [b]), cl=cl)
    assert result.observed == pytest.approx(poisson_limit(n, b, cl) / s, rel=1e-4)
    assert result.observed_error == 0


@pytest.mark.parametrize("b", [0.11, 5.5])
def test_bands_of_one_count_are_exact(b):
    result = bayes_limit(counting([1], [1], [b]), threads=1)
    assert result.expected == pytest.approx(poisson_limit(stats.poisson.ppf(stats.norm.cdf(BANDS), b), b), rel=1e-4)
    assert (result.toys, result.expected_error) == (0, (0,) * 5)


def test_bands_of_two_bins_are_exact():
    s, b = np.array([2.0, 0.5]), np.array([1.5, 4.0])
    counts = np.mgrid[:14, :22].reshape(2, -1).T
    limits = np.array([quantile(MU / 2, marginal(MU / 2, n, s, b, np.ones(1))) for n in counts])
    order = np.argsort(limits)
    below = np.cumsum(stats.poisson.pmf(counts, b).prod(axis=1)[order])
    exact = limits[order][np.searchsorted(below, stats.norm.cdf(BANDS))]
    assert bayes_limit(counting([1, 5], s, b), threads=1).expected == pytest.approx(exact, rel=3e-4)


def test_log_normal_errors_and_the_posterior_curve():
    model = counting([11], {"yields": [1], "rate": {"a": 0.3}}, {"yields": [5.5], "rate": {"a": 0.3}})
    density = marginal(MU, [11], 1.3**THETA, 5.5 * 1.3**THETA, NORMAL)
    result = observed(model)
    check(result, quantile(MU, density))
    curve = result.posterior
    pulls = (curve.observed - np.interp(curve.mu, MU, density / np.trapezoid(density, MU))) / curve.observed_error
    assert 0.6 < np.sqrt(np.mean(pulls**2)) < 1.5


def test_the_prior_is_cut_where_a_yield_is_negative():
    model = counting([0], [1], {"yields": [3], "shape": {"a": {"up": [5.5], "down": [0.5]}}})
    check(observed(model), quantile(MU, marginal(MU, [0], 1, 3 + 2.5 * THETA, NORMAL)))


def test_two_minima_with_a_high_barrier():
    n, nominal, up, down = [13000, 10100], np.array([1e4, 1e4]), np.array([13000, 10100]), np.array([12400, 9800])
    model = counting(n, [0, 100], {"yields": nominal, "shape": {"a": {"up": up, "down": down}}})
    theta, weights = normal_nodes(size=2001, low=-2, high=2)
    t = theta[:, None]
    step = np.where(np.abs(t) < 1, (15 * t - 10 * t**3 + 3 * t**5) / 8, np.sign(t))
    background = nominal + t * ((up - down) / 2 + ((up + down) / 2 - nominal) * step)
    mu = np.linspace(0, 10, 401)
    check(observed(model), quantile(mu, marginal(mu, n, [0, 100], background, weights)))


def test_a_narrow_curved_ridge():
    """With so many events, the signal is what the background lacks, and the nuisance a half-Gaussian."""
    result = observed(counting([10**5], [400], {"yields": [1e5], "rate": {"a": 0.2}}), precision=0.02)
    check(result, 250 * (1 - 1.2 ** -stats.norm.isf(0.025)))


def test_template_bins_gain_one_event_in_all():
    n, s, m = np.array([3, 1, 0, 2]), np.array([0.2, 0.5, 0.8, 1.0]), np.array([4, 0, 1, 0])
    mu, levels, density = MU / 3, (np.arange(4000) + 0.5) / 4000, 1
    for k in range(4):
        density *= marginal(mu, n[k : k + 1], s[k], 0.7 * stats.gamma.ppf(levels, m[k] + 1 / 4), np.ones(4000))
    check(observed(counting(n, s, {"mc_counts": m, "weight": 0.7})), quantile(mu, density))


def test_a_control_channel_gives_a_gamma_prior():
    region = fs.channel([18], s=fs.sample([5], signal=True), b=fs.sample([2], scale="k"))
    model = fs.build(sr=region, cr=fs.channel([50], b=fs.sample([10], scale="k")), nuisances={"k": {"prior": "flat"}})
    k = np.linspace(1, 12, 500)
    result = observed(model)
    check(result, quantile(MU / 5, marginal(MU / 5, [18], 5, 2 * k, stats.gamma.pdf(10 * k, 51))))
    assert any("flat priors" in note for note in result.notes)


def test_hundreds_of_tight_nuisances():
    """Each bin's error is four times its Poisson one, so no draw from the priors comes near the data."""
    rng, size = np.random.default_rng(3), 200
    s = rng.uniform(0, 300, size)
    n = np.round(1e6 + rng.normal(0, 4123, size))
    sigma = (np.sum(s**2) / (4000**2 + 1e6)) ** -0.5
    best = np.sum(s * (n - 1e6)) / np.sum(s**2)
    result = observed(counting(n, s, {"yields": [1e6] * size, "errors": [4000] * size}))
    check(result, stats.truncnorm.ppf(0.95, -best / sigma, np.inf, best, sigma))


@pytest.mark.parametrize(
    ("prior", "shape"),
    [
        ("1/sqrt(mu)", lambda mu: mu**-0.5),
        ("exp(-(mu - 9)^2 / 0.02)", lambda mu: np.exp(-((mu - 9) ** 2) / 0.02)),
        (lambda mu: 1 if 2 < mu < 4 else 0, lambda mu: (mu > 2) & (mu < 4)),
        (lambda mu: math.exp(-mu / 3), lambda mu: np.exp(-mu / 3)),
    ],
)
def test_the_users_prior(prior, shape):
    root = np.linspace(1e-9, 6, 6001)
    mu, (theta, weights) = root**2, normal_nodes(size=61)
    exact = quantile(root, root * shape(mu) * marginal(mu, [6], 1, 5.5 * 1.2**theta, weights)) ** 2
    check(observed(counting([6], [1], {"yields": [5.5], "rate": {"a": 0.2}}), prior=prior, precision=0.02), exact)
    exact = quantile(root, root * shape(mu) * marginal(mu, [6], 1, 5.5, np.ones(1))) ** 2
    assert observed(counting([6], [1], [5.5]), prior=prior).observed == pytest.approx(exact, rel=5e-4)


@pytest.mark.parametrize("profiled", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        vanishing(0.4),
        counting([6], [0], [5.5]),
        counting([6], {"yields": [1], "scale": "k"}, [5.5], {"k": {"prior": "flat"}}),
    ],
)
def test_a_posterior_that_does_not_converge_gives_no_limit(model, profiled):
    result = bayes_limit(model, profiled=profiled, threads=1)
    assert "does not converge" in result.untrusted
    assert "cut-off" in result.untrusted
    assert result.to_dict()["observed"] is None


def test_a_cut_off_or_the_yield_prior_makes_it_converge():
    theta, weights = normal_nodes(size=4000, low=-2.5)
    mu, efficiency = np.sinh(np.linspace(0, np.arcsinh(2000), 800)), 1 + 0.4 * theta
    cut = np.append(mu[mu < 100], 100)
    result = observed(vanishing(0.4), mu_max=100, precision=0.03)
    check(result, quantile(cut, marginal(cut, [6], efficiency, 5.5, weights)))
    assert any("depends on where" in note for note in result.notes)
    exact = quantile(mu, marginal(mu, [6], efficiency, 5.5, weights * efficiency))
    check(observed(vanishing(0.4), prior="yield"), exact)


def test_a_divergence_without_weight_is_only_noted():
    result = observed(vanishing(0.18))
    theta, weights = normal_nodes(low=-1 / 0.18)
    check(result, quantile(MU, marginal(MU, [6], 1 + 0.18 * theta, 5.5, weights)))
    assert any(note.startswith("Strictly") for note in result.notes)


def test_the_profiled_variant():
    theta, _ = normal_nodes(size=4001)
    means = MU[:, None] + 5.5 * 1.3**theta
    profile = np.max(stats.poisson.pmf(11, means) * stats.norm.pdf(theta), axis=1)
    result = observed(counting([11], [1], {"yields": [5.5], "rate": {"a": 0.3}}), profiled=True)
    assert result.observed == pytest.approx(quantile(MU, profile), rel=2e-4)


@pytest.mark.parametrize("ensemble", ["plug-in", "prior-predictive"])
def test_expected_limits_match_a_limit_for_every_outcome(ensemble):
    model = counting([8], {"yields": [1], "rate": {"a": 0.15}}, {"yields": [8], "rate": {"a": 0.3}})
    theta, weights = normal_nodes(size=141)
    n, mu = np.arange(45), np.linspace(0, 150, 601)
    table = stats.poisson.pmf(n[:, None, None], mu[:, None] * 1.15**theta + 8 * 1.3**theta)
    if ensemble == "plug-in":
        data = stats.norm.ppf((np.arange(300) + 0.5) / 300)
        chances = np.outer(stats.poisson.pmf(n, 8), np.full(300, 1 / 300))
    else:
        data, chances = np.zeros(1), table[:, 0] @ weights / weights.sum()
    densities = (table @ stats.norm.pdf(theta[:, None], data)).transpose(0, 2, 1).reshape(-1, len(mu))
    limits = np.array([quantile(mu, density) for density in densities])
    order = np.argsort(limits)
    exact = limits[order][np.searchsorted(np.cumsum(chances.ravel()[order]), stats.norm.cdf(BANDS))]
    result = bayes_limit(model, ensemble=ensemble, threads=1, precision=0.015)
    assert_agrees(result.expected, result.expected_error, exact)
    assert np.all(np.array(result.expected_error) < 0.025 * exact)


def test_errors_are_honest_over_seeds():
    model = counting([6], [1], {"yields": [5.5], "rate": {"a": 0.3}})
    exact = quantile(MU, marginal(MU, [6], 1, 5.5 * 1.3**THETA, NORMAL))
    results = [observed(model, rng=seed) for seed in range(20)]
    pulls = np.array([(result.observed - exact) / result.observed_error for result in results])
    assert abs(pulls.mean()) < 3.5 / math.sqrt(20)
    assert abs(pulls.std(ddof=1) - 1) < 3.5 / math.sqrt(38)


def test_chains_that_stay_apart_are_not_trusted(monkeypatch):
    shape = {"a": {"up": [13000, 10100], "down": [12400, 9800]}}
    monkeypatch.setattr(chains.Chains, "_leap", lambda self: None)
    monkeypatch.setattr("fivesigma.inference.bayes.marginal.MOST_ITERATIONS", 200)
    monkeypatch.setattr("fivesigma.inference.bayes.marginal.RETUNINGS", 0)
    monkeypatch.setattr(chains, "MOST_STEPS", 5)
    assert (
        "not converged"
        in observed(counting([13000, 10100], [0, 100], {"yields": [1e4, 1e4], "shape": shape})).untrusted
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"prior": "flta"}, "flat"),
        ({"prior": "1/mu"}, "diverges at mu = 0"),
        ({"prior": "1 - mu"}, "not negative"),
        ({"prior": "0"}, "zero wherever"),
        ({"prior": "mu +"}, "prior"),
        ({"prior": 3}, "a formula"),
        ({"mu_max": 0}, "above 0"),
        ({"cl": 95}, "0.95"),
        ({"statistic": "lep"}, "no use"),
        ({"ensemble": "conditional"}, "plug-in"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(fs.InputError, match=cause):
        observed(counting([6], [1], [5.5]), **options)


def test_combines_benchmarks(data):
    with (data / "datacards/benchmarks/results.tsv").open() as table:
        rows = [row for row in csv.DictReader(table, delimiter="\t") if "Bayesian" in row["test"]]
    assert len(rows) == 29
    for seed, row in enumerate(rows):
        result = observed(fs.load(data / "datacards" / row["card"]), precision=0.007, rng=seed)
        assert result.observed == pytest.approx(float(row["value"]), rel=0.02), row["card"]


@pytest.mark.parametrize(
    ("card", "limit"),
    [("CAT23001/datacard-1-counting-experiment.txt", 2.229), ("counting/realistic-counting-experiment.txt", 2.204)],
)
def test_combines_tutorials(data, run, card, limit):
    result = run("limit", data / "datacards/tutorials" / card, "--method", "bayes", "--no-expected", "--json").json()
    assert result["observed"] == pytest.approx(limit, rel=0.02)

"""Importance sampling against exact sums and quadrature."""

import numpy as np
import pytest
from random_models import counting, histosys, modifier, random_model, shapesys
from scipy import integrate, optimize, special, stats

import fivesigma


def gaussian_model(n, b=50.0, sigma=3.0):
    return counting(10, n, (b, histosys(b + sigma, b - sigma)))


def gaussian_plug_in(n, b=50.0, sigma=3.0):
    """Demortier's equation 15, with the background at its fit under the null."""

    def fitted(n, x):
        return (x - sigma**2) / 2 + np.sqrt((x - sigma**2) ** 2 / 4 + n * sigma**2)

    def q(n, x):
        return 2 * n * np.log(n / fitted(n, x)) - (fitted(n, x) ** 2 - x**2) / sigma**2

    nu, total = fitted(n, b), 0.0
    for k in range(30, 3 * n):
        if q(k, 0) > q(n, b):
            limit = optimize.brentq(lambda x, k=k: q(k, x) - q(n, b), 0, k)
            total += stats.poisson.pmf(k, nu) * stats.norm.cdf(limit, nu, sigma)
    return total


def gaussian_prior_predictive(n, b=50.0, sigma=3.0):
    def integrand(x):
        return stats.norm.pdf(x) * special.pdtrc(n - 1, b + sigma * x)

    return integrate.quad(integrand, -5, 5, epsabs=0)[0] / (1 - 2 * stats.norm.sf(5))


def sideband_plug_in(n, m=40, tau=4):
    def q(n, m):
        nu = np.maximum(n + m, 1e-9) / (1 + tau)
        return np.where(n * tau > m, 2 * (special.xlogy(n, n / nu) + special.xlogy(m, m / (tau * nu))), 0)

    ns, ms = np.meshgrid(np.arange(200), np.arange(300))
    nu = (n + m) / (1 + tau)
    return np.sum(stats.poisson.pmf(ns, nu) * stats.poisson.pmf(ms, tau * nu) * (q(ns, ms) >= q(n, m) - 1e-9))


def assert_agrees(result, exact, z=None):
    assert abs(result.p - exact) < 4 * result.p_error
    assert result.z_error < 0.0101
    assert result.untrusted is None
    if z:
        assert result.z == pytest.approx(z, abs=0.45)


@pytest.mark.parametrize(("n", "z"), [(75, 3), (94, 5), (125, 8)])
def test_gaussian_background(n, z):
    assert_agrees(fivesigma.significance(gaussian_model(n), ensemble="plug-in"), gaussian_plug_in(n), z)
    assert_agrees(
        fivesigma.significance(gaussian_model(n), ensemble="prior-predictive"), gaussian_prior_predictive(n), z
    )


@pytest.mark.parametrize(("n", "z"), [(23, 3), (34, 5), (53, 8)])
def test_sideband_background(n, z):
    model = counting(5, n, (10, shapesys(10 / np.sqrt(40))))
    assert_agrees(fivesigma.significance(model, ensemble="plug-in"), sideband_plug_in(n), z)
    assert_agrees(fivesigma.significance(model, ensemble="prior-predictive"), stats.nbinom.sf(n - 1, 41, 4 / 5), z)


@pytest.mark.parametrize("statistic", ["lhc", "tevatron", "lep", "count"])
@pytest.mark.parametrize(("observed", "z"), [([8, 6, 3], 3), ([9, 8, 5], 5), ([14, 12, 8], 8)])
def test_several_bins(statistic, observed, z):
    s, b = np.array([2, 3, 2.5]), np.array([4, 2, 0.5])
    grid = np.stack(np.meshgrid(*[np.arange(50)] * 3), -1).reshape(-1, 3)
    counts = np.vstack([observed, grid])
    mu = np.zeros(len(counts))
    for step in 32 * 0.5 ** np.arange(45):
        mu += step * (np.sum(counts * s / (b + (mu + step)[:, None] * s), axis=1) > s.sum())
    ratio = {"lhc": mu[:, None], "count": None}.get(statistic, 1)
    values = counts.sum(axis=1) if ratio is None else np.sum(counts * np.log1p(ratio * s / b) - ratio * s, axis=1)
    exact = stats.poisson.pmf(grid, b).prod(axis=1) @ (values[1:] >= values[0] - 1e-9)
    model = counting(s, observed, b.tolist())
    summed, drawn = (fivesigma.significance(model, statistic=statistic, toys=toys) for toys in (None, 20_000))
    assert (summed.p, summed.p_error, summed.toys) == (pytest.approx(exact, rel=1e-8), 0, 0)
    assert_agrees(drawn, exact)
    assert drawn.z == pytest.approx(z, abs=1)


@pytest.mark.parametrize(
    ("ensemble", "exact"), [("plug-in", gaussian_plug_in), ("prior-predictive", gaussian_prior_predictive)]
)
def test_pulls_over_seeds_have_unit_width(ensemble, exact):
    results = [
        fivesigma.significance(gaussian_model(94), ensemble=ensemble, rng=seed, threads=1) for seed in range(100)
    ]
    truth = exact(94)
    pulls = np.array([(result.p - truth) / result.p_error for result in results])
    assert abs(pulls.mean()) < 3.5 / np.sqrt(len(pulls))
    assert abs(pulls.std() - 1) < 3.5 / np.sqrt(2 * len(pulls))


def test_a_prior_truncated_by_a_negative_yield_keeps_its_normalisation():
    b, sigma, n = 2.0, 2.5, 22
    tail = integrate.quad(lambda x: stats.norm.pdf(x) * special.pdtrc(n - 1, b + sigma * x), -b / sigma, 5, epsabs=0)[0]
    result = fivesigma.significance(gaussian_model(n, b, sigma), ensemble="prior-predictive", precision=0.01)
    assert_agrees(result, tail / (stats.norm.cdf(5) - stats.norm.cdf(-b / sigma)))


def test_one_sided_priors_in_a_deep_tail():
    """Each systematic adds ``x h(x)``, so the total's density is a convolution."""
    x = np.linspace(-5, 5, 400_001)
    t = np.clip(x, -1, 1)
    shift = np.round(2 * x * (15 * t - 10 * t**3 + 3 * t**5) / 8 / 0.005).astype(int)
    one = np.bincount(shift, stats.norm.pdf(x)) / stats.norm.pdf(x).sum()
    total = one
    for _ in range(5):
        total = np.convolve(total, one)
    exact = total @ special.pdtrc(69, 20 + 0.005 * np.arange(len(total)))
    model = counting(10, 70, (20, *(histosys(22, 22, f"s{k}") for k in range(6))))
    result = fivesigma.significance(model, ensemble="prior-predictive", statistic="count")
    assert_agrees(result, exact, 5)
    assert result.toys < 30_000


def test_a_small_clsb_is_importance_sampled():
    model = counting(60, 45, (50, modifier("normsys", "rate", {"hi": 1.05, "lo": 1 / 1.05})))
    result = fivesigma.cls(model, ensemble="prior-predictive")

    def below(signal):
        return integrate.quad(lambda x: stats.norm.pdf(x) * special.pdtr(45, signal + 50 * 1.05**x), -5, 5, epsabs=0)[0]

    assert result.clsb < 1e-9
    assert abs(result.cls - below(60) / below(0)) < 4 * result.cls_error < 0.3 * result.cls


@pytest.mark.parametrize("ensemble", ["plug-in", "prior-predictive"])
@pytest.mark.parametrize("seed", [1, 4, 6, 8, 9])
def test_random_models_agree_with_plain_toys(seed, ensemble):
    model = random_model(seed, size=2.0)
    options = {"ensemble": ensemble, "inject": 0.0}
    mu = next(
        mu for mu in 1.5 ** np.arange(-4, 12) if fivesigma.cls(model, mu, method="asymptotic", inject=0).clsb < 0.02
    )
    aimed, plain = (fivesigma.cls(model, mu, sampling=way, toys=8000, **options) for way in ("adaptive", "plain"))
    assert abs(aimed.clsb - plain.clsb) < 4 * np.hypot(aimed.clsb_error, plain.clsb_error)

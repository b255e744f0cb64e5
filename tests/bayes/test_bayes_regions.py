"""Credible intervals, and contours for two strengths."""

import math

import numpy as np
import pytest
from bayes_helpers import assert_agrees, counting, marginal, normal_nodes, quantile
from scipy import stats

import fivesigma as fs
from fivesigma.inference.bayes import bayes_interval


def shortest(mu, density, cl):
    below = np.linspace(0, 1 - cl, 4001)
    ends = quantile(mu, density, np.array([below, below + cl]))
    return ends[:, np.argmin(ends[1] - ends[0])]


@pytest.mark.parametrize(("n", "uncapped"), [(10, False), (3, False), (2, True)])
@pytest.mark.parametrize("error", [0, 0.25])
@pytest.mark.parametrize("kind", ["shortest", "central"])
def test_intervals_match_quadrature(n, uncapped, error, kind):
    theta, weights = normal_nodes(size=201 if error else 1)
    mu = np.linspace(-15 * uncapped, 35, 7001)
    density = marginal(mu, [n], 1, 3 * (1 + error) ** theta, weights)
    exact = shortest(mu, density, 0.68) if kind == "shortest" else quantile(mu, density, [0.16, 0.84])
    model = counting([n], [1], {"yields": [3], "rate": {"a": error} if error else None})
    result = bayes_interval(model, kind=kind, uncapped=uncapped, threads=1, precision=0.02)
    assert_agrees(result.interval, np.add(result.interval_error, 5e-4), exact)
    assert result.mu == pytest.approx(mu[density.argmax()], abs=0.4 if error else 0.01)
    assert np.all(np.array(result.interval_error) <= 0.01 * np.ptp(result.interval))


def two_signals(n, first, second, background):
    signals = {"a": fs.sample(first, signal=True), "b": fs.sample(second, signal=True)}
    return fs.build(c=fs.channel(n, signals, rest=background))


@pytest.mark.parametrize("method", ["profile", "bayes"])
@pytest.mark.parametrize("overlap", [0.3, 0.97])
def test_a_gaussian_gives_its_ellipses(method, overlap):
    slopes = 1e3 * np.array([[1, overlap], [overlap, 1]])
    n = 1e6 + slopes @ [200, 300]
    covariance = np.linalg.inv(slopes.T @ (slopes / n[:, None]))
    result = fs.contour(two_signals(n, *slopes.T, [1e6, 1e6]), "a", "b", method=method, threads=1)
    sigmas = np.sqrt(np.diag(covariance))
    assert np.all(np.abs(np.subtract(result.best, [200, 300])) < (0.3 if method == "bayes" else 1e-3) * sigmas)
    for region in result.regions:
        rise = stats.chi2.ppf(region.cl, 2)
        area = math.pi * rise * math.sqrt(np.linalg.det(covariance))
        assert abs(region.area - area) < 4 * region.area_error + 0.01 * area
        offsets = np.vstack(region.lines) - [200, 300]
        radii = np.sqrt(np.sum(offsets * np.linalg.solve(covariance, offsets.T).T, axis=1) / rise)
        assert np.abs(radii - 1).max() < (0.1 if method == "bayes" else 0.01)


def test_credible_regions_at_the_bounds():
    result = fs.contour(two_signals([0, 0], [1, 0], [0, 2], [1, 1]), "a", "b", method="bayes", threads=1)
    for region in result.regions:  # a triangle, as a + 2 b has a gamma density of shape 2
        assert abs(region.area - stats.gamma.ppf(region.cl, 2) ** 2 / 4) < 4 * region.area_error + 0.005 * region.area
        assert [low for low, _ in region.extent] == [0, 0]


def test_combines_two_strengths(data):
    model = fs.load(data / "datacards/tutorials/CAT23001/datacard-5-multi-signal.txt")
    result = fs.contour(model, "ggH_hgg", "qqH_hgg", cl=stats.chi2.cdf(1, 2), threads=1)
    assert result.best == pytest.approx((0.882, 4.683), abs=2e-3)
    expected = [0.882 - 0.749, 0.882 + 0.795, 4.683 - 2.746, 4.683 + 3.464]
    assert np.ravel(result.regions[0].extent) == pytest.approx(expected, abs=5e-3)


def test_contours_that_cannot_be_drawn():
    model = two_signals([5, 5], [1, 2], [0, 0], [3, 3])
    for method in ("profile", "bayes"):
        with pytest.raises(fs.UntrustedResultError, match=r"bound b|large b"):
            fs.contour(model, "a", "b", method=method)
    with pytest.raises(fs.InputError, match="neither a free parameter nor a signal sample"):
        fs.contour(model, "a", "rest")
    with pytest.raises(fs.InputError, match="two different"):
        fs.contour(model, "a", "a")

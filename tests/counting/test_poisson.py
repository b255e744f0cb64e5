import mpmath
import numpy as np
import pytest
from counting.direct_sums import log_poisson_tail
from scipy import special

from fivesigma.counting import poisson
from fivesigma.counting.search import crossing, maximum
from fivesigma.counting.sums import log_sum


@pytest.fixture(autouse=True)
def _infinities_are_expected():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("n", [1, 2, 30, 2999, 3000, 10**5, 10**7, 10**9])
def test_tails_and_their_inverse_from_near_one_to_1e_300(n):
    z = np.array([-7, -3, -0.01, 0, 0.3, 4.6, 6, 20, 37])
    counts = np.full(z.size, float(n))
    means = poisson.mean_with_tail(counts, z)
    exact = [log_poisson_tail(n, mean) for mean in means]
    assert poisson.log_at_least(counts, means) == pytest.approx(exact, rel=1e-8, abs=0)
    assert special.log_ndtr(-z) == pytest.approx(exact, rel=1e-8, abs=0)


@pytest.mark.parametrize(("n", "mean"), [(0, 600), (7, 20), (3500, 6000), (10**4, 10**4 + 1)])
def test_lower_tail(n, mean):
    exact = mpmath.log(mpmath.gammainc(n + 1, mean, regularized=True))
    assert poisson.log_at_most(np.array([n * 1.0]), np.array([mean * 1.0])) == pytest.approx(float(exact), abs=1e-8)


def test_gauss_rule_gives_the_sum_not_the_integral():
    total, beyond = log_sum(lambda _, k: -k / 50, np.array([3.0]), np.array([500.0]), np.array([True]))
    assert beyond > 500
    assert np.exp(total) == pytest.approx(np.exp(-np.arange(3, beyond[0]) / 50).sum(), rel=1e-12)


def test_crossing_is_exact_on_whole_numbers_from_a_poor_guess():
    targets = np.array([-1, 0, 27, 28, 1e18, 1e30])
    ones = np.ones(targets.size)
    found = crossing(lambda rows, k: k**3 - targets[rows], 50 * ones, ones, 0 * ones, 1e9 * ones)
    assert found.tolist() == [0, 0, 3, 4, 1e6, np.inf]


def test_maximum_finds_the_higher_peak_that_the_grid_undersells():
    grid = np.linspace(0, 10, 14)
    height, place = maximum(lambda _, x: np.cos(x - 1.1) + 1e-3 * x, np.zeros(grid.size, int), grid)
    top = 1.1 + 2 * np.pi + np.arcsin(1e-3)
    assert height == pytest.approx(np.cos(top - 1.1) + 1e-3 * top, abs=1e-8)
    assert place == pytest.approx(top, abs=0.01)

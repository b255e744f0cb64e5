"""Feldman-Cousins and profile-likelihood intervals."""

import numpy as np
import pytest
from limits.one_bin import PlugIn, counting
from scipy import optimize, special, stats

from fivesigma import InputError, interval


def belt(b, n, cl, strengths):
    """The strengths whose acceptance region, built outcome by outcome, holds the count."""
    counts = np.arange(80)
    chances = stats.poisson.pmf(counts, strengths[:, None] + b)
    ranks = chances / stats.poisson.pmf(counts, np.maximum(counts, b))
    accepted = strengths[(chances * (ranks > ranks[:, [n]])).sum(axis=1) < cl]
    return accepted.min(), accepted.max()


def test_feldman_and_cousins_own_example():
    result = interval(counting(1, 3, 6), cl=0.9)
    assert (result.interval, result.interval_error) == (pytest.approx((0.15, 8.47), abs=0.005), (0, 0))


@pytest.mark.parametrize(("b", "n", "cl"), [(3, 0, 0.9), (0, 2, 0.9), (3, 10, 0.9), (0.5, 1, 0.68), (5, 2, 0.95)])
def test_exact_intervals_match_the_belt(b, n, cl):
    exact = belt(b, n, cl, np.arange(0, 16, 0.002))
    assert interval(counting(1, b, n), cl=cl).interval == pytest.approx(exact, abs=0.003)


def test_toys_with_a_nuisance_match_quadrature():
    result, exact = interval(counting(1, 3, 9, background=0.3), cl=0.9, threads=1), PlugIn(3, 9, 0.3)
    for end, error in zip(result.interval, result.interval_error, strict=True):
        assert 0 < error < 0.011 * abs(end - result.mu)
        assert (exact.p_value(end - 4 * error) - 0.1) * (exact.p_value(end + 4 * error) - 0.1) < 0


def test_the_profile_interval_is_where_the_likelihood_has_fallen():
    def rise(mu):
        return 2 * (100 + mu - 90 + special.xlogy(90, 90 / (100 + mu))) - stats.chi2.ppf(0.9, 1)

    exact = optimize.brentq(rise, -60, -10), optimize.brentq(rise, -10, 60)
    assert interval(counting(1, 100, 90), cl=0.9, method="asymptotic", uncapped=True).interval == pytest.approx(
        exact, abs=1e-3
    )
    assert interval(counting(1, 100, 90), cl=0.9, method="asymptotic").interval[0] == 0


def test_no_signal_has_no_upper_end():
    result = interval(counting(0, 5, 5))
    assert result.to_dict()["interval"] == [0, None]
    assert "do not bound" in " ".join(result.notes)


@pytest.mark.parametrize("options", [{"statistic": "lep"}, {"ensemble": "checked"}, {"kind": "central"}, {"cl": 68}])
def test_bad_options_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        interval(counting(1, 5, 5), **options)

"""Expected significance, the chances of discovery, and luminosity factors."""

import math

import numpy as np
import pytest
from limits.one_bin import BAND_TAILS, counting
from scipy import optimize, stats

from fivesigma import InputError, sensitivity


def z_of(n, b):
    return stats.norm.isf(stats.poisson.sf(n - 1, b))


def test_one_count_against_poisson_sums():
    result, counts = sensitivity(counting(10, 10, 0)), np.arange(80)
    assert result.expected_z_band == pytest.approx(z_of(stats.poisson.ppf(BAND_TAILS, 20), 10), abs=1e-6)
    chances = {str(k): stats.poisson.pmf(counts, 20)[z_of(counts, 10) >= k].sum() for k in (2, 3, 5)}
    assert result.discovery_probability == pytest.approx(chances, abs=1e-6)
    assert (result.s_over_sqrt_b, result.s_over_sqrt_s_plus_b) == pytest.approx((10 / 10**0.5, 10 / 20**0.5))
    factors = np.arange(0.3, 5, 0.0005)
    median, quiet = stats.poisson.median(20 * factors), stats.poisson.median(10 * factors)
    reached = {str(k): z_of(median, 10 * factors) >= k for k in (3, 5)}
    reached["exclusion"] = stats.poisson.cdf(quiet, 20 * factors) / stats.poisson.cdf(quiet, 10 * factors) <= 0.05
    for goal, ok in reached.items():
        # The factor is where a tooth begins, and no earlier tooth is as wide as the search's step of 0.7%.
        assert np.abs(factors[1:][ok[1:] & ~ok[:-1]] - result.luminosity[goal]).min() < 0.001
        assert 0.0005 * np.sum(ok[factors < result.luminosity[goal]]) < 0.007 * result.luminosity[goal]


def test_toys_against_the_exact_sum():
    model = counting(100, 900, 0)
    exact, toys = sensitivity(model, luminosity=False), sensitivity(model, luminosity=False, toys=20_000, threads=1)
    assert np.all(
        np.abs(np.subtract(toys.expected_z_band, exact.expected_z_band)) < 4 * np.array(toys.expected_z_band_error)
    )
    for k, chance in exact.discovery_probability.items():
        assert toys.discovery_probability[k] == pytest.approx(chance, abs=4 * toys.discovery_probability_error[k])


def asimov_z(factor, error):
    """For s = 300 on b = 10,000 with a log-normal error, by direct minimisation."""

    def deviance(theta):
        n, b = 10_300 * factor, 10_000 * factor * math.exp(theta * error)
        return 2 * (b - n + n * math.log(n / b)) + theta**2

    return math.sqrt(optimize.minimize_scalar(deviance, (0, 3)).fun)


@pytest.mark.parametrize("method", ["asymptotic", "toys"])
def test_systematics_bound_the_reach_unless_they_shrink(method):
    model, error = counting(300, 10_000, 0, background=0.007), math.log(1.007)
    fixed, shrinking = (sensitivity(model, method=method, systematics=rule, threads=1) for rule in ("fixed", "shrink"))
    assert fixed.expected_z == pytest.approx(asimov_z(1, error), abs=4 * fixed.expected_z_error + 1e-4)
    assert fixed.to_dict()["luminosity"]["5"] is None
    assert "No amount of data gives discovery" in " ".join(fixed.notes)
    for result, goal, power in ((fixed, "3", 0), (shrinking, "5", 0.5)):
        exact = optimize.brentq(lambda k, z=float(goal), p=power: asimov_z(k, error / k**p) - z, 1, 100)
        assert result.luminosity[goal] == pytest.approx(exact, abs=4 * result.luminosity_error[goal] + 1e-3)


def test_it_reads_no_data():
    few, many = (sensitivity(counting(5, 9, n, background=0.2), toys=500, luminosity=False) for n in (0, 50))
    assert few == many


def test_no_background_and_no_signal():
    clean = sensitivity(counting(3, 0, 0))
    assert clean.discovery_probability["5"] == pytest.approx(1 - math.exp(-3))
    assert clean.luminosity == pytest.approx(
        {"exclusion": math.log(20) / 3, "3": math.log(2) / 3, "5": math.log(2) / 3}, rel=1e-3
    )
    assert "no sensitivity" in " ".join(sensitivity(counting(0, 5, 5)).notes)


@pytest.mark.parametrize(
    "options",
    [
        {"systematics": "sqrt"},
        {"inject": 2},
        {"mu": 0},
        {"ensemble": "checked"},
        {"systematics": "shrink", "luminosity": False},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        sensitivity(counting(1, 5, 5), **options)

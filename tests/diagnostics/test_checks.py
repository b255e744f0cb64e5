"""Goodness of fit and the compatibility of channels."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.special import ndtr, xlogy

import fivesigma as fs
from fivesigma.inference.diagnostics.inflation import PoissonQuantiles
from fivesigma.model import Gaussian

BACKGROUND = np.array([60.0, 40, 25, 15, 8, 4])


def spectrum(observed, background=BACKGROUND):
    tilt = np.linspace(-0.1, 0.1, len(background))
    shape = {"tilt": {"up": background * (1 + tilt), "down": background * (1 - tilt)}}
    return fs.build(c=fs.channel(observed, b=fs.sample(background, rate={"norm": 0.1}, shape=shape)))


@pytest.mark.parametrize("statistic", ["saturated", "ks"])
def test_p_values_are_uniform_under_the_model(statistic):
    """Each experiment repeats the auxiliary measurements too, and is tested with its own toys."""
    model, rng, found = spectrum(BACKGROUND), np.random.default_rng(3), []
    for seed in range(150):
        measured = [replace(p, constraint=Gaussian(rng.standard_normal())) for p in model.parameters]
        experiment = replace(model, parameters=measured).with_observed(rng.poisson(BACKGROUND))
        found.append(fs.gof(experiment, statistic=statistic, toys=400, sampling="plain", rng=seed, threads=1).p)
    assert stats.kstest(found, "uniform").pvalue > 0.01


def test_without_nuisances_p_is_an_exact_sum():
    means, observed = np.array([2.0, 5.0]), np.array([6, 3])
    counts = np.stack(np.meshgrid(np.arange(60), np.arange(60)), axis=-1)

    def deviance(n):
        return 2 * np.sum(means - n + xlogy(n, n / means), axis=-1)

    exact = stats.poisson.pmf(counts, means).prod(axis=-1)[deviance(counts) >= deviance(observed) - 1e-9].sum()
    found = fs.gof(fs.build(c=fs.channel(observed, b=means)))
    assert (found.p, found.p_error, found.q) == pytest.approx((exact, 0, deviance(observed)))


def test_the_ks_distance_is_that_of_the_cumulative_counts():
    found = fs.gof(fs.build(c=fs.channel([12, 2, 2], b=[5, 5, 10])), statistic="ks")
    assert found.q == pytest.approx((12 / 16 - 5 / 20) * 4)


@pytest.mark.parametrize("spread", [1.9, 2.5])
def test_a_deep_tail_in_many_bins_is_that_of_chi_square(spread):
    background = np.linspace(3e6, 1e6, 30)
    observed = np.round(background + spread * background**0.5 * np.random.default_rng(1).standard_normal(30))
    model = fs.build(c=fs.channel(observed, b=fs.sample(background, scale="k")), nuisances={"k": {"prior": "flat"}})
    found = fs.gof(model, threads=1)
    assert found.p < 1e-3
    assert abs(found.p - stats.chi2.sf(found.q, 29)) < 3.5 * found.p_error < 0.4 * found.p
    assert any("poorly" in note for note in found.notes)


def test_weighted_toys_agree_with_plain_ones_at_low_counts():
    model = spectrum([9, 0, 6, 0, 3, 0], BACKGROUND / 12)
    weighted, plain = fs.gof(model, threads=1), fs.gof(model, toys=300_000, sampling="plain", threads=1)
    assert weighted.distribution.weighted
    assert abs(weighted.p - plain.p) < 3.5 * np.hypot(weighted.p_error, plain.p_error)


def test_a_hopeless_fit_gives_a_bound():
    found = fs.gof(spectrum([600, 0, 900, 0, 800, 0]), threads=1)
    assert found.is_bound
    assert found.p < 1e-30
    assert found.untrusted is None


def test_poisson_quantiles():
    means, z = np.array([0, 0.01, 3, 700, 2e4, 1e8]), np.linspace(-5, 5, 201)[:, None] + 1e-3
    found, exact = PoissonQuantiles(means)(np.tile(z, 6)), stats.poisson.ppf(ndtr(z), means)
    assert np.array_equal(found[:, :5], exact[:, :5])
    assert np.abs(found - exact).max() <= 1


def test_one_bin_with_a_free_signal_has_nothing_to_check(run):
    found = fs.gof(fs.build(c=fs.channel([9], s=fs.sample([2], signal=True), b=[5])))
    assert (found.p, found.degrees_of_freedom) == (1, 0)
    assert run("gof", "example:wh", "--fix", "mu=0", "--json", "--threads", 1).json()["degrees_of_freedom"] == 14


def test_compatibility_is_combines(run, data):
    found = run("compatibility", data / "datacards/tutorials/CAT23001/datacard-5-multi-signal.txt", "--json").json()
    assert found["q"] == pytest.approx(1.5417, abs=1e-4)
    assert found["common"]["interval"] == pytest.approx([1.4812 - 0.5987, 1.4812 + 0.6644], abs=2e-3)
    assert found["asymptotic_p"] == pytest.approx(stats.chi2.sf(1.5417, 1), abs=1e-4)


def channels(*counts):
    signal = fs.sample([1000], signal=True)
    regions = {f"c{k}": fs.channel([n], s=signal, b=[10_000]) for k, n in enumerate(counts)}
    return fs.build(regions, control=fs.channel([10_000], s=fs.sample([1e-3], signal=True), b=[10_000]))


def test_compatibility_of_counts_has_a_closed_form():
    counts = np.array([9_900, 10_400, 10_300])
    found = fs.compatibility(channels(*counts), threads=1)
    assert [s.mu for s in found.channels.values()] == pytest.approx([-0.1, 0.4, 0.3], abs=1e-3)
    assert found.q == pytest.approx(2 * xlogy(counts, counts / counts.mean()).sum(), abs=1e-3)
    assert abs(found.p - stats.chi2.sf(found.q, 2)) < 3.5 * found.p_error
    assert any("control" in note for note in found.notes)
    grouped = fs.compatibility(channels(*counts), groups={"rest": ["c1", "c2"]}, method="asymptotic")
    assert (grouped.channels["rest"].mu, grouped.degrees_of_freedom) == pytest.approx((0.35, 1), abs=1e-3)


def test_injected_data_are_compatible():
    found = fs.compatibility(fs.load("example:wh"), inject=2)
    assert [s.mu for s in found.channels.values()] == pytest.approx([2, 2], abs=1e-3)
    assert found.p == 1

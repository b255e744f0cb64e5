"""Small inputs that trip other tools, and searches that have no limit."""

import math

import numpy as np
import pytest
from limits.one_bin import BAND_TAILS, counting
from random_models import counting as histfactory
from random_models import shapesys
from scipy import optimize, stats

import fivesigma as fs
from fivesigma import InputError, limit


def notes(result):
    return " ".join(result.notes)


def six(result):
    return np.array([result.observed, *result.expected])


def poisson_limit(b, n, alpha=0.05, ratio=True):
    tail = stats.poisson.cdf(n, b) if ratio else 1
    return optimize.brentq(lambda s: stats.poisson.cdf(n, s + b) / tail - alpha, 0, 1000) if tail else 0


@pytest.mark.parametrize(
    ("s", "b", "error", "answer"),
    [([4000, 9400], [5e6, 1.6e6], (1e6, 3.2e5), 57.94), (1, 40000, (1000,), 1968)],
)
def test_huge_yields_with_errors(s, b, error, answer):
    result = limit(histfactory(s, b, (b, shapesys(*error))), method="asymptotic")
    assert result.observed == pytest.approx(answer, rel=3e-4)
    assert np.all(np.diff(result.curve.observed) < 0)


@pytest.mark.parametrize("statistic", ["lhc", "tevatron", "lep", "count"])
@pytest.mark.parametrize(("b", "n", "answer"), [(0, 0, 2.996), (0, 2, 6.296), (0.01, 0, 2.996), (5.5, 6, 7.013)])
def test_one_count_is_summed_exactly(statistic, b, n, answer):
    result = limit(counting(1, b, n), statistic=statistic)
    assert (result.observed, result.observed_error, result.toys) == (pytest.approx(answer, abs=6e-4), 0, 0)


def test_asymptotics_warn_at_low_counts():
    assert "too few for the asymptotic formula" in notes(limit(counting(1, 0.01, 0), method="asymptotic"))


@pytest.mark.parametrize("factor", [1e-6, 1, 1e6])
def test_no_range_is_needed(factor):
    model = counting(10 * factor, 100, 100)
    assert limit(model).observed * factor == pytest.approx(2.137, abs=6e-4)
    assert limit(model, method="asymptotic").observed * factor == pytest.approx(2.090, abs=6e-4)
    toys = limit(model, toys=4000, threads=1)
    assert toys.observed * factor == pytest.approx(2.1374, abs=4 * toys.observed_error * factor)


def test_the_level_is_honoured():
    assert limit(counting(10, 100, 100), cl=0.9).observed == pytest.approx(1.780, abs=6e-4)
    assert limit(counting(1, 3, 1), cl=0.999999).observed == pytest.approx(poisson_limit(3, 1, 1e-6), rel=1e-4)


def test_bands_of_a_discrete_count():
    assert limit(counting(1, 5.5, 6)).expected == pytest.approx([3.418, 4.534, 6.077, 9.155, 12.732], abs=6e-4)
    assert limit(counting(1, 0.11, 0)).expected == pytest.approx([2.996] * 4 + [4.641], abs=6e-4)


def test_clsb_can_exclude_everything_and_says_so():
    result, counts = limit(counting(1, 5.5, 4), criterion="clsb"), stats.poisson.ppf(BAND_TAILS, 5.5)
    assert six(result)[[0, 2, 3, 4, 5]] == pytest.approx(
        [poisson_limit(5.5, n, ratio=False) for n in (4, *counts[1:])], rel=1e-4
    )
    assert result.expected[0] == 0
    assert "Even a signal too small" in notes(result)


def test_an_empty_bin_changes_nothing():
    with_gap, without = histfactory([2, 0, 1], [11, 0, 4], [10, 0, 5]), histfactory([2, 1], [11, 4], [10, 5])
    assert six(limit(with_gap, method="asymptotic")) == pytest.approx(six(limit(without, method="asymptotic")))
    assert limit(with_gap, statistic="lep").observed == pytest.approx(limit(without, statistic="lep").observed)


def test_an_empty_sideband_has_a_finite_limit(tmp_path):
    card = tmp_path / "card.txt"
    rows = ["bin a", "observation 1", "bin a a", "process s b", "process 0 1", "rate 1 0", "sideband gmN 0 - 0.2"]
    card.write_text("\n".join(rows))
    result = limit(fs.load(card), precision=0.03, threads=1)
    assert 3 < result.observed < poisson_limit(0, 1) + 4 * result.observed_error


def test_a_fixed_nuisance_is_held_in_asimov_data_and_toys():
    fixed, plain = counting(1, 5, 6, background=0.1).fix({"background": 1}), counting(1, 5.5, 6)
    for method in ("toys", "asymptotic"):
        assert six(limit(fixed, method=method)) == pytest.approx(six(limit(plain, method=method)), rel=1e-4)


def test_a_signal_that_takes_events_away():
    exact = optimize.brentq(lambda s: stats.poisson.sf(9, 10 - s) / stats.poisson.sf(9, 10) - 0.05, 0, 10)
    assert limit(counting(-1, 10, 10)).observed == pytest.approx(exact, rel=1e-4)


def test_heavy_ties_are_named():
    share = stats.poisson.pmf(6, 5.5 + 7.013) / stats.poisson.cdf(6, 5.5 + 7.013)
    assert f"tie with the data hold {share:.0%}" in notes(limit(counting(1, 5.5, 6)))
    assert "tie with the data" in notes(limit(counting(1, 5.5, 6), toys=2048, threads=1))
    assert "tie with the data" not in notes(limit(counting(1, 1e4, 1e4)))


@pytest.mark.parametrize("method", ["toys", "asymptotic"])
def test_no_sensitivity_is_said_plainly(method):
    samples = {"s": fs.sample([1], signal=True), "b": fs.sample([10], scale="k")}
    hidden = fs.build(bin=fs.channel([10], samples), nuisances={"k": {"prior": "flat", "bounds": [-1e9, 1e9]}})
    for model, cause in ((counting(0, 5, 5), "changes no bin"), (hidden, "can hide any signal")):
        result = limit(model, method=method)
        assert (result.to_dict()["observed"], result.to_dict()["expected"]) == (None, [None] * 5)
        assert "There is no upper limit" in str(result)
        assert cause in notes(result)


def test_an_acceptance_that_can_vanish_leaves_only_the_lower_bands():
    signal = fs.sample([1], signal=True, rate={"acceptance": {"up": 0.6, "down": -0.6, "interpolation": "quadratic"}})
    model = fs.build(bin=fs.channel([10], {"s": signal, "b": fs.sample([10])}))
    for options in ({"method": "asymptotic"}, {"ensemble": "plug-in", "precision": 0.1, "threads": 1}):
        assert list(map(math.isfinite, six(limit(model, **options)))) == [False, True, True, False, False, False]


def test_blind_limits_and_prefit_bands_read_no_counts():
    few, many = counting(1, 50, 40, background=0.2), counting(1, 50, 90, background=0.2)
    blind, prefit = limit(few, method="asymptotic", blind=True), limit(many, method="asymptotic", asimov="pre-fit")
    assert blind == limit(many, method="asymptotic", blind=True)
    assert prefit.expected == pytest.approx(blind.expected, rel=1e-5)
    assert limit(many, method="asymptotic").expected[2] > 1.2 * prefit.expected[2]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"cl": 95}, "for 95% give 0.95"),
        ({"cl": math.nan}, "between 0 and 1"),
        ({"method": "bayesian"}, "method"),
        ({"criterion": "clb"}, "criterion"),
        ({"asimov": "pre-fit"}, "only the asymptotic method"),
        ({"prior": "flat"}, "only the bayes method"),
        ({"method": "asymptotic", "toys": 100}, "draws no toys"),
        ({"alternative": counting(2, 5, 5)}, "needs a signal strength to vary"),
    ],
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        limit(counting(1, 5, 5), **options)

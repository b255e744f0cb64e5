"""Limits by toys, against sums and quadrature: their values, their errors and their coverage."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from limits.one_bin import PlugIn, counting, predictive_limit
from scipy import stats

import fivesigma as fs
from fivesigma import limit

EXAMPLES = Path(__file__).parents[2] / "examples"


def six(result):
    return np.array([result.observed, *result.expected]), np.array([result.observed_error, *result.expected_error])


def test_plug_in_limits_are_unbiased_and_their_errors_honest():
    exact, model = PlugIn(5.5, 1, 0.3).limits(np.geomspace(3, 12.5, 20)), counting(1, 5.5, 1, background=0.3)
    runs = [six(limit(model, ensemble="plug-in", precision=0.025, rng=seed, threads=1)) for seed in range(8)]
    values, errors = np.array(runs).transpose(1, 0, 2)
    pulls = (values - exact) / errors
    assert np.all(errors < 0.026 * values)
    assert np.abs(pulls.mean(axis=0)).max() < 4 / np.sqrt(len(runs))
    assert 0.6 < np.sqrt(np.mean(pulls**2)) < 1.4


@pytest.mark.parametrize("sampling", ["adaptive", "plain"])
def test_prior_predictive_limits_match_quadrature(sampling):
    model = counting(1, 5.5, 6, background=0.3, signal=0.3)
    options = {"precision": 0.03} if sampling == "adaptive" else {"toys": 20_000, "sampling": "plain"}
    values, errors = six(limit(model, statistic="count", ensemble="prior-predictive", threads=1, **options))
    exact = [predictive_limit(5.5, n, 0.3, 0.3) for n in (6, 1, 3, 5)]
    assert np.all(np.abs(values[:4] - exact) < 4 * errors[:4])


def test_toys_find_a_limit_after_a_large_excess_or_deficit():
    for n in (400, 60):
        result, exact = limit(counting(1, 100, n), toys=3000, threads=1), limit(counting(1, 100, n))
        assert result.observed == pytest.approx(exact.observed, abs=4 * result.observed_error)
        assert result.observed_error < 0.02 * result.observed


def test_the_check_takes_over_only_where_it_is_much_weaker():
    # Drawn auxiliary data split the tie at n = 2, however small the uncertainty.
    split = limit(counting(1, 3, 2, background=0.001), precision=0.025, threads=1)
    plug_in, check = (split.ensembles[name].observed for name in ("plug-in", "prior-predictive"))
    assert check == pytest.approx(predictive_limit(3, 2), rel=0.08)
    assert split.ensemble == ("prior-predictive" if check > 1.1 * plug_in else "plug-in")
    one_sided = {f"n{k}": {"up": [99], "down": [99]} for k in range(20)}
    samples = {"s": fs.sample([1], signal=True), "b": fs.sample([100], shape=one_sided)}
    displaced = limit(fs.build(bin=fs.channel([85], samples)), precision=0.05, threads=1)
    assert displaced.ensemble == "prior-predictive"
    assert displaced.observed > 1.1 * displaced.ensembles["plug-in"].observed


def test_toy_limits_cover():
    """The false exclusion rate for b = 2 +- 30%: summed over the count, and integrated over the measurement."""
    counts, nodes, options = np.arange(5), [-2, 0, 2], {"ensemble": "plug-in", "precision": 0.05, "threads": 1}
    limits = [[limit(counting(1, 2, n, background=0.3, measured=a), **options).observed for a in nodes] for n in counts]
    measured = stats.norm.ppf((np.arange(400) + 0.5) / 400)
    curves = np.array([np.polyval(np.polyfit(nodes, row, 2), measured) for row in limits])
    # No larger count excludes any of these strengths.
    strengths = np.linspace(1, curves[-1].min(), 60)
    rates = [stats.poisson.pmf(counts, 2 + mu) @ (curves < mu).mean(axis=1) for mu in strengths]
    assert 0.01 < max(rates) < 0.05


def test_the_answer_depends_on_the_seed_alone(tmp_path):
    model, options = counting(1, 5.5, 6, background=0.3), {"ensemble": "plug-in", "toys": 2048}
    whole = limit(model, threads=1, **options)
    assert limit(model, threads=2, **options) == whole
    for k in (1, 2):
        limit(model, threads=1, shard=(k, 2), save=tmp_path / f"{k}.ck", **options)
    assert six(fs.merge([tmp_path / "1.ck", tmp_path / "2.ck"]))[0] == pytest.approx(six(whole)[0], rel=1e-12)


def test_fitting_nuisances_tightens_the_limit_to_the_bayesian_one():
    limits = runpy.run_path(str(EXAMPLES / "fitting_nuisances.py"))["limits"](0.03)
    unfitted, fitted, bayesian = (result.expected[2] for result in limits.values())
    assert unfitted > 1.6 * fitted
    assert fitted == pytest.approx(bayesian, rel=0.1)


def test_finer_bins_leave_no_heavy_tie():
    example = runpy.run_path(str(EXAMPLES / "odd_p_values.py"))
    coarse, fine = (limit(example["continuous"](np.linspace(0, 3, n)), statistic="lep", toys=3000) for n in (2, 97))
    assert "tie with the data" in " ".join(coarse.notes)
    assert fine.expected[2] < coarse.expected[2]
    assert "tie with the data" not in " ".join(fine.notes)

"""`fit`, `significance` and `cls` as users call them."""

import json
from dataclasses import FrozenInstanceError

import numpy as np
import pytest
from random_models import counting, histosys, shapesys, workspace
from scipy import stats

import fivesigma

PROVENANCE = {"method", "statistic", "ensemble", "seed", "version"}


def test_the_example_is_near_five_sigma(run):
    result = run("significance", "example:wh", "--json").json()
    assert {"p", "p_error", "q", "toys", "failed_toys", *PROVENANCE} <= result.keys()
    assert result["z"] == pytest.approx(5.1, abs=0.1)
    assert result["asymptotic"]["z"] == pytest.approx(np.sqrt(result["q"]))
    assert result["ensembles"].keys() == {"plug-in", "prior-predictive"}
    assert "importance-sampled toys" in run("significance", "example:wh").out


def test_fit_and_cls_have_their_keys(run):
    fit = run("fit", "example:wh", "--json").json()
    assert fit["mu_interval"][0] < fit["mu"] == fit["parameters"]["mu"]["value"] < fit["mu_interval"][1]
    assert len(fit["yields"]["single_tag"]) == 7
    result = run("cls", "example:wh", "--mu", 2.5, "--json").json()
    assert {"cls_error", "toys", "failed_toys", *PROVENANCE} <= result.keys()
    assert result["cls"] == pytest.approx(result["clsb"] / result["clb"])
    assert result["expected"] == sorted(result["expected"])


def test_results_are_frozen():
    with pytest.raises(FrozenInstanceError):
        fivesigma.fit(counting(1, 3, 1)).mu = 0


@pytest.mark.parametrize("command", [fivesigma.significance, fivesigma.cls])
def test_the_answer_depends_on_the_seed_and_not_on_the_threads(command):
    model, options = fivesigma.load("example:wh"), {"mu": 2.5} if command is fivesigma.cls else {}
    one, three, other = (
        command(model, threads=t, rng=seed, **options).to_dict() for t, seed in ((1, 7), (3, 7), (1, 8))
    )
    assert one == three
    assert {**other, "seed": 7} != one


@pytest.mark.parametrize("ensemble", ["plug-in", "prior-predictive", "checked"])
@pytest.mark.parametrize("statistic", ["lhc", "tevatron", "lep", "count"])
def test_toys_and_asymptotics_agree_at_high_counts(statistic, ensemble):
    model = counting([300, 100], [10330, 20080], ([10000, 20000], shapesys(60, 100)))
    options = {"statistic": statistic, "ensemble": ensemble}
    toys, formula = (fivesigma.significance(model, method=method, **options) for method in ("toys", "asymptotic"))
    assert toys.z == pytest.approx(toys.asymptotic.z, abs=0.05)
    assert ensemble == "checked" or formula.z == toys.asymptotic.z
    result = fivesigma.cls(model.with_observed([10060, 20000]), **options)
    for ours, error, theirs in zip(
        (result.cls, *result.expected),
        (result.cls_error, *result.expected_error),
        (result.asymptotic.cls, *result.asymptotic.expected),
        strict=True,
    ):
        assert abs(ours - theirs) < 4 * error + 0.04 * theirs


def test_bands_that_no_toy_reaches_stay_below_the_others():
    model = counting([2, 14, 9], [62, 71, 49], ([60, 42, 30], shapesys(3, 2, 2)))
    assert max(fivesigma.cls(model, 100, toys=1000, ensemble="plug-in").expected) < 1e-100


def test_a_rival_strength_is_refused_where_it_would_do_nothing():
    with pytest.raises(fivesigma.InputError, match="only the tevatron and lep"):
        fivesigma.significance(counting(1, 3, 1), mu=3)


def test_the_precision_is_reached():
    result = fivesigma.significance(fivesigma.load("example:wh"), ensemble="plug-in", precision=0.02)
    assert 0.012 < result.p_error / result.p <= 0.02


def test_blind_and_injected_data():
    model = counting(10, 500, (100, shapesys(5)))
    assert fivesigma.significance(model, blind=True).z == 0
    assert fivesigma.fit(model, inject=2.5).mu == pytest.approx(2.5)


def test_an_alternative_that_does_not_contain_the_null():
    null, alternative = counting([0, 0], [9, 2], [4, 8]), counting([0, 0], [9, 2], [8, 3])
    n = np.stack(np.meshgrid(np.arange(60), np.arange(60)), -1).reshape(-1, 2)
    ratio = np.vstack([[9, 2], n]) @ np.log([2, 3 / 8])
    result = fivesigma.significance(null, alternative=alternative)
    assert result.statistic == "tevatron"
    assert result.p == pytest.approx(stats.poisson.pmf(n, [4, 8]).prod(axis=1) @ (ratio[1:] >= ratio[0] - 1e-9))
    below = [stats.poisson.pmf(n, means).prod(axis=1) @ (ratio[1:] <= ratio[0] + 1e-9) for means in ([8, 3], [4, 8])]
    assert fivesigma.cls(null, alternative=alternative).cls == pytest.approx(below[0] / below[1])


def test_toys_from_another_model():
    result = fivesigma.significance(counting(1, 12, 5), truth=counting(1, 12, 7))
    assert result.p == pytest.approx(stats.poisson.sf(11, 7))
    smeared = fivesigma.significance(
        counting(1, 12, 5), truth=counting(1, 12, (5, histosys(6, 4))), ensemble="prior-predictive"
    )
    x = np.linspace(-5, 5, 2001)
    assert abs(smeared.p - np.average(stats.poisson.sf(11, 5 + x), weights=stats.norm.pdf(x))) < 4 * smeared.p_error


def test_a_signal_that_lowers_the_count():
    model = counting(-4, 3, 10)
    assert fivesigma.significance(model).p == pytest.approx(stats.poisson.cdf(3, 10))
    assert fivesigma.cls(model.with_observed([11])).cls == pytest.approx(
        stats.poisson.sf(10, 6) / stats.poisson.sf(10, 10)
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--statistic", "lhcb"], "statistic: 'lhcb' is not one of"),
        (["--ensemble", "plugin"], "plug-in"),
        (["--method", "asymptotic", "--toys", "100"], "draws no toys"),
        (["--toys", "0"], "toys: expected a whole number"),
        (["--toys", "10", "--precision", "0.1"], "not both"),
        (["--mu", "1e19", "--toys", "100"], "toys go up to"),
        (["--mu", "-1"], "mu: expected a finite signal strength"),
        (["--fix", "mu=1"], "is fixed"),
        (["--fix", "nothing=1"], "nothing"),
    ],
)
def test_bad_options_get_one_message(run, tmp_path, arguments, message):
    (path := tmp_path / "model.json").write_text(json.dumps(workspace(1, 3, 1)))
    done = run("cls", path, *arguments)
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
    assert message in done.err

"""The commands, and the keys of their JSON."""

import pytest
from limits.one_bin import counting

import fivesigma as fs


@pytest.fixture
def model(tmp_path):
    fs.convert(counting(1, 3, 6), tmp_path / "model.yaml")
    return tmp_path / "model.yaml"


def test_limit(run, model):
    exact, bayes = (run("limit", model, "--cl", 0.9, "--json", *more).json() for more in ([], ["--method", "bayes"]))
    assert (exact["cl"], exact["observed_error"], len(exact["expected"])) == (0.9, 0, 5)
    assert bayes["observed"] == pytest.approx(exact["observed"], rel=2e-3)  # for one count, the two are the same
    assert "Upper limit: mu <" in run("limit", model, "--method", "asymptotic", "--asimov", "pre-fit").out
    refused = run("limit", model, "--mu-max", 5)
    assert (refused.status, "only the bayes method" in refused.err) == (2, True)


def test_interval(run, model):
    assert run("interval", model, "--cl", 0.9, "--json").json()["interval"] == pytest.approx([0.15, 8.47], abs=0.005)
    assert "Bayesian interval" in run("interval", model, "--method", "bayes", "--kind", "central").out


def test_sensitivity(run, model):
    found = run("sensitivity", model, "--mu", 5, "--method", "asymptotic", "--json").json()
    assert (list(found["discovery_probability"]), list(found["luminosity"])) == (
        ["2", "3", "5"],
        ["exclusion", "3", "5"],
    )
    assert found["luminosity"]["5"] == pytest.approx((5 / found["expected_z"]) ** 2, rel=1e-3)
    assert "s/sqrt(b)" in run("sensitivity", model, "--no-luminosity").out


def test_contour(run, tmp_path):
    samples = {"a": fs.sample([9, 1], signal=True), "b": fs.sample([1, 9], signal=True), "rest": fs.sample([20, 20])}
    fs.convert(fs.build(bins=fs.channel([30, 30], samples)), tmp_path / "two.yaml")
    found = run("contour", tmp_path / "two.yaml", "a", "b", "--cl", 0.9, "--json").json()
    assert [region["cl"] for region in found["regions"]] == pytest.approx([0.9])

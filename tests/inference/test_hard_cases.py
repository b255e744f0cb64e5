"""Small inputs that trip other tools, for `significance` and `cls`."""

import json

import numpy as np
import pyhf
import pytest
import reference
from random_models import counting, histosys, modifier, shapesys, workspace
from scipy import stats

import fivesigma
from fivesigma import InputError, cls, significance


def notes(result):
    return " ".join(result.notes)


def test_pyhfs_two_bin_example():
    spec = workspace([12, 11], [51, 48], ([50, 52], shapesys(3, 7)))
    result, theirs = cls(fivesigma.load(spec), method="asymptotic"), pyhf.Workspace(spec)
    pyhf.set_backend("numpy", pyhf.optimize.scipy_optimizer(tolerance=1e-13))
    observed, expected = pyhf.infer.hypotest(1.0, theirs.data(theirs.model()), theirs.model(), return_expected_set=True)
    pyhf.set_backend("numpy", "scipy")
    assert (result.cls, *result.expected) == pytest.approx(np.array([observed, *expected]), abs=1e-6)


def test_huge_yields():
    model = counting([4000, 9400], [5e6, 1.6e6], ([5e6, 1.6e6], shapesys(1e6, 3.2e5)))
    values = [cls(model, mu, method="asymptotic").cls for mu in 57.94 + np.linspace(-0.02, 0.02, 5)]
    assert values[2] == pytest.approx(0.05, abs=2e-5)
    assert np.abs(np.diff(values, 2)).max() < 1e-7
    toys = cls(model, 57.94, ensemble="plug-in")
    assert (toys.failed_toys, toys.cls) == (0, pytest.approx(0.05, abs=0.015))


def test_an_error_on_a_large_background_has_its_effect():
    assert cls(counting(1, 40000, (40000, shapesys(1000))), 1968, method="asymptotic").cls == pytest.approx(
        0.05, abs=1e-4
    )


def test_an_empty_bin_changes_nothing_and_events_in_it_are_refused():
    with_gap, without = counting([2, 0, 1], [11, 0, 4], [10, 0, 5]), counting([2, 1], [11, 4], [10, 5])
    for method in ("toys", "asymptotic"):
        assert cls(with_gap, method=method).cls == pytest.approx(cls(without, method=method).cls, rel=1e-9)
    for command in (cls, significance, fivesigma.fit):
        with pytest.raises(InputError, match="channel 'only', bin 1: 2 events were seen"):
            command(with_gap.with_observed([11, 2, 4]))


@pytest.mark.parametrize("statistic", ["lhc", "tevatron", "lep", "count"])
def test_no_background_at_all(statistic):
    result = significance(counting(1, 2, 0), statistic=statistic)
    assert (result.p, result.to_dict()["z"]) == (0, None)
    assert "no background is possible" in notes(result)
    assert cls(counting(1, 0, 0), 2.996, statistic=statistic).cls == pytest.approx(0.05, abs=2e-5)
    assert cls(counting(1, 2, 0), 6.296, statistic=statistic).cls == pytest.approx(0.05, abs=2e-5)


@pytest.mark.parametrize("kind", ["staterror", "shapesys"])
@pytest.mark.parametrize("errors", [[0.1, 0.1], [0.1, 0]])
def test_a_monte_carlo_error_on_nothing(kind, errors):
    both = counting([1, 1], [0, 2], ([0, 1], modifier(kind, "stat", errors)))
    alone = counting(1, 2, (1, modifier(kind, "stat", errors[1:])))
    q, expected = (cls(model, 3, statistic="tevatron", method="asymptotic").q for model in (both, alone))
    assert q == pytest.approx(expected + 2 * 3)


def test_toys_never_see_a_negative_mean():
    model = counting(1, 0, (3, histosys(6, 0.3)))
    result, x = cls(model, 3, ensemble="prior-predictive", statistic="count"), np.linspace(-5, 5, 20_001)
    means = 3 + np.array([reference.change(theta, 3, -2.7, "code4p") for theta in x])
    chances = [np.average(np.exp(-np.abs(means + s)), weights=stats.norm.pdf(x) * (means + s >= 0)) for s in (3, 0)]
    assert abs(result.cls - chances[0] / chances[1]) < 4 * result.cls_error
    assert cls(model, 3, ensemble="plug-in").failed_toys == 0


def test_a_tiny_signal():
    model = counting(0.005, 28, (28, shapesys(5)))
    assert cls(model, method="asymptotic").cls == pytest.approx(0.99945, abs=1e-5)
    assert cls(model, 0, method="asymptotic").cls == cls(model, 0).cls == 1
    assert cls(model, ensemble="plug-in").cls == pytest.approx(1, abs=0.06)


def test_asymptotics_warn_at_low_counts():
    model = counting(1, 0, 0.01)
    assert cls(model, 2.996).cls == pytest.approx(0.05, abs=2e-5)
    assert "too few for the asymptotic formula" in notes(cls(model, 2.996, method="asymptotic"))
    assert cls(counting(10, 100, 100), method="asymptotic").notes == ()


def test_ties_count_in_the_tail():
    assert "tie with the data hold 56% of CLs+b" in notes(cls(counting(3, 3, 1), 1.5))
    assert significance(counting(1, 3, 1)).p == pytest.approx(0.08030, abs=1e-5)
    toys = significance(counting(1, 3, 1), toys=20_000)
    assert abs(toys.p - 0.08030) < 4 * toys.p_error


def test_a_tiny_uncertainty_does_not_raise_the_significance():
    result = significance(counting(1, 3, (1, shapesys(0.001))))
    plug_in = result.ensembles["plug-in"]
    assert result.ensemble == "prior-predictive"
    assert abs(result.p - 0.0803) < 4 * result.p_error
    assert abs(plug_in.p - 0.0496) < 4 * plug_in.p_error
    assert "ensembles disagree" in notes(result)


def test_one_sided_systematics_do_not_fake_a_signal():
    result = significance(counting(10, 120, (100, *(histosys(101, 101, f"jes{k}") for k in range(20)))))
    assert result.z == pytest.approx(0.43, abs=4 * result.z_error)
    assert result.ensembles["plug-in"].z > 3.5
    assert "One-sided systematics displace" in notes(result)
    assert "jes" in notes(result)
    assert "asymptotic formula disagrees" in notes(result)


def test_expected_values_of_a_discrete_count():
    for options in ({}, {"toys": 60_000}):
        result = cls(counting(1, 6, 5.5), 14, **options)
        exact = [stats.poisson.cdf(n, 19.5) / stats.poisson.cdf(n, 5.5) for n in (1, 3, 5, 8, 11)]
        for value, error, expected in zip(result.expected, result.expected_error, exact, strict=True):
            assert abs(value - expected) < 4 * error + 1e-9 * expected
            assert error < 0.2 * value


def test_toys_are_drawn_at_the_fitted_nuisance():
    result = significance(counting([5, 0], [18, 50], ([2, 10], modifier("normfactor", "k"))))
    assert result.p == pytest.approx(0.02015, abs=5e-6)


def test_a_very_deep_tail():
    assert significance(counting(1, 60, 10)).p == pytest.approx(6.522e-27, rel=1e-4)
    toys = significance(counting(1, 60, 10), toys=10_000)
    assert toys.z == pytest.approx(10.677, abs=4 * toys.z_error + 1e-3)
    beyond_doubles = significance(counting(1, 400, 10))
    assert beyond_doubles.z == pytest.approx(46.6, abs=0.1)


def test_split_outcomes():
    assert cls(counting(3, 1, 1), statistic="tevatron").cls == pytest.approx(0.12447, abs=1e-5)
    split = [cls(counting([3, 0.1], [1, n], [1, 2]), statistic="tevatron").cls for n in (0, 2, 5)]
    assert split == pytest.approx([0.06533, 0.10685, 0.12345], abs=1e-5)


def test_a_fixed_parameter_holds_in_fits_asimov_data_and_toys():
    held, plain = counting(4, 9, (5, histosys(6, 4))).fix(shape=1), counting(4, 9, 6)
    for command, key in ((cls, "cls"), (significance, "p")):
        for options in ({}, {"method": "asymptotic"}, {"toys": 3000}):
            values = [getattr(command(model, **options), key) for model in (held, plain)]
            assert values[0] == pytest.approx(values[1], rel=1e-6)


def test_no_excess_and_no_exclusion_are_said_plainly():
    model = counting(5, 8, (10, shapesys(2)))
    result = significance(model)
    assert (result.p, result.z, result.q, result.asymptotic.p) == (1, 0, 0, 1)
    assert result.notes == ("There is no excess: the best fit has no signal. So q = 0, p = 1 and z = 0.",)
    above = cls(model.with_observed([25]))
    assert (above.cls, above.cls_error) == (1, 0)
    assert "disagree" not in notes(above)


def test_an_uncapped_significance_is_signed():
    result = significance(counting(5, 85, (100, shapesys(5))), uncapped=True)
    assert result.mu == pytest.approx(-3)
    assert result.z == pytest.approx(result.asymptotic.z, abs=0.12)
    assert result.z < -1


def test_an_unreached_plain_tail_is_a_bound(run, tmp_path):
    (path := tmp_path / "model.json").write_text(json.dumps(workspace(1, 60, 10)))
    done = run("significance", path, "--sampling", "plain", "--toys", "1e3", "--json")
    assert (done.status, done.json()["is_bound"], done.json()["toys"]) == (0, True, 1000)
    assert done.json()["p"] == pytest.approx(0.003, rel=0.01)
    assert "z > 2.75, p < 0.003" in run("significance", path, "--sampling", "plain", "--toys", 1000).out

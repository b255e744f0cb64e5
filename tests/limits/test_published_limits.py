"""Against Combine's recorded limits, and against pyhf."""

import csv
import json

import numpy as np
import pyhf
import pytest
from limits.one_bin import PlugIn, predictive_limit
from scipy import optimize, special, stats

import fivesigma as fs
from fivesigma import limit


@pytest.fixture(scope="module")
def combine(data):
    """Combine's value and error, by test, card and quantile."""
    with open(data / "datacards/benchmarks/results.tsv", newline="") as file:
        rows = list(csv.reader(file, delimiter="\t"))[1:]
    return {(test, card, quantile): (float(value), float(error)) for test, card, quantile, value, error in rows}


def gamma_limit(reach, on_background):
    """Where the Asimov z is ``reach``, for n = 6 on b = 5.5 with a 30% gamma factor on the signal, and perhaps on b."""
    tau = 1 / 0.3**2

    def means(mu, factor):
        return np.array([mu * factor + 5.5 * factor**on_background, tau * factor])

    def fit(mu, counts):
        return optimize.minimize_scalar(lambda g: 2 * special.kl_div(counts, means(mu, g)).sum(), bounds=(0.01, 2.5))

    asimov = means(0, fit(0, [6, tau - 1]).x)
    return optimize.brentq(lambda mu: fit(mu, asimov).fun - reach**2, 1, 100)


def test_combines_asymptotic_limits(data, combine):
    cards = {(test, card) for test, card, _ in combine if test.endswith("Asymptotic")}
    assert len(cards) == 29
    for test, card in sorted(cards):
        model = fs.load(data / "datacards" / card)
        result = limit(model, method="asymptotic")
        theirs = [combine[test, card, name][0] for name in ("Obs", "E159", "E500", "E839")]
        assert [result.observed, *result.expected[1:4]] == pytest.approx(theirs, rel=0.01), card
        # Combine's outer bands lie at 2.5% and 97.5%, not at 2 sigma: each is our median at another level.
        for name, p in (("E025", 0.025), ("E975", 0.975)):
            reach = stats.norm.ppf(p) + stats.norm.isf(0.05 * p)
            same = limit(model, method="asymptotic", cl=1 - 2 * stats.norm.sf(reach)).expected[2]
            if name == "E975" and card.endswith(("Syst30C-gmM.txt", "Syst30S-gmM.txt")):  # Combine's are 2% lower
                assert same == pytest.approx(gamma_limit(reach, on_background="30C" in card), rel=1e-4)
            else:
                assert same == pytest.approx(combine[test, card, name][0], rel=0.01), card


@pytest.mark.parametrize(
    ("test", "card"),
    [
        *(("Counting_HybridNew", card) for card in ("Obs1-Syst30B", "Obs6-Syst30C", "Obs11-Syst30S", "Obs11-Syst30U")),
        *(("Counting_Freq_HybridNew", card) for card in ("Obs11-Syst30B", "Obs6-Syst30S", "Obs6-Syst30U")),
    ],
)
def test_combines_toy_limits(data, combine, test, card):
    card = f"benchmarks/simple-counting/counting-B5p5-{card}.txt"
    options = {"ensemble": "plug-in"} if "Freq" in test else {"ensemble": "prior-predictive", "statistic": "lep"}
    result = limit(fs.load(data / "datacards" / card), precision=0.025, threads=1, **options)
    value, error = combine[test, card, ""]
    assert result.observed == pytest.approx(value, abs=3 * np.hypot(error, result.observed_error))


def test_two_of_combines_toy_limits_are_off_the_exact_ones(data, combine):
    """Both have one event on 5.5 expected, where few of Combine's toys reached the tail."""
    card = "benchmarks/simple-counting/counting-B5p5-Obs1-Syst30{}.txt".format
    cases = [
        ("Counting_HybridNew", card("U"), predictive_limit(5.5, 1, 0.3, 0.3), {"ensemble": "prior-predictive"}),
        ("Counting_Freq_HybridNew", card("B"), PlugIn(5.5, 1, 0.3).limits([3.2, 3.4])[0], {"ensemble": "plug-in"}),
    ]
    for test, card, exact, options in cases:
        statistic = "lhc" if "Freq" in test else "lep"
        result = limit(fs.load(data / "datacards" / card), statistic=statistic, precision=0.02, threads=1, **options)
        assert result.observed == pytest.approx(exact, abs=3 * result.observed_error)
        value, error = combine[test, card, ""]
        assert abs(value - exact) > 2.9 * error


def test_combines_tutorials(data):
    realistic = fs.load(data / "datacards/tutorials/counting/realistic-counting-experiment.txt")
    formula = limit(realistic, method="asymptotic")
    assert (formula.observed, formula.expected[2]) == pytest.approx((1.628, 2.32), rel=0.01)
    templates = fs.load(data / "datacards/tutorials/CAT23001/datacard-2-template-analysis.txt")
    for model, value, error in ((realistic, 1.91, 0.04), (templates, 0.332, 0.014)):
        result = limit(model, ensemble="plug-in", precision=0.03, threads=1)
        assert result.observed == pytest.approx(value, abs=3 * np.hypot(error, result.observed_error))


@pytest.mark.parametrize(("n", "low", "high"), [(0, 0, 3.09), (2, 0.36, 6.72), (6, 2.21, 12.75)])
def test_combines_feldman_cousins_intervals(data, n, low, high):
    model = fs.load(data / f"datacards/benchmarks/simple-counting/counting-B0-Obs{n}-StatOnly.txt")
    assert fs.interval(model, cl=0.95).interval == pytest.approx((low, high), abs=0.011)


def test_pyhf_finds_the_level_at_our_limits(data):
    path = data / "histfactory/sbottom.json"
    result, workspace = limit(fs.load(path), method="asymptotic"), pyhf.Workspace(json.loads(path.read_text()))
    model = workspace.model()
    pyhf.set_backend("numpy", pyhf.optimize.scipy_optimizer(tolerance=1e-10))
    try:
        observed = pyhf.infer.hypotest(result.observed, workspace.data(model), model)
    finally:
        pyhf.set_backend("numpy", "scipy")
    assert observed == pytest.approx(0.05, abs=1e-4)


@pytest.mark.parametrize("name", ["sbottom", "3L", "2L2J", "stau", "1Lbb", "ttZ", "4top"])
def test_a_fresh_global_search_finds_the_level_at_each_limit(data, name):
    model = fs.load(data / f"histfactory/{name}.json")
    result = limit(model, method="asymptotic")
    assert fs.cls(model, result.observed, method="asymptotic").cls == pytest.approx(0.05, abs=1e-4)
    for k in (0, 2, 4):
        assert fs.cls(model, result.expected[k], method="asymptotic").expected[k] == pytest.approx(0.05, abs=1e-4)

import bisect
import subprocess
import sys

import mpmath
import numpy as np
import pytest
from counting import direct_sums as direct
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, signal, special, stats

from fivesigma import InputError
from fivesigma.counting import BETA, METHODS, count

BENCHMARK_CASES = [(12, 5.7, 0.47), (12, 5.7, 0.1), (26, 5.7, 0.47), (3893, 3234, 100)]
BENCHMARK = {
    "asymptotic": "0.0125528 0.0109457 1.03348e-9 9.81087e-9",
    "supremum": "0.0125528 0.0113961 1.03348e-9 9.81087e-9",
    "confidence-set": "0.0112681 0.0113663 2.83083e-9 1.17644e-8",
    "plug-in": "0.0184838 0.0143296 4.61074e-9 1.86455e-3",
    "conditional-plug-in": "0.0141382 0.0141382 4.71592e-10 1.63963e-29",
    "adjusted-plug-in": "0.0111135 0.0098066 8.52017e-10 9.90246e-9",
    "plug-in-lr": "0.0111258 0.0098066 8.53712e-10 9.79023e-9",
    "prior-predictive": "0.0159121 0.0142186 1.51860e-9 9.85263e-9",
    "posterior-predictive": "0.0203911 0.0144103 1.03561e-8 0.0134858",
}


def log_p(method, *arguments, **keywords):
    return count(*arguments, methods=method, **keywords).methods[method].log_p


def close(log_value):
    """p to 2e-7, relative."""
    return pytest.approx(float(log_value), abs=2e-7)


@pytest.mark.parametrize("method", BENCHMARK)
def test_demortier_benchmark_to_the_digits_given(method):
    found = count(*np.transpose(BENCHMARK_CASES), methods=method).methods[method].p
    for p, text in zip(found, BENCHMARK[method].split(), strict=True):
        assert float(f"{p:.5e}" if "e" in text else f"{p:.7f}") == float(text)


@pytest.mark.parametrize(
    ("n", "m", "tau", "conditioning", "asymptotic"),
    [
        (4, 5, 5, 1.664, 1.947),
        (50, 55, 2, 2.933, 3.023),
        (200, 10, 0.1, 2.201, 2.382),
        (523, 2327, 5.99, 5.933, 5.952),
        (2119449, 23650096, 11.21, 6.404, 6.405),
    ],
)
def test_cousins_linnemann_tucker_table(n, m, tau, conditioning, asymptotic):
    methods = count(n, sideband=m, tau=tau).methods
    assert list(methods) == list(METHODS)
    assert (round(methods["conditioning"].z, 3), round(methods["asymptotic"].z, 3)) == (conditioning, asymptotic)


@pytest.mark.parametrize(
    ("n", "x", "sigma"),
    [
        (1, 0.01, 1e-4),
        (3, -1.5, 1),
        (1, -5000, 1000),
        (6, 5.7, 30),
        (250, 5.7, 0.47),
        (900, 10, 40),
        (11000, 0, 300),
        (10300, 1e4, 0.3),
        (1_036_000, 1e6, 8),
        (1_200_000, 1e6, 1e4),
    ],
)
def test_gaussian_bootstraps_against_direct_sums(n, x, sigma):
    fit, q = float(direct.gaussian_fit(n, x, sigma)), direct.gaussian_q(n, x, sigma)
    reach = float(np.sqrt(q)) + 13
    assert log_p("plug-in", n, x, sigma) == close(direct.log_poisson_tail(n, fit))
    assert log_p("asymptotic", n, x, sigma) == close(special.log_ndtr(-float(np.sqrt(q))))
    ratio = direct.log_gaussian_probability(lambda k, y: direct.gaussian_q(k, y, sigma) >= q, fit, sigma, reach)
    assert log_p("plug-in-lr", n, x, sigma) == close(ratio)
    if n < 1e5:  # Beyond, SciPy's Poisson tail is no reference.
        p = direct.plug_in(n, fit)
        adjusted = direct.log_gaussian_probability(
            lambda k, y: direct.plug_in(k, direct.gaussian_fit(k, y, sigma)) <= p, fit, sigma, reach
        )
        assert log_p("adjusted-plug-in", n, x, sigma) == close(adjusted)


def test_a_billion_events():
    n, x, sigma = 10**9 + 220_000, 1e9, 3e4
    methods = count(n, x, sigma).methods
    fit, q = float(direct.gaussian_fit(n, x, sigma)), direct.gaussian_q(n, x, sigma)
    exact = direct.log_gaussian_probability(lambda k, y: direct.gaussian_q(k, y, sigma) >= q, fit, sigma, reach=10)
    assert methods["plug-in-lr"].log_p == close(exact)
    assert methods["plug-in"].log_p == close(direct.log_poisson_tail(n, fit))
    # Both bootstraps are right to second order, and Bartlett's factor is 1 + O(1 / n).
    assert methods["adjusted-plug-in"].log_p == close(exact)
    assert methods["bartlett"].log_p == close(methods["asymptotic"].log_p)


@pytest.mark.parametrize(("n", "m", "tau"), [(1, 0, 3), (4, 5, 5), (9, 2, 1), (60, 1, 0.1), (3, 9, 1), (12, 600, 100)])
def test_sideband_against_the_whole_lattice(n, m, tau):
    methods = count(n, sideband=m, tau=tau).methods
    fit, q = (n + m) / (1 + tau), direct.sideband_q(n, m, tau)
    ns, ms, mass = direct.lattice(fit, tau)
    ratio = mass[direct.sideband_q(ns, ms, tau) >= q * (1 - 1e-12)].sum()
    adjusted = mass[direct.plug_in(ns, (ns + ms) / (1 + tau)) <= direct.plug_in(n, fit) * (1 + 1e-12)].sum()
    factor = np.sum(mass * direct.sideband_q(ns, ms, tau, two_sided=True))
    assert methods["plug-in-lr"].log_p == close(np.log(ratio))
    assert methods["adjusted-plug-in"].log_p == close(np.log(adjusted))
    assert methods["bartlett"].log_p == close(special.log_ndtr(-float(np.sqrt(q / factor))) if q else 0)
    assert methods["conditioning"].log_p == close(stats.binom.logsf(n - 1, n + m, 1 / (1 + tau)))
    assert methods["posterior-predictive"].log_p == close(stats.nbinom.logsf(n - 1, n + m + 1, (tau + 1) / (tau + 2)))


@pytest.mark.parametrize(("n", "m", "tau"), [(985, 0, 1), (2119449, 23650096, 11.21), (10**6, 6500, 0.01)])
def test_sideband_in_deep_tails_and_at_large_counts(n, m, tau):
    q = direct.sideband_q(n, m, tau)
    exact = direct.log_sideband_ratio_tail(q * (1 - 1e-12), (n + m) / (1 + tau), tau, float(np.sqrt(q)) + 9)
    assert log_p("plug-in-lr", n, sideband=m, tau=tau) == close(exact)


@pytest.mark.parametrize(("n", "m", "tau"), [(985, 0, 1), (10**9, 2 * 10**9 - 2_800_000, 2), (10**9, 900, 1e-6)])
def test_conditioning_is_the_binomial_tail(n, m, tau):
    k = np.arange(min(m, 400_000), dtype=direct.Wide)
    series = 1 + np.cumprod((m - k) / (n + 1 + k) / tau).sum()
    with mpmath.workdps(40):
        first = mpmath.binomial(n + m, n) * mpmath.mpf(tau) ** m / (1 + mpmath.mpf(tau)) ** (n + m)
        assert log_p("conditioning", n, sideband=m, tau=tau) == close(mpmath.log(first * float(series)))


@pytest.mark.parametrize(
    ("n", "family", "mean", "sigma"),
    [
        (2, "gaussian", -3, 1),
        (1, "gaussian", 9, 1),
        (260, "gaussian", 5.7, 0.47),
        (300, "gaussian", 10, 100),
        (10**8 + 3 * 10**5, "gaussian", 1e8, 1e3),
        (12, "gamma", 5.7, 0.001),
        (3, "gamma", 1, 10),
        (40, "log-normal", 5.7, 2),
        (2, "log-normal", 1, 30),
    ],
)
def test_predictive_p_values_against_mpmath(n, family, mean, sigma):
    result = count(n, mean, sigma, prior=family)
    assert result.recommended == "prior-predictive"
    assert list(result.methods) == ["prior-predictive", "posterior-predictive"]
    for posterior, answer in enumerate(result.methods.values()):
        assert answer.log_p == close(direct.log_predictive(n, family, mean, sigma, posterior))


@pytest.mark.parametrize(("n", "x", "sigma"), [(12, 5.7, 0.47), (2, -0.5, 0.8), (70, 45, 20)])
def test_bartlett_against_the_trapezoid_rule(n, x, sigma):
    fit = float(direct.gaussian_fit(n, x, sigma))
    counts, masses = direct.log_masses(fit, 7)
    pulls, step = np.linspace(-8, 8, 4001, retstep=True)
    statistic = direct.gaussian_q(counts[:, None], fit + sigma * pulls, sigma, two_sided=True)
    factor = np.exp(masses) @ statistic @ stats.norm.pdf(pulls) * step
    assert log_p("bartlett", n, x, sigma) == close(
        special.log_ndtr(-float((direct.gaussian_q(n, x, sigma) / factor) ** 0.5))
    )


def highest(tail, backgrounds):
    """ln of a function's largest value, from a dense scan whose higher peaks are polished by Brent's method."""
    values = np.array([tail(background) for background in backgrounds])
    peaks = signal.find_peaks(np.pad(values, 1), height=0.95 * values.max())[0]
    padded = np.pad(backgrounds, 1, mode="edge")
    tops = [
        -optimize.minimize_scalar(lambda b: -tail(b), bounds=padded[[at - 1, at + 1]], options={"xatol": 1e-10}).fun
        for at in peaks
    ]
    return np.log(max(values.max(), *tops))


@pytest.mark.parametrize(("n", "x", "sigma"), [(12, 5.7, 0.01), (26, 5.7, 0.05), (8, 5.7, 0.16), (3, 0.1, 0.3)])
def test_gaussian_supremum_and_confidence_set_against_a_dense_scan(n, x, sigma):
    q, counts = direct.gaussian_q(n, x, sigma), np.arange(400).astype(direct.Wide)
    edges = direct.gaussian_edges(lambda k, y: direct.gaussian_q(k, y, sigma) >= q, counts, -10, 400).astype(float)
    counts = counts.astype(float)

    def tail(background):
        masses = np.exp(special.xlogy(counts, background) - background - special.gammaln(counts + 1))
        return masses @ special.ndtr((edges - background) / sigma)

    methods = count(n, x, sigma).methods
    scanned = highest(tail, np.linspace(0, 16, 6000) ** 2 / 2)
    assert methods["supremum"].log_p == close(max(scanned, methods["asymptotic"].log_p))
    if scanned > methods["asymptotic"].log_p:
        assert tail(methods["supremum"].worst_background) == pytest.approx(methods["supremum"].p, rel=1e-4)
    reach = stats.norm.isf(BETA / 2) * sigma
    inside = highest(tail, np.linspace(max(x - reach, 0), x + reach, 500))
    assert methods["confidence-set"].log_p == close(np.logaddexp(inside, np.log(BETA)))


@pytest.mark.parametrize("sigma", [0.5, 1, 30])
def test_a_wide_measurement_never_passes_the_asymptotic_tail(sigma):
    n, x = np.array([[6], [12], [60]]), np.array([-0.4, 0.5, 5.7])
    methods = count(n, x, sigma, beta=1e-200, methods=["supremum", "confidence-set"]).methods
    assert np.all(methods["confidence-set"].p <= methods["supremum"].p + 1e-200)


@pytest.mark.parametrize(
    ("n", "m", "tau", "top"),
    [(4, 5, 5, 400), (50, 55, 2, 60), (30, 1, 0.1, 60), (7, 16, 3.05, 400), (3, 90, 400, 12), (24, 37, 1.72, 150)],
)
def test_sideband_supremum_and_confidence_set_against_a_dense_scan(n, m, tau, top):
    ns, ms = np.arange(1.4 * top + 70), np.arange(1.4 * top * tau + 70)
    last_inside = (direct.sideband_q(ns[:, None], ms, tau) >= direct.sideband_q(n, m, tau) * (1 - 1e-12)).sum(
        axis=1
    ) - 1

    def tail(background):
        masses = np.exp(special.xlogy(ns, background) - background - special.gammaln(ns + 1))
        return masses @ np.where(last_inside < 0, 0, special.pdtr(np.maximum(last_inside, 0), tau * background))

    methods = count(n, sideband=m, tau=tau, beta=1e-3).methods
    scanned = highest(tail, np.linspace(0, top**0.5, 1000) ** 2)
    assert methods["supremum"].log_p == close(max(scanned, methods["asymptotic"].log_p))
    garwood = stats.gamma.ppf(5e-4, m) / tau, stats.gamma.isf(5e-4, m + 1) / tau
    assert methods["confidence-set"].log_p == close(
        np.logaddexp(highest(tail, np.linspace(*garwood, 300)), np.log(1e-3))
    )


@pytest.mark.parametrize(("n", "m", "tau"), [(30_025_000, 45_000_000, 1.5), (100_055_000, 30_100_000, 0.301)])
def test_a_huge_sideband_summed_in_runs_agrees_with_every_term(n, m, tau, monkeypatch):
    in_runs = log_p("plug-in-lr", n, sideband=m, tau=tau)
    monkeypatch.setattr("fivesigma.counting.sideband.RUN", 1)
    assert 0 < abs(in_runs - log_p("plug-in-lr", n, sideband=m, tau=tau)) < 1e-7


def test_beta_is_refused_without_the_method_that_takes_it():
    with pytest.raises(InputError, match="only the confidence-set"):
        count(12, 5.7, 0.47, beta=1e-3, methods="supremum")


def test_confidence_set_resolves_the_ripples_of_a_small_sideband():
    n, m, tau = 20200, 2000, 0.1037
    ns, ms = np.arange(14000, 26000), np.arange(1400, 2700)
    q = direct.sideband_q(n, m, tau) * (1 - 1e-12)
    first_inside = [bisect.bisect(ns, False, key=lambda k, at=at: direct.sideband_q(k, at, tau) >= q) for at in ms]

    def tail(background):
        return stats.poisson.pmf(ms, tau * background) @ special.pdtrc(ns[0] + np.array(first_inside) - 1, background)

    garwood = stats.gamma.ppf(5e-4, m) / tau, stats.gamma.isf(5e-4, m + 1) / tau
    scanned = highest(tail, np.linspace(*garwood, 200))
    assert log_p("confidence-set", n, sideband=m, tau=tau, beta=1e-3) == close(np.logaddexp(scanned, np.log(1e-3)))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    n=st.integers(0, 30) | st.integers(0, 10**9),
    x=st.floats(-5, 40) | st.floats(0, 1e9),
    log_sigma=st.floats(-6, 9),
)
def test_any_input_gives_probabilities_in_the_right_order(n, x, log_sigma):
    found = {name: answer.log_p for name, answer in count(n, x, 10**log_sigma).methods.items()}
    assert all(value <= 0 for value in found.values())
    assert found["supremum"] >= found["asymptotic"]
    assert max(found["supremum"], -700) >= found["plug-in-lr"] - 1e-6


def test_arrays_broadcast_and_match_single_calls():
    n, sigma = np.array([[0], [4], [15]]), np.array([0, 0.1, 2])
    together = count(n, 5.7, sigma)
    for (i, j), _ in np.ndenumerate(n + sigma):
        for name, alone in count(n[i, 0], 5.7, sigma[j]).methods.items():
            assert together.methods[name].p[i, j] == pytest.approx(alone.p, rel=1e-8)
    assert "9 counting experiments" in str(together)
    mixed = count(9, sideband=[1, 8], tau=[0.5, 4]).methods
    for name, alone in count(9, sideband=8, tau=4).methods.items():
        assert mixed[name].p[1] == pytest.approx(alone.p, rel=1e-8)
    assert count([], 5.7, 1).methods["supremum"].p.shape == (0,)


def test_no_uncertainty_gives_the_poisson_tail():
    result = count(12, 5.7, 0)
    for name in set(result.methods) - {"asymptotic", "bartlett"}:
        assert result.methods[name].p == pytest.approx(stats.poisson.sf(11, 5.7), rel=2e-7)
    assert result.methods["bartlett"].p == pytest.approx(count(12, 5.7, 1e-9).methods["bartlett"].p, rel=1e-7)


def test_no_excess():
    result = count(3, 5.7, 0.47)
    assert (result.methods["plug-in-lr"].p, result.methods["plug-in-lr"].z) == (1, 0)
    assert 0.5 < result.methods["plug-in"].p < 1
    assert "no excess" in str(result)
    assert all(answer.p == 1 for answer in count(0, -1, 2).methods.values())


def test_command_marks_the_recommendation_and_what_beats_no_uncertainty(run):
    arguments = "count", "--observed", 12, "--background", 5.7, "--sigma", 0.1
    lines = {
        line.split()[0]: line for line in run(*arguments).out.splitlines() if line.startswith("  ") and line.strip()
    }
    assert "(recommended)" in lines["plug-in-lr"]
    assert "*" in lines["plug-in-lr"]
    assert "*" not in lines["prior-predictive"] + lines["conditional-plug-in"]
    methods = run(*arguments, "--json").json()["methods"]
    assert set(methods) == set(METHODS) - {"conditioning"}
    assert methods["supremum"]["z"] == pytest.approx(stats.norm.isf(0.0113961), abs=1e-5)


def test_command_with_a_negative_background_and_with_underflow(run):
    methods = run("count", "--observed", 3, "--background", -1, "--sigma", 1, "--json").json()["methods"]
    assert (methods["conditional-plug-in"]["p"], methods["conditional-plug-in"]["z"]) == (0, None)
    assert "1.00e-400" in run("count", "--observed", 400, "--sideband", 0, "--tau", 9, "--method", "conditioning").out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("-1 --background 5 --sigma 1", "observed must be a whole number"),
        ("2.5 --background 5 --sigma 1", "not 2.5"),
        ("1e11 --background 5 --sigma 1", "at most 1e+10"),
        ("3 --background 5 --sigma -1", "sigma must be 0 or more"),
        ("3 --background nan --sigma 1", "background must be finite"),
        ("3 --background -1 --sigma 0", "when sigma is 0"),
        ("3 --background 5", "go together"),
        ("3", "give either"),
        ("3 --sideband 5 --tau 0", "tau must be above 0"),
        ("3 --sideband -5 --tau 1", "sideband must be a whole number"),
        ("3 --background 5 --sigma 1 --sideband 5 --tau 1", "not both"),
        ("3 --background 5 --sigma 1 --method conditioning", "needs a sideband"),
        ("3 --background 5 --sigma 1 --method best", "unknown method"),
        ("3 --background 5 --sigma 1 --beta 1", "beta must be"),
        ("3 --background 0 --sigma 1 --prior gamma", "above 0 for a gamma prior"),
        ("3 --background 5 --sigma 1 --prior gamma --method plug-in", "needs a measurement"),
        ("3 --sideband 5 --tau 1 --prior gamma", "brings its own"),
    ],
)
def test_impossible_input(run, arguments, cause):
    result = run("count", "--observed", *arguments.split())
    assert result.status == 2
    assert cause in result.err


def test_errors_name_the_place_in_an_array():
    with pytest.raises(InputError, match=r"sigma\[1\] must be 0 or more, not -2"):
        count(3, 5, [1, -2])
    with pytest.raises(InputError, match="do not broadcast"):
        count([1, 2, 3], 5, [1, 2])


def test_the_command_leaves_heavy_libraries_alone():
    script = """
import atexit, sys
heavy = "numba", "matplotlib", "scipy.stats", "scipy.optimize"
atexit.register(lambda: print([name for name in heavy if name in sys.modules]))
from fivesigma.cli import main
main("count --observed 12 --background 5.7 --sigma 0.1".split())
"""
    out = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert out.splitlines()[-1] == "[]"

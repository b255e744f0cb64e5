"""Backgrounds, signals and grids, against direct fits and published numbers."""

import numpy as np
import pytest
from scipy import integrate, optimize, stats

import fivesigma
from fivesigma import InputError

EDGES = np.linspace(1000, 4000, 25)
X = (EDGES[1:] + EDGES[:-1]) / 26000
SMOOTH = 0.5 * (1 - X) ** 9 * X**-4
COUNTS = np.random.default_rng(3).poisson(SMOOTH + 110 * np.diff(stats.norm.cdf(EDGES, 2200, 100)))
DIPHOTON = {"background": "diphoton", "threads": 1}


def quick(counts=COUNTS, **options):
    defaults = {"edges": EDGES, "background": "dijet3", "width": 100, "method": "upcrossings", "threads": 1}
    return fivesigma.bump(counts, **defaults | options)


def direct_deviance(density, start, signal=None):
    """The smallest deviance, by Simpson's rule and a general optimiser."""
    grid = np.linspace(EDGES[:-1], EDGES[1:], 41)

    def residuals(p):
        yields = integrate.simpson(density(grid / 13000, p), x=grid, axis=0) + (0 if signal is None else p[-1] * signal)
        yields = np.maximum(yields, 1e-9)
        return np.sign(COUNTS - yields) * np.sqrt(2 * np.abs(yields - COUNTS + COUNTS * np.log(COUNTS / yields)))

    start = [*start, *([] if signal is None else [50])]
    return 2 * optimize.least_squares(residuals, start, x_scale="jac", xtol=1e-14, ftol=1e-14, max_nfev=5000).cost


def dijet(x, p):
    return np.exp(p[0] + p[1] * np.log1p(-x) - p[2] * np.log(x))


@pytest.mark.parametrize(
    ("name", "density", "start"),
    [
        ("dijet3", dijet, [-5.5, 9, 4]),
        ("dijet4", lambda x, p: dijet(x, p) * x ** (-p[3] * np.log(x)), [-5.5, 9, 4, 0]),
        ("dijet5", lambda x, p: dijet(x, p) * x ** (-p[3] * np.log(x) - p[4] * np.log(x) ** 2), [-5.5, 9, 4, 0, 0]),
        ("diphoton", lambda x, p: np.exp(p[0]) * (1 - x ** (1 / 3)) ** p[1] * x ** p[2], [0, 6, -3]),
        ("exppoly3", lambda x, p: np.exp(np.polyval(p[:4], x)), [0, 0, -33, 6]),
        ("power2", lambda x, p: np.exp(np.polyval(p[:3], np.log(x))), [0, -5, -9]),
        (
            "bernstein8",
            lambda x, p: np.polyval(p[:9], 13 * x - 2.5),
            np.polyfit(13 * X - 2.5, SMOOTH / 125, 8, w=1 / SMOOTH),
        ),
    ],
)
def test_smooth_backgrounds_match_a_direct_fit(name, density, start):
    result = quick(background=name, locations=[2200])
    without = direct_deviance(density, start)
    assert result.background.deviance == pytest.approx(without, abs=2e-3)
    assert result.background.degrees_of_freedom == 24 - len(start)
    signal = np.diff(stats.norm.cdf(EDGES, 2200, 100))
    assert result.q == pytest.approx(without - direct_deviance(density, start, signal), abs=2e-3)
    assert result.background.with_signal.sum() == pytest.approx(COUNTS.sum(), rel=1e-5)


@pytest.mark.parametrize(
    ("name", "density"),
    [
        ("gaussian", stats.norm.pdf),
        ("cauchy", lambda x, m, w: 1 / ((x - m) ** 2 + w**2 / 4)),
        ("breit-wigner", lambda x, m, w: 1 / ((x**2 - m**2) ** 2 + (m * w) ** 2)),
    ],
)
def test_shapes_are_their_densities(name, density):
    named, own = (quick(signal=signal, width="5%", locations=12) for signal in (name, density))
    assert named.q > 4
    np.testing.assert_allclose(named.curve.q, own.curve.q, atol=1e-4)
    np.testing.assert_allclose(named.curve.signal, own.curve.signal, atol=0.01)


def test_a_histogram_slides_with_its_own_width():
    shape = np.diff(stats.norm.cdf(EDGES, 3000, 100))
    slid, gaussian = quick(signal=shape, width=None, locations=[2250]), quick(locations=[2250])
    assert slid.q == pytest.approx(gaussian.q, abs=1e-4)


@pytest.mark.parametrize("width", [20, 100, "4%"])
def test_refining_the_grid_changes_nothing(width):
    coarse, fine = (quick(width=width, method="gaussian", locations=n, toys=20000) for n in (None, 1000))
    assert len(coarse.curve.q) < 400
    assert coarse.local.z == pytest.approx(fine.local.z, abs=0.01)
    for name, found in coarse.global_.items():
        assert coarse.observed[name] == pytest.approx(fine.observed[name], rel=0.01)
        assert found.z == pytest.approx(fine.global_[name].z, abs=5 * found.z_error)


def test_a_scan_of_widths_finds_the_best_one():
    scanned = quick(width=(40, 300), range=(2000, 2400))
    best = max(quick(width=width, range=(2100, 2300)).local.z for width in np.geomspace(40, 300, 9))
    assert scanned.local.z == pytest.approx(best, abs=0.02)
    assert scanned.curve.weights.sum() == pytest.approx(1)


def test_sides_and_weights():
    dipped = np.round(SMOOTH - 130 * np.diff(stats.norm.cdf(EDGES, 2200, 100)))
    peaks, troughs, both = (quick(dipped, sides=side, locations=31) for side in ("peaks", "troughs", "both"))
    assert troughs.location == both.location == 2200
    assert troughs.signal == pytest.approx(-130, abs=2)
    np.testing.assert_allclose(peaks.curve.q + troughs.curve.q, both.curve.q, atol=1e-6)
    assert both.local.p == pytest.approx(2 * troughs.local.p)
    weighted = quick(weight="1/x", locations=31, method="gaussian", toys=100)
    x, q = weighted.curve.locations, weighted.curve.q
    assert weighted.observed["ave"] == pytest.approx(np.trapezoid(q / x, x) / np.trapezoid(1 / x, x))
    assert weighted.observed["exp"] == pytest.approx(
        np.log(np.trapezoid(np.exp(q / 2) / x, x) / np.trapezoid(1 / x, x))
    )


def test_no_excess_anywhere():
    result = fivesigma.bump([3] * 30, background=[4] * 30, fixed=True)
    assert {(found.p, found.z) for found in (result.local, *result.global_.values())} == {(1, 0)}
    assert "No excess" in str(result)


def test_a_wrong_background_is_loud_but_a_large_signal_is_not(run, tmp_path):
    path = tmp_path / "spectrum.csv"
    np.savetxt(path, np.column_stack([EDGES[:-1], EDGES[1:], COUNTS]))
    wrong = run("bump", path, "--background", "exponential", "--width", 100, "--method", "gaussian")
    assert wrong.status == 3
    assert "DOES NOT DESCRIBE" in wrong.out
    assert "does not describe the data" in wrong.err
    strong = quick(np.round(COUNTS + 500 * np.diff(stats.norm.cdf(EDGES, 2200, 100))), method="gaussian")
    assert strong.background.p.is_bound
    assert strong.local.z > 15
    assert strong.untrusted is None


def test_events_where_a_template_is_empty_are_named():
    template = np.where(np.arange(24) == 23, 0, SMOOTH)
    few, many = (quick(np.append(COUNTS[:-1], n), background=template) for n in (1, 9))
    assert "1 event, from 3875 to 4000" in few.notes[0]
    assert few.untrusted is None
    assert "9 events" in many.untrusted


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"width": "-3"}, "not a width"),
        ({"width": "5%:2%"}, "not a width"),
        ({"width": lambda x: x - 2000}, "must be above 0"),
        ({"range": (500, 2000)}, "within the spectrum"),
        ({"range": (3000, 2000)}, "does not rise"),
        ({"background": "dijet9"}, "from 3 to 5"),
        ({"background": "dijte"}, "built-in backgrounds"),
        ({"background": [1, 2]}, "has 2 bins"),
        ({"background": -SMOOTH, "fixed": True}, "the background is -"),
        ({"fixed": True}, "only templates"),
        ({"energy": 13}, "collision energy"),
        ({"signal": "voigt"}, "built-in signals"),
        ({"signal": "window", "width": 1}, "no run of whole bins"),
        ({"weight": "x - 2000", "method": "gaussian"}, "not negative"),
        ({"weight": "1/m", "method": "gaussian"}, "cannot use 'm'"),
        ({"weight": "x"}, "only ave and exp"),
        ({"sides": "up"}, "peaks, troughs, both"),
        ({"statistic": "ave"}, "sup alone"),
        ({"toys": 100}, "draws no toys"),
        ({"ensemble": "conditional"}, "only plug-in"),
        ({"locations": 10**9}, "locations"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        quick(**options)


def test_the_diphoton_spectrum(data, run):
    path = data / "spectra/atlas_diphoton_750GeV_2015.csv"
    options = ("--background", "diphoton", "--width", "2@200,13@2000", "--method", "gaussian", "--json")
    narrow = run("bump", path, *options).json()
    assert narrow["background"]["log_likelihood"] == pytest.approx(-81.9, abs=0.05)
    assert narrow["local"]["z"] == pytest.approx(3.4, abs=0.05)
    assert narrow["location"] == pytest.approx(750, abs=5)
    assert all(narrow["global"][name].keys() >= {"p", "p_error", "z"} for name in ("sup", "ave", "exp"))
    wide = fivesigma.bump(
        path, signal="breit-wigner", width="1%:10%", range=(700, 800), method="upcrossings", **DIPHOTON
    )
    assert wide.local.z == pytest.approx(3.6, abs=0.05)


def test_pybumphunter_example(data):
    path = data / "spectra/pybumphunter_example.csv"
    result = fivesigma.bump(path, background="background", fixed=True, signal="window", width="2:6bins", toys=1000)
    assert 3 * (result.location + np.array([-0.5, 0.5]) * result.width) == pytest.approx([16, 20])


def test_all_published_spectra_run(data, run):
    paths = sorted((data / "spectra").glob("*.csv"))
    assert len(paths) >= 7
    for path in paths:
        done = run("bump", path, "--locations", 10, "--toys", 200, "--statistic", "sup", "--threads", 1, "--json")
        assert (done.status, done.json()["failed_toys"]) == (0, 0), path

"""Global p values against closed forms, plain toys and each other."""

import math

import numpy as np
import pytest
from scipy import stats

import fivesigma
from fivesigma.inference.analysis import Analysis
from fivesigma.inference.bump.calibrations import Target, _calibrated_screen, log_upcrossings, neighbour_angles
from fivesigma.inference.bump.family import SIDES
from fivesigma.inference.bump.orderings import ORDERINGS
from fivesigma.inference.bump.proposals import Aimed
from fivesigma.inference.bump.screen import Screen, Screened
from fivesigma.inference.bump.search import search_spectrum
from fivesigma.io.spectrum import to_spectrum

EDGES = np.linspace(0, 20, 21)
CENTRES = (EDGES[1:] + EDGES[:-1]) / 2


def falling(first, last):
    return np.geomspace(first, last, len(CENTRES))


def with_bump(background, z, at=9.0, width=1.0):
    shape = np.diff(stats.norm.cdf(EDGES, at, width))
    return np.round(background + z * shape / math.sqrt(np.sum(shape**2 / background)))


def hunt(counts, **options):
    return fivesigma.bump(counts, **{"edges": EDGES, "width": 1.0, "threads": 1} | options)


def agree(one, other, sigmas=3.5):
    return abs(one.p - other.p) < sigmas * math.hypot(one.p_error, other.p_error)


def family(counts, sides="peaks", **shapes):
    def analyse(model):
        return Analysis(model, needs_signal=False)

    return search_spectrum(to_spectrum(counts, EDGES), analyse, SIDES[sides], None, None, width=1.0, **shapes)


@pytest.mark.parametrize("z", [1.0, 3.0, 6.0, 30.0])
def test_one_location_is_a_chi_square_of_one_degree_of_freedom(z):
    background = falling(1e5, 1e4)
    templates = [background, background * CENTRES]
    result = hunt(with_bump(background, z), background=templates, locations=[9], sides="both", method="gaussian")
    expected = stats.chi2.sf(result.q, 1)
    assert result.local.p == pytest.approx(expected, rel=1e-9)
    for found in result.global_.values():
        assert found.z == pytest.approx(stats.norm.isf(expected), abs=4 * found.z_error)


@pytest.mark.parametrize("sides", ["peaks", "both"])
def test_independent_locations_by_gaussian_toys(sides):
    background = np.full(20, 1e4)
    counts = background + 550 * (np.arange(20) == 7)
    options = {"background": background, "fixed": True, "signal": "window", "width": "1bin", "sides": sides}
    result = hunt(counts, method="gaussian", **options)
    expected = -math.expm1(20 * math.log1p(-result.local.p))
    assert (result.location, result.width) == (7.5, 1)
    assert abs(result.global_["sup"].p - expected) < 3.5 * result.global_["sup"].p_error
    assert abs(result.trials_factor - 20) < 3.5 * result.trials_factor_error
    assert hunt(counts, method="upcrossings", **options).global_["sup"].p == pytest.approx(expected, rel=1e-4)
    if sides == "both":  # the sum of 20 squares
        found = result.global_["ave"]
        assert abs(found.p - stats.chi2.sf(20 * result.observed["ave"], 20)) < 3.5 * found.p_error


def test_average_far_in_the_tail_of_many_independent_locations():
    background = np.full(20, 1e4)
    counts = background + 200 * (-1) ** np.arange(20) + 100 * (np.arange(20) == 4)
    options = {"background": background, "fixed": True, "signal": "window", "width": "1bin", "sides": "both"}
    for method in ("gaussian", "toys"):
        result = hunt(counts, method=method, statistic="ave", **options)
        expected, found = stats.chi2.sf(20 * result.observed["ave"], 20), result.global_["ave"]
        assert expected < 1e-9
        assert abs(found.p - expected) < 3.5 * found.p_error < 0.25 * expected


@pytest.mark.parametrize(("signal", "width"), [("window", "1bin"), ("gaussian", 0.01)])
def test_independent_counts_by_toys_keep_their_ties(signal, width):
    background = np.full(20, 2.0)
    counts = background + 11 * (np.arange(20) == 7)
    places = {} if signal == "window" else {"locations": CENTRES}
    result = hunt(counts, background=background, fixed=True, signal=signal, width=width, statistic="sup", **places)
    expected, found = -math.expm1(20 * stats.poisson.logcdf(12, 2)), result.global_["sup"]
    assert abs(found.p - expected) < 3.5 * found.p_error
    assert abs(result.local_by_toys.p - stats.poisson.sf(12, 2)) <= 3.5 * result.local_by_toys.p_error + 1e-15
    assert abs(result.trials_factor - 20) < 3.5 * result.trials_factor_error


def test_few_bins_are_summed_exactly():
    result = fivesigma.bump([2, 9, 1], background=[2, 2, 2], fixed=True, signal="window", width=1)
    assert result.global_["sup"].p == pytest.approx(1 - stats.poisson.cdf(8, 2) ** 3, rel=1e-8)
    assert (result.global_["sup"].p_error, result.toys) == (0, 0)


def test_calibrations_agree_at_high_counts():
    counts, options = with_bump(falling(1e6, 1e5), 5.5), {"background": "exppoly1", "locations": 60}
    toys, gaussian, bound = (hunt(counts, method=m, **options) for m in ("toys", "gaussian", "upcrossings"))
    assert toys.global_["sup"].z > 4
    assert all(agree(toys.global_[name], gaussian.global_[name]) for name in ORDERINGS)
    assert agree(toys.global_["sup"], bound.global_["sup"])


def test_calibrations_disagree_at_low_counts():
    background, counts = np.full(20, 0.05), 3.0 * (np.arange(20) == 9)
    options = {"background": background, "fixed": True, "signal": "window", "width": "1bin", "statistic": "sup"}
    toys, gaussian = (hunt(counts, method=method, **options) for method in ("toys", "gaussian"))
    exact = 1 - stats.poisson.cdf(2, 0.05) ** 20
    assert abs(toys.global_["sup"].p - exact) < 3.5 * toys.global_["sup"].p_error
    assert gaussian.global_["sup"].p < exact / 2
    assert any("background events" in note for note in gaussian.notes)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("gaussian", {"background": "exppoly1"}),
        ("toys", {"background": "exppoly1", "locations": 15}),
        ("toys", {"background": falling(60, 0.5), "fixed": True, "signal": "window", "width": "1:4", "sides": "both"}),
    ],
)
def test_importance_sampling_agrees_with_plain_toys_near_three_sigma(method, options):
    background = falling(60, 0.5)
    heights = (4.6, 3) if "fixed" in options else (6.5, 3.5)
    counts = with_bump(background, heights[0], at=6) + with_bump(background, heights[1], at=15) - background.round()
    aimed = hunt(counts, method=method, toys=8000, **options)
    plain = hunt(counts, method=method, toys=100_000, sampling="plain", **options)
    for name in ORDERINGS:
        assert 2.4 < plain.global_[name].z < 3.6
        assert aimed.global_[name].distribution.weighted
        assert agree(aimed.global_[name], plain.global_[name])


@pytest.mark.parametrize(("sides", "last"), [("peaks", 0.05), ("peaks", 300), ("both", 1), ("troughs", 3)])
def test_the_screen_changes_no_toy(sides, last):
    background = falling(1000, last)
    search = family(
        with_bump(background, -4 if sides == "troughs" else 4, at=6), sides, background="exppoly2", locations=25
    )
    signals, rng = search.family, np.random.default_rng(1)
    ensemble, q = signals.analysis.ensemble("plug-in", 0), signals.observe().q
    targets = {name: Target(one := kind(search.weights), float(one(q[None])[0])) for name, kind in ORDERINGS.items()}
    screen, unscreened = _calibrated_screen(signals, ensemble, targets, 1), Screen(signals, ensemble)
    for ordering, threshold in targets.values():
        aimed = Aimed(ensemble, signals.directions, signals.side, ordering, threshold)
        data = aimed.draw(rng, 1500, aimed.over_locations()).data
        null = unscreened.fit_null(data)
        everywhere = ordering(np.array([member.fit(data, null).q for member in unscreened.members]).T)
        in_tail = Screened(screen, ordering, threshold)(data).values >= threshold
        assert 100 < in_tail.sum() < 1400
        assert ((in_tail == (everywhere >= threshold)) | (np.abs(everywhere - threshold) < 1e-3)).all()


def test_upcrossings_are_those_counted_in_fitted_toys():
    signals = family(falling(1e5, 1e4).round(), background="exppoly1", locations=60).family
    ensemble = signals.analysis.ensemble("plug-in", 0)
    screen, data = Screen(signals, ensemble), ensemble.draw(np.random.default_rng(2), 3000).data
    null = screen.fit_null(data)
    above = np.array([member.fit(data, null).q for member in screen.members]).T > 0.5
    counted = (above[:, 1:] & ~above[:, :-1]).sum(axis=1)
    expected = math.exp(log_upcrossings(neighbour_angles(signals.directions.vectors, 1), 0.5))
    assert abs(counted.mean() - expected) < 3.5 * stats.sem(counted)


def test_threads_do_not_change_the_answer():
    counts, options = with_bump(falling(300, 10), 4), {"background": "exppoly1", "locations": 12, "toys": 9000}
    assert hunt(counts, **options).to_dict() == hunt(counts, threads=2, **options).to_dict()


def test_shards_merge_into_the_whole_run(tmp_path):
    counts, options = with_bump(falling(300, 10), 4), {"background": "exppoly1", "locations": 8, "toys": 9000}
    paths = [tmp_path / f"share{k}.json" for k in (1, 2)]
    for k, path in enumerate(paths, 1):
        hunt(counts, shard=(k, 2), save=path, **options)
    assert fivesigma.merge(paths).global_ == hunt(counts, **options).global_

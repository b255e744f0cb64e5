import json
import math

import numba
import numpy as np
import pyhf
import pytest
import reference
from random_models import random_model

import fivesigma
from fivesigma.engine import Likelihood
from fivesigma.engine.kernels import solver
from fivesigma.engine.kernels.lanes import LANES, exp, log_ratio, rows
from fivesigma.model import Channel, Gaussian, Model, Parameter, Rate, Sample, Shape

PUBLISHED = ("sbottom", "3L", "2L2J", "stau", "1Lbb", "ttZ", "4top", "many-bins")


def random_points(likelihood, count, seed=0, width=0.7):
    noise = np.random.default_rng(seed).normal(0, width, (count, len(likelihood.names)))
    scales = np.where(likelihood.constraints == 0, 0.2, np.minimum(likelihood.scales, 1))
    points = likelihood.nominal + noise * scales
    margin = 0.02 * np.minimum(likelihood.upper - likelihood.lower, scales)
    return np.clip(points, likelihood.lower + margin, likelihood.upper - margin)


def one_sample(yields, *effects, edges=()):
    parameters = tuple(Parameter(name, 0, (-5, 5), Gaussian()) for name in {e.parameter: 0 for e in effects})
    channel = Channel("c", np.zeros(len(yields)), (Sample("s", np.asarray(yields, float), effects),), edges)
    return Likelihood(Model((channel,), parameters, poi=None))


def test_simd_exponential_and_logarithm_are_right_to_rounding():
    @numba.njit
    def apply(a, b, out):
        for i in range(len(a)):
            rows(out)[2 * i], rows(out)[2 * i + 1] = exp(rows(a)[i]), log_ratio(abs(rows(a)[i]), rows(b)[i])

    rng = np.random.default_rng(1)
    a, out = rng.uniform(-200, 200, (500, LANES)), np.empty((1000, LANES))
    b = np.abs(a) * np.exp(rng.normal(size=a.shape) * 10.0 ** rng.uniform(-9, 1.3, a.shape))
    apply(a, b, out)
    np.testing.assert_allclose(out[::2], np.exp(a), rtol=1e-15)
    close = np.abs(np.abs(a) - b) < b / 2
    expected = np.where(close, np.log1p(np.where(close, (np.abs(a) - b) / b, 0)), np.log(np.abs(a) / b))
    np.testing.assert_allclose(out[1::2], expected, rtol=2e-15)


@pytest.mark.parametrize("name", PUBLISHED)
def test_likelihood_is_pyhfs(data, name):
    path = data / "histfactory" / f"{name}.json"
    likelihood, workspace = Likelihood(fivesigma.load(path)), pyhf.Workspace(json.loads(path.read_text()))
    theirs = workspace.model()
    order = [likelihood.names.index(parameter) for parameter in theirs.config.par_names]
    points = random_points(likelihood, 60)
    points = points[likelihood.yields(points).min(axis=1) > 0][:5]
    assert len(points) == 5
    expected = [theirs.logpdf(point[order], workspace.data(theirs))[0] for point in points]
    # pyhf adds and subtracts terms of size m ln m for a constraint of m events, and 3L has one of 2e11.
    largest = max(workspace.data(theirs))
    np.testing.assert_allclose(
        likelihood.log_density(points), expected, rtol=1e-9, atol=4e-16 * largest * math.log(largest)
    )
    yields = [theirs.expected_actualdata(point[order]) for point in points]
    np.testing.assert_allclose(np.sort(likelihood.yields(points)), np.sort(yields), rtol=1e-11)


def assert_gradient_matches_differences(likelihood, point, profile, step=1e-6, tolerance=2e-5):
    moving = np.flatnonzero(likelihood.floating[: likelihood.n_global if profile else None])
    scales = np.minimum(likelihood.scales, 1)[moving]
    shifts = (np.arange(len(point)) == moving[:, None]) * step * scales[:, None]
    above, below = (likelihood.gradient(point + sign * shifts, profile=profile)[0] for sign in (1, -1))
    slopes = likelihood.gradient(point, profile=profile)[1][moving] * scales
    np.testing.assert_allclose(slopes, (above - below) / (2 * step), atol=tolerance * (1 + np.abs(slopes).max()))


@pytest.mark.parametrize("profile", [False, True])
@pytest.mark.parametrize("name", PUBLISHED)
def test_published_gradients_match_finite_differences(data, name, profile):
    likelihood = Likelihood(fivesigma.load(data / "histfactory" / f"{name}.json"))
    points = random_points(likelihood, 20)
    assert_gradient_matches_differences(likelihood, points[likelihood.deviance(points).argmin()], profile, step=1e-4)


@pytest.mark.parametrize("seed", range(60))
def test_every_effect_follows_its_definition(seed):
    model = random_model(seed, size=5.0)
    likelihood = Likelihood(model)
    horizontal = len(likelihood.layout.strips) > 0
    for point in random_points(likelihood, 3, seed):
        values = dict(zip(likelihood.names, point.tolist(), strict=True))
        expected = reference.yields(model, values)
        np.testing.assert_allclose(likelihood.yields(point), expected, rtol=1e-9, atol=5e-4 if horizontal else 1e-9)
        if expected.min() > 0:
            counts = likelihood.observed[: likelihood.n_bins]
            deviance = reference.poisson_deviance(counts, likelihood.yields(point))
            assert likelihood.deviance(point) == pytest.approx(deviance + reference.constraint_deviance(model, values))
            for profile in (False, True):
                assert_gradient_matches_differences(likelihood, point, profile)


@pytest.mark.parametrize(
    ("interpolation", "expected"),
    [
        ("exponential", [0.81, 0.940184, 1.057619, 1.69]),
        ("code4p", [0.8, 0.939648, 1.061240, 1.6]),
        ("lnN", [0.81, 0.948683, 1.063460, 1.69]),
        ("quadratic", [1.0, 0.925, 1.05625, 1.8]),
    ],
)
def test_rate_interpolations_give_the_other_programs_values(interpolation, expected):
    likelihood = one_sample([1], Rate("x", 1.3, 0.9, interpolation))
    np.testing.assert_allclose(likelihood.yields([[-2], [-0.5], [0.25], [2]])[:, 0], expected, atol=6e-7)


def test_a_quadratic_rate_ends_its_range_where_the_yield_would_go_negative():
    likelihood = one_sample([1], Rate("x", 1.2, 0.5, "quadratic"))
    assert likelihood.yields([likelihood.lower, likelihood.upper])[:, 0] == pytest.approx([0, 0], abs=1e-12)
    assert -2 < likelihood.lower[0] < -1 < 1 < likelihood.upper[0] < 5


def peak(edges, mean, sigma):
    return 100 * np.diff([math.erf((edge - mean) / sigma / math.sqrt(2)) for edge in edges]) / 2


@pytest.mark.parametrize("x", [-1.7, -1, -0.4, 0, 0.3, 0.5, 1, 2])
def test_horizontal_morphing_is_reads_on_uneven_bins_with_gaps(x):
    edges = np.cumsum(np.random.default_rng(3).uniform(0.5, 2, 41))
    nominal, up, down = (peak(edges, m, s) * (np.arange(40) != 19) for m, s in ((25, 3), (29, 4), (22, 2.8)))
    likelihood = one_sample(nominal, Shape("x", 1.1 * up, down, "horizontal"), edges=(edges,))
    expected = reference.read_morph(nominal, [(1.1 * up, x) if x > 0 else (down, -x)], edges)
    np.testing.assert_allclose(likelihood.yields([x]), expected, atol=1e-4 * expected.max())


def test_a_morphed_peak_moves_without_splitting_and_two_shifts_add():
    edges = np.linspace(0, 100, 201)
    shapes = [Shape(n, peak(edges, 50 + d, 2), peak(edges, 50 - d, 2), "horizontal") for n, d in (("a", 12), ("b", 5))]
    likelihood = one_sample(peak(edges, 50, 2), *shapes, edges=(edges,))
    np.testing.assert_allclose(likelihood.yields([0.5, 0]), peak(edges, 56, 2), atol=1e-6)
    np.testing.assert_allclose(likelihood.yields([0.5, -0.6]), peak(edges, 53, 2), atol=1e-6)


def test_two_dimensional_morphing_moves_a_correlated_peak_along_both_axes():
    x, y = np.arange(25.0), 2 * np.arange(21.0)

    def blob(dx, dy):
        u, v = np.meshgrid(x[:-1] - 11 - dx, (y[:-1] - 18 - dy) / 2, indexing="ij")
        return (np.exp(-(u * u - u * v + v * v) / 3) * (np.hypot(u, v) < 5)).ravel()

    likelihood = one_sample(blob(0, 0), Shape("x", blob(4, 8), blob(-2, 4), "horizontal"), edges=(x, y))
    for place, expected in ((0, blob(0, 0)), (1, blob(4, 8)), (0.5, blob(2, 4)), (-0.5, blob(-1, 2))):
        np.testing.assert_allclose(likelihood.yields([place]), expected, atol=1e-9)
    likelihood.observed[: likelihood.n_bins] = np.where(blob(1, 2) > 0.2, 2, 0)
    assert_gradient_matches_differences(likelihood, np.array([0.31]), False)


def test_kernels_compile_once_for_all_models():
    for seed in range(3):
        fivesigma.fit(random_model(seed))
    assert len(solver.evaluate.dispatcher.signatures) == len(solver.minimise.dispatcher.signatures) == 1

"""Pulls, correlations, impacts, yields and scans, against pyhf with Minuit and against closed forms."""

import json
import math

import numpy as np
import pytest
from scipy import optimize
from scipy.special import xlogy

import fivesigma as fs
from fivesigma.inference.analysis import Analysis
from fivesigma.inference.diagnostics import ranking, refits

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


class Reference:
    """A published likelihood as pyhf evaluates it and Minuit minimises it, with its own derivatives."""

    def __init__(self, path):
        import pyhf

        workspace = pyhf.Workspace(json.loads(path.read_text()))
        self.pdf = pdf = workspace.model()
        self.data, self.poi = workspace.data(pdf), pdf.config.poi_index
        self.fixed, self.bounds = pdf.config.suggested_fixed(), list(pdf.config.suggested_bounds())
        self.bounds[self.poi] = (-10, 100)
        self.size = len(self.fixed)
        self.batched = workspace.model(batch_size=2 * self.size)
        self.names = list(pdf.config.par_names)
        self.best = self.minimise(pdf.config.suggested_init())
        self.best.hesse()

    def minimise(self, start, held=None):
        from iminuit import Minuit

        def gradient(point):
            steps = 1e-5 * np.eye(self.size)
            values = -2 * self.batched.logpdf(np.vstack([point + steps, point - steps]), np.array(self.data))
            return (values[: self.size] - values[self.size :]) / 2e-5

        minuit = Minuit(lambda point: -2 * self.pdf.logpdf(point, self.data)[0], np.array(start), grad=gradient)
        minuit.limits, minuit.fixed = self.bounds, [f or k == held for k, f in enumerate(self.fixed)]
        minuit.errors = 0.02 if held is None else self.best.errors
        minuit.strategy, minuit.tol = 0, 1e-3
        assert minuit.migrad().valid
        return minuit

    def index(self, name):
        return self.names.index(name if name in self.names else name.removesuffix("[0]"))


@pytest.fixture(scope="module", params=["3L", "2L2J"])
def published(request, data):
    path = data / "histfactory" / f"{request.param}.json"
    return fs.load(path), Reference(path)


def test_errors_and_correlations_agree_with_minuit(published):
    model, reference = published
    found, pulls = fs.correlations(model), fs.pulls(model).parameters
    order = [reference.index(name) for name in found.names]
    covariance = np.array(reference.best.covariance)[np.ix_(order, order)]
    errors = np.sqrt(np.diag(covariance))
    assert found.errors == pytest.approx(errors, rel=0.01)
    assert found.matrix == pytest.approx(covariance / np.outer(errors, errors), abs=0.01)
    values = np.array([pulls[name].value for name in found.names])
    assert np.abs((values - np.array(reference.best.values)[order]) / errors).max() < 0.01


def test_impacts_agree_with_minuit(published):
    model, reference = published
    found, best = fs.impacts(model), np.array(reference.best.values)
    for name, impact in list(found.parameters.items())[:2]:
        for sign, shift in ((1, impact.up), (-1, impact.down)):
            start, k = best.copy(), reference.index(name)
            start[k] = impact.value + sign * impact.error
            moved = reference.minimise(start, k).values[reference.poi] - best[reference.poi]
            assert shift == pytest.approx(moved, abs=0.005 * reference.best.errors[reference.poi])


def test_yields_and_their_errors_agree_with_pyhf(published):
    model, reference = published
    found, best, config = fs.yields(model), np.array(reference.best.values), reference.pdf.config
    for name, estimate in fs.pulls(model).parameters.items():
        best[reference.index(name)] = estimate.value
    by_sample = reference.pdf.main_model.expected_data(best, return_by_sample=True)
    moved = [reference.pdf.expected_actualdata(best + step) for step in 1e-6 * np.eye(len(best))]
    slopes = (np.array(moved) - by_sample.sum(axis=0)) / 1e-6
    errors = np.sqrt(np.diag(slopes.T @ np.array(reference.best.covariance) @ slopes))
    for name, channel in found.channels.items():
        bins = config.channel_slices[name]
        assert channel.postfit.total.errors == pytest.approx(errors[bins], rel=0.01)
        for sample, expected in channel.postfit.samples.items():
            assert expected.values == pytest.approx(by_sample[config.samples.index(sample), bins], rel=1e-6, abs=1e-6)


def counting(observed=130, **rates):
    """A signal of 10 over a background of 100, which each named nuisance raises by so many events a sigma."""
    shape = {name: {"up": [100 + shift], "down": [100 - shift]} for name, shift in rates.items()}
    samples = {"s": fs.sample([10], signal=True), "b": fs.sample([100], shape=shape or None)}
    return fs.build(bin=fs.channel([observed], samples))


def test_impacts_of_a_linear_model_are_its_shifts():
    found = fs.impacts(counting(small=3, large=4), groups={"one": "sm*"})
    assert list(found.parameters) == ["large", "small"]
    assert (found.parameters["large"].up, found.parameters["small"].prefit_down) == pytest.approx((-0.4, 0.3), rel=1e-3)
    assert (found.groups["one"].up, found.groups["systematics"].down) == pytest.approx((0.3, 0.5), rel=0.04)
    upper = optimize.brentq(lambda n: 2 * (n - 130 - 130 * math.log(n / 130)) - 1, 130, 200)
    assert found.statistical.up == pytest.approx((upper - 130) / 10, rel=1e-3)


def test_impacts_do_not_vanish_with_a_deficit():
    found = fs.impacts(counting(observed=80, shift=4))
    assert (found.mu, found.parameters["shift"].up) == pytest.approx((-2, -0.4), rel=1e-3)
    assert any("may go negative" in note for note in found.notes)


def test_impacts_beyond_the_refitted_come_from_the_covariance(monkeypatch):
    monkeypatch.setattr(ranking, "MOST_REFITTED", 1)
    found = fs.impacts(counting(small=3, large=4))
    assert found.parameters["small"].up == pytest.approx(-0.3, rel=1e-3)
    assert any("from the covariance" in note for note in found.notes)


def test_prefit_errors_add_in_quadrature_and_samples_add_up():
    prefit = fs.yields(counting(small=3, large=4)).channels["bin"].prefit
    assert (prefit.total.sum, prefit.total.sum_error, prefit.samples["s"].sum_error) == pytest.approx((110, 5, 0))
    samples = {name: fs.sample([size, 9], errors=[size**0.5, 3]) for name, size in (("a", 16), ("b", 4))}
    light = fs.yields(fs.build(c=fs.channel([35, 10], samples, mc_statistics="light"))).channels["c"]
    assert light.prefit.total.errors == pytest.approx([20**0.5, 18**0.5], rel=1e-4)
    assert sum(s.values for s in light.postfit.samples.values()) == pytest.approx(light.postfit.total.values)


def test_merged_bins_keep_every_event():
    found = fs.yields(fs.load("example:wh"))
    merged, fitted = found.merged, sum(channel.postfit.total.sum for channel in found.channels.values())
    assert (merged.observed.sum(), (merged.background + merged.signal).sum()) == pytest.approx((534, fitted))
    ratios = np.log10(merged.signal[-3:] / fs.fit(fs.load("example:wh")).mu / merged.background[-3:])
    assert np.all((merged.edges[-4:-1] < ratios) & (ratios < merged.edges[-3:]))


def test_variations_are_the_templates():
    found = fs.variations(fs.load("example:wh"), "wbb_model", channels="single*")
    assert list(found.channels) == ["single_tag"]
    assert found.channels["single_tag"].samples["Wbb"].up == pytest.approx([53.0, 54.8, 46.8, 35.7, 25.2, 16.9, 17.5])


def two_wells():
    return fs.build(c=fs.channel([130], b=fs.sample([100], shape={"theta": {"up": [110], "down": [105]}})))


def test_a_scan_shows_both_minima():
    found = fs.scan(two_wells(), "theta", range=(-3, 3), points=601)
    assert found.best == pytest.approx(1.402, abs=1e-3)
    assert found.rise[found.values < -0.5].min() == pytest.approx(6.501 - 4.107, abs=2e-3)
    assert found.interval_95[0] < -1.147
    assert any("gap" in note for note in found.notes)
    assert any("same way" in note for note in fs.variations(two_wells()).notes)


def test_a_scan_is_the_profile():
    found = fs.scan(counting(shift=8), points=7)

    def deviance(theta, mu):
        mean = 10 * mu + 100 + 8 * theta
        return 2 * (mean - 130 + xlogy(130, 130 / mean)) + theta**2

    profile = [optimize.minimize_scalar(deviance, (-1, 1), args=(mu,)).fun for mu in (*found.values, *found.interval)]
    assert [*found.rise, 1, 1] == pytest.approx(profile, abs=1e-3)
    assert found.rise_frozen == pytest.approx(deviance(0, found.values), abs=1e-3)


def test_a_lower_minimum_restarts_the_search():
    refitter = refits.Refitter(Analysis(two_wells(), needs_signal=False))
    refitter.best = refitter.best._replace(minima=refitter.best.minima.take(np.array([1])))  # as if it had been missed

    def work():
        refitter.fit(refitter.bounds.holding(0, np.array([-1.0, 1.0])))
        return refitter.best.deviance

    assert refitter.settled(work) == pytest.approx(4.107, abs=1e-3)


def test_scans_of_a_published_file_with_many_minima_find_the_lowest(data):
    model = fs.load(data / "histfactory" / "stau.json", patches=[data / "histfactory" / "excess" / "stau.json"])
    assert fs.scan(model, range=(0, 1), points=3).rise[0] == pytest.approx(
        fs.significance(model, method="asymptotic").q, abs=2e-3
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("scan --parameter jess", "did you mean 'jes'"),
        ("scan --parameter jes --fix jes", "is fixed"),
        ("scan --range -1 2", "--uncapped"),
        ("scan --range 2 1", "the lower first"),
        ("scan --points 1", "from 2 to"),
        ("impacts --group a=nothing", "no parameter or group"),
        ("impacts --group a=", "NAME=A,B"),
        ("impacts --fix mu=1", "is fixed"),
        ("yields --view side", "view"),
        ("yields --channel triple_tag", "no channel"),
        ("variations --nuisance mu", "free parameter"),
        ("variations --nuisance top_xs --sample WH", "changes none"),
        ("gof --statistic ks --method asymptotic", "no chi-square"),
        ("compatibility --group all=*", "at least two"),
        ("compatibility --group a=* --group b=single_tag", "more than one group"),
    ],
)
def test_bad_input_is_named(run, arguments, message):
    done = run(*arguments.split(), "example:wh")
    assert done.status == 2
    assert message in done.err


@pytest.mark.parametrize("command", ["pulls", "correlations", "impacts", "yields", "variations", "scan"])
def test_commands_print_json_and_text(run, command):
    assert run(command, "example:wh", "--json").json()["version"] == fs.__version__
    assert f"fivesigma {fs.__version__}" in run(command, "example:wh").out

import numpy as np
import pytest
from model_helpers import workspace
from scipy import stats

from fivesigma import InputError, build, channel, combine, load, sample
from fivesigma.model import Gaussian, Poisson, Rate
from fivesigma.model.morphing import morph_horizontally
from fivesigma.model.rough_yields import rough_yields

EDGES = np.linspace(0, 200, 201)


def peak(mean, sigma=8.0, total=100.0):
    return total * np.diff(stats.norm.cdf(EDGES, mean, sigma))


def totals(model, **changes):
    values = model.evaluate(changes)
    return np.concatenate([sum(rough_yields(s, values) for s in c.samples) for c in model.channels])


def effects(model):
    return model.channels[0].samples[0].effects


def single(yields, edges=None, **keys):
    return build(c=channel(np.ones(np.shape(yields)), edges=edges, s=sample(yields, **keys)))


@pytest.fixture(scope="module")
def wh():
    return load("example:wh")


@pytest.mark.parametrize(
    ("pattern", "count"),
    [
        ("jes", 1),
        ("mc_stat", 21),
        ("stat.single_tag.QCD", 7),
        ("stat.single_tag.QCD[3]", 1),
        ("*_xs", 2),
        ("*[3]", 3),
        ("*", 28),
    ],
)
def test_fix_by_name_group_family_or_glob(wh, pattern, count):
    assert sum(p.fixed for p in wh.fix(pattern).parameters) == count


def test_settings(wh):
    assert (wh.fix(jes=0.5).parameter["jes"].value, wh.parameter["jes"].value) == (0.5, 0)
    assert not wh.fix("qcd_norm").with_poi("qcd_norm").parameter["qcd_norm"].fixed
    assert wh.with_observed(np.arange(14)).channels[1].observed.tolist() == list(range(7, 14))
    assert wh.with_observed({"double_tag": np.ones(7)}).channels[0].observed[0] == wh.channels[0].observed[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m.fix(JES=1), "did you mean 'jes'"),
        (lambda m: m.fix(qcd_norm=-1), "parameter 'qcd_norm'"),
        (lambda m: m.with_poi("Mu"), "did you mean 'mu'"),
        (lambda m: m.pick_channels("single"), "did you mean 'single_tag'"),
        (lambda m: m.drop_channels("*"), "no channels"),
        (lambda m: m.drop_nuisances("mu"), "not a nuisance"),
        (lambda m: m.rename(lumy="a"), "did you mean 'lumi'"),
        (lambda m: m.rename(qcd_norm="jes"), "make them agree"),
        (lambda m: m.with_observed([1, 2]), "2 counts were given for 14 bins"),
        (lambda m: m.scale_signal(0), "positive"),
        (lambda m: m.interpolate(m.pick_channels("single_tag"), 0.5), "same channels"),
    ],
)
def test_refusals(wh, change, message):
    with pytest.raises(InputError, match=message):
        change(wh)


def test_picking_and_dropping(wh):
    assert wh.pick_channels("double*").digest == wh.drop_channels("single_tag").digest
    assert "qcd_norm" not in wh.pick_channels("double_tag").parameter
    assert wh.drop_samples("WH").poi is None
    assert list(wh.pick_nuisances("jes").parameter) == ["mu", "jes"]
    shifted = wh.fix(qcd_norm=2, lumi=1)
    assert totals(shifted.drop_nuisances("*")) == pytest.approx(totals(shifted))
    assert [p.name for p in shifted.drop_nuisances("*").parameters if p.constraint or not p.fixed] == ["mu"]


def test_renaming_correlates(wh):
    merged = wh.rename(btag="lumi", single_tag="one")
    assert (len(merged.parameters), merged.channels[0].name) == (len(wh.parameters) - 1, "one")
    assert totals(merged, lumi=1) == pytest.approx(totals(wh, lumi=1, btag=1))


def test_symmetrise():
    model = single([10, 10], rate={"r": {"up": 0.1, "down": 0.25}}, shape={"s": {"up": [12, 10], "down": [9, 13]}})
    rate, shape = effects(model.symmetrise())
    assert (rate.up, rate.down) == pytest.approx((0.8, 1.25))
    assert (shape.up.tolist(), shape.down.tolist()) == ([12, 7], [8, 13])
    rate, shape = effects(model.symmetrise("s", method="average"))
    assert (rate.down, shape.up.tolist(), shape.down.tolist()) == (1.25, [11.5, 8.5], [8.5, 11.5])


@pytest.mark.parametrize(
    ("side", "method", "shift"), [("up", "larger", 12), ("down", "larger", -12), ("up", "average", 6)]
)
def test_a_one_sided_move_is_mirrored_as_a_move(side, method, shift):
    model = single(peak(100), EDGES, shape={"jes": {side: peak(112), "morph": "horizontal"}})
    (shape,) = effects(model.symmetrise(method=method))
    assert np.c_[shape.up, shape.down] == pytest.approx(np.c_[peak(100 + shift), peak(100 - shift)], abs=0.005)


def test_morphing_leaves_gaps_empty():
    moved = morph_horizontally(np.array([1.0, 0, 3, 0, 0]), np.array([0.0, 0, 1, 0, 3]), 0.5, np.arange(6.0))
    assert moved == pytest.approx([0, 1, 0, 3, 0])


@pytest.mark.parametrize("shape", [(30,), (6, 8)])
def test_smoothing_removes_noise_and_keeps_slope_and_total(shape):
    nominal = np.full(shape, 100.0)
    true = nominal * (0.9 + 0.01 * np.indices(shape).sum(axis=0))
    noisy = true + np.random.default_rng(3).normal(0, 3, shape)
    (smoothed,) = effects(single(nominal, shape={"s": {"up": noisy, "down": true}}).smooth(width=2))
    assert smoothed.down == pytest.approx(true.ravel())
    assert smoothed.up.sum() == pytest.approx(noisy.sum())
    assert np.std(smoothed.up - true.ravel()) < 0.6 * np.std(noisy - true)


def test_prune():
    model = single(
        [10, 10], rate={"small": 0.001, "large": 0.1}, shape={"a": {"up": [10.01, 10]}, "b": {"up": [10, 11]}}
    )
    assert list(model.prune().parameter) == ["large", "b"]
    assert list(model.prune("s*", "large", threshold=0.5).parameter) == ["a", "b"]


def test_scaling_the_signal_rescales_mu_even_in_interference():
    model = build(c=channel([9], s=sample(2, signal=True, errors=1), i=sample(-3, scale="sqrt(mu)"), b=10))
    assert totals(model.scale_signal(4), mu=2.25) == pytest.approx([2 * 9 - 3 * 3 + 10])


def test_scaling_the_luminosity(wh):
    assert totals(wh.scale_luminosity(4), jes=1) == pytest.approx(4 * totals(wh, jes=1))
    shrunk = wh.scale_luminosity(4, shrink_systematics=True).parameter
    assert shrunk["lumi"].constraint == Gaussian(0, 0.5)
    assert shrunk["stat.single_tag.QCD[0]"].constraint == Poisson(28, 28, 1 / 7)


def test_a_peak_moves_between_two_points():
    def point(mass, total, rate):
        signal = sample(peak(mass, mass / 10, total), signal=True, rate=rate)
        return build(c=channel(np.ones(200), {f"m{mass}": signal, "b": np.ones(200)}, edges=EDGES))

    low, high = point(80, 100, {"x": 0.1}), point(120, 60, {"x": 0.3, "y": 0.2})
    for fraction, mass in ((0, 80), (0.25, 90), (0.75, 110), (1, 120)):
        between = low.interpolate(high, fraction)
        expected = peak(mass, mass / 10, 100 - 40 * fraction)
        assert totals(between) - 1 == pytest.approx(expected, abs=0.01 * expected.max())
        ups = {effect.parameter: effect.up for effect in effects(between) if isinstance(effect, Rate)}
        assert ups == pytest.approx({"x": 1.1 + 0.2 * fraction, "y": 1 + 0.2 * fraction})
    assert totals(low.interpolate(high, 0.5, morph="vertical")) == pytest.approx((totals(low) + totals(high)) / 2)


def test_combining_correlates_names_and_strengths_but_not_statistics():
    first = load(workspace())
    second = first.rename(SR="SR2", CR="CR2", mu="r")
    both = combine(first, second)
    assert totals(both, mu=2, jes=1) == pytest.approx(np.tile(totals(first, mu=2, jes=1), 2))
    assert (totals(both, **{"stat[0]": 2}) != totals(both)).sum() == 1
    assert (totals(both, **{"free[0]": 2}) != totals(both)).sum() == 4
    assert any("'r' is now 'mu'" in note for note in both.notes)


def test_a_luminosity_factor_correlates_with_a_luminosity_rate():
    rate, factor = load("example:overlap"), load(workspace())
    both = combine(rate, factor)
    assert totals(both, lumi=1) == pytest.approx([*totals(rate, lumi=1), *totals(factor, lumi=1.02 + 0.03)])
    assert both.parameter["lumi"].constraint == Gaussian()


def test_combining_refuses_shared_data_and_clashing_priors(wh):
    with pytest.raises(InputError, match=r"channel 'double_tag' is in both .* used twice"):
        combine(wh, wh.pick_channels("double_tag"))
    with pytest.raises(InputError, match=r"parameter 'jes' is Gaussian 0 \+- 1 .* but Gaussian 0.5"):
        combine(wh, load(workspace()))
    a, b = single([1]), single([2])
    with pytest.raises(InputError, match="label the models"):
        combine([a, b])
    assert [c.name for c in combine(a=a, b=b).channels] == ["a_c", "b_c"]

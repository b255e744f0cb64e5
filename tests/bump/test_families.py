"""Families of signals with nuisances, and the chance of a false exclusion among them."""

import json
import math

import numpy as np
import pyhf
import pytest
from scipy import stats

import fivesigma
from fivesigma import InputError, build, channel, sample

BINS = 6


def template(place, events, spread=0.8):
    return events * np.diff(stats.norm.cdf(np.arange(BINS + 1), place, spread))


def with_systematics(counts, background, place):
    slope = 1 + 0.5 * np.linspace(-1, 1, BINS) / np.sqrt(background)
    top = sample(
        background,
        errors=0.7 * np.sqrt(background),
        rate={"norm": 0.8 / math.sqrt(background[0])},
        shape={"tilt": {"up": background * slope, "down": background * (2 - slope)}},
    )
    signal = sample(template(place, math.sqrt(background[0])), signal=True, rate={f"theory {place}": 0.1})
    return build(region=channel(counts, top=top, signal=signal))


def family(events, z=6.0, places=(1, 2, 3, 4, 5)):
    background = np.full(BINS, float(events))
    counts = np.round(background + template(3, 1.7 * z * math.sqrt(events)))
    return {place: with_systematics(counts, background, place) for place in places}


def separate(counts, background, signal):
    """Each signal has a bin of its own."""
    rows = signal * np.eye(len(counts))
    return [build(region=channel(counts, known=[background] * len(counts), s=sample(r, signal=True))) for r in rows]


def close(one, other):
    return abs(one.p - other.p) < 3.5 * math.hypot(one.p_error, other.p_error)


def test_equation_29_holds_with_constrained_nuisances():
    models = family(1e4)
    toys, gaussian = (fivesigma.bump(models, method=method, toys=6000, threads=1) for method in ("toys", "gaussian"))
    assert toys.location == 3
    assert toys.global_["sup"].z > 3
    assert set(toys.ensembles) == {"plug-in", "prior-predictive"}
    assert close(toys.ensembles["prior-predictive"]["sup"], gaussian.global_["sup"])
    assert all(close(toys.global_[name], gaussian.global_[name]) for name in gaussian.global_)
    local = [fivesigma.significance(model, method="asymptotic").q for model in models.values()]
    np.testing.assert_allclose(toys.curve.q, local, atol=1e-6)


@pytest.mark.parametrize("ensemble", ["plug-in", "prior-predictive", "posterior-predictive"])
def test_a_family_of_copies_is_one_significance(ensemble):
    model, options = family(8, z=5)[3], {"ensemble": ensemble, "toys": 4000, "threads": 1}
    result, alone = fivesigma.bump([model, model], **options), fivesigma.significance(model, **options)
    assert alone.p < 0.1
    assert all(close(found, alone) for found in result.global_.values())


def workspace_and_patchset():
    """The signal's Monte Carlo errors join the background's, so each point has constraints of its own."""
    stat = {"name": "stat", "type": "staterror"}
    top = {"name": "top", "data": [40, 30, 20], "modifiers": [stat | {"data": [4, 3, 2]}]}
    workspace = {
        "channels": [{"name": "region", "samples": [top]}],
        "observations": [{"name": "region", "data": [42, 49, 22]}],
        "measurements": [{"name": "main", "config": {"poi": "mu", "parameters": []}}],
        "version": "1.0.0",
    }
    patches = []
    for mass, yields in ((300, [2, 30, 3]), (100, [1, 0.2, 0.1]), (500, [1, 3, 9])):
        modifiers = [{"name": "mu", "type": "normfactor", "data": None}, stat | {"data": [0.3 * y for y in yields]}]
        signal = {"name": "signal", "data": yields, "modifiers": modifiers}
        operation = {"op": "add", "path": "/channels/0/samples/1", "value": signal}
        patches.append({"metadata": {"name": f"m{mass}", "values": [mass]}, "patch": [operation]})
    about = {"description": "", "labels": ["mass"], "references": {"hepdata": "ins0000000"}}
    about["digests"] = {"sha256": pyhf.utils.digest(workspace)}
    return workspace, {"version": "1.0.0", "metadata": about, "patches": patches}


def test_a_patchset_gives_the_local_values_of_pyhf(run, tmp_path):
    documents = workspace_and_patchset()
    for name, document in zip(("model.json", "signals.json"), documents, strict=True):
        (tmp_path / name).write_text(json.dumps(document))
    found = run(
        "bump", tmp_path / "model.json", "--patchset", tmp_path / "signals.json", "--toys", 500, "--json"
    ).json()
    assert (found["location"], found["curve"]["names"]) == (300, ["m100", "m300", "m500"])
    for name, q in zip(found["curve"]["names"], found["curve"]["q"], strict=True):
        workspace = pyhf.PatchSet(documents[1]).apply(documents[0], name)
        model = workspace.model()
        settings = model.config.suggested_init(), model.config.suggested_bounds(), model.config.suggested_fixed()
        assert q == pytest.approx(
            float(pyhf.infer.test_statistics.q0(0, workspace.data(model), model, *settings)), abs=2e-3
        )
    alone = run("bump", tmp_path / "model.json")
    assert (alone.status, "--patchset" in alone.err) == (2, True)


def test_each_point_sees_auxiliary_data_of_its_own_width():
    workspace, patchset = workspace_and_patchset()
    options = {"ensemble": "plug-in", "toys": 20000, "threads": 1}
    result = fivesigma.bump(workspace, patchset=patchset, weight=[1, 1e-9, 1e-9], statistic="ave", **options)
    alone = fivesigma.significance(fivesigma.load(workspace, patchset=patchset, point="m300"), **options)
    assert result.global_["ave"].z == pytest.approx(alone.z, abs=0.1)


def test_the_masses_of_a_datacard(run, tmp_path):
    import uproot

    edges, background = np.arange(BINS + 1.0), np.full(BINS, 50.0)
    with uproot.recreate(tmp_path / "shapes.root") as file:
        file["data_obs"], file["top"] = (np.round(background + template(4, 50)), edges), (background, edges)
        for mass in (2, 3, 4, 5):
            file[f"higgs{mass}"] = template(mass, 10), edges
    card = tmp_path / "card.txt"
    card.write_text(
        "imax 1\njmax 1\nkmax 1\nshapes * * shapes.root $PROCESS\nshapes higgs * shapes.root higgs$MASS\n"
        "bin a\nobservation -1\nbin a a\nprocess higgs top\nprocess 0 1\nrate -1 -1\nnorm lnN - 1.1\n"
    )
    found = run("bump", card, "--range", 3, 5, "--method", "gaussian", "--json").json()
    assert (found["location"], found["curve"]["locations"]) == (4, [3, 4, 5])
    assert found["q"] == pytest.approx(fivesigma.significance(fivesigma.load(card, mass=4), method="asymptotic").q)
    exclusions = run("false-exclusions", card, "--hypothesis", "4", "--toys", 200, "--json").json()
    assert [chance["hypothesis"] for chance in exclusions["chances"]] == ["4"]


def test_blind_and_injected_data_are_those_of_significance(run, tmp_path):
    workspace, patchset = workspace_and_patchset()
    workspace["measurements"][0]["config"]["parameters"] = [{"name": "stat", "inits": [1.1, 1, 0.9]}]
    patchset["metadata"]["digests"] = {"sha256": pyhf.utils.digest(workspace)}
    for name, document in (("model.json", workspace), ("signals.json", patchset)):
        (tmp_path / name).write_text(json.dumps(document))
    command = "bump", tmp_path / "model.json", "--patchset", tmp_path / "signals.json", "--method", "upcrossings"
    assert run(*command, "--blind", "--json").json()["q"] == 0
    found = run(*command, "--inject", 2, "--inject-at", "m500", "--json").json()
    alone = fivesigma.load(workspace, patchset=patchset, point="m500")
    assert (found["location"], found["signal"]) == (500, pytest.approx(2, abs=1e-3))
    assert found["q"] == pytest.approx(fivesigma.significance(alone, inject=2, method="asymptotic").q, abs=1e-5)
    assert "signal m500 at a strength of 2" in found["notes"][0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inject": 1}, "which signal.*there are: 0, 1"),
        ({"inject": 1, "inject_at": 7}, "no signal is named '7'"),
        ({"inject_at": 1}, "strength too"),
        ({"statistic": "sup", "weight": "x + 1"}, "only ave and exp"),
        ({"method": "upcrossings", "sampling": "plain"}, "sampling: .* draws no toys"),
    ],
)
def test_options_that_would_do_nothing_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        fivesigma.bump(separate([5, 9], 5, 3), **options)


def test_a_spectrum_cannot_be_blinded():
    with pytest.raises(InputError, match="blind: it is for models"):
        fivesigma.bump([5, 9, 4], edges=range(4), blind=True)


def test_signals_must_share_data_and_background():
    first = separate([5, 9], 5, 3)[0]
    for other, word in (
        (separate([5, 8], 5, 3), "data"),
        (separate([5, 9], 6, 3), "background"),
        (separate([5], 5, 3), "bins"),
    ):
        with pytest.raises(InputError, match=f"must share its {word}"):
            fivesigma.bump([first, other[0]])
    with pytest.raises(InputError, match="width: it is for a spectrum"):
        fivesigma.bump([first], width=2)


def test_false_exclusions_of_independent_counts():
    background, signal, counts = 6.0, 5.0, np.arange(40)
    clsb = stats.poisson.cdf(counts, background + signal)
    result = fivesigma.false_exclusions(separate([6] * 3, background, signal), toys=10000, threads=1)
    for rule, values in (("cls", clsb / stats.poisson.cdf(counts, background)), ("clsb", clsb)):
        absent, present = stats.poisson.sf(counts[values <= 0.05].max(), [background, background + signal])
        for chance in result.chances:
            expected = 1 - absent**2 * (absent if chance.hypothesis == "background" else present)
            assert abs(getattr(chance, rule) - expected) < 3.5 * getattr(chance, f"{rule}_error")


def test_rare_false_exclusions_are_importance_sampled_unless_plain_is_asked():
    options = {"cl": 0.999, "hypotheses": "0", "toys": 4000, "threads": 1}
    counts = np.arange(60)
    expected = stats.poisson.cdf(counts[stats.poisson.cdf(counts, 50) <= 0.001].max(), 50)
    aimed, plain = (
        fivesigma.false_exclusions(separate([30], 30, 20), sampling=how, **options).chances[0]
        for how in ("adaptive", "plain")
    )
    assert abs(aimed.clsb - expected) < 3.5 * aimed.clsb_error < (plain_error := np.sqrt(expected / 4000))
    assert abs(plain.clsb - expected) < 3.5 * plain_error < 20 * plain.clsb_error


@pytest.mark.parametrize("method", ["toys", "asymptotic"])
def test_signals_without_sensitivity_are_excluded_by_clsb_but_not_by_cls(method):
    models = separate([10000] * 8, 10000, 5)
    (chance,) = fivesigma.false_exclusions(models, hypotheses=["background"], method=method, threads=1).chances
    each = stats.norm.sf(stats.norm.isf(0.05) - 5 / 100)
    assert abs(chance.clsb - (1 - (1 - each) ** 8)) < 3.5 * chance.clsb_error
    assert chance.cls == 0

import copy
import json
import random

import numpy as np
import pyhf
import pytest
from fuzzing import places
from root_helpers import log_densities, yields
from scipy import stats

import fivesigma
from fivesigma import InputError
from fivesigma.io.hs3 import read_hs3

AXES = [{"name": "x", "min": 0, "max": 2, "nbins": 2}]


def document(modifiers, distributions=(), values=(), **more):
    background = {"name": "bkg", "data": {"contents": [50, 20], "errors": [5, 4]}, "modifiers": modifiers}
    signal = {"name": "sig", "data": {"contents": [2, 6]}, "modifiers": [{"name": "mu", "type": "normfactor"}]}
    channel = {"name": "model_sr", "type": "histfactory_dist", "axes": AXES, "samples": [signal, background]}
    whole = {
        "distributions": [channel, *distributions],
        "data": [
            {"name": "asimov", "type": "binned", "axes": AXES, "contents": [52, 26]},
            {"name": "seen", "type": "binned", "axes": AXES, "contents": [55, 30]},
        ],
        "likelihoods": [{"name": name, "distributions": ["model_sr"], "data": [name]} for name in ("asimov", "seen")],
        "analyses": [
            {"name": f"fit_{n}", "likelihood": n, "parameters_of_interest": ["mu"]} for n in ("asimov", "seen")
        ],
        "parameter_points": [{"name": "default_values", "parameters": [{"name": n, "value": v} for n, v in values]}],
    }
    return copy.deepcopy(whole | more)


def read(*arguments, **more):
    return read_hs3(document(*arguments, **more), "file.json")


GAMMAS = ["gamma_s_bin_0", "gamma_s_bin_1"]
SHAPESYS = {"name": "s", "type": "shapesys", "data": {"vals": [0.1, 0.2]}}
NORMSYS = {"name": "n", "type": "normsys", "data": {"hi": 1.3, "lo": 0.9}}
HISTOSYS = {"name": "n", "type": "histosys", "data": {"hi": {"contents": [54, 19]}, "lo": {"contents": [48, 23]}}}
NAMED = {
    "distributions": [{"name": f"c{i}", "type": "poisson_dist", "x": f"n{i}", "mean": f"m{i}"} for i in (0, 1)],
    "values": [("n0", 100), ("n1", 25), ("tau", 100)],
    "functions": [
        {"name": "m0", "type": "product", "factors": [GAMMAS[0], "tau"]},
        {"name": "m1", "type": "product", "factors": [25, GAMMAS[1]]},
    ],
}


def ranges(*ends):
    axes = [{"name": name, "min": 0, "max": end} for name, end in zip(GAMMAS, ends, strict=True)]
    return {"domains": [{"name": "default_domain", "type": "product_domain", "axes": axes}]}


@pytest.mark.parametrize(
    ("modifier", "more"),
    [
        (SHAPESYS | {"constraint": "Poisson"}, {}),
        (SHAPESYS | {"constraint_type": "Poisson", "parameters": GAMMAS}, ranges(1.5, 2)),
        (SHAPESYS | {"constraint": "Poisson", "data": {"vals": [100, 25]}}, ranges(1.5, 2)),
        (SHAPESYS | {"constraint": "Poisson", "data": {"vals": [5, 4]}}, ranges(1.5, 2)),
        ({"name": "s", "type": "shapefactor", "parameters": GAMMAS, "constraints": ["c0", "c1"]}, NAMED),
        ({"type": "staterror", "parameters": GAMMAS}, {}),
    ],
)
def test_each_dialect_of_a_poisson_constraint(modifier, more):
    gammas = np.array([[1, 1], [0.9, 1.3], [1.2, 0.7]])
    expected = stats.poisson.logpmf([55, 30], [2, 6] + gammas * [50, 20]).sum(axis=1)
    expected += stats.poisson.logpmf([100, 25], gammas * [100, 25]).sum(axis=1)
    found = log_densities(read([modifier], **more), [dict(zip(GAMMAS, row, strict=True)) for row in gammas])
    assert found == pytest.approx(expected - expected[0])


@pytest.mark.parametrize(
    "keys", [{}, {"constraint": "Gauss"}, {"constraint_name": "c"}, {"constraint": "c"}, {"constraints": ["c"]}]
)
@pytest.mark.parametrize("order", [("x", "mean"), ("mean", "x")])
def test_each_dialect_of_a_gaussian_constraint(keys, order):
    constraint = {"name": "c", "type": "gaussian_dist", order[0]: "alpha_n", order[1]: "nom", "sigma": "1.0"}
    assert read([NORMSYS | keys], [constraint], [("nom", 0)]).digest == read([NORMSYS]).digest


@pytest.mark.parametrize(
    ("interpolation", "factor"),
    [
        (4, 0.940184),
        (5, 0.940184),
        ({"type": "mult", "in": "poly6", "out": "exp"}, 0.940184),
        (6, 0.939648),
        (1, 0.9**0.5),
        (0, 0.95),
        (2, 0.925),
    ],
)
def test_interpolation(interpolation, factor):
    model = read([NORMSYS | {"interpolation": interpolation}])
    assert yields(model, mu=0, alpha_n=-0.5)[0] == pytest.approx(50 * factor, rel=1e-6)


def test_free_fixed_and_derived_factors():
    functions = [{"name": "f", "type": "generic_function", "expression": "1 + sqrt(mu) * k"}]
    free = SHAPESYS | {"data": {"vals": [0, 0]}, "constraint_type": "Gauss"}
    modifiers = [free, HISTOSYS | {"constraint": "Const"}, {"name": "f", "type": "custom"}]
    model = read(modifiers, values=[("k", 0.5), ("alpha_n", 1)], functions=functions)
    assert yields(model, mu=4, gamma_s_bin_1=3) == pytest.approx([8 + 54 * 2, 24 + 19 * 2 * 3])
    assert [p.name for p in model.parameters if p.fixed or p.constraint] == ["alpha_n"]


def test_an_auxiliary_distribution_and_the_specifications_keys():
    constraint = {"name": "c", "type": "gaussian_dist", "x": 1.1, "mean": "k", "sigma": 0.2}
    whole = document([{"name": "k", "type": "normfactor"}], [constraint])
    whole["likelihoods"][1]["aux_distributions"] = ["c"]
    whole["analyses"] = [{"name": "a", "likelihood": "seen", "parameter_of_interest": "mu", "domain": "d", "init": "p"}]
    whole["domains"] = [{"name": "d", "axes": [{"name": "k", "min": 0.5, "max": 2}]}]
    whole["parameter_points"].append({"name": "p", "parameters": [{"name": "k", "value": 1.5}]})
    k = read_hs3(whole, "file.json").parameter["k"]
    assert (k.value, k.bounds, k.constraint.centre, k.constraint.sigma) == (1.5, (0.5, 2), 1.1, 0.2)


def test_observed_data_are_preferred_to_asimov_data():
    counts = [read_hs3(document([]), "f", name).channels[0].observed[0] for name in (None, "fit_asimov", "asimov")]
    assert counts == [55, 52, 52]


def test_two_axes_as_root_writes_them():
    names = [f"gamma_s_bin_{x}_{y}" for y in (0, 1) for x in (0, 1)]
    whole = document([SHAPESYS | {"parameters": names, "data": {"vals": [0.1, 0.2, 0.3, 0.4]}}])
    channel = whole["distributions"][0]
    channel["axes"] = [*AXES, {"name": "y", "edges": [0, 1, 5]}]
    for sample in channel["samples"]:
        sample["data"] = {"contents": [1, 2, 3, 4]}
    whole["data"][1] = {"name": "seen", "type": "unbinned", "entries": [[1.5, 0.5], [0.5, 3]], "weights": [7, 8]}
    model = read_hs3(whole, "file.json")
    assert model.channels[0].observed.tolist() == [0, 8, 7, 0]
    assert yields(model, mu=0, gamma_s_bin_1_0=2) == pytest.approx([1, 2, 6, 4])
    assert model.parameter["gamma_s_bin_1_0"].constraint.sigma == 0.2


@pytest.mark.parametrize(
    ("modifiers", "message"),
    [
        ([NORMSYS | {"type": "normsyst"}], "sample 'bkg', modifier 'n': unknown type 'normsyst'; did you mean"),
        ([NORMSYS | {"constraint_name": "lost"}], "'lost' is neither a type nor a distribution"),
        ([NORMSYS | {"constraint": "Poisson"}], "has no width here"),
        ([NORMSYS | {"interpolation": {"type": "new"}}], "expected an interpolation code"),
        ([NORMSYS | {"interpolation": 0}, NORMSYS | {"name": "m"}], "add up instead of multiplying"),
        ([HISTOSYS | {"interpolation": 1}], "not supported for a histosys"),
        ([SHAPESYS | {"data": {"vals": [1]}}], "has 1 values, but needs 2"),
        ([{"name": "f", "type": "custom"}], "no function is named 'f'"),
    ],
)
def test_refusals(modifiers, message):
    with pytest.raises(InputError, match=f"file.json: .*{message}"):
        read(modifiers)


def test_any_document_is_read_or_refused():
    named = {"name": "s", "type": "shapefactor", "parameters": GAMMAS, "constraints": ["c0", "c1"]}
    modifiers = [NORMSYS | {"interpolation": 5}, HISTOSYS, SHAPESYS | {"name": "t"}, {"type": "staterror"}, named]
    text = json.dumps(document(modifiers, **NAMED, **ranges(1.5, 2)))
    odd = [None, True, 0, -1, 1e308, 1e-320, float("nan"), 10**400, "", "mu", "x", "m0", "c0", [], [[]], {}, {"a": []}]
    rng, outcomes = random.Random(1), []
    for _ in range(1500):
        whole = json.loads(text)
        node, key = rng.choice(list(places(whole)))
        if rng.random() < 0.2:
            del node[key]
        else:
            node[key] = rng.choice(odd)
        try:
            outcomes.append(bool(read_hs3(whole, "file.json").channels))
        except InputError as error:
            assert "file.json" in str(error)
            outcomes.append(False)
    assert 100 < sum(outcomes) < 1400


@pytest.mark.parametrize(
    ("example", "names"),
    [
        ("correlated", ["alpha_correlated_bkg_uncertainty"]),
        ("uncorrelated", ["uncorr_bkguncrt_0", "uncorr_bkguncrt_1"]),
    ],
)
def test_examples_give_the_likelihood_of_their_twins_in_pyhf(data, example, names):
    stem = data / f"hs3/simplemodel_{example}-background"
    workspace = pyhf.Workspace(json.loads(stem.with_name(stem.name + "_hifa.json").read_text()))
    twin = workspace.model()
    names = [*names]
    names.insert(twin.config.poi_index, "mu")
    points = np.random.default_rng(1).uniform(0.6, 1.3, (6, len(names)))
    expected = np.array([twin.logpdf(point, workspace.data(twin))[0] for point in points])
    found = log_densities(fivesigma.load(f"{stem}_hs3.json"), [dict(zip(names, p, strict=True)) for p in points])
    assert found == pytest.approx(expected - expected[0], abs=1e-9)

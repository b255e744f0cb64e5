import dataclasses
import math

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from model_helpers import workspace

from fivesigma import InputError, build, channel, convert, load, sample
from fivesigma.engine import Likelihood
from fivesigma.model import (
    BinErrors,
    BinFactors,
    Channel,
    Formula,
    Gaussian,
    LogNormal,
    Model,
    Operation,
    Parameter,
    Poisson,
    Rate,
    Sample,
    Scale,
    Shape,
    Uniform,
)
from fivesigma.model.frozen import digest

AWKWARD = ["mu", "on", "1e3", "null", "True", "a b", "x[0]", "x", "<<", "é: #", "1 - f", "`", "007", "~", "stat.c.s[0]"]
names = st.sampled_from(AWKWARD) | st.text(st.characters(codec="utf-8"), min_size=1, max_size=4)
positive = st.floats(1e-30, 1e6) | st.sampled_from([1.0, 0.5, 2.0])
constraints = st.one_of(
    st.none(),
    st.just(Gaussian()),
    st.builds(Gaussian, st.floats(-2, 2), positive, st.none() | positive),
    st.builds(LogNormal, positive, positive),
    st.builds(Poisson, st.just(0.0) | positive, positive, positive),
    st.just(Uniform()),
)


@st.composite
def parameters(draw, name):
    constraint = draw(constraints)
    value = draw(positive if isinstance(constraint, LogNormal) else st.just(0.0) | positive)
    bounds = [(-1.0, value + 1)] + ([] if constraint == Uniform() else [(0, math.inf), (-math.inf, math.inf)])
    treatment, groups = draw(st.sampled_from([None, "prior", "plug-in"])), draw(st.lists(names, max_size=2))
    return Parameter(name, value, draw(st.sampled_from(bounds)), constraint, draw(st.booleans()), treatment, groups)


@st.composite
def models(draw):
    formula, *own = draw(st.lists(names, min_size=2, max_size=5, unique=True))
    used = st.sampled_from([formula, *own])
    declared = [draw(parameters(name)) for name in own]
    channels = []
    for name in draw(st.lists(names, min_size=1, max_size=2, unique=True)):
        edges, size = draw(st.sampled_from([((), 1), (([0, 0.1, 7],), 2), (([0, 1, 2], [-1, 0, 5]), 4)]))
        bins = st.lists(st.just(0.0) | positive, min_size=size, max_size=size)
        morphs = draw(st.sampled_from([["vertical", "horizontal"], ["logarithmic"]]))
        factor = st.just(0.0) | positive
        effect = st.one_of(
            st.builds(Scale, used),
            st.builds(Rate, used, factor, factor, st.sampled_from(["exponential", "lnN", "quadratic", "code0"])),
            st.builds(
                Shape,
                used,
                bins,
                bins,
                st.sampled_from(morphs),
                st.sampled_from(["code4p", "code2"]),
                positive,
                positive.map(lambda x: -x),
                st.none() | positive,
            ),
            st.builds(BinFactors, st.lists(st.none() | used, min_size=size, max_size=size)),
        )
        samples = []
        for sample_name in draw(st.lists(names, min_size=1, max_size=2, unique=True)):
            effects = draw(st.lists(effect, max_size=4))
            if draw(st.booleans()):
                declared.append(Parameter(f"offset {len(declared)}", constraint=Gaussian()))
                effects.append(BinErrors([declared[-1].name] + [None] * (size - 1), draw(bins)))
            samples.append(Sample(sample_name, draw(bins), effects, draw(st.booleans()), draw(st.booleans())))
        channels.append(Channel(name, draw(bins), samples, edges))
    expression = Operation("-", (draw(positive), Operation("sqrt", (own[-1],))))
    return Model(channels, declared, [Formula(formula, expression)], draw(st.sampled_from([None, *own])))


def content(model):
    """All that the likelihood, the priors and the labels depend on. Effects multiply or add, in any order."""
    channels = [
        (
            c.name,
            c.observed,
            c.edges,
            [dataclasses.replace(s, effects=sorted(s.effects, key=digest)) for s in c.samples],
        )
        for c in model.channels
    ]
    return digest(channels), model.parameter, set(model.formulas), model.poi


@settings(max_examples=200, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(models(), st.sampled_from(["m.yaml", "m.json", "m.yml.gz"]))
def test_any_model_comes_back_from_its_file(tmp_path, model, name):
    convert(model, tmp_path / name, format="model", force=True)
    assert content(load(tmp_path / name)) == content(model)


@pytest.mark.parametrize("name", ["wh", "shape-fakes-signal", "two-event-qcd", "overlap"])
def test_examples_come_back_as_short_as_they_were(tmp_path, name):
    model = load(f"example:{name}")
    convert(model, tmp_path / "m.yaml")
    assert load(tmp_path / "m.yaml").digest == model.digest
    assert "stat." not in (tmp_path / "m.yaml").read_text()


def test_changed_statistics_are_spelled_out(tmp_path):
    samples = {"a": sample([6, 0], errors=[3, 0.5]), "b": sample(mc_counts=[4, 0], weight=2)}
    light = build(c=channel([9, 1], samples, mc_statistics="light"))
    for model in (light, build(c=channel([9, 1], samples)).fix("stat.c.b[0]"), load(workspace())):
        convert(model, tmp_path / "m.yaml", force=True)
        assert content(load(tmp_path / "m.yaml")) == content(model)


def test_a_published_file_comes_back(tmp_path, data):
    model = load(data / "histfactory" / "3L.json")
    convert(model, tmp_path / "m.yaml")
    assert content(load(tmp_path / "m.yaml")) == content(model)


@settings(max_examples=25, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.floats(0.1, 30), st.sampled_from(["wh", "two-event-qcd"]))
def test_the_likelihood_survives_the_short_forms(tmp_path, factor, name):
    model = load(f"example:{name}").scale_luminosity(factor).symmetrise()
    convert(model, tmp_path / "m.yaml", force=True)
    before, after = Likelihood(model), Likelihood(load(tmp_path / "m.yaml"))
    points = before.nominal + np.random.default_rng(4).uniform(0, 0.5, (3, len(before.names)))
    order = [before.names.index(name) for name in after.names]
    assert after.log_density(points[:, order]) == pytest.approx(before.log_density(points), rel=1e-10)


def test_a_floor_is_exported_only_if_it_is_out_of_reach(tmp_path):
    def floored(down):
        background = sample(10, floor=True, shape={"x": {"up": 11, "down": down}})
        return build(c=channel(9, b=background), nuisances={"x": {"bounds": [-5, 5]}})

    assert convert(floored(8.5), tmp_path / "a.json").format == "histfactory"
    with pytest.raises(InputError, match=r"stop at zero \(c/b\)"):
        convert(floored(7.5), tmp_path / "b.json")


def test_no_file_is_lost(tmp_path, run, monkeypatch):
    path = tmp_path / "m.yaml"
    path.write_text("precious")
    refused = run("convert", "example:wh", "-o", path)
    assert refused.status == 2 and "--force" in refused.err
    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", lambda _: (_ for _ in ()).throw(OSError(28, "No space left on device")))
        with pytest.raises(InputError, match="No space left"):
            convert(load("example:wh"), path, force=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["precious"]
    assert run("convert", "example:wh", "-o", path, "--force").status == 0
    assert run("convert", "example:wh", "-o", path).status == 0
    assert run("convert", "example:wh", "-o", tmp_path / "absent" / "m.yaml").status == 2
    assert run("convert", "example:wh", "-o", tmp_path / "m.txt").status == 2


def test_convert_edits_on_the_way(tmp_path, run):
    edits = ["--channel", "double*", "--drop-nuisance", "mc_stat", "--scale-signal", "2", "--rename", "jes=JES"]
    result = run("convert", "example:wh", "-o", tmp_path / "m.yaml", *edits, "--fix", "lumi=1", "--json")
    model = load(tmp_path / "m.yaml")
    assert (result.json()["channels"], result.json()["parameters"]) == (1, 7)
    assert model.parameter["lumi"].fixed and "JES" in model.parameter
    assert model.channels[0].samples[0].yields.sum() == pytest.approx(40)


def test_combine_joins_files_and_refuses_the_same_data_twice(tmp_path, run):
    assert run("combine", "example:wh", "b=example:overlap", "-o", tmp_path / "m.yaml").status == 0
    model = load(tmp_path / "m.yaml")
    assert [c.name for c in model.channels] == ["single_tag", "double_tag", "b_only_A", "b_A_and_B", "b_only_B"]
    assert np.sum([p.name == "lumi" for p in model.parameters]) == 1
    twice = run("combine", "a=example:wh", "b=example:wh", "-o", tmp_path / "twice.yaml")
    assert twice.status == 2 and "used twice" in twice.err

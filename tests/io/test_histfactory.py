import copy
import gzip
import hashlib
import json

import numpy as np
import pyhf
import pytest
from model_helpers import workspace

import fivesigma
from fivesigma import InputError, SignalPoints, load
from fivesigma.io import text
from fivesigma.model import Gaussian, Poisson
from fivesigma.model.rough_yields import rough_yields

PUBLISHED = ["sbottom", "3L", "2L2J", "stau", "4top", "many-bins"]


def assert_as_pyhf(model, spec):
    reference = pyhf.Workspace(spec, validate=False).model(validate=False)
    config = reference.config
    assert set(model.parameter) == set(config.par_names)
    ours = [model.parameter[name] for name in config.par_names]
    assert [p.value for p in ours] == config.suggested_init()
    assert [p.bounds for p in ours] == [tuple(bounds) for bounds in config.suggested_bounds()]
    assert [p.fixed for p in ours] == config.suggested_fixed()
    for name in config.auxdata_order:
        theirs, constraints = config.param_set(name), [p.constraint for p in ours[config.par_slice(name)]]
        if theirs.pdf_type == "poisson":
            assert np.allclose([(c.count, c.scale) for c in constraints], np.c_[theirs.auxdata, theirs.factors], 1e-12)
        else:
            assert np.allclose([(c.centre, c.sigma) for c in constraints], np.c_[theirs.auxdata, theirs.width()], 1e-12)
    # At -1, 0 and 1 sigma all interpolations agree.
    rng = np.random.default_rng(1)
    point = [rng.uniform(0.5, 1.5) if p.value else float(rng.integers(-1, 2)) for p in ours]
    values = dict(zip(config.par_names, point, strict=True))
    yields = np.concatenate([sum(rough_yields(s, values) for s in c.samples) for c in model.channels])
    assert yields == pytest.approx(reference.expected_actualdata(point), rel=1e-10)


def test_every_modifier_and_setting_means_what_it_does_in_pyhf():
    assert_as_pyhf(load(workspace()), workspace())


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_files_are_read_as_pyhf_reads_them(data, name):
    path = data / "histfactory" / f"{name}.json"
    assert_as_pyhf(load(path), json.loads(path.read_text()))


def test_degenerate_bins_are_fixed_but_keep_their_constraint():
    parameter = load(workspace()).parameter
    assert (parameter["stat[1]"].fixed, parameter["stat[1]"].constraint) == (True, Gaussian(1, 1))
    assert (parameter["fakes_CR[2]"].fixed, parameter["fakes_CR[2]"].constraint) == (True, Poisson(1, 1))


def test_the_measurement_is_chosen_by_name():
    assert load(workspace(), measurement="other").poi == "jes"
    with pytest.raises(InputError, match="did you mean 'other'"):
        load(workspace(), measurement="othre")


def test_a_background_only_file_loads_and_says_what_it_lacks():
    removals = [{"op": "remove", "path": f"/channels/{index}/samples/0"} for index in (0, 1)]
    with pytest.raises(InputError, match=r"no signal to test.*tests 'mu'.*signal patch"):
        load(workspace(), patches=[removals]).require_poi()


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("/observations/0/data/1", -1, "channel 'SR', observed, bin 1: -1 is a negative count"),
        ("/observations/0/data/1", float("nan"), "channel 'SR', observed, bin 1: nan is not a finite"),
        ("/observations/0/data/1", "3", "observation 'SR': expected a number, but found '3'"),
        ("/observations/0/name", "sr", "channel 'SR' has no observation; did you mean 'sr'"),
        ("/channels/0/samples/1/data", [1, 2], "channel 'SR', sample 'top': data has 2 bins, but"),
        ("/channels/0/samples/1/name", "signal", "sample 'signal' appears twice"),
        ("/channels/0/samples/1/modifiers/0/type", "normsyst", "did you mean 'normsys'"),
        ("/channels/0/samples/1/modifiers/0/data/lo", -0.1, "sample 'top', rate 'jes': it multiplies"),
        ("/channels/0/samples/1/modifiers/1/data/hi_data", [1], "histosys 'jes', hi_data: has 1 values, but needs 3"),
        ("/channels/0/samples/1/modifiers/1/data/hi_data/2", float("inf"), "shape 'jes', bin 2: inf is not"),
        ("/channels/0/samples/1/modifiers/2/name", "mu", "modifier 'mu' is of another kind"),
        ("/channels/0/samples/2/modifiers/0/name", "fakes_CR", "shapesys 'fakes_CR' is already used"),
        ("/measurements/0/config/parameters/0", {"name": "lumi"}, "must give the luminosity's inits"),
        ("/measurements/0/config/parameters/1", {"name": "jes", "fixd": True}, "did you mean 'fixed'"),
        ("/measurements/0/config/parameters/1", {"name": "jes", "sigmas": [2]}, "has no 'sigmas'"),
        ("/measurements/0/config/parameters/1", {"name": "jes", "inits": [9]}, "outside the bounds"),
        ("/version", "2.0.0", "version '2.0.0'"),
        ("/channels/7/name", "x", r"operation 0 \(replace /channels/7/name\) does not apply"),
    ],
)
def test_faults_are_named_with_their_place(path, value, message):
    with pytest.raises(InputError, match=message):
        load(workspace(), patches=[[{"op": "replace", "path": path, "value": value}]])


def test_any_value_of_the_wrong_kind_is_bad_input():
    def paths(node, path=""):
        children = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()
        for key, child in children:
            yield from [f"{path}/{key}", *paths(child, f"{path}/{key}")]

    refused = 0
    for path in paths(workspace()):
        for value in (None, {}, [[]], "x"):
            try:
                load(workspace(), patches=[[{"op": "replace", "path": path, "value": value}]])
            except InputError:
                refused += 1
    assert refused > 800


def patchset_for(background):
    def point(mass):
        patch = [{"op": "replace", "path": "/channels/0/samples/0/data/0", "value": mass / 100}]
        return {"metadata": {"name": f"m{mass}", "values": [mass, 50]}, "patch": patch}

    digest = hashlib.sha256(json.dumps(background, sort_keys=True).encode()).hexdigest()
    metadata = {"labels": ["m1", "m2"], "digests": {"sha256": digest}}
    return {"metadata": metadata, "patches": [point(200), point(700)], "version": "1.0.0"}


def test_points_are_chosen_by_name_or_values_and_leave_the_background_alone():
    background = workspace()
    untouched, patchset = copy.deepcopy(background), patchset_for(background)
    points = SignalPoints(background, patchset)
    assert [(p.name, p.values, p.model.channels[1].samples[0].yields[0]) for p in points] == [
        ("m200", (200, 50), 2),
        ("m700", (700, 50), 7),
    ]
    for point in ("m700", "700,50", "(700.0, 50)", (700, 50)):
        assert load(background, patchset=patchset, point=point).digest == points["m700"].model.digest
    assert background == untouched


def test_patchset_faults():
    patchset = patchset_for(workspace())
    with pytest.raises(InputError, match="did you mean 'm700'"):
        load(workspace(), patchset=patchset, point="m70")
    with pytest.raises(InputError, match="choose a signal with --point; there are: m200, m700"):
        load(workspace(), patchset=patchset)
    with pytest.raises(InputError, match="made for another workspace"):
        load(workspace() | {"observations": []}, patchset=patchset, point="m700")
    with pytest.raises(InputError, match="is a patchset, not a patch"):
        load(workspace(), patches=[patchset])
    with pytest.raises(InputError, match="--mass is for a datacard"):
        load(workspace(), mass=125)


def test_a_published_point_is_patched_as_pyhf_does(data):
    folder = data / "histfactory" / "patchsets" / "stau"
    points = SignalPoints(folder / "BkgOnly.json", folder / "patchset.json.gz")
    background, patchset = (text.read_json(folder / name) for name in ("BkgOnly.json", "patchset.json.gz"))
    points[points.names[0]]
    patched = pyhf.patchset.Patch(patchset["patches"][5]).apply(background)
    assert_as_pyhf(points[points.names[5]].model, patched)


def test_files_as_people_save_them(tmp_path):
    saved = ("\ufeff" + json.dumps(workspace(), indent="\t").replace("\n", "\r\n")).encode()
    for name, content in {"a.JSON": saved, "b.json.gz": gzip.compress(saved), "no-ending": saved}.items():
        (tmp_path / name).write_bytes(content)
        assert load(tmp_path / name).digest == load(workspace()).digest


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"channels": [\n1,,]}', "line 2, column 3: not valid JSON"),
        (b"", "is empty"),
        (b'{\n"\xe9": 1}', "line 2: not UTF-8"),
        (b"[" * 9000, "nested more than 100 deep"),
        (gzip.compress(b"{}")[:-4], "gzip data are damaged"),
        (gzip.compress(b" " * 20_000), "more than the limit"),
        (b'[{"op": "add"}]', "is a JSON patch"),
    ],
    ids=range(7),
)
def test_unreadable_files(tmp_path, run, monkeypatch, content, message):
    monkeypatch.setattr(text, "MAX_BYTES", 10_000)
    (tmp_path / "w.json").write_bytes(content)
    result = run("check", tmp_path / "w.json")
    assert result.status == 2
    assert "w.json" in result.err and message in result.err


def exported(model, tmp_path):
    fivesigma.convert(model, tmp_path / "out.json", force=True)
    return pyhf.Workspace(json.loads((tmp_path / "out.json").read_text()))


def test_export_keeps_the_likelihood_in_pyhf(tmp_path):
    original, copied = pyhf.Workspace(workspace()), exported(load(workspace()), tmp_path)
    a, b = original.model(), copied.model()
    new_names = {f"stat[{3 + i}]": f"stat_SR[{i}]" for i in range(3)}
    differences = []
    for point in np.random.default_rng(2).uniform(0.6, 1.4, (4, a.config.npars)):
        values = {new_names.get(name, name): value for name, value in zip(a.config.par_names, point, strict=True)}
        values["idle"] = point[a.config.par_slice("idle")] = 0
        theirs = b.logpdf([values[name] for name in b.config.par_names], copied.data(b))
        differences.append(a.logpdf(point, original.data(a)) - theirs)
    assert np.ptp(differences) < 1e-10
    assert sum(a.config.suggested_fixed()) == sum(b.config.suggested_fixed())


def test_a_model_file_exports_to_pyhfs_check_value(tmp_path):
    signal, background = fivesigma.sample([12, 11], signal=True), fivesigma.sample([50, 52], errors=[3, 7])
    copied = exported(fivesigma.build(sr=fivesigma.channel([51, 48], s=signal, b=background)), tmp_path)
    model = copied.model()
    assert float(pyhf.infer.hypotest(1.0, copied.data(model), model)) == pytest.approx(0.052515, rel=1e-4)


def test_export_names_all_that_it_cannot_express(tmp_path, run):
    result = run("convert", "example:wh", "-o", tmp_path / "wh.json")
    assert result.status == 2
    assert all(word in result.err for word in ("horizontal morphing (jes", "quadratic", "qcd_norm: log-normal"))
    assert not list(tmp_path.iterdir())

import json
import math
import subprocess
import sys
from pathlib import Path

import hist
import jsonschema
import numpy as np
import pytest
import uproot

from fivesigma import InputError, build, channel, convert, load, sample
from fivesigma.examples import example_path
from fivesigma.io.yaml_text import parse_yaml
from fivesigma.model import BinErrors, BinFactors, Gaussian, LogNormal, Poisson, Rate, Scale, Uniform

EXAMPLES = ["wh", "shape-fakes-signal", "two-event-qcd", "overlap"]
FILE = """\
format: 1
nuisances:
  qcd_norm: {prior: flat}
channels:
  single_tag:
    edges: [40, 80, 120, 160, 200]
    observed: [31, 48, 22, 6]
    samples:
      WH:
        signal: true
        yields: [0.1, 1.6, 0.9, 0.1]
        rate: {lumi: 0.06}
      top:
        yields: [9.0, 17.0, 11.0, 4.0]
        errors: [0.4, 0.6, 0.5, 0.3]
        rate:
          lumi: 0.06
          top_xs: {up: 0.42, down: -0.36, interpolation: quadratic}
        shape:
          jes: {up: [7.5, 16.5, 12.3, 4.7], down: [10.6, 17.3, 9.7, 3.4], morph: horizontal}
      QCD:
        mc_counts: [8, 11, 2, 0]
        weight: 2.5
        scale: qcd_norm
"""


@pytest.fixture
def read(tmp_path):
    def read(text, name="model.yaml"):
        (tmp_path / name).write_bytes(text.encode())
        return load(tmp_path / name)

    return read


def one_bin(nuisances=None, formulas=None, **samples):
    return build(c=channel([5], **samples), nuisances=nuisances, formulas=formulas)


def test_the_file_means_what_it_says(read):
    model = read(FILE)
    signal, top, qcd = model.channels[0].samples
    assert signal.effects == (Scale("mu"), Rate("lumi", 1.06, 1 / 1.06))
    assert top.effects[1] == Rate("top_xs", 1.42, 0.64, "quadratic")
    assert model.parameter["lumi"].constraint == Gaussian(0, 1)
    assert (model.parameter["qcd_norm"].value, model.parameter["qcd_norm"].bounds) == (1, (0, math.inf))
    assert model.parameter["stat.single_tag.top[2]"].constraint == Poisson(484, 484)
    assert qcd.yields.tolist() == [20, 27.5, 5, 0]
    assert model.parameter["stat.single_tag.QCD[1]"].constraint == Poisson(11, 11, 0.25)
    empty = model.parameter["stat.single_tag.QCD[3]"]
    assert (empty.value, empty.bounds, empty.constraint) == (0, (0, math.inf), Poisson(0, 1, 0.25))
    assert qcd.effects[2].parameters == (None, None, None, empty.name)
    assert qcd.effects[2].errors.tolist() == [0, 0, 0, 2.5]


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("  ", "\t").replace(": ", ":\t"),
        lambda text: text.replace("    ", "\t"),
        lambda text: "# A title\n---\n\n" + text.replace("\n", "  \n\n") + "...\n",
        lambda text: text.replace("yields", "Yields").replace("true", "YES").replace("horizontal", "Horizontal"),
        lambda text: text.replace("channels", "CHANNELS").replace("{prior: flat}", "Flat").replace("format: 1", ""),
        lambda text: text.replace("200", "2e2").replace("0.06", "6E-2").replace("0.42", "+.42").replace("31", "031"),
        lambda text: text.replace("rate: {lumi: 0.06}", "rate: &r {lumi: 0.06}").replace("  lumi: 0.06", "  <<: *r"),
        lambda text: json.dumps(parse_yaml(text, ""), indent="\t"),
    ],
)
def test_files_as_people_type_them(read, change):
    assert read(change(FILE), "model.txt").digest == read(FILE).digest


def test_names_stay_names(read):
    names = ["on", "off", "2018", "1e3", "null", "énergie"]
    model = read("channels:\n" + "".join(f"  {name}: {{observed: 1, samples: {{{name}: 2}}}}\n" for name in names))
    assert [c.name for c in model.channels] == [c.samples[0].name for c in model.channels] == names


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format: 1", "format: 2", "line 1: format: format 2 is unknown"),
        ("prior: flat", "prior: flta", "line 3: nuisance 'qcd_norm', prior: 'flta' is not one of gaussian"),
        ("prior: flat", "prior: flat, sigma: 1", "line 3: .* a flat prior has no sigma"),
        ("prior: flat", "prior: uniform", "line 3: parameter 'qcd_norm': a uniform prior needs two"),
        ("prior: flat", "prior: flat, value: 3, bounds: [0, 2]", "line 3: .* outside the bounds"),
        ("prior: flat", "value: 0.5, sigma: 0.1", "line 3: .* state the centre"),
        ("prior: flat", "prior: flat, bounds: [0]", r"line 3: .* expected \[low, high\]"),
        ("40, 80", "80, 40", "line 6: channel 'single_tag', edges: an axis needs"),
        ("40, 80", "80", "line 6: .* they make 3 bins, but there are 4"),
        ("48", "-48", "line 7: channel 'single_tag', observed, bin 1: -48 is a negative count"),
        ("48", ".nan", "line 7: .* bin 1: nan is not a finite number"),
        ("48", "4 8", "line 7: .* bin 1: expected a number, but found '4 8'"),
        ("    observed: [31, 48, 22, 6]\n", "", "line 5: channel 'single_tag': 'observed' is missing"),
        ("signal: true", "singal: true", "line 10: .* sample 'WH', singal: unknown key; did you mean 'signal'"),
        ("0.1, 1.6, 0.9", "0,1, 1,6, 0,9", "line 11: .* sample 'WH', yields: has 7 bins, but the channel has 4"),
        ("{lumi: 0.06}", "{lumi: -1.5}", "line 12: .* rate 'lumi', size: must be greater than -1"),
        ("{lumi: 0.06}", "{lumi: [0.06, -0.05]}", "line 12: .* rate 'lumi': a list is ambiguous here"),
        ("{lumi: 0.06}", "{lumi: 0.06", "line 13: not valid YAML"),
        ("      top:", "      WH:", "line 13: 'WH' appears twice"),
        ("0.4, 0.6", "0.4, -0.6", "line 15: .* errors: bin 1: -0.6 is not a finite error"),
        ("[0.4, 0.6, 0.5, 0.3]", "true", "line 15: .* not a histogram that knows its variances"),
        ("-0.36", "-36", "line 18: .* rate 'top_xs': it multiplies the yield by 1.42 .* and -35"),
        ("7.5", "-7.5", "line 20: .* shape 'jes', bin 0: -7.5 in up is negative"),
        ("[8, 11", "[8, 1.5", "line 22: .* bin 1: 1.5 is not a count of events"),
        ("scale: qcd_norm", "scale: qcd_nrom", "line 24: .* not declared .* did you mean 'qcd_norm'"),
        ("scale: qcd_norm", "scale:", "line 24: .* scale: has no value"),
        ("scale: qcd_norm", "scale: 2 * (mu", r"line 24: .* expected '\)'"),
        ("channels:", "formulas: {a: b, b: a + 1}\nchannels:", "line 4: formula '.': it needs itself"),
        ("[31, 48, 22, 6]", "absent.root:data", "line 7: .*absent.root"),
    ],
)
def test_messages_give_the_line(read, old, new, message):
    with pytest.raises(InputError, match=f"model.yaml, {message}"):
        read(FILE.replace(old, new, 1))


def test_json_has_lines_and_no_repeated_keys(read):
    with pytest.raises(InputError, match=r"line 3: .* negative count"):
        read('{"channels":\n {"c": {"samples": {"b": [1]},\n "observed": [-1]}}}', "model.json")
    with pytest.raises(InputError, match="'b' appears twice"):
        read('{"channels": {"c": {"samples": {"b": [1], "b": [2]}, "observed": [1]}}}', "model.json")


def test_any_value_of_the_wrong_kind_is_bad_input():
    def paths(node, path=""):
        for key, child in node.items() if isinstance(node, dict) else ():
            yield from [f"{path}/{key}", *paths(child, f"{path}/{key}")]

    document, refused = parse_yaml(FILE, ""), 0
    for path in paths(document):
        for value in (None, {}, [], [[]], "x", -1, {"x": 1}, [{}], 1e308, math.inf):
            try:
                load(document, patches=[[{"op": "replace", "path": path, "value": value}]])
            except InputError:
                refused += 1
    assert refused > 250


def test_runaway_yaml_is_refused(read):
    doubling = "a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60))
    for text, message in ((doubling, "aliases repeat"), ("a: " + "[" * 100_000, "nest"), ("a: &a [*a]", "defined")):
        with pytest.raises(InputError, match=message):
            read(text)


@pytest.mark.parametrize(
    ("entry", "constraint", "value", "bounds"),
    [
        ({"sigma": 0.1}, Gaussian(1, 0.1), 1, (0, math.inf)),
        ({"mean": 0.6, "sigma": 0.1, "bounds": [None, 1]}, Gaussian(0.6, 0.1), 0.6, (-math.inf, 1)),
        ({"prior": "lognormal", "median": 2, "sigma": 0.3}, LogNormal(2, 0.3), 2, (0, math.inf)),
        ({"prior": "gamma", "count": 4}, Poisson(4, 4), 1, (0, math.inf)),
        ({"prior": "gamma", "count": 0}, Poisson(0, 1), 0, (0, math.inf)),
        ({"prior": "gamma", "centre": 2, "sigma": 0.5}, Poisson(16, 8), 2, (0, math.inf)),
        ({"prior": "uniform", "bounds": [2, 4]}, Uniform(), 3, (2, 4)),
    ],
)
def test_priors_of_a_factor(entry, constraint, value, bounds):
    parameter = one_bin({"k": entry}, b=sample(3, scale="k")).parameter["k"]
    assert (parameter.constraint, parameter.value, parameter.bounds) == (constraint, value, bounds)


def test_a_flat_rate_starts_at_zero():
    parameter = one_bin({"x": "flat"}, b=sample(3, rate={"x": 0.1})).parameter["x"]
    assert (parameter.value, parameter.bounds) == (0, (-math.inf, math.inf))


def test_a_gamma_rate_takes_its_width_from_its_uses():
    model = one_bin({"acc": "gamma"}, a=sample(3, rate={"acc": 0.25}), b=sample(3, rate={"acc": 0.125}))
    assert model.parameter["acc"].constraint == Poisson(16, 16)
    values = model.evaluate({"acc": 1.25})
    assert [values[s.effects[0].parameter] for s in model.channels[0].samples] == [1.25, 1.125]


def test_anticorrelated_acceptances_cannot_both_be_gamma():
    gamma = {"prior": "gamma", "centre": 0.6, "sigma": 0.1}
    with pytest.raises(InputError, match=r"sample 'b'.* cannot both have a gamma prior.* 1 - fraction"):
        one_bin({"acc": "gamma"}, a=sample(3, rate={"acc": 0.1}), b=sample(3, rate={"acc": -0.1}))
    with pytest.raises(InputError, match="cannot both have a gamma prior"):
        one_bin({"e1": gamma, "e2": gamma}, {"e2": "1 - e1"}, a=sample(3, scale="e1"), b=sample(3, scale="e2"))
    split = {"f": {"centre": 0.6, "sigma": 0.1, "bounds": [0, 1]}}
    assert one_bin(split, a=sample(3, scale="f"), b=sample(3, scale="1 - f")).nominal["1 - f"] == pytest.approx(0.4)


def test_errors_on_nothing_are_handled_bin_by_bin():
    model = build(c=channel([1, 1, 1, 1], b=sample([0, 1, -1, 2], errors=[0.1, 0.5, 0.2, 0]), exact=[3, 3, 3, 3]))
    factors, offsets = model.channels[0].samples[0].effects
    assert factors == BinFactors((None, "stat.c.b[1]", None, None))
    assert (offsets.parameters, offsets.errors.tolist()) == (
        ("stat.c.b[0]", None, "stat.c.b[2]", None),
        [0.1, 0, 0.2, 0],
    )
    assert [p.constraint for p in model.parameters] == [Gaussian(), Poisson(4, 4), Gaussian()]


def test_a_yield_far_below_its_error_gets_a_gaussian_shift():
    model = build(c=channel([1], b=sample([0.01], errors=[1]), exact=[3]))
    assert [p.constraint for p in model.parameters] == [Gaussian()]


def test_the_light_form_has_one_parameter_a_bin():
    samples = {"a": sample([6, 0], errors=[3, 0.5]), "b": sample(mc_counts=[4, 0], weight=2), "exact": [5, 5]}
    model = build(c=channel([9, 1], samples, mc_statistics="light"))
    assert [p.constraint for p in model.parameters] == [Gaussian(1, 5 / 14), Gaussian()]
    kinds = [[type(effect) for effect in s.effects] for s in model.channels[0].samples]
    assert kinds == [[BinFactors, BinErrors], [BinFactors, BinErrors], []]


def test_one_declaration_serves_all_bins():
    model = build(c=channel([1, 2], b=sample([1, 1], bin_factors="free")), nuisances={"free": "flat"})
    assert [(p.name, p.constraint) for p in model.parameters] == [("free[0]", None), ("free[1]", None)]


def weighted(edges=(0, 1, 3)):
    return hist.Hist.new.Var(edges).Weight().fill([0.5, 0.5, 2], weight=[3, 4, 2])


def test_histograms_from_python_and_from_root_files(read, tmp_path):
    data = hist.Hist.new.Var([0, 1, 3]).Double().fill([0.5, 2, 2])
    with uproot.recreate(tmp_path / "hists.root") as file:
        file["sr/data"], file["sr/top"] = data, weighted()
    typed = build(c=channel([1, 2], edges=[0, 1, 3], top=sample([14, 4], errors=[10, 4])))
    assert build(c=channel(data, top=sample(weighted(), errors=True, weight=2))).digest == typed.digest
    top = "{yields: 'hists.root:sr/top', errors: true, weight: 2}"
    text = f"channels:\n c:\n  observed: hists.root:sr/data\n  samples:\n   top: {top}"
    assert read(text).digest == typed.digest


def test_histograms_that_cannot_serve():
    profile = hist.Hist.new.Reg(2, 0, 3).Mean().fill([0.5, 2], sample=[1, 2])
    unknown_errors = hist.Hist.new.Var([0, 1, 3]).Double().fill([0.5, 2], weight=[1, 2])
    for top, message in (
        (sample(profile), "profile"),
        (sample(unknown_errors, errors=True), "knows its variances"),
        (sample(weighted([0, 2, 3])), "edges differ"),
    ):
        with pytest.raises(InputError, match=f"sample 'top'.*{message}"):
            build(c=channel([1, 2], edges=[0, 1, 3], top=top))
    assert build(c=channel([1, 2], top=unknown_errors)).channels[0].edges[0].tolist() == [0, 1, 3]


def test_two_dimensions():
    rows = np.arange(6.0).reshape(2, 3)
    built = build(c=channel(rows, b=rows.tolist())).channels[0]
    assert (built.shape, built.samples[0].yields.tolist()) == ((2, 3), [0, 1, 2, 3, 4, 5])
    with pytest.raises(InputError, match=r"has the shape \(3, 2\), but the channel's is \(2, 3\)"):
        build(c=channel(rows, b=rows.T))


def test_the_published_schema_is_current_and_fits_real_files(run, tmp_path):
    published = json.loads((Path(__file__).parents[2] / "docs" / "model-file.schema.json").read_text())
    assert run("schema").json() == published, "run: fivesigma schema > docs/model-file.schema.json"
    for name in EXAMPLES:
        convert(load(f"example:{name}"), tmp_path / f"{name}.json", format="model")
        jsonschema.validate(json.loads((tmp_path / f"{name}.json").read_text()), published)
        jsonschema.validate(parse_yaml(example_path(name).read_text(), name), published)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(parse_yaml(FILE.replace("signal", "singal"), ""), published)


def test_loading_imports_nothing_heavy():
    code = (
        "import sys, fivesigma; fivesigma.load('example:wh'); print(*{'numba', 'scipy', 'uproot'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []

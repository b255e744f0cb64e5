"""Valid files of every format, and random changes to their words, lines and structure.

A longer search than the tests make: ``python tests/fuzzing.py SECONDS [FORMAT...]``.
"""

import contextlib
import gzip
import json
import random
import re
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

import yaml
from model_helpers import workspace
from root_helpers import histogram, write_root

import fivesigma
from fivesigma import InputError
from fivesigma.engine import Likelihood
from fivesigma.io.spectrum import read_spectrum

MODEL = """\
format: 1
poi: mu
nuisances:
  k: {prior: log-normal, median: 1.1, sigma: 0.25, groups: [g]}
  n: {prior: gamma, count: 4, scale: 2, prior_events: 0.5}
  acc: {prior: gamma}
  free: {prior: flat, bounds: [0, 5], value: 2}
  u: {prior: uniform, bounds: [-1, 1], treatment: prior}
  w: {centre: 0, sigma: 1, sigma_below: 2, fixed: false}
formulas:
  f: 1 + 0.1 * k ^ 2 / sqrt(n) - max(u, 0)
  h: f * exp(u)
channels:
  a:
    edges: [0, 1, 3]
    observed: [7, 9]
    samples:
      s: {signal: true, yields: [1, 2], rate: &r {lumi: 0.06, acc: 0.1}}
      b:
        yields: [5, 6]
        errors: [1, 0.5]
        scale: [h, k * 2]
        rate: {<<: *r, acc: 0.05, u: {up: 0.1, down: -0.2, interpolation: quadratic}}
        shape:
          jes: {morph: horizontal, up: [4, 7], down: [6, 5], up_at: 2}
          pdf: {up: [6, 6], smoothing: 0.5, down_at: -2}
      q: {mc_counts: [3, 0], weight: 0.6, bin_factors: free, floor: true, normalise: true}
  b:
    observed: [[1, 2], [3, 4]]
    mc_statistics: light
    samples:
      b: {yields: [[1, 2], [3, 0]], errors: [1, 1, 1, 1], shape: {jes: {morph: logarithmic, up: [2, 2, 2, 0]}}}
      c: {yields: [1, 1, 1, 1], bin_errors: {parameters: [w, null, null, null], errors: [1, 0, 0, 0]}}
  c: {observed: "h.root:data_obs", samples: {b: {yields: "h.root:bkg", errors: true}}}
"""
CARD = """\
imax 2
jmax 1
kmax *
shapes * sr h.root $PROCESS $PROCESS_$SYSTEMATIC
shapes sig sr h.root sig$MASS
shapes * cr FAKE
bin sr cr
observation -1 50
bin sr sr cr
process sig bkg bkg
process 0 1 1
rate -1 -1 40
a lnN 1.2 0.9/1.3 -
b lnU - 2 -
g gmN 20 - - 2
m gmM 0.1 - -
t trG - - 0.3
v unif 0 2 0.5 - -
jes shape - 1 -
pdf shape? 1.1 - -
k rateParam * bkg 1 [0,5]
e extArg 2 [const]
f rateParam cr bkg (@0*@1+MH/100) k,e
k param 1 -0.1/+0.2 [0,3]
k flatParam
all group = a b
* autoMCStats 5 1 1
nuisance edit add bkg * c lnN 0.9/1.2 addq
nuisance edit merge b.* (sr|cr) a c ifexists
nuisance edit split sig sr a a1 a2 1.1 1.05
nuisance edit rename k j
nuisance edit changepdf t lnN
nuisance edit flip * * a p2n
nuisance edit freeze m
"""
TOP = """\
<!DOCTYPE Combination [<!ENTITY c 'channel.xml'>]>
<Combination OutputFilePrefix="out">
<Function Name="f" Expression="1+0.1*k*TMath::Exp(-m)" Dependents="k[1,0,3],m[2]"/>
<Input>&c;</Input>
<Measurement Name="main" Lumi="2" LumiRelErr="0.05">
<POI>mu</POI>
<ParamSetting Val="0.5" Const="True">alpha_jes</ParamSetting>
<ConstraintTerm Type="Gamma" RelativeUncertainty="0.5">x</ConstraintTerm>
<ConstraintTerm Type="LogNormal" RelativeUncertainty="0.2">y</ConstraintTerm>
</Measurement>
</Combination>
"""
CHANNEL = """\
<Channel Name="sr" InputFile="h.root">
<Data HistoName="data_obs"/>
<StatErrorConfig RelErrorThreshold="0.01" ConstraintType="Gaussian"/>
<Sample Name="sig" HistoName="sig125">
<NormFactor Name="mu" Val="1" Low="0" High="5"/>
<OverallSys Name="x" Low="0.8" High="1.3"/>
</Sample>
<Sample Name="bkg" HistoName="bkg">
<StatError Activate="True"/>
<HistoSys Name="jes" HistoNameHigh="bkg_jesUp" HistoNameLow="bkg_jesDown"/>
<OverallSys Name="y" Low="0.9" High="1.2"/>
<NormFactor Name="f"/>
<ShapeSys Name="closure" HistoName="sig125" ConstraintType="Poisson"/>
<ShapeFactor Name="free"/>
</Sample>
</Channel>
"""
HS3 = """\
distributions:
- name: model_sr
  type: histfactory_dist
  axes: [{name: x, min: 0, max: 2, nbins: 2}, {name: y, edges: [0, 1]}]
  staterror: {relThreshold: 0.01, constraint: Gauss}
  samples:
  - {name: s, data: {contents: [2, 6]}, modifiers: [{name: mu, type: normfactor}, {name: f, type: custom}]}
  - name: b
    data: {contents: [50, 20], errors: [5, 4]}
    modifiers:
    - {name: n, type: normsys, data: {hi: 1.3, lo: 0.9}, interpolation: {type: mult, in: poly6, out: exp}}
    - {name: j, type: histosys, constraint: g, data: {hi: {contents: [54, 19]}, lo: {contents: [48, 23]}}}
    - {name: t, type: shapesys, constraint: Lognormal, data: {vals: [0.1, 0.2]}}
    - {name: s, type: shapefactor, parameters: [p, q], constraints: [c, null]}
    - {type: staterror}
- {name: g, type: gaussian_dist, x: alpha_j, mean: 0, sigma: 1}
- {name: c, type: poisson_dist, x: 25, mean: m}
functions:
- {name: m, type: product, factors: [p, tau]}
- {name: f, type: generic_function, expression: 1 + k^2}
data: [{name: d, type: unbinned, entries: [[0.5, 0.5], [1.5, 0.5]], weights: [55, 30]}]
likelihoods: [{name: l, distributions: [model_sr], data: [d]}]
analyses: [{name: a, likelihood: l, parameters_of_interest: [mu], domains: [default_domain]}]
parameter_points: [{name: default_values, parameters: [{name: tau, value: 25, const: true}, {name: k, value: 1}]}]
domains: [{name: default_domain, axes: [{name: k, min: 0, max: 3}]}]
"""
PATCHSET = """\
metadata: {labels: [m], digests: {}}
patches:
- metadata: {name: p, values: [100]}
  patch:
  - {op: test, path: /version, value: 1.0.0}
  - {op: copy, from: /channels/0/samples/0, path: /channels/0/samples/-}
  - {op: replace, path: /channels/0/samples/4/name, value: more}
  - {op: move, from: /channels/1/samples/0, path: /channels/1/samples/2}
  - {op: add, path: /channels/0/samples/1/modifiers/0, value: {name: k, type: normfactor, data: null}}
  - {op: remove, path: /measurements/1}
"""
HEPDATA = """\
independent_variables:
- {header: {name: m}, values: [{low: 0, high: 1}, {low: 1, high: 2.5}]}
dependent_variables:
- {header: {name: Data}, qualifiers: [{name: a, value: b}], values: [{value: 7}, {value: 3}]}
- {header: {name: Fit}, values: [{value: 6.5}, {value: 3.5}]}
"""
TABLE = 'Title\n# low,high\nlow,high,count,top\n0,0.5,1200,9.5\n0.5,1,7,"8" # peak\n1,2.25,0,1e-1\n'
FORMULA = "1 + 0.1 * k^2 / sqrt(abs(`k`)) - max(mu, 0, -k) * TMath::Exp(-k) ** 2 + log10(2 + pi())"

NUMBERS = [0, -1, 1, 2, 0.5, -0.0, 1e-320, 1e-200, 1e-45, 1e45, 1e200, 1e308, -1e308, 2**63, 10**400]
VALUES = [*NUMBERS, float("nan"), float("inf"), None, True, "", "0", "mu", "\0", "\ud800", [], [[]], [None], {}]
WORDS = [
    *map(str, NUMBERS),
    *"*/-[](){}<>&,:;#'\"\\\t\n\0²٣",
    "",
    "nan",
    "inf",
    ".inf",
    "null",
    "$MASS",
    "**",
    "9" * 5000,
]
TOKEN = re.compile(r"(\d+\.?\d*|\w+|\s+|.)")


def changed_words(text, rng):
    tokens = TOKEN.findall(text)
    index = rng.choice([i for i, token in enumerate(tokens) if not token.isspace()] or [0])
    old, draw = "".join(tokens[index : index + 1]), rng.random()
    if old[:1].isdigit() and draw < 0.7:
        new = str(rng.choice(NUMBERS))
    else:
        new = rng.choice(WORDS if draw < 0.5 else [token for token in tokens if token.isalnum()] or WORDS)
    tokens[index : index + rng.choice([0, 1, 1, 1, 1, 4])] = [new]
    return "".join(tokens)


def changed_lines(text, rng):
    lines = text.split("\n")
    line = rng.choice(lines)
    if rng.random() < 0.6:
        lines.remove(line)
    if rng.random() < 0.6:
        lines.insert(rng.randint(0, len(lines)), rng.choice([line, line, "  " + line, line[: len(line) // 2]]))
    return "\n".join(lines)


def places(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
        yield node, key
        yield from places(child)


def changed_structure(text, rng):
    whole = [json.loads(text)]
    spots = list(places(whole))
    (node, key), (other, other_key), draw = rng.choice(spots), rng.choice(spots), rng.random()
    if draw < 0.15 and node is not whole:
        del node[key]
    elif draw < 0.25 and isinstance(node, list):
        node.append(node[key])
    elif draw < 0.5:
        node[key] = json.loads(json.dumps(rng.choice([other[other_key], [node[key]]])))
    else:
        node[key] = rng.choice(NUMBERS if type(node[key]) in (int, float) and draw < 0.9 else VALUES)
    return json.dumps(whole[0], indent=0)


def changed(text, rng):
    is_json = text.startswith("{\n") and rng.random() < 0.85
    for _ in range(rng.choice([1, 1, 2, 3])):
        text = (changed_structure if is_json else rng.choice([changed_words] * 3 + [changed_lines]))(text, rng)
    return text


def use(model, folder):
    """All that must work on any model that loads."""
    str(fivesigma.check(model)).encode()
    Likelihood(model)
    assert model.digest
    for name in "out.yaml", "out.json":
        with contextlib.suppress(InputError):
            fivesigma.convert(model, folder / name, force=True)


def formats(folder):
    """Each format's valid text, and a function that reads such a text."""
    contents = {"data_obs": [30, 12], "sig125": [1, 4], "bkg": [25, 2], "bkg_jesUp": [24, 4], "bkg_jesDown": [26, 1]}
    write_root(folder / "h.root", {name: histogram(values) for name, values in contents.items()})

    def saved(name, text):
        (folder / name).write_bytes(text.encode(errors="replace"))
        return folder / name

    def as_json(text):
        return json.dumps(yaml.safe_load(text), indent=0)

    def model(name):
        return lambda text: use(fivesigma.load(saved(name, text)), folder)

    def xml(top, channel):
        saved("channel.xml", channel)
        model("top.xml")(top)

    def formula(text):
        samples = {"s": {"signal": True, "yields": 1}, "b": {"yields": 3, "scale": "f"}}
        made = fivesigma.build(c=fivesigma.channel(4, samples), nuisances={"k": "flat"}, formulas={"f": text})
        use(made, folder)

    def patched(text):
        use(fivesigma.load(workspace(), patchset=saved("patchset.json", text), point="100"), folder)

    def checkpoint(text):
        (folder / "changed.ck").write_bytes(gzip.compress(text.encode(errors="replace"), 1))
        fivesigma.merge(folder / "changed.ck", threads=1)

    small = fivesigma.load("example:overlap")
    fivesigma.significance(small, toys=500, ensemble="plug-in", shard="1/2", save=folder / "run.ck", threads=1)
    return {
        "yaml": (MODEL, model("m.yaml")),
        "json": (as_json(MODEL), model("m.json")),
        "formula": (FORMULA, formula),
        "datacard": (CARD, model("card.txt")),
        "histfactory": (json.dumps(workspace(), indent=0), model("m.json")),
        "patchset": (as_json(PATCHSET), patched),
        "xml": (TOP, lambda text: xml(text, CHANNEL)),
        "xml-channel": (CHANNEL, lambda text: xml(TOP, text)),
        "hs3": (as_json(HS3), model("m.json")),
        "table": (TABLE, lambda text: read_spectrum(saved("s.csv", text))),
        "hepdata": (as_json(HEPDATA), lambda text: read_spectrum(saved("s.json", text))),
        "checkpoint": (gzip.decompress((folder / "run.ck").read_bytes()).decode(), checkpoint),
    }


def is_read(valid, read, seed):
    """Whether the changed text is read, rather than refused. Anything else is an exception."""
    try:
        read(changed(valid, random.Random(seed)))
    except InputError:
        return False
    return True


def search(seconds, *names):
    warnings.simplefilter("error", RuntimeWarning)
    with tempfile.TemporaryDirectory() as folder:
        known = formats(Path(folder))
        for name in names or known:
            (valid, read), faults, outcomes = known[name], set(), []
            read(valid)
            end = time.monotonic() + float(seconds)
            while time.monotonic() < end:
                seed = random.randrange(10**9)
                try:
                    outcomes.append(is_read(valid, read, seed))
                except Exception as error:
                    last = [frame for frame in traceback.extract_tb(error.__traceback__) if "fivesigma" in frame[0]][
                        -1:
                    ]
                    if (where := " ".join(f"{frame.filename}:{frame.lineno}" for frame in last)) not in faults:
                        faults.add(where)
                        print(f"{name}, seed {seed}: {where}: {error!r:.150}", flush=True)
            print(f"{name}: {sum(outcomes)} of {len(outcomes)} read, {len(faults)} kinds of fault", flush=True)


if __name__ == "__main__":
    search(*sys.argv[1:])

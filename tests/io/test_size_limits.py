"""Input past a limit is refused, and awkward input below it is read, in a process with little time and memory."""

import gzip
import json
import os
import subprocess
import sys

import fuzzing
import pytest
import yaml
from model_helpers import workspace

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a limit on address space")

PROGRAM = """
import json, resource, sys, time
import fivesigma, fivesigma.inference.merge
from fivesigma.io.spectrum import read_spectrum

used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**30,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
for name in sys.argv[1:]:
    start = time.process_time()
    try:
        if name.endswith(".patch"):
            fivesigma.load("workspace.json", patches=name)
        else:
            {"ck": fivesigma.merge, "csv": read_spectrum}.get(name.rpartition(".")[2], fivesigma.load)(name)
        outcome = "it is read"
    except fivesigma.InputError as error:
        outcome = str(error)
    print(json.dumps([name, [outcome, time.process_time() - start]]), flush=True)
"""
CARD = "bin a\nobservation 1\nbin a a\nprocess s b\nprocess 0 1\nrate 1 1\n"
MODEL = "nuisances: {f0: flat}\nchannels: {c: {observed: 1, samples: {b: {yields: 1, scale: f1}}}}\n"
LONG = "a" * 100


def formulas(count, form):
    return MODEL + "formulas:\n" + "".join(f"  f{k + 1}: {form.format(f'f{k}')}\n" for k in range(count))


def entities(declarations, body=""):
    return f"<!DOCTYPE Combination [{declarations}]><Combination>{body}</Combination>"


def copies(path, count):
    return json.dumps([{"op": "copy", "from": "/channels", "path": path}] * count)


def many_axes():
    document = yaml.safe_load(fuzzing.HS3)
    document["distributions"][0]["axes"] += [{"name": f"z{k}", "edges": [0, 1]} for k in range(25)]
    document["data"][0]["entries"] = [[0.5] * 27] * 2
    return json.dumps(document)


def cases():
    spaces = gzip.compress(b" " * 2**22) * 2000
    aliases = "a0: &a0 [1, 1]\n" + "".join(f"a{k + 1}: &a{k + 1} [*a{k}, *a{k}]\n" for k in range(60))
    laughs = "<!ENTITY a0 'x'>" + "".join(f"<!ENTITY a{k + 1} '&a{k};&a{k};'>" for k in range(60))
    edit = CARD + f"{LONG} lnN 1.1 -\nnuisance edit freeze "
    return {
        "spaces.json": (spaces, "limit of 512 MiB"),
        "spaces.ck": (spaces, "limit of 512 MiB"),
        "lists.json": (gzip.compress(b"[]," * 2**20) * 20, "lines, commas and brackets"),
        "deep.json": ('{"a":' * 10**6, "more than 100 deep"),
        "deep.yaml": ("- " * 10**6, "more than 100 deep"),
        "aliases.yaml": (aliases, "aliases repeat"),
        "texts.yaml": (f"a: &a {'x+' * 40_000}x\nb: [{'*a, ' * 10**4}]", "aliases repeat"),
        "digits.yaml": (f"channels: {'1' * 10**6}x", "expected names"),
        "merges.yaml": ("<<: [" + "".join(f"{{k{k}: 1}}," for k in range(30_000)) + "]", "unknown key"),
        "doubling.yaml": (formulas(60, "({0} + {0}) / 2"), "it is read"),
        "chain.yaml": (formulas(3000, "{} + 1"), "more than 250 deep"),
        "huge.yaml": (MODEL.replace("f1", "f0").replace("yields: 1", "yields: 1e200"), "beyond the limit"),
        "wide.yaml": (MODEL.replace("f1", "f0").replace("flat", "{prior: gamma, sigma: 1e200}"), "too wide"),
        "undefined.yaml": (formulas(1, "log(-{})"), "it is nan at the parameters' nominal values"),
        "laughs.xml": (entities(laughs, "&a60;"), "only entities of plain text"),
        "entity.xml": (entities(f"<!ENTITY a '{LONG * 1000}'>", "&a;" * 10**5), "could add more"),
        "default.xml": (entities(f"<!ATTLIST Function Name CDATA '{LONG * 1000}'>", "<Function/>" * 10**5), "add more"),
        "axes.json": (many_axes(), "27 axes"),
        "doubling.patch": (copies("/channels/-", 60), "copies more than"),
        "deepening.patch": (copies("/channels/0/name", 200), "more than 100 deep"),
        "imax.txt": ("imax 1e18\njmax 999999999999\n" + CARD, "imax is 1e18"),
        "nested.txt": (edit + "(a+)+b", "ways; use fewer repeats"),
        "repeats.txt": (edit + ".*" * 20 + "b", "ways; use fewer repeats"),
        "choices.txt": (edit + "(a|a)" * 50 + "b", "ways; use fewer repeats"),
        "options.txt": (edit + "a?" * 50 + "a" * 50 + "b", "ways; use fewer repeats"),
        "usual.txt": (edit + "(x.*_.*|y.*|z.*|w.*|v.*|[a-c]+(_201[678])?)", "it is read"),
        "glob.txt": (CARD.replace(" b", f" {LONG}") + f"k rateParam a {'*a' * 40}b 1", "there is no process"),
        "digits.csv": (f"0,1,{'1' * 10**5}x\n", "is not a number"),
        "rows.csv": ("0,1,1\n" * 10**6, "over 100000 lines"),
    }


def test_each_ends_quickly_and_as_it_should(tmp_path):
    known = cases()
    (tmp_path / "workspace.json").write_text(json.dumps(workspace()))
    for name, (content, _) in known.items():
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    paths = os.pathsep.join(map(os.path.abspath, sys.path))
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": paths}, "capture_output": True, "text": True}
    done = subprocess.run([sys.executable, "-c", PROGRAM, *known], **options)
    assert done.returncode == 0, done.stdout[-500:] + done.stderr
    outcomes = dict(map(json.loads, done.stdout.splitlines()))
    for name, (_, expected) in known.items():
        outcome, seconds = outcomes[name]
        assert expected in outcome and seconds < 15, name

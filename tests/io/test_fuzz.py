"""Changed files of every format end in a result or in a refusal."""

import copy
import json
import random

import fuzzing
import jsonpatch
import jsonpointer
import pytest
import yaml

from fivesigma import InputError
from fivesigma.io.histfactory.patches import apply_patch
from fivesigma.io.text import MAX_DEPTH, parse_json
from fivesigma.io.yaml_text import parse_yaml

TRIES = 80


@pytest.fixture(scope="module")
def formats(tmp_path_factory):
    return fuzzing.formats(tmp_path_factory.mktemp("fuzz"))


@pytest.mark.parametrize(
    "name",
    "yaml json formula datacard histfactory patchset xml xml-channel hs3 table hepdata checkpoint".split(),  # noqa: SIM905
)
def test_a_changed_file_is_read_or_refused(formats, name):
    valid, read = formats[name]
    read(valid)
    assert not all([fuzzing.is_read(valid, read, seed) for seed in range(TRIES)])  # noqa: C419


def test_patches_do_what_the_library_does_with_full_copies():
    rng, original = random.Random(1), {"a": [{"b": [1, 2]}, {"b": [3], "c": {}}, [[4]]], "d": {"e": [5]}}
    untouched = copy.deepcopy(original)

    def pointers(node, path=""):
        for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
            yield from (f"{path}/{key}", *pointers(node[key], f"{path}/{key}"))

    for _ in range(200):
        expected, operations = original, []
        while len(operations) < 6 and (paths := list(pointers(expected))):
            kind, path, origin = rng.choice(["add", "copy", "copy", "move", "replace"]), *rng.choices(paths, k=2)
            operation = {"op": kind, "path": path, "from": origin, "value": {"n": [0]}}
            if kind == "move" and path.startswith(origin):
                continue
            try:
                expected = jsonpatch.apply_patch(expected, [copy.deepcopy(operation)])
            except (jsonpatch.JsonPatchException, jsonpointer.JsonPointerException, TypeError):
                continue
            operations.append(operation)
        assert apply_patch(original, operations, "patch") == expected
    assert original == untouched


def test_long_lists_of_numbers_mean_the_same_wherever_they_stand():
    numbers = "[" + ", ".join(["1", "-2.5", "3.0e-05", "7"] * 5) + "]"
    broken = numbers.replace("7, ", "7,\n  ")
    text = f"a: {broken}\nb: '{numbers}'\nc:\n- x{numbers}\n- [{numbers}, 1]\nd{numbers}: 1 # {numbers}\n"
    assert parse_yaml(text, "m") == yaml.safe_load(text)


def test_brackets_in_json_strings_do_not_nest():
    value = ["[" * 200, '"[' * 200, "\\", "\n", "{" * 200]
    for _ in range(MAX_DEPTH - 1):
        value = {"]}": value}
    assert parse_json(json.dumps(value), "m") == value
    with pytest.raises(InputError, match="nested more than"):
        parse_json(json.dumps([value]), "m")

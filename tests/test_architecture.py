"""Imports flow one way, and every public name exists."""

import ast
import importlib.util
from pathlib import Path

import pytest

import fivesigma

ROOT = Path(fivesigma.__file__).parent
BASE = {"arrays", "errors", "examples", "result", "version"}
BELOW = {"model": set(), "counting": set(), "io": {"model"}, "engine": {"model"}}
BELOW["sampling"] = {"model", "io", "engine"}
BELOW["inference"] = set(BELOW)
BELOW["display"] = set(BELOW)
BELOW["cli"] = set(BELOW)


def imports(path):
    package = ".".join(path.relative_to(ROOT.parent).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", BELOW)
def test_a_layer_imports_only_those_below_it(layer):
    for path in (ROOT / layer).rglob("*.py"):
        names = [name.split(".") for name in imports(path)]
        assert {name[1] for name in names if name[0] == "fivesigma"} <= BELOW[layer] | BASE | {layer}, path
        assert path.parent.name == "kernels" or not {"numba", "llvmlite"} & {name[0] for name in names}, path


def test_every_public_name_exists_and_is_documented():
    for name in fivesigma.__all__:
        assert getattr(fivesigma, name).__doc__, name

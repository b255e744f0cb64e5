"""The command as a process of its own: what it imports, and what it does with its streams."""

import os
import subprocess
import sys

import pytest
from random_models import counting

import fivesigma
from fivesigma.cli.app import COMMANDS

LIST_IMPORTS = "import sys\nfrom fivesigma.cli import main\ntry: main()\nfinally: print(*sys.modules, file=sys.stderr)"
RARELY_NEEDED = {"matplotlib", "uproot", "distributed", "scipy.stats", "scipy.optimize", "scipy.interpolate"}


@pytest.mark.parametrize(
    ("command", "unneeded"),
    [
        ("cls --help", {"numpy"}),
        ("count --observed 9 --background 3 --sigma 1 --method plug-in", {"numba"}),
        ("cls example:wh --method asymptotic", set()),
    ],
)
def test_a_command_imports_only_what_it_needs(command, unneeded):
    done = subprocess.run([sys.executable, "-c", LIST_IMPORTS, *command.split()], capture_output=True, text=True)
    assert done.returncode == 0 and done.stdout
    assert "typer" in done.stderr.split()
    assert not (unneeded | RARELY_NEEDED) & set(done.stderr.split())


def test_a_name_that_the_terminal_cannot_show_is_spelled_out(tmp_path):
    model = counting(1, 3, 2)
    fivesigma.convert(model.rename({model.channels[0].name: "μμ"}), path := tmp_path / "model.yaml")
    environment = os.environ | {"PYTHONIOENCODING": "latin-1"}
    assert rb"\u03bc\u03bc" in subprocess.check_output(
        [sys.executable, "-m", "fivesigma", "check", path], env=environment
    )


def test_the_help_lists_every_command_in_full(run):
    listed = run("--help").out.partition("Commands:\n")[2].splitlines()
    assert [line.split()[0] for line in listed] == list(COMMANDS)
    assert not [line for line in listed if line.endswith("...")]


@pytest.mark.parametrize(
    "command",
    ["cls example:wh --method asymptotic --sampling plain", "coverage --background 3 --sigma 1 --sampling adaptive"],
)
def test_a_sampling_that_would_not_be_used_is_refused(run, command):
    done = run(*command.split())
    assert done.status == 2 and "sampling" in done.err

"""Every command that draws toys gives one answer, however it is split."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from batch_helpers import document, numbers

from fivesigma.sampling import cluster

COMMANDS = [
    "limit model.json --ensemble plug-in",
    "interval model.json",
    "gof model.json",
    "significance model.json --method bartlett",
    "significance model.json --ensemble posterior-predictive",
    "bump spectrum.csv --background exppoly1 --width 6 --method gaussian",
]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    counts = np.random.default_rng(0).poisson(400 * np.exp(-np.arange(24) / 15))
    rows = [f"{100 + 2 * k},{102 + 2 * k},{count}" for k, count in enumerate(counts)]
    (tmp_path / "spectrum.csv").write_text("\n".join(["low,high,count", *rows]))
    (tmp_path / "model.json").write_text(json.dumps(document()))
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("command", COMMANDS)
def test_shards_and_workers_give_the_numbers_of_one_run(run, monkeypatch, command):
    arguments = [*command.split(), "--toys", 5000, "--json"]
    with ThreadPoolExecutor(2) as pool:  # its tasks are pickled like any executor's
        monkeypatch.setattr(cluster, "connect", lambda *_: cluster.ExecutorWorkers(pool))
        shards = [run(*arguments, "--shard", f"{k}/2", "--save", k, "--cluster", "pool").json() for k in (1, 2)]
    whole, merged = run(*arguments).json(), run("merge", 1, 2, "--json").json()
    assert merged == whole and numbers(shards[0]) != numbers(whole) != numbers(shards[1])


def test_a_limit_topped_up_is_that_of_one_run(run):
    arguments = "limit", "model.json", "--ensemble", "plug-in", "--json"
    run(*arguments, "--toys", 12_000, "--save", "run.ck")
    assert run(*arguments, "--toys", 14_000, "--save", "run.ck").json() == run(*arguments, "--toys", 14_000).json()

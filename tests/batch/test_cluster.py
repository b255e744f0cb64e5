"""Real schedulers and workers, on the loopback interface alone."""

import json
import multiprocessing
import socket
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from batch_helpers import document, saved_toys, small_model, wait_until

from fivesigma import InputError, UntrustedResultError, cls, grid, significance
from fivesigma.sampling import cluster
from fivesigma.sampling.checkpoint import Checkpoint

distributed = pytest.importorskip("distributed")

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
WORKER = ["-m", "distributed.cli.dask_worker", "--nthreads=1", "--no-nanny", "--no-dashboard", "--host=127.0.0.1"]


def new_scheduler():
    return distributed.LocalCluster(n_workers=0, processes=True, scheduler_kwargs={"dashboard": False}, **LOOPBACK)


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    folder = ["--local-directory", str(tmp_path_factory.mktemp("dask")), "--dashboard-address", "127.0.0.1:0"]
    with new_scheduler() as local, distributed.Client(local, set_as_default=False) as client:
        command = [sys.executable, *WORKER, *folder, local.scheduler_address]
        workers = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            client.wait_for_workers(2, timeout=120)
            yield SimpleNamespace(address=local.scheduler_address, client=client, workers=workers)
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_a_cluster_gives_the_same_numbers(dask, run, tmp_path):
    (tmp_path / "model.json").write_text(json.dumps(document()))
    arguments = "cls", tmp_path / "model.json", "--toys", 50_001, "--json"
    assert run(*arguments, "--cluster", dask.address).json() == run(*arguments).json()


def test_a_client_stops_at_the_same_block(dask):
    there, here = (cls(small_model(), precision=0.01, cluster=where).to_dict() for where in (dask.client, None))
    assert there == here


def test_a_grid_on_a_cluster(dask):
    models = {signal: small_model(signal=signal) for signal in (10, 30, 50)}
    assert grid(models, toys=2000, cluster=dask.client).to_dict() == grid(models, toys=2000).to_dict()


def test_a_killed_worker_changes_nothing(dask, tmp_path, monkeypatch):
    monkeypatch.setattr(Checkpoint, "write_if_due", Checkpoint.write)
    options, file = {"toys": 800_000, "ensemble": "plug-in"}, tmp_path / "run.ck"
    with ThreadPoolExecutor(1) as background:
        running = background.submit(significance, small_model(), cluster=dask.address, save=file, **options)
        wait_until(lambda: running.done() or saved_toys(file))
        dask.workers[0].kill()
        assert not running.done()
        assert running.result(timeout=300).to_dict() == significance(small_model(), **options).to_dict()
    assert len(dask.client.nthreads()) == 1


def test_a_lost_scheduler_is_reported():
    with ThreadPoolExecutor(1) as background:
        with new_scheduler() as local:
            running = background.submit(significance, small_model(), cluster=local.scheduler_address)
            wait_until(lambda: running.done() or any(key.startswith("toys") for key in list(local.scheduler.tasks)))
        with pytest.raises(UntrustedResultError, match="scheduler was lost"):
            running.result(timeout=300)


@pytest.mark.parametrize("listening", [False, True])
def test_an_unreachable_scheduler_is_reported(run, monkeypatch, listening):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.5)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listening:
            silent.listen()
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        result = run("significance", "example:wh", "--cluster", address)
    assert result.status == 2 and f"no Dask scheduler answered at {address}" in result.err


def test_any_executor_gets_the_model_once_for_each_worker():
    class Counting(ProcessPoolExecutor):
        models = tasks = 0

        def submit(self, function, version, names, item, model, job):
            self.models, self.tasks = self.models + (model is not None), self.tasks + 1
            return super().submit(function, version, names, item, model, job)

    with Counting(1, multiprocessing.get_context("spawn")) as pool:
        assert cls(small_model(), toys=30_000, cluster=pool).to_dict() == cls(small_model(), toys=30_000).to_dict()
        assert pool.models == 1 and pool.tasks > 4


def test_a_worker_that_lacks_the_model_asks_for_it():
    class Forgetful(ThreadPoolExecutor):
        def submit(self, function, *arguments):
            return super().submit(lambda: cluster._unpacked.clear() or function(*arguments))

    with Forgetful(1) as pool:
        found = significance(small_model(), toys=30_000, cluster=pool)
    assert found.to_dict() == significance(small_model(), toys=30_000).to_dict()


def test_another_version_on_a_worker_is_refused():
    with pytest.raises(InputError, match="a worker has fivesigma"):
        cluster.run_task("0.0", [], None)

import errno
import gzip
import json
import os
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from batch_helpers import document, saved_toys, small_model, start, wait_until

import fivesigma
from fivesigma import InputError, cls, merge, significance
from fivesigma.sampling import Sampler, checkpoint
from fivesigma.sampling.encoding import decode, encode
from fivesigma.sampling.job import Job


@pytest.fixture
def file(tmp_path):
    return tmp_path / "run.ck"


@pytest.fixture
def model_file(tmp_path):
    (tmp_path / "model.json").write_text(json.dumps(document()))
    return tmp_path / "model.json"


@pytest.fixture
def drawn(monkeypatch):
    """The size of each block that is run."""
    sizes, block = [], Job.block
    monkeypatch.setattr(
        Job, "block", lambda job, grid, index, size: sizes.append(size) or block(job, grid, index, size)
    )
    return sizes


def test_saved_and_live_toys_agree(file, drawn):
    live = cls(small_model())
    assert cls(small_model(), save=file).to_dict() == live.to_dict()
    drawn.clear()
    assert cls(small_model(), save=file).to_dict() == merge([file]).to_dict() == live.to_dict()
    assert not drawn


def test_more_toys_top_a_run_up(file, drawn):
    options = {"ensemble": "plug-in", "threads": 1}
    significance(small_model(), toys=50_000, save=file, **options)
    drawn.clear()
    topped_up = significance(small_model(), toys=60_000, save=file, **options)
    assert sum(drawn) == 60_000 - 12 * 4096
    assert topped_up.to_dict() == significance(small_model(), toys=60_000, **options).to_dict()


def test_a_finer_precision_tops_a_run_up(file, drawn):
    options = {"ensemble": "plug-in", "threads": 1}
    first = significance(small_model(), precision=0.02, save=file, **options)
    drawn.clear()
    finer = significance(small_model(), precision=0.01, save=file, **options)
    assert finer.toys > first.toys and sum(drawn) == finer.toys - first.toys
    assert finer.to_dict() == significance(small_model(), precision=0.01, **options).to_dict()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": small_model(observed=113)}, "another model: digest"),
        ({"rng": 6}, "another seed: 5, not 6"),
        ({"statistic": "lep"}, "another statistic"),
        ({"mu": 2}, "another mu: 1, not 2"),
        ({"blind": True}, "another blind"),
        ({"sampling": "plain"}, "another sampling"),
        ({"shard": "1/2"}, "another shard"),
        ({"toys": 100}, "with 5,000 toys"),
        ({"function": significance}, "the command cls, not significance"),
    ],
)
def test_a_file_from_another_calculation_is_refused_and_untouched(file, change, message):
    options = {"function": cls, "model": small_model(), "toys": 5000, "ensemble": "plug-in", "save": file}
    cls(**{name: value for name, value in options.items() if name != "function"})
    before, options = file.read_bytes(), options | change
    with pytest.raises(InputError, match=f"run.ck.*{message}"):
        options.pop("function")(**options)
    assert file.read_bytes() == before


def test_python_resumes_what_the_command_line_saved(run, model_file, file, drawn):
    saved = run("cls", model_file, "--toys", "1e4", "--save", file, "--json").json()
    drawn.clear()
    assert cls(small_model(), toys=10_000, rng=5, threads=1, save=file).to_dict() == saved
    assert not drawn


def test_a_damaged_file_is_refused_and_untouched(run, model_file, file):
    run("cls", model_file, "--save", file)
    whole = file.read_bytes()
    text = gzip.decompress(whole).decode()
    damaged = {
        whole[: len(whole) // 2]: "damaged",
        whole[:-3]: "damaged",
        gzip.compress(text.partition("\n")[0].encode()): "cut short",
        text.replace('"version": 1', '"version": 2').encode(): "in format 2",
        text.replace('"failed": 0', '"failed": 1').encode(): "changed since it was saved",
        model_file.read_bytes(): "not a file that --save wrote",
    }
    for content, message in damaged.items():
        file.write_bytes(content)
        for result in run("cls", model_file, "--save", file), run("merge", file):
            assert result.status == 2 and "run.ck" in result.err and message in result.err
        assert file.read_bytes() == content


@pytest.mark.parametrize(("name", "message"), [("json:loads", "not a part of"), ("fivesigma.io:load", "not a record")])
def test_a_file_builds_only_records(name, message):
    with pytest.raises(ValueError, match=message):
        decode({"record": name, "fields": {}})


def test_a_file_does_not_choose_where_to_write(file, tmp_path):
    arguments = {"model": small_model(), "save": str(tmp_path / "other.ck")}
    checkpoint.Checkpoint(file, checkpoint.Call("fivesigma.inference.cls:cls", arguments, {}))
    with pytest.raises(InputError, match="it sets save"):
        merge(file)
    assert list(tmp_path.iterdir()) == [file]


def as_saved_by(release, path, finished=True):
    call, progress = checkpoint.read_checkpoint(path)
    path.unlink()
    older = checkpoint.Checkpoint(path, replace(call, release=release))
    older.progress = replace(progress, finished=finished)
    older.write()
    return path.read_bytes()


def test_another_release_gives_a_finished_result_but_adds_no_toys(file, drawn):
    options = {"model": small_model(), "ensemble": "plug-in", "save": file}
    first = significance(toys=5000, **options).to_dict()
    before = as_saved_by("0.0.1", file)
    drawn.clear()
    assert merge(file).to_dict() == significance(toys=5000, **options).to_dict() == first
    assert not drawn
    with pytest.raises(InputError, match=r"fivesigma 0\.0\.1, whose toys may differ"):
        significance(toys=9000, **options)
    assert file.read_bytes() == before
    before = as_saved_by("0.0.1", file, finished=False)
    with pytest.raises(InputError, match=r"fivesigma 0\.0\.1, whose toys may differ"):
        significance(toys=5000, **options)
    assert file.read_bytes() == before


def test_shards_merge_only_if_one_release_drew_them(tmp_path):
    files, options = [tmp_path / "1.ck", tmp_path / "2.ck"], {"ensemble": "plug-in", "toys": 9000}
    for index, file in enumerate(files, 1):
        significance(small_model(), shard=(index, 2), save=file, **options)
    as_saved_by("0.0.1", files[0])
    with pytest.raises(InputError, match=r"2\.ck: does not belong.*may differ from those of 0\.0\.1"):
        merge(files)
    as_saved_by("0.0.1", files[1])
    assert merge(files).p == significance(small_model(), **options).p


def test_the_first_file_of_this_format_still_gives_its_result(drawn):
    """If this fails after a release, raise the format's version. The file is made by the call below with ``save``."""
    saved = merge(Path(__file__).with_name(f"format-{checkpoint.VERSION}.ck"))
    assert saved.toys == 2000 and not drawn
    live = significance(small_model(), toys=2000, ensemble="plug-in")
    assert abs(saved.p - live.p) < 4 * np.hypot(saved.p_error, live.p_error)


def test_a_full_disk_leaves_the_last_checkpoint(run, model_file, file, monkeypatch):
    arguments, writes = ("significance", model_file, "--toys", 100_000, "--json"), iter(range(3))

    def fill_up(_):
        if next(writes, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(checkpoint.Checkpoint, "write_if_due", checkpoint.Checkpoint.write)
        patch.setattr(os, "fsync", fill_up)
        full = run(*arguments, "--save", file)
    assert full.status == 2 and "run.ck: cannot be written: No space left" in full.err and "intact" in full.err
    assert 0 < saved_toys(file) < 100_000
    assert sorted(path.name for path in file.parent.iterdir()) == ["model.json", "run.ck"]
    assert run(*arguments, "--save", file).json() == run(*arguments).json()


def test_a_killed_run_resumes_to_the_same_numbers(run, model_file, file):
    arguments = "significance", model_file, "--toys", 600_000, "--ensemble", "plug-in", "--json"
    with start(*arguments, "--save", file, "--threads", 1) as process:
        wait_until(lambda: process.poll() is not None or saved_toys(file))
        process.kill()
    assert 0 < saved_toys(file) < 600_000
    so_far = merge(file)
    assert so_far.toys == saved_toys(file) and "Unfinished" in so_far.notes[0]
    assert run(*arguments, "--save", file, "--threads", 2).json() == run(*arguments).json()


def test_ctrl_c_prints_the_estimate_so_far(model_file, file):
    with start(
        "significance", model_file, "--toys", "1e12", "--ensemble", "plug-in", "--save", file, "--json"
    ) as process:
        try:
            wait_until(lambda: process.poll() is not None or saved_toys(file))
            process.send_signal(signal.SIGINT)
            out, err = process.communicate(timeout=120)
        finally:
            process.kill()
    found, whole = json.loads(out), significance(small_model(), ensemble="plug-in", rng=1)
    assert process.returncode == 130 and "estimate so far" in err
    assert found["toys"] == saved_toys(file)
    assert abs(found["p"] - whole.p) < 4 * np.hypot(found["p_error"], whole.p_error)


def test_ctrl_c_in_python_raises_with_the_estimate(monkeypatch, request):
    block, handler = Job.block, signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))

    def interrupting(job, grid, index, size):
        if index == 3:
            os.kill(os.getpid(), signal.SIGINT)
        return block(job, grid, index, size)

    monkeypatch.setattr(Job, "block", interrupting)
    with pytest.raises(fivesigma.Interrupted) as stop:
        cls(small_model(), toys=10**12, threads=1)
    assert 0 < stop.value.result.cls < 1 and "Interrupted" in stop.value.result.notes[0]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--method", "asymptotic", "--save", "FILE"], "save: the asymptotic method has no runs of toys"),
        (["--toys", 100, "--shard", "1/2"], "give --save"),
        (["--shard", "1/2", "--save", "FILE"], "give --toys"),
        *((["--toys", 100, "--shard", bad, "--save", "FILE"], "expected I/K") for bad in ("0/2", "3/2", "2", "a/b")),
        (["--save", "FILE/in/no/folder"], "cannot be written"),
    ],
)
def test_options_that_cannot_work_are_refused(run, model_file, file, arguments, message):
    result = run("cls", model_file, *(str(argument).replace("FILE", str(file)) for argument in arguments))
    assert result.status == 2 and message in result.err and not file.exists()


def test_a_bare_sampler_does_not_ignore_a_checkpoint(file):
    with pytest.raises(InputError, match="save"):
        Sampler(save=file)


@pytest.mark.parametrize("name", ["wh", "overlap", "shape-fakes-signal", "two-event-qcd"])
def test_models_survive_a_checkpoint(name):
    model = fivesigma.load(f"example:{name}")
    assert decode(json.loads(json.dumps(encode(model)))).digest == model.digest

"""Small models, and ways to run and watch the command line, for the tests of long runs."""

import subprocess
import sys
import time

import fivesigma
from fivesigma.sampling.checkpoint import read_checkpoint

PROGRAM = """
import signal
from fivesigma.cli import main
from fivesigma.sampling.checkpoint import Checkpoint
signal.signal(signal.SIGINT, signal.default_int_handler)
Checkpoint.write_if_due = Checkpoint.write
main()
"""
"""The command line, with a checkpoint after every task, and with Ctrl-C heeded even in a background job."""


def document(signal=30.0, observed=112):
    samples = {
        "signal": {"signal": True, "yields": [signal, signal / 3]},
        "background": {"yields": [100, 40], "rate": {"norm": 0.06}},
    }
    return {"format": 1, "channels": {"search": {"observed": [observed, 43], "samples": samples}}}


def small_model(**changes):
    return fivesigma.load(document(**changes))


def numbers(result):
    """All that a result says, but for its notes."""
    return {
        key: value
        for key, value in (result if isinstance(result, dict) else result.to_dict()).items()
        if key != "notes"
    }


def start(*arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", PROGRAM, *map(str, arguments)], **pipes)


def saved_toys(path):
    return sum(run.toys for run in read_checkpoint(path)[1].runs) if path.exists() else 0


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)

import json
import os
from pathlib import Path
from types import SimpleNamespace

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of published likelihoods, datacards and spectra."""
    folder = os.environ.get("FIVESIGMA_DATA")
    if not folder:
        pytest.skip("FIVESIGMA_DATA does not name the folder of published data")
    return Path(folder)


@pytest.fixture
def run(capsys):
    """Runs the command line in this process; gives its status, out, err and json()."""
    from fivesigma.cli import main

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=stop.value.code or 0, out=out, err=err, json=lambda: json.loads(out))

    return run

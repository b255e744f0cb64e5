"""The manual's examples run, its links lead somewhere, and its reference is complete."""

import re
import shlex
from pathlib import Path

import pytest

import fivesigma
from fivesigma.cli.app import COMMANDS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
LONG_RUNS = re.compile(r"--toys|--precision 0\.00")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def commands(page):
    """The page's command lines, without their redirections, but for those that need a cluster."""
    lines = re.findall(r"^fivesigma ([^>\n]*)", "".join(blocks(page, "sh")), re.MULTILINE)
    return [line for line in lines if "--cluster" not in line]


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python") or commands(p)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, capsys, run):
    """A command that needs the reader's own file gets as far as asking for it, and so does a long run."""
    monkeypatch.chdir(tmp_path)
    (empty := tmp_path / "empty").mkdir()
    names = {}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), names)
    capsys.readouterr()
    for line in commands(page):
        monkeypatch.chdir(empty if LONG_RUNS.search(line) else tmp_path)
        done = run(*shlex.split(line, comments=True))
        missing = re.search(r"error: .*?([\w*-]+\.\w+|MODEL):.*no such (ROOT )?file", done.err, re.IGNORECASE)
        assert done.status == 0 or (missing and missing[1] in line), (line, done.err)


def test_whole_model_files_load(tmp_path):
    texts = [text for page in PAGES for text in blocks(page, "yaml") if text.startswith("format:")]
    assert texts
    for text in texts:
        (path := tmp_path / "model.yaml").write_text(text, encoding="utf-8")
        assert fivesigma.load(path).channels


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_reference_has_every_command_and_public_name():
    text = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    listed = set(re.findall(r"`([\w-]+)`", " ".join(re.findall(r"^\|([^|]*)", text, re.MULTILINE))))
    functions = {name.replace("-", "_") for name in COMMANDS} - {"schema"}
    assert functions <= set(fivesigma.__all__)
    assert COMMANDS.keys() | (set(fivesigma.__all__) - functions) <= listed

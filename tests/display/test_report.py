import html
import json
import os
import re
import shlex
import shutil
import subprocess

import pytest

import fivesigma as fs
from fivesigma.display import findings, page

ODD = "<img src=x onerror=alert(1)>$\\x$</table>"
PROBE = """<script>addEventListener("load", () => { document.title = JSON.stringify({
  images: [...document.images].map(image => [image.naturalWidth, image.alt]),
  answer: document.querySelector("#answer").getBoundingClientRect().bottom,
  overflow: document.documentElement.scrollWidth - innerWidth,
  fetched: performance.getEntriesByType("resource").length,
  text: document.body.textContent}) })</script>"""


def model(observed=130):
    """Its systematic is one-sided, so the fit has two minima."""
    background = fs.sample([100, 50], shape={"x": {"up": [110, 55], "down": [105, 53]}})
    samples = {"s": fs.sample([8, 1], signal=True), ODD: background}
    return fs.build({ODD: fs.channel([observed, 62], samples)}).rename({"x": "x" + ODD})


@pytest.fixture
def without_figures(monkeypatch):
    """Figures take most of a small report's time. Each is replaced by its numbers."""
    monkeypatch.setattr(page, "inline", lambda result: ("text/plain", json.dumps(result.to_dict()).encode()))


def test_the_page_in_a_browser(tmp_path):
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    result = fs.report(model(), tmp_path / "a.html", method="asymptotic")
    content = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert "<script" not in content and "://" not in content
    # The probe needs the right to run a script, which the page denies.
    probed = content.replace("default-src 'none';", "default-src 'none'; script-src 'unsafe-inline';") + PROBE
    (tmp_path / "b.html").write_text(probed, encoding="utf-8")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *flags, "--window-size=500,800", "--dump-dom", (tmp_path / "b.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=180, check=True).stdout
    seen = json.loads(html.unescape(re.search("<title>(.*?)</title>", dom, re.S)[1]))
    assert len(seen["images"]) == content.count("<figure>") >= 10
    assert all(width > 300 and alt for width, alt in seen["images"])
    assert (seen["fetched"], seen["overflow"] <= 0, seen["answer"] < 600) == (0, True, True)
    assert ODD in seen["text"]
    places = [seen["text"].index(text) for text in ("The data show", "second minimum", "Upper limit: ", result.digest)]
    assert places == sorted(places)


def test_the_command_on_the_page_reproduces_it(run, tmp_path, without_figures):
    fs.convert(model(), source := tmp_path / "my model.yaml")
    options = "--toys", 500, "--seed", 7, "--threads", 1, "--ensemble", "plug-in", "--cl", 0.9, "--json"
    found = run("report", source, "-o", tmp_path / "a.html", *options).json()
    assert found["results"]["significance"]["p"] == fs.significance(model(), toys=500, rng=7, ensemble="plug-in").p
    first = (tmp_path / "a.html").read_text(encoding="utf-8")
    (tmp_path / "a.html").unlink()
    run(*shlex.split(html.unescape(re.search("<pre>(.*)</pre>", first)[1]))[1:])
    assert (tmp_path / "a.html").read_text(encoding="utf-8") == first


def test_a_blind_page_does_not_depend_on_the_data(tmp_path, without_figures):
    pages = []
    for observed in (90, 170):
        result = fs.report(model(observed), tmp_path / "a.html", method="asymptotic", blind=True)
        pages.append((tmp_path / "a.html").read_bytes())
    assert pages[0] == pages[1]
    assert b"Blind" in pages[0]
    assert result.results["significance"].z == fs.significance(model(), method="asymptotic", inject=1).z


def test_a_failure_leads_the_page(run, tmp_path, without_figures, monkeypatch):
    def fail(*_, **__):
        raise fs.UntrustedResultError("no fit converged")

    monkeypatch.setattr(findings, "limit", fail)
    assert run("report", "example:wh", "--method", "asymptotic", "-o", tmp_path / "a.html").status == 3
    content = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert content.index("NOT TO BE TRUSTED") < content.index("no fit converged") < content.index("<figure>")


def test_a_model_without_a_signal_gets_its_checks(tmp_path, without_figures):
    result = fs.report(model(170).fix(mu=0), tmp_path / "a.html", threads=1)
    assert list(result.results) == ["pulls", "yields", "correlations", "gof"]
    assert "fits the data poorly" in (tmp_path / "a.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("arguments", ["-o a.pdf", "-o missing/a.html", "-o a.html --cl 95", "-o a.html --shard 1/2"])
def test_bad_input_writes_nothing(run, tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)
    assert run("report", "example:wh", *arguments.split()).status == 2
    assert not list(tmp_path.iterdir())

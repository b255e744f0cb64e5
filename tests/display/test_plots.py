"""Every result has a figure, in which everything is labelled, inside the frame, and clear of other text."""

import importlib
import itertools
import pkgutil
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import StepPatch

import fivesigma as fs
from fivesigma.display import plots
from fivesigma.result import Result

QUICK = {"toys": 2000, "threads": 1}
ASYMPTOTIC = {"method": "asymptotic"}
ODD = r"_$\frac{<b>&x$"


@cache
def wh():
    return fs.load("example:wh")


def one_bin(signal=3.0, observed=9):
    return fs.build(c=fs.channel([observed], s=fs.sample([signal], signal=True), b=fs.sample([4], rate={"x": 0.2})))


def odd_names():
    samples = {"s" + ODD: fs.sample([3, 1], signal=True), ODD: fs.sample([9, 5], rate={"x": 0.2})}
    channels = {ODD + str(k): fs.channel([12 + k, 6], samples) for k in (0, 1)}
    return fs.build(channels).rename({"x": ODD * 9, "mu": "mu" + ODD})


def two_signals():
    samples = {"a": fs.sample([9, 1], signal=True), "b": fs.sample([2, 8], signal=True), "c": [20, 20]}
    return fs.build(c=fs.channel([33, 30], samples))


def spectrum():
    counts = np.round(400 * np.exp(-np.arange(20) / 5))
    counts[9] += 30
    return fs.bump(counts, edges=np.arange(21.0) + 10, width=1, statistic="sup", **QUICK)


FAMILY = {mass: one_bin(mass / 50) for mass in (100, 300, 500)}
DIAGNOSTICS = fs.fit, fs.pulls, fs.correlations, fs.impacts, fs.yields, fs.variations, fs.scan
RESULTS = {
    **{f"{f.__name__}, odd names": lambda f=f: f(odd_names()) for f in (*DIAGNOSTICS, fs.check)},
    "compatibility": lambda: fs.compatibility(odd_names(), **ASYMPTOTIC),
    "yields, merged": lambda: fs.yields(wh(), view="merged"),
    "yields, one bin": lambda: fs.yields(one_bin(observed=0), view="pre-fit"),
    "impacts, no nuisance": lambda: fs.impacts(one_bin().fix("x")),
    "gof": lambda: fs.gof(wh(), **QUICK),
    "significance": lambda: fs.significance(one_bin(), **QUICK),
    "significance, no excess": lambda: fs.significance(one_bin(observed=0)),
    "significance, lep": lambda: fs.significance(one_bin(), statistic="lep", **ASYMPTOTIC),
    "cls, exact": lambda: fs.cls(one_bin().fix("x"), statistic="tevatron"),
    "cls, asymptotic": lambda: fs.cls(one_bin(), 4, **ASYMPTOTIC),
    "limit": lambda: fs.limit(odd_names(), **ASYMPTOTIC),
    "limit, bayes": lambda: fs.limit(one_bin(), method="bayes", expected=False, threads=1),
    "interval": lambda: fs.interval(one_bin(), **ASYMPTOTIC),
    "sensitivity": lambda: fs.sensitivity(one_bin(), **ASYMPTOTIC),
    "contour": lambda: fs.contour(two_signals(), "a", "b"),
    "count": lambda: fs.count(12, 5.7, 0.47),
    "coverage": lambda: fs.coverage(background=5.7, sigma=0.47, signal=5, methods=["plug-in", "asymptotic"]),
    "monotonicity": lambda: fs.monotonicity(12, 5.7, 0.47, methods=["plug-in", "asymptotic"]),
    "monotonicity of a model": lambda: fs.monotonicity(one_bin(), methods=["asymptotic"]),
    "compare": lambda: fs.compare(one_bin(), methods=["asymptotic", "plug-in"], **QUICK),
    "bump": spectrum,
    "bump, family": lambda: fs.bump(FAMILY, statistic="sup", method="gaussian", **QUICK),
    "false exclusions": lambda: fs.false_exclusions(FAMILY, **ASYMPTOTIC),
    "grid": lambda: fs.grid(FAMILY, **ASYMPTOTIC),
}


def shown_texts(ax):
    yield ax._left_title
    for axis, (low, high) in ((ax.xaxis, sorted(ax.get_xlim())), (ax.yaxis, sorted(ax.get_ylim()))):
        if ax.axison:
            yield axis.label
            ticks = zip(axis.get_majorticklocs(), axis.get_majorticklabels(), strict=False)
            yield from (label for place, label in ticks if low <= place <= high)
    if legend := ax.get_legend():
        yield from (*legend.get_texts(), legend.get_title())


def assert_legible(result):
    figure = plots.figure(result)
    FigureCanvasAgg(figure).draw()
    texts = [text for ax in figure.axes for text in shown_texts(ax) if text.get_visible() and text.get_text()]
    boxes = {text: text.get_window_extent() for text in texts}
    for text, box in boxes.items():
        assert figure.bbox.padded(1).contains(*box.min) and figure.bbox.padded(1).contains(*box.max), text
    upright = [text for text in texts if text.get_rotation() in (0, 90)]
    for first, second in itertools.combinations(upright, 2):
        assert not boxes[first].padded(-1).overlaps(boxes[second].padded(-1)), (first, second)
    if not isinstance(result, type(fs.correlations(one_bin()))):
        assert any(ax.get_xlabel() for ax in figure.axes)
    return figure


# Older releases of Matplotlib use names that pyparsing has since deprecated.
@pytest.mark.filterwarnings("error", "ignore::DeprecationWarning:matplotlib|pyparsing")
@pytest.mark.parametrize("name", RESULTS)
def test_figures_are_legible(name):
    assert_legible(RESULTS[name]())


@pytest.mark.parametrize("function", DIAGNOSTICS)
def test_figures_of_a_large_model_are_legible(data, function):
    assert_legible(function(fs.load(data / "histfactory" / "4top.json")))


def test_every_kind_of_result_has_a_figure():
    for module in pkgutil.walk_packages(fs.__path__, "fivesigma."):
        if module.name.split(".")[1] in ("inference", "counting", "io"):
            importlib.import_module(module.name)
    kinds = {kind.__name__ for kind in Result.__subclasses__() if kind.__module__.startswith("fivesigma")}
    assert kinds - plots.PAINTERS.keys() <= {"Written", "Report", "FitCheck"}


def test_the_shaded_tail_is_the_p_value():
    result = fs.significance(wh(), ensemble="plug-in", **QUICK)
    ax = plots.figure(result).axes[0]
    (shaded,) = (patch for patch in ax.patches if isinstance(patch, StepPatch) and patch.get_fill())
    assert shaded.get_data().values.sum() == pytest.approx(result.p, rel=0.02)
    assert ax.get_ylim()[0] < result.p / 100


def many_channels(count, bins):
    def channel(k):
        tilt = k * np.linspace(-0.1, 0.1, bins)
        background = fs.sample([30] * bins, shape={"tilt": {"up": 30 + tilt, "down": 30 - tilt}})
        return fs.channel([35 + 40 * (k == count)] * bins, s=fs.sample([5] * bins, signal=True), b=background)

    return fs.build({f"c{k}": channel(k) for k in range(1, count + 1)})


def test_a_shape_that_cancels_in_the_totals_of_many_channels_is_shown():
    figure = assert_legible(fs.variations(many_channels(10, 2), "tilt"))
    assert {ax.get_title("left") for ax in figure.axes} == {"c7", "c8", "c9", "c10", ""}


def test_of_many_channels_the_furthest_out_are_shown():
    ax = plots.figure(fs.compatibility(many_channels(45, 1), **ASYMPTOTIC)).axes[0]
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert len(names) == 40 and "c45" in names


def test_the_deviance_of_many_bins_fills_its_figure():
    result = replace(fs.gof(wh(), **ASYMPTOTIC), q=10_050.0, degrees_of_freedom=10_000)
    low, high = plots.figure(result).axes[0].get_xlim()
    assert 9_000 < low < 9_600 < 10_400 < high < 11_000


def test_a_page_gets_a_figure_of_many_bins_as_pixels():
    model = many_channels(1, 1000)
    kind, content = plots.inline(fs.yields(model))
    assert kind == "image/png" and content.startswith(b"\x89PNG") and len(content) < 200_000
    assert plots.inline(fs.check(model))[0] == "image/svg+xml"


def test_names_stay_text():
    figure = plots.figure(fs.yields(odd_names()))
    labels = [text.get_text() for ax in figure.axes if ax.get_legend() for text in ax.get_legend().get_texts()]
    assert " " + ODD.replace("$", r"\$") in labels


@pytest.mark.parametrize("by_hand", [False, True])
def test_panels_stay_within_a_users_axes(by_hand):
    figure = Figure(figsize=(12, 5))
    ax = figure.add_axes((0.55, 0.1, 0.35, 0.8)) if by_hand else figure.add_subplot(1, 2, 2)
    assert fs.yields(wh()).plot(ax) is ax
    assert tuple(figure.get_size_inches()) == (12, 5)
    assert all(panel.get_position().x0 > 0.5 for panel in figure.axes)


@pytest.mark.parametrize(("name", "start"), [("a.png", b"\x89PNG"), ("a.PDF", b"%PDF"), ("a.svg", b"<?xml")])
def test_the_ending_picks_the_format(run, tmp_path, name, start):
    assert run("scan", "example:wh", "--plot", tmp_path / name).status == 0
    assert (tmp_path / name).read_bytes().startswith(start)


@pytest.mark.parametrize(("name", "message"), [("a.jpg", "must end in"), ("missing/a.png", "no folder")])
def test_a_bad_name_is_refused_before_the_work(run, tmp_path, name, message):
    done = run("scan", "example:wh", "--plot", tmp_path / name)
    assert (done.status, done.out) == (2, "")
    assert message in done.err


def test_the_notebook_view_escapes_names():
    view = replace(fs.pulls(odd_names()), untrusted="<i>")._repr_html_()
    assert "<b>" not in view and "<i>" not in view
    assert "&lt;b&gt;&amp;x" in view and "±" in view

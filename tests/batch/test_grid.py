import csv
import gzip
import json
import math

import numpy as np
import pyhf
import pytest
from batch_helpers import document, numbers, small_model
from scipy import optimize, stats

import fivesigma
from fivesigma import InputError, cls, grid, merge
from fivesigma.inference.analysis import Analysis
from fivesigma.inference.grid import GridPoint, scan
from fivesigma.inference.grid.contours import find_contour
from fivesigma.io.histfactory.patches import apply_patch


def by_signal(*signals, **changes):
    return {signal: small_model(signal=signal, **changes) for signal in signals}


def counting(signal, observed=3):
    samples = {"signal": {"signal": True, "yields": [signal]}, "background": {"yields": [6]}}
    return fivesigma.load({"format": 1, "channels": {"one": {"observed": [observed], "samples": samples}}})


def test_each_point_is_an_exact_sum_and_a_deficit_is_flagged():
    found = grid({signal: counting(signal, observed=0) for signal in (2, 3.5, 12)})
    assert [point.cls for point in found.points] == pytest.approx(np.exp([-2, -3.5, -12]))
    assert [(p.excluded, p.without_sensitivity) for p in found.points] == [(False, False), (True, True), (True, False)]
    assert "without sensitivity, by a deficit: 3.5" in found.notes[0]


def test_effort_goes_to_the_contour():
    far, near, beyond = grid(by_signal(5, 31, 90), ensemble="plug-in", precision=0.01).points
    assert (far.stopped_early, near.stopped_early, beyond.stopped_early) == (True, False, True)
    assert near.toys > 3 * max(far.toys, beyond.toys)
    assert near.cls == cls(small_model(signal=31), ensemble="plug-in", precision=0.01).cls


def test_limits_against_mass():
    found = grid({mass: counting(1000 / mass) for mass in (100, 150, 200, 250, 300)}, limits=True, cl=0.9)
    events = optimize.brentq(lambda s: stats.poisson.cdf(3, 6 + s) / stats.poisson.cdf(3, 6) - 0.1, 0, 20)
    assert [p.limit for p in found.points] == pytest.approx([events * m / 1000 for m in range(100, 301, 50)], rel=1e-3)
    (((low,), (high,)),) = found.contour.observed
    assert (low, high) == pytest.approx((100, 1000 / events), rel=0.01)


def test_the_contour_of_a_cone_is_a_circle():
    def value(x, y, shift=0):
        return 2 * stats.norm.sf(max(4 - math.hypot(x, y / 100) - shift, 0))

    places = [(x, 100 * y) for x in np.linspace(-4, 4, 25) for y in np.linspace(-4, 4, 25)]
    shifts = [-1, -0.5, 0, 0.5, 1]
    points = [GridPoint("", xy, value(*xy), expected=tuple(value(*xy, k) for k in shifts)) for xy in places]
    contour = find_contour(("x", "y"), points, 0.05)
    for (line,), shift in zip((contour.observed, *contour.expected), [0, *shifts], strict=True):
        x, y = np.transpose(line) / [[1], [100]]
        assert line[0] == line[-1] and np.hypot(x, y) == pytest.approx(4 - 1.96 - shift, abs=0.03)
        assert abs(np.diff(np.unwrap(np.arctan2(y, x))).sum()) == pytest.approx(2 * math.pi)
    (arc,) = find_contour(("x", "y"), [point for point in points if point.values[0] >= 0], 0.05).observed
    assert arc[0][0] == arc[-1][0] == 0 and arc[0][1] == pytest.approx(-arc[-1][1])


def test_one_bad_point_loses_no_other(run, tmp_path):
    impossible = document()
    impossible["channels"]["other"] = {"observed": [1], "samples": {"nothing": {"yields": [0]}}}
    for name, content in {"a": document(10), "b": {"channels": 3}, "c": impossible, "d": document(60)}.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    files = sorted(tmp_path.iterdir())
    result = run("grid", *files, "--masses", "100:400:100", "--method", "asymptotic", "--json")
    a, b, c, d = result.json()["points"]
    assert result.status == 3 and "b.json" in b["error"] and "no sample can" in c["error"] and c["cls"] is None
    assert (a["values"], d["values"], a["excluded"], d["excluded"]) == ([100], [400], False, True)
    assert "failed" in run("grid", *files, "--method", "asymptotic", "--export", tmp_path / "grid.csv").out
    assert (tmp_path / "grid.csv").read_text().count("failed") >= 2


def test_the_masses_of_a_datacard(run, data):
    card = data / "datacards/ci/template-analysis_shapeInterp.txt"
    found = run("grid", card, "--masses", "200", "--method", "asymptotic", "--json").json()
    assert found["points"][0]["cls"] == cls(fivesigma.load(card, mass=200), method="asymptotic").cls


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "needs --patchset"),
        (["--masses", "1,x"], "'x' is neither"),
        (["--masses", "5:1:1"], "is neither"),
        (["--masses", "1:2:0"], "is neither"),
        (["--masses", "0:1e9:1"], "limit"),
        (["--masses", "1,1"], "twice"),
        (["--masses", "1,2"], "--mass is for a datacard"),
        (["example:overlap", "--masses", "1"], "1 for 2 models"),
        (["example:overlap", "--only", "other"], "no point is named"),
        (["example:overlap", "--cl", 95], "0.95"),
        (["example:overlap", "--method", "asymptotic", "--toys", 10], "draws no toys"),
    ],
)
def test_bad_grids_are_refused(run, arguments, message):
    result = run("grid", "example:wh", *arguments)
    assert result.status == 2 and message in result.err


def test_a_grid_resumes_and_tops_up_only_near_the_contour(tmp_path, monkeypatch):
    models, options, tested, test = by_signal(5, 31, 90), {"ensemble": "plug-in", "threads": 1}, [], scan.PointTest._cls

    def breaking(self, model):
        tested.append(model)
        if len(tested) == 3:
            raise MemoryError
        return test(self, model)

    whole = grid(models, precision=0.03, **options)
    monkeypatch.setattr(scan.PointTest, "_cls", breaking)
    with pytest.raises(MemoryError):
        grid(models, precision=0.03, save=tmp_path / "grid.ck", **options)
    assert grid(models, precision=0.03, save=tmp_path / "grid.ck", **options).to_dict() == whole.to_dict()
    finer = grid(models, precision=0.02, save=tmp_path / "grid.ck", **options)
    assert tested[3:] == [models[90], models[31]] and finer.points[1].cls_error < whole.points[1].cls_error
    with pytest.raises(InputError, match="another signals"):
        grid(by_signal(5, 31, 90, observed=100), save=tmp_path / "grid.ck", **options)


def test_shards_split_a_grid_by_points(tmp_path):
    models, files = by_signal(10, 20, 40, 60), [tmp_path / f"{k}.ck" for k in range(5)]
    for k, file in enumerate(files, 1):
        grid(models, method="asymptotic", shard=(k, 5), save=file)
    assert numbers(merge(files)) == numbers(grid(models, method="asymptotic"))
    assert [point.name for point in merge(files[:3]).points] == ["10", "20"]


def test_1lbb_matches_pyhf_or_has_a_lower_minimum(data):
    folder = data / "histfactory/patchsets/1Lbb"
    signals = fivesigma.SignalPoints(folder / "BkgOnly.json", folder / "patchset.json.gz")
    rows = csv.DictReader((folder / "pyhf_cls.csv").read_text().splitlines())
    theirs = {(float(r["m1"]), float(r["m2"])): (float(r["cls"]), float(r["expected_cls"])) for r in rows}
    points = grid(signals, method="asymptotic").points
    different = [p for p in points if (p.cls, p.expected[2]) != pytest.approx(theirs[p.values], rel=1e-3, abs=0)]
    assert len(points) == len(theirs) == 125 and len(different) < 15

    background = json.loads((folder / "BkgOnly.json").read_text())
    patches = json.loads(gzip.decompress((folder / "patchset.json.gz").read_bytes()))["patches"]
    for point in different:
        (patch,) = (one["patch"] for one in patches if one["metadata"]["name"] == point.name)
        workspace = pyhf.Workspace(apply_patch(background, patch, point.name), validate=False)
        ours = statistics_in_pyhf(workspace, Analysis(signals[point.name].model))
        assert ours == pytest.approx(statistics_behind(point.cls, point.expected[2]), abs=1e-3)
        rise = statistics_behind(*theirs[point.values]) - ours
        assert rise.min() > -1e-3 and rise.max() > 1e-3


def statistics_behind(observed, expected):
    """q on the data and on the Asimov data, from the asymptotic CLs and its median."""
    reach = stats.norm.isf(expected / 2)
    shift = optimize.brentq(lambda d: stats.norm.sf(d + reach) / stats.norm.sf(d) - observed, -reach, 10, xtol=1e-12)
    return np.array([(shift + reach) ** 2 if shift < 0 else reach**2 + 2 * reach * shift, reach**2])


def statistics_in_pyhf(workspace, analysis):
    """The same two from pyhf's likelihood, at our minima."""
    model, index = workspace.model(validate=False), {name: k for k, name in enumerate(analysis.likelihood.names)}

    def translated(minimum):
        pairs = zip(model.config.par_names, model.config.suggested_init(), strict=True)
        return np.array([minimum.point[index[name]] if name in index else start for name, start in pairs])

    asimov = model.expected_data(translated(analysis.observed.at(0)))
    return np.array(
        [
            2 * (model.logpdf(translated(fits.free()), data) - model.logpdf(translated(fits.at(1)), data))[0]
            for fits, data in ((analysis.observed, workspace.data(model)), (analysis.asimov(), asimov))
        ]
    )

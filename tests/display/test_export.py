import csv
import math

import pytest
import yaml

import fivesigma as fs


def model(signal=3.0):
    return fs.build(c=fs.channel([5], s=fs.sample([signal], signal=True), b=fs.sample([4], rate={"x": 0.2})))


def rows(path):
    with open(path, newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_a_limit_keeps_every_digit(run, tmp_path):
    found = run("limit", "example:wh", "--method", "asymptotic", "--json", "--export", tmp_path / "a.csv").json()
    (row,) = rows(tmp_path / "a.csv")
    bands = [float(row[f"expected{band}"]) for band in ("_minus2", "_minus1", "", "_plus1", "_plus2")]
    assert (float(row["observed"]), bands, row["cl"]) == (found["observed"], found["expected"], "95%")


def test_limits_as_a_hepdata_table(tmp_path):
    limits = {mass: fs.limit(model(signal), method="asymptotic") for mass, signal in ((100, 3), (200, 0))}
    fs.export(limits, tmp_path / "a.yaml", label="mass")
    table = yaml.safe_load((tmp_path / "a.yaml").read_text())
    assert table["independent_variables"] == [{"header": {"name": "mass"}, "values": [{"value": 100}, {"value": 200}]}]
    first, missing = table["dependent_variables"][1]["values"]
    assert missing == {"value": "-"}
    assert first["value"] + first["errors"][1]["asymerror"]["minus"] == pytest.approx(limits[100].expected[0])


def test_a_scan(run, tmp_path):
    found = run("scan", "example:wh", "--json", "--export", tmp_path / "a.csv").json()
    assert [float(row["rise"]) for row in rows(tmp_path / "a.csv")] == found["rise"]


def test_names_in_a_grid_stay_text_in_a_spreadsheet(tmp_path):
    grid = fs.grid({"=1+1": model(), "@µ, x": model(30)}, method="asymptotic")
    fs.export(grid, tmp_path / "a.csv")
    found = rows(tmp_path / "a.csv")
    assert [row["point"] for row in found] == ["'=1+1", "'@µ, x"]
    assert [row["verdict"] for row in found] == ["not excluded", "excluded"]
    assert math.isclose(float(found[0]["cls"]), grid.points[0].cls)
    fs.export(grid, tmp_path / "a.yaml")
    assert (
        yaml.safe_load((tmp_path / "a.yaml").read_bytes())["independent_variables"][0]["values"][0]["value"] == "=1+1"
    )


def test_an_export_replaces_an_export_but_no_model(run, tmp_path):
    fs.convert(model(), path := tmp_path / "model.yaml")
    before = path.read_bytes()
    assert run("scan", path, "--export", path).status == 2
    assert path.read_bytes() == before
    assert [run("scan", path, "--export", tmp_path / "a.yaml").status for _ in range(2)] == [0, 0]


def test_other_results_are_refused(tmp_path):
    with pytest.raises(fs.InputError, match="only limits, scans and grids"):
        fs.export(fs.fit(model()), tmp_path / "a.csv")

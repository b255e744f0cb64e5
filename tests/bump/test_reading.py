"""Spectra as people save them."""

import hist
import numpy as np
import pytest
import uproot
import yaml

from fivesigma import InputError
from fivesigma.io.spectrum import holds_spectrum, read_spectrum, template_values, to_spectrum

CLEAN = "low,high,count,top\n0,0.5,1200,9.5\n0.5,1,7,8\n1,2.25,0,1e-1\n"
ORDERS = [3, 2, 1, 0], [0, 1, 3, 2]
EDGES, COUNTS, TOP = np.array([0, 0.5, 1, 2.25]), np.array([1200.0, 7, 0]), np.array([9.5, 8, 0.1])


def check(spectrum, template="top"):
    np.testing.assert_array_equal(spectrum.edges, EDGES)
    np.testing.assert_array_equal(spectrum.counts, COUNTS)
    np.testing.assert_array_equal(template_values(spectrum, template, "background"), TOP)


def saved(tmp_path, text, name="spectrum.txt"):
    (tmp_path / name).write_bytes(text.encode())
    return tmp_path / name


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", " , "),
        CLEAN.upper(),
        CLEAN.replace("top\n", "top\nGeV,GeV,events,events\n"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "2015 diphoton spectrum, 3.2 per fb\n\n" + CLEAN,
        "A title,,,\n" + CLEAN.replace("\n", ",,\n") + ",,,\n",
        "# made by: a, b, c, d\n" + CLEAN.replace("\n1,", "\n# 1,2,3,4\n\n1,").replace("9.5", "9.5 # peak"),
        "# " + CLEAN.replace(",", " "),
        "".join(",".join(f'"{cell}"' for cell in line.split(",")) + "\n" for line in CLEAN.split()),
        "".join(f"{index},{line}\n" for index, line in zip(("", 0, 1, 2), CLEAN.split(), strict=True)),
        "".join(f",{line}\n" for line in CLEAN.split()),
        *("\n".join(",".join(np.array(line.split(","))[order]) for line in CLEAN.split()) for order in ORDERS),
    ],
)
def test_ways_to_save_a_table(tmp_path, text):
    assert holds_spectrum(saved(tmp_path, text))
    check(read_spectrum(saved(tmp_path, text)))


def test_errors_are_not_taken_for_edges(tmp_path):
    spectrum = read_spectrum(saved(tmp_path, "from,to,count,error_low,error_high\n0,1,9,2,3\n"))
    assert (spectrum.edges.tolist(), list(spectrum.columns)) == ([0, 1], ["error_low", "error_high"])


def test_columns_without_a_header_have_numbers(tmp_path):
    check(read_spectrum(saved(tmp_path, CLEAN.partition("\n")[2])), "4")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\n1,2.25", "\n1.5,2.25", "line 4: there is a gap"),
        ("\n1,2.25", "\n0.75,2.25", "line 4: the bins overlap"),
        ("0.5,1,7,8\n1,2.25,0,1e-1", "1,2.25,0,1e-1\n0.5,1,7,8", "line 4: the edges are not sorted"),
        ("0.5,1,", "1,0.5,", "line 3: the high edge"),
        (",7,", ",-7,", "line 3: the count -7 is negative"),
        (",7,", ",7.3,", "line 3: .* density"),
        ("count", "density", "line 2: 'density' is a density"),
        (",7,", ",nan,", "line 3: .* finite"),
        (",7,", ",,", "line 3: the count is missing"),
        ("\n0,0.5", "\nO,0.5", "line 2: the low edge 'O' is not a number"),
        ("\n0,0.5", "\n#N/A,0.5", "line 2: the low edge '#N/A' is not a number"),
        ("1200", '"1,200"', "line 2: the comma"),
        (",7,8", ",7,8,9", "line 3: has 5 columns"),
        ("1e-1\n", "1e-1\nTotal,,1207\n", "line 5: the low edge 'Total'"),
        (CLEAN, "low,high,count\n", "no row of numbers"),
        (CLEAN, "1,5\n2,6\n", "line 1: the count is missing"),
    ],
)
def test_faults_name_their_row(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        read_spectrum(saved(tmp_path, CLEAN.replace(old, new)))


def test_a_bad_column_matters_only_when_it_is_used(tmp_path):
    spectrum = read_spectrum(saved(tmp_path, CLEAN.replace(",8\n", ",many\n")))
    with pytest.raises(InputError, match="line 3: the top 'many' is not a number"):
        template_values(spectrum, "top", "background")


def test_hepdata(tmp_path):
    def variable(process, values):
        qualifiers = [{"name": "SQRT(S)", "value": 13000}, {"name": "process", "value": process}]
        return {
            "header": {"name": "Events"},
            "qualifiers": qualifiers,
            "values": [{"value": v} for v in values.tolist()],
        }

    bins = [{"low": low, "high": high} for low, high in zip(EDGES[:-1].tolist(), EDGES[1:].tolist(), strict=True)]
    table = {
        "independent_variables": [{"header": {"name": "mass"}, "values": bins}],
        "dependent_variables": [variable("top", TOP), variable("Data", COUNTS)],
    }
    path = saved(tmp_path, yaml.safe_dump(table), "table.yaml")
    assert holds_spectrum(path)
    check(read_spectrum(path))
    bins[1] = {"value": 0.75}
    with pytest.raises(InputError, match="row 2: there is no 'low'"):
        read_spectrum(saved(tmp_path, yaml.safe_dump(table), "table.yaml"))


def test_root_and_uhi_histograms_and_arrays(tmp_path):
    with uproot.recreate(tmp_path / "hists.root") as file:
        file["region/data"], file["top"], file["other"] = (COUNTS, EDGES), (TOP, EDGES), (TOP, EDGES + 1)
    spectrum = read_spectrum(f"{tmp_path}/hists.root:region/data")
    check(spectrum)
    with pytest.raises(InputError, match="edges are not those of the data"):
        template_values(spectrum, "other", "background")
    with pytest.raises(InputError, match="name the data's histogram"):
        read_spectrum(tmp_path / "hists.root")
    counts, top = (hist.Hist(hist.axis.Variable(EDGES), data=values) for values in (COUNTS, TOP))
    check(to_spectrum(counts), top)
    check(to_spectrum((COUNTS, EDGES)), list(TOP))
    with pytest.raises(InputError, match=r"bin 0: .* density"):
        to_spectrum(top)

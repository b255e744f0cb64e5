import random

import hist
import numpy as np
import pytest
import uproot
from root_helpers import histogram, write_root

from fivesigma import InputError
from fivesigma.io.root_files import Histogram, open_root_file, read_histogram


def assert_same(found, expected):
    np.testing.assert_array_equal(found.values, expected.values)
    np.testing.assert_array_equal(np.nan_to_num(found.variances), expected.variances)  # as uproot does
    for own, other in zip(found.edges, expected.edges, strict=True):
        np.testing.assert_allclose(own, other, rtol=1e-14)


def test_the_last_axis_is_fastest(tmp_path):
    made = histogram([[1, 2, 3], [4, 5, 6]], [[6, 5, 4], [3, 2, 1]], edges=[[0, 1, 4], [2, 3, 5, 9]])
    expected = Histogram(np.arange(1, 7), np.arange(6, 0, -1) ** 2, ([0, 1, 4], [2, 3, 5, 9]))
    assert_same(Histogram.from_uhi(made), expected)
    assert_same(read_histogram(write_root(tmp_path / "a.root", {"deep/er/h": made}), "/deep/er/h"), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_overflow_is_left_out_and_unweighted_variances_are_the_counts(tmp_path, dtype):
    axis = uproot.writing.identify.to_TAxis("xaxis", "", 2, 10.0, 30.0)
    made = uproot.writing.identify.to_TH1x("h", "", np.array([9, 3, 4, 9], dtype), 0, 0, 0, 0, 0, np.array([]), axis)
    found = read_histogram(write_root(tmp_path / "a.root", {"h": made}), "h")
    assert_same(found, Histogram([3, 4], [3, 4], ([10, 20, 30],)))


def test_published_files_read_as_in_uproot(data):
    compared = 0
    for path in sorted(data.rglob("*.root")):
        file = open_root_file(path)
        names = [name for name, kind in file.names.items() if kind.startswith("TH")]
        with uproot.open(path) as reference:
            for name in names[:: len(names) // 8 + 1]:
                assert_same(file.histogram(name), Histogram.from_uhi(reference[name]))
                compared += 1
    assert compared > 100


def test_the_last_version_counts_and_a_changed_file_is_read_again(tmp_path):
    path = write_root(tmp_path / "a.root", {"h": [1]})
    assert read_histogram(path, "h").values == [1]
    with uproot.update(path) as file:
        file["h"] = histogram([2])
    assert (read_histogram(path, "h").values, read_histogram(path, "h;1").values) == ([2], [1])


def test_refusals(tmp_path, monkeypatch):
    path = write_root(tmp_path / "a.root", {"signal": [1], "text": "words"})
    (tmp_path / "plain.root").write_text("no ROOT file")
    for file, name, message in [
        (path, "signl", "no histogram 'signl'; did you mean 'signal'"),
        (path, "text", "is a TObjString, not a histogram"),
        (tmp_path / "none.root", "h", "no such ROOT file"),
        (tmp_path, "h", "is not a ROOT file"),
        (tmp_path / "plain.root", "h", "cannot read it as a ROOT file"),
        (path.as_uri(), "signal", "only files on this machine"),
    ]:
        with pytest.raises(InputError, match=message):
            read_histogram(file, name)
    monkeypatch.setitem(open_root_file(path).names, "w", "RooWorkspace")
    with pytest.raises(InputError, match="'w' is a RooWorkspace"):
        read_histogram(path, "w:pdf")
    with pytest.raises(InputError, match="means, not counts"):
        Histogram.from_uhi(hist.Hist.new.Reg(2, 0, 1).Mean())


def test_a_cut_file_is_read_rightly_or_refused(tmp_path):
    whole = write_root(tmp_path / "a.root", {"d/h": [1, 2]}).read_bytes()
    refused = 0
    for length in random.Random(1).sample(range(2500), 40):
        (tmp_path / f"{length}.root").write_bytes(whole[:length])
        try:
            assert read_histogram(tmp_path / f"{length}.root", "d/h").values.tolist() == [1, 2]
        except InputError:
            refused += 1
    assert refused > 10

import pytest
from random_models import counting

import fivesigma


def test_an_export_replaces_an_earlier_one_but_no_other_table(tmp_path):
    result, path = fivesigma.limit(counting(1, 3, 2), method="asymptotic"), tmp_path / "table.csv"
    for _ in range(2):
        fivesigma.export(result, path)
    path.write_text("low,high,count\n0,1,5\n")
    with pytest.raises(fivesigma.InputError, match="exists already"):
        fivesigma.export(result, path)
    assert path.read_text() == "low,high,count\n0,1,5\n"

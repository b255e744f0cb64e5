"""Cards with histograms, against Combine's formulas written out."""

import numpy as np
import pytest
from root_helpers import histogram, write_root, yields

from fivesigma import InputError
from fivesigma.io.datacard import masses, read_datacard
from fivesigma.model import Gaussian, Poisson

CARD = """\
shapes * * shapes.root $CHANNEL/$PROCESS $CHANNEL/$PROCESS_$SYSTEMATIC
bin sr
observation -1
bin sr sr
process sig bkg
process 0 1
rate -1 -1
"""
HISTOGRAMS = {
    "data_obs": [30, 12, 4],
    "sig": [1, 4, 2],
    "bkg": [25.0, 10.0, 2.0],
    "bkg_jesUp": [24.0, 14.0, 4.0],
    "bkg_jesDown": [26.0, 8.0, 0.5],
    "bkg_pdfUp": [28.0, 9.0, 2.5],
    "bkg_pdfDown": [23.0, 10.5, 2.0],
}


@pytest.fixture
def read(tmp_path):
    def read(rows="", card=CARD, mass=None, **histograms):
        write_root(tmp_path / "shapes.root", {f"sr/{name}": h for name, h in (HISTOGRAMS | histograms).items()})
        (tmp_path / "card.txt").write_text(card + rows)
        return read_datacard(tmp_path / "card.txt", mass)

    return read


def step(x):
    return np.sign(x) if abs(x) >= 1 else (15 * x - 10 * x**3 + 3 * x**5) / 8


def combine_background(thetas, scales, logarithmic=False, renormalise=True):
    nominal = np.array(HISTOGRAMS["bkg"])
    measure = (lambda h: np.log(h / h.sum())) if logarithmic else (lambda h: h / h.sum())
    shape, total = measure(nominal), nominal.sum()
    for name, theta in thetas.items():
        up, down = (np.array(HISTOGRAMS[f"bkg_{name}{side}"]) for side in ("Up", "Down"))
        x, even = scales[name] * theta, measure(up) + measure(down) - 2 * measure(nominal)
        shape = shape + x / 2 * (measure(up) - measure(down) + even * step(x / min(1, *scales.values())))
        high, low = (scales[name] * np.log(side.sum() / nominal.sum()) for side in (up, down))
        total *= np.exp(theta * ((high - low) / 2 + step(2 * theta) * (high + low) / 2))
    shape = np.exp(shape) if logarithmic else np.maximum(shape, 0)
    return total * shape / (shape.sum() if renormalise else 1)


@pytest.mark.parametrize("kind", ["shape", "shapeN", "shape?"])
@pytest.mark.parametrize("scales", [{"jes": 1, "pdf": 1}, {"jes": 2, "pdf": 0.5}])
def test_morphing(read, kind, scales):
    model = read("".join(f"{name} {kind} - {scale}\n" for name, scale in scales.items()))
    for jes, pdf in [(0, 0), (0.1, -0.7), (-0.4, 0.3), (1.5, 2), (-3, 1)]:
        expected = combine_background({"jes": jes, "pdf": pdf}, scales, logarithmic=kind == "shapeN")
        assert yields(model, r=0, jes=jes, pdf=pdf) == pytest.approx(expected, rel=1e-9, abs=1e-9)


def test_with_bin_errors_a_floored_shape_is_not_renormalised(read):
    expected = combine_background({"jes": -3}, {"jes": 1}, renormalise=False)
    assert expected[2] == 0
    assert yields(read("jes shape - 1\nsr autoMCStats -1"), r=0, jes=-3) == pytest.approx(expected, abs=1e-9)


def test_the_second_histogram_mode_morphs_whole_templates(read):
    assert yields(read("jes shape - 1\nsr autoMCStats -1 0 2"), r=0, jes=2) == pytest.approx([23, 18, 6])


def test_an_optional_shape_without_histograms_is_a_rate_and_a_renamed_one_keeps_its_histograms(read):
    model = read("jes shape? 1.5 1\nnuisance edit rename bkg sr jes scale")
    assert yields(model, jes=1, scale=1) == pytest.approx([25.5, 20, 7])


def test_the_rate_sets_the_total_unless_there_are_bin_errors(read):
    card = CARD.replace("rate -1 -1", "rate -1 37.3")
    assert yields(read(card=card), r=0).sum() == pytest.approx(37.3)
    assert yields(read("* autoMCStats 0", card), r=0).sum() == pytest.approx(37)


def test_bin_errors(read):
    model = read(
        "k rateParam sr bkg 2\nsr autoMCStats 10",
        data_obs=[1] * 5,
        sig=histogram([1, 4, 2, 1, 1], [0.3, 0.1, 3, 0, 0.5]),
        bkg=histogram([25, 10, 2, 1, 3], [2, 5, 0.9, 1, 0]),
    )
    constraints = {p.name.removeprefix("prop_binsr_"): p.constraint for p in model.parameters if p.groups}
    assert constraints == {
        "bin0": Gaussian(),
        "bin1_sig": Gaussian(),
        "bin1_bkg": Poisson(4, 4),
        "bin2_sig": Gaussian(),
        "bin2_bkg": Poisson(5, 5),
        "bin3_bkg": Poisson(1, 1),
    }
    pulls = {"bin0": 1.5, "bin1_sig": -1, "bin1_bkg": 1.2, "bin2_sig": 0.5}
    found = yields(model, r=3, **{f"prop_binsr_{name}": pull for name, pull in pulls.items()})
    assert found == pytest.approx([53 + 1.5 * np.hypot(0.9, 4), 3 * 3.9 + 24, 3 * 3.5 + 4, 5, 9])


def test_signal_can_count_towards_the_events_of_a_bin(read):
    counts = [len(read(f"sr autoMCStats 12 {included}").parameters) for included in (0, 1)]
    assert counts == [1 + 1 + 2 + 2, 1 + 1 + 1 + 2]


def test_the_mass_in_histogram_names(read, tmp_path):
    card = "shapes sig * shapes.root sr/sig$MASS\n" + CARD
    signals = {"sig90": [1, 1, 1], "sig125.5": [2, 2, 2], "sig90_jesUp": [1, 2, 1]}
    assert read(card=card, mass=90.0, **signals).channels[0].samples[0].yields[0] == 1
    assert masses(tmp_path / "card.txt") == (90, 125.5)
    with pytest.raises(InputError, match=r"choose a mass with --mass; its files have 90, 125\.5"):
        read(card=card, **signals)
    model = read(card=card.replace("rate -1", "rate 6"), **signals)
    assert model.channels[0].samples[0].yields[0] == 2 and "$MASS is 125.5" in model.notes[0]


def test_the_mass_in_file_names(read, tmp_path):
    for mass in (300, 40):
        (tmp_path / f"m{mass}").mkdir()
        write_root(tmp_path / f"m{mass}/signal.root", {"h": [mass] * 3})
    model = read(card="shapes sig sr m$MASS/signal.root h\n" + CARD, mass="40")
    assert model.channels[0].samples[0].yields[0] == 40
    assert masses(tmp_path / "card.txt") == (40, 300)


@pytest.mark.parametrize(
    ("rows", "changes", "message"),
    [
        ("jer shape - 1", {}, "line 8: process 'bkg' in channel 'sr': .* no histogram 'sr/bkg_jerUp'"),
        ("jes shape - 1\npdf shapeN - 1", {}, "line 9: .* both shape and shapeN"),
        ("jes shape - 1", {"bkg_jesUp": [0, 0, 0]}, "line 8: .* both must be positive"),
        ("jes shape - 1", {"bkg_jesUp": [1, 2]}, "line 8: jesUp .* has 2 bins"),
        ("", {"sig": [1, 2]}, "sample 'sig', yields: has 2 bins"),
        ("", {"card": CARD.replace("rate -1", "rate 8")}, "line 7: .* is 8, but its histogram holds 7"),
        ("", {"card": CARD.replace("observation -1", "observation 47")}, "line 3: .* histogram holds 46"),
        ("sr autoMCStats 0", {"sig": histogram([1, 1, 1], [1, np.nan, 1])}, "line 8: .* not finite"),
    ],
)
def test_refusals(read, rows, changes, message):
    with pytest.raises(InputError, match=message):
        read(rows, **changes)

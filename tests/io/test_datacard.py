"""Counting cards: their grammar, and each line against its formula."""

import math
import random
import re

import numpy as np
import pytest
from root_helpers import log_densities, yields
from scipy import stats

from fivesigma import InputError
from fivesigma.io.datacard import read_datacard
from fivesigma.model import Gaussian, Rate, Uniform

HEADER = """\
imax 2
jmax 1
kmax *
bin          sr  cr
observation  12  50
bin      sr   sr   cr
process  sig  bkg  bkg
process  0    1    1
rate     3    8    40
"""


@pytest.fixture
def read(tmp_path):
    def read(rows="", header=HEADER, **options):
        (tmp_path / "card.txt").write_bytes((header + rows).encode())
        return read_datacard(tmp_path / "card.txt", **options)

    return read


def rates(model):
    return {
        (channel.name, sample.name, effect.parameter): (round(effect.down, 6), round(effect.up, 6))
        for channel in model.channels
        for sample in channel.samples
        for effect in sample.effects
        if isinstance(effect, Rate)
    }


@pytest.mark.parametrize(("theta", "factor"), [(-2, 0.81), (-0.5, 0.948683), (0.25, 1.063460), (2, 1.69)])
def test_asymmetric_log_normal(read, theta, factor):
    model = read("x lnN 1.2 0.9/1.3 -")
    assert yields(model, r=2, x=theta) == pytest.approx([6 * 1.2**theta + 8 * factor, 40], rel=1e-6)
    assert (model.poi, model.parameter["x"].bounds) == ("r", (-7, 7))


def test_uniform_and_linear_factors(read):
    model = read("u lnU - 2 -\nt trG - - 0.3\nv unif 0 2 0.5 - -")
    assert yields(model, u=0.5, t=-2, v=2) == pytest.approx([3 * 2 + 8 * 2**0.5, 40 * 0.4])
    assert [(model.parameter[n].constraint, model.parameter[n].bounds) for n in "uv"] == [
        (Uniform(), (-1, 1)),
        (Uniform(), (0, 2)),
    ]


def test_gamma_priors(read):
    model = read("n gmN 4 - 2 -\nm gmM - - 0.3")
    n, m = np.array([5, 2.5, 7]), np.array([1, 0.7, 1.4])
    expected = stats.poisson.logpmf(12, 3 + 2 * n) + stats.poisson.logpmf(50, 40 * m) + stats.poisson.logpmf(4, n)
    expected += stats.gamma.logpdf(m, 1 / 0.3**2, scale=0.3**2)
    found = log_densities(model, [{"n": a, "m": b} for a, b in zip(n, m, strict=True)])
    assert found == pytest.approx(expected - expected[0])
    assert model.parameter["n"].value == 5


def test_an_empty_control_region_lets_the_background_rise(read):
    assert yields(read("n gmN 0 - 0.2 -", HEADER.replace(" 8 ", " 0 ")), n=3)[0] == pytest.approx(3.6)


def test_rate_parameters_formulas_and_constraints(read):
    model = read(
        """
        both rateParam s* b?g (@0 * @1 * MH / 125) k,transfer
        k rateParam * bkg 2 [0, 9]
        k rateParam sr sig 5
        transfer extArg 0.5
        transfer param 0.6 -0.1/+0.2
        lumi extArg 3 [const]
        scaled rateParam cr bkg @0 lumi
        k flatParam
        free group = k
        free group += transfer
        """,
        mass=250,
    )
    assert yields(model, k=3, transfer=0.7) == pytest.approx([3 * 3 + 8 * 3 * 3 * 0.7 * 2, 40 * 3 * 3])
    k, transfer = model.parameter["k"], model.parameter["transfer"]
    assert (k.value, k.bounds, k.constraint, k.groups) == (2, (0, 9), None, ("free",))
    assert (transfer.value, transfer.constraint) == (0.6, Gaussian(0.6, 0.2, 0.1))
    assert transfer.bounds == pytest.approx((0.2, 1.4))
    assert model.parameter["lumi"].fixed
    assert "line 13: 'k' was defined otherwise" in model.notes[0]


def test_a_second_strength_on_the_card(read):
    model = read("own rateParam * sig 1").with_poi("own").fix(r=1)
    assert yields(model, own=2)[0] == 14


ROWS = "a lnN 1.3 1.3 -\nb lnN - 1.4 1.4\n"
A = {("sr", "sig", "a"): 1.3, ("sr", "bkg", "a"): 1.3}
B = {("sr", "bkg", "b"): 1.4, ("cr", "bkg", "b"): 1.4}
SUM = math.exp(math.hypot(math.log(1.3), math.log(1.4)))


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        ("add sig * c lnN 1.1", A | B | {("sr", "sig", "c"): 1.1}),
        ("add bkg .r a lnN 1.4 addq", A | B | {("sr", "bkg", "a"): SUM, ("cr", "bkg", "a"): 1.4}),
        ("add sig sr a lnN 1.5 overwrite", A | B | {("sr", "sig", "a"): 1.5}),
        ("drop * * [ac]", B),
        ("drop si sr a ifexists", A | B),
        ("rename b c", A | {("sr", "bkg", "c"): 1.4, ("cr", "bkg", "c"): 1.4}),
        ("rename bkg cr b a", A | {("sr", "bkg", "b"): 1.4, ("cr", "bkg", "a"): 1.4}),
        ("merge bkg * a b", A | {("sr", "bkg", "a"): SUM, ("cr", "bkg", "a"): 1.4}),
        ("split sig * a c d 1.1 1.2", B | {("sr", "bkg", "a"): 1.3, ("sr", "sig", "c"): 1.1, ("sr", "sig", "d"): 1.2}),
        ("flip sig * a p2n", A | B | {("sr", "sig", "a"): 1 / 1.3}),
        ("flip sig * a n2p", A | B),
    ],
)
def test_edits(read, edit, expected):
    model = read(f"{ROWS}nuisance edit {edit}", HEADER.replace("kmax *", "kmax 7"))
    assert rates(model) == {key: (round(1 / up, 6), round(up, 6)) for key, up in expected.items()}


def test_edits_of_parameters(read):
    edits = ["changepdf a lnU", "freeze b|k", "rename k j"]
    rows = "k extArg 2\nf rateParam cr bkg 2*@0 k\ng group = k a\n"
    model = read(ROWS + rows + "\n".join(f"nuisance edit {edit}" for edit in edits))
    assert model.parameter["a"].constraint == Uniform()
    assert [p.name for p in model.parameters if p.fixed] == ["b", "j"]
    assert (model.nominal["f"], model.parameter["j"].groups) == (4, ("g",))


def test_an_old_card(read):
    header = (
        "Rate of rare decays\ndate 2011\nimax 2 channels\nObservation 12 50\nbin 1 1 2\nprocess 0 1 1\nrate 3 8 40\n"
    )
    model = read("1 lnN 1.2 0 0.00 20% on the signal\nall group = 1", header)
    assert yields(model, r=2, theta1=1) == pytest.approx([15.2, 40])
    assert [channel.observed[0] for channel in model.channels] == [12, 50]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\N{BYTE ORDER MARK}" + text.replace("\n", "\r\n"),
        lambda text: re.sub(" +", "\t", text),
        lambda text: text.replace(" ", "\N{NO-BREAK SPACE}"),
        lambda text: re.sub("imax|bin|observation|process|rate|lnN|Param", lambda word: word[0].upper(), text),
        lambda text: (
            "Shapes of things\nProcess notes\nObservation of nothing\n\n" + text.replace("\n", "  # why\n\n------\n")
        ),
        lambda text: text.replace(" 40", " 4e1").replace("1.3", "+13E-1").replace(" - ", " --- "),
        lambda text: re.sub("(process.*\n)(process.*\n)", r"\2\1", text),
    ],
)
def test_a_card_as_people_save_it(read, saved):
    text = HEADER.replace("bkg", "fond_é") + ROWS + "k rateParam * fond_é 1 [0,5]\n"
    assert read(header=saved(text)).digest == read(header=text).digest


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a lnN 1.1 1.1", "'a' has 2 values for 3 columns"),
        ("a lnN 1.1 - - 1.1", "'a' has 4 values for 3 columns"),
        ("a lnN 1,1 - -", "write decimals with a point"),
        ("a lnN -0.1 - -", "must be positive"),
        ("a lnN nan - -", "must be a number"),
        ("a lnM 1.1 - -", "unknown type 'lnM'"),
        ("a gmN 4 - 0.5 -", "is 2, but its rate is 8"),
        ("a gmM 0.1 0.2 -", "one relative uncertainty"),
        ("a shape 1 - -", "needs a 'shapes' line"),
        ("a\0 lnN 1.1 - -", "control character"),
        ("a discrete", "RooWorkspace"),
        ("a rateParam * sig xs.root:w", "RooWorkspace"),
        ("a extArg xs.root:w", "RooWorkspace"),
        ("a rateParam sr bkgd 1", "did you mean 'bkg'"),
        ("a rateParam sr bkg 7 [0,5]", "outside its range"),
        ("a rateParam sr bkg @0*@1 r", "@1 is not among the 1 arguments"),
        ("a rateParam sr bkg 2*@0 b", "uses 'b', which is not defined"),
        ("a param 0 0", "width must be a positive"),
        ("r lnN 1.1 - -", "is also a signal strength"),
        ("g group = nobody", "no parameter 'nobody'"),
        ("vr autoMCStats 0", "no channel 'vr'"),
        ("nuisance edit drop * * nobody", "matches nothing"),
        ("nuisance edit drop ( * a", "not a regular expression"),
        ("nuisance edit add * * a lnN", "expected 'nuisance edit add PROCESS"),
    ],
)
def test_a_bad_line_is_named(read, rows, message):
    with pytest.raises(InputError, match=rf"card\.txt, line 10: .*{re.escape(message)}"):
        read(rows)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("imax 2", "imax 3", "line 1: imax is 3, but the card has 2"),
        ("jmax 1", "jmax 2", "line 2: jmax is 2"),
        ("kmax *", "kmax 1", "line 3: kmax is 1, but the card has 0"),
        ("12  50", "12", "line 5: has 1 observations for 2 channels"),
        ("12  50", "12 -1", "line 5: channel 'cr' has no observation"),
        ("0    1    1", "0 1 0", "line 8: process 'bkg' is signal"),
        ("8    40", "8", "line 9: has 2 columns"),
        ("8    40", "8 -1", "line 9: the rate of process 'bkg' in channel 'cr' is -1"),
        ("rate", "rates", "has no 'rate' line"),
        ("kmax *", "shape * * a.root $PROCESS", "did you mean 'shapes'"),
        ("kmax *", "shapes * * a.root w:$PROCESS", "line 3: .*'w:\\$PROCESS' is in a RooWorkspace"),
        ("kmax *", "shapes * sr FAKE", "no 'shapes' line covers process 'bkg' in channel 'cr'"),
    ],
)
def test_a_bad_header_is_named(read, old, new, message):
    with pytest.raises(InputError, match=message):
        read(header=HEADER.replace(old, new))


FULL = f"""{HEADER}{ROWS}n gmN 4 - 2 -
m gmM - - 0.3
u unif 0 2 0.5 - -
k rateParam * bkg 2 [0,9]
f rateParam sr sig @0*@1 k,e
e extArg 1
e param 1 -0.1/+0.2 [0,3]
g group = a k
* autoMCStats 0 1 1
nuisance edit add bkg * a lnN 0.9/1.2 overwrite
nuisance edit merge bkg * a b ifexists
nuisance edit rename k j
nuisance edit flip * * a p2n
"""
ODD = [
    *FULL.split(),
    "0",
    "-1",
    "1e308",
    "1e-320",
    "-0",
    "/",
    "0/0",
    "[",
    "[]",
    "[,]",
    "[const]",
    "(",
    "r",
    "shape?",
    "\0",
]


def test_any_card_is_read_or_refused(read):
    rng, outcomes = random.Random(1), []
    for _ in range(1500):
        lines = [line.split() for line in FULL.splitlines()]
        for _ in range(rng.randint(1, 3)):
            words = rng.choice(lines)
            start = rng.randint(0, len(words))
            words[start : start + rng.choice([0, 1, 1, 1, 9])] = rng.choices(ODD, k=rng.choice([0, 1, 1, 1]))
            if rng.random() < 0.2:
                lines.insert(rng.randrange(len(lines)), list(rng.choice(lines)))
        try:
            outcomes.append(bool(read(header="\n".join(map(" ".join, lines))).channels))
        except InputError as error:
            assert "card.txt" in str(error)
            outcomes.append(False)
    assert 50 < sum(outcomes) < 1450

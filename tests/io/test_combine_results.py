"""Published datacards against the results that Combine gave for them."""

import json

import numpy as np
import pytest
from scipy.optimize import brentq

import fivesigma
from fivesigma.engine import Fitter, Landscape, Likelihood
from fivesigma.io.datacard import masses, read_datacard

MULTI_SIGNAL = "tutorials/CAT23001/datacard-5-multi-signal.txt"
SCANNED = [
    "cms_ttgamma_1l/cms-ttg-1l",
    "combine2pyhf/one-bin-stat-bbl",
    "combine2pyhf/one-bin-stat-full",
    "combine2pyhf/one-bin-sys-histosys-corr",
    "combine2pyhf/one-bin-sys-histosys-uncorr",
    "combine2pyhf/one-bin-sys-normsys-corr",
    "combine2pyhf/one-bin-sys-normsys-uncorr",
    "combine2pyhf/two-bin-sys-normfactor",
]


def profile(model, asimov=False):
    """The best fit, and a function that gives twice the rise of -ln L at each minimum for a signal strength."""
    likelihood = Likelihood(model)
    data = likelihood.expected_data(likelihood.nominal) if asimov else likelihood.observed
    landscape = Landscape(Fitter(likelihood), data, uncapped=True)
    best = landscape.free()
    return best.point[likelihood.poi], lambda r: landscape.at(r).minima.deviance - best.deviance


def best_fit_and_errors(model, reach):
    best, rise = profile(model)
    ends = [brentq(lambda r: rise(r)[0] - 1, best, best + 1.5 * step, xtol=1e-4) for step in reach]
    return best, ends[0] - best, ends[1] - best


@pytest.mark.parametrize(
    ("card", "mass", "combine"),
    [
        ("ci/template-analysis_shapeInterp.txt", 200, (0.619, -0.601, 0.608)),
        ("ci/template-analysis_shapeNInterp.txt", 200, (0.603, -0.606, 0.607)),
        ("ci/templ_datacard_largeYields.txt", None, (0.975, -0.083, 0.091)),
        (MULTI_SIGNAL, None, (1.4812, -0.5987, 0.6644)),
        ("tutorials/groups/myanalysis.dc.txt", None, (0.935, -0.629, 0.646)),
    ],
)
def test_best_fit_and_interval(data, card, mass, combine):
    model = fivesigma.load(data / "datacards" / card, mass=mass)
    assert best_fit_and_errors(model, combine[1:]) == pytest.approx(combine, abs=0.01)


def test_the_fit_command_gives_combines_interval(data, run):
    found = run("fit", data / "datacards/ci/template-analysis_shapeInterp.txt", "--mass", 200, "--json").json()
    assert [found["mu"], *found["mu_interval"]] == pytest.approx([0.619, 0.619 - 0.601, 0.619 + 0.608], abs=0.01)


def test_cls_crosses_five_percent_at_combines_asymptotic_limit(data):
    model = fivesigma.load(data / "datacards/tutorials/counting/realistic-counting-experiment.txt")
    below, above = (fivesigma.cls(model, mu=1.628 + step, method="asymptotic").cls for step in (-0.01, 0.01))
    assert below > 0.05 > above


@pytest.mark.parametrize(("poi", "combine"), [("r_ggH", (0.882, -0.749, 0.795)), ("r_qqH", (4.683, -2.746, 3.464))])
def test_two_signal_strengths(data, poi, combine):
    model = read_datacard(data / "datacards" / MULTI_SIGNAL, strengths={"r_ggH": "ggH*", "r_qqH": "qqH_hgg"})
    assert model.poi == "r_ggH" and "r" not in model.parameter
    assert best_fit_and_errors(model.with_poi(poi), combine[1:]) == pytest.approx(combine, abs=0.01)


@pytest.mark.parametrize("kind", ["obs", "asi"])
@pytest.mark.parametrize("card", SCANNED)
def test_likelihood_scan(data, card, kind):
    combine = json.loads((data / "datacards/scans" / f"{card.partition('/')[2]}_{kind}.json").read_text())
    best, rise = profile(fivesigma.load(data / "datacards" / f"{card}.txt"), asimov=kind == "asi")
    assert best == pytest.approx(combine["bf"][0], abs=0.01)
    # At this one point Combine stopped in the second lowest minimum, 0.14 above the lowest.
    rank = {1.3: 1} if (card, kind) == (SCANNED[0], "asi") else {}
    scan = [rise(r)[rank.get(r, 0)] for r in combine["r"]]
    np.testing.assert_allclose(scan, combine["nll"], rtol=0.01, atol=0.005)


def test_every_card_loads_or_says_why_not(data):
    refused, without_signal = {}, set()
    cards = sorted((data / "datacards").rglob("*.txt"))
    for card in cards:
        try:
            model = fivesigma.load(card)
        except fivesigma.InputError as error:
            refused[card.name] = str(error)
            continue
        if model.poi is None:
            without_signal.add(card.stem)
            with pytest.raises(fivesigma.InputError, match="no signal"):
                model.require_poi()
    assert len(cards) > 70
    assert list(refused) == ["simple_sm_datacard.txt"]
    assert "line 18: 'hgg' comes from the RooWorkspace" in refused["simple_sm_datacard.txt"]
    assert without_signal == {
        "datacard_part3_DY_cr",
        "datacard_part3_ttbar_cr",
        "dimuon_control_region",
        "singlemuon_control_region",
    }


def test_masses_of_a_published_card(data):
    assert masses(data / "datacards/tutorials/htt/125/htt_tt.txt") == tuple(range(110, 150, 5))

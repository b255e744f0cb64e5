"""Published ATLAS likelihoods."""

import json

import jsonpatch
import numpy as np
import pyhf
import pytest

import fivesigma
from fivesigma.inference.analysis import Analysis
from fivesigma.inference.statistics import build_statistic
from fivesigma.sampling import Sampler


def load(data, name, excess=False):
    folder = data / "histfactory"
    return fivesigma.load(folder / f"{name}.json", patches=[folder / "excess" / f"{name}.json"] * excess)


def pyhf_rise(data, name, analysis, held, free, excess=False, asimov=None):
    """The difference in -2 ln L between two of our points, by pyhf's own likelihood."""
    folder = data / "histfactory"
    spec = json.loads((folder / f"{name}.json").read_text())
    patch = json.loads((folder / "excess" / f"{name}.json").read_text()) if excess else []
    workspace = pyhf.Workspace(jsonpatch.apply_patch(spec, patch))
    model = workspace.model()
    order = [analysis.likelihood.names.index(parameter) for parameter in model.config.par_names]
    observed = workspace.data(model) if asimov is None else model.expected_data(asimov[order])
    for point in (held, free):
        low, high = np.transpose(model.config.suggested_bounds())
        assert np.all((low <= point[order]) & (point[order] <= high))
    return 2 * (model.logpdf(free[order], observed)[0] - model.logpdf(held[order], observed)[0])


@pytest.mark.parametrize(
    ("name", "mu", "z", "observed", "median"),
    [
        ("sbottom", 0, 0, 0.244437, 0.384326),
        ("2L2J", 6.583, 0.7199, 0.92871, 0.923238),
        ("stau", 0, 0, 0.06214, 0.121275),
        ("1Lbb", 1.072, 1.2428, 0.581297, 0.27971),
        ("ttZ", 1.214, 7.5957, 0.5, 1.8166e-7),
        ("4top", 2.0175, 4.3452, 0.508924, 0.0350688),
    ],
)
def test_asymptotic_values(data, name, mu, z, observed, median):
    model = load(data, name)
    found, excluded = fivesigma.significance(model, method="asymptotic"), fivesigma.cls(model, method="asymptotic")
    assert (found.mu, found.z, excluded.cls, excluded.expected[2]) == pytest.approx((mu, z, observed, median), rel=1e-3)


def test_3l_has_a_lower_asimov_minimum_than_the_one_behind_pyhfs_values(data):
    from fivesigma.inference.asymptotics import profile_cls

    analysis = Analysis(load(data, "3L"))
    statistic, asimov = build_statistic("lhc", analysis, 1, 0), analysis.asimov()
    found = fivesigma.significance(analysis.model, method="asymptotic")
    assert (found.mu, found.z) == pytest.approx((0.2448, 0.8997), rel=1e-3)
    lowest, second = asimov.at(1).minima.deviance[:2]
    poorer = profile_cls(statistic.observe(analysis.observed).value, second)
    assert (poorer.cls, poorer.expected[2]) == pytest.approx((0.0181335, 0.0025491), rel=1e-3)
    null = analysis.observed.at(0).point
    assert pyhf_rise(data, "3L", analysis, asimov.at(1).point, null, asimov=null) == pytest.approx(lowest, abs=0.01)
    assert lowest < second - 2
    assert "Asimov" in " ".join(fivesigma.cls(analysis.model, method="asymptotic").notes)


@pytest.mark.parametrize(
    ("name", "q", "z"),
    [
        ("sbottom", 24.505, 4.89),
        ("3L", 24.763, 4.66),
        ("2L2J", 24.942, 4.87),
        ("4top", 25.721, 5.18),
        ("1Lbb", 26.326, 3.73),
    ],
)
def test_excesses(data, name, q, z):
    result = fivesigma.significance(load(data, name, excess=True), ensemble="plug-in")
    assert result.q == pytest.approx(q, abs=0.01)
    assert result.z == pytest.approx(z, abs=0.05)
    assert result.z_error < 0.0101
    assert result.untrusted is None
    assert name != "1Lbb" or any("displace" in note and "JES" in note for note in result.notes)
    assert name not in ("sbottom", "4top") or not any("displace" in note for note in result.notes)


def test_staus_excess_has_a_lower_null_minimum_than_pyhf_finds(data):
    analysis = Analysis(load(data, "stau", excess=True))
    q = build_statistic("lhc", analysis, 0, 1).observe(analysis.observed).value
    held, free = analysis.observed.at(0).point, analysis.observed.free().point
    assert pyhf_rise(data, "stau", analysis, held, free, excess=True) == pytest.approx(q, abs=1e-6)
    assert q == pytest.approx(11.631, abs=0.01)  # pyhf's own fit gives 13.232


def test_staus_tail_survives_more_starts(data):
    analysis = Analysis(load(data, "stau", excess=True))
    statistic, rng = build_statistic("lhc", analysis, 0, 1), np.random.default_rng(1)
    threshold = statistic.observe(analysis.observed).threshold
    with Sampler() as sampler:
        job = sampler.pilot("stau", analysis.ensemble("plug-in", 0), statistic, threshold).job
    toys, scores = job.sample(rng, 4000)
    tail = np.flatnonzero(scores.values >= threshold)
    scores.audit(tail, 128, rng)
    assert len(tail) > 300
    assert np.average(scores.values[tail] >= threshold, weights=np.exp(toys.log_weights[tail])) >= 0.95


@pytest.mark.parametrize("ensemble", ["plug-in", "prior-predictive"])
@pytest.mark.parametrize("name", ["sbottom", "3L", "2L2J"])
def test_importance_sampling_agrees_with_plain_toys_near_three_sigma(data, name, ensemble):
    model, excess = load(data, name), load(data, name, excess=True)
    mu = (0.31 if (name, ensemble) == ("3L", "prior-predictive") else 0.52) * fivesigma.significance(
        excess, method="asymptotic"
    ).mu
    aimed = fivesigma.significance(model, ensemble=ensemble, inject=mu)
    plain = fivesigma.significance(model, ensemble=ensemble, inject=mu, sampling="plain", toys=150_000)
    assert 2.4 < aimed.z < 3.4
    assert abs(aimed.p - plain.p) < 3.5 * np.hypot(aimed.p_error, plain.p_error)

import numpy as np
import pytest
from random_models import random_model
from scipy import stats

from fivesigma.engine import Likelihood, draw_counts
from fivesigma.sampling import Ensemble, has_prior
from fivesigma.sampling.ensemble import Proposal
from fivesigma.sampling.sources import Gammas, Normals, TruncatedGammas, TruncatedNormals

ONE = np.ones(1)
Z = np.linspace(-6, 6, 25)[:, None]


def test_truncated_priors_map_quantiles():
    normal = TruncatedNormals(Normals(np.arange(1), True, ONE, 2 * ONE), 2 * ONE, 0.5 * ONE, 30 * ONE, ONE < 0)
    np.testing.assert_allclose(normal.value(Z), stats.truncnorm.ppf(stats.norm.cdf(Z), -0.25, 14.5, 1, 2), rtol=1e-6)
    gamma = TruncatedGammas(Gammas(np.arange(1), 1.2 * ONE, 0.2 * ONE), 0 * ONE, 10 * ONE)
    prior = stats.gamma(1.2, scale=5)
    np.testing.assert_allclose(prior.cdf(gamma.value(Z)) / prior.cdf(10), stats.norm.cdf(Z), rtol=1e-7)


def test_a_prior_of_two_widths_is_continuous_at_its_centre():
    split = TruncatedNormals(Normals(np.arange(1), True, 0 * ONE, 3 * ONE), ONE, -np.inf * ONE, np.inf * ONE, ONE < 0)
    x = split.value(Z)
    cumulative = np.where(x < 0, 0.5 * stats.norm.cdf(x), 1 - 1.5 * stats.norm.sf(x / 3))
    np.testing.assert_allclose(cumulative, stats.norm.cdf(Z), rtol=1e-9)


@pytest.mark.parametrize("predictive", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_weights_undo_any_tilt(seed, predictive):
    likelihood, rng, size = Likelihood(random_model(seed, size=2.0)), np.random.default_rng(seed), 20_000
    ensemble = Ensemble(likelihood, likelihood.nominal, likelihood.observed, has_prior(likelihood) & predictive)
    plain = ensemble.draw(rng, size)
    tilts = rng.normal(0, 0.7 / np.sqrt(ensemble.width), (3, ensemble.width)) / plain.numbers.std(axis=0).clip(0.5)
    toys = ensemble.draw(rng, size, Proposal(tilts, np.array([0.2, 0.3, 0.5])))
    weights = np.exp(toys.log_weights) * toys.draws[2] / toys.draws[0]
    features, expected = (
        np.column_stack([np.ones(size), t.numbers > plain.numbers.mean(axis=0)]) for t in (toys, plain)
    )
    weighted = features * weights[:, None]
    error = np.sqrt((weighted.var(axis=0) + expected.var(axis=0) + 1e-4) / size)
    assert np.abs((weighted.mean(axis=0) - expected.mean(axis=0)) / error).max() < 4.5


def test_tabulated_counts_are_poisson():
    means = np.array([0, 1e-3, 0.7, 12.5, 300, 2e4])
    counts = draw_counts(np.random.default_rng(1), means, 400_000)
    assert not counts[:, 0].any()
    for mean, column in zip(means[1:], counts.T[1:], strict=True):
        for k in np.unique(stats.poisson.ppf([1e-4, 0.01, 0.3, 0.5, 0.9, 0.998], mean)):
            p = stats.poisson.cdf(k, mean)
            assert abs(np.mean(column <= k) - p) < 4 * np.sqrt(p * (1 - p) / len(column))

"""The sampler itself: the priors that it implies, and its independence of threads."""

import numpy as np
import pytest
from bayes_helpers import counting
from scipy import stats

from fivesigma.inference.analysis import Analysis
from fivesigma.model import Channel, Gaussian, LogNormal, Model, Parameter, Poisson, Sample, Scale, Uniform
from fivesigma.sampling.posterior import sample_posterior, split_r_hat
from fivesigma.sampling.runner import Runner


def draw(model, size, threads=1, **options):
    analysis = Analysis(model)
    with Runner(threads) as runner:
        return analysis.likelihood, sample_posterior(analysis.observed, size, runner=runner, **options)


@pytest.mark.parametrize(
    ("constraint", "bounds", "prior"),
    [
        (Gaussian(1, 0.8), (0, 2.5), stats.norm(1, 0.8)),
        (Gaussian(1, 0.8), (-np.inf, 1.5), stats.norm(1, 0.8)),
        (LogNormal(1, 0.7), (0, np.inf), stats.lognorm(0.7)),
        (Poisson(2, 2), (0, np.inf), stats.gamma(3, scale=1 / 2)),
        (Poisson(0, 1, 0.2), (0, np.inf), stats.gamma(0.2)),
        (Uniform(), (0.5, 2), stats.uniform(0.5, 1.5)),
        (None, (0, np.inf), stats.uniform(0, 30)),
    ],
)
def test_each_kind_of_prior(constraint, bounds, prior):
    samples = (Sample("s", np.ones(1), (Scale("mu"),)), Sample("b", np.array([2.0]), (Scale("k"),)))
    parameters = (Parameter("mu", 1), Parameter("k", 1, bounds, constraint))
    likelihood, sample = draw(Model((Channel("c", np.array([3.0]), samples),), parameters), 20_000, mu=1.0, seed=1)
    k = prior.ppf((np.arange(100_000) + 0.5) / 100_000)
    k = k[(k > max(bounds[0], -0.5)) & (k < bounds[1])]
    below = np.cumsum(stats.poisson.pmf(3, 1 + 2 * k))
    assert sample.converged
    assert np.all(sample.points[:, likelihood.poi] == 1)
    for level in (0.1, 0.5, 0.9):
        hits = sample.points[:, likelihood.names.index("k")] < k[np.searchsorted(below, level * below[-1])]
        shares = np.bincount(sample.chains, hits) / np.bincount(sample.chains)
        assert abs(shares.mean() - level) < 4 * stats.sem(shares)


def test_draws_depend_on_the_seed_and_not_on_threads():
    model = counting([20] * 150, [1] * 150, {"yields": [20] * 150, "errors": [3] * 150, "rate": {"a": 0.1}})
    one, three, other = (draw(model, 100, threads, seed=seed)[1].points for threads, seed in ((1, 1), (3, 1), (1, 2)))
    assert np.array_equal(one, three)
    assert not np.array_equal(one, other)


def test_r_hat_sees_a_shifted_chain_and_a_trend():
    draws = np.random.default_rng(0).normal(size=(400, 8))
    assert split_r_hat(draws) < 1.01
    assert split_r_hat(draws + 2 * (np.arange(8) == 0)) > 1.1
    assert split_r_hat(draws + np.linspace(0, 3, 400)[:, None]) > 1.1

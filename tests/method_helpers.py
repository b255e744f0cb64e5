"""Small models whose p values are known."""

import math

from fivesigma import build, channel, sample


def benchmark(observed=12, background=5.7, sigma=0.47, **more):
    """Demortier's benchmark: one count, with a Gaussian measurement of its background."""
    region = channel([observed], signal=sample([1.0], signal=True), background=sample([1.0], scale="b"))
    return build(region=region, nuisances={"b": {"centre": background, "sigma": sigma, **more}})


def with_sideband(observed, sideband, tau):
    """One count, with a Poisson constraint on its background."""
    region = channel([observed], signal=sample([1.0], signal=True), background=sample([1.0], scale="b"))
    return build(region=region, nuisances={"b": {"prior": "gamma", "count": sideband, "scale": tau}})


def with_control_region():
    return build(
        region=channel([18], signal=sample([5.0], signal=True), background=sample([2.0], scale="k")),
        control=channel([50], background=sample([10.0], scale="k")),
        nuisances={"k": "flat"},
    )


def two_backgrounds(observed=25, **first):
    """Backgrounds of 6 +- 1 and 4 +- 1.2 in one bin."""
    samples = {name: sample([1.0], scale=name) for name in "ab"}
    nuisances = {"a": {"centre": 6, "sigma": 1, **first}, "b": {"centre": 4, "sigma": 1.2}}
    return build(region=channel([observed], signal=sample([1.0], signal=True), **samples), nuisances=nuisances)


def agrees(result, p, error=0.0, sigmas=3.5):
    return abs(result.p - p) <= sigmas * math.hypot(result.p_error, error) + 1e-9 * p  # an exact sum still rounds

"""Seeded random models with every kind of effect, and small models written as HistFactory JSON."""

import numpy as np

import fivesigma
from fivesigma.model import (
    BinErrors,
    BinFactors,
    Channel,
    Formula,
    Gaussian,
    LogNormal,
    Model,
    Parameter,
    Poisson,
    Rate,
    Sample,
    Scale,
    Shape,
    Uniform,
)
from fivesigma.model.parser import parse_formula

RATES = ("exponential", "code1", "lnN", "quadratic", "code0", "code2", "code4p")


def random_model(seed, size=None, smooth=False):
    """Low counts or huge ones, empty bins, one-sided and 100% systematics. ``smooth`` leaves out corners."""
    rng = np.random.default_rng(seed)
    size = size or 10.0 ** rng.choice([-6, -1, 0, 0, 0.5, 1, 1, 2, 4, 9])
    names = [f"n{k}" for k in range(rng.integers(2, 7))]
    parameters = {name: Parameter(name, 0, (-5, 5), Gaussian()) for name in names}
    parameters |= {
        p.name: p
        for p in (
            Parameter("mu", 1, (0, 10)),
            Parameter("free", 1, (0, 20)),
            Parameter("log", 1, (0, np.inf), LogNormal(1, 0.2)),
            Parameter("gamma", 1, (0, np.inf), Poisson(9, 9)),
            Parameter("split", 1, (0.1, 3), Gaussian(1, 0.2, 0.1)),
            Parameter("box", 1, (0.7, 1.4), Uniform()),
        )
    }
    formula = Formula("derived", parse_formula("sqrt(log) * exp(n0 / 9) / (1 + n1^2 / 30) + 0.1 * gamma^1.5"))

    def side(width):
        return float(np.exp(rng.normal(0, width)))

    def sample(channel, name, bins):
        yields = size * rng.gamma(2, 1, bins) * (rng.random(bins) > 0.1 * (name != "b0"))
        effects, morph = [], rng.choice(["vertical"] * 3 + ["logarithmic"] + ["horizontal"] * (not smooth))
        for parameter in rng.choice(names, rng.integers(0, len(names) + 1), replace=False).tolist():
            if rng.random() < 0.5:
                kind = str(rng.choice([kind for kind in RATES if not smooth or kind not in ("code0", "code1")]))
                whole = rng.random() < 0.1 and kind == "exponential"
                effects.append(Rate(parameter, *((2.0, 0.0) if whole else (side(0.15), side(0.15))), kind))
            else:
                up, down = yields * np.exp(rng.normal(0, 0.15, (2, bins)))
                kind = str(rng.choice(["code4p", "code4p", "code2"] + ["code0"] * (not smooth)))
                effects.append(Shape(parameter, up, down, str(morph), kind, *rng.choice([(1, -1), (2, -1.5)])))
        scale = "mu" if name == "s" else rng.choice(["free", "log", "gamma", "split", "box", "derived", "", ""])
        effects += [Scale(str(scale))] if scale else []
        stat = [f"{channel}.{name}[{b}]" for b in range(bins)]
        if (kind := rng.integers(5)) < 2:
            counts = rng.choice([1, 3, 30, 1000], bins)
            priors = [Poisson(m, m) if kind else Gaussian(1, m**-0.5) for m in counts.tolist()]
            parameters.update({n: Parameter(n, 1, (0, 10), c) for n, c in zip(stat, priors, strict=True)})
            effects.append(BinFactors(tuple(stat)))
        elif kind == 2:
            priors = [Gaussian() if rng.random() < 0.5 else Poisson(0, 1) for _ in stat]
            bounds = [(-7, 7) if isinstance(prior, Gaussian) else (0, np.inf) for prior in priors]
            parameters.update({n: Parameter(n, 0, b, c) for n, b, c in zip(stat, bounds, priors, strict=True)})
            effects.append(BinErrors(tuple(stat), size * rng.uniform(0.05, 0.3, bins)))
        reshaped = rng.random() < 0.3 and not smooth
        return Sample(name, yields, tuple(effects), floor=reshaped, normalise=reshaped and rng.random() < 0.5)

    channels = []
    for name in ("one", "two")[: rng.integers(1, 3)]:
        bins = rng.integers(1, 6)
        samples = tuple(sample(name, process, bins) for process in ("s", "b0", "b1", "b2")[: rng.integers(2, 5)])
        means = sum(s.yields for s in samples[1:]) * side(0.15) + rng.choice([0, 0.5]) * samples[0].yields
        channels.append(Channel(name, rng.poisson(means).astype(float), samples))
    return Model(tuple(channels), tuple(parameters.values()), (formula,), source=f"random model {seed}")


def workspace(signal, observed, *backgrounds):
    """One channel. A background is its yields, or ``(yields, modifier, ...)``."""

    def described(name, yields, *modifiers):
        return {"name": name, "data": np.atleast_1d(yields).tolist(), "modifiers": list(modifiers)}

    samples = [described("signal", signal, modifier("normfactor", "mu"))]
    samples += [described(f"b{k}", *(b if isinstance(b, tuple) else (b,))) for k, b in enumerate(backgrounds)]
    return {
        "version": "1.0.0",
        "channels": [{"name": "only", "samples": samples}],
        "observations": [{"name": "only", "data": np.atleast_1d(observed).tolist()}],
        "measurements": [{"name": "m", "config": {"poi": "mu", "parameters": []}}],
    }


def counting(*arguments):
    return fivesigma.load(workspace(*arguments))


def modifier(kind, name, data=None):
    return {"name": name, "type": kind, "data": data}


def shapesys(*errors):
    return modifier("shapesys", "error", list(errors))


def histosys(up, down, name="shape"):
    return modifier("histosys", name, {"hi_data": [up], "lo_data": [down]})

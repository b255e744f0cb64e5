"""The likelihood written out plainly from its definitions, one point at a time, sharing no code with the engine."""

import math

import numpy as np
from scipy.special import xlogy

from fivesigma.model import BinErrors, BinFactors, Gaussian, LogNormal, Poisson, Rate, Scale, Shape


def step(x):
    return (15 * x - 10 * x**3 + 3 * x**5) / 8 if abs(x) < 1 else np.sign(x)


def code4(x, hi, lo):
    if abs(x) >= 1:
        return hi**x if x > 0 else lo**-x
    p = [hi * math.log(hi) ** j for j in range(3)]
    m = [lo * (-math.log(lo)) ** j if lo else 0 for j in range(3)]
    s0, s1, s2 = np.add(p, m) / 2
    a0, a1, a2 = np.subtract(p, m) / 2
    odd = (15 * a0 - 7 * s1 + a2) / 8 * x + (5 * s1 - 5 * a0 - a2) / 4 * x**3 + (3 * a0 - 3 * s1 + a2) / 8 * x**5
    even = (24 * s0 - 24 - 9 * a1 + s2) / 8 * x**2 + (12 - 12 * s0 + 7 * a1 - s2) / 4 * x**4
    return 1 + odd + even + (8 * s0 - 8 - 5 * a1 + s2) / 8 * x**6


def change(x, up, down, kind, up_at=1.0, down_at=-1.0):
    """The interpolated change ``b x + c E(x)`` that passes through both templates."""
    width = min(up_at, -down_at)
    even = {
        "code0": abs,
        "code4p": lambda t: t * step(t / min(width, 1)),
        "lnN": lambda t: t * step(2 * t),
        "quadratic": lambda t: t * t,
        "code2": lambda t: t * t if abs(t) < width else 2 * abs(t) * width - width**2,
    }[kind]
    b, c = np.linalg.solve([[up_at, even(up_at)], [down_at, even(down_at)]], np.array([up, down]))
    return b * x + c * even(x)


def rate_factor(rate, x):
    if rate.interpolation == "exponential":
        return code4(x, rate.up, rate.down)
    if rate.interpolation in ("code1", "lnN"):
        kind = "code0" if rate.interpolation == "code1" else "lnN"
        return math.exp(change(x, math.log(rate.up), math.log(rate.down), kind))
    return 1 + change(x, rate.up - 1, rate.down - 1, rate.interpolation)


def quantiles(template, edges, levels):
    cumulative = np.append(0, np.cumsum(template)) / template.sum()
    bins = np.searchsorted(cumulative, levels) - 1
    return edges[bins] + (levels - cumulative[bins]) / np.diff(cumulative)[bins] * np.diff(edges)[bins]


def read_morph(nominal, moves, edges, points=200_000):
    """Read's method by brute force: move many quantiles, and histogram them. ``moves`` are (template, fraction)."""
    levels = (np.arange(points) + 0.5) / points
    start = quantiles(nominal, edges, levels)
    moved = start + sum(t * (quantiles(template, edges, levels) - start) for template, t in moves)
    total = nominal.sum() * math.prod(1 + t * (template.sum() / nominal.sum() - 1) for template, t in moves)
    return np.histogram(np.clip(moved, edges[0], edges[-1]), edges)[0] * total / points


def morphed(sample, channel, values):
    """The template after its shapes, and the factor by which horizontal ones change its total."""
    nominal, shapes = sample.yields, [effect for effect in sample.effects if isinstance(effect, Shape)]
    content, growth, moves = nominal.copy(), 1.0, []
    for shape in shapes:
        x, places = values[shape.parameter], (shape.interpolation, shape.up_at, shape.down_at)
        if shape.morph == "horizontal":
            moves.append((shape.up, x / shape.up_at) if x > 0 else (shape.down, x / shape.down_at))
        elif shape.morph == "vertical":
            content += change(x, shape.up - nominal, shape.down - nominal, *places)
        else:
            logs = (
                np.log(np.where(nominal > 0, side, 1) / np.where(nominal > 0, nominal, 1))
                for side in (shape.up, shape.down)
            )
            content *= np.exp(change(x, *logs, *places))
    if moves and nominal.sum() > 0:
        content = read_morph(nominal, moves, channel.edges[0] if channel.edges else np.arange(len(nominal) + 1.0))
        growth = content.sum() / nominal.sum()
    content = np.maximum(content, 0) if sample.floor else content
    if sample.normalise and content.sum() > 0:
        content *= growth * nominal.sum() / content.sum()
    return content, growth


def yields(model, point):
    values, expected = model.evaluate(point), []
    for channel in model.channels:
        total, variances = np.zeros(len(channel.observed)), {}
        for sample in channel.samples:
            norm = math.prod(values[e.parameter] for e in sample.effects if isinstance(e, Scale))
            norm *= math.prod(rate_factor(e, values[e.parameter]) for e in sample.effects if isinstance(e, Rate))
            content, growth = morphed(sample, channel, values)
            for effect in sample.effects:
                if isinstance(effect, BinFactors):
                    content *= [values[name] if name else 1 for name in effect.parameters]
                elif isinstance(effect, BinErrors):
                    for b, name in enumerate(effect.parameters):
                        variances[name, b] = variances.get((name, b), 0) + (norm * growth * effect.errors[b]) ** 2
            total += norm * content
        for (name, b), variance in variances.items():
            total[b] += values[name] * math.sqrt(variance) if name else 0
        expected.append(total)
    return np.concatenate(expected)


def poisson_deviance(count, mean):
    return 2 * np.sum(mean - count + xlogy(count, count) - xlogy(count, mean))


def constraint_deviance(model, point):
    total = 0.0
    for parameter in model.parameters:
        x = point[parameter.name]
        match parameter.constraint:
            case Gaussian(centre, sigma, below):
                total += ((x - centre) / (below if below and x < centre else sigma)) ** 2
            case LogNormal(median, sigma):
                total += (math.log(x / median) / sigma) ** 2
            case Poisson(count, scale):
                total += poisson_deviance(count, scale * x)
    return total

"""ROOT files for tests, and a model's yields at named parameter values."""

import hist
import numpy as np
import uproot

from fivesigma.engine import Likelihood


def histogram(values, errors=None, edges=None):
    values = np.array(values, float)
    axes = [hist.axis.Variable(axis) for axis in edges or [np.arange(size + 1) for size in values.shape]]
    made = hist.Hist(*axes, storage=hist.storage.Weight())
    made[...] = np.stack([values, np.abs(values) if errors is None else np.square(errors)], axis=-1)
    return made


def write_root(path, contents):
    """Each entry is a histogram, or the list of its contents."""
    with uproot.recreate(path) as file:
        for name, content in contents.items():
            file[name] = histogram(content) if isinstance(content, list) else content
    return path


def point(likelihood, values):
    assert set(values) <= set(likelihood.names)
    return np.array(
        [values.get(name, nominal) for name, nominal in zip(likelihood.names, likelihood.nominal, strict=True)]
    )


def yields(model, **values):
    likelihood = Likelihood(model)
    return likelihood.yields(point(likelihood, values))


def log_densities(model, points):
    """The log-likelihood at each point, less that at the first."""
    likelihood = Likelihood(model)
    found = likelihood.log_density([point(likelihood, values) for values in points])
    return found - found[0]

"""The yields of single samples, from an engine that knows only each bin's total."""

from dataclasses import replace

import numpy as np

from ...arrays import Floats
from ...engine import Likelihood
from ...engine.likelihood import Slopes
from ...model import Model, Parameter, Scale

STEP = 1e-3


class SampleYields:
    """Splits yields by sample. Row ``k`` of an answer holds the ``k``-th sample of every channel.

    Each row gets a factor of its own, and its yield is the derivative with respect to that factor. Scaling all rows
    scales the total, so they add up to it, even where samples share a parameter for their Monte Carlo errors.
    """

    def __init__(self, likelihood: Likelihood) -> None:
        model = likelihood.model
        factors = [f"(sample {k})" for k in range(max(len(channel.samples) for channel in model.channels))]
        channels = [
            replace(
                c,
                samples=tuple(
                    replace(s, effects=(*s.effects, Scale(f))) for s, f in zip(c.samples, factors, strict=False)
                ),
            )
            for c in model.channels
        ]
        parameters = (*model.parameters, *(Parameter(name, 1.0) for name in factors))
        self._likelihood = Likelihood(replace(model, channels=tuple(channels), parameters=parameters))
        index = {name: p for p, name in enumerate(self._likelihood.names)}
        self._places = np.array([index[name] for name in likelihood.names], int)
        self._globals = self._places[: likelihood.n_global]
        self._steps = STEP * (np.arange(len(index)) == np.array([index[name] for name in factors])[:, None])

    def yields(self, point: Floats) -> Floats:
        """The yields at a point of the original likelihood, as ``[row, bin]``."""
        above, below = (self._likelihood.yields(self._extend(point) + sign * self._steps) for sign in (1, -1))
        return (above - below) / (2 * STEP)

    def slopes(self, point: Floats) -> list[Slopes]:
        """The derivatives of each row's yields."""
        base = self._likelihood.slopes(self._extend(point))
        moved = (self._likelihood.slopes(self._extend(point) + step) for step in self._steps)
        return [
            Slopes((m.of_globals - base.of_globals)[self._globals] / STEP, (m.of_locals - base.of_locals) / STEP)
            for m in moved
        ]

    def _extend(self, point: Floats) -> Floats:
        extended = np.ones(len(self._likelihood.names))
        extended[self._places] = point
        return extended


def channel_bins(model: Model) -> list[slice]:
    """Each channel's place among all bins."""
    ends = np.cumsum([0, *(len(channel.observed) for channel in model.channels)]).tolist()
    return list(map(slice, ends[:-1], ends[1:]))

"""pyhf with JAX's compiled gradient. Toy fits start from the point that generated the toy.

SLSQP is the faster optimizer by far, but on some models it stops where it starts. Minuit is there for those.
"""

import functools
import logging
from collections.abc import Iterator

from stopwatch import SCAN, Job, limit_from_cls

# isort: split
import numpy as np
import pyhf
from pyhf.infer import hypotest, mle
from pyhf.infer.test_statistics import qmu_tilde

DRAWN_AT_ONCE = 200


def toys(job: Job, model: pyhf.Model, data: list[float]) -> None:
    bounds, fixed = model.config.suggested_bounds(), model.config.suggested_fixed()
    observed = float(qmu_tilde(1.0, data, model, model.config.suggested_init(), bounds, fixed))

    def statistics(truth: list[float]) -> Iterator[float | None]:
        pdf = model.make_pdf(pyhf.tensorlib.astensor(truth))
        while True:
            for toy in np.asarray(pdf.sample((DRAWN_AT_ONCE,))):
                try:
                    yield float(qmu_tilde(1.0, toy, model, truth, bounds, fixed))
                except pyhf.exceptions.FailedMinimization:
                    yield None

    signal, background = (statistics(mle.fixed_poi_fit(mu, data, model).tolist()) for mu in (1.0, 0.0))
    np.random.seed(1)  # noqa: NPY002 - pyhf draws from the global state
    job.toys(lambda: (next(signal), next(background)), observed)


def limit(model: pyhf.Model, data: list[float]) -> dict:
    """pyhf's own root search fails on JAX arrays, so its CLs values go into ours."""

    @functools.cache
    def curves(mu: float) -> list[float]:
        observed, expected = hypotest(mu, data, model, return_expected_set=True)
        return [float(value) for value in (*expected, observed)]

    limits = [1.0]
    for curve in range(6):
        limits.append(limit_from_cls(lambda mu, curve=curve: curves(mu)[curve], limits[3 if curve == 5 else -1]))
    return {"observed": limits[-1], "expected": limits[1:-1]}


def main() -> None:
    job = Job(
        "pyhf", pyhf.__version__, ("toys", "significance", "cls", "limit", "scan"), optimizers=("slsqp", "minuit")
    )
    logging.disable()  # A failed fit would print its whole covariance.
    optimizer = pyhf.optimize.minuit_optimizer(strategy=0) if job.optimizer == "minuit" else "scipy"
    pyhf.set_backend("jax", optimizer, precision="64b")
    workspace = pyhf.Workspace(job.workspace)
    model = workspace.model()
    data = workspace.data(model)

    calls = {
        "cls": lambda: {"cls": float(hypotest(1.0, data, model))},
        "limit": lambda: limit(model, data),
        "significance": lambda: {"p": float(hypotest(0.0, data, model, test_stat="q0"))},
        "scan": lambda: {"points": len([mle.fixed_poi_fit(mu, data, model) for mu in SCAN])},
    }
    job.run(calls, lambda: toys(job, model, data))


if __name__ == "__main__":
    main()

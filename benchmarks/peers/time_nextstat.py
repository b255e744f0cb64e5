"""NextStat in its fast mode, through its own calls.

Its toys draw the counts but keep the auxiliary data as observed, and it has no setting to draw them.
"""

import json

from stopwatch import HIGHEST_MU, LIMIT_TOLERANCE, SCAN, Job, clocked

# isort: split
import nextstat


def toys(job: Job, model: nextstat.HistFactoryModel) -> None:
    """One long run less a run of one toy per hypothesis, which takes out the fits to the observed data."""

    def run(size: int) -> tuple[dict, float, float]:
        return clocked(lambda: nextstat.hypotest_toys(1.0, model, n_toys=size, return_meta=True))

    _, base_wall, base_cpu = run(1)
    size, wall = 1, base_wall
    while size == 1 or wall - base_wall < job.budget / 2:
        each = max(wall - base_wall, wall / 4) / size
        size = max(2 * size, min(int(job.budget / each), 20 * size))
        result, wall, cpu = run(size)
    failed = sum(result[f"n_{kind}_{hypothesis}"] for kind in ("error", "nonconverged") for hypothesis in ("b", "sb"))
    answer = {"q": result["q_obs"], "clsb": result["clsb"], "clb": result["clb"], "draws_auxiliary_data": False}
    job.report(2 * (size - 1), wall - base_wall, cpu - base_cpu, answer, failed)


def main() -> None:
    job = Job("nextstat", nextstat.__version__, ("toys", "significance", "cls", "limit", "fit", "scan", "ranking"))
    nextstat.set_threads(1)
    nextstat.set_eval_mode("fast")
    model = nextstat.from_pyhf(json.dumps(job.workspace))

    def limit() -> dict:
        observed, expected = nextstat.upper_limit(model, method="root", hi=HIGHEST_MU, rtol=LIMIT_TOLERANCE)
        return {"observed": observed, "expected": sorted(expected)}

    calls = {
        "cls": lambda: {"cls": nextstat.hypotest(1.0, model)},
        "significance": lambda: {"nll": nextstat.profile_scan(model, [0.0])["points"][0]["nll_mu"]},
        "scan": lambda: {"points": len(nextstat.profile_scan(model, SCAN)["points"])},
        "limit": limit,
        "fit": lambda: {"mu": nextstat.fit(model).parameters[model.poi_index()]},
        "ranking": lambda: {"first": [entry["name"] for entry in nextstat.ranking(model)[:5]]},
    }
    job.run(calls, lambda: toys(job, model))


if __name__ == "__main__":
    main()

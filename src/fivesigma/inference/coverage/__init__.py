"""The criteria by which p values are judged: exactly for a counting experiment, and by toys for a model.

The engine is imported only for a model, so that a counting experiment starts quickly.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ... import counting
from ...errors import InputError

if TYPE_CHECKING:
    from ...model import Model
    from .trends import ModelMonotonicity

__all__ = ["coverage", "monotonicity"]

EXPERIMENT = ("observed", "background", "sigma", "sideband", "tau", "prior")


def coverage(model: Model | None = None, **options: Any) -> counting.CoverageResult:
    """How often each method gives p <= alpha.

    With a model, the keywords are those of ``study.model_coverage``. Without one they describe a counting experiment,
    as for ``counting.counting_coverage``.
    """
    if model is None:
        return counting.counting_coverage(**options)
    from .study import model_coverage

    return model_coverage(_alone(model, options), **options)


def monotonicity(
    subject: Any = None, /, *more: float, **options: Any
) -> counting.MonotonicityResult | ModelMonotonicity:
    """Whether each p value rises as the uncertainties grow to those given.

    The subject is a model, as for ``trends.model_monotonicity``, or a count, as for ``counting.monotonicity``.
    """
    if not hasattr(subject, "channels"):
        return counting.monotonicity(*([] if subject is None else [subject]), *more, **options)
    from .trends import model_monotonicity

    return model_monotonicity(_alone(subject, options), *more, **options)


def _alone(model: Model, options: dict[str, Any]) -> Model:
    if not hasattr(model, "channels"):
        raise InputError(f"expected a model, not {model!r}; for a counting experiment, name the background keyword")
    for name in options.keys() & set(EXPERIMENT):
        raise InputError(f"{name}: it describes a counting experiment, so it does not go with a model")
    return model

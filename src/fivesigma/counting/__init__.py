"""One Poisson count with an uncertain background, by sums and quadrature. Needs only NumPy and SciPy."""

from .comparison import CountResult, PValue, count
from .methods import BETA, METHODS
from .rejection import counting_coverage
from .trends import MethodTrend, MonotonicityResult, monotonicity
from .uniformity import DEFAULT_ALPHA, CoverageResult, MethodCoverage

__all__ = [
    "BETA",
    "DEFAULT_ALPHA",
    "METHODS",
    "CountResult",
    "CoverageResult",
    "MethodCoverage",
    "MethodTrend",
    "MonotonicityResult",
    "PValue",
    "count",
    "counting_coverage",
    "monotonicity",
]

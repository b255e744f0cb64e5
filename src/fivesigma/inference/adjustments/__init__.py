"""The methods that correct a p value with further toys: Bartlett's factor and the double bootstraps."""

from . import bartlett, double_bootstrap, fast_double_bootstrap
from .outcome import Adjusted

__all__ = ["ADJUSTMENTS", "Adjusted"]

ADJUSTMENTS = {
    "bartlett": bartlett,
    "double-bootstrap": double_bootstrap,
    "fast-double-bootstrap": fast_double_bootstrap,
}
"""Each module has ``check``, which refuses a test that it cannot adjust, and ``run``."""

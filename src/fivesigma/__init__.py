"""Hypothesis tests with nuisance parameters, from pseudo-experiments.

The public names are those of ``__init__.pyi``. Each is imported on first use, which keeps Numba and Matplotlib out
of programs that do not need them.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

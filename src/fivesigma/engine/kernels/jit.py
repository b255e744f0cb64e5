"""How kernels are compiled and cached.

Kernels are serial, release the GIL and never allocate: all their memory is handed in.
"""

import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import event

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": False, "_nrt": False}
_INTERNAL = _OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_SOURCES = hashlib.sha256(b"".join(p.read_bytes() for p in sorted(Path(__file__).parent.glob("*.py")))).hexdigest()[:12]

kernel: Callable[[Callable], Callable[..., Any]] = numba.njit(**_INTERNAL)
"""For a function that only other kernels call."""

inline: Callable[[Callable], Callable[..., Any]] = numba.njit(forceinline=True, **_INTERNAL)
"""For a small one."""


def entry(function: Callable) -> Callable[..., Any]:
    """For a kernel that Python calls. It is cached on disk wherever Numba finds a place to write."""
    # Numba's cache overlooks edits to callees in other files, so its files are named after all the sources.
    function.__qualname__ += f"_{_SOURCES}"
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:
        return numba.njit(**_OPTIONS)(function)


class _Announcer(event.Listener):
    """Explains the wait, the first time that a kernel is not in the cache."""

    announced = False

    def on_start(self, started: Any) -> None:
        if not self.announced and started.data["dispatcher"].py_func.__module__.startswith(__package__):
            self.announced = True
            print("fivesigma: compiling for this processor. It takes under a minute, and only once.", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        """Nothing is left to say."""


event.register("numba:compile", _Announcer())

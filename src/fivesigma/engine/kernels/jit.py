"""How kernels are compiled and cached.

Kernels are serial, release the GIL and never allocate: all their memory is handed in.
"""

import contextlib
import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": False, "_nrt": False}
_INTERNAL: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_ONCE = "only once if there is a place for the cache (NUMBA_CACHE_DIR)"
_SOURCES = hashlib.sha256(b"".join(p.read_bytes() for p in sorted(Path(__file__).parent.glob("*.py")))).hexdigest()[:12]

kernel: Callable[[Callable], Callable[..., Any]] = numba.njit(**_INTERNAL)
"""For a function that only other kernels call."""

inline: Callable[[Callable], Callable[..., Any]] = numba.njit(forceinline=True, **_INTERNAL)
"""For a small one."""


class entry:
    """For a kernel that Python calls. It is cached on disk wherever Numba finds a place to write."""

    def __init__(self, function: Callable) -> None:
        # Numba's cache overlooks edits to callees in other files, so its files are named after all the sources.
        function.__qualname__ += f"_{_SOURCES}"
        try:
            self.dispatcher = numba.njit(cache=True, **_OPTIONS)(function)
        except RuntimeError:
            self.dispatcher = numba.njit(**_OPTIONS)(function)

    def __call__(self, *arguments: Any) -> None:
        if not self.dispatcher.overloads:
            self._load_quickly(tuple(map(numba.typeof, arguments)))
        self.dispatcher(*arguments)

    def _load_quickly(self, signature: tuple) -> None:
        """Load the cached code without first importing Numba's whole compiler and its plug-ins: half a second.

        This reaches into Numba. If a release changes what it finds there, the call itself loads the code as usual.
        """
        dispatcher = self.dispatcher
        with global_compiler_lock, contextlib.suppress(Exception):
            rtsys.initialize(dispatcher.targetctx)
            if not dispatcher.overloads and (code := dispatcher._cache._load_overload(signature, dispatcher.targetctx)):
                dispatcher.add_overload(code)


class _Announcer(event.Listener):
    """Explains the wait, the first time that the solver is not in the cache."""

    announced = False

    def on_start(self, started: Any) -> None:
        if not self.announced and started.data["dispatcher"].py_func.__module__ == f"{__package__}.solver":
            self.announced = True
            print(f"fivesigma: compiling for this processor. It takes under a minute, and {_ONCE}.", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        """Nothing is left to say."""


event.register("numba:compile", _Announcer())

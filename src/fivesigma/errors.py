"""The ways in which a calculation ends without its answer."""

from typing import Any


class InputError(ValueError):
    """Bad input. The message names the file, the place and the cause; the command line exits with status 2."""


class UntrustedResultError(RuntimeError):
    """No trustworthy answer was reached. The message gives the reason; the command line exits with status 3."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C ended a calculation. ``result`` is the estimate from the toys so far."""

    def __init__(self, result: Any) -> None:
        super().__init__("the estimate so far is this exception's result")
        self.result = result

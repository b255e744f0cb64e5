"""The two ways a calculation is refused."""


class InputError(ValueError):
    """Bad input. The message names the file, the place and the cause; the command line exits with status 2."""


class UntrustedResultError(RuntimeError):
    """No trustworthy answer was reached. The message gives the reason; the command line exits with status 3."""

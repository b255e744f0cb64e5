"""Assembles the commands, and turns errors into messages and exit statuses."""

import atexit
import gc
import io
import sys

import typer

from ..display.text import printable
from ..errors import InputError, UntrustedResultError
from ..version import __version__
from . import batch, bump, counting, diagnostics, files, limits, testing
from .groups import flatten

COMMANDS = {
    command.__name__.replace("_", "-"): command
    for module in (testing, limits, counting, bump, diagnostics, batch, files)
    for command in module.COMMANDS
}
"""Each imports the part of the library that it needs only when it runs, which keeps the start quick."""


def _print_version(asked: bool) -> None:
    if asked:
        print(f"fivesigma {__version__}")
        raise typer.Exit


def _root(
    version: bool = typer.Option(False, "--version", callback=_print_version, is_eager=True, help="Show the version."),
) -> None:
    """Hypothesis tests with nuisance parameters, from pseudo-experiments.

    Try: fivesigma significance example:wh
    """


def _application(first_word: str) -> typer.Typer:
    """The application with the command of that name, or else with them all, which take a while to set up."""
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(_root)
    for name in [first_word] if first_word in COMMANDS else COMMANDS:
        app.command(name)(flatten(COMMANDS[name]))
    return app


def main(arguments: list[str] | None = None) -> None:
    """Run one command and exit: with 0 on success, 2 for bad input, 3 for a result that cannot be trusted."""
    gc.set_threshold(500_000)  # collecting during the large imports would take a quarter of a short run
    atexit.register(gc.freeze)  # and so would the last collection, of what the system is about to free anyway
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that its encoding lacks must not cost the result
        sys.stdout.reconfigure(errors="backslashreplace")
    words = sys.argv[1:] if arguments is None else arguments
    try:
        _application(words[0] if words else "")(arguments, prog_name="fivesigma")
    except (InputError, UntrustedResultError) as error:
        print(f"fivesigma: error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 3)

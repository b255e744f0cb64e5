"""Assembles the commands, and turns errors into messages and exit statuses."""

import gc
import importlib
import sys

import typer

from ..display.text import printable
from ..errors import InputError, UntrustedResultError
from ..version import __version__
from .groups import flatten

COMMAND_MODULES = ("testing", "limits", "counting", "bump", "diagnostics", "batch", "files")
"""Each lists its commands in ``COMMANDS``, and imports the library only inside them, which keeps ``--help`` quick."""


def _print_version(asked: bool) -> None:
    if asked:
        print(f"fivesigma {__version__}")
        raise typer.Exit


def _root(
    version: bool = typer.Option(False, "--version", callback=_print_version, is_eager=True, help="Show the version."),
) -> None:
    """Hypothesis tests with nuisance parameters, from pseudo-experiments. Try: fivesigma significance example:wh"""


def build() -> typer.Typer:
    """The application with all its commands."""
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(_root)
    for module in COMMAND_MODULES:
        for command in importlib.import_module(f"{__package__}.{module}").COMMANDS:
            app.command()(flatten(command))
    return app


def main(arguments: list[str] | None = None) -> None:
    """Run one command and exit: with 0 on success, 2 for bad input, 3 for a result that cannot be trusted."""
    gc.set_threshold(500_000)  # collecting during the large imports would take a quarter of a short run
    try:
        build()(arguments, prog_name="fivesigma")
    except (InputError, UntrustedResultError) as error:
        print(f"fivesigma: error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 3)

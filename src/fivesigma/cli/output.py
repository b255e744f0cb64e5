"""The options that say how a result is shown."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from ..display.files import FIGURES, check_destination
from ..display.text import printable
from ..errors import UntrustedResultError
from ..result import Result

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON alone on standard output.")]


@dataclass(frozen=True)
class Output:
    """Text or JSON on standard output, and optionally a figure."""

    json: AsJson = False
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the figure: PNG, PDF or SVG.")] = None

    def __post_init__(self) -> None:
        if self.plot:  # before a long run, not after it
            check_destination(self.plot, FIGURES)

    def show(self, result: Result) -> None:
        """Print the result and draw it; then fail if it cannot be trusted."""
        if self.json:
            print(json.dumps(result.to_dict(), indent=2, allow_nan=False))
            for note in result.notes:
                print(f"note: {printable(note)}", file=sys.stderr)
        else:
            print(result)
        if self.plot:
            from ..display.plots import save

            save(result, self.plot)
        if result.untrusted:
            raise UntrustedResultError(result.untrusted)

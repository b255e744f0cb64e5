"""The option that writes a result's numbers as a table."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from ..display.files import check_export
from ..result import Result
from .output import Output


@dataclass(frozen=True)
class Export:
    """A file for the numbers. Its name is checked before the calculation starts."""

    export: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the numbers: .csv, or .yaml for a HEPData table.")
    ] = None

    def __post_init__(self) -> None:
        if self.export:
            check_export(self.export)

    def show(self, result: Result, output: Output) -> None:
        """Show the result and then export it, unless it cannot be trusted."""
        output.show(result)
        self.write(result)

    def write(self, result: Result) -> None:
        """Write the file, if one was asked for."""
        if self.export:
            from ..display.export import export

            export(result, self.export)

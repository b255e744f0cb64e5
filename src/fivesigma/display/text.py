"""Results as plain text."""

import textwrap

from ..result import Result, Table

WIDTH = 100


def printable(text: str) -> str:
    """Text with control characters spelled out, so that a name from a file cannot steer a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def provenance(result: Result) -> str:
    """How the result was made, in one line."""
    facts = {"method": result.method, "statistic": result.statistic, "ensemble": result.ensemble, "seed": result.seed}
    return ", ".join([*(f"{k} {v}" for k, v in facts.items() if v is not None), f"fivesigma {result.version}"])


def render(result: Result) -> str:
    """The headline, the tables, the notes and the provenance."""
    summary = result.summary()
    remarks = [f"Not to be trusted: {result.untrusted}"] if result.untrusted else []
    remarks += [f"Note: {note}" for note in result.notes]
    return "\n\n".join(
        [
            printable(summary.headline),
            *(_table(table) for table in summary.tables),
            *(_paragraph(remark) for remark in remarks),
            f"({provenance(result)})",
        ]
    )


def _paragraph(text: str) -> str:
    return textwrap.fill(printable(text), WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)


def _table(table: Table) -> str:
    rows = [[printable(cell) for cell in row] for row in (table.header, *table.rows) if row]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join([printable(table.title), *lines] if table.title else lines)

"""Results as HTML, for notebooks and for the report. All text is escaped."""

import html
import re

from ..result import Result, Table
from .text import printable, provenance

STYLE = """
.fivesigma table { border-collapse: collapse; margin: 0.7em 0; font-variant-numeric: tabular-nums; }
.fivesigma caption { text-align: left; font-weight: 600; caption-side: top; color: inherit; padding: 0.2em 0; }
.fivesigma th, .fivesigma td { text-align: left; padding: 0.15em 1.2em 0.15em 0; border-bottom: 1px solid #8884; }
.fivesigma .wide { overflow-x: auto; }
.fivesigma .wide :is(td, th, caption) { white-space: nowrap; }
.fivesigma .untrusted { border-left: 4px solid #D55E00; padding-left: 0.6em; }
.fivesigma .provenance { opacity: 0.75; font-size: 0.85em; }
"""
_UNTYPESET = "tex2jax_ignore mathjax_ignore"
"""These classes keep a notebook from reading a name's dollar signs as mathematics."""


def escape(text: str) -> str:
    """Text that stays text, with a real plus-minus sign between numbers."""
    return html.escape(re.sub(r"(?<=\d) \+- (?=\d)", " ± ", printable(text)))


def render(result: Result) -> str:
    """The notebook view: the headline, the tables, the notes and the provenance."""
    summary = result.summary()
    parts = [f"<p><strong>{escape(summary.headline)}</strong></p>", *map(table, summary.tables)]
    if result.untrusted:
        parts.append(f'<p class="untrusted"><strong>Not to be trusted:</strong> {escape(result.untrusted)}</p>')
    parts += [f"<p>Note: {escape(note)}</p>" for note in result.notes]
    return f'<div class="fivesigma {_UNTYPESET}"><style>{STYLE}</style>{"".join(parts)}{footer(result)}</div>'


def footer(result: Result) -> str:
    """How the result was made."""
    return f'<p class="provenance">{escape(provenance(result))}</p>'


def table(content: Table) -> str:
    """A table, which scrolls sideways if it must."""
    caption = f"<caption>{escape(content.title)}</caption>" if content.title else ""
    header = "".join(f'<th scope="col">{escape(cell)}</th>' for cell in content.header)
    rows = "".join(f"<tr>{''.join(f'<td>{escape(cell)}</td>' for cell in row)}</tr>" for row in content.rows)
    head = f"<thead><tr>{header}</tr></thead>" if header else ""
    return f'<div class="wide"><table>{caption}{head}<tbody>{rows}</tbody></table></div>'

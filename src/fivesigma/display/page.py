"""The report as one HTML file, with its figures inside and no script."""

import base64
from collections.abc import Sequence
from typing import NamedTuple

from ..result import Result, Table
from . import html
from .html import escape
from .plots import inline

POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1a1a1a; background: white; overflow-wrap: anywhere;
  max-width: 62rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.4rem; margin: 0; }
h2 { font-size: 1.2rem; margin: 2.2rem 0 0.4rem; border-bottom: 1px solid #bbb; }
a { color: #005a8e; }
nav a { margin-right: 1em; white-space: nowrap; }
img { max-width: 100%; height: auto; }
figure { margin: 1em 0; break-inside: avoid; }
figcaption, table { font-size: 0.9rem; }
figcaption { color: #555; }
summary { cursor: pointer; color: #005a8e; }
pre { white-space: pre-wrap; background: #f3f3f3; padding: 0.7em; }
li { margin: 0.3em 0; }
#answer { font-size: 1.2rem; background: #eef5fa; border-left: 4px solid #0072B2; padding: 0.7em 1em; }
.banner { background: #FFE36E; padding: 0.4em 1em; }
@media print { nav { display: none; } }
"""
MOST_OPEN_ROWS = 14
"""Tables with more rows than this are folded away."""


class Section(NamedTuple):
    """A result's words and tables, with figures of it or of others, each with its caption."""

    title: str
    result: Result
    figures: Sequence[tuple[Result, str]]


class Concern(NamedTuple):
    """Something that might undermine the answer. A ``grave`` one does."""

    section: str
    text: str
    grave: bool = False


def page(
    title: str,
    banner: str,
    answer: str,
    concerns: Sequence[Concern],
    sections: Sequence[Section],
    command: str,
    facts: Table,
) -> str:
    """The answer, what might undermine it, the sections, and how to reproduce it all."""
    items = "".join(
        ('<li class="untrusted">' if c.grave else "<li>")
        + f"<strong>{escape(c.section)}.</strong> {escape(c.text)}</li>"
        for c in concerns
    )
    nothing = "<p>Nothing was found: no second minimum, bound, failed toy, disagreeing method or poor fit.</p>"
    links = " ".join(f'<a href="#{_anchor(s.title)}">{escape(s.title)}</a>' for s in sections)
    return "\n".join(
        [
            '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f'<title>{escape(title)}</title>\n<link rel="icon" href="data:,">',
            f'<style>{html.STYLE}{STYLE}</style>\n</head>\n<body class="fivesigma">\n<main>',
            f"<h1>{escape(title)}</h1>",
            f'<p class="banner">{escape(banner)}</p>' if banner else "",
            f'<p id="answer">{escape(answer)}</p>',
            '<section id="concerns"><h2>What might undermine it</h2>',
            f"<ul>{items}</ul></section>" if items else f"{nothing}</section>",
            f'<nav aria-label="Sections">{links} <a href="#reproduce">To reproduce</a></nav>',
            *map(_section, sections),
            f'<section id="reproduce"><h2>To reproduce</h2><pre>{escape(command)}</pre>{html.table(facts)}</section>',
            "</main>\n</body>\n</html>\n",
        ]
    )


def _anchor(title: str) -> str:
    return title.lower().replace(" ", "-")


def _section(section: Section) -> str:
    summary = section.result.summary()
    tables = "".join(map(html.table, summary.tables))
    if sum(len(table.rows) for table in summary.tables) > MOST_OPEN_ROWS:
        tables = f"<details><summary>Tables</summary>{tables}</details>"
    figures = "\n".join(_figure(*figure) for figure in section.figures)
    heading = f"<h2>{escape(section.title)}</h2><p><strong>{escape(summary.headline)}</strong></p>"
    return (
        f'<section id="{_anchor(section.title)}">{heading}\n{figures}\n{tables}{html.footer(section.result)}</section>'
    )


def _figure(result: Result, caption: str) -> str:
    kind, content = inline(result)
    source = f"data:{kind};base64,{base64.b64encode(content).decode()}"
    return f'<figure><img src="{source}" alt="{escape(caption)}"><figcaption>{escape(caption)}</figcaption></figure>'

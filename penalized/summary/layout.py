"""Tables and paragraphs, laid out as text and as HTML."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from html import escape


class Summary(str):
    """The text of a report. A terminal shows it as it is, and a notebook shows it as HTML."""

    _html = ""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self._html


def text_table(rows: Sequence[Sequence[str]], align: str) -> str:
    """Rows of cells in columns, each aligned by its character in ``align``, ``<`` or ``>``."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(f"{cell:{a}{width}}" for cell, a, width in zip(row, align, widths, strict=True)).rstrip()
        for row in rows
    )


def _html_table(rows: Sequence[Sequence[str]], align: str, header: bool) -> str:
    sides = ["left" if a == "<" else "right" for a in align]
    lines = []
    for i, row in enumerate(rows):
        tag = "th" if header and i == 0 else "td"
        cells = (
            f'<{tag} style="text-align: {side}">{_html_text(cell)}</{tag}>'
            for cell, side in zip(row, sides, strict=True)
        )
        lines.append(f"<tr>{''.join(cells)}</tr>")
    return "<table>" + "\n".join(lines) + "</table>"


def _html_text(text: str) -> str:
    # A dollar sign alone in an element cannot pair with another to open a formula.
    return escape(text).replace("$", "<span>$</span>")


def lay_out(
    title: str,
    facts: Sequence[Sequence[str]],
    table: Sequence[Sequence[str]],
    align: str,
    notes: Sequence[str],
) -> Summary:
    """A title, pairs of label and value, a table whose first row is its header, and paragraphs."""
    blocks = [title, text_table(facts, "<<"), text_table(table, align)]
    summary = Summary("\n\n".join(blocks + [textwrap.fill(note, 100) for note in notes]))
    summary._html = "\n".join(
        [
            '<div class="tex2jax_ignore mathjax_ignore">',
            f"<p><strong>{_html_text(title)}</strong></p>",
            _html_table(facts, "<<", header=False),
            _html_table(table, align, header=True),
            *(f"<p>{_html_text(note)}</p>" for note in notes),
            "</div>",
        ]
    )
    return summary

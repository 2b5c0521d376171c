"""The report on a fit, laid out as text and as HTML."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from html import escape
from numbers import Integral
from typing import Any

import numpy as np

from .data import Data, listing
from .diagnostics import KINDS


class Summary(str):
    """The text of a report. A terminal shows it as it is, and a notebook shows it as HTML."""

    _html = ""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self._html


def summarize(fit: Any, df: float | None, noise_estimable: bool, max_rows: int) -> Summary:
    """Describe a `Fit`, listing at most ``max_rows`` coefficients."""
    if not isinstance(max_rows, Integral) or max_rows < 0:
        raise ValueError(f"max_rows must be a whole number, 0 or more, not {max_rows!r}.")
    model, data = fit.model, fit.model.data
    title = f"{model.loss!r} + {fit.lam:.4g} * {model.penalty!r}"
    if " + " in repr(model.penalty):
        title = f"{model.loss!r} + {fit.lam:.4g} * ({model.penalty!r})"
    if fit.engine == "subset":
        title = f"Best subset of size {np.count_nonzero(fit.coef)}, by least squares"
    caveat = "not counting the search" if fit.engine == "subset" else model.df_caveat
    counts = ((np.count_nonzero(fit.kinds == kind), kind) for kind in KINDS)
    scales = [("sigma", fit.sigma, model.loss), ("tau", fit.tau, model.penalty)]
    facts = [
        ["rows", _sample(data)],
        ["coefficients", ", ".join(f"{count:,} {kind}" for count, kind in counts if count)],
        ["lam", f"{fit.lam:.6g}" + ", on standardised columns" * data.standardize],
        *([name, f"{value:.4g}"] for name, value, atom in scales if atom.fitted),
        ["df", "not available" if df is None else f"{df:.4g}" + (f", {caveat}" if caveat else "")],
        *_noise(fit, df, noise_estimable),
        ["high leverage", _rows(data, fit.high_leverage)],
        ["objective", f"{fit.objective:.8g}, gap {fit.gap:.1e}, {fit.engine} engine"],
    ]

    names, effects = fit.names, fit.coef * data.sd
    shown = np.arange(data.p)
    if data.p > max_rows:
        shown = np.flatnonzero(fit.coef)
        shown = shown[np.argsort(-np.abs(effects[shown]), kind="stable")[:max_rows]]
    table = [["", "coef", "coef * sd", "kind"]]
    table += [["(intercept)", f"{fit.intercept:.5g}", "", ""]] * data.fit_intercept
    table += [[names[j], f"{fit.coef[j]:.5g}", f"{effects[j]:.4g}", str(fit.kinds[j])] for j in shown]
    notes = _cautions(fit, noise_estimable or df is None)
    if len(shown) < data.p:
        smaller = np.count_nonzero(fit.coef) - len(shown)
        left_out = (smaller, "smaller"), (data.p - len(shown) - smaller, "zero")
        what = " and ".join(f"{count:,} {kind}" for count, kind in left_out if count)
        notes.insert(0, f"Not shown: {what} coefficients. to_frame() has them all.")
    return _lay_out(title, facts, table, "<>><", notes)


def _noise(fit: Any, df: float | None, estimable: bool) -> list[list[str]]:
    """The noise sd and the outliers, as far as they are known."""
    if np.isnan(fit.noise_sd):
        return [["noise sd", "not available: the loss is one-sided"], ["outliers", "not available"]]
    sd = "not available without df" if df is None else "at most " * (not estimable) + f"{fit.noise_sd:.4g}"
    outliers = _rows(fit.model.data, fit.outliers, np.abs(fit.residuals))
    return [["noise sd", sd], ["outliers", "not available" if df is None and not estimable else outliers]]


def _sample(data: Data) -> str:
    size = f", for a sample size of {data.observations:,.0f}" * (data.observations != data.n)
    weight = f", of total weight {data.weight.sum():g}" * bool((data.weight != data.repeats).any())
    return f"{data.n:,}{weight}{size}"


def _rows(data: Data, flags: np.ndarray, size: np.ndarray | None = None) -> str:
    """How many rows are flagged, and the first few or, if there are many, those of the largest size."""
    rows, limit = np.flatnonzero(flags), 15
    if not rows.size:
        return "none"
    number = data.repeats[rows].sum()
    count = f"{number:,.0f} ({number / data.observations:.1%})"
    if len(rows) > limit:
        limit = 8
        if size is not None:
            rows, count = rows[np.argsort(-size[rows], kind="stable")], count + ", largest first"
    labels = rows if data.index is None else data.index[rows]
    return f"{count}: row{'s' * (len(rows) > 1)} {listing(labels, limit)}"


def _cautions(fit: Any, noise_estimable: bool) -> list[str]:
    notes = []
    if fit.model.loss.fitted and fit.sigma == 0:
        notes.append(
            "sigma has collapsed to 0: the fit passes exactly through so many rows that the loss acts on the "
            "rest like absolute error. This is ordinary with more columns than rows or with many tied "
            "responses, and the fit is still optimal. A larger lam or a fixed scale avoids it."
        )
    if not noise_estimable:
        notes.append(
            "The fit has as many degrees of freedom as rows, so its residuals say nothing about the noise. "
            "The noise sd shown is the spread of y itself."
        )
    if fit.high_leverage.any():
        notes.append(
            "High-leverage rows lie far from the others in X. Robust losses such as Huber's resist outliers "
            "in y only: these rows can pull the fit towards themselves and so escape the list of outliers. "
            "Check them (fit.high_leverage), or refit with a sample_weight of 0 for them."
        )
    return notes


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


def _lay_out(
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

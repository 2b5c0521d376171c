"""The report on a fit, laid out as text and as HTML."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence
from html import escape
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .data import Data, listing, weighted_median
from .data.outline import Outline
from .diagnostics import JOINT_KINDS, KINDS, constant_share, mean_excess

if TYPE_CHECKING:
    from .freedom.pattern import Pattern

MOST_TESTS = 10
LARGEST_FIRST = ", largest first"


class Summary(str):
    """The text of a report. A terminal shows it as it is, and a notebook shows it as HTML."""

    _html = ""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self._html


class Report(NamedTuple):
    """What a summary says besides its title and its table.

    A fact is a label, its text and, only as a third entry, any rows that it names. A saved model keeps all
    but those entries, so no other text may hold a row's label or values.
    """

    facts: list[list[str]]
    notes: list[str]

    def anonymous(self) -> Report:
        """The report with no row named."""
        return Report(
            [[label, text.removesuffix(LARGEST_FIRST)] for label, text, *_ in self.facts], self.notes
        )


def summarize(fit: Any, report: Report, pattern: Pattern | None, max_rows: int) -> Summary:
    """Describe a `Fit`, listing at most ``max_rows`` coefficients."""
    if not isinstance(max_rows, Integral) or max_rows < 0:
        raise ValueError(f"max_rows must be a whole number, 0 or more, not {max_rows!r}.")
    model, data = fit.model, fit.model.data
    title = f"{model.loss!r} + {fit.lam:.4g} * {model.penalty!r}"
    if " + " in repr(model.penalty):
        title = f"{model.loss!r} + {fit.lam:.4g} * ({model.penalty!r})"
    if fit.engine == "subset":
        title = f"Best subset of size {np.count_nonzero(fit.coef)}, by least squares"
    facts = [[label, ": ".join(texts)] for label, *texts in report.facts]
    table, notes = _signal(fit, pattern, max_rows) if data.signal else _coefficients(fit, max_rows)
    return _lay_out(title, facts, table, "<" + ">" * (len(table[0]) - 2) + "<", notes + report.notes)


def full_report(fit: Any, pattern: Pattern | None, df: float | None, noise_estimable: bool) -> Report:
    """The report on a fit that has its rows."""
    data = fit.model.data
    caveat = "not counting the search" if fit.engine == "subset" else fit.model.df_caveat
    facts = [
        *_preparation(data),
        *_dropped(data),
        ["rows", _sample(data)],
        *([] if data.aside is None else [["set aside", *_set_aside(data)]]),
        *_solution(fit, pattern),
        ["df", "not available" if df is None else f"{df:.4g}" + (f", {caveat}" if caveat else "")],
        *_noise(fit, df, noise_estimable),
        *([] if data.signal else [["high leverage", *_rows(data, fit.high_leverage)]]),
        _certificate(fit),
    ]
    absent = [f"No intervals are shown. {fit._inferred}"] * isinstance(fit._inferred, str)
    return Report(facts, absent + _cautions(fit, noise_estimable or df is None))


def brief_report(fit: Any) -> Report:
    """The part of a report that needs no rows."""
    data = fit.model.data
    facts = [*_preparation(data), ["rows", f"{data.n:,}"], *_solution(fit, None), _certificate(fit)]
    return Report(
        facts, ["The df, the noise sd and the outliers need the rows, which this fit does not hold."]
    )


def _solution(fit: Any, pattern: Pattern | None) -> list[list[str]]:
    """How lam was chosen, and what the fit is like there."""
    model, data = fit.model, fit.model.data
    counts = ((np.count_nonzero(fit.kinds == kind), kind) for kind in KINDS + JOINT_KINDS)
    scales = [("sigma", fit.sigma, model.loss), ("tau", fit.tau, model.penalty)]
    return [
        *([] if fit.selection is None else _choice(fit.selection)),
        ["coefficients", ", ".join(f"{count:,} {kind}" for count, kind in counts if count)],
        *(_structure(data, pattern) if pattern else ()),
        ["lam", f"{fit.lam:.6g}" + ", on standardised columns" * data.standardize],
        *([name, f"{value:.4g}"] for name, value, atom in scales if atom.fitted),
    ]


def _certificate(fit: Any) -> list[str]:
    return ["objective", f"{fit.objective:.8g}, gap {fit.gap:.1e}, {fit.engine} engine"]


def _preparation(data: Data) -> Iterator[list[str]]:
    """The formula, its centres, and the gaps that were filled."""
    if (recipe := data.columns.recipe) is None:
        return
    if recipe.formula:
        yield ["formula", recipe.formula]
    if recipe.centres:
        centres = listing([f"{name} = {centre:.6g}" for name, centre in recipe.centres], 10)
        yield ["centred", f"products and powers, at the medians {centres}"]
    if recipe.flagged:
        yield ["filled", f"{listing([recipe.inputs[j] for j in recipe.flagged])}, with the median"]
    if factors := [each.name for each in recipe.variables if None in (each.levels or ())]:
        yield ["filled", f"{listing(factors)}, with a level of its own"]


def _dropped(data: Data) -> Iterator[list[str]]:
    if data.dropped is not None:
        count = int(data.dropped.sum())
        yield ["dropped", f"{count:,} row{'s' * (count > 1)} with missing values"]


def _set_aside(data: Data) -> list[str]:
    rows = np.flatnonzero(data.set_aside)
    if not rows.size:
        return ["none"]
    return [f"{len(rows):,} badly fitted", f"row{'s' * (len(rows) > 1)} {listing(_labels(data, rows), 15)}"]


def _choice(selection: Any) -> Iterator[list[str]]:
    """What was chosen and how, and its score."""
    params, how, score = selection._in_words()
    yield ["chosen", f"{params}{' and ' * bool(params)}lam, by {how}"]
    yield ["score", score]


def constant_caution(fit: Any) -> str | None:
    """What to say if the fit is no more than the value that most of y has."""
    data = fit.model.data
    if data.signal or not (share := constant_share(data, fit.residuals)):
        return None
    value = weighted_median(data.user_y(), data.weight)
    return (
        f"Most of y ({share:.1%}) is the one value {value:.6g}. A robust loss takes the rest for outliers, "
        "so the fit is that constant. Use loss=pz.L2() to model the mean of y, or pz.Quantile(q) for a "
        "quantile that lies beyond that value."
    )


def _coefficients(fit: Any, max_rows: int) -> tuple[list[list[str]], list[str]]:
    """A table of the largest coefficients, and a note on the others."""
    data = fit.model.data
    names, effects = fit.names, fit.coef * data.sd
    shown = np.arange(data.p) if data.p <= max_rows else _largest(effects, fit.coef != 0, max_rows)
    table = [["", "coef", "coef * sd", "kind"]]
    table += [["(intercept)", f"{fit.intercept:.5g}", "", ""]] * data.fit_intercept
    table += [[names[j], f"{fit.coef[j]:.5g}", f"{effects[j]:.4g}", str(fit.kinds[j])] for j in shown]
    smaller = np.count_nonzero(fit.coef) - np.count_nonzero(fit.coef[shown])
    left_out = (smaller, "smaller"), (data.p - len(shown) - smaller, "zero")
    what = " and ".join(f"{count:,} {kind}" for count, kind in left_out if count)
    notes = [f"Not shown: {what} coefficients. to_frame() has them all."] * bool(what)
    if (found := fit._intervals) is None:
        return table, notes
    cells = _interval_cells(found, [data.p] * data.fit_intercept + shown.tolist())
    table = [[*row[:-1], *more, row[-1]] for row, more in zip(table, cells, strict=True)]
    return table, notes + _on_intervals(found)


def _interval_cells(found: Any, columns: list[int]) -> Iterator[list[str]]:
    """A header, and what the `Estimates` say of each column."""
    yield ["debiased", "2.5%", "97.5%", "p"]
    line = {column: i for i, column in enumerate(found.columns.tolist())}
    numbers, p = np.column_stack([found.estimate, found.interval(0.95)]), found.p
    for column in columns:
        if (i := line.get(column)) is None or np.isnan(p[i]):
            yield ["reference" if i is None else "none", "", "", ""]
        else:
            yield [*(f"{number:.4g}" for number in numbers[i]), _p_value(p[i])]


def _p_value(p: float) -> str:
    return "<0.0001" if p < 1e-4 else f"{p:.2g}"


def _on_intervals(found: Any) -> list[str]:
    errors = f"the {found.clusters:,} clusters" if found.clusters else "unequal variances"
    note = f"coef is shrunk. The intervals are for the true coefficients, and allow for {errors}."
    if found.free is not None:
        note += " With so many columns they assume that few coefficients are large."
    if found.references:
        note += " For a level they are of its difference from the reference, and for the intercept and any "
        note += f"other term they are at the reference: {listing(found.references, 6)}."
    tests = sorted((p, name) for name, (p, _) in found.tests.items() if not np.isnan(p))
    shown = "; ".join(f"{name} {_p_value(p)}" for p, name in tests[:MOST_TESTS])
    more = f"; and {len(tests) - MOST_TESTS:,} more in inference()" * (len(tests) > MOST_TESTS)
    return [note, *[f"Joint tests, p: {shown}{more}."] * bool(tests), *found.explanations()]


def _signal(fit: Any, pattern: Pattern | None, max_rows: int) -> tuple[list[list[str]], list[str]]:
    """A table of the rows at which most happens, and a note on how they were chosen."""
    data, shown, notes = fit.model.data, np.arange(len(fit.coef)), []
    if data.n > max_rows:
        size, among, what = fit.coef, fit.coef != 0, "largest fitted values"
        if pattern and pattern.knots is not None:
            size, among, what = np.pad(np.diff(fit.coef, 2), 1), pattern.knots, "sharpest knots"
        elif pattern and pattern.clustered.any():
            size, what = np.diff(fit.coef, prepend=np.inf), "first row and the largest jumps"
            among = np.diff(pattern.cluster, prepend=-2) != 0
        shown = np.sort(_largest(size, among, max_rows))
        notes = [f"Shown: the {what}, {len(shown):,} of {data.n:,} rows. to_frame() has them all."]
    if isinstance(data, Outline):
        table = [[str(i), f"{fit.coef[i]:.5g}", str(fit.kinds[i])] for i in shown]
        return [["position", "fitted", "kind"], *table], notes
    rows = zip(_labels(data, shown), data.y[shown], fit.coef[shown], fit.kinds[shown], strict=True)
    table = [[str(label), f"{y:.5g}", f"{level:.5g}", str(kind)] for label, y, level, kind in rows]
    return [["row", "y", "fitted", "kind"], *table], notes


def _largest(size: np.ndarray, among: np.ndarray, count: int) -> np.ndarray:
    places = np.flatnonzero(among)
    return places[np.argsort(-np.abs(size[places]), kind="stable")[:count]]


def _structure(data: Data, pattern: Pattern) -> Iterator[list[str]]:
    """The groups, clusters and knots, where there are any to speak of."""
    kept, total = pattern.groups
    if total:
        yield ["groups", f"{kept:,} of {total:,} non-zero"]
    if pattern.clustered.any():
        sizes = np.unique(pattern.cluster[pattern.cluster >= 0], return_counts=True)[1]
        yield ["clusters", f"{len(sizes):,}, the largest of {sizes.max():,} coefficients"]
    if pattern.knots is not None:
        places = np.flatnonzero(pattern.knots)
        labels = [data.columns[j] for j in places] if not data.signal else _labels(data, places)
        yield ["knots", f"{len(places):,}", f"at {listing(labels, 8)}"] if places.size else ["knots", "none"]


def _labels(data: Data, rows: np.ndarray) -> Any:
    return rows if data.index is None else data.index[rows]


def _noise(fit: Any, df: float | None, estimable: bool) -> list[list[str]]:
    """The noise sd and the outliers, as far as they are known."""
    if np.isnan(fit.noise_sd):
        return [["noise sd", "not available: the loss is one-sided"], ["outliers", "not available"]]
    sd = "not available without df" if df is None else "at most " * (not estimable) + f"{fit.noise_sd:.4g}"
    outliers = _rows(fit.model.data, fit.outliers, np.abs(fit.residuals))
    return [
        ["noise sd", sd],
        ["outliers", *(["not available"] if df is None and not estimable else outliers)],
    ]


def _sample(data: Data) -> str:
    size = f", for a sample size of {data.observations:,.0f}" * (data.observations != data.n)
    weight = f", of total weight {data.weight.sum():g}" * bool((data.weight != data.repeats).any())
    return f"{data.n:,}{weight}{size}"


def _rows(data: Data, flags: np.ndarray, size: np.ndarray | None = None) -> list[str]:
    """How many rows are flagged, and the first few or, if there are many, those of the largest size."""
    rows, limit = np.flatnonzero(flags), 15
    if not rows.size:
        return ["none"]
    number = data.repeats[rows].sum()
    count = f"{number:,.0f} ({number / data.observations:.1%})"
    if len(rows) > limit:
        limit = 8
        if size is not None:
            rows, count = rows[np.argsort(-size[rows], kind="stable")], count + LARGEST_FIRST
    return [count, f"row{'s' * (len(rows) > 1)} {listing(_labels(data, rows), limit)}"]


def _cautions(fit: Any, noise_estimable: bool) -> list[str]:
    notes, data = [], fit.model.data
    if data.columns.recipe and data.columns.recipe.centres:
        notes.append(
            "Products and powers are centred, as in (a - median) * (b - median). A main effect is therefore "
            "the slope, or a level's effect, at the medians listed above, and not at 0."
        )
    if data.set_aside.any():
        notes.append(
            "The rows that were set aside disagree with the rest, and would have dragged the fit. They count "
            "neither in the fit nor in its scores. Check them (fit.set_aside); resistant=False keeps them."
        )
    if constant := constant_caution(fit):
        notes.append(constant)
    elif excess := mean_excess(fit.model, fit.residuals):
        notes.append(
            "A robust fit estimates the centre of y and not its mean, and here the two differ: on average y "
            f"is {abs(excess):.3g} {'above' if excess > 0 else 'below'} the fit. For means or totals, use "
            "loss=pz.L2(), with resistant=False if the extreme values of y are real."
        )
    if fit.model.loss.fitted and fit.sigma == 0 and not constant:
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
    if data.aside is None and fit.high_leverage.any():
        notes.append(
            "High-leverage rows lie far from the others in X. Robust losses such as Huber's resist outliers "
            "in y only: these rows can pull the fit towards themselves and so escape the list of outliers. "
            "Check them (fit.high_leverage), or set the bad ones aside with problem.resistant() or pz.fit."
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

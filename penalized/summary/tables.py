"""The table in a summary: coefficients with any intervals, or the rows of a signal."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data import listing
from ..data.outline import Outline

if TYPE_CHECKING:
    from ..freedom.pattern import Pattern

MOST_TESTS = 10


def coefficient_table(fit: Any, max_rows: int) -> tuple[list[list[str]], list[str]]:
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


def signal_table(fit: Any, pattern: Pattern | None, max_rows: int) -> tuple[list[list[str]], list[str]]:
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
    rows = zip(data.labels_of(shown), data.y[shown], fit.coef[shown], fit.kinds[shown], strict=True)
    table = [[str(label), f"{y:.5g}", f"{level:.5g}", str(kind)] for label, y, level, kind in rows]
    return [["row", "y", "fitted", "kind"], *table], notes


def _largest(size: np.ndarray, among: np.ndarray, count: int) -> np.ndarray:
    places = np.flatnonzero(among)
    return places[np.argsort(-np.abs(size[places]), kind="stable")[:count]]

"""From a table as users hold it, with or without a formula, to the arguments of `Problem`."""

from __future__ import annotations

import itertools
from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .arrays import (
    as_array,
    as_matrix,
    is_frame,
    is_pandas,
    is_sparse,
    refuse_dask,
    refuse_duplicates,
    require_cells,
)
from .columns import Coded, Columns, Frame, frame_of, read_columns
from .formulas import Expression, Formula, column_of, columns_in, parse
from .frames import array_as_frame, as_frame, named_columns, open_frame, plain_matrix
from .learning import learn, make_scope
from .missing import CHOICES, Kept, keep_rows, unhandled_gaps, vector_with_gaps
from .model_matrices import model_matrix
from .series import Factor
from .tables import Table, describe_gaps, refuse
from .text import objection


@dataclass(frozen=True, eq=False)
class Prepared:
    """Input that is coded and complete.

    Attributes
    ----------
    X, y, sample_weight, counts : for `Problem`. X carries the columns' recipe and the rows' labels.
    fit_intercept : False if the formula has ``- 1`` or ``+ 0``, and otherwise as it was given
    groups, folds : for `Problem.select`
    rows : the position in the user's data of each row that is left
    """

    X: Coded
    y: np.ndarray
    sample_weight: np.ndarray
    counts: np.ndarray | None
    fit_intercept: bool | None
    groups: Any
    folds: Any
    rows: np.ndarray


def prepare(
    X: Any,
    y: Any,
    *,
    missing: str = "raise",
    sample_weight: Any = None,
    counts: Any = None,
    fit_intercept: bool | None = None,
    groups: Any = None,
    folds: Any = 5,
) -> Prepared:
    """Code ``(formula, data)`` or ``(X, y)`` so that a fit to the result predicts from raw rows.

    Text becomes factors, and a level that was not seen in fitting predicts as the average level.

    Parameters
    ----------
    missing : "raise", "fill" or "drop"
        "fill" uses the median and an indicator, or a level of its own. "drop" leaves the rows out.
    sample_weight, counts, groups, folds
        Those of `Problem` and `Problem.select`, for all of the rows. They follow the rows that are left.
    fit_intercept : bool, optional
        That of `Problem`. False acts as ``- 1`` in a formula, whose products are centred only where that
        brings in no term that the model lacks.

    Examples
    --------
    >>> import penalized as pz
    >>> X, y = pz.load_diabetes()
    >>> ready = prepare("log(y) ~ bs(bmi, df=4) + C(sex)", X.assign(y=y))
    >>> fit = pz.Problem(ready.X, ready.y, standardize=True).solve(1.0)
    >>> fit.names[4:]
    ['bs(bmi, df=4)[4]', 'C(sex)[1]', 'C(sex)[2]']
    >>> fit.predict({"bmi": 25.0, "sex": 2}).round(1)
    array([4.8])
    """
    if not isinstance(missing, str) or missing not in CHOICES:
        raise ValueError(f'missing must be "raise", "fill" or "drop", not {missing!r}.')
    for name, value in {"sample_weight": sample_weight, "counts": counts, "groups": groups}.items():
        if isinstance(value, str):
            raise TypeError(f"{name} is the text {value!r:.60}. Pass the column itself, as in frame[name].")
    for name, value in {"X": X, "data" if isinstance(X, str) else "y": y, "groups": groups}.items():
        refuse_dask(value, name)
    extras = sample_weight, counts, groups
    if isinstance(X, str):
        coded, response, kept, fit_intercept = _from_formula(X, y, missing, extras, fit_intercept)
    elif _is_coded(X, missing):
        coded, response, kept = _from_matrix(X, y, missing, extras)
    else:
        coded, response, kept = _from_frame(X, y, missing, extras)
    return Prepared(
        coded, response, kept.weight, kept.counts, fit_intercept, kept.groups, kept.splits(folds), kept.rows
    )


def _is_coded(X: Any, missing: str) -> bool:
    """Whether the columns of X are fitted as they are, so that there is nothing to remember."""
    if isinstance(X, Coded) or is_sparse(X) or model_matrix(X) is not None:
        return True
    return missing != "fill" and plain_matrix(X) is not None


def _from_matrix(
    X: Any, y: Any, missing: str, extras: tuple[Any, Any, Any]
) -> tuple[Coded, np.ndarray, Kept]:
    matrix, columns = read_columns(X)
    n = require_cells(*matrix.shape)
    response, in_y = _response(y, n)
    in_X = _gaps_of_matrix(matrix, columns)
    if in_X and missing == "fill":
        raise ValueError(
            f'{describe_gaps(in_X)} A sparse or model matrix is not filled: pass a frame, or missing="drop".'
        )
    refuse(unhandled_gaps(missing, in_X, in_y))
    kept = keep_rows(X, y, n, [*in_X.values(), *in_y.values()], *extras)
    if kept.dropped:
        matrix = (matrix.tocsr() if is_sparse(matrix) else matrix)[kept.rows]
    return Coded(matrix, columns, kept.index, frame_of(X), kept.left_out), response[kept.rows], kept


def _gaps_of_matrix(matrix: Any, columns: Columns) -> dict[str, np.ndarray]:
    if is_sparse(matrix):
        if matrix.format in ("csr", "csc") and not np.isnan(matrix.data).any():
            return {}
        stored = matrix.tocsc()
        absent = type(stored)((np.isnan(stored.data), stored.indices, stored.indptr), stored.shape, copy=True)
        absent.eliminate_zeros()
        by_column = np.split(absent.indices, absent.indptr[1:-1])
        return {columns[j]: np.unique(rows) for j, rows in enumerate(by_column) if rows.size}
    # The least entry is NaN if any is, and finding it takes no memory.
    suspects = np.flatnonzero(np.isnan(matrix.min(axis=0))) if np.isnan(matrix.min()) else ()
    return {columns[j]: np.flatnonzero(np.isnan(matrix[:, j])) for j in suspects}


def _from_frame(X: Any, y: Any, missing: str, extras: tuple[Any, Any, Any]) -> tuple[Coded, np.ndarray, Kept]:
    given = X if is_frame(X) else array_as_frame(matrix := as_matrix(X), Columns(matrix.shape[1]))
    frame, names = open_frame(given)
    refuse_duplicates(names, "X")
    n = require_cells(len(frame), len(names))
    response, in_y = _response(y, n)
    table = Table.read(frame, names, [None] * len(names))
    kept = _screen(table, table.gaps(), in_y, set(), missing, (X, y), extras)
    terms = [[Expression(name, f"_{j}")] for j, name in enumerate(names)]
    matrix, columns = learn(terms, table.take(kept.rows), kept, missing)
    return Coded(matrix, columns, kept.index, _frame_of(X, columns), kept.left_out), response[kept.rows], kept


def _from_formula(
    text: str, data: Any, missing: str, extras: tuple[Any, Any, Any], fit_intercept: bool | None
) -> tuple[Coded, np.ndarray, Kept, bool | None]:
    if not (is_frame(data) or isinstance(data, Mapping)):
        raise TypeError(f"A formula needs a data frame or a dict of columns, not a {type(data).__name__}.")
    frame, names = open_frame(data := as_frame(data))
    require_cells(len(frame), len(names))
    formula = parse(text, names)
    if fit_intercept and not formula.intercept:
        raise ValueError("The formula leaves the intercept out, and fit_intercept asks for it. Drop one.")
    if fit_intercept is None and not formula.intercept:
        fit_intercept = False
    response, terms = formula.response, formula.terms
    table = Table.read(named_columns(frame, formula.columns), formula.columns, _kinds(formula))
    in_X, left = table.gaps(), {table.names[j] for j in columns_in(response.code)}
    in_y = {name: in_X.pop(name) for name in list(in_X) if name in left}
    declared = {column_of(expression.code) for term in terms for expression in term if expression.declared}
    kept = _screen(table, in_X, in_y, declared, missing, (data, None), extras)
    table = table.take(kept.rows)
    y = make_scope(table.columns, table.names, kept).evaluate(response.code, response.name)
    if response.declared or isinstance(y, dict | Factor) or as_array(y).dtype.kind not in "biuf":
        raise ValueError(f"The response, {response.name!r}, must be one column of numbers. Convert it.")
    intercept = fit_intercept is None or bool(fit_intercept)
    matrix, columns = learn(terms, table.first(formula.inputs), kept, missing, text, response.name, intercept)
    coded = Coded(matrix, columns, kept.index, _frame_of(data, columns), kept.left_out)
    return coded, as_array(y).astype(float), kept, fit_intercept


def _kinds(formula: Formula) -> list[str | None]:
    """A column that stands only in ``C()`` is read as labels, whatever its type."""
    kinds: list[str | None] = ["labels"] * len(formula.columns)
    for expression in itertools.chain([formula.response], *formula.terms):
        if not expression.declared or column_of(expression.code) is None:
            for j in columns_in(expression.code):
                kinds[j] = None
    return kinds


def _response(y: Any, n: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    response, rows = vector_with_gaps(y, "y", n)
    return response, {"y": rows} if rows.size else {}


def _screen(
    table: Table,
    in_X: Mapping[str, np.ndarray],
    in_y: Mapping[str, np.ndarray],
    declared: Container[int | None],
    missing: str,
    given: tuple[Any, Any],
    extras: tuple[Any, Any, Any],
) -> Kept:
    """Refuse all that is wrong with a table at once, or return the rows to fit."""
    counts = extras[1]
    repeats = np.ones(table.n) if counts is None else vector_with_gaps(counts, "counts", table.n)[0]
    doubts = [
        f"Column {table.names[j]!r} {reason}"
        for j, column in enumerate(table.columns)
        if table.kinds[j] == "text" and j not in declared and isinstance(column, Factor)
        if (reason := objection(column, repeats))
    ]
    cast = '.astype("category")' if is_pandas(given[0], "DataFrame") else ".cast(pl.Categorical)"
    advice = f"If a text column really is a factor, say so: use {cast} on it, or C(name) in a formula."
    refuse([*unhandled_gaps(missing, in_X, in_y), *table.problems, *doubts], advice * bool(doubts))
    lacking = [*in_X.values(), *in_y.values()] if missing == "drop" else []
    return keep_rows(*given, table.n, lacking, *extras)


def _frame_of(X: Any, columns: Columns) -> Frame | None:
    """The kind of frame that the sources make. Those that are the user's columns keep label and type."""
    frame, recipe = frame_of(X), columns.recipe
    if frame is None or frame.dtypes is None:
        return frame
    import pandas as pd

    assert recipe is not None and columns.sources is not None
    own = {str(label): (label, dtype) for label, dtype in frame.dtypes.items()}
    refilled = {recipe.inputs[j] for j in recipe.flagged}
    labels, dtypes = [], []
    for name in columns.sources:
        label, dtype = own.get(name, (name, None))
        if name in columns.levels:
            fits = isinstance(dtype, pd.CategoricalDtype) and {*columns.levels[name]} <= {*dtype.categories}
            dtype = dtype if fits else object
        labels.append(label)
        dtypes.append(float if dtype is None or name in refilled else dtype)
    return Frame("pandas", pd.Series(dtypes, labels, object))

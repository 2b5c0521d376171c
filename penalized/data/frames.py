"""Data frames as matrices: numeric columns as they are, categorical ones as an indicator for each level."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from .arrays import (
    allocate,
    as_matrix,
    as_numbers,
    in_rows,
    is_frame,
    is_pandas,
    is_sparse,
    listing,
    refuse_duplicates,
)
from .formulas import model_matrix

Levels = Mapping[str, tuple[Any, ...]]


def read_frame(X: Any) -> tuple[Any, tuple[str, ...], Levels]:
    """The matrix, the frame's column names, and the levels of its categorical columns."""
    X, names = _open(X)
    refuse_duplicates(names, "X")
    if (matrix := _plain_matrix(X)) is not None:
        return matrix, names, {}
    if not len(X):
        return np.empty((0, len(names))), names, {}
    import narwhals as nw

    series = _series(X, names)
    types = {name: column.dtype for name, column in series.items()}
    if text := [name for name in names if types[name] == nw.String]:
        raise TypeError(_explain_text({name: series[name] for name in text}, is_pandas(X, "DataFrame")))
    levels = {name: _levels(series[name]) for name in names if types[name] in (nw.Categorical, nw.Enum)}
    return _code(series, levels, len(X)), names, levels


def encode_frame(X: Any, sources: tuple[str, ...], levels: Levels) -> Any:
    """The named columns of a frame, a dict or a pandas row, coded with the levels seen in fitting."""
    if not is_frame(X):
        import pandas as pd

        row = dict(X.items())
        X = pd.DataFrame(row if any(np.ndim(value) for value in row.values()) else [row])
    X, names = _open(X)
    if names != sources:
        wanted, place = set(sources), {name: j for j, name in enumerate(names)}
        refuse_duplicates([name for name in names if name in wanted], "X")
        if absent := [name for name in sources if name not in place]:
            raise ValueError(
                f"X lacks column {listing(absent)}, which the model was fitted with. It has {listing(names)}."
            )
        X = _select(X, [place[s] for s in sources], sources)
    if levels and not is_frame(X):
        raise TypeError(
            f"Column {listing(list(levels))} was categorical in fitting, but X is a model matrix, which is "
            "coded already. Pass a data frame."
        )
    if not levels and (matrix := _plain_matrix(X)) is not None:
        return matrix
    return _code(_series(X, sources), levels, len(X))


def _wrap(X: Any) -> Any:
    import narwhals as nw

    frame = nw.from_native(X, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        fix = "Call .collect() on it first." if isinstance(frame, nw.LazyFrame) else "Convert it to pandas."
        raise TypeError(f"X is a {type(X).__name__}, not a data frame held in memory. {fix}")
    return frame


def _open(X: Any) -> tuple[Any, tuple[str, ...]]:
    """The frame, or the plain matrix inside a model matrix, and its column names."""
    if formula := model_matrix(X):
        X = formula.values
        if isinstance(X, np.ndarray) or is_sparse(X):
            return as_matrix(X), formula.names
    return X, tuple(map(str, X.columns.tolist() if is_pandas(X, "DataFrame") else _wrap(X).columns))


def _select(X: Any, places: list[int], names: Sequence[str]) -> Any:
    if is_frame(X):
        return X.iloc[:, places] if is_pandas(X, "DataFrame") else X.select(names)
    return (X.tocsc() if is_sparse(X) else X)[:, places]


def _series(X: Any, names: Sequence[str]) -> dict[str, Any]:
    frame = _wrap(X.set_axis(names, axis=1) if is_pandas(X, "DataFrame") else X)
    return dict(zip(names, frame.iter_columns(), strict=True))


def _plain_matrix(X: Any) -> Any:
    """A matrix as it is, or a pandas frame of NumPy numbers, uncopied if they have one type; else None."""
    if not is_frame(X):
        return X
    if not is_pandas(X, "DataFrame"):
        return None
    types = set(X.dtypes.tolist())
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in types):
        return None
    return X.to_numpy(None if len(types) == 1 else float)


def _explain_text(text: Mapping[str, Any], pandas: bool) -> str:
    """A column of numbers with a stray cell needs that cell mended, and must not be made categorical."""
    import pandas as pd

    for name, series in text.items():
        cells = pd.Series(series.to_list(), dtype=object).dropna()
        stray = cells[pd.to_numeric(cells, errors="coerce").isna()]
        if 0 < len(stray) < len(cells) / 2:
            return (
                f"X has text in column {name!r}, which otherwise holds numbers: {listing(stray.unique(), 3)} "
                f"{in_rows(stray.index.to_numpy())}. Mend those cells and convert the column to numbers, or "
                "make it categorical if its values are labels."
            )
    fix = (
        'X = X.astype(dict.fromkeys(X.select_dtypes(["object", "string"]), "category"))'
        if pandas
        else "X = X.cast({pl.String: pl.Categorical})"
    )
    return (
        f"X has text in column {listing(list(text))}. Convert it to numbers, drop it, or make it "
        f"categorical, which gives each level a coefficient: {fix}"
    )


def _levels(series: Any) -> tuple[Any, ...]:
    """The levels that occur, sorted, so that the order they were declared in cannot affect a fit."""
    found = series.drop_nulls().unique().to_list()
    return tuple(sorted(found, key=lambda level: (isinstance(level, str), level)))


def _code(series: Mapping[str, Any], levels: Levels, n: int) -> Any:
    if any(_sparse_array(column) is not None for column in series.values()):
        return _code_sparse(series, levels, n)
    widths = [len(levels[name]) if name in levels else 1 for name in series]
    matrix, start = allocate(n, sum(widths), "F"), 0
    for (name, column), width in zip(series.items(), widths, strict=True):
        if name in levels:
            matrix[:, start : start + width] = 0.0
            matrix[np.arange(n), start + _codes(column, name, levels[name])] = 1.0
        else:
            matrix[:, start] = _numbers(column, name)
        start += width
    return matrix


def _sparse_array(series: Any) -> Any:
    """The pandas SparseArray that holds a column, or None."""
    native = series.to_native()
    return native.array if is_pandas(native, "Series") and hasattr(native.array, "sp_index") else None


def _code_sparse(series: Mapping[str, Any], levels: Levels, n: int) -> Any:
    """As `_code`, in CSC form."""
    from scipy.sparse import csc_array

    rows, values, counts = [], [], [np.zeros(1, int)]
    for name, column in series.items():
        if name in levels:
            codes = _codes(column, name, levels[name])
            rows.append(np.argsort(codes, kind="stable"))
            values.append(np.ones(n))
            counts.append(np.bincount(codes, minlength=len(levels[name])))
        else:
            where, numbers = _nonzeros(column, name)
            rows.append(where)
            values.append(numbers)
            counts.append(np.array([len(where)]))
    starts = np.concatenate(counts).cumsum()
    return csc_array(
        (np.concatenate(values, dtype=float), np.concatenate(rows), starts), (n, len(starts) - 1)
    )


def _nonzeros(series: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The rows and values that a sparse matrix must store for a numeric column."""
    array, what = _sparse_array(series), f"Column {name!r} of X"
    if array is None:
        numbers = _numbers(series, name)
    else:
        rows, stored = array.sp_index.to_int_index().indices, as_numbers(array.sp_values, what)
        fill = as_numbers([array.fill_value], what)[0] if len(rows) < len(array) else 0
        if fill == 0:
            return rows, stored
        if np.isnan(fill):
            gaps = in_rows(np.delete(np.arange(len(array)), rows))
            raise ValueError(
                f"X has missing values in column {name!r}, {gaps}: it is sparse and its fill value is NaN. "
                "If those entries are zeros, pass X.fillna(0)."
            )
        numbers = np.full(len(array), float(fill))
        numbers[rows] = stored
    return np.flatnonzero(numbers), numbers[numbers != 0]


def _codes(series: Any, name: str, levels: tuple[Any, ...]) -> np.ndarray:
    values, place = series.to_list(), {level: k for k, level in enumerate(levels)}
    codes = np.fromiter(map(place.get, values, repeat(-1)), np.intp, len(values))
    rows = np.flatnonzero(codes < 0)
    if rows.size and series.null_count():
        rows = np.flatnonzero(series.is_null().to_numpy())
        raise ValueError(
            f"X has missing values in column {name!r}, {in_rows(rows)}. "
            "Give them a level of their own, or drop those rows from X and y."
        )
    if rows.size:
        unseen = list(dict.fromkeys(values[i] for i in rows))
        raise ValueError(
            f"X has level {listing(unseen)} in column {name!r}, {in_rows(rows)}, which the model has not "
            f"seen. Use one of {listing(levels, 10)}, or refit with rows of that level."
        )
    return codes


def _numbers(series: Any, name: str) -> np.ndarray:
    """A column's values, with NaN for the missing ones."""
    import narwhals as nw

    dtype = series.dtype
    if dtype.is_temporal():
        raise TypeError(
            f"X has dates or times in column {name!r}. Convert them to numbers, such as days since the "
            "first date, or drop the column."
        )
    if dtype in (nw.Categorical, nw.Enum):
        raise TypeError(f"Column {name!r} of X is categorical but was numeric in fitting. Convert it.")
    if dtype.is_nested():
        raise TypeError(f"X has lists or records in column {name!r}. Give each number its own column.")
    return as_numbers(series.to_numpy(), f"Column {name!r} of X")

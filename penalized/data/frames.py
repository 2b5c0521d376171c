"""Data frames as matrices: numeric columns as they are, categorical ones as an indicator for each level."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .arrays import (
    as_matrix,
    as_numbers,
    in_rows,
    is_frame,
    is_pandas,
    is_sparse,
    listing,
    refuse_dask,
    refuse_duplicates,
)
from .blocks import product, side_by_side
from .model_matrices import model_matrix
from .series import Factor, gaps, is_categorical, read_factor, read_numbers

Levels = Mapping[str, tuple[Any, ...]]


def read_frame(X: Any) -> tuple[Any, tuple[str, ...], Levels]:
    """The matrix, the frame's column names, and the levels of its categorical columns."""
    X, names = open_frame(X)
    refuse_duplicates(names, "X")
    if (matrix := plain_matrix(X)) is not None:
        return matrix, names, {}
    if not len(X):
        return np.empty((0, len(names))), names, {}
    import narwhals as nw

    series = series_of(X, names)
    if text := [name for name in names if series[name].dtype == nw.String]:
        raise TypeError(_explain_text({name: series[name] for name in text}, is_pandas(X, "DataFrame")))
    factors = {name: read_factor(column, name) for name, column in series.items() if is_categorical(column)}
    for name, factor in factors.items():
        _refuse_gaps(factor, name)
    return _code(series, factors, len(X)), names, {name: factor.levels for name, factor in factors.items()}


def encode_frame(X: Any, sources: tuple[str, ...], levels: Levels) -> Any:
    """The named columns of a frame, a dict or a pandas row, coded with the levels seen in fitting."""
    X = named_columns(X, sources)
    if not levels and (matrix := plain_matrix(X)) is not None:
        return matrix
    series = series_of(X, sources)
    factors = {name: _match(read_factor(series[name], name), name, seen) for name, seen in levels.items()}
    return _code(series, factors, len(X))


def as_frame(X: Any) -> Any:
    """A frame as it is, or one made from a dict of columns, or from one row as a dict or a pandas Series."""
    if is_frame(X):
        return X
    import pandas as pd

    row = dict(X.items())
    return pd.DataFrame(row if any(np.ndim(value) for value in row.values()) else [row])


def array_as_frame(X: Any, names: Sequence[str]) -> Any:
    """An array of numbers, or one row of them, as a pandas frame."""
    import pandas as pd

    return pd.DataFrame(np.atleast_2d(as_numbers(X, "X")), columns=list(names), copy=False)


def named_columns(X: Any, sources: tuple[str, ...]) -> Any:
    """These columns of a frame, a dict or a pandas row, in this order."""
    X, names = open_frame(as_frame(X))
    if names == sources:
        return X
    wanted, place = set(sources), {name: j for j, name in enumerate(names)}
    refuse_duplicates([name for name in names if name in wanted], "X")
    if absent := [name for name in sources if name not in place]:
        raise ValueError(
            f"X lacks column {listing(absent)}, which the model was fitted with. It has {listing(names)}."
        )
    return _select(X, [place[s] for s in sources], sources)


def _wrap(X: Any) -> Any:
    import narwhals as nw

    refuse_dask(X, "X")
    frame = nw.from_native(X, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        fix = "Call .collect() on it first." if isinstance(frame, nw.LazyFrame) else "Convert it to pandas."
        raise TypeError(f"X is a {type(X).__name__}, not a data frame held in memory. {fix}")
    return frame


def open_frame(X: Any) -> tuple[Any, tuple[str, ...]]:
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


def series_of(X: Any, names: Sequence[str]) -> dict[str, Any]:
    """Each column of an opened frame, as a narwhals Series."""
    if not is_frame(X):
        raise TypeError("X is a model matrix, which is coded already, but the model needs a data frame.")
    frame = _wrap(X.set_axis(names, axis=1) if is_pandas(X, "DataFrame") else X)
    return dict(zip(names, frame.iter_columns(), strict=True))


def plain_matrix(X: Any) -> Any:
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


def _code(series: Mapping[str, Any], factors: Mapping[str, Factor], n: int) -> Any:
    columns = (factors.get(name) or read_numbers(column, name) for name, column in series.items())
    return side_by_side([product([column]) for column in columns], n)


def _refuse_gaps(factor: Factor, name: str) -> None:
    if (rows := gaps(factor)).size:
        raise ValueError(
            f"X has missing values in column {name!r}, {in_rows(rows)}. "
            "Give them a level of their own, or drop those rows from X and y."
        )


def saved_level(level: Any) -> Any:
    """A level as a saved model knows it: one that JSON cannot hold, such as a date, is known by its text."""
    level = level.item() if isinstance(level, np.number | np.bool_) else level
    return level if level is None or type(level) in (bool, int, float, str) else str(level)


def _match(factor: Factor, name: str, levels: tuple[Any, ...]) -> Factor:
    _refuse_gaps(factor, name)
    known = set(levels)
    codes = factor.relabel([new if new in known else saved_level(new) for new in factor.levels]).places_in(
        levels
    )
    if (rows := np.flatnonzero(codes < 0)).size:
        raise ValueError(
            f"X has level {listing(factor.take(rows).levels)} in column {name!r}, {in_rows(rows)}, which the "
            f"model has not seen. Use one of {listing(levels, 10)}, or refit with rows of that level."
        )
    return Factor(codes, levels)

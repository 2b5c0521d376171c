"""One column of a data frame, as numbers or as a factor. Columns arrive as narwhals Series."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .arrays import as_numbers, in_rows, is_pandas


class Factor(NamedTuple):
    """A column of labels. Each row's code is its place in ``levels``, or -1 if its label is missing."""

    codes: np.ndarray
    levels: tuple[Any, ...]

    def places_in(self, levels: Sequence[Any]) -> np.ndarray:
        """Each row's place in other levels, or -1. A missing label is the level None."""
        place = {level: k for k, level in enumerate(levels)}
        return np.array([place.get(level, -1) for level in (*self.levels, None)])[self.codes]

    def relabel(self, labels: Sequence[Any]) -> Factor:
        """With a new label for each level. Equal labels merge, and None means missing."""
        levels = tuple(label for label in dict.fromkeys(labels) if label is not None)
        return Factor(Factor(self.codes, tuple(labels)).places_in(levels), levels)

    def take(self, rows: np.ndarray) -> Factor:
        """These rows, with the levels that occur in them."""
        codes = self.codes[rows]
        occurs = np.bincount(codes + 1, minlength=len(self.levels) + 1)[1:]
        labels = [level if count else None for level, count in zip(self.levels, occurs, strict=True)]
        return Factor(codes, self.levels).relabel(labels)

    def toarray(self) -> np.ndarray:
        return np.fromiter((*self.levels, None), object)[self.codes]


class Nonzeros(NamedTuple):
    """A sparse column of n numbers."""

    rows: np.ndarray
    values: np.ndarray
    n: int

    def take(self, rows: np.ndarray) -> Nonzeros:
        """These rows, which must be in rising order."""
        stays = np.isin(self.rows, rows)
        return Nonzeros(np.searchsorted(rows, self.rows[stays]), self.values[stays], len(rows))

    def toarray(self) -> np.ndarray:
        array = np.zeros(self.n)
        array[self.rows] = self.values
        return array


Column = np.ndarray | Factor | Nonzeros


def gaps(column: Column) -> np.ndarray:
    """The rows in which a value is missing."""
    if isinstance(column, Nonzeros):
        return column.rows[np.isnan(column.values)]
    return np.flatnonzero(column.codes < 0 if isinstance(column, Factor) else np.isnan(column))


def is_categorical(series: Any) -> bool:
    import narwhals as nw

    return isinstance(series.dtype, nw.Categorical | nw.Enum)


def is_text(series: Any) -> bool:
    """Whether any cell is text. A pandas column of objects may mix it with numbers."""
    import narwhals as nw

    native = series.to_native()
    if is_pandas(native, "Series") and native.dtype == object:
        return any(issubclass(kind, str) for kind in set(map(type, series.to_numpy())))
    return isinstance(series.dtype, nw.String)


def factorize(values: Any) -> Factor:
    """An array or a pandas Series as a factor."""
    import pandas as pd

    codes, found = pd.factorize(values)
    return _sorted(codes, found.tolist())


def read_factor(series: Any, name: str) -> Factor:
    """A column of any type as a factor."""
    import narwhals as nw

    try:
        if not series.implementation.is_polars():
            native = series.to_native()
            return factorize(native if is_pandas(native, "Series") else native.to_pandas())
        if not (is_categorical(series) or is_text(series)) or series.null_count() == len(series):
            return factorize(series.to_numpy())
    except (TypeError, NotImplementedError):
        raise TypeError(
            f"X has values in column {name!r} that cannot be levels, such as lists. Convert them to text."
        ) from None
    found = series.drop_nulls().unique().to_list()
    codes = series.replace_strict(found, list(range(len(found))), return_dtype=nw.Int64)
    return _sorted(codes.fill_null(-1).to_numpy(), found)


def _sorted(codes: np.ndarray, found: list[Any]) -> Factor:
    """Levels are sorted, so that the order in which they were declared or met cannot affect a fit."""
    levels = tuple(sorted(found, key=lambda level: (isinstance(level, str), level)))
    return Factor(Factor(codes, tuple(found)).places_in(levels), levels)


def read_numbers(series: Any, name: str) -> np.ndarray | Nonzeros:
    """A column's values, with NaN for the missing ones. They may share memory with the frame."""
    native, dtype = series.to_native(), series.dtype
    if is_pandas(native, "Series") and hasattr(native.array, "sp_index"):
        return _read_sparse(native.array, name)
    if dtype.is_temporal():
        raise TypeError(
            f"X has dates or times in column {name!r}. Convert them to numbers, such as days since the "
            "first date, or drop the column."
        )
    if is_categorical(series):
        raise TypeError(f"Column {name!r} of X is categorical but was numeric in fitting. Convert it.")
    if dtype.is_nested():
        raise TypeError(f"X has lists or records in column {name!r}. Give each number its own column.")
    return as_numbers(series.to_numpy(), f"Column {name!r} of X")


def _read_sparse(array: Any, name: str) -> Nonzeros:
    what = f"Column {name!r} of X"
    rows, stored = array.sp_index.to_int_index().indices, as_numbers(array.sp_values, what)
    fill = as_numbers([array.fill_value], what)[0] if len(rows) < len(array) else 0
    if fill == 0:
        return Nonzeros(rows, stored, len(array))
    if np.isnan(fill):
        where = in_rows(np.delete(np.arange(len(array)), rows))
        raise ValueError(
            f"X has missing values in column {name!r}, {where}: it is sparse and its fill value is NaN. "
            "If those entries are zeros, pass X.fillna(0)."
        )
    numbers = np.full(len(array), float(fill))
    numbers[rows] = stored
    return Nonzeros(np.flatnonzero(numbers), numbers[numbers != 0], len(array))

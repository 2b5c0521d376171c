"""Array-likes as numbers, and errors that say where a bad value is."""

from __future__ import annotations

import os
import sys
from collections import Counter
from collections.abc import Sequence
from contextvars import ContextVar
from numbers import Number
from typing import Any

import numpy as np

from .model_matrices import model_matrix

LARGEST = 1e140  # sums of squares of anything larger can overflow
first_row: ContextVar[int] = ContextVar("first_row", default=0)  # where a chunk starts, for errors


def is_sparse(X: Any) -> bool:
    """Whether X is a SciPy sparse matrix or array, decided without importing SciPy."""
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(X)


def is_pandas(value: Any, kind: str) -> bool:
    """Whether this is a pandas ``"DataFrame"`` or ``"Series"``, decided without importing pandas."""
    return "pandas" in sys.modules and isinstance(value, getattr(sys.modules["pandas"], kind))


def is_dask(value: Any) -> bool:
    """Whether this is a Dask collection, decided without importing Dask."""
    return hasattr(type(value), "__dask_graph__") and type(value).__module__.startswith("dask")


def refuse_dask(value: Any, name: str) -> None:
    """Raise if this is a Dask collection, which NumPy would load whole."""
    if is_dask(value):
        raise TypeError(
            f"{name} is a Dask collection, and this would load all of it. Only pz.Problem, with a Dask array "
            "or data frame for X, and Fit.predict work chunk by chunk. If it fits in memory, .compute() it."
        )


def is_frame(X: Any) -> bool:
    """Whether X has named columns: a data frame, or a model matrix of formulaic or patsy."""
    return hasattr(type(X), "columns") or model_matrix(X) is not None


def listing(items: Any, limit: int = 5) -> str:
    """The first few items, and how many more there are."""
    shown = ", ".join(repr(str(item)) if isinstance(item, str) else str(item) for item in items[:limit])
    return shown + (f" and {len(items) - limit:,} more" if len(items) > limit else "")


def in_rows(rows: np.ndarray) -> str:
    return f"in row{'s' * (len(rows) > 1)} {listing(np.add(rows, first_row.get()))} (counting from 0)"


def refuse_duplicates(names: Any, what: str, noun: str = "column") -> None:
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise ValueError(f"{what} has duplicate names: {listing(repeated)}. Give each {noun} its own name.")


def allocate(n: int, p: int, order: Any = "C") -> np.ndarray:
    """An empty (n, p) array. The system may promise more memory than it has, so that is checked first."""
    size = 8 * n * p
    if size > 2**28 and hasattr(os, "sysconf"):
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        if size > memory:
            raise MemoryError(
                f"A dense copy of X, {n:,} x {p:,}, needs {size / 1e9:,.1f} GB and this machine has "
                f"{memory / 1e9:,.1f} GB. Pass a scipy.sparse matrix if X is mostly zeros, or use fewer "
                "rows, columns or levels of categorical columns."
            )
    return np.empty((n, p), order=order)


def as_numbers(value: Any, name: str) -> np.ndarray:
    """An array of booleans, integers or floats, not copied if it is one. Missing values become NaN."""
    if type(value) is np.ndarray and value.dtype.kind in "biuf":
        return value
    refuse_dask(value, name)
    if is_sparse(value):
        raise TypeError(f"{name} is sparse, which only X may be. Pass {name}.toarray().")
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(f"The rows of {name} differ in length. Give every row the same length.") from None
    if array.dtype.kind in "US" and not isinstance(value, np.ndarray):
        array = np.asarray(value, dtype=object)  # one string turns a whole list into text
    if array.dtype.kind == "O":
        array = _from_objects(array, name)
    if array.dtype.kind not in "biuf":
        what = {"c": "complex numbers", "M": "dates", "m": "durations", "V": "records"}
        raise TypeError(f"{name} holds {what.get(array.dtype.kind, 'text')}. Convert it to real numbers.")
    masked = isinstance(value, np.ndarray) and hasattr(value, "mask")
    return np.where(value.mask, np.nan, array) if masked else array


def _from_objects(array: np.ndarray, name: str) -> np.ndarray:
    missing = (type(None), type(getattr(sys.modules.get("pandas"), "NA", None)))
    kinds = np.frompyfunc(type, 1, 1)(np.atleast_1d(array))
    present = set(kinds.flat)
    wrong = {k for k in present if issubclass(k, complex) or not issubclass(k, (Number, np.bool_, *missing))}
    if wrong:
        places = np.argwhere(np.frompyfunc(wrong.__contains__, 1, 1)(kinds))
        kind = kinds[tuple(places[0])]
        what = "text" if issubclass(kind, str) else f"values of type {kind.__name__}"
        if array.ndim != 2:
            where = f" {in_rows(places[:, 0])}" if array.ndim else ""
            raise TypeError(f"{name} has {what}{where}. Pass an array of real numbers.")
        column = places[0, 1]
        raise TypeError(
            f"{name} has {what} in column {column}, {in_rows(places[places[:, 1] == column, 0])}. "
            "Convert it to numbers, or pass a data frame in which that column is categorical."
        )
    absent = np.frompyfunc(missing.__contains__, 1, 1)(kinds).astype(bool).reshape(array.shape)
    return np.where(absent, np.nan, array).astype(float)


def as_matrix(X: Any) -> Any:
    """A two-dimensional numeric array, or a sparse one, not copied if it is one."""
    if not is_sparse(X):
        X = as_numbers(X, "X")
    elif X.dtype.kind not in "biuf":
        raise TypeError(f"X holds {X.dtype} values. Convert it to real numbers.")
    if X.ndim != 2:
        fix = " Use X.reshape(-1, 1) for one column, or X.reshape(1, -1) for one row." * (X.ndim == 1)
        raise ValueError(f"X must have two dimensions, rows and columns, but its shape is {X.shape}.{fix}")
    return X


def as_vector(value: Any, name: str, n: int) -> np.ndarray:
    """A new float array with one finite entry for each of the n rows."""
    array = as_numbers(value, name) if value is not None else np.empty(())
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        found = "it is None" if value is None else f"its shape is {array.shape}"
        raise ValueError(f"{name} must hold one number for each row of X, but {found}.")
    require_length(len(array), name, n)
    array = array.astype(float)
    if not np.abs(array).max(initial=0.0) <= LARGEST:
        what, rows, fix = _fault(array)
        raise ValueError(f"{name} has {what} {rows}. {fix}")
    return array


def require_flags(**flags: Any) -> None:
    for name, flag in flags.items():
        if not isinstance(flag, bool | np.bool_):
            raise TypeError(f"{name} must be True or False, not {flag!r}.")


def require_cells(n: int, p: int) -> int:
    """n, if an X of n rows and p columns is not empty."""
    if not n or not p:
        raise ValueError(f"X is empty: it has {n} rows and {p} columns, and needs at least one of each.")
    return n


def require_one_label_each(groups: Any, n: int) -> None:
    if np.shape(groups) != (n,):
        raise ValueError(f"groups has shape {np.shape(groups)}. Pass one label for each of {n:,} rows.")


def require_length(length: int, name: str, n: int) -> None:
    if length != n:
        raise ValueError(f"X has {n:,} rows but {name} has {length:,}. Pass one value for each row.")


def _fault(values: np.ndarray) -> tuple[str, str, str]:
    """What is wrong with a vector that has an unusable entry, where, and the remedy."""
    values = values.astype(float)
    if np.isnan(values).any():
        fix = "Fill them in, or drop those rows from X and y."
        return "missing values (NaN or None)", in_rows(np.flatnonzero(np.isnan(values))), fix
    if np.isinf(values).any():
        fix = "Replace them, or drop those rows from X and y."
        return "infinite values", in_rows(np.flatnonzero(np.isinf(values))), fix
    rows = np.flatnonzero(np.abs(values) > LARGEST)
    return f"values beyond {LARGEST:g}", in_rows(rows), "Their squares overflow: use larger units."


def as_array(values: Any) -> np.ndarray:
    """An array as it is; a sparse matrix, or a compact column of a table, written out."""
    return values if isinstance(values, np.ndarray) else values.toarray()


def dense_columns(X: Any, columns: Any) -> np.ndarray:
    """A copy of a few columns of a dense or CSC matrix, as a dense array."""
    return as_array(X[:, columns])


def refuse_bad_values(X: Any, suspects: np.ndarray, names: Sequence[str]) -> None:
    """Raise if one of the suspect columns holds a missing, infinite or overlarge value."""
    X = X.tocsc() if is_sparse(X) else X
    for j in suspects:
        values = dense_columns(X, [j])[:, 0].astype(float)
        if not np.abs(values).max() <= LARGEST:
            what, rows, fix = _fault(values)
            others = [names[k] for k in suspects if k > j]
            also = f" Check {listing(others)} too." if others else ""
            raise ValueError(f"X has {what} in column {names[j]!r}, {rows}. {fix}{also}")

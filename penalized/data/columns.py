"""The names of a problem's columns, and the reading of anything that is aligned with them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from .arrays import (
    as_matrix,
    as_numbers,
    is_frame,
    is_pandas,
    is_sparse,
    listing,
    refuse_bad_values,
    refuse_duplicates,
)
from .frames import encode_frame, read_frame


@dataclass(frozen=True, eq=False)
class Columns(Sequence[str]):
    """How the columns of users' X map to the p columns that are fitted.

    Attributes
    ----------
    p : the number of fitted columns
    sources : the names of a data frame's columns; None for an array
    levels : the levels of each categorical source, which gets one indicator column for each
    """

    p: int
    sources: tuple[str, ...] | None = None
    levels: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)

    @property
    def named(self) -> bool:
        """Whether the names came from a data frame."""
        return self.sources is not None

    @property
    def names(self) -> list[str]:
        """A name for each fitted column: ``age``, ``region[west]``, or ``x0``, ``x1``, ... for an array."""
        return list(self._names)

    def __len__(self) -> int:
        return self.p

    def __getitem__(self, j: Any) -> Any:
        """As a sequence it is `names`, which are then only made if they are read."""
        return self._names[j]

    @cached_property
    def _names(self) -> tuple[str, ...]:
        if self.sources is None:
            return tuple(f"x{j}" for j in range(self.p))
        return tuple(
            name
            for source in self.sources
            for name in (
                [f"{source}[{v}]" for v in self.levels[source]] if source in self.levels else [source]
            )
        )

    @property
    def groups(self) -> np.ndarray:
        """For each fitted column, the position of the column of X that it came from."""
        if self.sources is None:
            return np.arange(self.p)
        widths = [len(self.levels[source]) if source in self.levels else 1 for source in self.sources]
        return np.repeat(np.arange(len(widths)), widths)

    def encode(self, X: Any) -> Any:
        """New rows as a finite (m, p) matrix in the data's units, which may share memory with X.

        A data frame is aligned by name if the fit had names, and its other columns are ignored. One row
        may be given as a vector, or as a pandas Series or a dict by name.
        """
        if self.sources is not None and (isinstance(X, Mapping) or is_pandas(X, "Series") or is_frame(X)):
            matrix = encode_frame(X, self.sources, self.levels)
        else:
            matrix = self._by_position(X)
        with np.errstate(invalid="ignore", over="ignore"):
            totals = np.ones(matrix.shape[0], matrix.dtype) @ matrix if matrix.dtype.kind == "f" else 0.0
        if not np.isfinite(totals).all():
            refuse_bad_values(matrix, np.flatnonzero(~np.isfinite(totals)), self._names)
        return matrix

    def _by_position(self, X: Any) -> Any:
        if is_frame(X):
            X, found = read_columns(X)
            if found.levels:
                raise TypeError(
                    f"Column {listing(list(found.levels))} of X is categorical, but the model was fitted to "
                    "an array. Code it as it was coded for the fit."
                )
        elif not is_sparse(X):
            X = as_numbers(X, "X")
            X = X[None] if X.shape == (self.p,) else X
        X = as_matrix(X)
        if X.shape[1] != self.p:
            fix = "a data frame with the same columns" if self.named else "the same columns in the same order"
            raise ValueError(f"X has {X.shape[1]:,} columns but the model has {self.p:,}. Pass {fix}.")
        return X if isinstance(X, np.ndarray) or X.format in ("csr", "csc") else X.tocsr()


def read_columns(X: Any) -> tuple[Any, Columns]:
    """X as a numeric matrix, which may share memory with it, and the description of its columns."""
    if is_frame(X):
        matrix, sources, levels = read_frame(X)
        columns = Columns(matrix.shape[1], sources, levels)
        if levels:
            refuse_duplicates(columns.names, "X, with its categorical columns coded,")
        return matrix, columns
    matrix = as_matrix(X)
    return matrix, Columns(matrix.shape[1])


def per_column(value: Any, columns: Columns, name: str, default: float) -> np.ndarray:
    """One float for each fitted column, from None, a number, a sequence, or a dict or Series by name.

    Columns that are not mentioned get ``default``. The name of a categorical column stands for all its
    levels, except those that are named themselves. Infinities are allowed and NaN is not.
    """
    if value is None:
        return np.full(columns.p, float(default))
    by_label = is_pandas(value, "Series") and (
        any(isinstance(key, str) for key in value.index)
        or not value.index.equals(type(value)(range(len(value))).index)
        or set(map(str, value.index)) == set(columns.sources or ())
    )
    if by_label or isinstance(value, Mapping):
        result = _by_name(list(value.items()), columns, name, default)
    else:
        array = as_numbers(value, name)
        if array.shape not in ((), (columns.p,)):
            raise ValueError(
                f"{name} has shape {array.shape} but there are {columns.p:,} coefficients. Pass one number, "
                "one for each coefficient, or a dict by column name."
            )
        result = np.full(columns.p, array, dtype=float)
    if np.isnan(result).any():
        names = columns.names
        missing = listing([names[j] for j in np.flatnonzero(np.isnan(result))])
        raise ValueError(f"{name} is missing or NaN for column {missing}. Give a number for each.")
    return result


def _by_name(items: list[tuple[Any, Any]], columns: Columns, name: str, default: float) -> np.ndarray:
    names, groups = columns.names, columns.groups
    places: dict[str, Any] = {label: j for j, label in enumerate(names)}
    if columns.sources is None:
        places |= {str(j): j for j in range(columns.p)}
    else:
        places |= {s: groups == g for g, s in enumerate(columns.sources) if s in columns.levels}
    keys = [str(key) for key, _ in items]
    refuse_duplicates(keys, name)
    if unknown := [key for key in keys if key not in places]:
        raise ValueError(f"{name} names {listing(unknown)}, but the columns of X are {listing(names, 10)}.")
    numbers = as_numbers([number for _, number in items], name)
    if numbers.ndim != 1:
        raise ValueError(f"{name} must give one number for each name.")
    result = np.full(columns.p, float(default))
    for key, number in sorted(
        zip(keys, numbers, strict=True), key=lambda item: item[0] not in columns.levels
    ):
        result[places[key]] = number
    return result

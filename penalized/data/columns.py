"""The names of a problem's columns, and the coding of new rows to match them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from .arrays import (
    as_matrix,
    as_numbers,
    is_dask,
    is_frame,
    is_pandas,
    is_sparse,
    listing,
    refuse_bad_values,
    refuse_duplicates,
)
from .frames import array_as_frame, encode_frame, read_frame
from .lazy import map_rows
from .model_matrices import Terms, model_matrix
from .names import Names
from .recipe import Recipe, level_names


@dataclass(frozen=True, eq=False)
class Columns(Names):
    """How the columns of users' X map to the p columns that are fitted.

    Attributes
    ----------
    p : the number of fitted columns
    sources : the names of a data frame's columns; None for an array
    levels : the levels of each categorical source, which gets one indicator column for each
    terms : the terms of the formula behind a model matrix, each with the names of its columns
    signal : whether there was no X, so that column i stands for row i
    recipe : how `prepare` made the sources from raw rows, or None if they are the user's own columns
    """

    p: int
    sources: tuple[str, ...] | None = None
    levels: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    terms: Terms = ()
    signal: bool = False
    recipe: Recipe | None = None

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
            for name in (level_names(source, self.levels[source]) if source in self.levels else [source])
        )

    @property
    def _given(self) -> list[str]:
        return list(self.sources or ())

    @property
    def factors(self) -> dict[str, Sequence[int]]:
        """The fitted columns of each categorical column, and of each term of a formula."""
        if not self.levels and not self.terms:
            return {}
        place = {name: j for j, name in enumerate(self._names)}
        coded = [(source, level_names(source, levels)) for source, levels in self.levels.items()]
        return {
            factor: [place[name] for name in names if name in place]
            for factor, names in (*self.terms, *coded)
            if factor not in place and any(name in place for name in names)
        }

    @property
    def groups(self) -> np.ndarray:
        """A number for each fitted column, from 0 up, which the columns of one factor share."""
        groups, factors = np.arange(self.p), self.factors
        for places in factors.values():
            groups[places] = places[0]
        return np.unique(groups, return_inverse=True)[1] if factors else groups

    def encode(self, X: Any) -> Any:
        """New rows as a finite (m, p) matrix in the data's units, which may share memory with X.

        A data frame is aligned by name if the fit had names, and its other columns are ignored. One row
        may be given as a vector, or as a pandas Series or a dict by name.
        """
        matrix, averaging = self._encode(X)
        return matrix if averaging is None else matrix @ averaging

    def times(self, X: Any, coefs: np.ndarray) -> Any:
        """``encode(X) @ coefs``, at a cost that does not grow with the levels that unseen ones average.

        For a Dask array or data frame it is one too, and nothing is read until that is computed.
        """
        if is_dask(X):
            used = self.sources if self.recipe is None else self.recipe.inputs
            return map_rows(partial(self.times, coefs=coefs), X, coefs.shape[1:], used)
        matrix, averaging = self._encode(X)
        return matrix @ (coefs if averaging is None else averaging @ coefs)

    def _encode(self, X: Any) -> tuple[Any, Any]:
        named = isinstance(X, Mapping) or is_pandas(X, "Series") or is_frame(X)
        if isinstance(X, Coded):
            matrix = self._by_position(X.matrix)
        elif self.recipe is not None and (named or self.recipe.reads_array(X)):
            return self.recipe.encode(X if named else array_as_frame(X, self.recipe.inputs))
        elif self.sources is not None and named:
            matrix = encode_frame(X, self.sources, self.levels)
        else:
            matrix = self._by_position(X)
        matrix = (
            matrix if isinstance(matrix, np.ndarray) or matrix.format in ("csr", "csc") else matrix.tocsr()
        )
        with np.errstate(invalid="ignore", over="ignore"):
            totals = np.ones(matrix.shape[0], matrix.dtype) @ matrix if matrix.dtype.kind == "f" else 0.0
        if not np.isfinite(totals).all():
            refuse_bad_values(matrix, np.flatnonzero(~np.isfinite(totals)), self._names)
        return matrix, None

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
        return X


class Frame(NamedTuple):
    """What kind of data frame X was."""

    library: str
    dtypes: Any  # by column label, for pandas; else None


@dataclass(frozen=True, eq=False)
class Coded:
    """An X that is numbers already, with what is known of its columns and rows. `Problem` takes it as X."""

    matrix: Any
    columns: Columns
    index: Any = None
    frame: Frame | None = None
    dropped: np.ndarray | None = None  # as in `Data`


def frame_of(X: Any) -> Frame | None:
    if isinstance(X, Coded):
        return X.frame
    if is_pandas(X, "DataFrame"):
        return Frame("pandas", X.dtypes)
    library = type(X).__module__.partition(".")[0]
    return Frame(library, None) if library in ("polars", "pyarrow") else None


def read_columns(X: Any) -> tuple[Any, Columns]:
    """X as a numeric matrix, which may share memory with it, and the description of its columns."""
    if isinstance(X, Coded):
        return X.matrix, X.columns
    if is_frame(X):
        matrix, sources, levels = read_frame(X)
        formula = model_matrix(X)
        columns = Columns(matrix.shape[1], sources, levels, formula.terms if formula else ())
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
    return np.full(columns.p, float(default)) if value is None else columns.numbers(value, name, default)

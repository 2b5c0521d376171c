"""Affine maps in plain arrays. A model may hold thousands of small ones, for which SciPy is too slow."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .rewritable import end_to_end

MOSTLY_FULL = 0.5  # above this share of non-zeros a matrix is faster dense


@dataclass(frozen=True, eq=False)
class Affine:
    """``matrix @ x + offset``, by the non-zeros of the matrix in row-major order. x may be of any length."""

    counts: np.ndarray  # of non-zeros, in each row
    columns: np.ndarray
    values: np.ndarray
    offset: np.ndarray

    @staticmethod
    def picks(columns: np.ndarray) -> Affine:
        """``x[columns]``."""
        size = len(columns)
        return Affine(np.ones(size, np.int64), columns, np.ones(size), np.zeros(size))

    @staticmethod
    def constant(offset: np.ndarray) -> Affine:
        return Affine(np.zeros(len(offset), np.int64), np.zeros(0, np.int64), np.zeros(0), offset)

    @staticmethod
    def of(matrix: Any) -> Affine:
        """The map of a dense or sparse matrix."""
        offset = np.zeros(matrix.shape[0])
        if isinstance(matrix, np.ndarray):
            rows, columns = np.nonzero(matrix)
            return Affine._sorted(rows, columns, matrix[rows, columns].astype(float), offset)
        entries = matrix.tocoo()
        return Affine.collect(
            entries.row.astype(np.int64), entries.col.astype(np.int64), entries.data.astype(float), offset
        )

    @staticmethod
    def collect(rows: np.ndarray, columns: np.ndarray, values: np.ndarray, offset: np.ndarray) -> Affine:
        """The map with these entries, in any order. Those in one place add up."""
        places = rows * (columns.max(initial=0) + 1) + columns
        if (places[1:] <= places[:-1]).any():
            _, first, which = np.unique(places, return_index=True, return_inverse=True)
            rows, columns, values = rows[first], columns[first], np.bincount(which, values)
        return Affine._sorted(rows, columns, values, offset)

    @staticmethod
    def _sorted(rows: np.ndarray, columns: np.ndarray, values: np.ndarray, offset: np.ndarray) -> Affine:
        kept = values != 0
        return Affine(np.bincount(rows[kept], minlength=len(offset)), columns[kept], values[kept], offset)

    @staticmethod
    def stack(maps: Sequence[Affine]) -> Affine:
        """The rows of each map in turn."""
        if len(maps) == 1:
            return maps[0]
        return Affine(*(end_to_end(maps, name) for name in ("counts", "columns", "values", "offset")))

    @staticmethod
    def total(maps: Sequence[Affine]) -> Affine:
        """The sum of maps of one size."""
        stack = Affine.stack(maps)
        return stack.summed(np.arange(stack.size) % maps[0].size, maps[0].size)

    @property
    def size(self) -> int:
        return len(self.counts)

    @cached_property
    def rows(self) -> np.ndarray:
        """The row of each non-zero."""
        return np.repeat(np.arange(self.size), self.counts)

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each row's non-zeros start."""
        return np.cumsum(self.counts) - self.counts

    @cached_property
    def entrywise(self) -> bool:
        """Whether each row reads exactly one entry of x."""
        return len(self.columns) == self.size and np.count_nonzero(self.counts) == self.size

    @property
    def key(self) -> tuple[bytes, ...]:
        """Equal for equal maps."""
        return tuple(part.tobytes() for part in (self.counts, self.columns, self.values, self.offset + 0.0))

    def take(self, rows: np.ndarray) -> Affine:
        """Some rows, by a mask or by positions."""
        counts, places = self.counts[rows], rows
        if not self.entrywise:
            places = np.repeat(self.starts[rows] - np.cumsum(counts) + counts, counts)
            places += np.arange(len(places))
        return Affine(counts, self.columns[places], self.values[places], self.offset[rows])

    def only(self, nonzeros: np.ndarray) -> Affine:
        """The map with just the non-zeros in this mask."""
        return Affine._sorted(self.rows, self.columns, self.values * nonzeros, self.offset)

    def times(self, factors: np.ndarray | float) -> Affine:
        """The map times a number, or each row times its own."""
        values = self.values * (factors[self.rows] if isinstance(factors, np.ndarray) else factors)
        if np.count_nonzero(values) == len(values):
            return Affine(self.counts, self.columns, values, self.offset * factors)
        return Affine._sorted(self.rows, self.columns, values, self.offset * factors)

    def shifted(self, amount: np.ndarray | float) -> Affine:
        return Affine(self.counts, self.columns, self.values, self.offset + amount)

    def summed(self, targets: np.ndarray, size: int) -> Affine:
        """The map with ``size`` rows that adds row i of this one to its row ``targets[i]``."""
        offset = np.bincount(targets, self.offset, size)
        return Affine.collect(targets[self.rows], self.columns, self.values, offset)

    def after(self, inner: Affine) -> Affine:
        """This map of the result of another."""
        if self.entrywise:
            return inner.take(self.columns).times(self.values).shifted(self.offset)
        offset = self.offset + np.bincount(self.rows, self.values * inner.offset[self.columns], self.size)
        if inner.entrywise:
            values = self.values * inner.values[self.columns]
            return Affine.collect(self.rows, inner.columns[self.columns], values, offset)
        product = self.matrix(inner.size) @ inner.matrix(inner.columns.max(initial=0) + 1)
        return Affine.of(product).shifted(offset)

    def is_dense(self, width: int) -> bool:
        return not self.entrywise and len(self.values) > MOSTLY_FULL * self.size * width

    def matrix(self, width: int) -> Any:
        """The matrix, for an x of this length: an array if it is mostly full, or else a ``csr_array``."""
        from scipy import sparse

        ends = np.append(0, np.cumsum(self.counts))
        matrix = sparse.csr_array((self.values, self.columns, ends), shape=(self.size, width), copy=True)
        return matrix.toarray() if self.is_dense(width) else matrix

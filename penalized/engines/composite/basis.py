"""The directions in which springs let a vector move."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ...compiled.compile import kernel
from .springs import Springs


class Basis(NamedTuple):
    """A sparse matrix S, with a column for each entry that is not on a kink and then one for each slide.

    With ``x = S @ y``, x'Hx is the least value of ``sum(stiffness * y**2)``.
    """

    rows: np.ndarray  # the non-zero entries of S; those of the slides come last
    columns: np.ndarray
    values: np.ndarray
    stiffness: np.ndarray
    usual: np.ndarray  # for each column, a stiffness that is neither large nor small
    free: int  # how many columns are single entries
    height: int

    @staticmethod
    def of(springs: Springs, steps: np.ndarray) -> Basis:
        height = len(steps)
        (rows, columns, slots), numbers = np.empty((3, 2 * height), np.int64), np.empty((3, 2 * height))
        count, free, width = _list(springs, steps, rows, columns, slots, numbers)
        values, stiffness, usual = numbers[0, :count], numbers[1, :width], numbers[2, :width]
        return Basis(rows[:count], columns[:count], values, stiffness, usual, free, height)

    @staticmethod
    def picking(entries: np.ndarray, height: int) -> Basis:
        """A column for each of these entries, with no stiffness."""
        count = len(entries)
        return Basis(
            entries, np.arange(count), np.ones(count), np.zeros(count), np.zeros(count), count, height
        )

    @property
    def width(self) -> int:
        return len(self.stiffness)

    def slides(self) -> Basis:
        """The columns of the slides alone."""
        rows, columns, values, stiffness, usual = (part[self.free :] for part in self[:5])
        return Basis(rows, columns - self.free, values, stiffness, usual, 0, self.height)

    def times(self, y: np.ndarray) -> np.ndarray:
        return 1.0 * np.bincount(self.rows, self.values * y[self.columns], self.height)

    def transposed_times(self, x: np.ndarray) -> np.ndarray:
        return 1.0 * np.bincount(self.columns, self.values * x[self.rows], self.width)

    def matrix(self) -> Any:
        return sparse.csr_array((self.values, (self.rows, self.columns)), (self.height, self.width))

    def image(self, matrix: Any) -> Any:
        """``matrix @ S``. A matrix with too few columns is taken to end in zeros."""
        if not isinstance(matrix, np.ndarray):
            return matrix @ self.matrix()[: matrix.shape[1]]
        out = np.zeros((len(matrix), self.width))
        _image(self, matrix, out)
        return out


@kernel
def _list(
    springs: Springs,
    steps: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    slots: np.ndarray,
    numbers: np.ndarray,
) -> tuple[int, int, int]:
    """Fill in a basis. Returns its numbers of entries, of single columns and of all columns."""
    values, stiffness, usual = numbers[0], numbers[1], numbers[2]
    count = 0
    for i in range(len(steps)):
        slots[i] = -1
        if springs.stiffness[i] < np.inf:
            rows[count], columns[count], values[count] = i, count, 1.0
            stiffness[count], usual[count] = springs.stiffness[i], 1 / steps[i]
            count += 1
    free = width = count
    for i in range(len(steps)):
        if springs.slide[i] != 0:
            block = springs.block[i]
            if slots[block] < 0:
                slots[block], stiffness[width], usual[width] = width, springs.anchor[block], 0.0
                width += 1
            rows[count], columns[count], values[count] = i, slots[block], springs.slide[i]
            usual[slots[block]] += springs.slide[i] ** 2 / steps[i]
            count += 1
    return count, free, width


@kernel
def _image(basis: Basis, matrix: np.ndarray, out: np.ndarray) -> None:
    rows, columns, values = basis.rows, basis.columns, basis.values
    for i in range(len(matrix)):
        source, target = matrix[i], out[i]
        for e in range(len(rows)):
            if rows[e] < len(source):
                target[columns[e]] += values[e] * source[rows[e]]


@kernel
def add_projected(
    basis: Basis, factor: float, symmetric: np.ndarray, work: np.ndarray, out: np.ndarray
) -> None:
    """``out += factor * S' @ symmetric @ S``, where ``symmetric`` may stop short of the last rows of S.

    ``work`` has a row of zeros for each slide, as long as those of ``symmetric``.
    """
    rows, columns, values, size = basis.rows, basis.columns, basis.values, len(symmetric)
    for e in range(basis.free, len(rows)):
        if rows[e] < size:
            value, source, target = values[e], symmetric[rows[e]], work[columns[e] - basis.free]
            for j in range(size):
                target[j] += value * source[j]
    for c in range(len(out)):
        if c >= basis.free or rows[c] < size:
            source, target = symmetric[rows[c]] if c < basis.free else work[c - basis.free], out[c]
            for e in range(c + 1 if c < basis.free else len(rows)):  # the lower triangle is enough
                if rows[e] < size:
                    target[columns[e]] += factor * values[e] * source[rows[e]]

"""A Cholesky factor of ``gram + diag(ridge)`` that follows the active set.

It may lag behind the matrix, since it only preconditions. It is rebuilt when lagging has cost as much.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...compiled import blas
from ...compiled.compile import inner
from .settings import BLURRED_PIVOT, PIVOT

RESTING, ACTIVE, RELEASED = 0, 1, 2
SIZE, WASTED = 0, 1


def with_room(square: np.ndarray, used: int, wanted: int) -> np.ndarray:
    """A square array of at least the side ``wanted``, with the same leading block. It is seldom a copy."""
    if len(square) >= wanted:
        return square
    larger = np.zeros((wanted + wanted // 4,) * 2)
    larger[:used, :used] = square[:used, :used]
    return larger


class Factor(NamedTuple):
    lower: np.ndarray
    order: np.ndarray  # the column at each position
    member: np.ndarray  # whether each column has a position
    counts: np.ndarray  # SIZE, and the iterations WASTED since the last rebuild
    work: np.ndarray  # (2, capacity)

    @staticmethod
    def empty(width: int, capacity: int) -> Factor:
        lower, order = np.empty((capacity, capacity)), np.zeros(capacity, np.int64)
        return Factor(lower, order, np.zeros(width, bool), np.zeros(2, np.int64), np.empty((2, capacity)))

    def widened(self, width: int, capacity: int) -> Factor:
        new, size = Factor.empty(width, capacity), self.counts[SIZE]
        new.order[:size] = self.order[:size]
        new.member[: len(self.member)], new.counts[:] = self.member, self.counts
        return new._replace(lower=with_room(self.lower, size, capacity))


@inner
def _remove(factor: Factor, position: int) -> None:
    """Close the rows up, and rotate away what then sticks out above the diagonal."""
    lower, cosines, sines = factor.lower, factor.work[0], factor.work[1]
    factor.member[factor.order[position]] = False
    factor.counts[SIZE] -= 1
    for i in range(position, factor.counts[SIZE]):
        old, new = lower[i + 1], lower[i]
        for j in range(position):
            new[j] = old[j]
        carried = old[position]
        for j in range(position, i):
            new[j] = cosines[j] * carried + sines[j] * old[j + 1]
            carried = cosines[j] * old[j + 1] - sines[j] * carried
        new[i] = np.sqrt(carried * carried + old[i + 1] * old[i + 1])
        cosines[i], sines[i] = carried / new[i], old[i + 1] / new[i]
        factor.order[i] = factor.order[i + 1]


@inner
def _copy_row(factor: Factor, gram: np.ndarray, ridge: np.ndarray, position: int, j: int) -> float:
    """Put column j at a position, with its row of the matrix. Returns the diagonal entry."""
    row = factor.lower[position]
    for c in range(position):
        i = factor.order[c]
        row[c] = gram[max(i, j), min(i, j)]
    factor.order[position], row[position] = j, gram[j, j] + ridge[j]
    return row[position]


@inner
def _dependent(factor: Factor, gram: np.ndarray, ridge: np.ndarray) -> bool:
    for c in range(factor.counts[SIZE]):
        j = factor.order[c]
        if factor.lower[c, c] * factor.lower[c, c] <= 2 * PIVOT * (gram[j, j] + ridge[j]):
            return True
    return False


@inner
def _rebuild(factor: Factor, gram: np.ndarray, ridge: np.ndarray, status: np.ndarray) -> None:
    """Factor all wanted columns at once, or leave the factor empty if they are dependent."""
    size = 0
    for j in range(len(status)):
        factor.member[j] = status[j] != RESTING
        if factor.member[j]:
            _copy_row(factor, gram, ridge, size, j)
            size += 1
    factor.counts[SIZE], factor.counts[WASTED] = size, 0
    if not blas.cholesky(factor.lower, size) or _dependent(factor, gram, ridge):
        factor.counts[SIZE] = 0
        for j in range(len(status)):
            factor.member[j] = False


@inner
def follow(factor: Factor, gram: np.ndarray, ridge: np.ndarray, status: np.ndarray) -> bool:
    """Bring the factor to the columns that are not resting. Returns whether they are dependent.

    A released column that depends on the others is put back to rest, unless it is the only one.
    """
    missing = 0
    for j in range(len(status)):
        missing += status[j] != RESTING and not factor.member[j]
    size = factor.counts[SIZE]
    if missing > min(24 + size // 2, 160) or factor.counts[WASTED] > 1 + size // 12:
        _rebuild(factor, gram, ridge, status)
    for position in range(factor.counts[SIZE] - 1, -1, -1):
        if status[factor.order[position]] == RESTING:
            _remove(factor, position)
    opened = False
    for wanted in (ACTIVE, RELEASED):
        for j in range(len(status)):
            if status[j] != wanted or factor.member[j]:
                continue
            size = factor.counts[SIZE]
            diagonal, row = _copy_row(factor, gram, ridge, size, j), factor.lower[size]
            blas.solve_lower(factor.lower, size, row)
            pivot = diagonal - blas.dot(row[:size], row[:size])
            if pivot < -BLURRED_PIVOT * diagonal:  # the lag shows
                factor.counts[WASTED] += len(status) + 2
            if abs(pivot) <= BLURRED_PIVOT * diagonal and wanted == RELEASED and opened:
                status[j] = RESTING
                continue
            row[size] = np.sqrt(max(abs(pivot), PIVOT * diagonal))
            factor.member[j], factor.counts[SIZE] = True, size + 1
            opened |= wanted == RELEASED
    return _dependent(factor, gram, ridge)


@inner
def precondition(factor: Factor, x: np.ndarray, out: np.ndarray) -> None:
    """``out`` solves the factored system on the factor's columns, and is 0 elsewhere."""
    size, packed = factor.counts[SIZE], factor.work[0]
    for c in range(size):
        packed[c] = x[factor.order[c]]
    blas.solve_factored(factor.lower, size, packed)
    blas.fill(out, 0.0)
    for c in range(size):
        out[factor.order[c]] = packed[c]

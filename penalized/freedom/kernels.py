"""The loop over lams for tall problems, where Python's overhead would cost more than fitting the path."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..compiled import blas
from ..compiled.compile import BLAS_INT, inner, kernel
from .matrices import SINGULAR

_dpstrf, _dtrtri = blas.routine("lapack", "dpstrf"), blas.routine("lapack", "dtrtri")
_N, _U = ord("N"), ord("U")
DEPENDENT = 1e-8  # a kink that the others leave less of adds nothing to them


class Hessians(NamedTuple):
    """The fields of `Local`, and v. On the free unknowns G = gram - outer(v, v) and P = diag(ridge)."""

    free: np.ndarray
    ridge: np.ndarray
    slide: np.ndarray
    block: np.ndarray
    v: np.ndarray
    kinks: np.ndarray
    binding: np.ndarray


class Work(NamedTuple):
    """Room for one point. Its free unknowns are numbered from 0, in units that give H a diagonal of 1."""

    unknowns: np.ndarray
    unit: np.ndarray  # of every unknown, free or not
    factor: np.ndarray
    kinks: np.ndarray  # those that bind
    spare: np.ndarray
    pivots: np.ndarray
    rank: np.ndarray

    @classmethod
    def of(cls, size: int, kinks: int) -> Work:
        numbers = map(np.empty, [(size,), (size, size), (kinks, size), (3, size)])
        return cls._make([np.empty(size, np.intp), *numbers, np.empty(size, BLAS_INT), np.zeros(1, BLAS_INT)])


@kernel
def traces(
    gram: np.ndarray,
    moved: np.ndarray,
    marks: np.ndarray,
    first: int,
    at: Hessians,
    work: Work,
    out: np.ndarray,
) -> None:
    """``trace(pinv(G + P) @ G)`` at the points from ``first`` on.

    Before the k-th of them, the rows of ``moved`` from ``marks[2 * k]`` join the lower triangle of ``gram``,
    and those from ``marks[2 * k + 1]`` leave it.
    """
    columns = gram[: at.slide.shape[1]]  # the rows after these are for the blocks
    for k in range(len(marks) - 1):
        if marks[k + 1] > marks[k]:
            blas.add_gram(columns, -1.0 if k % 2 else 1.0, moved[marks[k] :], marks[k + 1] - marks[k])
        if k % 2:
            if len(columns) < len(gram) and (k == 1 or marks[k + 1] > marks[k - 1]):
                blas.mirror(columns)
            out[first + k // 2] = _trace(gram, at, first + k // 2, work)


@inner
def _trace(gram: np.ndarray, at: Hessians, i: int, work: Work) -> float:
    """With W the inverse of H's factor, the trace is ``rank - trace(W @ P @ W.T)``, less the kinks' part."""
    unknowns, unit, factor, kinks, spare, pivots, rank = work
    size = _measure(gram, at, i, work)
    count = _gather_kinks(at, i, size, work)
    if count < 0:
        return np.nan
    ridge, v, shrunk = at.ridge[i], at.v[i], False
    _carry(v, at, i)
    for a, j in enumerate(unknowns[:size]):
        for b in range(a + 1):
            k = unknowns[b]
            factor[a, b] = (gram[j, k] - v[j] * v[k]) * unit[j] * unit[k]
        factor[a, a], shrunk = factor[a, a] + ridge[j] * unit[j] ** 2, shrunk or ridge[j] > 0
    blas.add_gram(factor[:size], 1.0, kinks, count)  # which changes nothing among the moves that they allow
    _dpstrf((_U, size, factor, len(factor), pivots, rank, SINGULAR, spare, 0))
    kept = rank[0] if size else 0
    if not (kept and (shrunk or count)):
        return float(kept)
    _dtrtri((_U, _N, kept, factor, len(factor), 0))
    total, pivoted = float(kept), spare[0, :kept]
    for b in range(kept):
        j = unknowns[pivots[b] - 1]
        pivoted[b] = ridge[j] * unit[j] ** 2
    for a in range(kept):
        for b in range(a + 1):
            total -= pivoted[b] * factor[a, b] ** 2
    for c in range(count):
        total -= _forbidden(work, c, pivoted)
    return total


@inner
def _carry(force: np.ndarray, at: Hessians, i: int) -> None:
    """From a force on the columns, fill in that on each block."""
    count = at.slide.shape[1]
    blas.fill(force[count:], 0.0)
    for j in range(count if count < len(force) else 0):
        force[count + at.block[i, j]] += at.slide[i, j] * force[j]


@inner
def _measure(gram: np.ndarray, at: Hessians, i: int, work: Work) -> int:
    """Fill in the blocks' rows of ``gram``, and the units. Lists the free unknowns that have curvature."""
    count, diagonal, size = at.slide.shape[1], work.unit, 0
    for j in range(count, len(gram)):
        blas.fill(gram[j], 0.0)
        diagonal[j] = 0.0  # before any cancelling, so that rounding does not pass for a column
    for j in range(count):
        diagonal[j] = gram[j, j]
        if at.slide[i, j]:
            diagonal[count + at.block[i, j]] += at.slide[i, j] ** 2 * gram[j, j]
            row, slide = gram[count + at.block[i, j]], at.slide[i, j]
            for k in range(count):
                row[k] += slide * gram[j, k]
    for j in range(len(gram)):
        total = diagonal[j] + at.ridge[i, j] if at.free[i, j] else 0.0
        work.unit[j], work.unknowns[size] = 1 / np.sqrt(total) if total > 0 else 0.0, j
        size += total > 0
        if j >= count and total > 0:
            _carry(gram[j], at, i)
    return size


@inner
def _gather_kinks(at: Hessians, i: int, size: int, work: Work) -> int:
    """Write the binding kinks on the listed unknowns. Returns how many, or -1 if they may read another."""
    row, unit, columns, count = work.spare[0], work.unit, at.slide.shape[1], 0
    for c in range(len(at.kinks)):
        if at.binding[i, c]:
            blas.copy(at.kinks[c], row)
            _carry(row, at, i)
            square = 0.0  # before any cancelling
            for j in range(columns):
                reach = unit[j] + (
                    abs(at.slide[i, j]) * unit[columns + at.block[i, j]] if at.slide[i, j] else 0
                )
                square += (row[j] * reach) ** 2
            for j in range(len(row)):
                if row[j] and at.free[i, j] and not unit[j]:
                    return -1
            for a, j in enumerate(work.unknowns[:size]):
                work.kinks[count, a] = row[j] * unit[j] / np.sqrt(square) if square else 0.0
            count += 1
    return count


@inner
def _forbidden(work: Work, c: int, ridge: np.ndarray) -> float:
    """What kink c takes from the trace, beyond those before it. It is left white and normal to them."""
    size, inverse = len(ridge), work.factor
    kink, pivoted, move = work.kinks[c, :size], work.spare[1, :size], work.spare[2, :size]
    for b in range(size):
        pivoted[b] = work.kinks[c, work.pivots[b] - 1]
    for a in range(size):
        kink[a] = blas.dot(inverse[a, : a + 1], pivoted)
    for _ in range(2):  # Gram and Schmidt's method needs a second pass to be accurate
        for earlier in work.kinks[:c]:
            along = blas.dot(kink, earlier)
            for a in range(size):
                kink[a] -= along * earlier[a]
    length = np.sqrt(blas.dot(kink, kink))
    blas.fill(move, 0.0)
    for a in range(size):
        kink[a] = kink[a] / length if length > DEPENDENT else 0.0
        for b in range(a + 1):
            move[b] += kink[a] * inverse[a, b]
    return blas.dot(kink, kink) - blas.norm(move, ridge) ** 2

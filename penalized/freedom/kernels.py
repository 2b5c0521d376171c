"""The loop over lams for tall problems, where Python's overhead would cost more than fitting the path."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..compiled.blas import add_gram, routine
from ..compiled.compile import BLAS_INT, inner, kernel
from .matrices import SINGULAR

_dpstrf, _dtrtri = routine("lapack", "dpstrf"), routine("lapack", "dtrtri")
_N, _U = ord("N"), ord("U")


class Hessians(NamedTuple):
    """A row for each point: on its free columns, G = gram - outer(v, v) and P = diag(ridge) - outer(u, u)."""

    free: np.ndarray
    ridge: np.ndarray
    v: np.ndarray
    u: np.ndarray


class Work(NamedTuple):
    """Room for one factorisation."""

    factor: np.ndarray
    unit: np.ndarray
    spare: np.ndarray
    columns: np.ndarray
    pivots: np.ndarray
    rank: np.ndarray

    @classmethod
    def of(cls, size: int) -> Work:
        numbers = np.empty((size, size)), np.empty(size), np.empty(2 * size)
        return cls(*numbers, np.empty(size, np.intp), np.empty(size, BLAS_INT), np.zeros(1, BLAS_INT))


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
    for k in range(len(marks) - 1):
        if marks[k + 1] > marks[k]:
            add_gram(gram, -1.0 if k % 2 else 1.0, moved[marks[k] :], marks[k + 1] - marks[k])
        if k % 2:
            out[first + k // 2] = _trace(gram, at, first + k // 2, work)


@inner
def _trace(gram: np.ndarray, at: Hessians, i: int, work: Work) -> float:
    ridge, v, u = at.ridge[i], at.v[i], at.u[i]
    factor, unit, spare, columns, pivots, rank = work
    size, shrunk = 0, False
    for j in range(len(gram)):
        if at.free[i, j] and gram[j, j] + ridge[j] > 0:
            columns[size], unit[size] = j, 1 / np.sqrt(gram[j, j] + ridge[j])
            size, shrunk = size + 1, shrunk or ridge[j] > 0
    if not size:
        return 0.0
    for a in range(size):
        j = columns[a]
        for b in range(a + 1):
            k = columns[b]
            factor[a, b] = (gram[j, k] - v[j] * v[k] - u[j] * u[k]) * unit[a] * unit[b]
        factor[a, a] += ridge[j] * unit[a] ** 2
    _dpstrf((_U, size, factor, len(factor), pivots, rank, SINGULAR, spare, 0))
    total = float(rank[0])
    if shrunk and rank[0]:
        # With W the inverse of the factor, the trace is rank - trace(W @ P @ W.T).
        _dtrtri((_U, _N, rank[0], factor, len(factor), 0))
        for b in range(rank[0]):
            a = pivots[b] - 1
            spare[b], spare[size + b] = ridge[columns[a]] * unit[a] ** 2, u[columns[a]] * unit[a]
        for a in range(rank[0]):
            along = 0.0
            for b in range(a + 1):
                total -= spare[b] * factor[a, b] ** 2
                along += factor[a, b] * spare[size + b]
            total += along**2
    return total

"""Dense, semidefinite systems."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...compiled import blas
from ...compiled.compile import kernel
from .settings import JITTER, LARGEST


def square(size: int) -> np.ndarray:
    if size > LARGEST:
        raise MemoryError(
            f"A Newton step needs a dense matrix of side {size:,}, and the limit is {LARGEST:,}. "
            "Use a larger lam, or fewer rows or columns."
        )
    return np.zeros((size, size))


def add_gram(lower: np.ndarray, matrix: Any, weights: np.ndarray, sign: float = 1.0) -> None:
    """Add ``sign * matrix' diag(weights) matrix`` to a lower triangle. No weight is negative."""
    if not isinstance(matrix, np.ndarray):
        lower += sign * (matrix.T @ (matrix * weights[:, None])).toarray()
    elif matrix.size:
        scaled = np.multiply(matrix, np.sqrt(weights)[:, None], order="C")
        blas.add_gram(lower, sign, scaled, len(scaled))


def solve_semidefinite(lower: np.ndarray, sizes: np.ndarray, rhs: np.ndarray) -> np.ndarray:
    """Solve for each row of ``rhs``. The diagonal had these ``sizes`` before anything cancelled."""
    x = rhs.copy()
    if x.size:
        _solve(lower, sizes, np.empty_like(lower), x.reshape(-1, len(lower)))
    return x


@kernel
def _solve(lower: np.ndarray, sizes: np.ndarray, factor: np.ndarray, x: np.ndarray) -> None:
    """Raise the diagonal by the least share of its size that outweighs rounding."""
    jitter = JITTER
    while jitter < 1e3:
        for i in range(len(lower)):
            for j in range(i + 1):
                factor[i, j] = lower[i, j]
            factor[i, i] += jitter * sizes[i]
        if blas.cholesky(factor, len(lower)):
            for row in x:
                blas.solve_factored(factor, len(lower), row)
            return
        jitter *= 100

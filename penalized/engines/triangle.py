"""Squared loss sees [X y] only through its Gram matrix, so a triangular factor can replace many rows."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.linalg.lapack import dpocon

from ..compiled import blas
from ..compiled.block import add_outers, as_block, products

# Forming the Gram matrix squares the condition number, and a certificate would not see what that loses.
WELL_CONDITIONED = 1e-6
BAND = 10**10  # multiplications in the Gram matrix between chances to see Ctrl-C


def triangular_factor(
    matrix: Any, y: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """A matrix and a response of a few rows of weight 1, with the same sums of squares as these.

    It is None where that would not pay, or would cost accuracy.
    """
    if not is_tall(matrix) or (triangle := root_of(gram_of(matrix, y, weights))) is None:
        return None
    return np.ascontiguousarray(triangle[:, :-1]), triangle[:, -1].copy()


def is_tall(matrix: Any) -> bool:
    n, width = matrix.shape
    return bool(3 * width <= n and width <= 1000 and n * width > 20_000)


def gram_of(matrix: Any, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The lower triangle of the weighted Gram matrix of [X y]. Rows of weight 0 cost nothing."""
    n, width = matrix.shape
    block, part, gram = as_block(matrix), np.zeros((width, width)), np.zeros((width + 1, width + 1))
    even, height = isinstance(matrix, np.ndarray) and not np.ptp(weights), BAND // width**2 + 1
    for top in range(0, n, height):
        if even:
            blas.add_gram(part, weights[0], block.dense[top:], min(height, n - top))
        else:
            rows = top + np.flatnonzero(weights[top : top + height])
            add_outers(block, rows, weights[rows], part)
    weighted = weights * y
    gram[:width, :width], gram[width, :width] = part, products(weighted[None], matrix)[0]
    gram[width, width] = (weighted * y).sum()
    return gram


def root_of(gram: np.ndarray) -> np.ndarray | None:
    """An upper triangular R with ``R'R = gram``, or None if that is ill-conditioned."""
    roots = np.sqrt(gram.diagonal())
    units = np.where(roots > 0, roots, 1.0)
    gram = gram / (units[:, None] * units)
    np.fill_diagonal(gram, 1.0)
    if not blas.cholesky(gram, len(gram)) or dpocon(gram.T, 1.0)[0] < WELL_CONDITIONED:
        return None
    return np.tril(gram).T * roots

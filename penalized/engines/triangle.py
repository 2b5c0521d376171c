"""Squared loss sees [X y] only through its Gram matrix, so a triangular factor can replace many rows."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.linalg.lapack import dpocon

from ..compiled import blas
from ..compiled.block import add_outers, as_block, products

# Forming the Gram matrix squares the condition number, and a certificate would not see what that loses.
WELL_CONDITIONED = 1e-6


def triangular_factor(
    matrix: Any, y: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """A matrix and a response of a few rows of weight 1, with the same sums of squares as these.

    It is None where that would not pay, or would cost accuracy.
    """
    n, width = matrix.shape
    if not (3 * width <= n and width <= 1000 and n * width > 20_000):
        return None
    block, part, gram = as_block(matrix), np.zeros((width, width)), np.zeros((width + 1, width + 1))
    if isinstance(matrix, np.ndarray) and not np.ptp(weights):
        blas.add_gram(part, weights[0], block.dense, n)
    else:
        add_outers(block, np.arange(n), np.array(weights), part)
    weighted = weights * y
    gram[:width, :width], gram[width, :width] = part, products(weighted[None], matrix)[0]
    gram[width, width] = (weighted * y).sum()
    roots = np.sqrt(gram.diagonal())
    units = np.where(roots > 0, roots, 1.0)
    gram /= units[:, None] * units
    np.fill_diagonal(gram, 1.0)
    if not blas.cholesky(gram, width + 1) or dpocon(gram.T, 1.0)[0] < WELL_CONDITIONED:
        return None
    triangle = np.tril(gram).T * roots
    return np.ascontiguousarray(triangle[:, :-1]), triangle[:, -1].copy()

"""The triangular factor of the Newton system by QR, which does not square the condition number of K."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...data import as_array

BAND = 2**18  # entries of K that are made dense and weighted at once


def qr_factor(
    matrix: Any, outer: tuple[np.ndarray, np.ndarray], inner: tuple[np.ndarray, np.ndarray], sign: float
) -> np.ndarray:
    """An upper triangular, Fortran-ordered R with ``R'R = K' outer K + inner``.

    ``outer`` and ``inner`` are pairs (d, v) that stand for ``diag(d) + sign * v v'``.
    """
    from scipy.linalg.lapack import dtpqrt

    size = matrix.shape[1]
    # A fitted scale takes all curvature out of one direction. The rounding of that keeps R invertible.
    triangle = np.diag(np.sqrt(np.finfo(float).eps * inner[0])).T
    for rows in (*_root_rows(matrix, *outer, sign), *_root_rows(np.eye(size), *inner, sign)):
        triangle = dtpqrt(0, min(size, 16), triangle, rows, overwrite_a=True, overwrite_b=True)[0]
    return triangle


def _root_rows(matrix: Any, diagonal: np.ndarray, vector: np.ndarray, sign: float) -> Iterator[np.ndarray]:
    """Bands of rows of a matrix S with ``S'S = matrix' (diag(diagonal) + sign * vector vector') matrix``."""
    live = np.flatnonzero(diagonal)
    roots, pulled = np.sqrt(diagonal[live]), vector @ matrix
    if sign > 0:
        yield pulled[None]
        shares = np.zeros(len(live))
    else:  # I - a a' is the square of I - a a' / (1 + sqrt(1 - a'a))
        a = vector[live] / roots
        shares = a / (1 + np.sqrt(max(1 - np.square(a).sum(), 0.0)))
    height = max(BAND // matrix.shape[1], 1)
    for top in range(0, len(live), height):
        band = slice(top, top + height)
        rows = as_array(matrix[live[band]])
        yield roots[band, None] * rows - shares[band, None] * pulled

"""A chunk, a few rows at a time, so that nothing as large as its rows times the lams is ever made."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

TILE = 2**17  # numbers in an array that the cache holds
LEAST_HEIGHT = 1024  # with fewer rows, a tile would cost less than adding it to a Gram matrix


def triangle(rows: np.ndarray) -> Any:
    """The R of a QR factorisation: a square matrix with the same cross products."""
    return np.linalg.qr(rows, mode="r")


def tiles(X: Any, weight: np.ndarray, shift: np.ndarray, width: int) -> Iterator[tuple[Any, np.ndarray]]:
    """The rows of positive weight as an index and a new, dense ``X - shift``, for work ``width`` wide."""
    live, height = np.flatnonzero(weight), max(TILE // width, LEAST_HEIGHT)
    dense = isinstance(X, np.ndarray)
    X = X if dense else X.tocsr()
    for top in range(0, len(live), height):
        band = slice(top, top + height) if len(live) == len(weight) else live[top : top + height]
        yield band, np.subtract(X[band] if dense else X[band].toarray(), shift, dtype=float)

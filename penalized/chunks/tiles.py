"""A chunk, a few rows at a time, so that nothing as large as its rows times the lams is ever made."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np

from ..data import as_array

TILE = 2**17  # numbers in an array that the cache holds
LEAST_HEIGHT = 1024  # with fewer rows, a tile would cost less than adding it to a Gram matrix


def triangle(rows: np.ndarray) -> Any:
    """The R of a QR factorisation: a square matrix with the same cross products."""
    return np.linalg.qr(rows, mode="r")


def make_room() -> Callable[..., np.ndarray]:
    """A function of a name and a shape that gives the same empty array each time.

    Dask's workers return freed memory to the system at once. New arrays for each tile would double the
    time of a pass.
    """
    return cache(lambda name, *shape: np.empty(shape))


def tiles(
    X: Any, y: np.ndarray, weight: np.ndarray, shift: np.ndarray, fits: int = 1
) -> Iterator[tuple[Any, np.ndarray]]:
    """The rows of positive weight, as an index and a dense ``[1, [X y] - shift]``, which is reused."""
    live, width, room = np.flatnonzero(weight), len(shift) + 1, make_room()
    height = max(TILE // max(width, fits), LEAST_HEIGHT)
    X = X if isinstance(X, np.ndarray) else X.tocsr()
    for top in range(0, len(live), height):
        rows = live[top : top + height]
        band = slice(top, top + height) if len(live) == len(weight) else rows
        tile = room("tile", len(rows), width)
        tile[:, 0], tile[:, -1] = 1.0, y[band] - shift[-1]
        np.subtract(as_array(X[band]), shift[:-1], out=tile[:, 1:-1])
        yield band, tile

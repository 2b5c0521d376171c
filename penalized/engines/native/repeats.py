"""Rows of [X y] that occur many times, as they do in discrete data, are one row with their total weight."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...compiled.block import products

FEWEST_ROWS = 2000
BAND = 2**20  # entries that are compared at once


def merge_repeats(
    matrix: Any, y: np.ndarray, weights: np.ndarray, norms: np.ndarray
) -> tuple[Any, np.ndarray, np.ndarray] | None:
    """The distinct rows, their y and their weights; None unless they are at most half. Norms are positive."""
    n, width = matrix.shape
    if n < FEWEST_ROWS:
        return None
    rng = np.random.default_rng(0)
    probe, unit = rng.uniform(1, 2, width) / np.sqrt(norms), np.sqrt(weights @ y**2) or 1.0

    def keys(rows: Any) -> np.ndarray:
        return products(probe[None], matrix[rows], transposed=True)[0] + y[rows] / unit

    # If half of the rows are repeats, a sample of this size holds 25 or more pairs of equal ones.
    sample = rng.choice(n, int(7.1 * np.sqrt(n)), replace=False)
    if len(np.unique(keys(sample))) > len(sample) - 10:
        return None
    _, first, kind = np.unique(keys(slice(None)), return_index=True, return_inverse=True)
    if 2 * len(first) > n:
        return None
    distinct, height = matrix[first], BAND // width + 1
    bands = (slice(top, top + height) for top in range(0, n, height))
    if (y != y[first][kind]).any() or any((matrix[band] != distinct[kind[band]]).sum() for band in bands):
        return None  # rows that differ by less than the rounding of their keys
    return distinct, y[first], np.bincount(kind, weights)

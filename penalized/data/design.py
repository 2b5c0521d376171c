"""The one copy of X that a problem makes: shifted, scaled, and followed by a column of ones."""

from __future__ import annotations

from typing import Any

import numpy as np

from .arrays import allocate, dense_columns

TILE = 2**16  # entries handled at once, so that a tile is still in cache when its sums are taken


def typical_rows(weight: np.ndarray) -> np.ndarray:
    """Nine evenly spread rows of positive weight."""
    live = weight.nonzero()[0]
    return live[np.arange(1, 18, 2) * len(live) // 18]


def ninther(nine: np.ndarray) -> np.ndarray:
    """For each column of nine rows, the median of three medians of three: always one of its values."""
    values = nine.astype(float).reshape(3, 3, -1)
    for _ in range(2):
        a, b, c = values
        values = np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))
    return values


def copy_dense(
    X: np.ndarray, rows: np.ndarray | None, weight: np.ndarray, fit_intercept: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """``[X[rows] - shift, 1]``, the shift, and the weighted sums and sums of squares of its p columns."""
    n, p = len(weight), X.shape[1]
    design = allocate(n, p + fit_intercept)
    shift, sums, squares = np.zeros((3, p))
    if fit_intercept:
        sample = typical_rows(weight)
        shift = ninther(X[sample if rows is None else rows[sample]])
    # Transposing is quick only in tiles that are short in both directions.
    width = min(p, TILE // 4 if abs(X.strides[1]) <= abs(X.strides[0]) else 256)
    height = TILE // width
    for top in range(0, n, height):
        band = slice(top, top + height)
        for left in range(0, p, width):
            part = slice(left, min(left + width, p))
            tile = X[band, part] if rows is None else X[rows[band], part]
            tile = np.subtract(tile, shift[part], dtype=float)
            design[band, part] = tile
            # Not BLAS, whose threads would cost more than so small a product.
            sums[part] += np.einsum("i,ij->j", weight[band], tile)
            squares[part] += np.einsum("i,ij->j", weight[band], np.square(tile, out=tile))
        design[band, p:] = 1.0
    return design, shift, sums, squares


def copy_sparse(
    X: Any, rows: np.ndarray | None, weight: np.ndarray, fit_intercept: bool
) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray]:
    """As `copy_dense`, in canonical CSC form. Only columns that are mostly stored are shifted."""
    from scipy.sparse import csc_array

    n, p = len(weight), X.shape[1]
    # Converting first keeps duplicates of a narrow type from overflowing when they are summed.
    X = X.astype(float, copy=False) if X.format != "coo" else _float_coo(X)
    design = csc_array(X, copy=True) if rows is None else X[rows]
    design.sum_duplicates()
    design.eliminate_zeros()
    shift = np.zeros(p)
    if fit_intercept:
        stored = _with_values(design, np.ones(design.nnz)).T @ (weight > 0)
        full = np.flatnonzero(2 * stored > np.count_nonzero(weight))
        shift[full] = ninther(design[:, full][typical_rows(weight)].toarray()) if full.size else 0.0
        design.resize((n, p + 1))
        design = design + csc_array(np.ones((n, 1))) @ csc_array(np.append(-shift, 1.0)[None])
        design.sum_duplicates()
    index = np.int32 if max(design.nnz, *design.shape) < 2**31 else np.int64
    design.indices, design.indptr = (a.astype(index, copy=False) for a in (design.indices, design.indptr))
    return design, shift, (design.T @ weight)[:p], (_with_values(design, design.data**2).T @ weight)[:p]


def _float_coo(X: Any) -> Any:
    return type(X)((X.data.astype(float, copy=False), X.coords), shape=X.shape)


def _with_values(design: Any, values: np.ndarray) -> Any:
    return type(design)((values, design.indices, design.indptr), shape=design.shape)


def standard_deviations(design: Any, weight: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Weighted 1/n standard deviations, exactly 0 for a constant column."""
    total = weight.sum()
    variance = squares / total - (sums / total) ** 2
    # Where that difference cancelled, centre on one of the column's own values and take two passes.
    cancelled = (variance < squares * (1e-3 / total)).nonzero()[0]
    step = max(1, 32 * TILE // len(weight))
    for start in range(0, len(cancelled), step):
        part = cancelled[start : start + step]
        values = dense_columns(design, part)
        values -= values[weight.argmax()].copy()
        values -= weight @ values / total
        variance[part] = weight @ np.square(values, out=values) / total
    return np.sqrt(variance)


def scale_columns(design: Any, factor: np.ndarray) -> None:
    """Multiply the leading columns by ``factor``, in place."""
    padded = np.ones(design.shape[1])
    padded[: len(factor)] = factor
    if isinstance(design, np.ndarray):
        design *= padded
    else:
        design.data *= np.repeat(padded, np.diff(design.indptr))

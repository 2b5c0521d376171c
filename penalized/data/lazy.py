"""Dask arrays and data frames as runs of whole rows."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .arrays import as_matrix, is_frame


def in_whole_rows(X: Any) -> Any:
    """A Dask matrix or frame in which each chunk has all the columns, and no more numbers than before."""
    if is_frame(X):
        return X
    if getattr(X, "ndim", None) != 2:
        if not hasattr(X, "ndim"):
            raise TypeError(f"X is a Dask {type(X).__name__}. Pass a Dask array or a Dask data frame.")
        raise ValueError(
            f"X must have two dimensions, rows and columns, but it has {X.ndim}. "
            "Use X.reshape(-1, 1) for one column, or X.to_frame() for a Series."
        )
    as_matrix(np.empty((0, 0), X.dtype))
    if X.numblocks[1] == 1:
        return X
    return X.rechunk(
        {1: -1} if np.isnan(X.shape[0]) else {0: max(X.chunksize[0] // X.numblocks[1], 1), 1: -1}
    )


def map_rows(function: Callable[[Any], np.ndarray], X: Any, shape: tuple[int, ...]) -> Any:
    """A Dask array of what the function gives for each chunk of X: numbers of this shape for each row."""
    X, meta = in_whole_rows(X), np.empty((0, *shape))
    each = partial(_unless_empty, function, meta)
    if is_frame(X):
        import dask.array as da

        return da.concatenate(
            [da.from_delayed(_call(each, part), (np.nan, *shape), meta=meta) for part in parts_of(X)]
        )
    chunks = (X.chunks[0], *((size,) for size in shape))
    return X.map_blocks(each, chunks=chunks, drop_axis=() if shape else 1, meta=meta)


def parts_of(collection: Any) -> list[Any]:
    """A ``Delayed`` for each chunk.

    Dask's optimiser would merge the small files of a frame by how many columns are read, which differs for
    X and y, and would compute twice what an X and a y share. ``simplify`` only drops unused columns.
    """
    if hasattr(collection, "simplify"):
        return collection.simplify().to_delayed(optimize_graph=False)
    return collection.to_delayed(optimize_graph=False).ravel().tolist()


def _call(function: Callable[[Any], np.ndarray], part: Any) -> Any:
    from dask import delayed

    return delayed(function)(part)


def _unless_empty(function: Callable[[Any], np.ndarray], empty: np.ndarray, X: Any) -> np.ndarray:
    return function(X) if X.shape[0] else empty

"""Dask arrays and data frames as runs of whole rows."""

from __future__ import annotations

from collections.abc import Callable, Collection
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


def map_rows(
    function: Callable[[Any], np.ndarray], X: Any, shape: tuple[int, ...], used: Collection[str] | None
) -> Any:
    """What the function gives for each chunk of X, which is numbers of this shape for each row, lazily.

    For an array it is a Dask array, and for a frame a Dask Series or frame with X's index. Only the
    columns that are ``used`` are read, if they are known by name.
    """
    X = in_whole_rows(X)
    each = partial(_on_chunk, function, shape)
    if is_frame(X):
        X = X if used is None else X[[name for name in X.columns if str(name) in used]]
        return X.map_partitions(each, meta=each(X._meta))
    chunks = (X.chunks[0], *((size,) for size in shape))
    return X.map_blocks(each, chunks=chunks, drop_axis=() if shape else 1, meta=np.empty((0, *shape)))


def _on_chunk(function: Callable[[Any], np.ndarray], shape: tuple[int, ...], X: Any) -> Any:
    values = function(X) if X.shape[0] else np.empty((0, *shape))
    if not is_frame(X):
        return values
    import pandas as pd

    return (pd.DataFrame if shape else pd.Series)(values, X.index)

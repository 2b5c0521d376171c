"""Runs of fitted columns, held compactly until they are laid side by side in a dense or sparse matrix."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .arrays import allocate, as_array
from .series import Column, Factor, Nonzeros

# A matrix is sparse if it is this large and no more than this share of it is stored.
LEAST_SPARSE_SIZE, MOST_SPARSE_SHARE = 2**22, 0.1


class Block(NamedTuple):
    """k columns of ``values`` for each of ``levels`` levels. A row is zero outside those of its code."""

    values: np.ndarray  # (n, k)
    codes: np.ndarray | None = None
    levels: int = 1

    @property
    def width(self) -> int:
        return self.levels * self.values.shape[1]


def product(columns: Sequence[Column]) -> Block | Nonzeros:
    """Every product of one column from each variable. Levels vary slowest, in the order of the factors."""
    if len(columns) == 1 and isinstance(columns[0], Nonzeros):
        return columns[0]
    values, codes, levels = None, None, 1
    for column in columns:
        if isinstance(column, Factor):
            codes = column.codes if codes is None else codes * len(column.levels) + column.codes
            levels *= len(column.levels)
            continue
        more = as_array(column)
        more = more[:, None] if more.ndim == 1 else more
        if values is not None:
            more = np.multiply(values[:, :, None], more[:, None, :], dtype=float)
            more = more.reshape(len(more), more.shape[1] * more.shape[2])
        values = more
    if values is None:
        assert codes is not None
        values = np.broadcast_to(1.0, (len(codes), 1))
    return Block(values, codes, levels)


def side_by_side(blocks: Sequence[Block | Nonzeros], n: int) -> Any:
    """An array, or a ``csc_array`` if a column is sparse or indicators make most of a large matrix."""
    dense = [block for block in blocks if isinstance(block, Block)]
    p, stored = sum(block.width for block in dense), sum(block.values.shape[1] for block in dense)
    if len(dense) < len(blocks) or (n * p >= LEAST_SPARSE_SIZE and stored <= MOST_SPARSE_SHARE * p):
        return _sparse(blocks, n)
    matrix, start = allocate(n, p, "F"), 0
    for block in dense:
        part, k = matrix[:, start : start + block.width], block.values.shape[1]
        if block.codes is None:
            part[:] = block.values
        else:
            part[:] = 0.0
            np.put_along_axis(part, k * block.codes[:, None] + np.arange(k), block.values, axis=1)
        start += block.width
    return matrix


def _sparse(blocks: Sequence[Block | Nonzeros], n: int) -> Any:
    from scipy.sparse import csc_array

    rows, values, counts = zip(*map(_entries, blocks), strict=True)
    starts = np.concatenate([[0], *counts]).cumsum()
    return csc_array(
        (np.concatenate(values, dtype=float), np.concatenate(rows), starts), (n, len(starts) - 1)
    )


def _entries(block: Block | Nonzeros) -> tuple[np.ndarray, np.ndarray, Any]:
    """The rows and values of the non-zeros, column by column, and the number in each column."""
    from scipy.sparse import csr_array

    if isinstance(block, Nonzeros):
        return block.rows, block.values, [len(block.rows)]
    n, k = block.values.shape
    codes = np.zeros(n, int) if block.codes is None else block.codes
    places = k * codes[:, None] + np.arange(k)
    by_row = block.values.astype(float, order="C").ravel(), places.ravel(), k * np.arange(n + 1)
    part = csr_array(by_row, (n, block.width)).tocsc()
    part.eliminate_zeros()
    return part.indices, part.data, np.diff(part.indptr)

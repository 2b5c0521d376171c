"""How far the design lets each coefficient move unseen."""

from __future__ import annotations

import numpy as np

from ...data import Data, as_array

DEPENDENT = 1e-11  # columns that agree this closely in every row are taken to be dependent
SPARSE_BUDGET = 2e9  # the most operations to spend on a dense copy of a sparse design


def inflation(data: Data) -> np.ndarray:
    """How many times further each entry of theta can go when the others make up for it than alone.

    These are the roots of the variance inflation factors. Nearly dependent columns make them large, and so
    does a row that dominates several columns.
    """
    n, q = data.design.shape
    if data.sparse and n * q * min(n, q) > SPARSE_BUDGET:
        return np.ones(q)
    design = as_array(data.design) * np.sqrt(data.weight)[:, None]
    _, values, vectors = np.linalg.svd(_unit_length(design, 0), full_matrices=False)
    rank = np.sum(values > DEPENDENT * values[0])
    if rank < len(values):  # one wild row must not pass for dependence
        typical = [np.median(np.abs(column[column != 0])) if column.any() else 1.0 for column in design.T]
        even = _unit_length(_unit_length(design / typical, 1), 0)
        rank = max(rank, np.linalg.matrix_rank(even, rtol=DEPENDENT))
    return np.maximum(np.linalg.norm(vectors[:rank] / np.maximum(values[:rank, None], 1e-16), axis=0), 1.0)


def _unit_length(matrix: np.ndarray, axis: int) -> np.ndarray:
    lengths = np.linalg.norm(matrix, axis=axis, keepdims=True)
    return matrix / np.where(lengths > 0, lengths, 1.0)

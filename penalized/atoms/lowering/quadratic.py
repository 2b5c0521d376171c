"""A quadratic form as a weighted sum of squares."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from ...terms.affine import Affine
from ...terms.pieces import ROUNDING
from .refusal import require

MOST_DENSE = 5000  # rows of a matrix whose eigenvectors are worth finding


def square_root(matrix: Any) -> tuple[np.ndarray, Affine]:
    """Weights w and a map R, with ``x @ matrix @ x == w @ R(x)**2``."""
    matrix = (matrix + matrix.T) / 2
    diagonal, links = matrix.diagonal(), sparse.triu(matrix, 1, format="coo")
    sizes = np.abs(links.data)
    slack = diagonal - np.bincount(np.append(links.row, links.col), np.tile(sizes, 2), len(diagonal))
    slack[np.abs(slack) <= ROUNDING * diagonal] = 0.0
    if slack.min() < 0 or links.nnz > max(len(diagonal), len(diagonal) ** 2 / 8):
        return _by_eigenvectors(matrix, diagonal)
    # A dominant diagonal, as of a graph's Laplacian, has a root as sparse as itself.
    ends = [Affine.picks(end.astype(np.int64)) for end in (links.row, links.col)]
    edges = Affine.total([ends[0], ends[1].times(np.sign(links.data))])
    return np.append(sizes, slack), Affine.stack([edges, Affine.picks(np.arange(len(slack)))])


def _by_eigenvectors(matrix: Any, diagonal: np.ndarray) -> tuple[np.ndarray, Affine]:
    require(len(diagonal) <= MOST_DENSE and diagonal.min() >= 0)
    units = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))  # so that small entries are not lost beside large
    dense = matrix.toarray() if sparse.issparse(matrix) else matrix
    values, vectors = np.linalg.eigh(dense / np.outer(units, units))
    noise = np.finfo(float).eps * np.abs(values).max() * len(values) ** 0.5 * 4
    require(values[0] >= -noise)
    return values[values > noise], Affine.of(vectors.T[values > noise] * units)

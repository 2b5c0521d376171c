"""The divergence of a smoothed signal, in time that is linear in its length.

The Hessian is banded. It is never formed: under high differences its condition number passes 1e16.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve_banded

from ..compiled.compile import inner, kernel
from .matrices import SINGULAR

WIDEST = 32  # neighbours that one row may span


def banded_trace(curvature: np.ndarray, pull: np.ndarray, root: Any) -> float | None:
    """``trace(inv(G + P) @ G)`` for ``G = diag(curvature) - outer(pull, pull)`` and ``P = root.T @ root``.

    It is None if the sparse ``root`` is not banded, or the sum is singular.
    """
    rows = sparse.vstack([sparse.diags_array(np.sqrt(curvature)), root], "csr").sorted_indices()
    rows = rows[np.diff(rows.indptr) > 0]
    starts, entries = rows.indices[rows.indptr[:-1]].astype(np.int64), rows.tocoo()
    offsets = entries.col - starts[entries.row]
    if (width := int(offsets.max()) + 1) > WIDEST:
        return None
    packed, factor = np.zeros((len(starts), width)), np.zeros((len(curvature), width))
    packed[entries.row, offsets] = entries.data
    order = np.argsort(starts, kind="stable")
    _triangulate(packed[order], starts[order], factor)
    if (factor[:, 0] <= SINGULAR * np.sqrt(rows.multiply(rows).sum(axis=0))).any():
        return None
    variances = np.empty(len(curvature))
    _inverse_diagonal(factor, np.zeros((width, width)), variances)
    # Sherman and Morrison's formula for the fitted scale.
    moved = cho_solve_banded((factor.T, True), pull)
    if (left := 1 - pull @ moved) <= SINGULAR:
        return None
    return float(curvature @ variances - (pull - curvature * moved) @ moved / left)


@inner
def _rotate(kept: np.ndarray, cleared: np.ndarray, k: int) -> None:
    """Givens's rotation of two vectors, which makes ``cleared[k]`` 0."""
    length = np.hypot(kept[k], cleared[k])
    if length > 0:
        cosine, sine = kept[k] / length, cleared[k] / length
        for j in range(len(kept)):
            kept[j], cleared[j] = cosine * kept[j] + sine * cleared[j], cosine * cleared[j] - sine * kept[j]


@kernel
def _triangulate(rows: np.ndarray, starts: np.ndarray, factor: np.ndarray) -> None:
    """The R of a QR factorisation, with ``factor[i, d] = R[i, i + d]``. The starts do not decrease."""
    width = rows.shape[1]
    for r in range(len(rows)):
        for d in range(min(width, len(factor) - starts[r])):
            _rotate(factor[starts[r] + d, : width - d], rows[r, d:], 0)


@kernel
def _inverse_diagonal(factor: np.ndarray, root: np.ndarray, out: np.ndarray) -> None:
    """The diagonal of ``inv(R.T @ R)``: the variances of x, where ``R @ x`` is white noise.

    Going backwards, ``root.T @ root`` is the covariance of ``x[i : i + width]``.
    """
    width = len(root)
    for i in range(len(factor) - 1, -1, -1):
        out[i] = 0.0
        for k in range(width):
            total = 1.0 if k == width - 1 else 0.0  # the last row is kept free for the new noise
            for d in range(width - 1, 0, -1):
                root[k, d] = root[k, d - 1] if k < width - 1 else 0.0
                total -= factor[i, d] * root[k, d]
            root[k, 0] = total / factor[i, 0]
            out[i] += root[k, 0] ** 2
        for d in range(width - 1):
            for k in range(d + 1, width):
                _rotate(root[d], root[k], d)

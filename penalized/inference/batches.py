"""Each row's product with the inverse Hessian, from which its leverage and its influence both follow.

That is twice the arithmetic of the Gram matrix, and so most of the work if there are many columns. Errors
need few digits, so the product is then taken in single precision, where the columns allow it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..data import as_array
from .local import Local

CELLS = 2**16  # handled at once
CANCELS = 0.1  # if 1 - leverage is under this, it needs double precision


class Batch(NamedTuple):
    """Some r rows."""

    rows: np.ndarray  # their positions, in the shape in which they were asked for
    X: np.ndarray  # (r, k) of the design
    T: np.ndarray  # (r, k): ``X @ inverse``
    left: np.ndarray  # (r,) 1 - leverage


def batches(local: Local, m: int, members: Sequence[np.ndarray] | None = None) -> Iterator[Batch]:
    """Few enough rows at a time for their influence on m estimates to stay in the cache.

    ``members`` lists arrays of positions whose first axis may be cut; by default it is all rows that count.
    """
    design = local.design if isinstance(local.design, np.ndarray) else local.design.tocsr()
    each = local.scores.curvature / np.maximum(local.data.repeats, 1)

    def exact(rows: np.ndarray) -> Batch:
        X = design[rows.ravel()]
        T, X = X @ local.inverse, as_array(X)
        return Batch(rows, X, T, 1 - each[rows.ravel()] * np.vecdot(T, X))

    def rounded(rows: np.ndarray) -> Batch:
        X = design[flat := rows.ravel()]
        T = (X.astype(np.float32) @ local.rounded).astype(float)
        left = 1 - each[flat] * np.vecdot(T, X)
        if (close := left < CANCELS).any():
            _, _, T[close], left[close] = exact(flat[close])
        return Batch(rows, X, T, left)

    for positions in [np.flatnonzero(local.weight)] if members is None else members:
        step = max(CELLS // max(m, local.k), 256) // positions[0].size or 1
        for first in range(0, len(positions), step):
            yield (exact if local.rounded is None else rounded)(positions[first : first + step])

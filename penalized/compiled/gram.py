"""A weighted Gram matrix that follows its weights."""

from __future__ import annotations

import numpy as np

from . import blas
from .block import Block, add_outers, row_norms
from .compile import kernel


class Gram:
    """``X' diag(weights) X``, updated by the rows whose weights change, if they are few.

    A row whose weight has changed by less than the share ``lag`` is left as it is.
    """

    def __init__(
        self, block: Block, shape: tuple[int, int], column_weights: np.ndarray, lag: float = 1e-14
    ) -> None:
        self.lag = lag
        height, width = shape
        self.block, self.matrix, self.held, self.wear = block, np.zeros((width, width)), np.zeros(height), 0.0
        self.sizes, self.rows, self.amounts = np.empty(height), np.empty(height, np.int64), np.empty(height)
        row_norms(block, column_weights[:width], self.sizes)

    def at(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        """A number and a symmetric matrix, whose product is the Gram matrix for these weights."""
        multiple, self.wear = _follow(
            self.block,
            self.matrix,
            self.held,
            weights,
            self.sizes,
            self.wear,
            self.rows,
            self.amounts,
            self.lag,
        )
        return multiple, self.matrix


@kernel
def _follow(
    block: Block,
    gram: np.ndarray,
    held: np.ndarray,
    wanted: np.ndarray,
    sizes: np.ndarray,
    wear: float,
    rows: np.ndarray,
    amounts: np.ndarray,
    lag: float,
) -> tuple[float, float]:
    """Returns the multiple, and the total weight taken out of ``gram``, which sets its rounding error."""
    multiple, votes = 1.0, 0
    for i in range(len(held)):  # a majority vote
        if held[i] > 0 and wanted[i] > 0:
            if votes == 0:
                multiple = wanted[i] / held[i]
            votes += 1 if abs(wanted[i] - multiple * held[i]) <= lag * wanted[i] else -1
    changed = used = 0
    total = 0.0
    for i in range(len(held)):
        used, total = used + (wanted[i] > 0), total + sizes[i] * wanted[i] / multiple
        if abs(wanted[i] - multiple * held[i]) > lag * wanted[i]:
            changed, wear = changed + 1, wear + sizes[i] * held[i]
    if changed >= used or wear > 50 * total or not 1e-100 < multiple < 1e100:
        multiple, wear = 1.0, 0.0
        blas.fill(held, 0.0)
        for row in gram:
            blas.fill(row, 0.0)
    changed = 0
    for i in range(len(held)):
        if abs(wanted[i] - multiple * held[i]) > lag * wanted[i]:
            rows[changed], amounts[changed] = i, wanted[i] / multiple - held[i]
            held[i], changed = wanted[i] / multiple, changed + 1
    add_outers(block, rows[:changed], amounts[:changed], gram)
    if changed:
        blas.mirror(gram)
    return multiple, wear

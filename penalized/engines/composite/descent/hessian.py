"""The Hessian of the smooth terms, as kernels read it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ....compiled import blas
from ....compiled.block import Block, add_row, as_block, dot_row
from ....compiled.compile import inner

_NO_MATRIX = np.empty((0, 0))


class Hessian(NamedTuple):
    """The matrix ``gram``; or, if that is empty, ``K' diag(stiffness) K - pulls' pulls``, never formed."""

    gram: np.ndarray
    rows: Block = as_block(_NO_MATRIX)  # of K
    stiffness: np.ndarray = np.empty(0)
    pulls: np.ndarray = _NO_MATRIX
    diagonal: np.ndarray = np.empty(0)  # roughly

    @staticmethod
    def unformed(rows: Block, stiffness: np.ndarray, pulls: np.ndarray, diagonal: np.ndarray) -> Hessian:
        return Hessian(_NO_MATRIX, rows, stiffness, pulls, diagonal)


@inner
def times(hessian: Hessian, x: np.ndarray, out: np.ndarray) -> None:
    if len(hessian.gram):
        blas.gram_times(hessian.gram, x, blas.mostly_zero(x), out)
        return
    blas.fill(out, 0.0)
    for i, stiffness in enumerate(hessian.stiffness):
        if stiffness:
            add_row(hessian.rows, i, stiffness * dot_row(hessian.rows, i, x), out)
    for pull in hessian.pulls:
        along = blas.dot(pull, x)
        for j in range(len(out)):
            out[j] -= along * pull[j]


@inner
def diagonal(hessian: Hessian, i: int) -> float:
    return float(hessian.gram[i, i] if len(hessian.gram) else hessian.diagonal[i])

"""The Newton system of the method of multipliers: ``K' outer K + inner``, in the columns of K.

Each of ``outer`` and ``inner`` is a diagonal plus or minus a rank-one term. The system is solved by
Cholesky's factor of a Gram matrix that follows the weights; by QR where that has lost the digits a step
needs; and by conjugate gradients if K is large and sparse.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ...compiled import blas
from ...compiled.block import Block, add_row, as_block, dot_row, row_norms, times, transposed_times
from ...compiled.compile import kernel
from ...compiled.gram import Gram
from .orthogonal import qr_factor
from .tolerances import JITTER, JITTER_SHARE, LAG

ROUGH = 0.02  # the accuracy of a step that only looks for the right segments, and is not worth a QR
LARGEST_FACTORED = 2000  # for sparse data


class System:
    def __init__(self, matrix: Any, block: Block, units: np.ndarray, sign: float, iterative: bool) -> None:
        self.units = units  # the weights that make the squares in a row of K comparable
        self.matrix, self.block, self.sign, self.iterative = matrix, block, sign, iterative
        self.height, self.size = matrix.shape
        self.gram: Gram | None = None
        self.flipped: Block | None = None
        self.orthogonal = False  # whether the present factor came from QR

    def times(self, x: np.ndarray) -> np.ndarray:
        out = np.empty(self.height)
        times(self.block, x, out)
        return out

    def transposed_times(self, v: np.ndarray) -> np.ndarray:
        out = np.empty(self.size)
        transposed_times(self.block, v, out)
        return out

    def set(
        self, outer: tuple[np.ndarray, np.ndarray], inner: tuple[np.ndarray, np.ndarray], lag: float = LAG
    ) -> None:
        """Take the two (diagonal, vector) pairs, and factor the system or its preconditioner."""
        self.outer, self.inner = outer, inner
        self.vectors = np.array([self.transposed_times(outer[1]), inner[1]])
        if self.iterative:
            self.flipped = self.flipped or as_block(self.matrix.T)
            self.diagonal = np.empty(self.size)
            row_norms(self.flipped, outer[0], self.diagonal)
            # Unknowns that their own side all but fixes take no part in the iteration.
            self.loose = np.flatnonzero(inner[0] < 1e4 * self.diagonal)
            self.diagonal += inner[0] + JITTER * self.diagonal
            return
        if self.gram is None:
            self.gram = Gram(self.block, self.matrix.shape, self.units)
            self.lower, self.jitter = np.empty((self.size, self.size)), np.empty(self.size)
        self.gram.lag = lag
        multiple, gram = self.gram.at(outer[0])
        _assemble(gram, multiple, inner[0], self.vectors, self.sign, self.jitter, self.lower)
        self.orthogonal = False
        if not blas.cholesky(self.lower, self.size):
            self._factor_by_qr()

    def _factor_by_qr(self) -> None:
        self.lower, self.orthogonal = qr_factor(self.matrix, self.outer, self.inner, self.sign).T, True

    def solve(self, rhs: np.ndarray, accuracy: float) -> np.ndarray:
        if self.iterative:
            x, converged = self._iterate(rhs, accuracy)
            if converged or self.size > LARGEST_FACTORED:
                return x
            self.iterative = False
            self.set(self.outer, self.inner)
        x = rhs.copy()
        blas.solve_factored(self.lower, self.size, x)
        if accuracy < ROUGH and not self.orthogonal and _rests_on_jitter(x, rhs, self.jitter):
            self._factor_by_qr()
            return self.solve(rhs, accuracy)
        return x

    def _iterate(self, rhs: np.ndarray, accuracy: float) -> tuple[np.ndarray, bool]:
        loose, diagonal = self.loose, self.diagonal[self.loose]
        work, x = np.zeros((4, len(loose))), np.zeros(self.size)
        work[1] = rhs[loose]
        goal, energy = accuracy**2 * float((rhs[loose] ** 2 / diagonal).sum()), np.inf
        parts = self.outer[0], self.inner[0][loose] + JITTER * diagonal, diagonal, np.empty(self.height)
        vectors = self.vectors.take(loose, axis=1)
        for _ in range(40):
            energy, converged = _conjugate_gradients(
                self.flipped, loose, parts, vectors, self.sign, work, energy, goal
            )
            if converged:
                break
        x[loose] = work[0]
        coupled = self.transposed_times(self.outer[0] * self.times(x))
        coupled += self.sign * (self.vectors * (self.vectors * x).sum(axis=1)[:, None]).sum(axis=0)
        x = (rhs - coupled) / self.diagonal
        x[loose] = work[0]
        return x, converged


@kernel
def _assemble(
    gram: np.ndarray,
    multiple: float,
    diagonal: np.ndarray,
    vectors: np.ndarray,
    sign: float,
    jitter: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the system to ``out``, and to ``jitter`` what was added to its diagonal."""
    a, b = vectors[0], vectors[1]
    for i in range(len(out)):
        source, row = gram[i], out[i]
        for j in range(i + 1):
            row[j] = multiple * source[j] + sign * (a[i] * a[j] + b[i] * b[j])
        jitter[i] = JITTER * (multiple * abs(source[i]) + a[i] * a[i] + b[i] * b[i])
        row[i] += diagonal[i] + jitter[i]


@kernel
def _rests_on_jitter(x: np.ndarray, rhs: np.ndarray, jitter: np.ndarray) -> bool:
    """Whether the jitter is a notable share of the curvature along the solution x, which is x'rhs."""
    added = 0.0
    for j in range(len(x)):
        added += jitter[j] * x[j] * x[j]
    return added > JITTER_SHARE * blas.dot(x, rhs)


@kernel
def _conjugate_gradients(
    flipped: Block,
    loose: np.ndarray,
    parts: tuple,
    vectors: np.ndarray,
    sign: float,
    work: np.ndarray,
    energy: float,
    goal: float,
) -> tuple[float, bool]:
    """Fifty more iterations on ``work``, which holds the solution, residual, direction and its image."""
    outer, inner, diagonal, through = parts
    x, residual, search, image = work[0], work[1], work[2], work[3]
    for _ in range(50):
        old, energy = energy, 0.0
        for j in range(len(x)):
            energy += residual[j] * residual[j] / diagonal[j]
        if energy <= goal:
            return energy, True
        for j in range(len(x)):
            search[j] = residual[j] / diagonal[j] + energy / old * search[j]
        a, b = sign * blas.dot(vectors[0], search), sign * blas.dot(vectors[1], search)
        blas.fill(through, 0.0)
        for j in range(len(x)):
            add_row(flipped, loose[j], search[j], through)
        for i in range(len(through)):
            through[i] *= outer[i]
        for j in range(len(x)):
            image[j] = dot_row(flipped, loose[j], through) + inner[j] * search[j]
            image[j] += a * vectors[0, j] + b * vectors[1, j]
        curvature = blas.dot(search, image)
        if not curvature > 0:
            return energy, True
        for j in range(len(x)):
            x[j] += energy / curvature * search[j]
            residual[j] -= energy / curvature * image[j]
    return energy, False

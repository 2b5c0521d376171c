"""The Newton system of the method of multipliers: ``K' outer K + inner``, in the columns of K.

Each of ``outer`` and ``inner`` is a diagonal plus or minus a rank-one term. The system is solved by
Cholesky's factor of a Gram matrix that follows the weights; by QR where that has lost the digits a step
needs; and by conjugate gradients if K is large and sparse.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ...compiled import blas
from ...compiled.block import Block, add_row, as_block, dot_row, row_norms, times, transposed_times
from ...compiled.compile import inner, kernel
from ...compiled.conjugate import RESIDUAL, SOLUTION, conjugate_gradients
from ...compiled.gram import Gram
from .orthogonal import qr_factor
from .settings import JITTER, JITTER_SHARE, LAG, LARGEST_FACTORED, ROUGH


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
        work, x = np.zeros((5, len(loose))), np.zeros(self.size)
        work[RESIDUAL], goal = rhs[loose], accuracy**2 * float((rhs[loose] ** 2 / diagonal).sum())
        parts = self.outer[0], self.inner[0][loose] + JITTER * diagonal, self.vectors.take(loose, axis=1)
        system = _Loose._make([self.flipped, loose, *parts, self.sign, diagonal, goal, np.empty(self.height)])
        energy = np.inf
        for _ in range(40):  # each is a chance to see Ctrl-C
            if (energy := _fifty_iterations(system, work, energy)) <= 0:
                break
        x[loose] = work[SOLUTION]
        coupled = self.transposed_times(self.outer[0] * self.times(x))
        coupled += self.sign * (self.vectors * (self.vectors * x).sum(axis=1)[:, None]).sum(axis=0)
        x = (rhs - coupled) / self.diagonal
        x[loose] = work[SOLUTION]
        return x, energy <= 0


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


class _Loose(NamedTuple):
    """The system on some of the unknowns."""

    flipped: Block
    unknowns: np.ndarray
    outer: np.ndarray
    inner: np.ndarray
    vectors: np.ndarray
    sign: float
    diagonal: np.ndarray
    goal: float
    through: np.ndarray  # scratch, for K x


@inner
def _by_diagonal(system: _Loose, residual: np.ndarray, out: np.ndarray) -> bool:
    for j in range(len(out)):
        out[j] = residual[j] / system.diagonal[j]
    return blas.dot(residual, out) > system.goal


@inner
def _times(system: _Loose, x: np.ndarray, out: np.ndarray) -> None:
    through, a, b = system.through, system.vectors[0], system.vectors[1]
    blas.fill(through, 0.0)
    for j in range(len(x)):
        add_row(system.flipped, system.unknowns[j], x[j], through)
    for i in range(len(through)):
        through[i] *= system.outer[i]
    along_a, along_b = system.sign * blas.dot(a, x), system.sign * blas.dot(b, x)
    for j in range(len(x)):
        out[j] = dot_row(system.flipped, system.unknowns[j], through) + system.inner[j] * x[j]
        out[j] += along_a * a[j] + along_b * b[j]


_iterate = conjugate_gradients(_by_diagonal, _times)


@kernel
def _fifty_iterations(system: _Loose, work: np.ndarray, energy: float) -> float:
    return _iterate(system, work, energy, 50)[1]

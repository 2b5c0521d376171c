"""Semismooth Newton steps on a conic program's optimality conditions.

With s = b - Ax, a pair (x, z) is optimal when ``Px + c + A'z = 0`` and s is the projection of ``s - z``
on the cones. The projection says which constraints hold with equality, and a step makes them hold to
rounding error. So a few steps turn a solver's approximate zeros into true ones, and often reach the
solution at one lam from that at the last.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import qdldl
from scipy import sparse

from .cones import Split
from .settings import CONVERGED
from .solvers import Conic, Pair


class Newton:
    """The Newton system of programs that share A, the cones and the pattern of P.

    Its matrix is ``[[P, A'], [A, -W]]``, where W is a multiple of the identity plus rank two in each
    curved cone. Two more rows per cone keep it sparse and quasi-definite, so it is ordered only once.
    """

    def __init__(self, program: Conic) -> None:
        P, _, A, _, cones = program
        self.A, self.transpose = sparse.csr_array(A), sparse.csr_array(A.T)
        m, n = A.shape
        count = len(cones.curved)
        upper, entries = sparse.triu(P, 1, format="coo"), sparse.coo_array(A)
        curved, diagonal = n + np.arange(cones.flat, m), np.arange(n + m + 2 * count)
        rows = np.concatenate([diagonal, curved, curved, upper.row, entries.col])
        extra = n + m + cones.owner
        columns = np.concatenate([diagonal, extra, extra + count, upper.col, n + entries.row])
        self.matrix = sparse.csc_matrix((np.arange(1.0, len(rows) + 1), (rows, columns)))
        slots = np.argsort(self.matrix.data)
        self.matrix.data[slots[len(rows) - entries.nnz :]] = entries.data
        self.slots, self.upper = slots[: len(rows) - entries.nnz], (upper.row, upper.col)
        self.mirror = self.matrix.T
        self.factor: qdldl.Solver | None = None

    def refine(self, program: Conic, pair: Pair, steps: int, damping: float = 0.0) -> tuple[Pair, float]:
        """The best pair met in up to ``steps`` steps, and its relative residual.

        ``damping`` shortens the steps in proportion to the residual, which helps on degenerate programs.
        """
        P, c, _, b, cones = program
        x, z = pair
        best, least, last = pair, np.inf, np.inf
        size = 1 + max(np.abs(x).max(), np.abs(z).max())
        split, floor = cones.split(b - self.A @ x - z), 1e-7
        for step in range(steps + 1):
            s = b - self.A @ x
            now = cones.split(s - z) if step else split
            stationarity, slackness = P @ x + c + self.transpose @ z, now.s - s
            residual = max(np.abs(stationarity).max(), np.abs(slackness).max()) / size
            if residual < least:
                best, least = Pair(x, z), residual
            settled = least < CONVERGED and residual > last / 4
            if settled or residual < 1e-15 or step == steps or not residual < 1e6:
                break
            # Close to the solution the last factorisation still gains several digits a step.
            stale = step == 0 or residual > min(1e-5, last / 30)
            stale = stale or np.abs(now.share - split.share).max() > 1e-3
            while True:
                if stale:
                    split, shift = now, max(floor, min(damping * residual, 1e-2))
                    self._factorise(program, split, shift)
                move = self._solve(-stationarity, _divide(program, split, -slackness, shift))
                if move is not None:
                    break
                if shift > 1e-3:
                    return best, least
                stale, floor = True, shift * 10
            last = residual
            x, z = x + move[: len(x)], z + move[len(x) : len(x) + len(z)]
        return best, least

    def _factorise(self, program: Conic, split: Split, shift: float) -> None:
        P, cones = program.P, program.cones
        diagonal = (split.share + shift) / (1 - split.share + shift)
        bulk = diagonal[cones.starts]
        values: list[Any] = [
            P.diagonal() + shift,
            -diagonal,
            np.full(len(bulk), shift),
            -np.ones(len(bulk)),
            split.along[cones.flat :] * np.sqrt(np.maximum(1 - shift * bulk, 0))[cones.owner],
            split.across[cones.flat :] * np.sqrt(np.maximum(bulk * (1 - 1e-13) - shift, 0))[cones.owner],
            P[self.upper] if len(self.upper[0]) else [],
        ]
        self.matrix.data[self.slots] = np.concatenate(values)
        self.diagonal = np.concatenate(values[:4])
        try:
            if self.factor is None:
                self.factor = qdldl.Solver(self.matrix, upper=True)
            else:
                self.factor.update(self.matrix, upper=True)
        except (RuntimeError, ValueError):  # a pivot was exactly 0
            self.factor = None

    def _solve(self, top: np.ndarray, bottom: np.ndarray) -> np.ndarray | None:
        """The step, or None if the factorisation, which does not pivot, needs a larger shift."""
        if self.factor is None:
            return None
        right = np.concatenate([top, bottom, np.zeros(len(self.diagonal) - len(top) - len(bottom))])
        move = self.factor.solve(right)
        for _ in range(3):
            fix = self.factor.solve(right - self.matrix @ move - self.mirror @ move + self.diagonal * move)
            move += fix
            error = np.abs(fix).max() / (np.abs(move).max() + 1e-300)
            if error < 1e-3:
                return move
            if not error < 0.3:
                break
        return None


def _divide(program: Conic, split: Split, vector: np.ndarray, shift: float) -> np.ndarray:
    """Solve ``(1 + shift - D) u = vector``, where D is the derivative of the projection."""
    cones = program.cones
    bulk = 1 / (1 - split.share + shift)
    result = bulk * vector
    for direction, factor in ((split.along, 1 / shift), (split.across, 1 / (1 + shift))):
        length = cones.totals(direction * vector)[cones.owner]
        result[cones.flat :] += ((factor - bulk) * direction)[cones.flat :] * length
    return result

"""A change of units, for every variable and row, that leaves the problem the one written."""

from __future__ import annotations

import copy
from functools import cached_property
from typing import Any

import numpy as np
import qdldl
from scipy import sparse

from .cones import Cones
from .layout import Layout
from .newton import Newton
from .settings import DEAR
from .solvers import Conic, Pair


class Rows:
    """The changes of rows that keep each cone the same.

    cvxpy writes ``u * v >= |w|**2`` as a second-order cone on ``(u + v, u - v, 2w)``. Rotated back, u and
    v may take different units, as may the first two rows of a power cone; w takes their geometric mean.
    """

    def __init__(self, rows: Any, cones: Cones, skip: int) -> None:
        count, flat, starts = rows.shape[0], cones.flat - skip, cones.starts - skip
        heads = starts[(cones.kinds == "soc") & (cones.sizes > 2)]
        first, second = rows[heads], rows[heads + 1]
        before, after = (
            (a != 0).sum(axis=1) + (b != 0).sum(axis=1)
            for a, b in ((first, second), (first + second, first - second))
        )
        heads = heads[after < before]
        diagonal, beside = np.ones(count), np.zeros(count)
        diagonal[heads], diagonal[heads + 1], beside[heads] = 0.5**0.5, -(0.5**0.5), 0.5**0.5
        self.rotation = sparse.diags_array(
            [diagonal, beside[:-1], beside[:-1]], offsets=[0, 1, -1], format="csr"
        )
        self.rotated = self.rotation @ rows
        self.rotated.eliminate_zeros()

        # Each row's log unit is a mix of those of two leading rows, which for most rows are the same.
        mix = np.where(np.isin(starts, heads), 0.5, 1.0)
        mix[cones.kinds == "pow"] = cones.exponents
        self.leader, share = (
            np.append(np.arange(flat), starts[cones.owner]),
            np.append(np.ones(flat), mix[cones.owner]),
        )
        paired, every = starts[mix < 1], np.arange(count)
        share[paired], share[paired + 1], self.leader[paired + 1] = 1.0, 1.0, paired + 1
        self.direct, self.flat = share == 1, flat
        entries = (
            np.append(share, 1 - share),
            (np.tile(every, 2), np.append(self.leader, self.leader + ~self.direct)),
        )
        self.mix = sparse.csr_array(entries, shape=(count, count))

    def complete(self, known: np.ndarray, typical: np.ndarray) -> np.ndarray:
        """Fill in the variables' units that are NaN, so that each row's terms are alike in size."""
        entries = sparse.coo_array(self.rotated)
        constant = entries.col == len(known)
        used = ~constant | (np.diff(self.rotated.indptr) == 1)[entries.row]
        rows, columns = entries.row[used], entries.col[used]
        logs, free = (
            np.append(np.log(np.where(np.isnan(known), typical, known)), 0.0),
            np.flatnonzero(np.isnan(known)),
        )
        sizes = np.log(np.abs(entries.data[used])) + logs[columns]
        picks = sparse.eye_array(len(logs), format="csr")[columns][:, free]
        system = sparse.hstack([picks, -self.mix[rows]], format="csc")
        ridge = sparse.diags_array(np.where(np.arange(system.shape[1]) < len(free), 1e-5, 1e-11))
        # Not splu, whose ordering fills in the factor when many rows share their variables.
        factor = qdldl.Solver(sparse.csc_matrix(system.T @ system + ridge))
        logs[free] -= factor.solve(system.T @ sizes)[: len(free)]
        return np.exp(logs[:-1])

    def units(self, sizes: np.ndarray) -> np.ndarray:
        """The unit of each rotated row: the size of its largest term."""
        entries, largest = sparse.coo_array(self.rotated), np.zeros(len(self.leader))
        terms = np.abs(entries.data) * np.append(sizes, 1.0)[entries.col]
        terms[(entries.col == len(sizes)) & (entries.row < self.flat)] *= 1e-2
        direct = self.direct[entries.row]
        np.maximum.at(largest, self.leader[entries.row[direct]], terms[direct])
        return np.exp(self.mix @ np.log(np.where(largest > 0, largest, 1.0)))


class Scaled:
    """A layout with x in units of ``sizes``, the objective in ``unit``, and rows to match."""

    def __init__(self, layout: Layout, rows: Rows, y: np.ndarray, sizes: np.ndarray, unit: float) -> None:
        self.layout, self.sizes, self.unit, self.y = layout, sizes, unit, y
        n, q = layout.design.shape
        start, units, spread = layout.residuals.start, rows.units(sizes), sizes[layout.residuals]
        columns = sparse.diags_array(np.append(sizes, 1.0))
        body = rows.rotation @ sparse.diags_array(1 / units) @ rows.rotated @ columns
        design = sparse.diags_array(1 / spread) @ layout.design @ sparse.diags_array(sizes[:q])
        fit = sparse.hstack([design, sparse.eye_array(n, len(sizes) - q, k=start - q)])
        self.A = sparse.csc_array(sparse.vstack([fit, body[:, :-1]]))
        self.A.sum_duplicates()
        self.b = np.append(y / spread, body[:, [-1]].toarray())
        self.P = sparse.csr_array(layout.P * sizes * (sizes / unit)[:, None])
        self.c = layout.c * sizes / unit
        self._rotation, self._units = rows.rotation, np.append(spread, units) / unit

    def program(self, lam: float, loss: float = 1.0) -> Conic:
        """The program for ``loss`` times the loss plus ``lam`` times the penalty."""
        factors = np.where(np.arange(len(self.c)) < self.layout.residuals.start, lam, loss)
        P = self.P.copy()
        P.data *= factors[P.indices]
        return Conic(P, self.c * factors, self.A, self.b, self.layout.cones)

    def relaxed(self, lam: float) -> Scaled | None:
        """This program with a cap on the costs of variables that cannot be negative, or None if none is high.

        Such a cost, as that of Huber's tail when all residuals are tiny, drowns the others in rounding. The
        optimum can only fall, so bounds on it still hold, and it does not move if those variables stay 0.
        """
        costs, layout, skip = self.program(lam).c, self.layout, len(self.y)
        dear = np.flatnonzero(costs > DEAR)
        rows = slice(layout.cones.zero - skip, layout.cones.flat - skip)
        A = layout.A[rows]
        # Adding up the rows that hold a variable up must leave just "variable >= 0".
        holding = sparse.csr_array(A[:, dear].T < 0, dtype=float)
        sums = holding @ A
        dear = dear[((sums != 0).sum(axis=1) == 1) & (holding @ layout.b[rows] <= 0)]
        if not dear.size:
            return None
        other = copy.copy(self)
        other.c = self.c.copy()
        other.c[dear] *= DEAR / costs[dear]
        return other

    @cached_property
    def newton(self) -> Newton:
        return Newton(self.program(1.0))

    def adopt(self, other: Scaled, pair: Pair) -> Pair:
        """A pair of the same layout, converted from the other's units to these."""
        if other is self:
            return pair
        n = len(self.y)

        def rotate(z: np.ndarray) -> np.ndarray:
            return np.append(z[:n], self._rotation @ z[n:])

        return Pair(pair.x * other.sizes / self.sizes, rotate(rotate(pair.z) * self._units / other._units))

    def lower_bound(self, lam: float, pair: Pair, travel: np.ndarray) -> float:
        """A bound on the least objective, by weak duality.

        The dual point is put in its cones. What is left of its equation is charged for a move of each
        variable by its own size plus one unit, or plus as many as theta can ``travel``.
        """
        (P, c, A, b, cones), (x, z) = self.program(lam), pair
        z = cones.split(-z).z if cones.projectable else z
        curve = P @ x
        left = np.abs(curve + c + A.T @ z)
        q, reach = len(travel), np.ones(len(x))
        reach[:q] = np.maximum(travel / self.sizes[:q], 1.0)
        reach[q : self.layout.residuals.start] = reach.max()  # the penalty's variables follow theta
        # Rounding can hide what is left, which matters over a long way.
        hidden = 1e-16 * (np.abs(c) + abs(A).T @ np.abs(z)) @ (reach - 1) if reach.max() > 1e3 else 0.0
        bound = x @ (curve / 2 + c) + z @ (A @ x - b) - left @ (np.abs(x) + reach) - hidden
        return float(bound * self.unit + self.layout.offsets[0] + lam * self.layout.offsets[1])

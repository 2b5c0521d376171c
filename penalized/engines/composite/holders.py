"""Overlapping groups hold a column at 0 together, so a working set must share its force among them.

The columns outside the set stay at 0 if the groups that are at 0 have forces which both balance and are
subgradients. That is a point in two convex sets, which Douglas and Rachford's reflections find.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from .points import Sides
from .program import Program
from .settings import ACCURATE, REFLECTIONS, VANISHING
from .stack import PENALTY, Prices


class Holders:
    """The ``rows`` of K that each copy one of the ``columns`` into a penalty's group, times a gain."""

    def __init__(self, program: Program) -> None:
        self.program, mask, copies = program, np.zeros(program.matrix.height, bool), [np.empty((2, 0))]
        for (function, rows, role), band in zip(program.coupled.parts, program.matrix.bands, strict=True):
            if role == PENALTY and not program.offset[rows].any() and _holds(function, band.matrix):
                mask[rows] = True
                copies.append(np.array([band.matrix.indices, band.matrix.data]))
        columns, self.gains = np.hstack(copies)
        self.rows, self.columns = mask.nonzero()[0], columns.astype(np.int64)
        self.stack, self.held = program.coupled.restricted(mask), self._by_column(self.gains != 0) > 0
        self.groups = np.empty(len(self.rows), np.int64)  # a label for each row
        for function, entries, _ in self.stack.parts:
            self.groups[entries] = entries[0] + function.bundles

    def swept(self, z: Sides, size: float, share: float | None = None) -> Sides:
        """With exact zeros in the groups that are within the solver's error of 0, in a fit of this size.

        Forces there are not unique, so the solver often leaves them at the edge, and the group just off 0.
        A group stays if it is over this ``share`` of the largest, whose forces it would otherwise turn.
        """
        sizes = np.abs(z.columns / self.program.column_unit)[self.columns]
        dust = min(ACCURATE * size, share * sizes.max(initial=0.0) if share else np.inf)
        in_zero_group = np.bincount(self.groups, sizes > dust)[self.groups] == 0
        rows, columns = z.rows.copy(), z.columns * (self._by_column(in_zero_group) == 0)
        rows[self.rows] *= columns[self.columns] != 0
        return Sides(rows, columns)

    def needed(self, chosen: np.ndarray) -> np.ndarray:
        """The rows of K, less those that copy a column which is not chosen."""
        needed = np.ones(self.program.matrix.height, bool)
        needed[self.rows] = chosen[self.columns]
        return needed

    def share(self, z: Sides, pulls: np.ndarray, steps: Sides, prices: Prices) -> Sides:
        """The pulls, with those of the holders' kinks at z found anew, and the force left on each column.

        The direct terms take what they can of it. It is more than that only in overloaded groups.
        """
        program, own, step, pulls = self.program, z.rows[self.rows], steps.rows[self.rows], pulls.copy()
        kinked = np.isinf(self.stack.prox(own, VANISHING * step, prices).stiffness) & (own == 0)
        v = pulls[self.rows] * (kinked | (own != 0))
        pulls[self.rows] = v * ~kinked
        force = -program.matrix.transposed_times(pulls)
        if not kinked.any():
            return Sides(pulls, force)
        gains = self.gains * kinked
        squares = self._by_column(gains**2)
        shares = gains / np.where(kinked, squares[self.columns], 1.0)
        for _ in range(REFLECTIONS):
            left = force - self._by_column(gains * v)
            direct = program.direct.prox(z.columns + steps.columns * left, steps.columns, prices)
            move = shares * (left - direct.v)[self.columns]
            balanced = self.stack.prox(own + step * (v + move), step, prices)
            if not balanced.z[kinked].any():
                break
            v += kinked * (self.stack.prox(own + step * (v + 2 * move), step, prices).v - v - move)
        pulls[self.rows[kinked]] = balanced.v[kinked]
        let_go = self._by_column(kinked & (balanced.z == 0)) == 0
        excess = let_go * self._by_column(gains * balanced.z / step)
        return Sides(pulls, np.where(squares > 0, direct.v + excess, force))

    def _by_column(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.columns, values, self.program.width)


def _holds(function: Any, matrix: Any) -> bool:
    """Whether a term reads copies of entries, in bundles with a kink at 0, and can do without any at 0."""
    if function.bundles is None or not sparse.issparse(matrix) or (np.diff(matrix.indptr) != 1).any():
        return False
    zero = np.zeros(function.size)
    return bool(function.idle(zero == 0).all() and np.isinf(function.split(zero, 1.0).stiffness).all())

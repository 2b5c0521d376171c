"""Coefficients with the exact zeros, bounds and ties that coupled terms give them only to rounding."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..settings import NOISE
from .holders import Holders
from .points import Point
from .program import Program
from .settings import ACCURATE


class Snap:
    """Knows the rows of K that are one entry of theta, or the difference of two."""

    def __init__(self, program: Program) -> None:
        self.program, found = program, [np.empty((4, 0))]
        bands = [band for band in program.matrix.bands if not program.in_loss[band.rows.start]]
        for band in bands:
            matrix = sparse.csr_array(band.matrix)
            counts, first, last = np.diff(matrix.indptr), matrix.indptr[:-1], matrix.indptr[1:] - 1
            rows = ((counts == 1) | (counts == 2)).nonzero()[0]
            first, last, offset = first[rows], last[rows], program.offset[band.rows][rows]
            simple = (first == last) | ((matrix.data[first] == -matrix.data[last]) & (offset == 0))
            facts = rows + band.rows.start, matrix.indices[first], matrix.indices[last], matrix.data[first]
            found.append(np.array(facts)[:, simple])
        rows, left, right, self.gain = np.hstack(found)
        self.rows, self.left, self.right = rows.astype(int), left.astype(int), right.astype(int)
        # Rounding can leave an entry just off 0 only if something holds it there.
        self.holdable, self.holders = program.held_at_zero | bool(bands), Holders(program)

    def __call__(self, point: Point, size: float) -> np.ndarray:
        """Theta, changed by no more than the point's own error, for a fit of this size."""
        share = min(max(point.error, NOISE / self.program.width**0.5), ACCURATE)
        kept = np.abs(self.swept(self.holders.swept(point.z, size).columns, share * size))
        stays = np.isin(np.abs(point.theta), kept)  # a cluster goes or stays whole
        theta = np.where(stays, point.theta, 0.0)
        return self.clipped(self._follow_rows(point, theta) if self.rows.size else theta)

    def swept(self, thetas: np.ndarray, dust: np.ndarray | float) -> np.ndarray:
        """Without the entries that a kink could hold, and that change the fit by no more than ``dust``."""
        return np.where(self.holdable & (np.abs(thetas) <= dust * self.program.column_unit), 0.0, thetas)

    def clipped(self, thetas: np.ndarray) -> np.ndarray:
        """Within the bounds, in place."""
        lower, upper = self.program.box
        thetas[..., : len(lower)] = np.clip(thetas[..., : len(lower)], lower, upper)
        return thetas

    def _follow_rows(self, point: Point, theta: np.ndarray) -> np.ndarray:
        """Theta, with what the rows that lie on kinks say of it."""
        z = point.rows.z
        kinked = np.isinf(point.rows.stiffness[self.rows]) & (point.rows.slide[self.rows] == 0)
        single = kinked & (self.left == self.right)
        theta[self.left[single]] = (z - self.program.offset)[self.rows[single]] / self.gain[single]
        tied = kinked & ~single & (z[self.rows] == 0)
        if not tied.any():
            return theta
        held = np.isinf(point.columns.stiffness) & (point.columns.slide == 0)
        held[self.left[single]] = True
        edges = sparse.coo_array((tied[tied], (self.left[tied], self.right[tied])), (len(theta),) * 2)
        count, labels = connected_components(edges, directed=False)
        # A cluster takes the value of a member that is held, or else of the one that is known best.
        order, values = np.lexsort([-self.program.column_unit, held]), np.empty(count)
        values[labels[order]] = theta[order]
        return values[labels]

"""The barriers of a primal-dual interior-point method, for signals and for compositions.

A row on a kink has ``z = above - below`` and a force between two bounds. Each of these *parts*, times the
*slack* of its bound, is led to 0. A solver chooses how fast, and takes the row for a spring.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ..compiled.compile import kernel
from .settings import BOUNDARY


class Barriers:
    """A part and a slack for each finite bound. Pairs that belong to no row may be appended."""

    def __init__(self, bounds: np.ndarray, z: np.ndarray, forces: np.ndarray, objective: float) -> None:
        """The parts start as those of z, raised until their products add up to more than the objective."""
        sides, rows = np.nonzero(np.isfinite(bounds) & (bounds[0] < bounds[1]))
        self.rows, self.signs, self.size = rows.copy(), 2.0 * sides - 1, len(z)
        self.slacks = self.signs * (bounds[sides, rows] - forces[rows])
        self.parts = np.maximum(self.signs * z[rows], 0.0) + objective / (len(rows) * self.slacks)

    def by_row(self, values: np.ndarray, signed: bool = False) -> np.ndarray:
        """The total of each row's bounds; if ``signed``, the z that has these parts."""
        totals = np.zeros(self.size)
        _add_by_row(self.rows, self.signs, signed, values, totals)
        return totals

    def compliance(self) -> np.ndarray:
        """How far each row's z moves with its force, while the products stay as they are."""
        return self.by_row(self.parts / self.slacks)

    @cached_property
    def rates(self) -> np.ndarray:
        """The relative changes of the parts and of the slacks in the next step. Signals are too long to
        allocate them for each."""
        return np.empty((2, len(self.parts)))

    def aim(self, aims: np.ndarray, pull: np.ndarray) -> None:
        """Set the `rates` at which the forces change by ``pull``, and the products to ``aims * slacks``."""
        _rates(self.rows, self.signs, self.parts, self.slacks, aims, pull, self.rates)

    def advance(self) -> float:
        """Make as much of those changes as keeps all parts and slacks positive. Returns that share."""
        length = BOUNDARY / -self.rates.min(initial=-BOUNDARY)
        self.parts *= 1 + length * self.rates[0]
        self.slacks *= 1 + length * self.rates[1]
        return length


@kernel
def _add_by_row(
    rows: np.ndarray, signs: np.ndarray, signed: bool, values: np.ndarray, out: np.ndarray
) -> None:
    for k, row in enumerate(rows):
        out[row] += signs[k] * values[k] if signed else values[k]


@kernel
def _rates(
    rows: np.ndarray,
    signs: np.ndarray,
    parts: np.ndarray,
    slacks: np.ndarray,
    aims: np.ndarray,
    pull: np.ndarray,
    out: np.ndarray,
) -> None:
    for k, row in enumerate(rows):
        out[1, k] = -signs[k] * pull[row] / slacks[k]
        out[0, k] = aims[k] / parts[k] - 1 - out[1, k]

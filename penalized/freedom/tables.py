"""The faces of a piecewise-quadratic function along a path, by a look-up instead of its proximal map."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..terms.table import Table, knot_slopes

JUMP = 1e-10  # a smaller relative change in slope at a knot is rounding
ON_KNOT = 1e-7  # how close a solver leaves an entry to a kink away from 0, relative to the kink


class Pieces(NamedTuple):
    """Where each entry of k vectors lies in a table."""

    curvature: np.ndarray  # (k, m): weight times f'', not yet divided by a fitted scale; 0 where pinned
    pinned: np.ndarray  # (k, m): on a kink


def locate(table: Table, z: np.ndarray, scales: np.ndarray, tol: float) -> Pieces:
    """Classify the rows of ``z``. An entry within ``tol`` of a kink, or relatively close to it, is on it."""
    if not table.knots.size and not table.fitted:
        return Pieces(
            np.broadcast_to(table.weights * table.curvatures[:, 0], z.shape), np.zeros(z.shape, bool)
        )
    scales = scales[:, None] if table.fitted else np.ones((len(z), 1))
    left, right = knot_slopes(table)
    jumps = right - left > JUMP * (np.abs(left) + np.abs(right))
    piece, pinned = np.zeros(z.shape, np.min_scalar_type(len(table.knots))), np.zeros(z.shape, bool)
    for knot, kinked in zip(table.knots, jumps.T, strict=True):
        piece += z > knot * scales
        if kinked.any():
            pinned |= kinked & (np.abs(z - knot * scales) <= tol + ON_KNOT * abs(knot) * scales)
    shared = len(table.curvatures) == 1
    curvature = table.curvatures[0].take(piece) if shared else table.curvatures[np.arange(z.shape[1]), piece]
    curvature *= table.weights
    # At scale 0 the function is its linear tails, which meet in a kink at 0.
    collapsed = scales[:, 0] <= tol if table.fitted else np.zeros(len(z), bool)
    curvature[collapsed], pinned[collapsed] = 0.0, np.abs(z[collapsed]) <= tol
    if pinned.any():
        pinned &= table.weights > 0
        curvature[pinned] = 0.0
    return Pieces(curvature, pinned)

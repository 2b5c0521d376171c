"""The proximal map of a table, in the form that `Function.prox` promises."""

from __future__ import annotations

import numpy as np

from ...compiled.compile import inner, kernel
from ..table import Table
from .chain import read_table
from .prox import Graph, prox
from .side import T_END, TINY, V_END, A, B, E, Side, conjugate_at, owner

ON_KINK = 1e-14  # the accuracy of a fitted scale, and so of the kinks that move with it


def read_from_zero(table: Table) -> tuple[np.ndarray, np.ndarray, float]:
    """The segments, weights and budget, with each f lowered to 0 at 0.

    Lowered by its minimum, an f that dips below ``-scale_cost`` would have no budget, as if it were fixed.
    """
    segments, budget, _ = read_table(table)
    if table.fitted:
        heights, segments = segments[:, np.searchsorted(segments[0, :, T_END], 0.0), E], segments.copy()
        segments[..., E] -= heights[:, None]
        budget += float((table.weights * heights).sum())
    return segments, np.array(table.weights), budget


@inner
def _has_moving_kinks(f: np.ndarray) -> bool:
    count = 0
    for k in range(len(f)):
        count += f[k, B] == 0 and f[k, T_END] != 0
    return count > 0


@inner
def _share_budget(side: Side, at: Graph) -> None:
    """Give the entries on moving kinks the subgradients that meet the scale's equation.

    They are otherwise differences of nearly equal numbers over the step, which a tiny step makes noise.
    """
    s, excess = at.scale[0], -side.budget
    for i in range(len(at.z)):
        if side.weights[i] > 0:
            f, w = side.segments[owner(side, i)], side.weights[i]
            excess += w * conjugate_at(f, at.segment[i], at.z[i] / s, at.v[i] / w)
    if abs(excess) <= 10 * ON_KINK * side.budget:
        return
    room = 0.0
    for moving in (False, True):
        for i in range(len(at.z)):
            f, t = side.segments[owner(side, i)], at.z[i] / s
            for k in range(1, len(f) - 1):
                if f[k, B] == 0 and side.weights[i] > 0 and abs(t - f[k, T_END]) < ON_KINK * abs(t):
                    change = side.weights[i] * f[k - 1 if t * excess > 0 else k, V_END] - at.v[i]
                    if not moving:
                        room += abs(t * change)
                    elif room > 0:
                        at.v[i], at.segment[i] = at.v[i] + change * min(abs(excess) / room, 1.0), k


@kernel
def prox_with_face(
    segments: np.ndarray,
    weights: np.ndarray,
    budget: float,
    a: np.ndarray,
    metric: np.ndarray,
    z: np.ndarray,
    v: np.ndarray,
    stiffness: np.ndarray,
    slide: np.ndarray,
    block: np.ndarray,
    scale: np.ndarray,
) -> None:
    """``metric`` is the inverse of the steps. A fitted scale lets the whole vector slide along itself."""
    side = Side(segments, weights, metric, budget, 0.0, a[:0], a[:0], a[:0], a[:0])
    scale[0] = max(scale[0], TINY)
    at = Graph(z, v, block, scale)  # which keeps each entry's segment in `block`
    prox(side, 1.0, a, 1.0, at)
    s = scale[0]
    if budget > 0 and s > TINY and _has_moving_kinks(segments[0]):
        _share_budget(side, at)
    for i in range(len(a)):
        f, k = segments[owner(side, i)], block[i]
        stiffness[i] = weights[i] * f[k, A] / s if f[k, B] else np.inf
        slide[i], block[i] = z[i] / s if budget > 0 and s > TINY and stiffness[i] > 0 else 0.0, 0
        if s <= TINY and weights[i] > 0 and (f[k, A] > 0 or 0 < k < len(f) - 1):
            z[i], stiffness[i] = 0.0, np.inf  # at scale 0, all but the linear tails have shrunk to a kink
    scale[0] *= s > TINY

"""The proximal map of a table, in the form that `Function.prox` promises."""

from __future__ import annotations

import numpy as np

from ...compiled.compile import kernel
from .prox import Graph, prox
from .side import TINY, A, B, Side, owner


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
    prox(side, 1.0, a, 1.0, Graph(z, v, block, scale))  # which leaves each entry's segment in `block`
    s = scale[0]
    for i in range(len(a)):
        f, k = segments[owner(side, i)], block[i]
        stiffness[i] = weights[i] * f[k, A] / s if f[k, B] else np.inf
        slide[i], block[i] = z[i] / s if budget > 0 and s > TINY and stiffness[i] > 0 else 0.0, 0
        if s <= TINY and weights[i] > 0 and (f[k, A] > 0 or 0 < k < len(f) - 1):
            z[i], stiffness[i] = 0.0, np.inf  # at scale 0, all but the linear tails have shrunk to a kink
    scale[0] *= s > TINY

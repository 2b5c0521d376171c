"""First differences under squared loss, where the fit is a proximal map.

With equal costs, a run never splits as lam rises. So the lams are taken upwards, and each sees only the runs
of the last. Ties are exact here, so the certificate needs no pairs of floats.
"""

from __future__ import annotations

import numpy as np

from ...compiled.compile import kernel
from ...terms.fused import find_levels
from ...terms.rewritable import uniform
from .. import Points
from ..settings import NUDGE
from .chain import Chain


def by_runs(chain: Chain, lams: np.ndarray) -> Points:
    """The fits at decreasing lams. Every weight and cost must be positive."""
    n, y, costs, stiffness = chain.n, chain.y, chain.costs, chain.weights / chain.give
    level = stiffness @ y / stiffness.sum()
    means, steps, ends = y - level, 1 / stiffness, np.arange(1, n + 1)
    top = np.abs(np.cumsum(stiffness * means)[:-1] / costs).max()
    coefs, (objectives, gaps) = np.empty((len(lams), n)), np.empty((2, len(lams)))
    (heights, spare), knots, m, merging = np.empty((2, n + 1)), np.empty((2 * n, 3)), n, uniform(costs)
    for i, lam in reversed(list(enumerate(lams.tolist()))):
        strength = lam if lam < top * (1 - NUDGE) else 2 * top  # so that rounding leaves no jump at lam_max
        find_levels(strength * costs[: m - 1], means[:m], steps[:m], knots, heights, spare)
        _write_out(heights[:m], ends, level, coefs[i])
        objectives[i], gaps[i] = _certify(y, stiffness, lam * costs, coefs[i], spare)
        m = _merge(heights[:m], means, steps, ends) if merging else m
    return Points(lams, coefs, np.ones(len(lams)), np.ones(len(lams)), objectives, gaps)


@kernel
def _write_out(heights: np.ndarray, ends: np.ndarray, level: float, coef: np.ndarray) -> None:
    for run in range(len(heights)):
        coef[ends[run - 1] if run else 0 : ends[run]] = level + heights[run]


@kernel
def _merge(heights: np.ndarray, means: np.ndarray, steps: np.ndarray, ends: np.ndarray) -> int:
    """Pool neighbours of one height, in place. Returns how many runs are left."""
    last = 0
    for j in range(1, len(heights)):
        if heights[j] == heights[j - 1]:
            share = steps[last] / (steps[last] + steps[j])
            means[last], steps[last] = means[last] + share * (means[j] - means[last]), share * steps[j]
        else:
            last += 1
            means[last], steps[last] = means[j], steps[j]
        ends[last] = ends[j]
    return last + 1


@kernel
def _certify(
    y: np.ndarray, stiffness: np.ndarray, bounds: np.ndarray, coef: np.ndarray, dual: np.ndarray
) -> tuple[float, float]:
    """The objective and the relative gap. The dual is at its bound at each jump, and sums slopes between."""
    total = penalty = loss = excess = dual[0] = dual[len(y)] = 0.0
    for i in range(len(y) - 1):
        total -= stiffness[i] * (y[i] - coef[i])
        if coef[i + 1] != coef[i]:
            total = np.copysign(bounds[i], coef[i + 1] - coef[i])
        dual[i + 1] = total
    for i in range(len(y) - 1):
        dual[i + 1] = min(max(dual[i + 1], -bounds[i]), bounds[i])
        penalty += bounds[i] * abs(coef[i + 1] - coef[i])
    for i in range(len(y)):
        loss += stiffness[i] * (y[i] - coef[i]) ** 2 / 2
        excess += (dual[i] - dual[i + 1] - stiffness[i] * (y[i] - coef[i])) ** 2 / (2 * stiffness[i])
    return loss + penalty, excess / (loss + penalty) if excess else 0.0

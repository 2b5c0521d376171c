"""The fit that a conic pair stands for, with exact zeros, and its gap."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ...model import Model
from .. import quietly
from .scaling import Scaled
from .settings import BLUR, BLURS, CONVERGED
from .solvers import Pair
from .units import Units


class Solution(NamedTuple):
    """A fit, with the conic pair that it came from and that pair's residual."""

    lam: float
    theta: np.ndarray
    sigma: float
    tau: float
    loss: float
    penalty: float
    gap: float
    scaled: Scaled
    pair: Pair
    residual: float


def tightest(fits: Iterable[Solution]) -> Solution:
    return min(fits, key=lambda fit: fit.gap)


@quietly
def certify(units: Units, tol: float, lam: float, scaled: Scaled, pair: Pair, residual: float) -> Solution:
    """``residual``, the pair's error in the optimality conditions, says how far to trust its zeros."""
    model, objective, layout = units.model, units.objective, scaled.layout
    bound = scaled.lower_bound(lam, pair, objective.travel(lam))
    if objective.nonnegative and not bound > 0:
        bound = 0.0

    def judge(blur: float, best_scales: bool = True, point: np.ndarray = pair.x) -> Solution:
        theta = _snap(model, scaled, point, blur)
        r = objective.residuals(theta)
        sigma, tau = (
            0.0 if j is None or pair.x[j] <= blur else float(pair.x[j] * scaled.sizes[j])
            for j in (layout.sigma, layout.tau)
        )
        loss = objective.loss(r, None if best_scales else sigma)
        penalty = objective.penalty(theta, None if best_scales else tau) if lam else 0.0
        gap = objective.gap(r, loss, penalty, lam, bound)
        gap = max(gap, violation(units, lam, scaled, theta, pair.x)) if gap < np.inf else np.inf
        if lam == 0 and model.penalty.fitted:
            tau = model.penalty.best_scale(theta[: model.data.p])
        return Solution(lam, theta, sigma, tau, loss, penalty, gap, scaled, pair, residual)

    # With nothing to explain, rounding error is all that a fit would hold.
    if not objective.y.any() and (fit := judge(BLUR, point=0 * pair.x)).gap == 0:
        return fit._replace(sigma=0.0, tau=0.0, residual=0.0)
    if not residual <= CONVERGED:  # the active constraints are not known, so a zero must earn its place
        return tightest(map(judge, BLURS))
    fit = judge(BLUR, best_scales=False)
    return fit if fit.gap <= tol else tightest([fit, judge(BLUR), judge(0.0)])


def _snap(model: Model, scaled: Scaled, x: np.ndarray, blur: float) -> np.ndarray:
    """Theta, with entries that lie within ``blur`` units of a bound, 0 or each other put there."""
    p, (lower, upper) = model.data.p, model.box
    sizes = scaled.sizes[: len(lower)]
    theta = np.clip(x[: len(lower)] * sizes, lower, upper)
    # An entry that is in no constraint has no kink to rest on: only rounding error is removed.
    in_rows = np.bincount(scaled.layout.A.indices, minlength=len(x))[: len(lower)] > 0
    reach = sizes * np.where(in_rows, blur, min(blur, 1e-14))
    order = np.argsort(np.abs(theta[:p]))
    apart = np.diff(np.abs(theta[order]), prepend=-np.inf) > np.minimum(
        reach[order], np.roll(reach[order], 1)
    )
    theta[order] = np.sign(theta[order]) * np.abs(theta[order])[apart][np.cumsum(apart) - 1]
    for target in (lower, upper, 0.0):
        theta = np.where(np.abs(theta - target) <= reach, target, theta)
    return np.clip(theta, lower, upper)


def violation(units: Units, lam: float, scaled: Scaled, theta: np.ndarray, x: np.ndarray) -> float:
    """How far the user's constraints are broken, relative to the size of their terms."""
    if units.model.constraints is None:
        return 0.0
    layout, usual = scaled.layout, units.at(lam)
    if usual.layout is layout:  # a retry's units may be so large that nothing shows in them
        x, scaled = x * scaled.sizes / usual.sizes, usual
    point = np.append(theta / scaled.sizes[: len(theta)], x[len(theta) :])
    s, n = scaled.b - scaled.A @ point, units.model.data.n
    broken = layout.cones.distances(s)[n:].max()
    return float(broken / (1 + np.abs(x[: layout.residuals.start]).max()))

"""The top of the path: the fit that minimises the penalty, and the least lam at which it is the solution.

That lam is the best ratio, over the directions that leave this null fit, of the rate at which the loss
falls to the rate at which the penalty rises. Any solution below it gives a direction, whose ratio is a
larger lam to solve at. This is Dinkelbach's iteration, and it converges at least quadratically.
"""

from __future__ import annotations

import numpy as np

from .certificate import Solution
from .dense import norm
from .points import Sides
from .settings import ALLOWANCE, CLIMB, CLIMBS, NOISE, NUDGE, VANISHING
from .stack import LOSS, PENALTY, only
from .sweeper import Sweeper, Unbounded


def find_limit(sweeper: Sweeper) -> tuple[float, Solution] | None:
    """lam_max and the certified fit from there on; None if the fit never stops changing."""
    found = _null_fit(sweeper)
    if found is None:
        return None
    top, null = found
    lam, below = _force_ratio(sweeper, null), False
    for trial in range(100):
        fit = sweeper.solve(lam)
        if not fit.gap <= sweeper.tol:
            return None
        ratio = _ratio(sweeper, null, fit)
        if ratio > lam * (1 + NUDGE):
            lam, below = ratio, True
        elif below or lam == 0:
            break
        else:
            lam = lam / 2 ** (1 + trial // 2) if trial < 20 else 0.0
        if lam > 0.99 * top:
            return None
    # The null fit is as good as this one but for the difference, and gains on it as lam grows.
    value, other = (end.loss + lam * end.penalty for end in (null, fit))
    gap = max(null.gap, fit.gap + max(value - other, 0.0) / (abs(value) or 1.0) * (lam > 0))
    sweeper.history = sweeper.history[-1:]
    return (lam, null._replace(gap=gap)) if gap <= sweeper.tol else None


def _null_fit(sweeper: Sweeper) -> tuple[float, Solution] | None:
    """A solution whose penalty is as small as bounds and constraints allow. If that is so only to rounding,
    the fit may still be moving at its lam, which then comes with it as a limit on lam_max."""
    program, (loss_force, penalty_force, _) = sweeper.program, sweeper.usual_forces
    lam = 3 * loss_force * program.width**0.5 / penalty_force if penalty_force else 1.0
    conditions = sweeper.conditions((0.0, lam, 1.0))
    try:
        least = sweeper.minimise(conditions, conditions.point_at(np.zeros(program.width)))
    except Unbounded:
        return None
    for _ in range(CLIMBS if least.gap <= sweeper.tol else 0):
        fit = sweeper.solve(lam)
        if not fit.gap <= sweeper.tol:
            break
        forced = abs(least.penalty - program.constants[PENALTY])  # by bounds and constraints
        if fit.penalty <= least.penalty + NUDGE * forced:
            return lam if forced else np.inf, fit
        lam *= CLIMB
    return None


def _force_ratio(sweeper: Sweeper, null: Solution) -> float:
    """A first guess: the lam at which the penalty usually pulls as hard as the loss does at the null fit."""
    program = sweeper.program
    u = null.point.rows.v * program.in_loss
    pull = norm(program.matrix.transposed_times(u), program.column_give)
    usual = sweeper.usual_forces[PENALTY]
    return 2 * pull / usual if usual and pull > ALLOWANCE * null.point.force else 0.0


def _ratio(sweeper: Sweeper, null: Solution, fit: Solution) -> float:
    """A lower bound on lam_max, from the direction in which the fit lies."""
    program, start, end = sweeper.program, null.point, fit.point
    move = end.theta - start.theta
    length = norm(move, 1 / program.column_give)
    if not length > NUDGE * start.size:
        return 0.0
    implied = program.matrix.times(move)
    moved = np.where(program.in_loss, implied, end.rows.z - start.rows.z)  # which keeps their exact kinks
    # A slope along the move is that of the subgradient just off the null fit, on that side.
    nudge = NUDGE * start.size / length
    a, steps = start.z.plus((nudge, nudge), Sides(moved, move)), start.steps.times(VANISHING)
    slopes = []
    for role in LOSS, PENALTY:
        rows, columns = sweeper.conditions(only(role)).split(a, steps)
        slopes.append(rows.v @ moved + columns.v @ move)
    # The move misses those kinks by rounding, which the null fit's forces put a price on.
    missed = implied - moved
    doubt = np.abs(end.rows.v - start.rows.v) @ np.abs(missed) + np.abs(start.imbalance) @ np.abs(move)
    saved = -slopes[0] - start.rows.v @ missed - doubt - NOISE * start.force * length
    paid = slopes[1]
    return saved / paid if saved > 0 and paid > 0 else 0.0

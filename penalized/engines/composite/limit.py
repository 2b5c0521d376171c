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
from .settings import ACCURATE, BRACKET, CLIMB, FORCED_CLIMB, NOISE, NUDGE, VANISHING
from .stack import LOSS, PENALTY, only
from .sweeper import Sweeper


def find_limit(sweeper: Sweeper) -> tuple[float, Solution] | None:
    """lam_max and the certified fit from there on; None if the fit never stops changing."""
    found = _null_fit(sweeper)
    if found is None:
        return None
    top, null, settled = found
    lam, below = _where_forces_fail(sweeper, null, top), False
    for trial in range(100):
        fit = sweeper.solve(lam, goal=NOISE)  # the move from the null fit is tiny, so every digit counts
        if not fit.gap <= sweeper.tol:
            return None
        ratio = _ratio(sweeper, null, fit)
        if ratio > lam * (1 + NUDGE):
            lam, below = ratio, True
        elif below or lam == 0:
            break
        else:
            lam = lam / 2 ** (1 + trial // 2) if trial < 20 else 0.0
        if lam > 0.99 * top and not settled:
            return None
    # The null fit is as good as this one but for the difference, and gains on it as lam grows.
    value, other = (end.loss + lam * end.penalty for end in (null, fit))
    gap = max(null.gap, fit.gap + max(value - other, 0.0) / (abs(value) or 1.0) * (lam > 0))
    sweeper.history = sweeper.history[-1:]
    return (lam, null._replace(gap=gap)) if gap <= sweeper.tol else None


def _null_fit(sweeper: Sweeper) -> tuple[float, Solution, bool] | None:
    """A lam, a solution there whose penalty is least, and whether that is exact.

    Where bounds or constraints force a penalty it is least only to rounding, and the fit may still move.
    """
    program, (loss_force, penalty_force, _) = sweeper.program, sweeper.usual_forces
    usual = 3 * loss_force * program.width**0.5 / penalty_force if penalty_force else 1.0
    conditions = sweeper.conditions((0.0, usual, 1.0))
    least = sweeper.minimise(conditions, conditions.point_at(np.zeros(program.width)))
    forced = abs(least.penalty - program.constants[PENALTY])
    for factor in (FORCED_CLIMB if forced else CLIMB) if least.gap <= sweeper.tol else ():
        fit = sweeper.solve(factor * usual, goal=NOISE)
        if not fit.gap <= sweeper.tol:
            break
        if fit.penalty <= least.penalty + NUDGE * forced:
            return factor * usual, fit, not forced
    return None


def _where_forces_fail(sweeper: Sweeper, null: Solution, top: float) -> float:
    """A lam just too small for the null fit's own forces, by bisection. Other forces may hold it there."""
    point, high, low = null.point, top, VANISHING * top
    steps = sweeper.conditions((1.0, top, 1.0)).steps_at(point)
    while high > BRACKET * low:
        middle = high**0.5 * low**0.5
        holds = sweeper.conditions((1.0, middle, 1.0)).nearest(point.z, point.v, steps).error
        high, low = (middle, low) if holds <= 2 * point.error + ACCURATE else (high, middle)
    return low if low > VANISHING * top else 0.0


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
    doubt = np.abs(end.rows.v - start.rows.v) @ np.abs(missed) + abs(start.imbalance @ move)
    saved = -slopes[0] - start.rows.v @ missed - doubt - NOISE * start.force * length
    paid = slopes[1]
    return saved / paid if saved > 0 and paid > 0 else 0.0

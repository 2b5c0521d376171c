"""The top of the path: the fit that minimises the penalty, and the least lam at which it is the solution.

That lam is the best ratio, over the directions that leave this null fit, of the rate at which the loss
falls to the rate at which the penalty rises. Any solution below it gives a direction, and with
such ratios Dinkelbach's iteration converges at least quadratically.
"""

from __future__ import annotations

import numpy as np

from ...compiled.blas import norm
from ..dinkelbach import climb
from ..settings import NOISE, NUDGE
from .certificate import Solution, certify
from .points import Point, Sides
from .program import Program
from .settings import ACCURATE, BRACKET, CLIMB, FORCED_CLIMB, RETREATS, VANISHING, VISIBLE
from .stack import LOSS, PENALTY, only
from .sweeper import Sweeper


def find_limit(sweeper: Sweeper) -> tuple[float, Solution] | None:
    """lam_max, and the fit from there on with its gap there; None if the fit never stops changing."""
    held = np.inf
    if program := sweeper.program.tangent():
        # A ridge has no say in lam_max, but it holds the fits just below too near the null fit to be seen.
        flat = Sweeper(program, sweeper.tol)
        if (found := _null_fit(flat)) and costs_nothing(sweeper.program, found[1]):
            limit, sweeper.history = _least_lam(flat, *found, whole=sweeper.program), flat.history
            return limit
        held = found[1].loss if found else np.inf
    found = _null_fit(sweeper, held)
    return found and _least_lam(sweeper, *found)


def costs_nothing(program: Program, fit: Solution) -> bool:
    """Whether the penalty's terms are 0, once arguments that are within the fit's error of 0 are too."""
    z, dust = program.arguments(fit.theta), ACCURATE * fit.point.size * program.leverage
    return not program.values(np.where(np.abs(z) > dust, z, 0.0), fit.theta, only(PENALTY))[PENALTY]


def _least_lam(
    sweeper: Sweeper, top: float, null: Solution, whole: Program | None = None
) -> tuple[float, Solution]:
    """``whole`` has the terms that the sweeper's program left out. Without them a fit is free to drift."""

    def solve(lam: float) -> tuple[Solution, float]:
        nonlocal null
        fit = sweeper.solve(lam, goal=NOISE)  # the move from the null fit is tiny, so every digit counts
        ratio = max(_ratio(sweeper, null, fit), _secant(sweeper, null, fit))
        if ratio > lam * (1 + NUDGE):
            return fit, ratio
        if (
            0 < lam <= start
            and fit.gap <= sweeper.tol
            and _no_dearer(sweeper, fit, _penalty_terms(sweeper, null))
            and (whole is None or costs_nothing(whole, fit))
        ):
            # The same fit, but more accurate: a large lam magnifies rounding in the constraints.
            null = fit._replace(penalty=min(null.penalty, fit.penalty))
        return fit, 0.0

    start = _where_forces_fail(sweeper, null, top)
    lam, fit = climb(solve, np.cumprod([start, *RETREATS, 0.0]).tolist() if start else [0.0])
    # The null fit is as good as this one but for the difference, and gains on it as lam grows.
    value, other = (end.loss + lam * end.penalty for end in (null, fit))
    gap = fit.gap + max(value - other, 0.0) / (abs(value) or 1.0) * (lam > 0)
    if not gap <= sweeper.tol:  # so near lam_max only the forces may be accurate, and they judge any fit
        gap = certify(
            sweeper.conditions((1.0, lam, 1.0)), sweeper.snap, fit.point, sweeper.tol, null.theta
        ).gap
    sweeper.history = sweeper.history[-1:]
    return lam, null._replace(gap=max(null.gap, gap))


def _penalty_terms(sweeper: Sweeper, fit: Solution) -> float:
    """The penalty without its constant, which is exactly 0 if every term is at a kink at 0."""
    return sweeper.program.values(*_arguments(sweeper, fit.point, fit.theta), only(PENALTY))[PENALTY]


def _arguments(sweeper: Sweeper, point: Point, theta: np.ndarray) -> Sides:
    """The point's z is exact on kinks. That of a smooth penalty holds rounding, where theta's has none."""
    program = sweeper.program
    return Sides(
        np.where(program.smooth_rows & ~program.in_loss, program.arguments(theta), point.rows.z), theta
    )


def _no_dearer(sweeper: Sweeper, fit: Solution, least: float) -> bool:
    return _penalty_terms(sweeper, fit) <= least + ACCURATE * abs(least)


def _null_fit(sweeper: Sweeper, held: float = np.inf) -> tuple[float, Solution] | None:
    """A lam, and a solution there whose penalty is as small as bounds and constraints allow.

    A smooth penalty gets within rounding of its least value long before the fit stops. So unless that
    value is exactly 0, the fit must also have stood still while a move could be seen.
    ``held`` is the loss at which the kinks alone hold the fit. Terms that are flat at 0 can raise the loss
    above that only by a force, and so never reach 0.
    """
    program, (loss_force, penalty_force, _) = sweeper.program, sweeper.usual_forces
    usual = 3 * loss_force * program.width**0.5 / penalty_force if penalty_force else 1.0
    conditions = sweeper.conditions((0.0, usual, 1.0))
    lowest = sweeper.minimise(conditions, conditions.point_at(np.zeros(program.width)))
    least, before = _penalty_terms(sweeper, lowest), None
    for factor in (FORCED_CLIMB if least else CLIMB) if lowest.gap <= sweeper.tol else ():
        fit = sweeper.solve(factor * usual, goal=NOISE)
        if not fit.gap <= sweeper.tol:
            continue
        if least == 0 and fit.loss - held > 2 * sweeper.tol * abs(fit.loss):
            return None
        if least == 0 and _is_exactly_null(sweeper, factor * usual, fit):
            return factor * usual, fit
        if before and factor <= VISIBLE and _no_dearer(sweeper, fit, least):
            moved = norm(fit.theta - before[1].theta, conditions.column_weight)
            if moved <= ACCURATE * fit.point.size:
                return before
        before = factor * usual, fit
    return None


def _is_exactly_null(sweeper: Sweeper, lam: float, fit: Solution) -> bool:
    """Whether the penalty is 0 with no dust removed, and needs no force that rests on rounding in z."""
    program, point, conditions = sweeper.program, fit.point, sweeper.conditions((1.0, lam, 1.0))
    z = _arguments(sweeper, point, point.theta)
    if program.values(*z, only(PENALTY))[PENALTY] != 0:
        return False
    if np.array_equal(z.rows, point.rows.z):
        return True
    slopes = program.coupled.prox(z.rows, VANISHING * program.row_step, conditions.prices).v
    pulls = np.where(z.rows == point.rows.z, point.rows.v, slopes)
    v = Sides(pulls, -program.matrix.transposed_times(pulls))
    return bool(conditions.nearest(z, v, point.steps).error <= ACCURATE)


def _where_forces_fail(sweeper: Sweeper, null: Solution, top: float) -> float:
    """A lam just too small for the null fit's own forces, by bisection. Other forces may hold it there."""
    point, high, low = null.point, top, VANISHING * top
    steps = sweeper.conditions((1.0, top, 1.0)).steps_at(point)
    while high > BRACKET * low:
        middle = high**0.5 * low**0.5
        error = sweeper.conditions((1.0, middle, 1.0)).nearest(point.z, point.v, steps).error
        high, low = (middle, low) if error <= 2 * point.error + ACCURATE else (high, middle)
    return low if low > VANISHING * top else 0.0


def _secant(sweeper: Sweeper, null: Solution, fit: Solution) -> float:
    """A lower bound on lam_max from the values alone, which is the better one if the fit is a far vertex."""
    doubt = (null.gap + ACCURATE) * abs(null.loss) + ACCURATE * fit.point.size * fit.point.force
    saved = null.loss - fit.loss - doubt
    paid = fit.penalty - null.penalty + ACCURATE * abs(fit.penalty)
    return saved / paid if saved > 0 and paid > 0 and fit.gap <= sweeper.tol else 0.0


def _ratio(sweeper: Sweeper, null: Solution, fit: Solution) -> float:
    """A lower bound on lam_max, from the direction in which the fit lies."""
    program, start, end = sweeper.program, null.point, fit.point
    move = end.theta - start.theta
    length = norm(move, 1 / program.column_give)
    if not length > NUDGE * start.size:
        return 0.0
    implied = program.matrix.times(move)
    # The other rows move as their own z does, which keeps their exact kinks.
    moved = np.where(program.in_loss | program.smooth_rows, implied, end.rows.z - start.rows.z)
    # A slope along the move is that of the subgradient just off the null fit, on that side.
    origin, steps, slopes = _arguments(sweeper, start, start.theta), start.steps.times(VANISHING), []
    nudge = NUDGE * start.size / length
    for role in LOSS, PENALTY:
        rows, columns = sweeper.conditions(only(role)).split(
            origin.plus((nudge, nudge), Sides(moved, move)), steps
        )
        slopes.append(rows.v @ moved + columns.v @ move)
    saved, paid = -slopes[0], slopes[1]
    # The move misses those kinks by rounding, and so saves a little that a true direction could not. The
    # null fit's forces put a price on that, as far as they are unique and in balance.
    missed = implied - moved
    saved -= start.rows.v @ missed + np.abs(end.rows.v - start.rows.v) @ np.abs(missed)
    saved -= abs(start.imbalance @ move) + NOISE * start.force * length
    return saved / paid if saved > 0 and paid > 0 else 0.0

"""The duality gap of a point's coefficients.

A proximal map gives a pair (z, v) with ``f(x) >= f(z) + v'(x - z)`` for every x. Summed over the terms,
these planes lie under the objective, and where the forces v balance their sum is a constant: the dual
value. So any balanced pairs are a witness, and the gap is the height of the terms above their planes.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...terms.box import Box
from ..settings import ALLOWANCE, GROWTH, NOISE
from .exact import Snap
from .points import Conditions, Point, Sides
from .program import Program
from .settings import CONJUGATE, FEASIBLE
from .stack import LOSS, PENALTY


class Solution(NamedTuple):
    point: Point
    theta: np.ndarray
    loss: float
    penalty: float
    gap: float
    strict_gap: float  # with what the allowance for rounding took off the objective


def certify(
    conditions: Conditions, snap: Snap, point: Point, tol: float, theta: np.ndarray | None = None
) -> Solution:
    """Judge coefficients, by default the point's, from the data alone. The point places the witness."""
    program = conditions.program
    size = min(point.size, GROWTH * program.full_size)
    theta = snap(point, size) if theta is None else theta
    arguments, noise = Sides(program.arguments(theta), theta), _rounding(program, theta, size)
    found, priced = [], (conditions.prices[LOSS], conditions.prices[PENALTY], 0.0)
    literal = program.values(*arguments, priced) @ priced + program.constants @ priced
    for witness in _witnesses(conditions, point, tol):
        values, excess = _heights(conditions, witness, arguments, noise)
        imbalance = (np.abs(witness.imbalance) * program.column_unit).max()
        loss, penalty, _ = values * conditions.prices
        objective = pulled_in(program, loss, *point.rows[:2], size) + abs(penalty)
        gap, forgiven = (part / objective if part else 0.0 for part in (excess, literal - loss - penalty))
        if not (imbalance <= ALLOWANCE * (witness.force - conditions.slack) and gap < np.inf):
            gap = np.inf
        found.append(Solution(point, theta, values[LOSS], values[PENALTY], float(gap), gap + forgiven))
        if gap <= tol:
            break
    return min(found, key=lambda solution: solution.gap)


def _rounding(program: Program, theta: np.ndarray, size: float) -> Sides:
    """How far each term's argument may be from the one that is computed, in a fit of this size."""
    rows = NOISE * (size * program.leverage + np.abs(program.offset))
    for part, band in zip(program.coupled.parts, program.matrix.bands, strict=True):
        if isinstance(box := part.function, Box):  # a constraint answers to its own terms, however large y is
            offset = program.offset[band.rows]
            through_zero = (box.lower == offset) | (box.upper == offset)  # then its terms may all be dust
            terms = np.sqrt(band.squared_times(theta**2)) + np.abs(offset)
            rows[band.rows] = FEASIBLE * terms + through_zero * rows[band.rows]
    return Sides(rows, NOISE * size * program.column_unit)


def pulled_in(program: Program, loss: Any, z: np.ndarray, v: np.ndarray, size: Any) -> Any:
    """What stands for the loss in a gap's divisor: outliers are pulled in along their tangents.

    Under a curved loss the tangents overshoot. The work of the forces, v'z, then gives the right size, but
    under a power above 2 it is more than the loss.
    """
    z, reach = z * program.in_loss, program.reach + size * program.leverage
    near = np.minimum(np.maximum(z, -reach), reach)
    work = np.minimum(np.abs(np.vecdot(v, near)) / 2, np.abs(loss))
    return np.maximum(np.abs(loss - np.vecdot(v, z - near)), work)


def _heights(
    conditions: Conditions, witness: Point, arguments: Sides, noise: Sides
) -> tuple[np.ndarray, float]:
    """The value of each role, and how far the objective is above the dual value.

    An argument within rounding of the witness's is taken to be that, at the price of the move.
    """
    program, prices = conditions.program, conditions.prices
    values, excess = program.constants.copy(), abs(witness.imbalance @ arguments.columns)
    stacks = program.coupled, program.direct
    for stack, z, v, computed, most in zip(stacks, witness.z, witness.v, arguments, noise, strict=True):
        argument = np.minimum(np.maximum(z, computed - most), computed + most)
        there = stack.values(argument, prices)
        values += there
        excess += abs(v @ (argument - computed))
        if (argument != z).any():
            excess += max((there - stack.values(z, prices)) @ prices - v @ (argument - z), 0.0)
    return values, excess


def _witnesses(conditions: Conditions, point: Point, tol: float) -> Iterator[Point]:
    """Pairs whose forces are the point's; then a little smaller; then 0, as they are in an exact fit."""
    yield conditions.nearest(point.z, point.v, point.steps)

    # With a long step a proximal map keeps v, if the conjugate is finite there, and finds its z. Shrinking
    # brings the forces inside those domains, so that the direct terms can take up any imbalance.
    usual, shrink = conditions.steps_at(point), 1 - tol / 4
    forces = Sides(point.rows.v, point.columns.v - point.imbalance).times(shrink)
    yield conditions.nearest(point.z, forces, usual.times(CONJUGATE))
    yield conditions.at_rest(point)

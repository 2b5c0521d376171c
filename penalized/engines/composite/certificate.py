"""The duality gap of a point's coefficients.

A proximal map gives a pair (z, v) with ``f(x) >= f(z) + v'(x - z)`` for every x. Summed over the terms,
these planes lie under the objective, and where the forces v balance their sum is a constant: the dual
value. So any balanced pairs are a witness, and the gap is the height of the terms above their planes.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...terms.box import Box
from .exact import Snap
from .points import Conditions, Point, Sides
from .settings import ALLOWANCE, CONJUGATE, FEASIBLE, GROWTH, NOISE, VANISHING
from .stack import LOSS, PENALTY


class Solution(NamedTuple):
    point: Point
    theta: np.ndarray
    loss: float
    penalty: float
    gap: float


def certify(conditions: Conditions, snap: Snap, point: Point, tol: float) -> Solution:
    """Judge coefficients from the data alone. The point only says where to take the proximal maps."""
    program = conditions.program
    size = min(point.size, GROWTH * program.full_size)
    fitted = size * program.leverage  # bounds K @ theta
    noise = Sides(NOISE * (fitted + np.abs(program.offset)), NOISE * size * program.column_unit)
    theta = snap(point, size)
    for part, band in zip(program.coupled.parts, program.matrix.bands, strict=True):
        if isinstance(part.function, Box):  # a constraint answers to its own terms, however large y is
            terms = np.sqrt(band.squared_times(theta**2)) + np.abs(program.offset[band.rows])
            through_zero = point.rows.z[band.rows] == program.offset[band.rows]  # its terms may all be dust
            noise.rows[band.rows] = FEASIBLE * terms + through_zero * noise.rows[band.rows]
    arguments, reach = Sides(program.arguments(theta), theta), program.reach + fitted
    z, v = point.rows.z * program.in_loss, point.rows.v
    near = np.minimum(np.maximum(z, -reach), reach)  # outliers count as if they were pulled in this far
    best = None
    for witness in _witnesses(conditions, point, tol):
        values, excess = _heights(conditions, witness, arguments, noise)
        objective = max(abs(conditions.prices[LOSS] * values[LOSS] - v @ (z - near)), abs(v @ near) / 2)
        objective += abs(conditions.prices[PENALTY] * values[PENALTY])
        imbalance = (np.abs(witness.imbalance) * program.column_unit).max()
        bounded = imbalance <= ALLOWANCE * (witness.force - conditions.slack) and excess < np.inf
        gap = np.inf if not bounded else excess / objective if excess else 0.0
        if best is None or gap < best.gap:
            best = Solution(point, theta, values[LOSS], values[PENALTY], float(gap))
        if gap <= tol:
            break
    assert best is not None
    return best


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

    steps = usual.times(1 / VANISHING)
    rows, columns = (lowest._replace(v=0 * lowest.v) for lowest in conditions.split(point.z, steps))
    yield conditions.measure(rows, columns, steps)

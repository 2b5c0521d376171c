"""Points of the solver, and how far each is from optimal.

Theta is optimal when some v is a subgradient of the coupled terms at ``z = K @ theta + offset``, and
``g = -K'v`` is one of the direct terms at theta. A point always has its pairs (z, v) and (theta, g) on
those graphs, since a proximal map made them. What is left to solve is linear.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ...compiled.blas import norm
from ...terms import Prox
from .program import Program
from .settings import BALANCE, CANCELLATION, SLACK, STRONGER, VANISHING
from .stack import LOSS, Prices


class Sides(NamedTuple):
    """A vector for the rows of K and one for its columns."""

    rows: np.ndarray
    columns: np.ndarray

    def plus(self, factors: tuple[Any, Any], other: Sides) -> Sides:
        return Sides(self.rows + factors[0] * other.rows, self.columns + factors[1] * other.columns)

    def times(self, factor: float) -> Sides:
        return Sides(factor * self.rows, factor * self.columns)


class Point(NamedTuple):
    rows: Prox  # z and v
    columns: Prox  # theta and g, as its z and v
    steps: Sides  # of the proximal maps that made them
    mismatch: np.ndarray  # K @ theta + offset - z
    imbalance: np.ndarray  # K'v + g
    size: float  # of y and the fitted values
    force: float  # of v
    errors: tuple[float, float]  # the mismatch over the size, and the imbalance over the force

    @property
    def error(self) -> float:
        return self.errors[0] + self.errors[1]

    @property
    def theta(self) -> np.ndarray:
        return self.columns.z

    @property
    def z(self) -> Sides:
        return Sides(self.rows.z, self.columns.z)

    @property
    def v(self) -> Sides:
        return Sides(self.rows.v, self.columns.v)


class Conditions:
    """The optimality conditions of a program at given prices."""

    def __init__(self, program: Program, prices: Prices, usual_forces: np.ndarray) -> None:
        self.program, self.prices, self.usual_forces = program, prices, usual_forces
        forces = [force * price for force, price in zip(usual_forces.tolist(), prices, strict=True)]
        self.usual_force = next(filter(None, forces), 1.0)
        self.slack = SLACK * min(filter(None, forces), default=1.0)
        self.row_weight, self.column_weight = 1 / program.row_give, 1 / program.column_give
        self.others = CANCELLATION if prices[LOSS] else 1.0
        self.force_weight = program.row_give * np.where(program.in_loss, 1.0, self.others**2)

    def split(self, a: Sides, steps: Sides) -> tuple[Prox, Prox]:
        """The proximal maps of both stacks."""
        rows = self.program.coupled.prox(a.rows, steps.rows, self.prices)
        return rows, self.program.direct.prox(a.columns, steps.columns, self.prices)

    def nearest(self, z: Sides, v: Sides, steps: Sides) -> Point:
        """The point whose pairs are nearest to these."""
        return self.measure(*self.split(z.plus(steps, v), steps), steps)

    def measure(self, rows: Prox, columns: Prox, steps: Sides) -> Point:
        program = self.program
        mismatch = program.arguments(columns.z) - rows.z
        imbalance = program.matrix.transposed_times(rows.v) + columns.v
        size, force = program.size + norm(columns.z, self.column_weight), self.force(Sides(rows.v, columns.v))
        errors = norm(mismatch, self.row_weight) / size, norm(imbalance, program.column_give) / force
        return Point(rows, columns, steps, mismatch, imbalance, size, force, errors)

    def force(self, v: Sides) -> float:
        others = self.others * norm(v.columns, self.program.column_give)
        return norm(v.rows, self.force_weight) + others + self.slack

    def steps(self, size: float, force: float, v: Sides) -> Sides:
        """Steps under which z and v count alike, near a point of this size and force and these v.

        A penalty and a constraint may pull on each other far harder than the loss does. Each then gets a
        step to suit its own force, or ``step * v`` would round its z away.
        """
        program = self.program

        def ratio(own: float) -> float:
            return BALANCE * size / max(force, own / STRONGER)

        rows = ratio(0.0) * program.row_step
        for band in program.matrix.bands[program.matrix.losses :]:
            # Pulls on differences of high order mostly cancel. Those differences are small by that factor.
            gross = norm(v.rows[band.rows], program.row_give[band.rows])
            net = max(norm(band.transposed_times(v.rows), program.column_give), force)
            rows[band.rows] = ratio(net) * (net / max(gross, net)) ** 2 * program.row_step[band.rows]
        return Sides(rows, ratio(norm(v.columns, program.column_give)) * program.column_step)

    def steps_at(self, point: Point) -> Sides:
        return self.steps(point.size, point.force, point.v)

    def at_rest(self, point: Point) -> Point:
        """The nearest point at which each term is least, and has no force."""
        steps = self.steps_at(point).times(1 / VANISHING)
        rows, columns = (lowest._replace(v=0 * lowest.v) for lowest in self.split(point.z, steps))
        return self.measure(rows, columns, steps)

    def point_at(self, theta: np.ndarray) -> Point:
        """A point to start from when no forces are known."""
        z = Sides(self.program.arguments(theta), theta)
        return self.nearest(z, z.times(0.0), self.steps(self.program.size, self.usual_force, z.times(0.0)))

"""A primal-dual interior-point method, for long chains of kinks such as those of a trend filter.

Newton steps and rounds move the knots of such a chain one place at a time. Here every simple kink is
rounded off by a barrier, and all knots settle together, in about 25 steps. Other terms keep their faces.

At a kink with slopes ``low`` and ``high``, z is ``knot + above - below``, and each of the products
``above * (high - v)`` and ``below * (v - low)`` is led to 0. Rows and columns are in one vector here.
"""

from __future__ import annotations

import numpy as np

from ..settings import BOUNDARY, NUDGE
from .points import Conditions, Point, Sides
from .settings import CENTRING, INTERIOR_STEPS, RUNAWAY, TETHER
from .systems import System

SIGNS = np.array([[1.0], [-1.0]])  # of the part above the knot and the part below it


def interior_point(conditions: Conditions, system: System, start: Point) -> Point:
    """A point close to the solution, if the terms that are not simple kinks let the steps converge."""
    barriers, point, length = Barriers(conditions, start), start, 0.5
    tether = TETHER * conditions.program.unread * conditions.column_weight / start.size**2
    for _ in range(INTERIOR_STEPS):
        products = barriers.products()
        if not products.sum() > NUDGE * barriers.objective:
            break
        target = products.mean() * max(CENTRING, (1 - length) ** 2)  # after a short step, centre more
        point = _overridden(conditions, point, barriers.which, *barriers.tangent(target))
        steps = conditions.steps_at(point)
        dz, dv = system.newton_step(_tethered(point, start, products.sum() * tether), steps)
        length = barriers.advance(target, np.concatenate(dv)[barriers.which])
        z = np.concatenate(point.z.plus((length, length), dz))
        z[barriers.which] = barriers.knot + barriers.parts[0] - barriers.parts[1]
        point = conditions.nearest(
            Sides(*np.split(z, [len(dz.rows)])), point.v.plus((length, length), dv), steps
        )
        if not point.size < RUNAWAY * conditions.program.full_size:  # along a flat piece of some other term
            return start
    return point


class Barriers:
    """For each simple kink, v, the ``parts`` of z above and below its knot, and the ``slacks`` of v."""

    def __init__(self, conditions: Conditions, start: Point) -> None:
        """Start with v well inside its range, and products that add up to the size of the objective."""
        self.which, self.knot, ends = _kinks(conditions)
        self.exists, self.objective = np.isfinite(ends), start.size * start.force  # a bound has one end only
        share = self.objective / len(self.which)
        inward = np.sqrt(share / np.concatenate(conditions.steps_at(start))[self.which])
        beside_one_end = np.where(self.exists, ends - SIGNS * inward, 0.0).sum(axis=0)
        self.v = np.where(self.exists.all(axis=0), ends.mean(axis=0), beside_one_end)
        self.slacks = SIGNS * (ends - self.v)
        offsets = SIGNS * (np.concatenate(start.z)[self.which] - self.knot)
        self.parts = self.exists * np.maximum(offsets, 0.0) + share / self.slacks

    def products(self) -> np.ndarray:
        return (self.parts * self.slacks)[self.exists]

    def tangent(self, target: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A z, a v and a stiffness: the line on which, to first order, each product is the target."""
        z = self.knot + (SIGNS * target / self.slacks).sum(axis=0)
        return z, self.v, 1 / (self.parts / self.slacks).sum(axis=0)

    def advance(self, target: float, change: np.ndarray) -> float:
        """Change v by as much of ``change`` as keeps all parts and slacks positive. Returns that share."""
        growth = (target + SIGNS * self.parts * change) / self.slacks - self.parts
        shrinking = np.append((-growth / self.parts)[self.exists], SIGNS * change / self.slacks).max()
        length = BOUNDARY / max(shrinking, BOUNDARY)
        self.parts, self.v = self.parts + length * growth, self.v + length * change
        self.slacks = self.slacks - length * SIGNS * change
        return length


def _kinks(conditions: Conditions) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The entries that are simple kinks, their knots, and their high and low slopes."""
    program, found = conditions.program, [np.empty((4, 0))]
    for stack, first in (program.coupled, 0), (program.direct, program.matrix.height):
        for function, entries, role in stack.parts:
            if (price := conditions.prices[role]) and (kink := function.kink) is not None:
                found.append(np.array([first + entries, kink[0], price * kink[2], price * kink[1]]))
    table = np.hstack(found)
    table = table[:, (table[2] > table[3]) & np.isfinite(table[2:]).any(axis=0)]
    return table[0].astype(int), table[1], table[2:]


def _tethered(point: Point, start: Point, springs: np.ndarray) -> Point:
    """With springs to the start. An entry that no row of X sees may be optimal along a whole ray, up which
    the barriers would push it for ever."""
    columns = point.columns._replace(stiffness=point.columns.stiffness + springs)
    return point._replace(columns=columns, imbalance=point.imbalance + springs * (point.theta - start.theta))


def _overridden(
    conditions: Conditions,
    point: Point,
    which: np.ndarray,
    z: np.ndarray,
    v: np.ndarray,
    stiffness: np.ndarray,
) -> Point:
    """The point with these entries on the tangents of their barriers."""
    joined = np.hstack([[side.z, side.v, side.stiffness] for side in (point.rows, point.columns)])
    joined[:, which] = z, v, stiffness
    rows, columns = (
        old._replace(z=new[0], v=new[1], stiffness=new[2])
        for old, new in zip(
            (point.rows, point.columns), np.hsplit(joined, [len(point.mismatch)]), strict=True
        )
    )
    return conditions.measure(rows, columns, point.steps)

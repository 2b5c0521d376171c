"""A primal-dual interior-point method, for long chains of kinks such as those of a trend filter.

Newton steps and rounds move the knots of such a chain one place at a time. Here every simple kink is
rounded off by a barrier, and all knots settle together, in about 25 steps. Other terms keep their faces.

Those faces change between steps, so a corrector as Mehrotra's costs more solves than it saves. Rows and
columns are in one vector here.
"""

from __future__ import annotations

import numpy as np

from ..interior import Barriers
from ..settings import NUDGE
from .points import Conditions, Point, Sides
from .settings import CENTRING, INTERIOR_STEPS, RUNAWAY, TETHER
from .systems import System


def interior_point(conditions: Conditions, system: System, start: Point) -> Point:
    """A point close to the solution, if the terms that are not simple kinks let the steps converge."""
    (which, knots, bounds), objective = _kinks(conditions), start.size * start.force
    depths = np.sqrt(objective / len(which) / np.concatenate(conditions.steps_at(start))[which])
    point, forces, length = start, _inside(bounds, depths), 0.5
    barriers = Barriers(bounds, np.concatenate(start.z)[which] - knots, forces, objective)
    tether = TETHER * conditions.program.unread * conditions.column_weight / start.size**2
    for _ in range(INTERIOR_STEPS):
        if not (total := barriers.parts @ barriers.slacks) > NUDGE * objective:
            break
        fall = max(CENTRING, (1 - length) ** 2)  # after a short step, centre more
        aims = fall * total / len(barriers.parts) / barriers.slacks
        tangent = knots + barriers.by_row(aims, signed=True), forces, 1 / barriers.compliance()
        point = _overridden(conditions, point, which, tangent)
        steps = conditions.steps_at(point)
        dz, dv = system.newton_step(_tethered(point, start, total * tether), steps)
        barriers.aim(aims, np.concatenate(dv)[which])
        length = barriers.advance()
        z, v = np.concatenate(point.z.plus((length, length), dz)), point.v.plus((length, length), dv)
        z[which], forces = knots + barriers.by_row(barriers.parts, signed=True), np.concatenate(v)[which]
        point = conditions.nearest(Sides(*np.split(z, [len(dz.rows)])), v, steps)
        if not point.size < RUNAWAY * conditions.program.full_size:  # along a flat piece of some other term
            return start
    return point


def _inside(bounds: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """The middle of each pair of bounds, or a point at this depth from the only one."""
    low, high = bounds
    return np.where(np.isinf(low), high - depths, np.where(np.isinf(high), low + depths, (low + high) / 2))


def _kinks(conditions: Conditions) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The entries that are simple kinks, their knots, and their low and high slopes."""
    program, found = conditions.program, [np.empty((4, 0))]
    for stack, first in (program.coupled, 0), (program.direct, program.matrix.height):
        for function, entries, role in stack.parts:
            if (price := conditions.prices[role]) and (kink := function.kink) is not None:
                found.append(np.array([first + entries, kink[0], *price * kink[1:]]))
    table = np.hstack(found)
    table = table[:, (table[2] < table[3]) & np.isfinite(table[2:]).any(axis=0)]
    return table[0].astype(int), table[1], table[2:]


def _tethered(point: Point, start: Point, springs: np.ndarray) -> Point:
    """With springs to the start. An entry that no row of X sees may be optimal along a whole ray, up which
    the barriers would push it for ever."""
    columns = point.columns._replace(stiffness=point.columns.stiffness + springs)
    return point._replace(columns=columns, imbalance=point.imbalance + springs * (point.theta - start.theta))


def _overridden(conditions: Conditions, point: Point, which: np.ndarray, tangent: tuple) -> Point:
    """The point with these entries on the tangents of their barriers: a z, a v and a stiffness."""
    joined = np.hstack([[side.z, side.v, side.stiffness] for side in (point.rows, point.columns)])
    joined[:, which] = tangent
    rows, columns = (
        old._replace(z=new[0], v=new[1], stiffness=new[2])
        for old, new in zip(
            (point.rows, point.columns), np.hsplit(joined, [len(point.mismatch)]), strict=True
        )
    )
    return conditions.measure(rows, columns, point.steps)

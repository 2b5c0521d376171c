"""A primal-dual interior-point method, for long chains of kinks such as those of a trend filter.

Newton steps and rounds move the knots of such a chain one place at a time. Here every simple kink is
rounded off by a barrier, and all knots settle together, in about 30 steps. Other terms keep their faces.

At a kink with slopes ``low`` and ``high``, z is ``knot + above - below``, and each of the products
``above * (high - v)`` and ``below * (v - low)`` is led to 0. Rows and columns are in one vector here.
"""

from __future__ import annotations

import numpy as np

from .points import Conditions, Point, Sides
from .settings import BOUNDARY, CENTRING, INTERIOR_STEPS, LONG_CHAIN, NUDGE, RIGID
from .springs import Springs
from .systems import System

SIGNS = np.array([[1.0], [-1.0]])  # of the part above the knot and the part below it


def has_chain(conditions: Conditions) -> bool:
    program = conditions.program
    mixing = [band.rows.start for band in program.matrix.mixing if band.matrix.shape[0] > LONG_CHAIN]
    parts = (part for part in program.coupled.parts if part.entries[0] in mixing)
    return any(conditions.prices[part.role] and part.function.kink is not None for part in parts)


def interior_point(conditions: Conditions, system: System, start: Point) -> Point:
    """A point close to the solution, if the terms that are not simple kinks let the steps converge."""
    height, matrix = conditions.program.matrix.height, conditions.program.matrix
    which, knot, ends = _kinks(conditions)
    exists, point = np.isfinite(ends), start  # a bound has one side only
    objective = start.size * start.force
    inward = 1 / np.sqrt(np.concatenate(conditions.steps_at(start))[which] * len(which) / objective)
    v = np.where(
        exists.all(axis=0), ends.mean(axis=0), np.where(exists, ends - SIGNS * inward, 0.0).sum(axis=0)
    )
    slacks = SIGNS * (ends - v)
    parts = (
        exists * np.maximum(SIGNS * (np.concatenate(start.z)[which] - knot), 0.0)
        + objective / len(v) / slacks
    )
    length = 0.5
    for _ in range(INTERIOR_STEPS):
        products = (parts * slacks)[exists]
        if not products.sum() > NUDGE * objective:
            break
        target = products.mean() * max(CENTRING, (1 - length) ** 2)
        give, centred = (parts / slacks).sum(axis=0), knot + (SIGNS * target / slacks).sum(axis=0)
        point = _overridden(conditions, point, which, centred, v, 1 / give)
        steps = conditions.steps_at(point)
        rows, columns = Springs.at(point.rows), Springs.at(point.columns)
        pull, move = system.solve(rows, columns, Sides(point.mismatch, point.imbalance), steps, RIGID)
        dz = Sides(point.mismatch + matrix.times(move), move)
        dv = Sides(pull, -point.imbalance - matrix.transposed_times(pull))
        change = np.concatenate(dv)[which]
        growth = (target + SIGNS * parts * change) / slacks - parts
        shrinking = np.append(-growth[exists] / parts[exists], SIGNS * change / slacks).max()
        length = min(BOUNDARY / shrinking, 1.0) if shrinking > 0 else 1.0
        parts, v, slacks = parts + length * growth, v + length * change, slacks - length * SIGNS * change
        z = np.concatenate(point.z.plus((length, length), dz))
        z[which] = knot + parts[0] - parts[1]
        point = conditions.nearest(Sides(z[:height], z[height:]), point.v.plus((length, length), dv), steps)
    return point


def _kinks(conditions: Conditions) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The entries that are simple kinks, their knots, and their high and low slopes."""
    program, found = conditions.program, []
    for stack, first in (program.coupled, 0), (program.direct, program.matrix.height):
        for function, entries, role in stack.parts:
            if (price := conditions.prices[role]) and (kink := function.kink) is not None:
                found.append(np.array([first + entries, kink[0], price * kink[2], price * kink[1]]))
    table = np.hstack(found)
    table = table[:, (table[2] > table[3]) & np.isfinite(table[2:]).any(axis=0)]
    return table[0].astype(int), table[1], table[2:]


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

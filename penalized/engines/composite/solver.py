"""Semismooth Newton steps, kept on course by the proximal method of multipliers."""

from __future__ import annotations

import math
from collections.abc import Iterator

from ...compiled.blas import norm
from ..settings import GROWTH
from .interior import has_chain, interior_point
from .points import Conditions, Point
from .rounds import rounds
from .settings import IDLE, NEWTON_STEPS, PATIENCE, PROGRESS
from .systems import System


def iterates(conditions: Conditions, system: System, start: Point) -> Iterator[Point]:
    """Points that tend to a solution, though not each is better than the last. The caller stops them."""
    yield start
    yield from newton_steps(conditions, system, start, PATIENCE)
    if has_chain(conditions):
        inside = interior_point(conditions, system, start)
        yield inside
        yield from newton_steps(conditions, system, inside, PATIENCE)
        start = inside if inside.error < start.error else start
    for point in rounds(conditions, system, start):
        yield point
        yield from newton_steps(conditions, system, point, patience=1)
        if (
            abs(point.rows.v @ point.rows.z + point.columns.v @ point.theta)
            <= IDLE * point.size * point.force
        ):
            # Forces that do no work mean an exact fit, where two terms that pull on each other let go slowly.
            yield from newton_steps(conditions, system, conditions.at_rest(point), patience=1)


def newton_steps(conditions: Conditions, system: System, point: Point, patience: int) -> Iterator[Point]:
    """Solve the conditions on the faces where the point lies, and again from there, while that helps."""
    steps, least = conditions.steps_at(point), math.inf
    for _ in range(NEWTON_STEPS):
        dz, dv = system.newton_step(point, steps)
        if not norm(dz.columns, conditions.column_weight) <= GROWTH * point.size:
            return  # a force along a flat face, which would throw theta far past the next kink
        point = conditions.nearest(point.z.plus((1, 1), dz), point.v.plus((1, 1), dv), steps)
        yield point
        patience -= not point.error < PROGRESS * least
        if not (patience and point.error < math.inf):
            return
        least = min(least, point.error)

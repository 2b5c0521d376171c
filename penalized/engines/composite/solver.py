"""Semismooth Newton steps, kept on course by the proximal method of multipliers."""

from __future__ import annotations

import math
from collections.abc import Iterator

from ...compiled.blas import norm
from ..settings import GROWTH
from .interior import interior_point
from .points import Conditions, Point
from .rounds import Rounds
from .settings import NEWTON_STEPS, PATIENCE, PROGRESS, RIGID
from .systems import System


def iterates(conditions: Conditions, system: System, start: Point) -> Iterator[Point]:
    """Points that tend to a solution, though not each is better than the last. The caller stops them."""
    yield start
    yield from newton_steps(conditions, system, start, PATIENCE)
    if conditions.program.has_chain(conditions.prices):
        inside = interior_point(conditions, system, start)
        yield inside
        yield from newton_steps(conditions, system, inside, PATIENCE)
        start = inside if inside.error < start.error else start
    rounds = Rounds(conditions, system, start)
    for point in rounds:
        yield point
        # Kinks that yielded more than the round's envelopes do would undo its work.
        for found in newton_steps(conditions, system, point, 1, min(RIGID, rounds.smoothing)):
            yield found
            rounds.offer(found)


def newton_steps(
    conditions: Conditions, system: System, point: Point, patience: int, rigid: float = RIGID
) -> Iterator[Point]:
    """Solve the conditions on the faces where the point lies, and again from there, while that helps.

    A kink yields like a spring whose give is ``rigid`` times the usual, which is also what keeps a step
    finite where kinks depend on each other.
    """
    steps, least = conditions.steps_at(point), math.inf
    for _ in range(NEWTON_STEPS):
        dz, dv = system.newton_step(point, steps, rigid)
        if not norm(dz.columns, conditions.column_weight) <= GROWTH * point.size:
            return  # a force along a flat face, which would throw theta far past the next kink
        point = conditions.nearest(point.z.plus((1, 1), dz), point.v.plus((1, 1), dv), steps)
        yield point
        patience -= not point.error < PROGRESS * least
        if not (patience and point.error < math.inf):
            return
        least = min(least, point.error)

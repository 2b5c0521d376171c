"""The proximal method of multipliers, which converges from anywhere.

A round replaces each term by its Moreau envelope, centred on the term's last subgradient, and charges a
little for moving theta. What is left is smooth and strongly convex, so Newton steps with a line search
minimise it. The envelopes' gradients there are the next subgradients.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...compiled.blas import norm
from ...terms import Prox
from .line_search import step_length
from .points import Conditions, Point, Sides
from .settings import (
    AUDIBLE,
    EASY_ROUND,
    FASTER,
    FIRST_SMOOTHING,
    LEAST_SMOOTHING,
    LOPSIDED,
    PROGRESS,
    ROUND_STEPS,
    ROUNDING,
    ROUNDS,
    SLOWER,
    STRONGER,
)
from .springs import Springs
from .systems import System

Pairs = tuple[Prox, Prox]


class Rounds:
    """Iterates over the point after each round. An unfinished round is taken up again."""

    def __init__(self, conditions: Conditions, system: System, start: Point) -> None:
        self.conditions, self.system, self.centre, self.theta = conditions, system, start, start.theta
        self.smoothing, self.damping, self.least = FIRST_SMOOTHING, FIRST_SMOOTHING, np.inf

    def __iter__(self) -> Iterator[Point]:
        for _ in range(ROUNDS):
            this = Round(self.conditions, self.centre, self.theta, self.smoothing, self.damping)
            steps = this.minimise(self.system)
            self.theta, factors = self.theta + this.moved, np.full(2, 1 / SLOWER)
            if steps < ROUND_STEPS:
                self.centre = point = self.conditions.measure(*this.pairs, this.steps)
                self.least = min(self.least, point.error)
                yield point
                factors = this.factors(point, FASTER if steps < EASY_ROUND else SLOWER)
            self.smoothing, self.damping = np.clip(
                factors * [self.smoothing, self.damping], LEAST_SMOOTHING, 1
            )

    def offer(self, point: Point) -> None:
        """Centre the next round on a point that was found in another way, if it is much the best so far.

        Errors are shares of a point's own size, so one that has run far along a flat face only seems good.
        """
        if point.error * max(point.size / self.centre.size, 1) < PROGRESS * self.least:
            self.centre, self.theta, self.least = point, point.theta, point.error


class Round:
    """The smooth function of one round, at ``theta + moved``."""

    def __init__(
        self, conditions: Conditions, centre: Point, theta: np.ndarray, smoothing: float, damping: float
    ) -> None:
        program = conditions.program
        self.conditions, self.centre, self.usual = conditions, centre, conditions.steps_at(centre)
        self.steps = self.usual.times(smoothing)
        # Damping must answer to every force, or terms that let go of each other would throw theta far off.
        work = sum(norm(v, step) ** 2 for v, step in zip(centre.v, self.usual, strict=True))
        force = max(centre.force, work / (STRONGER * centre.size))
        self.damping = damping * force / centre.size * conditions.column_weight
        self.moved, self.gives = np.zeros(program.width), Sides(program.row_give, program.column_give)
        self.a = Sides(program.arguments(theta), theta).plus(self.steps, centre.v)  # the envelopes' arguments
        self.pairs: Pairs = conditions.split(self.a, self.steps)

    def minimise(self, system: System) -> int:
        """Take steps until the minimum is nearer than the centre. Returns how many that took."""
        matrix, give = self.conditions.program.matrix, self.conditions.program.column_give
        for count in range(ROUND_STEPS):
            rows, columns = self.pairs
            gradient = matrix.transposed_times(rows.v) + columns.v + self.damping * self.moved
            outer, inner = (
                Springs.at(pair).softened(step) for pair, step in zip(self.pairs, self.steps, strict=True)
            )
            self.noise = self._noise(outer, inner)
            if count and (
                norm(gradient, 1 / self.damping) <= self._distance() or norm(gradient, give) <= self.noise
            ):
                return count
            errors = Sides(np.zeros(matrix.height), gradient)
            move = system.solve(outer, inner.stiffened(self.damping), errors, self.usual, rigid=0.0).columns
            if not (slope := gradient @ move) < 0:
                return count
            self._search(Sides(matrix.times(move), move), slope)
        return ROUND_STEPS

    def factors(self, end: Point, cut: float) -> np.ndarray:
        """For the next round's smoothing and damping, after this one has ended at a point.

        Smoothing leaves a mismatch and damping an imbalance, so each is cut unless its error is already far
        the smaller. Once the forces change by little more than their rounding, only more smoothing helps.
        """
        errors = np.array([end.errors[0], norm(self.damping * self.moved, self.gives.columns) / end.force])
        factors = np.where(errors > LOPSIDED * errors.sum(), cut, 1.0)
        if sum(map(norm, end.v.plus((-1, -1), self.centre.v), self.gives)) <= AUDIBLE * self.noise:
            factors[0] = 1 / FASTER
        return factors

    def _noise(self, *springs: Springs) -> float:
        """What rounding leaves of the forces. A stiff envelope magnifies that of its argument."""
        sides = zip(self.a, springs, self.pairs, self.gives, strict=True)
        return ROUNDING * sum(norm(abs(a) * s.stiffness + abs(pair.v), give) for a, s, pair, give in sides)

    def _distance(self) -> float:
        """From the centre, in the norm in which the round is a proximal step."""
        sides = zip(self.pairs, self.centre.v, self.steps, strict=True)
        return norm(self.moved, self.damping) + sum(norm(pair.v - v, step) for pair, v, step in sides)

    def _search(self, direction: Sides, slope: float) -> None:
        """Move along a direction that starts with this slope."""
        start, before = self.a, self.pairs
        curvature = norm(direction.columns, self.damping) ** 2

        def slope_at(length: float) -> float:
            self.a = start.plus((length, length), direction)
            self.pairs = self.conditions.split(self.a, self.steps)
            changes = zip(self.pairs, before, direction, strict=True)
            return slope + length * curvature + sum((new.v - old.v) @ along for new, old, along in changes)

        self.moved += step_length(slope_at, slope) * direction.columns

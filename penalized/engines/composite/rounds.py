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
    EASY_ROUND,
    FASTER,
    FIRST_SMOOTHING,
    LEAST_SMOOTHING,
    LOPSIDED,
    ROUND_STEPS,
    ROUNDING,
    ROUNDS,
    SLOWER,
)
from .springs import Springs
from .systems import System

Pairs = tuple[Prox, Prox]


def rounds(conditions: Conditions, system: System, point: Point) -> Iterator[Point]:
    """The point after each round.

    Smoothing leaves a mismatch and damping an imbalance, so each is cut unless its error is already far
    the smaller. Easy rounds cut fast. An unfinished round is taken up again, with more of both.
    """
    theta, smoothing, damping = point.theta, FIRST_SMOOTHING, FIRST_SMOOTHING
    for _ in range(ROUNDS):
        this = Round(conditions, point, theta, smoothing, damping)
        steps = this.minimise(system)
        theta, cuts = theta + this.moved, np.full(2, 1 / SLOWER)
        if steps < ROUND_STEPS:
            yield (point := conditions.measure(*this.pairs, this.steps))
            cut = FASTER if steps < EASY_ROUND else SLOWER
            cuts = np.where(np.array(point.errors) > LOPSIDED * point.error, cut, 1.0)
        smoothing, damping = np.clip(cuts * [smoothing, damping], LEAST_SMOOTHING, 1.0)


class Round:
    """The smooth function of one round, at ``theta + moved``."""

    def __init__(
        self, conditions: Conditions, centre: Point, theta: np.ndarray, smoothing: float, damping: float
    ) -> None:
        program = conditions.program
        self.conditions, self.centre, self.usual = conditions, centre, conditions.steps_at(centre)
        self.steps = self.usual.times(smoothing)
        self.damping = damping * centre.force / centre.size * conditions.column_weight
        self.rounding = (
            ROUNDING / smoothing * (centre.size * centre.force / damping) ** 0.5
        )  # of the gradient
        self.moved = np.zeros(program.width)
        self.a = Sides(program.arguments(theta), theta).plus(self.steps, centre.v)  # the envelopes' arguments
        self.pairs: Pairs = conditions.split(self.a, self.steps)

    def minimise(self, system: System) -> int:
        """Take steps until the minimum is nearer than the centre. Returns how many that took."""
        matrix = self.conditions.program.matrix
        for count in range(ROUND_STEPS):
            rows, columns = self.pairs
            gradient = matrix.transposed_times(rows.v) + columns.v + self.damping * self.moved
            if count and norm(gradient, 1 / self.damping) <= max(self._distance(), self.rounding):
                return count
            outer = Springs.at(rows).softened(self.steps.rows)
            inner = Springs.at(columns).softened(self.steps.columns).stiffened(self.damping)
            errors = Sides(np.zeros(matrix.height), gradient)
            move = system.solve(outer, inner, errors, self.usual, rigid=0.0).columns
            if not (slope := gradient @ move) < 0:
                return count
            self._search(Sides(matrix.times(move), move), slope)
        return ROUND_STEPS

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

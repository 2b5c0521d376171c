"""On wide data, most steps are taken on the few columns that matter.

This only improves where the solver starts. The point is checked, and finished if need be, on all columns.
"""

from __future__ import annotations

import numpy as np

from .points import Conditions, Point, Sides
from .program import Program
from .settings import ACCURATE, EARLY, FEWEST_COLUMNS, MOST_COLUMNS, NEARLY
from .solver import iterates
from .stack import LOSS, PENALTY
from .systems import System


class WorkingSet:
    """The columns that have been needed so far, and the program with all others held at 0."""

    def __init__(self, program: Program) -> None:
        self.whole, self.chosen = program, np.zeros(program.width, bool)
        wide = program.width > max(FEWEST_COLUMNS, 2 * program.matrix.height)
        self.pays = wide and not program.forced_size  # or the set alone might not meet the constraints

    def improve(self, conditions: Conditions, point: Point) -> Point:
        """Solve on the set, and widen it for as long as the solution pulls other columns off 0."""
        solved = False
        while self.pays and point.error > ACCURATE:
            if point.theta[~self.chosen].any() or not self.chosen.any():
                self._widen(conditions, point)
            elif solved:
                break
            if solved := self.pays:
                point = self._solve(conditions, point)
        return point

    def _widen(self, conditions: Conditions, point: Point) -> None:
        """Take in the largest entries of a proximal gradient step at a somewhat smaller lam.

        Correlated columns all leave 0 in such a step, and most would come back, so only so many are taken.
        """
        program, prices = self.whole, conditions.prices
        a = point.theta + point.steps.columns * point.columns.v
        early = program.direct.prox(a, point.steps.columns, (prices[LOSS], EARLY * prices[PENALTY], 1.0))
        sizes = (np.abs(early.z) + np.abs(point.theta)) / program.column_unit * ~self.chosen
        largest = np.argsort(-sizes)[: 1 + max(program.matrix.height, int(self.chosen.sum())) // 2]
        self.chosen[largest[sizes[largest] > 0]] = True
        self.chosen = program.direct.needed(self.chosen | ~program.held_at_zero)
        self.pays = 0 < self.chosen.mean() <= MOST_COLUMNS
        if self.pays:
            self.part = program.restricted(self.chosen)
            self.system = System(self.part.matrix, self.part.column_give)

    def _solve(self, conditions: Conditions, point: Point) -> Point:
        narrow = Conditions(self.part, conditions.prices, conditions.usual_forces)
        z, v, steps = (Sides(rows, columns[self.chosen]) for rows, columns in (point.z, point.v, point.steps))
        best = narrow.nearest(z, v, steps)
        for found in iterates(narrow, self.system, best):
            best = found if found.error < best.error else best
            if best.error <= (ACCURATE if best is found else NEARLY):
                break
        theta, forces = np.zeros(self.whole.width), -self.whole.matrix.transposed_times(best.rows.v)
        theta[self.chosen], forces[self.chosen] = best.theta, best.columns.v
        return conditions.nearest(
            Sides(best.rows.z, theta), Sides(best.rows.v, forces), conditions.steps_at(best)
        )

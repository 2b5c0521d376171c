"""On wide data, most steps are taken on the few columns that matter.

This only improves where the solver starts. The point is checked, and finished if need be, on all columns.
"""

from __future__ import annotations

import numpy as np

from .points import Conditions, Point, Sides
from .program import Program
from .settings import ACCURATE, EARLY, FEWEST_COLUMNS, MOST_COLUMNS, NEARLY, SPARE
from .solver import iterates
from .stack import Prices
from .systems import System


class WorkingSet:
    """The columns that have been needed so far, and the program with all others held at 0."""

    def __init__(self, program: Program, tall_too: bool = False) -> None:
        self.whole, self.chosen = program, np.zeros(program.width, bool)
        self.stale = True  # whether `part` has yet to be made for the chosen columns
        self.height = int((program.in_loss | ~program.smooth_rows).sum())  # a ridge's rows cost little
        self.spare = min(self.height, SPARE) if tall_too else self.height  # columns that are cheap to carry
        self.wide = program.width > max(FEWEST_COLUMNS, 2 * self.height)
        large = self.wide or (tall_too and program.width > FEWEST_COLUMNS)
        self.pays = self.suits = large and not program.forced_size  # or the set might miss the constraints

    def prune(self, theta: np.ndarray) -> None:
        """Keep only the columns that theta uses, if the others far outnumber them. `widen` must follow."""
        if np.count_nonzero(self.chosen) > 2 * np.count_nonzero(theta) + self.spare:
            self.chosen, self.pays, self.stale = theta != 0, self.suits, True

    def improve(self, conditions: Conditions, point: Point) -> Point:
        """Solve on the set, and widen it for as long as the solution pulls other columns off 0."""
        solved = False
        while self.pays and point.error > ACCURATE:
            if point.theta[~self.chosen].any() or not self.chosen.any():
                loss, lam, constraints = conditions.prices
                self.widen(
                    point.theta, point.columns.v, point.steps.columns, (loss, EARLY * lam, constraints)
                )
            elif solved:
                break
            if solved := self.pays:
                point = self._solve(conditions, point)
        return point

    def widen(self, theta: np.ndarray, v: np.ndarray, steps: np.ndarray, prices: Prices) -> bool:
        """Take in the largest entries of a proximal gradient step at these prices.

        Correlated columns all leave 0 in such a step, and most would come back, so only so many are taken.
        Returns whether there were any.
        """
        program = self.whole
        early = program.direct.prox(theta + steps * v, steps, prices)
        sizes = (np.abs(early.z) + np.abs(theta)) / program.column_unit
        # A part of a group might stay at 0 where the whole would not, so its entries rank together.
        grouped = np.flatnonzero((early.slide != 0) & (early.stiffness < np.inf))
        blocks = early.block[grouped]
        sizes[grouped] = np.bincount(blocks, sizes[grouped])[blocks] / np.bincount(blocks)[blocks]
        new = np.flatnonzero(sizes * ~self.chosen)
        if not (self.stale or new.size):
            return False
        if len(new) > (most := 1 + max(self.spare, int(self.chosen.sum())) // 2):
            new = new[np.argpartition(-sizes[new], most)[:most]]
        self.chosen[new] = True
        self.chosen[grouped[np.isin(blocks, early.block[new])]] = True
        self.chosen = program.direct.needed(self.chosen | ~program.held_at_zero)
        self.stale = False
        self.pays = 0 < self.chosen.mean() <= MOST_COLUMNS
        if self.pays:
            self.part = program.restricted(self.chosen)
            self.system = System(self.part.matrix, self.part.column_give)
        return True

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

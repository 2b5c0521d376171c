"""On wide data, most steps are taken on the few columns that matter.

This only improves where the solver starts. The point is checked, and finished if need be, on all columns.
"""

from __future__ import annotations

import numpy as np

from .holders import Holders
from .points import Conditions, Point, Sides
from .program import Program
from .settings import EARLY, FEWEST_COLUMNS, MINOR, MOST_COLUMNS, NEARLY, SPARE
from .solver import iterates
from .stack import Prices
from .systems import System


class WorkingSet:
    """The columns that have been needed so far, and the program with all others held at 0."""

    def __init__(self, program: Program, spare: int = SPARE, tall_too: bool = False) -> None:
        self.whole, self.chosen = program, np.zeros(program.width, bool)
        self.stale = True  # whether `part` has yet to be made for the chosen columns
        self.holders = Holders(program)
        # A ridge's rows cost little, and the holders' go with their columns.
        self.height = int((program.in_loss | ~program.smooth_rows).sum()) - len(self.holders.rows)
        self.spare = min(self.height, spare)  # columns that are cheap to carry
        self.wide = program.width > max(FEWEST_COLUMNS, 2 * self.height)
        large = self.wide or (tall_too and program.width > FEWEST_COLUMNS)
        self.pays = self.suits = large and not program.forced_size  # or the set might miss the constraints

    def prune(self, theta: np.ndarray) -> None:
        """Keep only the columns that theta uses, if the others far outnumber them. `widen` must follow."""
        if np.count_nonzero(self.chosen) > 2 * np.count_nonzero(theta) + self.spare:
            self.chosen, self.pays, self.stale = theta != 0, self.suits, True

    def improve(self, conditions: Conditions, point: Point, goal: float) -> Point:
        """Solve on the set, and widen it for as long as the solution pulls other columns off 0."""
        loss, lam, constraints = conditions.prices
        z, early, solved = (
            self.holders.swept(point.z, point.size, MINOR),
            (loss, EARLY * lam, constraints),
            False,
        )
        self.prune(z.columns)
        while self.pays and point.error > goal:
            if solved or self.stale or z.columns[~self.chosen].any():
                v = self.holders.share(z, point.rows.v, point.steps, early)
                if not self.widen(z.columns, v.columns, point.steps.columns, early) and solved:
                    break
            if solved := self.pays:
                z = (point := self._solve(conditions, point, goal)).z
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
        self.chosen = program.direct.needed(self.chosen | ~(program.held_at_zero | self.holders.held))
        self.stale = False
        # Idle overlapping groups have no unique forces, which costs steps, so it pays to leave out any.
        self.pays = 0 < self.chosen.mean() < (1.0 if self.holders.rows.size else MOST_COLUMNS)
        if self.pays:
            self.rows = self.holders.needed(self.chosen)
            self.part = program.restricted(self.chosen, self.rows)
            self.system = System(self.part.matrix, self.part.column_give)
        return True

    def _solve(self, conditions: Conditions, point: Point, goal: float) -> Point:
        narrow = Conditions(self.part, conditions.prices, conditions.usual_forces)
        z, v, steps = (
            Sides(rows[self.rows], columns[self.chosen]) for rows, columns in (point.z, point.v, point.steps)
        )
        best = narrow.nearest(z, v, steps)
        for found in iterates(narrow, self.system, best):
            best = found if found.error < best.error else best
            if best.error <= (goal if best is found else NEARLY):
                break
        z, pulls = Sides(np.zeros(len(self.rows)), np.zeros(len(self.chosen))), point.rows.v.copy()
        z.rows[self.rows], z.columns[self.chosen], pulls[self.rows] = best.rows.z, best.theta, best.rows.v
        z = self.holders.swept(z, best.size, MINOR)
        v = self.holders.share(z, pulls, point.steps, conditions.prices)
        v.columns[self.chosen] += best.imbalance  # or a long step would turn it into a move
        return conditions.nearest(z, v, conditions.steps(best.size, best.force, v))

"""Leave-one-out residuals that follow each step through its knots, if the loss and the penalty are tables.

To watch every entry for a knot would cost as much as a refit. So only the nearest are watched, and more where
the steps show that these are too few.
"""

from __future__ import annotations

import numpy as np

from ..model import Model
from .corrections import Correction
from .crossings import Step
from .homotopy import Near, follow
from .near import Layout
from .rare import Rare
from .tableau import Tableau

SPARE_COLUMNS, SPARE_PER_FREE = 30, 2  # the pinned columns watched at first: a wide fit soon takes in more
OUTER_CROSSINGS = 0.05  # for each row. If the farther half of them cross more knots, so would the unwatched.
WIDENINGS = 1, 2, 4  # of their number. Beyond that, following costs about as much as refitting.
# The rows watched at first: a few, more in a small sample, where each tells, and more with more coefficients.
NEAR_ROWS, NEAR_PAIRS, NEAR_PER_FREE = 8, 1200, 1 / 3
MOST_NEAR = 0.2  # the share of the rows beyond which choosing them saves nothing
LONG = 0.8  # median residuals. A longer step may bring far rows to a knot, and is taken again watching all.


class Followed:
    """Leaves each row out of the fits of one model."""

    def __init__(self, model: Model, rare: Rare) -> None:
        self.layout, self.rare = Layout(model), rare
        self.rows, self.owners = np.arange(model.data.n), np.unique(rare.owners)
        self.others = np.delete(self.rows, self.owners)
        self._room: dict[tuple[int, int], tuple[Step, Correction]] = {}

    def residuals(
        self, theta: np.ndarray, residuals: np.ndarray, lam: float, sigma: float, tau: float
    ) -> np.ndarray:
        """Each row's residual under the fit to the others, or NaN where that was not found."""
        self.layout.move_to(theta, residuals, lam, sigma, tau)
        ranked, free = self.layout.ranked_columns()
        for widening in WIDENINGS:
            columns = ranked[: free + widening * (SPARE_COLUMNS + SPARE_PER_FREE * free)]
            out = np.full(len(residuals), np.nan)
            crossed = self._leave_out(self.others, columns, free, out)
            outer = slice((free + len(columns)) // 2, len(columns))
            if len(columns) == len(ranked) or crossed[outer].sum() <= OUTER_CROSSINGS * len(out):
                break
        else:
            return np.full(len(residuals), np.nan)
        if self.owners.size:  # without its row a private column has no curvature, so it is dropped by hand
            self._leave_out(self.owners, columns[~np.isin(columns, self.rare.private)], free, out)
            out += self.rare.parts(theta, len(out))
        return out

    def _leave_out(self, rows: np.ndarray, columns: np.ndarray, free: int, out: np.ndarray) -> np.ndarray:
        """Write the residuals of these rows while these columns may move. Returns the knots each crossed."""
        n, near = len(out), self.layout.near(columns)
        if near is None:
            return np.zeros(len(columns))
        if not self.layout.loss.knots.size:
            return self._follow(near, rows, columns, self.rows[:0], out)
        count = int(NEAR_ROWS + NEAR_PAIRS / n + NEAR_PER_FREE * free)
        if count > MOST_NEAR * n:
            return self._follow(near, rows, columns, self.rows, out)
        # How far a row moves when another is left out goes with the root of its reach.
        distance = near.graphs.slack[-n:] ** 2 / np.maximum(
            near.tableau.reach[-n:], np.finfo(float).tiny ** 0.25
        )
        crossed = self._follow(near, rows, columns, distance.argpartition(count)[:count], out)
        short = (abs(out - near.rows.residual) <= LONG * near.rows.typical)[rows]
        if not short.all():
            crossed = crossed.copy()
            self._follow(near, rows[~short], columns, self.rows, out)
        return crossed

    def _follow(
        self, near: Near, rows: np.ndarray, columns: np.ndarray, watched: np.ndarray, out: np.ndarray
    ) -> np.ndarray:
        """Likewise, while the ``watched`` rows may cross knots."""
        (A, lines, reach), q = near.tableau, len(columns) + 2
        if watched.size:
            tableau = Tableau(A, np.concatenate([lines, lines @ A[watched].T], axis=1), reach)
            near = Near(near.graphs, near.unknowns, near.rows, tableau)
        if (sizes := (q, len(watched))) not in self._room:
            self._room = {sizes: (Step.empty(sum(sizes)), Correction.empty(q))}
        step, correction = self._room[sizes]
        follow(near, step, correction, columns, watched, rows, out)
        return step.crossed

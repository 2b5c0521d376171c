"""Leave-one-out residuals that follow each step through its knots, if the loss and the penalty are tables.

To watch every entry for a knot would cost as much as a refit. So only the nearest are watched at first, and a
step that may have passed any other is taken again.
"""

from __future__ import annotations

import numpy as np

from ..model import Model
from .corrections import Correction
from .crossings import Step
from .homotopy import Ends, Near, follow
from .near import Layout
from .rare import Rare
from .tableau import Tableau

SPARE_COLUMNS, SPARE_PER_FREE = 30, 1  # the pinned columns that are watched at first
MOST_SPARE = 12  # times as many. To watch more would cost about as much as refitting every row.
# The rows watched at first: a few, more in a small sample, where each tells, and more with more coefficients.
NEAR_ROWS, NEAR_PAIRS, NEAR_PER_FREE = 8, 1200, 1 / 3
MOST_NEAR = 0.2  # the share of the rows beyond which choosing them saves nothing
LONG = 0.8  # median residuals. A longer step may bring far rows to a knot, and is taken again watching all.


class Followed:
    """Leaves each row out of the fits of one model."""

    def __init__(self, model: Model, rare: Rare) -> None:
        self.layout, self.rare = Layout(model), rare
        self.every, self.owners = np.arange(model.data.n), np.unique(rare.owners)
        self.others = np.delete(self.every, self.owners)
        self._room: dict[tuple[int, int], tuple[Step, Correction]] = {}

    def residuals(
        self, theta: np.ndarray, residuals: np.ndarray, lam: float, sigma: float, tau: float
    ) -> np.ndarray:
        """Each row's residual under the fit to the others, or NaN where that was not found."""
        self.layout.move_to(theta, residuals, lam, sigma, tau)
        (ranked, free), out = self.layout.ranked_columns(), np.zeros(len(residuals))
        self._with_enough_columns(self.others, ranked, free, out)
        if self.owners.size:  # without its row a private column has no curvature, so it is dropped by hand
            self._with_enough_columns(self.owners, ranked[~np.isin(ranked, self.rare.private)], free, out)
            out += self.rare.parts(theta, len(out))
        return out

    def _with_enough_columns(self, rows: np.ndarray, ranked: np.ndarray, free: int, out: np.ndarray) -> None:
        """Write the residuals of these rows. The columns that a step should have let in join its next try."""
        spare = SPARE_COLUMNS + SPARE_PER_FREE * free
        columns, unwatched = ranked[: free + spare], ranked[free + spare :]
        while rows.size:
            near = self.layout.near(columns) if len(columns) <= free + MOST_SPARE * spare else None
            if near is None:
                out[rows] = np.nan
                return
            ends = Ends(out, np.empty_like(near.tableau.A))
            self._with_enough_rows(near, rows, columns, free, ends)
            if not unwatched.size:
                return
            rows = rows[~np.isnan(out[rows])]
            entering = self.layout.entering(rows, ends.moves[rows] @ near.tableau.A.T)[:, unwatched]
            rows, joins = rows[entering.any(axis=1)], entering.any(axis=0)
            columns, unwatched = np.concatenate([columns, unwatched[joins]]), unwatched[~joins]

    def _with_enough_rows(
        self, near: Near, rows: np.ndarray, columns: np.ndarray, free: int, ends: Ends
    ) -> None:
        """Find the ends of these rows' steps, while these columns may move."""
        n = len(self.every)
        count = int(NEAR_ROWS + NEAR_PAIRS / n + NEAR_PER_FREE * free) if self.layout.loss.knots.size else 0
        if not 0 < count <= MOST_NEAR * n:
            self._follow(near, rows, columns, self.every[: n if count else 0], ends)
            return
        # How far a row moves when another is left out goes with the root of its reach.
        with np.errstate(divide="ignore", invalid="ignore"):
            distance = near.graphs.slack[-n:] / np.sqrt(near.tableau.reach[-n:])
        self._follow(near, rows, columns, distance.argpartition(count)[:count], ends)
        short = (abs(ends.residuals - near.rows.residual) <= LONG * near.rows.typical)[rows]
        if not short.all():
            self._follow(near, rows[~short], columns, self.every, ends)

    def _follow(
        self, near: Near, rows: np.ndarray, columns: np.ndarray, watched: np.ndarray, ends: Ends
    ) -> None:
        """Likewise, while the ``watched`` rows may cross knots."""
        (A, lines, reach), q = near.tableau, len(columns) + 2
        if watched.size:
            tableau = Tableau(A, np.concatenate([lines, lines @ A[watched].T], axis=1), reach)
            near = Near(near.graphs, near.unknowns, near.rows, tableau)
        if (sizes := (q, len(watched))) not in self._room:
            self._room = {sizes: (Step.empty(sum(sizes)), Correction.empty(q))}
        follow(near, *self._room[sizes], columns, watched, rows, ends)

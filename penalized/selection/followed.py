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
from .tableau import TAU, Tableau

SPARE_COLUMNS, SPARE_PER_FREE = 30, 1  # the pinned columns that are watched at first
MOST_SPARE = 12  # times as many. To watch more would cost about as much as refitting every row.
NEAR_ROWS, NEAR_PAIRS = 12, 1200  # the rows watched at first: a few, and more in a small sample
MOST_NEAR = 0.2  # the share of the rows beyond which choosing them saves nothing
MOST_UNFOLDED = 4.0  # a collapsed tau that grows to more times its guess is too far from the quadratic
LONG = 0.4  # median residuals. The unwatched rows that a shorter step takes past a knot hardly matter.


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
            self._with_enough_rows(near, rows, columns, ends)
            if not near.unknowns.value[TAU]:
                out[rows[ends.moves[rows, TAU] > MOST_UNFOLDED]] = np.nan
            if not unwatched.size:
                return
            rows = rows[~np.isnan(out[rows])]
            entering = self.layout.entering(rows, ends.moves[rows] @ near.tableau.A.T)[:, unwatched]
            rows, joins = rows[entering.any(axis=1)], entering.any(axis=0)
            columns, unwatched = np.concatenate([columns, unwatched[joins]]), unwatched[~joins]

    def _with_enough_rows(self, near: Near, rows: np.ndarray, columns: np.ndarray, ends: Ends) -> None:
        """Take these rows' steps. The rows that a long step took past a knot join its next try."""
        n, watched = len(self.every), self._nearest_rows(near)
        self._follow(near, rows, columns, watched, ends)
        while 0 < len(watched) < n:
            steps = abs(ends.residuals - near.rows.residual)
            rows = rows[~(steps[rows] <= LONG * near.rows.typical)]
            passed = abs(ends.moves[rows] @ near.tableau.A.T) > near.graphs.slack[-n:]
            passed[np.isnan(steps[rows])] = True
            passed[:, watched] = passed[np.arange(len(rows)), rows] = False
            if not passed.any():
                break
            rows, watched = rows[passed.any(axis=1)], np.append(watched, passed.any(axis=0).nonzero()[0])
            self._follow(near, rows, columns, watched, ends)

    def _nearest_rows(self, near: Near) -> np.ndarray:
        """Those nearest to a knot. How far a row moves when another goes is like the root of its reach."""
        n = len(self.every)
        if not self.layout.loss.knots.size:
            return self.every[:0]
        if (count := NEAR_ROWS + NEAR_PAIRS // n) > MOST_NEAR * n:
            return self.every
        with np.errstate(divide="ignore", invalid="ignore"):
            distance = near.graphs.slack[-n:] / np.sqrt(near.tableau.reach[-n:])
        return distance.argpartition(count)[:count]

    def _follow(
        self, near: Near, rows: np.ndarray, columns: np.ndarray, watched: np.ndarray, ends: Ends
    ) -> None:
        """Take them once, while these columns may move and the ``watched`` rows may cross knots."""
        (A, lines, reach), q = near.tableau, len(columns) + 2
        if watched.size:
            tableau = Tableau(A, np.concatenate([lines, lines @ A[watched].T], axis=1), reach)
            near = Near(near.graphs, near.unknowns, near.rows, tableau)
        if (sizes := (q, len(watched))) not in self._room:
            self._room = {sizes: (Step.empty(sum(sizes)), Correction.empty(q))}
        follow(near, *self._room[sizes], columns, watched, rows, ends)

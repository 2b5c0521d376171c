"""Leave-one-out residuals of a small sample, where the knots that a step crosses change the score by far.

At a few lams each step is followed through them, in a `Tableau`. Such steps are continuous in lam, so the
others are interpolated. The few rows whose steps do not settle are refitted.
"""

from __future__ import annotations

import numpy as np

from ..results import Path
from .left_out import MOST_REFITS, LeftOut, Trace
from .tableau import Tableau

WIDEST = 32  # lams between two anchors that one more can vouch for
MISS = 0.015  # by what share of the score the line between two anchors may miss, if no rows' misses cancel


class Followed(LeftOut):
    """A path in decreasing lam, whose loss and penalty are tables."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.tableau = Tableau(self.model, self.private)
        self.steps, self.lost = np.zeros(self.rows.shape), np.zeros(self.rows.shape, bool)
        self.end = len(path)  # the first fit that is known to be too crowded to score

    def residuals(self, trace: Trace) -> np.ndarray:
        last = self.end - 1
        for k in {0, last}:
            self._follow(k)
        self._fill(0, last)
        self.rows += self.steps
        return self._finished(self.end, np.flatnonzero(self.lost[: self.end].any(axis=0)), trace)

    def _fill(self, a: int, b: int) -> None:
        """Find the steps between two anchors, by halving until the middle is where a line would put it."""
        if b - a < 2 or a >= self.end:
            return
        middle = (a + b) // 2
        guess = self._line(a, b)[middle - a]
        self._follow(middle)
        pulls = np.abs(self.copies * self._slopes(middle))
        miss = 2 * pulls @ np.abs(self.steps[middle] - guess)
        close = miss <= MISS * (pulls @ np.abs(self.rows[middle] + guess)) and b - a <= WIDEST
        for first, second in (a, middle), (middle, b):
            if close and second < self.end:
                self.steps[first : second + 1] = self._line(first, second)
            else:
                self._fill(first, second)

    def _line(self, a: int, b: int) -> np.ndarray:
        return self.steps[a] + np.arange(b - a + 1)[:, None] / (b - a) * (self.steps[b] - self.steps[a])

    def _follow(self, k: int) -> None:
        path, pulls = self.path, self._slopes(k) * self.copies / self.units[k]
        numbers = path.lams[k], path.sigmas[k], path.taus[k]
        steps, found = self.tableau.steps(path.thetas[k], self.rows[k], pulls, *numbers)
        alone = self._left(found) == np.inf
        self.lost[k] = np.isnan(steps) & ~alone
        self.steps[k] = np.where(alone | self.lost[k], 0.0, steps)
        if self._crowded(found):
            self.end = min(self.end, k)
        if self.lost[k].any():
            lost_so_far = np.logical_or.accumulate(self.lost).sum(axis=1)
            self.end = min(self.end, int(np.count_nonzero(lost_so_far <= MOST_REFITS)))

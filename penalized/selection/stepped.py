"""Leave-one-out residuals by one Newton step (Rahnama Rad and Maleki, 2020).

Without row i, one Newton step from the full fit changes its residual by ``slope_i * gain_i``, where the slope
is that of its loss and ``gain = reach / (1 - curvature * reach)``. For ridge regression that is exact.

Gains cost more than the path if they are found at every lam, but they change slowly and with the degrees of
freedom. So they are found at a few anchors, between which they can change the score only a little.

A row that all but decides a coefficient may step far past the knots that would stop a refit. The few whose
steps sway the score are refitted.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..freedom import degrees_of_freedom
from ..freedom.faces import Faces
from ..freedom.leverage import leverage
from ..results import Path
from .left_out import ALONE, MOST_DF, MOST_REFITS, LeftOut, Trace, is_tabled

LEAST_SWAY = 0.01  # the share of the score that earns a row a refit
BY_DF, BY_PLACE = 0.1, 0.06  # how far the gains of neighbouring anchors may set the score apart


class _Anchor(NamedTuple):
    gains: np.ndarray
    sway: np.ndarray  # about what share of the score each row's step makes, if its leverage is over 1/2
    curved: float  # how many observations the loss curves at
    crowded: bool


class Stepped(LeftOut):
    """A path in decreasing lam. Gains are in the units of its slopes."""

    def __init__(self, path: Path, most_df: float = MOST_DF) -> None:
        super().__init__(path, most_df)
        self.faces, self.df = Faces(self.model), None
        if is_tabled(self.model):  # then all the df cost less than the path
            numbers = path.thetas, path.lams, path.sigmas, path.taus
            self.df = degrees_of_freedom(self.model, *numbers, residuals=self.rows)

    def residuals(self, trace: Trace) -> np.ndarray:
        last = len(self.path) - 1
        anchors = {k: self._anchor(k) for k in {0, last}}
        spans = [(0, last)]
        while spans:
            a, b = spans.pop()
            if b - a < 2 or anchors[a].crowded:
                continue
            if anchors[b].crowded or not self._bridge(a, b, anchors[a], anchors[b]):
                middle = (a + b) // 2
                anchors[middle] = self._anchor(middle)
                spans += [(a, middle), (middle, b)]
        end = min((k for k, anchor in anchors.items() if anchor.crowded), default=last + 1)
        sway = np.zeros(self.data.n)
        if end and not self.exact:
            sway = np.max([anchor.sway for k, anchor in anchors.items() if k < end], axis=0)
        swaying = np.flatnonzero(sway > max(LEAST_SWAY, 10 / self.data.observations))
        return self._finished(end, swaying[np.argsort(-sway[swaying])[:MOST_REFITS]], trace)

    def _bridge(self, a: int, b: int, first: _Anchor, second: _Anchor) -> bool:
        """Interpolate between two anchors, unless their gains differ by too much. Says whether it did."""
        levels, shares = np.ones(b - a + 1), np.linspace(0, 1, b - a + 1)
        if self.df is not None:  # if all rows had one leverage, the gains would follow these levels
            df = np.maximum(self.df[a : b + 1], 1e-9)
            curved = np.linspace(first.curved, second.curved, len(df))
            levels = df / np.maximum(curved - df, ALONE)
            if abs(df[-1] - df[0]) > 0.5:
                shares = np.clip((1 / df - 1 / df[0]) / (1 / df[-1] - 1 / df[0]), 0, 1)
        start = first.gains / levels[0]
        change, middle = second.gains / levels[-1] - start, (a + b) // 2
        # By what share the gains could move the loss. Past a knot, they need not follow the levels at all.
        slopes, level = self._slopes(middle), levels[middle - a]
        doubt = level * change if self.exact else second.gains - first.gains
        effect = 2 * self.copies @ (slopes**2 * np.abs(doubt))
        total = self.copies @ np.abs(slopes * (self.rows[middle] + slopes * level * start))
        if effect >= (BY_PLACE if self.df is None else BY_DF) * total:
            return False
        for k, level, share in zip(range(a + 1, b), levels[1:], shares[1:], strict=False):
            self.rows[k] += self._slopes(k) * (level * start + level * share * change)
        return True

    def _anchor(self, k: int) -> _Anchor:
        """Leave each row out of fit k."""
        path, repeats = self.path, self.data.repeats
        numbers = path.lams[k], path.sigmas[k], path.taus[k]
        found = leverage(self.faces, path.thetas[k], self.rows[k], *numbers, self.private)
        left = self._left(found)
        gains = found.reach / (self.units[k] * left)
        steps, power = self._slopes(k) * gains, 1 if self.loss.robust else 2
        self.rows[k] += steps
        sway = (left < 0.5) * np.abs(steps) ** power / (repeats @ np.abs(self.rows[k]) ** power or 1.0)
        return _Anchor(gains, sway, float(repeats @ (found.curvature > 0)), self._crowded(found))

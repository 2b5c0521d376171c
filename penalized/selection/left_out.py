"""Leave-one-out residuals from a single path (Rahnama Rad and Maleki, 2020).

Without row i, one Newton step from the full fit changes its residual by ``slope_i * gain_i``, where the slope
is that of its loss and ``gain = reach / (1 - curvature * reach)``. For ridge regression that is exact.

Gains cost more than the path if they are found at every lam, but they change slowly and with the degrees of
freedom. So they are found at a few anchors, between which they can change the score only a little.

A row that all but decides a coefficient may step far past the knots that would stop a refit. The few whose
steps sway the score are refitted.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..data import Data
from ..freedom import degrees_of_freedom, residuals_of
from ..freedom.faces import Faces
from ..freedom.leverage import leverage, loss_derivatives
from ..model import Model
from ..path import Tracer
from ..results import Path
from .folds import held_out_residuals
from .losses import Loss

ALONE = 1e-8  # a row whose leverage is this close to 1 is fitted by a direction that no other row sees
MOST_ALONE = 0.02  # the share of such rows that a score can overlook
# With df above these shares of all rows, or of those where the loss curves, a refit crosses too many knots.
MOST_DF, MOST_CURVED = 0.5, 0.75
LEAST_SWAY, MOST_REFITS = 0.01, 5  # the share of the score that earns a row a refit, and how many get one
BY_DF, BY_PLACE = 0.1, 0.06  # how far the gains of neighbouring anchors may set the score apart


class _Anchor(NamedTuple):
    gains: np.ndarray
    sway: np.ndarray  # about what share of the score each row's step makes, if its leverage is over 1/2
    curved: float  # how many observations the loss curves at
    crowded: bool


class LeftOut:
    """A path in decreasing lam. Slopes and gains are those of one copy of a row, in units of sigma."""

    def __init__(self, path: Path) -> None:
        model = path.model
        data, loss, penalty = model.data, model.loss_table, model.penalty_table
        self.path, self.model, self.data, self.copies = path, model, data, np.maximum(data.repeats, 1.0)
        self.faces, self.loss = Faces(model), Loss(model.loss, data.weight, data.spread)
        # Each fit's residuals, until its anchor or its bridge turns them into left-out ones.
        self.rows = residuals_of(data.design, data.y, path.thetas)
        self.units = path.sigmas if loss and loss.fitted else np.ones(len(path))
        self.df, self.exact, self.private = None, False, np.empty(0, int)
        if loss and penalty and model.constraints is None:  # then all the df cost less than the path
            self.df = degrees_of_freedom(
                model, path.thetas, path.lams, path.sigmas, path.taus, residuals=self.rows
            )
            self.exact = not (loss.knots.size or penalty.knots.size or np.isfinite(model.box).any())
            # A refit sets a row's private columns to 0. A Newton step would overshoot a kink there.
            self.private = self.private if self.exact else _private_columns(data)

    def residuals(self, trace: Callable[[Model], Tracer]) -> np.ndarray:
        """The residual of each row under the fit to the others, at each lam before the first crowded one."""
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
        if self.private.size:
            self.rows += self.path.thetas[:, self.private] @ self.data.design[:, self.private].T
        end = min((k for k, anchor in anchors.items() if anchor.crowded), default=last + 1)
        if end and not self.exact:
            sway = np.max([anchor.sway for k, anchor in anchors.items() if k < end], axis=0)
            swaying = np.flatnonzero(sway > max(LEAST_SWAY, 10 / self.data.observations))
            for i in swaying[np.argsort(-sway[swaying])[:MOST_REFITS]]:
                self.rows[:end, i] = self._refitted(i, self.path.lams[:end], trace)
        return self.rows[:end]

    def _refitted(self, i: int, lams: np.ndarray, trace: Callable[[Model], Tracer]) -> np.ndarray:
        """The residuals of row i, truly left out."""
        counts = self.data.repeats
        counts[i] -= 1
        part = self.model.take(np.flatnonzero(counts), counts[counts > 0])
        return held_out_residuals(self.data, np.array([i]), part.data, trace(part).path(lams).thetas)[:, 0]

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

    def _slopes(self, k: int) -> np.ndarray:
        if self.loss.table is None:
            return loss_derivatives(self.model, self.rows[k])[0] / self.copies
        from .kernels import slopes

        found = np.empty(self.data.n)
        slopes(self.loss.shape, self.rows[k], self.units[k], self.copies, found)
        return found

    def _anchor(self, k: int) -> _Anchor:
        """Leave each row out of fit k."""
        path, repeats, n = self.path, self.data.repeats, self.data.observations
        numbers = path.lams[k], path.sigmas[k], path.taus[k]
        reach, curvature = leverage(self.faces, path.thetas[k], self.rows[k], *numbers, self.private)
        left = 1 - curvature / self.copies * reach
        alone = left < ALONE  # the step would be endless, so these keep their residuals
        gains = reach / (self.units[k] * np.where(alone, np.inf, left))
        steps, power = self._slopes(k) * gains, 1 if self.loss.robust else 2
        self.rows[k] += steps
        sway = (left < 0.5) * np.abs(steps) ** power / (repeats @ np.abs(self.rows[k]) ** power or 1.0)
        curved = float(repeats @ (curvature > 0))
        room = np.inf if self.exact else min(MOST_DF * n, MOST_CURVED * curved)
        crowded = bool(curvature @ reach > room or repeats @ alone > MOST_ALONE * n)
        return _Anchor(gains, sway, curved, crowded)


def _private_columns(data: Data) -> np.ndarray:
    """The positions of the columns that only one observation has, such as a level that occurs once."""
    sample = data.design[np.flatnonzero(data.weight)[:64]]  # which rules out most columns of a dense X
    rare = np.flatnonzero((sample != 0).sum(axis=0) <= 1)
    return rare[data.repeats @ (data.design[:, rare] != 0) == 1]

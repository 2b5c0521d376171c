"""What both ways to leave-one-out residuals share: the path, where it is too crowded, and true refits."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..data import Data
from ..freedom import residuals_of
from ..freedom.leverage import Leverage, loss_derivatives
from ..model import Model
from ..path import Tracer
from ..results import Path
from .folds import held_out_residuals
from .losses import Loss

Trace = Callable[[Model], Tracer]

ALONE = 1e-8  # a row whose leverage is this close to 1 is fitted by a direction that no other row sees
MOST_ALONE = 0.02  # the share of such rows that a score can overlook
# With df above these shares of all rows, or of those where the loss curves, a refit crosses too many knots.
MOST_DF, MOST_CURVED = 0.5, 0.75
MOST_REFITS = 5


class LeftOut:
    """A path in decreasing lam. Slopes are those of one copy of a row, in units of sigma."""

    def __init__(self, path: Path, most_df: float = MOST_DF) -> None:
        model, data, loss = path.model, path.model.data, path.model.loss_table
        self.path, self.model, self.data, self.copies = path, model, data, np.maximum(data.repeats, 1.0)
        self.loss = Loss(model.loss, data.weight, data.spread)
        # Each fit's residuals, until the steps turn them into left-out ones.
        self.rows = residuals_of(data.design, data.y, path.thetas)
        self.units = path.sigmas if loss and loss.fitted else np.ones(len(path))
        self.exact, self.most_df = is_ridge(model), most_df
        # A refit sets a row's private columns to 0. A Newton step would overshoot a kink there.
        self.private = _private_columns(data) if is_tabled(model) and not self.exact else np.empty(0, int)

    def residuals(self, trace: Trace) -> np.ndarray:
        """The residual of each row under the fit to the others, at each lam before the first crowded one."""
        raise NotImplementedError

    def _finished(self, end: int, doubtful: np.ndarray, trace: Trace) -> np.ndarray:
        """The residuals of the first ``end`` fits, with the ``doubtful`` rows truly left out."""
        if self.private.size:
            self.rows += self.path.thetas[:, self.private] @ self.data.design[:, self.private].T
        for i in doubtful:
            counts = self.data.repeats
            counts[i] -= 1
            part = self.model.take(np.flatnonzero(counts), counts[counts > 0])
            thetas = trace(part).path(self.path.lams[:end]).thetas
            self.rows[:end, i] = held_out_residuals(self.data, np.array([i]), part.data, thetas)[:, 0]
        return self.rows[:end]

    def _slopes(self, k: int) -> np.ndarray:
        if self.loss.table is None:
            return loss_derivatives(self.model, self.rows[k])[0] / self.copies
        from .kernels import slopes

        found = np.empty(self.data.n)
        slopes(self.loss.shape, self.rows[k], self.units[k], self.copies, found)
        return found

    def _left(self, found: Leverage) -> np.ndarray:
        """1 less each leverage. It is infinite for a row that is alone, which so keeps its residual."""
        left = 1 - found.curvature / self.copies * found.reach
        return np.where(left < ALONE, np.inf, left)

    def _crowded(self, found: Leverage) -> bool:
        repeats, n = self.data.repeats, self.data.observations
        room = np.inf if self.exact else min(self.most_df * n, MOST_CURVED * repeats @ (found.curvature > 0))
        return bool(
            found.curvature @ found.reach > room or repeats @ np.isinf(self._left(found)) > MOST_ALONE * n
        )


def is_tabled(model: Model) -> bool:
    return bool(model.loss_table and model.penalty_table and model.constraints is None)


def is_ridge(model: Model) -> bool:
    """Whether the model has no knot and no bound that a step could cross."""
    tables = model.loss_table, model.penalty_table
    return is_tabled(model) and not (any(t.knots.size for t in tables if t) or np.isfinite(model.box).any())


def _private_columns(data: Data) -> np.ndarray:
    """The positions of the columns that only one observation has, such as a level that occurs once."""
    sample = data.design[np.flatnonzero(data.weight)[:64]]  # which rules out most columns of a dense X
    rare = np.flatnonzero((sample != 0).sum(axis=0) <= 1)
    return rare[data.repeats @ (data.design[:, rare] != 0) == 1]

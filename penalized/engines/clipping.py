"""Gross outliers in y, pulled in before an engine sees them.

While a row stays in a linear tail of the loss, moving its y changes the objective by a constant and the fit
not at all. Left where it is, a y of 1e12 would swamp the other rows in rounding.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..model import Model
from ..terms.table import tail_slopes
from . import Engine, Points, Relay

REACH = 1e3  # in spreads of y


def clipping(model: Model, build: Callable[[Model], Engine], reach: float = REACH) -> Engine:
    """The engine that ``build`` makes, behind a clip if any y needs one."""
    y, table, limit = model.data.y, model.loss_table, reach * model.data.spread
    far = np.abs(y) > limit
    if table and table.knots.size and far.any():
        left, right = tail_slopes(table)
        slopes = np.where(y > 0, right, left)
        rows = np.flatnonzero(far & np.isfinite(slopes) & (table.weights > 0))
        if rows.size:
            bends = np.where(y[rows] > 0, table.knots[-1], table.knots[0])
            return _Clipped(model, build, reach, rows, bends, table.weights[rows] * slopes[rows])
    return build(model)


class _Clipped(Relay):
    """Solves with y clipped, until a clipped row leaves its tail. A wider clip takes over from there."""

    def __init__(
        self,
        model: Model,
        build: Callable[[Model], Engine],
        reach: float,
        rows: np.ndarray,
        bends: np.ndarray,
        slopes: np.ndarray,
    ) -> None:
        self.model, self.build, self.reach, self.rows, self.bends = model, build, reach, rows, bends
        data, y = model.data, model.data.y.copy()
        self.y = y[rows] = np.copysign(reach * data.spread, y[rows])
        self.constant = float(slopes @ (data.y[rows] - self.y))
        self.engine = build(replace(model, data=replace(data, y=y)))

    @cached_property
    def successor(self) -> Engine:
        return clipping(self.model, self.build, self.reach * REACH)

    def _exact(self, points: Points) -> np.ndarray:
        residuals = self.y - (self.model.data.design[self.rows] @ points.thetas.T).T
        scales = points.sigmas[:, None] if self.model.loss.fitted else 1.0
        return ((residuals - scales * self.bends) / self.y > 0.01).all(axis=1)

    def lam_max(self) -> float | None:
        top = self.engine.lam_max()
        if top is None or self._exact(Points.join(self.engine.sweep(np.array([top or 1.0])))).all():
            return top
        return self.successor.lam_max()

    def start_from(self, lam: float, theta: np.ndarray) -> None:
        self.engine.start_from(lam, theta)

    def restored(self, points: Points) -> tuple[Points, np.ndarray]:
        return points._replace(objectives=points.objectives + self.constant), self._exact(points)

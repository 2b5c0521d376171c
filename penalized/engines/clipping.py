"""Gross outliers in y, pulled in before an engine sees them.

While a row stays in a linear tail of the loss, moving its y changes the objective by a constant and the fit
not at all. Left where it is, a y of 1e12 would swamp the other rows in rounding.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ..model import Model
from . import Engine, Points
from .support import tail_slopes

REACH = 1e3  # in spreads of y


class ClippingEngine:
    """Wraps an engine, and moves the clip outwards whenever a clipped row leaves its tail."""

    def __init__(self, model: Model, build: Callable[[Model], Engine]) -> None:
        self.model, self.build = model, build
        self._clip(REACH * model.data.spread)

    def _clip(self, limit: float) -> None:
        model, data, table = self.model, self.model.data, self.model.loss_table
        self.limit = limit
        self.rows = np.flatnonzero(np.abs(data.y) > limit)
        if not (self.rows.size and table and table.knots.size):
            self.rows = self.rows[:0]
            self.engine = self.build(model)
            return
        left, right = tail_slopes(table)
        slopes = np.where(data.y > 0, right, left)
        self.rows = self.rows[np.isfinite(slopes[self.rows])]
        self.y = np.clip(data.y[self.rows], -limit, limit)
        self.bends = np.where(self.y > 0, table.knots[-1], table.knots[0])
        weights = table.weights[self.rows]
        self.weighed = weights > 0
        self.constant = float(weights * slopes[self.rows] @ (data.y[self.rows] - self.y))
        y = data.y.copy()
        y[self.rows] = self.y
        self.engine = self.build(Model(replace(data, y=y), model.loss, model.penalty, *self._limits()))

    def _limits(self) -> tuple:
        return self.model.lower, self.model.upper, self.model.constraints

    def _exact(self, points: Points) -> bool:
        residuals = self.y - (self.model.data.design[self.rows] @ points.thetas.T).T
        scales = points.sigmas[:, None] if self.model.loss.fitted else 1.0
        margins = (residuals - scales * self.bends) * np.sign(self.y)
        return bool((margins[:, self.weighed] > 0.01 * self.limit).all())

    def lam_max(self) -> float | None:
        while True:
            top = self.engine.lam_max()
            # Just under lam_max too: with a kinked loss the fit may jump there.
            if not (self.rows.size and top) or self._exact(Points.join(self.engine.sweep(top * _AROUND))):
                return top
            self._clip(self.limit * REACH)

    def sweep(self, lams: np.ndarray) -> Iterator[Points]:
        while len(lams):
            for points in self.engine.sweep(lams):
                if self.rows.size:
                    if not self._exact(points):
                        self._clip(self.limit * REACH)
                        break
                    points = points._replace(objectives=points.objectives + self.constant)
                lams = lams[len(points.lams) :]
                yield points


_AROUND = np.array([1.0, 0.999])

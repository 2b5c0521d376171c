"""How the method of multipliers weighs residuals and coefficients against their duals, near a point."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...compiled.blas import norm
from ...compiled.block import products
from ...terms.segments.side import A, C
from ..settings import OUTLIER
from .settings import NO_FORCE
from .setup import Point, Setup, typical_force


class Balance(NamedTuple):
    """The units that make steps and errors free of the data's own.

    The objective is about ``|r|'|u| + |theta|'|g|``. That is near ``size * force`` unless something cancels:
    large coefficients of nearly dependent columns, or y and a close fit. Then r is far smaller than theta,
    or g than u, and each side needs a ratio of its own.
    """

    size: float  # of y, the residuals and the terms of the fit
    force: float  # of u
    ratio: float  # about size / force
    skew: float  # about the objective over size * force, and at most 1

    @property
    def ratios(self) -> tuple[float, float]:
        """The ratio of r to u, and that of theta to g."""
        return self.ratio * self.skew, self.ratio / self.skew


class Scales:
    """Measures points of one problem."""

    def __init__(self, setup: Setup) -> None:
        self.setup, self.typical_force, columns = setup, typical_force(setup), setup.columns
        self.of_u, self.of_g = 1 / setup.rows.metric, 1 / columns.metric  # the metrics of the duals
        # A penalty with a flat stretch may not pull at all, and what then shows in g is rounding.
        # Unpenalised columns do not count: in a table with a row for each column they are flat throughout.
        flat, charged = ~columns.segments[..., [A, C]].any(axis=2), columns.weights > 0
        self.penalised = charged.any() and not (flat & charged[:, None]).any()

    def force(self, u: np.ndarray) -> float:
        return norm(u, self.of_u)

    def least_force(self, lam: float, g: np.ndarray) -> float:
        """The size under which u counts as 0, as it is for an exact fit that no penalty pulls on."""
        return min(NO_FORCE * self.typical_force, 1e-3 * self._pull(lam, g) or np.inf)

    def deflated(self, lam: float, point: Point) -> Point:
        """Once y is fitted u falls with lam, as g does. Shrink a u that lags far behind g."""
        setup, pull = self.setup, self._pull(lam, point.g)
        if pull and norm(point.residual, setup.rows.metric) < 1e-6 * setup.size:
            pushed = self._pull(lam, products(point.u[None], setup.matrix)[0])
            if pull < 1e-3 * pushed:
                return point._replace(u=point.u * (pull / pushed))
        return point

    def balance(self, lam: float, point: Point, least_skew: float) -> Balance:
        setup, reach = self.setup, OUTLIER * self.setup.spread
        residual = np.minimum(np.abs(point.residual), reach)
        size = norm(residual, setup.rows.metric) + norm(point.theta, setup.columns.metric)
        force, least = self.force(point.u), self.least_force(lam, point.g)
        objective = np.abs(residual * point.u).sum()
        if lam:  # even if the penalty has a flat stretch: at sigma = 0 this is all of the objective
            objective += np.abs(point.theta * point.g).sum()
        ratio = 0.3 * (size or setup.size) / (force if force > least else self.typical_force)
        # Up to a factor of 10 is the ordinary slack of a product of norms, and no sign of cancellation.
        skew = 10 * objective / (size * force) if objective > 0 and force > least else 1.0
        return Balance(setup.size + size, force + least, ratio, min(max(skew, least_skew), 1.0))

    def column_metric(self, balance: Balance, g: np.ndarray) -> np.ndarray:
        """The columns' metric, raised where ``step * g``, at the whole force, would outweigh the objective.

        Long columns that cancel bear little of the force. The step that suits them would round away the
        coefficients of short ones, which bear much of it.
        """
        metric, furthest = self.setup.columns.metric, balance.skew * balance.size
        return np.maximum(metric, balance.ratios[1] / furthest * np.abs(g) * np.sqrt(metric))

    def _pull(self, lam: float, g: np.ndarray) -> float:
        return norm(g, self.of_g) if lam and self.penalised else 0.0

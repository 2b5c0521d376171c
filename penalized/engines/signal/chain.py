"""A model in the solver's form: a convex function of each row of ``x = [y - coef, -diff(coef, order)]``."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from math import comb
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...model import Model
from ...terms import Table, Terms
from ...terms.fused import Fused
from ...terms.pieces import close
from ...terms.table import kinks, l1_weights, tail_slopes
from ..settings import OUTLIER
from .settings import MOST_ORDER
from .springs import Springs


class Point(NamedTuple):
    x: np.ndarray  # a difference is exactly 0 unless it is a knot
    forces: np.ndarray  # they balance: ``forces[:n] + D.T @ forces[n:] = 0``
    sigma: float  # 1 unless it is fitted


@dataclass(frozen=True, eq=False)
class Chain:
    """Row i costs ``weights[i] * max(f * x[i] - sigma * give * f**2 / 2)`` over ``low <= f <= high``.

    That is squared, Huber's, absolute or quantile loss. A difference has no give, and the bounds -lam and
    lam. A fitted sigma costs ``budget * sigma``.
    """

    y: np.ndarray
    table: Table  # the loss
    costs: np.ndarray  # (n - order,) the weights of the differences
    give: float
    low: float
    high: float

    @property
    def weights(self) -> np.ndarray:
        return self.table.weights

    @cached_property
    def budget(self) -> float:
        """0 if sigma is fixed."""
        return float(self.table.fitted * self.table.scale_cost * self.weights.sum())

    @property
    def n(self) -> int:
        return len(self.y)

    @property
    def order(self) -> int:
        return len(self.y) - len(self.costs)

    @cached_property
    def springs(self) -> Springs:
        return Springs.of(self.n, self.order)

    @cached_property
    def gives(self) -> np.ndarray:
        """(n,) the residual for each unit of force, at sigma = 1."""
        return self.give / np.where(self.weights > 0, self.weights, np.inf)

    @cached_property
    def reach(self) -> float:
        """How far into a linear tail a residual still counts in the gap."""
        y = self.y[self.weights > 0]
        sizes = np.abs(y - np.median(y))
        return OUTLIER * float(np.median(sizes[sizes > 0])) if sizes.any() else np.inf

    def bounds(self, lam: float) -> np.ndarray:
        """The least and the greatest force of each row, (2, 2 * n - order)."""
        weights = np.append(self.weights, self.costs)
        bounds = np.repeat([[self.low, -lam], [self.high, lam]], [self.n, len(self.costs)], axis=1)
        return np.where(weights > 0, bounds * weights, 0.0)

    def slopes(self, r: np.ndarray, sigma: float) -> np.ndarray:
        """The loss's f at these residuals, before weights."""
        if sigma * self.give == 0:
            return np.where(r * self.weights == 0, 0.0, np.where(r > 0, self.high, self.low))
        return np.clip(r / (sigma * self.give), self.low, self.high)

    def loss(self, r: np.ndarray, sigma: float) -> float:
        f = self.slopes(r, sigma)
        return float(self.weights @ (f * (r - sigma * self.give / 2 * f))) + self.budget * sigma

    def objective(self, x: np.ndarray, sigma: float, lam: float) -> float:
        """With outliers pulled in. An infinite lam must have no knots."""
        penalty = self.costs @ np.abs(x[self.n :])
        return self.loss(self.pulled_in(x[: self.n], sigma), sigma) + (lam * penalty if lam < np.inf else 0.0)

    def pulled_in(self, r: np.ndarray, sigma: float) -> np.ndarray:
        """The residuals of a y whose outliers are nearer, and which has the same fit."""
        low, high = (sigma * self.give * f if np.isfinite(f) else f for f in (self.low, self.high))
        return np.clip(r, low - self.reach, high + self.reach)


def as_chain(model: Model) -> Chain | None:
    """The model, which must lower to terms, if it is a signal that this solver takes."""
    data, table = model.data, model.loss_table
    if not (data.signal and table and model.constraints is None) or np.isfinite(model.box).any():
        return None
    shape, costs = _loss_shape(table), _costs(model.terms[1], data.n)
    if shape is None or costs is None:
        return None
    live, y = table.weights > 0, data.y
    if not live.all():
        if not costs.all() or live.sum() <= data.n - len(costs):  # the fit would be open at some rows
            return None
        y = np.interp(np.arange(data.n), live.nonzero()[0], y[live])
    return Chain(y, table, costs, *shape)


def _loss_shape(table: Table) -> tuple[float, float, float] | None:
    """The give and the bounds, if the loss is a parabola or a kink at 0, with tangents for its tails."""
    (low, *others), (high, *_) = tail_slopes(table)
    pieces, at_zero = table.rows[:, 0], np.searchsorted(table.knots, 0.0)
    constant, slope, curvature = pieces[:, at_zero]
    if others or constant or not low < 0 < high:
        return None
    if table.knots.tolist() == [0.0] and not (pieces[2].any() or table.fitted):
        return 0.0, low, high
    tails = np.isfinite([low, high]).sum()
    if slope or not curvature or kinks(table).any() or tails != len(table.knots) or tails == 1:
        return None
    return 1 / curvature, low, high


def _costs(penalty: Terms, n: int) -> np.ndarray | None:
    """The weight of each difference, if the penalty is the sum of their sizes."""
    if len(penalty.terms) != 1 or penalty.auxiliaries or penalty.constant:
        return None
    function, matrix, offset = penalty.terms[0]
    if isinstance(function, Fused) and not function.l1 and offset is None:
        if matrix is None:
            return function.weights
        weights, matrix = function.weights, matrix[1:] - matrix[:-1]
    elif (found := l1_weights(function)) is not None and matrix is not None and offset is None:
        weights = found
    else:
        return None
    rows = sparse.csr_array(matrix)[weights > 0].sorted_indices()
    counts = np.diff(rows.indptr)
    if not rows.nnz or np.ptp(counts) or not 1 <= (order := int(counts[0]) - 1) <= MOST_ORDER:
        return None
    columns, values = rows.indices.reshape(-1, order + 1), rows.data.reshape(-1, order + 1)
    stencil = [(-1.0) ** j * comb(order, j) for j in range(order + 1)]
    if (columns[:, -1] - columns[:, 0] != order).any() or not close(values, values[:, :1] * stencil).all():
        return None
    return np.bincount(columns[:, 0], weights[weights > 0] * np.abs(values[:, 0]), n - order)

"""A model as the numbers that the native methods share."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...compiled.blas import norm
from ...compiled.block import Block, as_block, row_norms, take_columns
from ...compiled.compile import kernel
from ...model import Model
from ...terms.segments.chain import read_table
from ...terms.segments.side import T_END, A, B, C, Side
from ..settings import FURTHEST_AHEAD, GROWTH, NOISE
from ..triangle import triangular_factor
from .repeats import merge_repeats

_NONE = np.empty(0)


@dataclass(frozen=True, eq=False)
class Setup:
    """Minimise ``rows(y - matrix @ theta) + lam * columns(theta)``. The intercept is one more column."""

    matrix: Any
    y: np.ndarray
    rows: Side
    columns: Side
    spread: float  # of y

    @cached_property
    def block(self) -> Block:
        return as_block(self.matrix)

    @cached_property
    def size(self) -> float:
        """The weighted norm of y, or 1 if that is 0."""
        return norm(self.y, self.rows.metric) or 1.0

    @cached_property
    def leverage(self) -> np.ndarray:
        """How much of an error in the fit can fall on each row."""
        squares = np.empty(len(self.y))
        row_norms(self.block, 1 / self.columns.metric, squares)
        return np.sqrt(squares / self.matrix.shape[1] + 1 / self.rows.weights.sum())

    @property
    def narrow(self) -> bool:
        """Whether the columns are so few that choosing among them would cost more than it saves."""
        n, width = self.matrix.shape
        return width <= max(min(n, 300), 40)

    @property
    def sparse(self) -> bool:
        return not isinstance(self.matrix, np.ndarray)

    def take(self, which: np.ndarray, narrower: Setup | None = None) -> Setup:
        """The problem with all other columns held at 0."""
        matrix = take_columns(self.matrix, which, narrower and narrower.matrix)
        return Setup(matrix, self.y, self.rows, self.columns.take(which), self.spread)


class Solutions(NamedTuple):
    """Fits at several lams, a row each. Scales are 1 unless fitted. Residuals and u may have no columns."""

    lams: np.ndarray
    thetas: np.ndarray
    residuals: np.ndarray
    sigmas: np.ndarray
    taus: np.ndarray
    u: np.ndarray  # the dual: a subgradient of the loss


class Point(NamedTuple):
    """One solution, to start from."""

    lam: float
    theta: np.ndarray
    residual: np.ndarray
    sigma: float
    tau: float
    u: np.ndarray
    g: np.ndarray  # X'u

    def take(self, which: np.ndarray | slice) -> Point:
        return self._replace(theta=self.theta[which], g=self.g[which])

    def extrapolated(self, before: Point | None, lam: float) -> Point:
        """The line through two solutions, at ``lam``; this one, if that is too far ahead."""
        if before is None or before.lam == self.lam:
            return self
        ahead = (lam - self.lam) / (self.lam - before.lam)
        if not 0 < ahead < FURTHEST_AHEAD:
            return self
        return Point(*(b + ahead * (b - a) for a, b in zip(before, self, strict=True)))  # type: ignore[operator]


def prepare(model: Model) -> Setup:
    data, loss, penalty = model.data, model.loss_table, model.penalty_table
    assert loss and penalty
    segments, budget, offset = read_table(loss)
    matrix, y, weights, norms = data.design, data.y, loss.weights, data.norms
    if not weights.all():
        keep = np.flatnonzero(weights)
        matrix, y, weights = matrix[keep], y[keep], weights[keep]
        segments = segments if len(segments) == 1 else segments[keep]
    if not np.array_equal(loss.weights, data.weight):
        norms = np.empty(len(norms))
        row_norms(as_block(matrix.T), np.array(weights), norms)
    weights = np.array(weights)
    rows = Side(segments, weights, weights, budget, offset, _NONE, _NONE, _NONE, _NONE)

    segments, budget, offset = read_table(penalty)
    weights = np.zeros(len(norms))
    weights[: data.p] = penalty.weights
    if data.fit_intercept and len(segments) > 1:
        segments = np.concatenate([segments, segments[:1]])
    columns = penalty_side(segments, weights, norms, budget, offset, *model.box)
    sizes = data.spread * np.sqrt(rows.weights.sum() / columns.metric)
    if (rows.budget and not 1e-40 < data.spread < 1e40) or (
        budget and not 1e-40 < sizes.min() <= sizes.max() < 1e40
    ):
        raise ValueError(
            "A fitted scale needs y, and y over each column of X, to be between 1e-40 and 1e40 in size. "
            "Change their units."
        )
    return _compress(Setup(matrix, np.array(y), rows, columns, data.spread), loss.is_squares)


def at_zero(segments: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The slopes just left and right of 0, and whether 0 is a minimum."""
    ends = segments[0, :-1, T_END]
    left, right = segments[:, (ends < 0).sum()], segments[:, (ends <= 0).sum()]
    return left[:, C], right[:, C], (left[:, C] <= 0) & (right[:, C] >= 0)


def penalty_side(
    segments: np.ndarray,
    weights: np.ndarray,
    norms: np.ndarray,
    budget: float,
    offset: float,
    lower: np.ndarray,
    upper: np.ndarray,
) -> Side:
    left, right, centred = at_zero(segments)
    centred = centred | (weights == 0)
    lower, upper = lower.copy(), upper.copy()
    if not norms.all():  # a column of zeros can only add to the penalty
        idle = (norms == 0) & centred
        lower[idle] = upper[idle] = np.clip(0.0, lower[idle], upper[idle])
    low = np.where(centred, np.where(lower == 0, -np.inf, weights * left), np.inf)
    low[(lower > 0) | (upper < 0)] = np.inf
    high = np.where(upper == 0, np.inf, weights * right)
    # A bound may hold a column of zeros off 0. A large metric would make that pass for a term of the fit.
    metric = np.where(norms > 0, norms, norms[norms > 0].min() if norms.any() else 1.0)
    return Side(segments, weights, metric, budget, offset, lower, upper, low, high)


def _compress(setup: Setup, squared: bool) -> Setup:
    """The same problem on fewer rows, where that pays: a triangular factor's, or the distinct ones."""
    rows, spread = setup.rows, setup.spread
    if squared and (factor := triangular_factor(setup.matrix, setup.y, rows.weights)):
        matrix, y = factor
        weights, spread = np.ones(len(y)), spread * np.sqrt(rows.weights.sum() / len(y))
    elif len(rows.segments) == 1 and (
        merged := merge_repeats(setup.matrix, setup.y, rows.weights, setup.columns.metric)
    ):
        matrix, y, weights = merged
    else:
        return setup
    return Setup(matrix, y, rows._replace(weights=weights, metric=weights), setup.columns, spread)


def has_knots(side: Side) -> bool:
    return side.segments.shape[1] > 1


def has_linear_tails(side: Side) -> bool:
    return not side.segments[:, [0, -1], A].any()


def kink_places(side: Side) -> np.ndarray:
    return side.segments[0, side.segments[0, :, B] == 0, T_END]


def is_smooth(side: Side) -> bool:
    return bool(side.segments[0, :, B].all())


@kernel
def residual_noise(theta: np.ndarray, metric: np.ndarray, size: float) -> float:
    """The rounding in ``y - X theta``, as a norm, from the columns' squared norms and the norm of y."""
    terms = 0.0
    for j in range(len(theta)):
        terms += abs(theta[j]) * np.sqrt(metric[j])
    return NOISE * (min(terms, GROWTH * size) + size)


def typical_force(setup: Setup) -> float:
    """The size of u when the residuals are as large as y."""
    segments = setup.rows.segments
    t = max(1.0 if setup.rows.budget else setup.spread, np.abs(segments[0, :-1, T_END]).max(initial=0.0))
    slopes = np.abs(segments[:, [0, -1], C]) + t * segments[:, [0, -1], A]
    return float(slopes.max() * np.sqrt(setup.rows.weights.sum())) or 1.0

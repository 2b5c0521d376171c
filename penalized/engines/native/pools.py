"""How many rows of tall data, or many columns of wide data, are replaced by a few.

``depths`` has a row for each pool, which says how far inside it each entry is. ``members`` has that shape,
and ``loose`` lists the entries that are in no pool.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.linalg.lapack import dpstrf

from ...compiled.block import as_block, products, stack_rows
from ...compiled.gram import Gram
from ...terms.segments.side import T_END, V_END, A, B, C, E, Side
from .settings import ENOUGH, MOSTLY_TIED, POOLED_COLUMNS, POOLED_ENTRIES, POOLED_ROWS
from .setup import Point, Setup, has_linear_tails


class RowPools:
    """Rows that share a linear tail, or that are all fitted exactly, weigh on the fit as their mean does."""

    @staticmethod
    def pay(setup: Setup) -> bool:
        (n, width), segments = setup.matrix.shape, setup.rows.segments
        large = n > POOLED_ROWS * width and n * (width + 10) > POOLED_ENTRIES
        return large and len(segments) == 1 and has_linear_tails(setup.rows)

    def __init__(self, setup: Setup) -> None:
        self.setup, self.tied = setup, False
        self.bends = setup.rows.segments[0, [0, max(setup.rows.segments.shape[1] - 2, 0)], T_END]

    def notice_ties(self, point: Point) -> bool:
        """Pool the rows that are fitted exactly if most are, and else those in the tails. Returns which."""
        self.tied = bool((self._exactness(point) >= 0).mean() > MOSTLY_TIED)
        return self.tied

    def _exactness(self, point: Point) -> np.ndarray:
        sizes = np.abs(point.residual)
        mean = np.average(np.minimum(sizes, self.setup.spread), weights=self.setup.rows.weights)
        return ENOUGH * mean - sizes

    def places(self, point: Point) -> np.ndarray:
        return point.residual / self.setup.leverage

    def depths(self, point: Point) -> np.ndarray:
        if self.tied:
            return self._exactness(point)[None]
        left, right = point.sigma * self.bends
        return np.array([left - point.residual, point.residual - right]) / self.setup.leverage

    def pooled(self, point: Point, loose: np.ndarray, members: np.ndarray) -> tuple[Setup, Point]:
        setup, members = self.setup, members[members.any(axis=1)]
        shares = members * setup.rows.weights
        weights = np.append(setup.rows.weights[loose], shares.sum(axis=1))
        shares /= weights[len(loose) :, None]
        matrix = stack_rows(setup.matrix[loose], products(shares, setup.matrix))
        y, residual = (np.append(values[loose], shares @ values) for values in (setup.y, point.residual))
        part = replace(setup, matrix=matrix, y=y, rows=setup.rows._replace(weights=weights, metric=weights))
        return part, point._replace(residual=residual, u=np.append(point.u[loose], members @ point.u))

    def spread_out(self, point: Point, loose: np.ndarray, members: np.ndarray) -> Point:
        setup, shares = self.setup, members[members.any(axis=1)] * self.setup.rows.weights
        u = (point.u[len(loose) :] / shares.sum(axis=1)) @ shares
        residual = setup.y - products(point.theta[None], setup.matrix, transposed=True)[0]
        residual[loose], u[loose] = point.residual[: len(loose)], point.u[: len(loose)]
        return point._replace(residual=residual, u=u)


class ColumnPools:
    """Columns at 0 are left out. Those in a tail ``E + A t**2 / 2`` are a ridge, which sees just a kernel.

    With c = 1 / (w A), columns L with ``L L' = sum c x x'`` and the penalty ``t**2 / 2`` fit as they do.
    """

    @staticmethod
    def pay(setup: Setup) -> bool:
        (n, width), (tables, count, _) = setup.matrix.shape, setup.columns.segments.shape
        large = width > POOLED_COLUMNS * n and n * width > POOLED_ENTRIES
        return large and tables == 1 and count > 1 and not setup.sparse

    def __init__(self, setup: Setup) -> None:
        self.setup, columns, f = setup, setup.columns, setup.columns.segments[0]
        self.flipped, self.sizes = np.ascontiguousarray(setup.matrix.T), np.sqrt(columns.metric)
        self.kernel = Gram(as_block(self.flipped), self.flipped.shape, setup.rows.metric)
        self.tails = f[[0, -1]]
        ridged = (
            (self.tails[:, [A]] * columns.weights > 0)
            & (self.tails[:, [C]] == 0)
            & np.isinf([columns.lower, columns.upper])
        )
        self.bends = np.where(ridged, f[[0, -2], V_END, None] * columns.weights, [[-np.inf], [np.inf]])
        # The ridge, on the same chain of segments as the other columns: its kinks have no height.
        self.ridge, knots, kinks = np.zeros_like(f), f[:, T_END], f[:, B] == 0
        self.ridge[:, A], self.ridge[:, B] = 1.0, f[:, B]
        self.ridge[:, T_END] = self.ridge[:, V_END] = knots
        self.ridge[kinks, C], self.ridge[kinks, E] = -knots[kinks], knots[kinks] ** 2 / 2

    def places(self, point: Point) -> np.ndarray:
        return point.g / (point.lam * self.sizes)

    def depths(self, point: Point) -> np.ndarray:
        columns, v = self.setup.columns, point.g / point.lam
        at_zero = np.minimum(v - columns.low, columns.high - v)
        return np.array([at_zero, self.bends[0] - v, v - self.bends[1]]) / self.sizes

    def _give(self, members: np.ndarray) -> np.ndarray:
        """c for the columns in the tails, and 0 for the others."""
        curvatures = self.tails[:, A] @ members[1:] * self.setup.columns.weights
        return np.divide(1.0, curvatures, out=curvatures, where=curvatures > 0)

    def pooled(self, point: Point, loose: np.ndarray, members: np.ndarray) -> tuple[Setup, Point]:
        setup, own = self.setup, self.setup.columns.take(loose)
        multiple, kernel = self.kernel.at(self._give(members))
        factor, order, rank, _ = dpstrf(multiple * kernel)
        roots = np.triu(factor[:rank])[:, np.argsort(order)]
        ones, g = np.ones(rank), roots @ point.u
        segments = np.repeat([own.segments[0], self.ridge], [len(loose), rank], axis=0)
        budget = own.budget and own.budget + self.tails[:, E] @ members[1:] @ setup.columns.weights
        added = ones, np.square(roots) @ setup.rows.metric, -np.inf * ones, np.inf * ones, 0 * ones, 0 * ones
        weights, metric, *limits = map(np.append, own[1:3] + own[5:], added)
        columns = Side(segments, weights, metric, float(budget), own.offset, *limits)
        part = replace(setup, matrix=np.concatenate([self.flipped[loose], roots]).T, columns=columns)
        theta = np.append(point.theta[loose], point.tau / point.lam * g)
        return part, point._replace(theta=theta, g=np.append(point.g[loose], g))

    def spread_out(self, point: Point, loose: np.ndarray, members: np.ndarray) -> Point:
        g = products(point.u[None], self.flipped, transposed=True)[0]
        theta = point.tau / point.lam * self._give(members) * g + 0.0  # not -0.0
        theta[loose], g[loose] = point.theta[: len(loose)], point.g[: len(loose)]
        return point._replace(theta=theta, g=g)

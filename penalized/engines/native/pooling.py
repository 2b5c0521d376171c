"""The method of multipliers on tall data, with the rows deep in each linear tail pooled into one.

A tail is linear, so its rows weigh on the fit as their weighted mean does. If none of them has left its
tail at the solution, that is the solution for all rows (Portnoy and Koenker, 1997).
"""

from __future__ import annotations

import numpy as np

from ...compiled.block import products, stack_rows
from ...terms.segments.side import T_END, A, C
from .multipliers import Multipliers
from .setup import Point, Setup


class Pooling:
    """Solves on one working set, pooling rows whenever the last step shows how far they will move."""

    def __init__(self, setup: Setup) -> None:
        self.setup, self.whole = setup, Multipliers(setup)
        (n, width), segments = setup.matrix.shape, setup.rows.segments
        self.tails = segments[0, [0, -1]]
        self.bends = segments[0, [0, max(segments.shape[1] - 2, 0)], T_END]
        self.pays = len(segments) == 1 and not self.tails[:, A].any() and n > 8 * width and n * width > 50_000

    def solve(self, lam: float, last: Point, before: Point | None) -> Point:
        start = last.extrapolated(before, lam)
        if not self.pays or before is None or not 0 < lam < last.lam < before.lam < np.inf:
            return self.whole.solve(lam, start)
        leverage, width = self.setup.leverage, len(start.theta)
        depths = self._depths(start).max(axis=0) / leverage
        pace = np.log(last.lam / lam) / np.log(before.lam / last.lam)
        move = pace * np.sqrt(np.square((last.residual - before.residual) / leverage).mean())
        reach = max(2 * move, np.partition(depths, 3 * width)[3 * width])
        pools, loose = self._depths(start) > 0, np.zeros(len(depths), bool)
        while (loose := loose | (depths <= reach)).mean() < 0.5:
            found = self._pooled(lam, start, np.flatnonzero(loose), pools & ~loose)
            escaped = (pools & ~loose & ~(self._depths(found) >= 0)).any(axis=0)
            if not escaped.any():
                return found
            if np.count_nonzero(escaped) < width:
                start, loose = found, loose | escaped
            reach *= 1.5
            if not reach > 0:
                break
        return self.whole.solve(lam, start)

    def _depths(self, point: Point) -> np.ndarray:
        """How far each row lies in the left tail and in the right one."""
        left, right = point.sigma * self.bends
        return np.array([left - point.residual, point.residual - right])

    def _pooled(self, lam: float, start: Point, loose: np.ndarray, pools: np.ndarray) -> Point:
        setup, rows, filled = self.setup, self.setup.rows, pools.any(axis=1)
        shares, slopes = pools[filled] * rows.weights, self.tails[filled, C]
        totals, u = shares.sum(axis=1), (shares * slopes[:, None]).sum(axis=0)
        shares /= totals[:, None]

        def pool(values: np.ndarray) -> np.ndarray:
            return np.concatenate([values[loose], (shares * values).sum(axis=1)])

        matrix = stack_rows(setup.matrix[loose], products(shares, setup.matrix))
        weights = np.concatenate([rows.weights[loose], totals])
        part = Setup(
            matrix, pool(setup.y), rows._replace(weights=weights, metric=weights), setup.columns, setup.spread
        )
        method = Multipliers(part)
        method.misses = self.whole.misses
        duals = np.concatenate([start.u[loose], totals * slopes])
        found = method.solve(lam, start._replace(residual=pool(start.residual), u=duals))
        self.whole.misses = method.misses
        residual = setup.y - products(found.theta[None], setup.matrix, transposed=True)[0]
        residual[loose], u[loose] = found.residual[: len(loose)], found.u[: len(loose)]
        return found._replace(residual=residual, u=u)

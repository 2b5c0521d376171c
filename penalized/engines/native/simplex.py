"""The fast method where loss and penalty are both linear on each side of 0: it carries a vertex along."""

from __future__ import annotations

import numpy as np

from ...compiled.block import products
from ...terms.segments.side import T_END, TINY, C, Side
from .pivots import OPTIMAL, UNBOUNDED, Vertex, pivot
from .settings import MOST_EDGES, ROW_SLACK, STATIONARY, TALLEST, TIE, WORK_PER_CALL
from .setup import Point, Setup, Solutions, has_linear_tails, residual_noise, typical_force


def _is_wedge(side: Side, collapsed: bool = False) -> bool:
    """Whether each f is linear on either side of 0, as any with linear tails is once its scale is 0."""
    return has_linear_tails(side) and (collapsed or not (side.budget or side.segments[0, :-1, T_END].any()))


def suits_penalty(columns: Side) -> bool:
    """Whether each column is linear on either side of 0, which is also its only bound."""
    return bool(
        (_is_wedge(columns) or not columns.weights.any())
        and (columns.low <= 0).all()
        and np.isin([columns.lower, columns.upper], [-np.inf, 0.0, np.inf]).all()
    )


class Simplex:
    """Solves on one working set. ``narrower`` solved on its first columns, and hands on its vertex."""

    @staticmethod
    def suits(setup: Setup, start: Point) -> bool:
        n, width = setup.matrix.shape
        # At a scale of 0 the size of u is limited, and a vertex would give tied rows all they can take.
        exact = np.abs(start.residual) <= TIE * setup.spread
        collapsed = start.sigma <= TINY and exact.sum() <= np.count_nonzero(start.theta) + 1
        return bool(
            _is_wedge(setup.rows, collapsed)
            and suits_penalty(setup.columns)
            and min(n, width) * width <= MOST_EDGES
            and n <= TALLEST * width
        )

    def __init__(self, setup: Setup, start: Point, narrower: Simplex | None, cautious: bool) -> None:
        self.setup, (n, width), rows, columns = setup, setup.matrix.shape, setup.rows, setup.columns
        self.stuck = False
        self.watched: int = narrower.watched if narrower else n  # rows, of those that are not held
        # Ties would stall the steps. They are broken here, and restored in each solution.
        self.y = setup.y + TIE * setup.spread * np.random.default_rng(0).uniform(-1, 1, n)
        low, high = (np.append(rows.weights * rows.segments[:, k, C], np.zeros(width)) for k in (0, -1))
        slack = np.append(
            ROW_SLACK * (high - low)[:n], STATIONARY * typical_force(setup) * columns.metric**0.5
        )
        z, v = np.append(self.y, np.zeros(width)), np.zeros(n + width)
        v[:n] = np.where(self.y > 0, high[:n], low[:n])
        slots, held = np.arange(n, n + width), np.arange(n + width) >= n
        free, edges = np.zeros(width + 1, np.int64), np.empty((min(n + 1, width), width))
        if narrower:
            old = narrower.vertex
            for whole, part in (slots, old.slots), (free, old.free), (held, old.held), (z, old.z), (v, old.v):
                whole[: len(part)] = part
            known, tied = old.edges[: free[0]], old.slots < n
            edges[: free[0], : len(tied)] = known
            edges[: free[0], len(tied) :] = known[:, tied] @ setup.matrix[:, len(tied) :][old.slots[tied]]
        imbalance = products(v[None, :n], setup.matrix)[0] - v[n:]
        scratch = np.empty((4, width)), np.empty(n + width), np.empty(n + width, np.int64)
        self.vertex: Vertex = Vertex(
            setup.block, columns.metric, slots, free, edges, held, z, v, low, high, slack, imbalance, *scratch
        )

    def solve(self, lams: np.ndarray, start: Point) -> Solutions:
        """Solutions at the first of ``lams``: all of them, unless it gets ``stuck``."""
        (n, width), count = self.setup.matrix.shape, 0
        sigmas = np.full(len(lams), TINY if self.setup.rows.budget else 1.0)
        thetas, (residuals, u) = np.empty((len(lams), width)), np.empty((2, len(lams), n))
        while count < len(lams) and self._optimise(lams[count]):
            thetas[count], residuals[count], u[count] = self._solution()
            count += 1
        self.stuck = count < len(lams)
        return Solutions(*(part[:count] for part in (lams, thetas, residuals, sigmas, np.ones(len(lams)), u)))

    def _optimise(self, lam: float) -> bool:
        """Pivot with an eye on the rows nearest to their kink, and on more if others turn out to cross it."""
        vertex, columns, (n, width) = self.vertex, self.setup.columns, self.setup.matrix.shape
        slopes, above = vertex.v[n:], vertex.v[n:] > 0
        vertex.low[n:], vertex.high[n:] = lam * columns.low, lam * columns.high
        wanted = np.where(vertex.held[n:], slopes, np.where(above, vertex.high[n:], vertex.low[n:]))
        vertex.imbalance[:] -= wanted - slopes
        slopes[:], left = wanted, 1000 + 50 * min(n, width)
        in_a_row = self.setup.matrix.size / n  # stored numbers
        while left > 0:
            entries = self._watched_entries()
            work = in_a_row * (len(entries) - width) + width * (2 * vertex.free[0] + 1)
            outcome, steps = pivot(
                vertex, entries, int(min(max(8 * n * width, 2e7), WORK_PER_CALL) / work) + 2
            )
            crossed, left = self._refresh(), left - steps - 1
            surprised = outcome == UNBOUNDED or crossed > self.watched / 32
            # An unseen row can undo many steps, so all are watched that cost little beside the edges.
            fewest = max(100, vertex.free[0] * width / (4 * max(in_a_row, 1)))
            self.watched = int(min(max((2 if surprised else 0.9) * self.watched, fewest), n))
            if outcome == OPTIMAL and not crossed:
                return True
        return False

    def _watched_entries(self) -> np.ndarray:
        n, width = self.setup.matrix.shape
        if self.watched >= n:
            return np.arange(n + width)
        depths = np.abs(self.vertex.z[:n]) / self.setup.leverage
        count = min(self.watched + self.vertex.free[0], n - 1)
        return np.flatnonzero(np.append(depths <= np.partition(depths, count)[count], np.ones(width, bool)))

    def _refresh(self) -> int:
        """Compute all residuals afresh. Returns how many rows had crossed their kink unseen."""
        vertex, setup, n = self.vertex, self.setup, len(self.y)
        self.residual = self.y - products(vertex.z[None, n:], setup.matrix, transposed=True)[0]
        self.noise = residual_noise(vertex.z[n:], setup.columns.metric, setup.size)
        residual = np.multiply(self.residual, ~vertex.held[:n], out=vertex.z[:n])
        change = np.where(residual > 0, vertex.high[:n], vertex.low[:n])
        crossed = np.flatnonzero((change != vertex.v[:n]) & (np.abs(residual) > self.noise * setup.leverage))
        if crossed.size:
            vertex.imbalance[:] += (change[crossed] - vertex.v[crossed]) @ setup.matrix[crossed]
            vertex.v[crossed] = change[crossed]
        return crossed.size

    def _solution(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The coefficients, residuals and u of this vertex, for the true y."""
        vertex, setup, n = self.vertex, self.setup, len(self.y)
        residual, theta, count = self.residual + (setup.y - self.y), vertex.z[n:].copy(), vertex.free[0]
        misses = np.where(vertex.slots < n, residual.take(vertex.slots, mode="clip"), 0.0)
        theta[vertex.free[1 : count + 1]] -= vertex.edges[:count] @ misses
        theta[np.abs(theta) * np.sqrt(setup.columns.metric) <= 0.5 * self.noise] = 0.0
        theta = np.clip(theta, setup.columns.lower, setup.columns.upper)
        return theta, np.zeros(n), vertex.v[:n]

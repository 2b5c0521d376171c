"""The fast method, for a smooth loss: it carries a Gram matrix and its factor along the path."""

from __future__ import annotations

import numpy as np

from ...compiled.block import cross_products
from ...terms.segments.side import T_END, TINY, B
from .descent import Coefficients, descend
from .factor import Factor
from .setup import Point, Primals, Setup, is_smooth
from .tally import CAUTION, FLOOR, SIGMA, Tally
from .tolerances import COLLAPSED, WORK_PER_CALL


def _capacity(setup: Setup) -> int:
    """Past this many free coefficients the system in the rows is the smaller one."""
    n, width = setup.matrix.shape
    return min(width, n + n // 2 + 32)


class Newton:
    """Solves on one working set. ``narrower`` solved on its first columns, and hands on what it built."""

    @staticmethod
    def suits(setup: Setup, start: Point) -> bool:
        """Whether this method can start from here, and is likely to be the faster."""
        (n, width), columns = setup.matrix.shape, setup.columns
        segments = columns.segments[0]
        kinks = segments[segments[:, B] == 0, T_END]
        return bool(
            is_smooth(setup.rows)
            and (start.sigma > 10 * COLLAPSED * setup.spread or not setup.rows.budget)
            and not (columns.budget and kinks.any())
            and (np.count_nonzero(start.theta) if kinks.size else width) <= _capacity(setup)
            and width <= (1200 if setup.sparse else max(4 * n, 1500))
        )

    def __init__(self, setup: Setup, start: Point, narrower: Newton | None, cautious: bool) -> None:
        self.setup, (n, width) = setup, setup.matrix.shape
        gram = np.zeros((width, width))
        if narrower is None:
            held, self.factor = np.zeros(n), Factor.empty(width, _capacity(setup))
        else:
            held, old = narrower.tally.held, len(narrower.tally.gram)
            gram[:old, :old] = narrower.tally.gram
            cross_products(setup.matrix, width - old, held, gram[old:])
            self.factor = narrower.factor.widened(width, _capacity(setup))
        self.tally: Tally = Tally.open(setup.block, setup.y, setup.rows, setup.columns.metric, gram, held)
        self.coefs = Coefficients.at(setup.columns, start.theta)
        self.coefs.graph.scale[0] = max(start.tau, TINY)
        self.tally.sums[SIGMA], self.tally.sums[FLOOR] = start.sigma, COLLAPSED * setup.spread
        if cautious:
            self.tally.sums[CAUTION] *= 10
        self.stuck = False

    def solve(self, lams: np.ndarray, start: Point) -> Primals:
        """Solutions at the first of ``lams``: all of them, unless it gets ``stuck``."""
        n, width = self.setup.matrix.shape
        points = np.empty((len(lams) + 3, width + 2))
        steps = min(int(WORK_PER_CALL / (width * (n + 4 * width))) + 1, 2000)
        grid, theta, done, spent = np.concatenate([[np.nan, start.lam], lams]), start.theta, 0, 0
        solved = np.empty((len(lams), width + 2))
        while done < len(lams) and not self.stuck:
            points[1, :width] = theta
            row, self.stuck = descend(self.tally, self.coefs, self.factor, grid, points, steps)
            solved[done : done + row - 2] = points[2:row]
            done, spent = done + row - 2, spent + steps if row == 2 else 0
            self.stuck |= spent > 200 + 4 * width
            grid, theta = np.concatenate([[np.nan, np.nan], lams[done:]]), self.coefs.beta
        sigma = self.tally.sums[SIGMA]
        if not done and self.tally.sums[FLOOR] < sigma < 0.1 * start.sigma:
            # The sums have lost their digits as sigma fell. A fresh start from here will finish.
            solved[0], done, self.stuck = [*self.coefs.beta, sigma, self.coefs.graph.scale[0]], 1, False
        return Primals(lams[:done], solved[:done, :width].copy(), *solved[:done, width:].T.copy())

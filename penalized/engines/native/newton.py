"""The fast method, for a smooth loss: it carries a Gram matrix and its factor along the path."""

from __future__ import annotations

import numpy as np

from ...compiled.block import cross_products
from ...terms.segments.side import TINY
from .descent import PROGRESS, descend
from .direction import Coefficients
from .factor import Factor, with_room
from .settings import COLLAPSED, WIDEST_DENSE, WIDEST_SPARSE, WORK_PER_CALL
from .setup import Point, Setup, Solutions, has_knots, is_smooth, kink_places
from .tally import Tally


def _capacity(setup: Setup) -> int:
    """Past this many free coefficients the system in the rows is the smaller one."""
    n, width = setup.matrix.shape
    return min(width, n + n // 2 + 32)


def _steps_per_call(setup: Setup) -> int:
    """A hard step factors afresh and moves half of the rows, by matrix products, which are far quicker."""
    n, width = setup.matrix.shape
    moved = n / 2 if has_knots(setup.rows) and not setup.sparse else 0
    work = width * (n + 4 * width) + width**2 * (width / 3 + moved) / 16
    return min(int(WORK_PER_CALL / work) + 1, 2000)


class Newton:
    """Solves on one working set. ``narrower`` solved on its first columns, and hands on what it built."""

    @staticmethod
    def suits(setup: Setup, start: Point) -> bool:
        """Whether this method can start from here, and is likely to be the faster."""
        (n, width), columns, kinks = setup.matrix.shape, setup.columns, kink_places(setup.columns)
        return bool(
            is_smooth(setup.rows)
            and (start.sigma > 10 * COLLAPSED * setup.spread or not setup.rows.budget)
            and not (columns.budget and kinks.any())
            and (np.count_nonzero(start.theta) if kinks.size else width) <= _capacity(setup)
            and width <= (WIDEST_SPARSE if setup.sparse else max(4 * n, WIDEST_DENSE))
        )

    def __init__(self, setup: Setup, start: Point, narrower: Newton | None, cautious: bool) -> None:
        self.setup, (n, width) = setup, setup.matrix.shape
        self.room: np.ndarray  # begins with the Gram matrix
        if narrower is None:
            held, self.room = np.zeros(n), np.zeros((width, width))
            self.factor = Factor.empty(width, _capacity(setup))
        else:
            held, old = narrower.tally.held, len(narrower.tally.gram)
            self.room, added = with_room(narrower.room, old, width), np.empty((width - old, width))
            cross_products(setup.matrix, width - old, held, added)
            self.room[old:width, :width] = added
            self.factor = narrower.factor.widened(width, _capacity(setup))
        self.tally: Tally = Tally.open(setup, start.sigma, cautious, self.room[:width], held)
        self.coefs = Coefficients.at(setup.columns, start.theta)
        self.coefs.graph.scale[0] = max(start.tau, TINY)
        self.stuck = False

    def solve(self, lams: np.ndarray, start: Point) -> Solutions:
        """Solutions at the first of ``lams``: all of them, unless it gets ``stuck``."""
        grid, width = np.append(start.lam, lams), len(start.theta)
        points, progress = np.empty((len(grid) + 1, width + 2)), np.zeros(1, PROGRESS)[0]
        points[0, :width] = points[-1, :width] = start.theta
        row, spent, steps = 1, 0, _steps_per_call(self.setup)
        while row < len(grid) and not self.stuck:
            progress["row"], progress["steps"] = row, steps
            self.stuck = descend(self.tally, self.coefs, self.factor, grid, points, progress)
            row, spent = int(progress["row"]), spent + steps if progress["row"] == row else 0
            self.stuck |= spent > 200 + 4 * width
        sigma = self.tally.sums["sigma"]
        if row == 1 and self.tally.sums["floor"] < sigma < 0.1 * start.sigma:
            # The sums have lost their digits as sigma fell. A fresh start from here will finish.
            points[1], row, self.stuck = [*self.coefs.beta, sigma, self.coefs.graph.scale[0]], 2, False
        (sigmas, taus), none = points[1:row, width:].T.copy(), np.empty((row - 1, 0))
        return Solutions(grid[1:row], points[1:row, :width].copy(), none, sigmas, taus, none)

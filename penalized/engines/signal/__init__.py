"""The native solver for a signal under a penalty on its differences. docs/signals.md derives it."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from .. import Engine, Points, quietly
from ..dinkelbach import climb
from ..refusals import no_dual, uncertified_top
from ..settings import NUDGE, RATIOS
from .active_set import active_set
from .certificate import Solution, certify, differences, onto_knots
from .chain import Chain, Point, as_chain
from .interior import interior_point
from .runs import by_runs
from .settings import LIMP, REFINEMENTS, ROUNDING

__all__ = ["SignalEngine", "as_chain"]


class SignalEngine(Engine):
    """See `penalized.engines.Engine`. Each lam starts from the last, or else from the null fit."""

    def __init__(self, chain: Chain, tol: float) -> None:
        self.chain, self.tol = chain, tol
        self.last: Point | None = None

    @quietly
    def lam_max(self) -> float:
        top, null = self._null
        if top > 0 and self._has_ties:
            top, null = self._under_ties(top, null)
        if not null.gap <= self.tol:
            raise uncertified_top(top, null.gap, "a lower order")
        return top

    def sweep(self, lams: np.ndarray) -> Iterator[Points]:
        chain = self.chain
        squares = chain.high == np.inf and not chain.budget
        if chain.order == 1 and squares and chain.weights.all() and chain.costs.all():
            points = by_runs(chain, lams)
            for i in np.flatnonzero(~(points.gaps <= self.tol)):  # where y's level leaves too few digits
                for whole, part in zip(points, self._points(lams[i]), strict=True):
                    whole[i] = part[0]
            yield points
        else:
            yield from map(self._points, lams.tolist())

    def dual(self, lam: float) -> np.ndarray:
        """The certificate's force on each point."""
        fit = self.solve(lam)
        if not fit.gap <= self.tol:
            raise no_dual(lam, self.tol)
        return fit.point.forces[: self.chain.n]

    def _points(self, lam: float) -> Points:
        fit = self.solve(lam)
        return Points.single(lam, fit.coef[0], fit.point.sigma, 1.0, fit.loss + lam * fit.penalty, fit.gap)

    @quietly
    def solve(self, lam: float) -> Solution:
        if lam == 0:
            return self._exact(self.chain.y)
        top, null = self._null
        if lam >= top * (1 - NUDGE):
            self.last = None
            return null
        fit = self._minimise(lam, self.last or null.point)
        if self._has_ties and null.loss <= (fit.loss + lam * fit.penalty) * (1 + NUDGE):
            fit = certify(self.chain, lam, null.point._replace(forces=fit.point.forces), self.tol)
        self.last = fit.point if fit.gap <= self.tol else None
        return fit

    def _minimise(self, lam: float, start: Point) -> Solution:
        """The first solution that is certified, or else the best. An infinite lam gives the null fit."""
        chain, found = self.chain, []
        methods = active_set(chain, lam, start, self.tol), interior_point(chain, lam, start)
        for point in itertools.chain(*methods):
            found.append(certify(chain, lam if lam < np.inf else self._top(point), point, self.tol))
            if found[-1].gap <= self.tol:
                break
        return min(found or [certify(chain, lam, start, self.tol)], key=lambda fit: fit.gap)

    @cached_property
    def _null(self) -> tuple[float, Solution]:
        """The best polynomial, and a lam from which it is the solution."""
        chain, live, knots = self.chain, self.chain.weights > 0, self.chain.costs == 0
        coef = chain.y, 0 * chain.y
        for _ in range(REFINEMENTS):
            coef = onto_knots(chain, coef, knots, live + LIMP)
        r = chain.y - coef[0] - coef[1]
        if np.abs(r[live]).max() <= ROUNDING * np.abs(chain.y).max():
            return 0.0, self._exact(np.where(live, chain.y, coef[0]))
        x = np.append(r, -differences(coef, chain.order) * knots)
        null = self._minimise(np.inf, Point(x, 0 * x, np.abs(r[live]).mean() if chain.budget else 1.0))
        return self._top(null.point), null

    def _top(self, point: Point) -> float:
        """The least lam whose bounds hold the point's forces."""
        costs = self.chain.costs
        return float(np.max(np.abs(point.forces[self.chain.n :]) / costs, where=costs > 0, initial=0.0))

    def _exact(self, coef: np.ndarray) -> Solution:
        """A fit that costs nothing."""
        zeros, dual = np.zeros(self.chain.n + len(self.chain.costs)), 0 * self.chain.costs
        point = Point(zeros, zeros, 0.0 if self.chain.budget else 1.0)
        return Solution(point, (coef, 0 * coef), (dual, dual), 0.0, 0.0, 0.0)

    @cached_property
    def _has_ties(self) -> bool:
        """Whether more residuals are on the loss's kink than it takes to fix the null fit."""
        chain, (x, _, sigma) = self.chain, self._null[1].point
        zeros = (np.abs(x[: chain.n]) <= NUDGE * chain.reach) & (chain.weights > 0)
        return sigma * chain.give == 0 and zeros.sum() > chain.order + (chain.costs == 0).sum()

    def _under_ties(self, lam: float, null: Solution) -> tuple[float, Solution]:
        """Many duals then suit the null fit. Dinkelbach's iteration climbs to the least lam that has one."""

        def solve(lam: float) -> tuple[Solution, float]:
            fit = self.solve(lam)
            return fit, fit.penalty and (null.loss - fit.loss) / fit.penalty

        guesses = [lam / 2**k for k in range(1, RATIOS)]
        lam, fit = climb(solve, guesses)
        return lam, null._replace(gap=np.inf) if fit.penalty or lam == guesses[-1] else fit

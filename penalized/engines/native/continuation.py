"""Follows a path on a working set of columns, and certifies it on all of them, a batch of lams at a time."""

from __future__ import annotations

from typing import Any

import numpy as np

from .certificate import Batch, Certifier
from .newton import Newton
from .pooling import Pooling
from .screening import WorkingSet
from .settings import LOOSEST_GAP, MULTIPLIER_BATCH, SPAN
from .setup import Point, Setup, Solutions, has_knots
from .simplex import Simplex


class Continuation:
    """Holds the last solution and whatever the methods built on the way to it."""

    def __init__(self, setup: Setup, start: Point, tol: float) -> None:
        self.setup, self.tol = setup, min(tol, LOOSEST_GAP)
        self.last: Point = start
        self.before: Point | None = None
        self.working, self.certify = WorkingSet(setup, start.theta), Certifier(setup)
        self.fast: Any = None  # the descent or the simplex method, while one of them suits
        self.multipliers: Pooling | None = None
        self.cautious = False  # whether the descent has ever been wrong about a row's piece
        self.pause, self.backoff = 0, 1  # lams until a fast method is tried again, and the next such pause

    def advance(self, lams: np.ndarray) -> Batch:
        """Solutions at one or more of the first ``lams``. Only a lone one can be uncertified."""
        self.working.expect(len(lams))
        for _ in range(16):  # stepping stones, so that the working set stays small
            if self.working.complete or not 0 < lams[0] < 0.8 * SPAN * self.last.lam < np.inf:
                break
            self.working.screen(self.last, self.before, SPAN * self.last.lam)
            if not self.working.complete:
                self._advance(np.array([SPAN * self.last.lam]))
        if not self.working.complete:
            # A missing column sends the method back to the lam that wanted it: a long way for the simplex.
            span = 1.0 if isinstance(self.fast, Simplex) else SPAN
            lams = lams[: max(np.count_nonzero(lams >= span * self.last.lam), 1)]
            self.working.screen(self.last, self.before, float(lams[-1]))
        n, width = self.setup.matrix.shape
        # Two n-vectors a lam, within an eighth of the memory of X when that is large.
        return self._advance(lams[: max(1_000_000 // n, min(width, 600) // 17, 1)])

    def _advance(self, lams: np.ndarray) -> Batch:
        batch = self._certified(lams)
        if np.isfinite(batch.gaps[0]):
            self.before = batch.point(-2) if len(batch.gaps) > 1 else self.last
            self.last = batch.point(-1)
        return batch

    def _certified(self, lams: np.ndarray) -> Batch:
        """The leading solutions that pass the certificate, or else the best one at the first lam."""
        start, restarted, failed = self.last, False, []
        while True:
            fast = self._use_fast_method(lams, start)
            found = fast or self._use_multipliers(lams, start)
            batch = self.certify(found._replace(thetas=self.working.spread_out(found.thetas)))
            good = batch.gaps <= self.tol
            count = len(good) if good.all() else int(good.argmin())
            widened = count < len(good) and self.working.add_violators(batch, count)
            if count:
                return batch.first(count)
            if widened:
                start = batch.point(0)
                continue
            failed.append(batch.first(1))
            if not fast and self.multipliers and self.multipliers.pools:
                self.multipliers.pools, lams = None, lams[:1]  # a pool is exact only up to rounding
                continue
            if not fast:
                return min(failed, key=lambda one: np.nan_to_num(one.gaps[0], nan=np.inf))
            if restarted:
                self._pause_fast_method()
            # Its running sums have drifted, which fails narrowly, or it has missed a row that changed piece.
            self.cautious |= not batch.gaps[0] < 10 * self.tol
            self.fast, restarted, lams = None, True, lams[:1]
            start = batch.point(0) if np.isfinite(batch.gaps[0]) else start

    def _use_fast_method(self, lams: np.ndarray, start: Point) -> Solutions | None:
        """Solutions at as many lams as the descent or the simplex method can solve, if any."""
        part, start = self.working.part, start.take(self.working.columns)
        # Unpenalised fits are refined on true residuals, which a Gram matrix cannot do.
        if self.pause > 0 or lams[0] == 0:
            return None
        method: Any = next((kind for kind in (Newton, Simplex) if kind.suits(part, start)), None)
        if method is None:
            return None
        # A working set that has grown keeps its order, but the whole has the columns' own.
        kept = isinstance(self.fast, method) and (self.fast.setup is part or not self.working.whole)
        narrower = self.fast if kept else None
        if narrower is None or narrower.setup is not part:
            self.fast = method(part, start, narrower, self.cautious)
        found = self.fast.solve(lams[lams > 0], start)
        if self.fast.stuck:
            self._pause_fast_method()
        self.working.generous = False
        return found if len(found.lams) else None

    def _pause_fast_method(self) -> None:
        self.fast, self.pause, self.backoff = None, self.backoff, 2 * self.backoff

    def _use_multipliers(self, lams: np.ndarray, start: Point) -> Solutions:
        working = self.working
        before = self.before.take(working.columns) if self.before and start is self.last else None
        if self.multipliers is None or self.multipliers.setup is not working.part:
            self.multipliers = Pooling(working.part)
        lams = lams[: min(self.pause, MULTIPLIER_BATCH) if self.pause > 0 else MULTIPLIER_BATCH]
        self.pause -= len(lams)
        working.generous = has_knots(self.setup.rows) or not self.setup.sparse
        start, points = start.take(working.columns), []
        for lam in lams.tolist():
            before, start = start, self.multipliers.solve(lam, start, before)
            points.append(start[:-1])
        return Solutions(*map(np.array, zip(*points, strict=True)))

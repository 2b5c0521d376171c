"""Follows a path on a working set of columns, and certifies it on all of them, a batch of lams at a time."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...compiled.block import products
from . import newton
from .certificate import certify
from .pooling import Pooling
from .setup import Point, Setup, Solutions

SPAN = 0.6  # the working set is chosen for lams down to this share of the last one solved
# Columns this near to entering are let in early. Missing one costs the method of multipliers more.
MARGIN, WIDE_MARGIN = 1.05, 1.4


class Batch(NamedTuple):
    """Solutions on all columns, with their certificates."""

    found: Solutions
    g: np.ndarray
    losses: np.ndarray
    penalties: np.ndarray
    gaps: np.ndarray

    def point(self, k: int) -> Point:
        lam, theta, residual, sigma, tau, u = (field[k].copy() for field in self.found)
        return Point(float(lam), theta, residual, float(sigma), float(tau), u, self.g[k].copy())

    def first(self, count: int) -> Batch:
        return Batch(
            Solutions(*(field[:count] for field in self.found)), *(part[:count] for part in self[1:])
        )


def check(setup: Setup, found: Solutions, g: np.ndarray) -> Batch:
    """Certify solutions whose X'u is ``g``."""
    out = np.empty((3, len(g)))
    certify(setup.rows, setup.columns, setup.y, found[:5], (found.u, g), setup.spread, out)
    return Batch(found, g, *out)


class Follower:
    """Holds the last solution and whatever the methods built on the way to it."""

    def __init__(self, setup: Setup, start: Point, tol: float) -> None:
        self.setup, self.tol = setup, min(tol, 1e-9)
        self.last: Point = start
        self.before: Point | None = None
        self.newton: newton.Newton | None = None
        self.multipliers: Pooling | None = None
        self.margin, self.careful = MARGIN, False
        self.stumbles = self.wait = 0  # how often the fast method got stuck, and lams until it is tried again
        (n, width), columns = setup.matrix.shape, setup.columns
        needed = ~((columns.low < 0) & (columns.high > 0)) | (start.theta != 0)
        self.whole = width <= min(n, 300) or width <= 40 or needed.mean() > 0.5
        self.chosen = np.flatnonzero(needed)
        self.part = setup
        if not self.whole:
            self.chosen = self.chosen if self.chosen.size else np.zeros(1, np.int64)
            self.part = setup.take(self.chosen)

    def advance(self, lams: np.ndarray) -> Batch:
        """Solutions at one or more of the first ``lams``. Only a lone one can be uncertified."""
        if not self.whole:
            for _ in range(16):  # stepping stones, so that the working set stays small
                if not 0 < lams[0] < 0.8 * SPAN * self.last.lam < np.inf:
                    break
                self._advance(np.array([SPAN * self.last.lam]))
            lams = lams[: max(np.count_nonzero(lams >= SPAN * self.last.lam), 1)]
            self._widen(self._expected(float(lams[-1])))
        n, width = self.setup.matrix.shape
        # Two n-vectors a lam, within an eighth of the memory of X when that is large.
        return self._advance(lams[: max(1_000_000 // n, min(width, 600) // 17, 1)])

    def _advance(self, lams: np.ndarray) -> Batch:
        effort, best, start = 0, None, self.last
        while True:
            found, fast = self._solve(lams, start, effort)
            batch = self._certify(found)
            good = batch.gaps <= self.tol
            count = len(good) if good.all() else int(good.argmin())
            widened = count < len(good) and self._widen(self._violation(batch, count))
            if count:
                break
            if widened:
                start = batch.point(0)
            else:
                best = batch if best is None or not best.gaps[0] <= batch.gaps[0] else best
                effort, lams = (effort + 1 if fast else max(effort + 1, 3)), lams[:1]
                if effort > 3:
                    batch, count = best, 1
                    break
        if np.isfinite(batch.gaps[0]):
            self.before, self.last = (
                batch.point(count - 2) if count > 1 else self.last,
                batch.point(count - 1),
            )
        return batch.first(count)

    def _solve(self, lams: np.ndarray, start: Point, effort: int) -> tuple[Solutions, bool]:
        """Solve on the working set. Effort 0 and 1 try the fast method; 1 and 3 take extra care."""
        which = slice(None) if self.whole else self.chosen
        before = self.before.take(which) if self.before and start is self.last else None
        start = start.take(which)
        # Unpenalised fits are refined on true residuals, which a Gram matrix cannot do.
        if effort < 2 and self.wait <= 0 and lams[0] > 0 and newton.suits(self.part, start):
            self.careful |= effort > 0
            if effort or self.newton is None or self.newton.setup is not self.part:
                self.newton = newton.Newton(self.part, start, None if effort else self.newton, self.careful)
            found = self.newton.solve(lams[lams > 0], start)
            if self.newton.stuck:
                self.newton, self.wait, self.stumbles = None, 2**self.stumbles, self.stumbles + 1
            if len(found.lams):
                self.margin = MARGIN
                return found, True
        if self.multipliers is None or self.multipliers.setup is not self.part:
            self.multipliers = Pooling(self.part)
        lams = lams[: min(self.wait, 5) if self.wait > 0 else 5]
        self.wait -= len(lams)
        self.margin = (
            WIDE_MARGIN if self.setup.rows.segments.shape[1] > 1 or not self.setup.sparse else MARGIN
        )
        points = []
        for lam in lams.tolist():
            before, start = start, self.multipliers.solve(lam, start, before, effort == 3)
            points.append(start[:-1])
        return Solutions(*map(np.array, zip(*points, strict=True))), False

    def _certify(self, found: Solutions) -> Batch:
        if not self.whole:
            thetas = np.zeros((len(found.lams), self.setup.matrix.shape[1]))
            thetas[:, self.chosen] = found.thetas
            found = found._replace(thetas=thetas)
        return check(self.setup, found, products(found.u, self.setup.matrix))

    def _pressure(self, g: np.ndarray, lam: float) -> np.ndarray:
        """Above 1 where a coefficient at 0 would be pulled off it; 0 within the working set."""
        columns = self.setup.columns
        with np.errstate(all="ignore"):
            pressure = np.fmax(g / columns.low, g / columns.high) / lam
        pressure[self.chosen] = 0.0
        return pressure

    def _expected(self, lam: float) -> np.ndarray:
        """The pressure at ``lam`` if X'u keeps its trend, with a margin."""
        last, before = self.last, self.before
        if before is None or not before.lam > last.lam > lam > 0 or before.lam == np.inf:
            return self._pressure(last.g, lam)
        ahead = (lam - last.lam) / (last.lam - before.lam)
        return self._pressure(last.g + ahead * (last.g - before.g), lam) * self.margin

    def _violation(self, batch: Batch, first: int) -> np.ndarray:
        """The pressure at the first failed lam and at the last; with a margin, if a column is missing."""
        if self.whole:
            return np.zeros(0)
        pressure = np.fmax(*(self._pressure(batch.g[k], batch.found.lams[k]) for k in (first, -1)))
        return pressure * (self.margin if (pressure > 1).any() else 1.0)

    def _widen(self, pressure: np.ndarray) -> bool:
        """Add columns under pressure, the hardest pressed first. Returns whether there were any."""
        new = np.flatnonzero(pressure > 1)
        most = max(len(self.chosen), 50 if self.margin == MARGIN else 4 * len(self.setup.y))
        if len(new) > most and not self.setup.columns.budget:  # under a fitted scale they enter in a block
            new = np.sort(new[np.argpartition(pressure[new], -most)[-most:]])
        if len(new) and self.setup.columns.budget and 2 * (len(new) + len(self.chosen)) > len(pressure):
            new = np.setdiff1d(np.arange(len(pressure)), self.chosen)
        if len(new):
            self.chosen = np.concatenate([self.chosen, new])
            self.part = self.setup.take(self.chosen, self.part)
        return bool(len(new))

"""The method that always works: Newton on the optimality system, within a proximal method of multipliers.

The system is r = y - X beta and g = X'u, with (r, u) on the graph of the loss and (beta, g) on that of the
penalty. It reads the same with the two sides exchanged, so one code works in whichever space is smaller:

    space     unknown x   K     outer side is given   and answers   inner side is given x, and answers
    primal    beta        X     r = y - K x           u             g
    dual      u           X'    g = K x               beta          r

Direct steps solve the system on the current segments and are tried first. When they fail, both sides are
smoothed, which gives a convex function of x to descend, and the smoothing is tightened until they succeed.
"""

from __future__ import annotations

import numpy as np

from ...compiled.block import as_block, row_norms, times
from ...terms.segments.prox import jacobian
from ...terms.segments.side import TINY, A, C
from .certificate import dual_norm
from .halves import as_half, norm, place, search
from .setup import Point, Setup, is_smooth, typical_force
from .system import System

TIGHT = 1e-6  # the smoothing left in a direct step
NOISE = 2e-14  # rounding in a residual, as a share of the fitted values


class Multipliers:
    """Solves on one working set."""

    def __init__(self, setup: Setup) -> None:
        self.setup, (n, width) = setup, setup.matrix.shape
        iterative = setup.sparse and min(n, width) > 600
        # Conjugate gradients want the side without kinks on the outside.
        self.primal = width <= n or (iterative and is_smooth(setup.rows) and not setup.columns.budget)
        self.rows, self.columns = as_half(setup.rows, self.primal), as_half(setup.columns, self.primal)
        self.outer, self.inner = (self.rows, self.columns) if self.primal else (self.columns, self.rows)
        self.sign = -1.0 if self.primal else 1.0
        self.offset: np.ndarray = setup.y if self.primal else np.zeros(width)
        self.target: np.ndarray = np.zeros(width) if self.primal else setup.y
        matrix = setup.matrix if self.primal else setup.matrix.T
        block = setup.block if self.primal else as_block(matrix)
        self.answer_weight = 1 / self.inner.weight
        self.force, self.size = typical_force(setup), norm(setup.y, setup.rows.metric) or 1.0
        self.leverage = np.empty(n)  # how much of an error in the fit can fall on each row
        row_norms(setup.block, 1 / setup.columns.metric, self.leverage)
        self.leverage = np.sqrt(self.leverage / width + 1 / setup.rows.weights.sum())
        sizes = self.leverage**2 if self.primal else setup.columns.metric
        self.system = System(matrix, block, sizes, self.sign, iterative)
        # At a kink an error in a residual counts in full, and not by its square.
        self.precision = 1e-12 if iterative or is_smooth(setup.rows) else 1e-14
        # A penalty with a flat stretch may not pull at all, and what then shows in g is rounding.
        self.penalised = setup.columns.weights.any() and setup.columns.segments[..., [A, C]].any(axis=2).all()
        self.misses = 0  # lams in a row at which direct steps failed

    def solve(self, lam: float, start: Point, careful: bool) -> Point:
        """The best point found. With ``careful`` it goes on until rounding stops it."""
        return self._finish(self._solve(lam, start, careful))

    def _solve(self, lam: float, start: Point, careful: bool) -> Point:
        self.lams = (1.0, lam) if self.primal else (lam, 1.0)
        self.lam, self.best, self.least, self.careful = lam, start, np.inf, careful
        self._balance(start, 10 * self.setup.spread)
        if self.misses < 3 or self.misses % 8 == 0:
            if self._polish(1.0, patience=2):
                self.misses = 0
                return self.best
            self._balance(self.best if self.least < 1e-3 else start, 10 * self.setup.spread)
        self.misses += 1
        # A solution far from the start may have quite other proportions: measure them again, then guess.
        for bias in (1.0, 1e3, 1e-3, 1e6, 1e-6, None):
            reached = self._tighten(0.1 if 0.1 < self.least < np.inf else 0.01)
            if self.least <= self.enough or bias is None:
                break
            self._balance(reached, np.inf, bias)
        return self.best

    def _balance(self, point: Point, reach: float, bias: float = 1.0) -> None:
        """Load a point, and its ``ratio`` of residuals to duals, which makes steps free of units."""
        rows, columns = self.setup.rows, self.setup.columns
        size = norm(np.clip(point.residual, -reach, reach), rows.metric) + norm(point.theta, columns.metric)
        force, pull = dual_norm(rows, point.u), self._pull(point.g)
        if 0 < pull < 1e-3 * force and norm(point.residual, rows.metric) < 1e-6 * self.size:
            point, force = (
                point._replace(u=point.u * (pull / force)),
                pull,
            )  # once y is fitted, u falls with lam
        floor = self._floor(point.g)
        self.ratio = 0.3 * bias * (size or self.size) / (force if force > floor else self.force)
        self.units = (self.size + size, force + floor)[:: 1 if self.primal else -1]
        self._load(point)

    def _floor(self, g: np.ndarray) -> float:
        """The size under which u counts as 0, as it is for an exact fit that no penalty pulls on."""
        return min(1e-9 * self.force, 1e-3 * self._pull(g) or np.inf)

    def _pull(self, g: np.ndarray) -> float:
        return dual_norm(self.setup.columns, g) if self.lam and self.penalised else 0.0

    def _tighten(self, level: float) -> Point:
        """Rounds of the method of multipliers, until the system is solved or rounding would take over."""
        x = self.inner.given.copy()
        for _ in range(40):
            before = self.least
            settled, steps = self._relax(x, level)
            self._residuals()
            reached, units = self._point(), self.units
            if self.least <= self.goal or (settled and self._polish(level, patience=1)):
                break
            level *= 3.0 if not settled else 0.2 if steps < 5 else 0.5
            if not 1e-10 < level < 10 or 0.5 * before < self.least <= self.enough:
                break
            self._load(reached)
            self.units = units
        return reached

    def _step(self, level: float) -> float:
        return self.ratio * (level if self.primal else 1 / level)

    def _load(self, point: Point) -> None:
        pairs = (self.rows, 1.0, point.residual, point.u), (self.columns, self.lam, point.theta, point.g)
        for (half, lam, z, v), scale in zip(pairs, (point.sigma, point.tau), strict=True):
            half.graph.scale[0] = max(scale, TINY)
            place(half, lam, *((z, v) if self.primal else (v, z)), self.ratio, self.primal)

    def _point(self) -> Point:
        (r, u, _, sigma), (beta, g, _, tau) = self.rows.graph, self.columns.graph
        return Point(self.lam, beta.copy(), r.copy(), sigma[0], tau[0], u.copy(), g.copy())

    def _imbalance(self, outer: np.ndarray) -> np.ndarray:
        return self.sign * self.system.transposed_times(outer) + self.inner.answer - self.target

    def _residuals(self) -> tuple[float, np.ndarray, np.ndarray]:
        """The relative error in the system, and its two parts. The best point so far is kept."""
        mismatch = self.sign * self.system.times(self.inner.given) + self.offset - self.outer.given
        imbalance = self._imbalance(self.outer.answer)
        size = self.size + norm(self.columns.graph.z, self.setup.columns.metric)
        force = dual_norm(self.setup.rows, self.rows.graph.v) + self._floor(self.columns.graph.v)
        self.units = (size, force) if self.primal else (force, size)
        error = norm(mismatch, self.outer.weight) / self.units[0]
        error += norm(imbalance, self.answer_weight) / self.units[1]
        # A small u means a small objective, which errors in the residuals weigh on all the more.
        self.goal = 1e-15 if self.careful else max(self.precision * min(1.0, 100 * force / self.force), 1e-15)
        self.enough = 1e-14 if self.careful else 1e-11
        if self.system.iterative and not self.careful:  # here every digit costs iterations
            self.goal = self.enough = 100 * self.goal
        if error < self.least:
            self.least, self.best = error, self._point()
        return error, mismatch, imbalance

    def _jacobians(self, step: float) -> list[tuple[np.ndarray, np.ndarray]]:
        parts = []
        for half, lam in zip((self.outer, self.inner), self.lams, strict=True):
            diagonal, vector = np.empty(len(half.given)), np.empty(len(half.given))
            jacobian(half.side, lam, half.graph, step, self.primal, diagonal, vector)
            parts.append((diagonal, vector))
        return parts

    def _factor(self, parts: list[tuple[np.ndarray, np.ndarray]], damping: np.ndarray) -> None:
        self.system.set(parts[0], (parts[1][0] + damping, parts[1][1]))

    def _damping(self, level: float) -> np.ndarray:
        return level * (1 / self.ratio if self.primal else self.ratio) * self.inner.weight

    def _respond(self, part: tuple[np.ndarray, np.ndarray], change: np.ndarray) -> np.ndarray:
        return part[0] * change + self.sign * float((part[1] * change).sum()) * part[1]

    def _polish(self, level: float, patience: int) -> bool:
        """Take direct steps while they help. Returns whether they solved the system."""
        system, outer, inner = self.system, self.outer, self.inner
        tight, least, segments = self._step(min(TIGHT, 1e-2 * level)), np.inf, b""
        for count in range(25):
            error, mismatch, imbalance = self._residuals()
            if error <= self.goal or (error > 0.25 * least and error <= self.enough):
                return True
            patience -= not error < (0.5 if count > 1 else np.inf) * least
            if patience <= 0:
                break
            old, segments = segments, outer.graph.segment.tobytes() + inner.graph.segment.tobytes()
            if segments != old or error > 1e-7 or error > 0.01 * least:
                parts = self._jacobians(tight)
                if error > 1e-7 and sum(np.count_nonzero(part[0]) for part in parts) < system.size:
                    break  # too few entries bend to fix the step
                self._factor(parts, self._damping(1e-14))
            least = min(least, error) if count else np.inf
            pull = imbalance + self.sign * system.transposed_times(self._respond(system.outer, mismatch))
            change = system.solve(
                -pull, 0.02 if segments != old and error > 1e-5 else max(1e-4, 0.3 * self.goal / error)
            )
            outer_change = mismatch + self.sign * system.times(change)
            for half, lam, part, delta in zip(
                (outer, inner), self.lams, (system.outer, system.inner), (outer_change, change), strict=True
            ):
                answer = half.answer + self._respond(part, delta)
                place(half, lam, half.given + delta, answer, self.ratio, self.primal)
        return self.least <= self.enough and self.least < 1e-3 * self.enough

    def _relax(self, x: np.ndarray, level: float) -> tuple[bool, int]:
        """One round, which moves ``x`` in place. Returns whether it converged, and in how many steps."""
        system, outer, inner = self.system, self.outer, self.inner
        step, damping, moved = self._step(level), self._damping(level), np.zeros(len(x))
        given = self.sign * system.times(x) + self.offset
        place(outer, self.lams[0], given, outer.answer, step, self.primal)
        place(inner, self.lams[1], x, inner.answer, step, self.primal)
        answer, pushed = np.zeros(len(given)), -self.target
        for count in range(300 if self.careful else 40):
            pushed += self.sign * system.transposed_times(outer.answer - answer)  # which is mostly 0
            answer[:] = outer.answer
            gradient = pushed + inner.answer + damping * moved
            mismatch = norm(given - outer.given, outer.weight) + norm(x - inner.given, inner.weight)
            error = norm(gradient, self.answer_weight) / self.units[1]
            if count and error <= max(min(mismatch / self.units[0], level), 1e-15, 1e-17 / level):
                return True, count
            self._factor(self._jacobians(step), damping)
            change = system.solve(-gradient, 0.01)
            outer_change, start = self.sign * system.times(change), float((gradient * change).sum())
            if not start < 0:
                return True, count
            line = start, float(((damping * moved - self.target) * change).sum()), norm(change, damping) ** 2
            t = search((outer, inner), self.lams, (outer_change, change), step, self.primal, line)
            x += t * change
            moved += t * change
            given += t * outer_change
            if t * norm(change, inner.weight) <= 1e-15 * self.units[0]:
                return True, count
        return False, count

    def _finish(self, point: Point) -> Point:
        """Clear rounding from zeros and scales, and recompute the residuals from the coefficients."""
        columns = self.setup.columns
        sizes = np.abs(point.theta) * np.sqrt(columns.metric)
        noise = NOISE * (min(sizes.sum(), 1e4 * self.size) + self.size)
        dust = (
            (sizes <= 0.5 * noise)
            & (columns.low <= 0)
            & (columns.lower < point.theta)
            & (point.theta < columns.upper)
        )
        if self.lam and not columns.budget:  # a steep penalty can make a true coefficient that small
            pull = point.g / self.lam * (1 - 1e-9)
            dust &= (columns.low <= pull) & (pull <= columns.high)
        theta, fitted = np.where(dust, 0.0, point.theta), np.empty(len(point.u))
        noises = (noise + sizes[dust].sum()) * self.leverage
        times(self.setup.block, theta, fitted)
        wanted = point.residual * (np.abs(point.residual) > noises).any()
        residual = np.clip(wanted, self.setup.y - fitted - noises, self.setup.y - fitted + noises)
        sigma = TINY if self.setup.rows.budget and point.sigma <= noises.min() else point.sigma
        tau = TINY if columns.budget and not (theta * columns.weights).any() else point.tau
        return Point(self.lam, theta, residual, sigma, tau, point.u, point.g)

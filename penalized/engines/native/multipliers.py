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

from typing import TypeVar

import numpy as np

from ...compiled.blas import norm
from ...compiled.block import as_block, products
from ...terms.segments.prox import jacobian
from ...terms.segments.side import TINY
from ..settings import GROWTH
from . import settings
from .balance import Scales
from .halves import as_half, place, respond, search
from .settings import ENOUGH, LAG, LEAST_DAMPING, LEAST_SKEW, NEAR, ROUGH, ROUNDING, TIGHT
from .setup import Point, Setup, is_smooth, residual_noise
from .system import System

T = TypeVar("T")
Pairs = tuple[tuple[np.ndarray, np.ndarray], ...]  # what each side is given and what it answers, outer first


class Multipliers:
    """Solves on one working set."""

    def __init__(self, setup: Setup) -> None:
        self.setup, self.scales, (n, width) = setup, Scales(setup), setup.matrix.shape
        self.iterative = iterative = setup.sparse and min(n, width) > settings.ALWAYS_FACTORED
        # Conjugate gradients want the side without kinks on the outside.
        self.primal = width <= n or (iterative and is_smooth(setup.rows) and not setup.columns.budget)
        self.rows, self.columns = as_half(setup.rows, self.primal), as_half(setup.columns, self.primal)
        self.outer, self.inner = self.halves = self._ordered(self.rows, self.columns)
        self.sign = -1.0 if self.primal else 1.0
        self.offset, self.target = self._ordered(setup.y, np.zeros(width))
        matrix = setup.matrix if self.primal else setup.matrix.T
        block = setup.block if self.primal else as_block(matrix)
        self.answer_weight = 1 / self.inner.weight
        self.system = System(matrix, block, self.answer_weight, self.sign, iterative)
        self.misses = 0  # lams in a row at which direct steps failed

    def _ordered(self, of_rows: T, of_columns: T) -> tuple[T, T]:
        """That of the outer side, then that of the inner."""
        return (of_rows, of_columns) if self.primal else (of_columns, of_rows)

    def solve(self, lam: float, start: Point) -> Point:
        """The best point found."""
        self.lam, self.lams, self.best, self.least = lam, self._ordered(1.0, lam), start, np.inf
        kinked = not is_smooth(self.setup.rows) or (self.primal and start.sigma <= TINY)
        self.precision = settings.GOAL_AT_KINKS if kinked and not self.iterative else settings.GOAL
        self._load(start)
        if self.misses < settings.MISSES or self.misses % settings.RETRY == 0:
            if self._polish(TIGHT, patience=2):
                self.misses = 0
                return self._cleared(self.best)
            self._load(self.best if self.least < 1e-3 else start)
        self.misses += 1
        usual = settings.SMOOTHING_PRIMAL if self.primal else settings.SMOOTHING_DUAL
        self._tighten(settings.SMOOTHING_AFAR if settings.SMOOTHING_AFAR < self.least < np.inf else usual)
        return self._cleared(self.best)

    def _tighten(self, level: float) -> None:
        """Rounds of the method of multipliers, until the system is solved or rounding would take over.

        Smoothing and damping each move the objective by about ``level`` of itself.
        """
        x, error = self.inner.given.copy(), np.inf
        for _ in range(settings.ROUNDS):
            before = self.least
            # A small error may hide a long way to go, along columns that are nearly dependent.
            damping = max(
                min(level * self.balance.skew, 1e-3 * error if error < NEAR else np.inf), LEAST_DAMPING
            )
            settled, steps = self._relax(x, level, self._damping(damping))
            error, reached = self._residuals()[0], self._point()
            if self.least <= self.goal or (settled and self._polish(min(TIGHT, 1e-2 * level), patience=1)):
                return
            tighter = settings.AFTER_FEW if steps < settings.FEW_STEPS else settings.AFTER_MANY
            level *= tighter if settled else settings.AFTER_FAILING
            if not ROUNDING < level < 10 or 0.5 * before < self.least <= self.enough:
                return
            # Smoothing can hide all residuals for a round, which would pass for a perfect fit.
            deflated = self._load(reached, least_skew=max(0.01 * self.balance.skew, LEAST_SKEW))
            if deflated and not self.primal:  # x is u, and must shrink with it
                x = self.inner.given.copy()

    def _load(self, given: Point, least_skew: float = LEAST_SKEW) -> bool:
        """Move both sides to a point, and take the balance from it. Returns whether its u was deflated."""
        point = self.scales.deflated(self.lam, given)
        self.balance = self.scales.balance(self.lam, point, least_skew)
        self.ratios = self._ordered(*self.balance.ratios)
        self.columns.side.metric[:] = self.scales.column_metric(self.balance, point.g)
        self.rows.graph.scale[0], self.columns.graph.scale[0] = max(point.sigma, TINY), max(point.tau, TINY)
        pairs = self._ordered(self._ordered(point.residual, point.u), self._ordered(point.theta, point.g))
        self._place(pairs, self.ratios)
        return point is not given

    def _place(self, pairs: Pairs, steps: tuple[float, ...]) -> None:
        """Move each side to the point of its graph that is nearest to its (given, answer)."""
        for half, lam, pair, step in zip(self.halves, self.lams, pairs, steps, strict=True):
            place(half, lam, *pair, step, self.primal)

    def _point(self) -> Point:
        (r, u, _, sigma), (beta, g, _, tau) = self.rows.graph, self.columns.graph
        return Point(self.lam, beta.copy(), r.copy(), sigma[0], tau[0], u.copy(), g.copy())

    def _imbalance(self, outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
        """By how much the answers of the two sides miss their equation."""
        return self.sign * self.system.transposed_times(outer) + inner - self.target

    def _residuals(self) -> tuple[float, np.ndarray]:
        """The relative error in the system, and the outer side's part in it. Keeps the best point so far."""
        setup, rows, columns = self.setup, self.rows.graph, self.columns.graph
        mismatch = self.sign * self.system.times(self.inner.given) + self.offset - self.outer.given
        imbalance = self._imbalance(self.outer.answer, self.inner.answer)
        size = setup.size + norm(columns.z, setup.columns.metric)
        force = self.scales.force(rows.v) + self.scales.least_force(self.lam, columns.v)
        units = self._ordered(size, force)
        error = norm(mismatch, self.outer.weight) / units[0] + norm(imbalance, self.answer_weight) / units[1]
        # Errors weigh all the more on an objective that is small, by cancellation or with r or u.
        objective = abs((rows.z * rows.v).sum()) + abs((columns.z * columns.v).sum())
        share = min(self.balance.skew, 100 * min(force, 10 * objective / size) / self.scales.typical_force)
        # The certificate forgives the rounding of terms only up to GROWTH times y.
        floor = max(ROUNDING * min(GROWTH * setup.size / size, 1.0), settings.LAST_DIGIT)
        self.goal, self.enough = max(self.precision * share, floor), max(ENOUGH * share, 10 * floor)
        if self.system.iterative:  # here every digit costs iterations
            self.goal = self.enough = 10 * self.goal
        if error < self.least:
            self.least, self.best = error, self._point()
        return error, mismatch

    def _steps(self, level: float) -> tuple[float, ...]:
        """The proximal step that smooths each side by ``level``."""
        return tuple(ratio * (level if self.primal else 1 / level) for ratio in self.ratios)

    def _damping(self, level: float) -> np.ndarray:
        return level * self.balance.ratio**self.sign * self.inner.weight

    def _jacobians(self, steps: tuple[float, ...]) -> list[tuple[np.ndarray, np.ndarray]]:
        parts = []
        for half, lam, step in zip(self.halves, self.lams, steps, strict=True):
            diagonal, vector = np.empty(len(half.given)), np.empty(len(half.given))
            jacobian(half.side, lam, half.graph, step, self.primal, diagonal, vector)
            parts.append((diagonal, vector))
        return parts

    def _factor(
        self, parts: list[tuple[np.ndarray, np.ndarray]], damping: np.ndarray, lag: float = LAG
    ) -> None:
        self.system.set(parts[0], (parts[1][0] + damping, parts[1][1]), lag)

    def _polish(self, level: float, patience: int) -> bool:
        """Take direct steps while they help. Returns whether they solved the system."""
        least, segments, scale = np.inf, b"", self.outer.graph.scale[0]
        for count in range(settings.DIRECT_STEPS):
            error, mismatch = self._residuals()
            if error <= self.goal or (error > 0.25 * least and error <= self.enough):
                return True
            patience -= not error < (0.5 if count > 1 else np.inf) * least
            if patience <= 0:
                break
            old, segments = segments, self.outer.graph.segment.tobytes() + self.inner.graph.segment.tobytes()
            if segments != old or error > NEAR or error > 0.01 * least:
                # Smoothed in step with its scale, the outer side changes the Gram matrix by a factor only.
                outer, inner = self._steps(level)
                parts = self._jacobians((outer * min(max(self.outer.graph.scale[0] / scale, 0.5), 2), inner))
                if error > NEAR and sum(np.count_nonzero(part[0]) for part in parts) < self.system.size:
                    break  # too few entries bend to fix the step
                self._factor(parts, self._damping(LEAST_DAMPING))
            least = min(least, error) if count else np.inf
            accuracy = ROUGH if segments != old and error > 1e-5 else max(1e-4, 0.3 * self.goal / error)
            self._direct_step(mismatch, accuracy)
        return self.least < 1e-3 * self.enough

    def _direct_step(self, mismatch: np.ndarray, accuracy: float) -> None:
        """Solve the linearised system. The answers are unknowns too, and are never recomputed from x."""
        system = self.system
        outer, inner = pairs = tuple((half.given.copy(), half.answer.copy()) for half in self.halves)
        respond(*outer, mismatch, *system.outer, self.sign)
        least = np.inf
        for _ in range(settings.REFINEMENTS):
            imbalance = self._imbalance(outer[1], inner[1])
            if not (left := norm(imbalance, self.answer_weight)) < settings.REFINED * least:
                break
            change, least = system.solve(-imbalance, accuracy), left
            respond(*outer, self.sign * system.times(change), *system.outer, self.sign)
            respond(*inner, change, *system.inner, self.sign)
            # Where terms cancel, stiff answers magnify the mismatch by more than one solve can take back.
            if system.iterative or not (system.orthogonal or self.balance.skew < settings.CANCELLING):
                break
        self._place(pairs, self.ratios)

    def _relax(self, x: np.ndarray, level: float, damping: np.ndarray) -> tuple[bool, int]:
        """One round, which moves ``x`` in place. Returns whether it converged, and in how many steps."""
        system, outer, inner = self.system, self.outer, self.inner
        steps, moved, accuracy = self._steps(level), np.zeros(len(x)), level * self.balance.skew
        units = self._ordered(self.balance.size, self.balance.force)
        given = self.sign * system.times(x) + self.offset
        self._place(((given, outer.answer), (x, inner.answer)), steps)
        # A line search makes up for rough weights. In the primal space they could make the system indefinite.
        lag = LAG if self.primal else max(min(level, 0.03), LAG)
        answer, pushed, due = np.zeros(len(given)), -self.target, np.inf
        for count in range(settings.STEPS_IN_A_ROUND):
            pushed += self.sign * system.transposed_times(outer.answer - answer)  # which is mostly 0
            answer[:] = outer.answer
            gradient = pushed + inner.answer + damping * moved
            mismatch = norm(given - outer.given, outer.weight) + norm(x - inner.given, inner.weight)
            error = norm(gradient, self.answer_weight) / units[1]
            if count and not max(min(mismatch / units[0], accuracy), ROUNDING) < error < due:
                return True, count
            self._factor(self._jacobians(steps), damping, lag)
            change = system.solve(-gradient, 0.01)
            outer_change, start = self.sign * system.times(change), float((gradient * change).sum())
            if not start < 0:
                return True, count
            line = start, float(((damping * moved - self.target) * change).sum()), norm(change, damping) ** 2
            t = search(self.halves, self.lams, (outer_change, change), steps, self.primal, line)
            x += t * change
            moved += t * change
            given += t * outer_change
            # A step that is lost in the rounding of x may still improve the answers, but must then show it.
            due = 0.5 * error if t * norm(change, inner.weight) <= ROUNDING * units[0] else np.inf
        return False, count

    def _cleared(self, point: Point) -> Point:
        """The point with 0 for the coefficients, residuals and scales that are only rounding."""
        setup, columns = self.setup, self.setup.columns
        terms = np.abs(point.theta) * np.sqrt(columns.metric)
        noise = residual_noise(point.theta, columns.metric, setup.size)
        inside = (columns.lower < point.theta) & (point.theta < columns.upper)
        dust = (terms <= max(0.5 * noise, ENOUGH * setup.size)) & (columns.low <= 0) & inside
        if self.lam and not columns.budget:  # a steep penalty can make a true coefficient that small
            pull = point.g / self.lam * (1 - 1e-9)
            dust &= (columns.low <= pull) & (pull <= columns.high)
        theta, noises = np.where(dust, 0.0, point.theta), noise * setup.leverage
        if point.theta[dust].any():
            misses = setup.y - point.residual - products(np.array([theta, point.theta]), setup.matrix, True)
            without, with_them = (np.abs(misses) / noises).max(axis=1)
            theta = theta if without <= with_them + 0.5 else point.theta  # or else the fit needs them
        residual = point.residual * (np.abs(point.residual) > noises).any()
        sigma = TINY if setup.rows.budget and point.sigma <= noises.min() else point.sigma
        tau = TINY if columns.budget and not (theta * columns.weights).any() else point.tau
        return Point(self.lam, theta, residual, sigma, tau, point.u, point.g)

"""Certified solutions of a program at one lam after another, each from the last."""

from __future__ import annotations

import numpy as np

from ...compiled.blas import norm
from ..settings import FURTHEST_AHEAD
from .certificate import Solution, certify
from .exact import Snap
from .points import Conditions, Point, Sides
from .program import Program
from .settings import ACCURATE, LEAP, LEAST_SMOOTHING, PATIENCE, PROGRESS, RUNAWAY, VANISHING
from .solver import iterates, newton_steps
from .stack import CONSTRAINT, LOSS, PENALTY, Prices, only
from .systems import System
from .working_set import WorkingSet


class Unbounded(Exception):
    """The objective falls without limit."""


class Sweeper:
    def __init__(self, program: Program, tol: float) -> None:
        self.program, self.tol = program, tol
        self.system, self.snap = System(program.matrix, program.column_give), Snap(program)
        self.usual_forces, self.working_set = _usual_forces(program), WorkingSet(program)
        self.history: list[tuple[float, Point]] = []  # the last two solutions

    def conditions(self, prices: Prices) -> Conditions:
        return Conditions(self.program, prices, self.usual_forces)

    def start_from(self, lam: float, theta: np.ndarray, pulls: np.ndarray | float = 0.0) -> None:
        """Take these first entries of theta for the solution at lam, and ``pulls`` for constraints'."""
        program, conditions = self.program, self.conditions((1.0, lam, 1.0))
        theta = np.append(theta, np.zeros(program.width - len(theta)))
        z = Sides(program.arguments(theta), theta)
        pulls = pulls + program.coupled.prox(z.rows, VANISHING * program.row_step, (1.0, lam, 0.0)).v
        v = Sides(pulls, -program.matrix.transposed_times(pulls))
        steps = conditions.steps(program.size, conditions.force(v), v)
        self.history = [(lam, conditions.nearest(z, v, steps))]

    def solve(self, lam: float, goal: float = ACCURATE) -> Solution:
        """The solution at lam, from the last ones."""
        conditions = self.conditions((1.0, lam, 1.0))
        if self.history:
            point = self._predict(conditions, lam)
        else:
            point = conditions.point_at(np.zeros(self.program.width))
        solution = self.minimise(conditions, self.working_set.improve(conditions, point, goal), goal)
        if solution.gap <= self.tol:
            self.history = [*self.history[-1:], (lam, solution.point)]
        return solution

    def minimise(self, conditions: Conditions, start: Point, goal: float = ACCURATE) -> Solution:
        """The first certified solution among the points that reach the goal or stop short of it by rounding.
        Failing that, the best point that was found."""
        best, least = start, np.full(2, np.inf)  # of each error, among the points that were near
        for point in iterates(conditions, self.system, start):
            near = point.error <= max(min(best.error, self.tol), ACCURATE)
            if point.error <= goal or (near and (point.errors >= PROGRESS * least).all()):
                solution = certify(conditions, self.snap, point, self.tol)
                if solution.gap <= self.tol:
                    return self._polished(conditions, solution)
            if point.size > RUNAWAY * self.program.full_size and _plunges(conditions, point):
                raise Unbounded
            if near:
                least = np.minimum(least, point.errors)
            best = point if point.error < best.error else best
        return certify(conditions, self.snap, best, self.tol)

    def _polished(self, conditions: Conditions, solution: Solution) -> Solution:
        """A large lam magnifies the error on a kink, so take more steps while the objective shows it."""
        steps = newton_steps(conditions, self.system, solution.point, PATIENCE, LEAST_SMOOTHING)
        while solution.strict_gap > self.tol and (point := next(steps, None)):
            closer = certify(conditions, self.snap, point, self.tol)
            if closer.gap <= self.tol and closer.strict_gap < solution.strict_gap:
                solution = closer
        return solution

    def _predict(self, conditions: Conditions, lam: float) -> Point:
        """The line through the last two solutions, at lam; or the last, if that is too far ahead."""
        (far, before), (near, last) = self.history[0], self.history[-1]
        z, v = last.z, last.v
        if ahead := strides_ahead(far, near, lam):
            z, v = (
                new.times(1 + ahead).plus((-ahead, -ahead), old)
                for old, new in ((before.z, z), (before.v, v))
            )
        elif lam < near / LEAP:  # forces that held out against the old penalty would throw the fit far off
            v = Sides(np.where(self.program.in_loss, v.rows, lam / near * v.rows), lam / near * v.columns)
        return conditions.nearest(z, v, conditions.steps(last.size, conditions.force(v), v))


def strides_ahead(far: float, near: float, lam: float, unlimited: bool = False) -> float:
    """How many strides from far to near lam lies ahead; 0 if the line through them is no guide there."""
    ahead = (lam - near) / (near - far) if abs(near - far) > 0 else 0.0
    return ahead if 0 < ahead < (np.inf if unlimited else FURTHEST_AHEAD) else 0.0


def _plunges(conditions: Conditions, point: Point) -> bool:
    values = conditions.program.values(point.rows.z, point.theta, conditions.prices)
    return bool(values @ conditions.prices < -conditions.slack * point.size)


def _usual_forces(program: Program) -> np.ndarray:
    """For each role, the size of its subgradient where the fitted values are as large as y."""
    shares = np.random.default_rng(0).uniform(-1, 1, program.width) / program.width**0.5
    theta = shares * program.size * program.column_unit
    z = np.clip(program.arguments(theta), -program.reach, program.reach)
    inside, forces = program.direct.prox(theta, program.column_step, only(CONSTRAINT)).z, np.zeros(3)
    for role in LOSS, PENALTY:
        rows = program.coupled.prox(z, VANISHING * program.row_step, only(role))
        columns = program.direct.prox(inside, VANISHING * program.column_step, only(role))
        forces[role] = norm(rows.v, program.row_give) + norm(columns.v, program.column_give)
    return np.where((forces > 0) & (forces < np.inf), forces, only(LOSS))

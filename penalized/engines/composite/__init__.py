"""The native solver for any sum of terms. docs/composite-solver.md derives it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ...model import Model
from .. import Points, quietly
from ..refusals import infeasible, unbounded, uncertified_top
from ..settings import JUST_ABOVE, NUDGE
from .certificate import Solution
from .descent import Descent
from .duals import find_duals
from .feasible import is_feasible
from .limit import costs_nothing, find_limit
from .program import Program
from .rows import Rows
from .stack import LOSS, PENALTY
from .sweeper import Sweeper, Unbounded

__all__ = ["CompositeEngine", "find_duals"]


class CompositeEngine:
    """See `penalized.engines.Engine`."""

    @quietly
    def __init__(self, model: Model, tol: float) -> None:
        self.model, self.program = model, Program(model, Rows.of(model).compressed())
        if not is_feasible(self.program):
            raise infeasible()
        self.sweeper, self.solved = Sweeper(self.program, tol), False
        self.descent = None if model.penalty.fitted else Descent.of(self.sweeper, model.data.signal)

    def lam_max(self) -> float | None:
        if self._limit is None:
            return None
        lam, null = self._limit
        if not null.gap <= self.sweeper.tol:
            raise uncertified_top(lam, null.gap, "standardize=True")
        return float(lam)

    @quietly
    def start_from(self, lam: float, theta: np.ndarray) -> None:
        self.sweeper.start_from(lam, theta)
        if self.descent:
            self.descent.follow(*self.sweeper.history[-1])

    def sweep(self, lams: np.ndarray) -> Iterator[Points]:
        """By the descent where it serves. Each time that it fails, it rests for twice as many lams."""
        rest, pause = 1, 0
        while len(lams):
            points = None
            if self.descent and not pause and not self._is_known_null(lams[0]):
                points = self._descend(self.descent, lams)
                rest, pause = (rest, 0) if points else (2 * rest, rest)
            if points is None:
                points, pause = self._one(float(lams[0])), max(pause - 1, 0)
            lams, self.solved = lams[len(points.lams) :], True
            yield points

    @quietly
    def _descend(self, descent: Descent, lams: np.ndarray) -> Points | None:
        if (batch := descent.advance(lams)) is None:
            return None
        sigmas = batch.scales[:, np.argmax([term.function.fitted for term in self.program.roles[LOSS]])]
        thetas = batch.thetas[:, : len(self.model.data.norms)]
        return Points(batch.lams, thetas, sigmas, np.ones(len(thetas)), batch.objectives, batch.gaps)

    @quietly
    def _one(self, lam: float) -> Points:
        data, penalty = self.model.data, self.model.penalty
        if self.descent:
            self.descent.hand_over()
        fit = self._solve(lam)
        if self.descent and fit.gap <= self.sweeper.tol:
            self.descent.follow(lam, fit.point)
        sigma, tau = self._scale(fit, LOSS), self._scale(fit, PENALTY)
        if lam == 0 and penalty.fitted:
            tau = penalty.best_scale(fit.theta[: data.p])
        theta, objective = fit.theta[: len(data.norms)], fit.loss + lam * fit.penalty
        return Points.single(lam, theta, sigma, tau, objective, fit.gap)

    def _is_known_null(self, lam: float) -> bool:
        limit = vars(self).get("_limit")
        return bool(limit and lam >= limit[0] * (1 - NUDGE))

    def _solve(self, lam: float) -> Solution:
        try:
            if lam > 0 and self._may_be_null(lam) and self._limit is not None:
                _, null = self._limit
                if self._is_known_null(lam) and null.gap <= self.sweeper.tol:
                    return null
            return self.sweeper.solve(lam)
        except Unbounded:
            raise unbounded(self.model) from None

    def _may_be_null(self, lam: float) -> bool:
        """Whether lam_max is known or worth finding: it costs several solves, which most lams can spare."""
        if "_limit" in vars(self) or self.solved:
            return "_limit" in vars(self)
        if self.program.forced_size:  # then the least penalty is not known to be 0
            return True
        return costs_nothing(self.program, self.sweeper.solve(lam * JUST_ABOVE))

    @cached_property
    @quietly
    def _limit(self) -> tuple[float, Solution] | None:
        try:
            return find_limit(self.sweeper)
        except Unbounded:  # at some lam, which may not be one that is asked for
            return None

    def _scale(self, fit: Solution, role: int) -> float:
        """The scale of the role's first term that fits one."""
        fitted = [term.function.fitted for term in self.program.roles[role]]
        if not any(fitted):
            return 1.0
        return self.program.answers(role, fit.point.rows, fit.point.columns)[fitted.index(True)][1]

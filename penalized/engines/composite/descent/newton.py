"""Damped Newton steps on the normal map of a smooth function plus direct terms.

The unknown is ``a = theta + steps * v``, which the proximal maps split. So a line search along a keeps every
trial on the graphs, with exact zeros and ties, and can change many faces in one step.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ....terms import Function, Prox
from ..program import Program
from ..settings import (
    DAMPING,
    GOAL,
    JITTER,
    LONG_STEP,
    LONGER,
    MEMORY,
    ROUGHEST,
    ROUNDING,
    SETTLED,
    SHORT_STEP,
    SHORTER,
    SHORTEST,
    STEPS,
)
from .equalities import Equalities
from .face import SIZE, Face
from .quadratic import Wide
from .smooth import Curved
from .step import BASE, DIRECTION, IMBALANCE, PRICED, THETA, A, V, aim, find_ray, find_ray_by_rows, measure
from .system import MULTIPLIERS, System
from .trend import extrapolate

History = list[tuple[float, np.ndarray]]  # lams, each with a *state*: theta, v and multipliers, end to end


class Trial:
    """A point on a ray. Each direct term writes its own stretch of it; the entries after them are free."""

    def __init__(self, functions: list[Function], ray: np.ndarray) -> None:
        self.rows, self.block = np.zeros((IMBALANCE + 1, ray.shape[1])), np.zeros(ray.shape[1], np.int64)
        self.theta, self.imbalance, self.maps, start = self.rows[THETA], self.rows[IMBALANCE], [], 0
        for function in functions:
            own = slice(start, start := start + function.size)
            out = Prox._make([*self.rows[:IMBALANCE, own], self.block[own], np.ones(1)])
            self.maps.append((function.prox, ray[A, own], ray[PRICED, own], out))
        self.free, self.free_a = self.theta[start:], ray[A, start:]
        self.force = self.unbalanced = math.inf  # the norms of the loss's forces and of the imbalance
        self.error = math.inf

    def split(self) -> None:
        for prox, a, steps, out in self.maps:
            prox(a, steps, out)
        self.free[:] = self.free_a


class Newton:
    """Its vectors have the entries of theta in ``order``, in which each direct term's are together."""

    def __init__(self, program: Program, kind: type[Curved]) -> None:
        self.program, parts, width = program, program.direct.parts, program.width
        held = np.concatenate([np.empty(0, np.int64), *(part.entries for part in parts)])
        self.order = order = np.append(held, np.flatnonzero(np.bincount(held, minlength=width) == 0))
        self.smooth, give = kind(program, order), program.column_give[order]
        sizes = [*(part.function.size for part in parts), width - len(held)]
        face = Face.empty(np.repeat(np.cumsum([0, *sizes[:-1]]), sizes), 1 / give, kind.formed)
        self.find_ray = find_ray_by_rows if kind is Wide else find_ray
        self.system = System.on(face, Equalities.of(program), order)
        self.equalities = self.system.equalities, self.system.targets, self.system.short[MULTIPLIERS]
        self.ray = np.vstack([np.zeros((PRICED + 1, width)), program.column_step[order], give])
        self.trials = [Trial([part.function for part in parts], self.ray) for _ in range(2)]

    @property
    def directions(self) -> int:
        """Of the face on which the last step was taken."""
        return int(self.system.face.counts[SIZE])

    def follow(self, known: History, lams: np.ndarray, force: float) -> np.ndarray:
        """The states at these lams, one in each row, up to the first that cannot be solved."""
        first, lams = len(known), np.append([lam for lam, _ in known], lams)
        states, scratch = (np.empty((count, len(known[0][1]))) for count in (len(lams), MEMORY))
        states[:first] = [state for _, state in known]
        for at, lam in enumerate(lams[first:].tolist(), first):
            extrapolate(lams, states, at, self.system.face.masses, scratch)
            if (reached := self.solve(lam, states[at], force)) is None:
                return states[first:at]
            force = reached
        return states[first:]

    def solve(self, lam: float, state: np.ndarray, force: float) -> float | None:
        """Solve in place from a guess at theta, v and the multipliers, end to end.

        Returns the size of the loss's forces, of which ``force`` is a guess, or None if it gets nowhere.
        """
        smooth, ray, (point, trial), multipliers = self.smooth, self.ray, self.trials, self.equalities[-1]
        width, size = self.program.width, self.program.size
        theta, v, multipliers[:] = state[:width], state[width : 2 * width], state[2 * width :]
        aim(ray, lam, LONG_STEP * size / force, theta, v, 1.0)
        self._judge(lam, point, trial)
        length, damped = 1.0, False
        for _ in range(STEPS):
            if point.error <= GOAL + ROUNDING * width**0.5 * smooth.first_force / point.force:
                theta[:], v[:], state[2 * width :] = point.theta, lam * point.rows[V], multipliers
                return point.force
            if not point.error < math.inf or (hessian := smooth.hessian()) is None:
                break
            if not damped:  # most lams need only whole, undamped steps
                damped = not (self._step(lam, point, hessian, 0.0, 1.0) and self._judge(lam, trial, point))
            if damped:
                if not self._step(lam, point, hessian, DAMPING, length):
                    break
                length = min(LONGER * self._search(lam, trial, point, length), 1.0)
            point, trial = trial, point
        return None

    def _judge(self, lam: float, trial: Trial, point: Trial) -> bool:
        """Put the trial where the ray stands, and say whether it is better than the point."""
        trial.split()
        trial.force = self.smooth.gradient(lam, trial.theta, trial.imbalance)
        trial.unbalanced, mismatch, better = measure(trial.rows, point.rows, self.ray, lam, *self.equalities)
        trial.error = trial.unbalanced / trial.force + mismatch / self.program.size
        return bool(better)

    def _step(self, lam: float, point: Trial, hessian: Any, damping: float, length: float) -> bool:
        """Lay the ray along the Newton step from the point, and stand at this length, if there is one."""
        size, error = self.program.size, point.error
        usual = self.smooth.first_force / size  # a stiffness
        spring = damping * point.unbalanced / size + JITTER * usual
        accuracy = point.force * max(ROUGHEST * min(error, 1.0) * error, GOAL / 4)
        steps = SHORT_STEP / usual, LONG_STEP * size / point.force if error > SETTLED else SHORT_STEP / usual
        if self.smooth.exact_step:
            steps = self.smooth.exact_step, self.smooth.exact_step
        at = point.rows, point.block
        return bool(self.find_ray(self.system, hessian, *at, self.ray, lam, spring, accuracy, steps, length))

    def _search(self, lam: float, trial: Trial, point: Trial, length: float) -> float:
        """Come back along the ray until the trial is better, or the length is `SHORTEST`. Returns it."""
        while not self._judge(lam, trial, point) and length >= SHORTEST:
            length *= SHORTER
            self.ray[A] = self.ray[BASE] + length * self.ray[DIRECTION]
        return length

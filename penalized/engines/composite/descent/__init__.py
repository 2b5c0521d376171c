"""The quick way along the path, for programs whose coupled terms are smooth but for a few equalities."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ..points import Point
from ..program import Program
from ..settings import BATCH_SIZE, EARLY, FEWEST_COLUMNS, KEPT_GRAM, LADDER, LONG_STEP, MEMORY, SPAN, SPARE
from ..sweeper import Sweeper, strides_ahead
from ..working_set import WorkingSet
from .certificate import Batch, certify
from .diagonal import Diagonal
from .equalities import Equalities
from .newton import History, Newton
from .quadratic import Quadratic, Wide
from .smooth import Curved, Scattered


class Descent:
    """Solves on the working set, and certifies on all columns, a batch of lams at a time."""

    def __init__(self, sweeper: Sweeper, kind: type[Curved]) -> None:
        program, width = sweeper.program, sweeper.program.width
        self.sweeper, self.program, self.snap = sweeper, program, sweeper.snap
        self.smooth, self.equalities = kind(program, np.arange(width)), Equalities.of(program)
        # A gradient reads all rows of the columns in use, unless a Gram matrix stands in for them.
        gram = kind is Quadratic
        self.working_set = WorkingSet(program, spare=width if gram else SPARE, tall_too=not gram)
        self.newton: Newton | None = None
        self.reached: tuple[float, np.ndarray] | None = None  # unless the general solver has been since
        self.force, self.kinked = self.smooth.first_force, False  # as the loss is where sigma is 0
        self.history: History = [(np.inf, np.zeros(2 * width + len(self.equalities.rows)))]

    @staticmethod
    def of(sweeper: Sweeper, signal: bool) -> Descent | None:
        """None if the program is of another kind, or has equalities that `Snap` would make exact."""
        if not Curved.suits(program := sweeper.program):
            return None
        if signal and not Diagonal.suits(program):  # then sparse factorisations are far quicker
            return None
        descent = Descent(sweeper, Quadratic if Quadratic.suits(program) else Curved)
        if descent.working_set.wide and not (Quadratic.suits(program) or Scattered.suits(program)):
            return None  # see `Curved.widest`
        simple = np.isin(descent.equalities.rows, descent.snap.rows).any()
        return descent if 0 < descent.force < np.inf and not simple else None

    def follow(self, lam: float, point: Point) -> None:
        """Go on from a solution that was found in another way."""
        state = np.concatenate([point.theta, point.columns.v, point.rows.v[self.equalities.rows]])
        self.history, self.force = [*self.history[-1:], (lam, state)], point.force
        self.kinked = np.isinf(np.delete(point.rows.stiffness, self.equalities.rows)).any()

    def hand_over(self) -> None:
        """Let the general solver start from the last point that was reached, certified or not."""
        if self.reached:
            (lam, state), width, self.reached = self.reached, self.program.width, None
            pulls = np.zeros(self.program.matrix.height)
            pulls[self.equalities.rows] = state[2 * width :]
            self.sweeper.start_from(lam, state[:width], pulls)

    def advance(self, lams: np.ndarray) -> Batch | None:
        """Certified fits at one or more of the first lams, if it can find them."""
        program, working = self.program, self.working_set
        if self.kinked or not lams[0]:
            return None
        lams = lams[lams > 0][: max(BATCH_SIZE // max(program.width, program.matrix.height), 1)]
        if not working.suits:
            return self._certified(lams)
        while True:  # by stepping stones if the first lam is far, so that the working set stays small
            reach = SPAN * min(self.history[-1][0], self._top)
            ahead = lams[lams >= reach] if lams[0] >= reach else np.array([reach])
            working.prune(self.history[-1][1][: program.width])
            self._widen(ahead[-1], _line(self.history, ahead[-1]))
            if (batch := self._certified(ahead)) is None or lams[0] >= reach:
                return batch

    @cached_property
    def _top(self) -> float:
        """Roughly, a lam from which the direct terms hold theta at 0; else 0."""
        program, (_, usual, _) = self.program, self.sweeper.usual_forces
        v = -program.matrix.transposed_times(self.smooth.at.v * program.in_loss)
        for factor in LADDER if usual else ():
            lam = factor * self.smooth.first_force / usual
            at = program.direct.prox(program.column_step * v, program.column_step, (1.0, lam, 1.0))
            if not at.z[program.held_at_zero].any():
                return float(lam)
        return 0.0

    def _certified(self, lams: np.ndarray) -> Batch | None:
        """The leading fits that pass the certificate. The working set grows until there is one."""
        working, history = self.working_set, self.history
        while batch := self._descend(lams, history):
            count = int(np.append(batch.gaps <= self.sweeper.tol, False).argmin())
            reached = list(zip(batch.lams.tolist(), batch.states, strict=True))
            widened = count < len(reached) and working.pays and self._widen(*reached[count])
            self.reached, history = reached[max(count - 1, 0)], reached[:1]
            if count:
                self.history = [*self.history, *reached[:count]][-MEMORY:]
                self.force = batch.forces[count - 1]
                return batch.first(count)
            if not widened:
                break
        return None

    def _widen(self, lam: float, state: np.ndarray) -> bool:
        program = self.program
        theta, v = state[: 2 * program.width].reshape(2, -1)
        steps = LONG_STEP * program.size / self.force * program.column_step
        return self.working_set.widen(theta, v, steps, (1.0, EARLY * lam, 1.0))

    def _kind(self, part: Program) -> type[Curved] | None:
        """The form in which steps on these columns are cheapest; None if the general solver's are."""
        kind, height = type(self.smooth), self.working_set.height
        if Diagonal.suits(part):
            return Diagonal
        if Scattered.suits(part):
            return Scattered
        narrow = part.width <= min(max(FEWEST_COLUMNS, kind.widest * height), KEPT_GRAM)
        if narrow and not (self.newton and self.newton.directions > height):
            return kind
        if kind is Quadratic and height <= KEPT_GRAM and Wide.suits(part):
            return Wide
        return kind if narrow else None

    def _descend(self, lams: np.ndarray, history: History) -> Batch | None:
        """The fits on the working set, up to the first lam at which Newton's method fails."""
        working, width = self.working_set, self.program.width
        part = working.part if working.pays else self.program
        if (kind := self._kind(part)) is None:
            return None
        if self.newton is None or self.newton.program is not part or type(self.newton.smooth) is not kind:
            self.newton = Newton(part, kind)
        columns = np.flatnonzero(working.chosen | (not working.pays))[self.newton.order]
        own = np.concatenate([columns, width + columns, 2 * width + np.arange(len(self.equalities.rows))])
        known = [(lam, state[own]) for lam, state in history]
        if not (count := len(states := self.newton.follow(known, lams, self.force))):
            return None
        thetas = np.zeros((count, width))
        thetas[:, columns], multipliers = states[:, : part.width], states[:, 2 * part.width :]
        return certify(self.smooth, self.equalities, self.snap, lams[:count], thetas, multipliers)


def _line(history: History, lam: float) -> np.ndarray:
    """The line through the last two states, at lam, however far ahead that is."""
    (far, before), (near, last) = history[-2:][0], history[-1]
    return last + strides_ahead(far, near, lam, unlimited=True) * (last - before)

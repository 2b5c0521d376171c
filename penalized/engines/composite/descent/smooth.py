"""The coupled terms, where they are smooth, as a function of theta with a gradient and a Hessian."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ....compiled import blas
from ....compiled.blas import norm
from ....compiled.compile import kernel
from ....terms.box import Box
from ....terms.rewritable import FITTED, SMOOTH, Rewritable
from ....terms.table import Table
from ..basis import Basis
from ..by_columns import ByColumns
from ..dense import add_gram, square
from ..program import Program
from ..settings import LAG, MOST_EQUALITIES, SLACK, VANISHING, WIDEST
from ..springs import Springs
from ..stack import LOSS, PENALTY


class Reading(NamedTuple):
    """The coupled terms at several fits, one in each row."""

    pulls: np.ndarray
    values: np.ndarray  # of each role, before its price
    scales: np.ndarray  # of each term


class Curved:
    """Any smooth terms. Vectors have the entries of theta in ``order``."""

    widest = 2  # times the rows: on more columns a Newton step is cheaper by rows

    def __init__(self, program: Program, order: np.ndarray) -> None:
        self.program, self.order, self.steps = program, order, VANISHING * program.row_step
        self.loss_give = program.row_give * program.in_loss
        self.at = program.coupled.prox(program.offset, self.steps, (1.0, 1.0, 0.0))  # the latest point
        self.first_force = norm(self.at.v, self.loss_give)

    def gradient(self, lam: float, theta: np.ndarray, out: np.ndarray) -> float:
        """Write the gradient, and return the size of the loss's forces."""
        program, unordered = self.program, np.empty(len(theta))
        unordered[self.order] = theta
        self.at = program.coupled.prox(program.arguments(unordered), self.steps, (1.0, lam, 0.0))
        program.matrix.transposed_times(self.at.v).take(self.order, out=out)
        return norm(self.at.v, self.loss_give) + SLACK * self.first_force

    def hessian(self) -> np.ndarray | None:
        """Where the last gradient was, roughly; None at a kink, such as a fitted scale of 0."""
        if np.isinf(self.at.stiffness).any():
            return None
        return self._ordered(
            self._system.hessian(Springs.at(self.at), self._everything, self.program.row_step)[0]
        )

    def read(self, lams: np.ndarray, z: np.ndarray) -> Reading:
        coupled = self.program.coupled
        points = [coupled.prox(row, self.steps, (1.0, lam, 0.0)) for lam, row in zip(lams, z, strict=True)]
        values = np.array([coupled.values(row, (1.0, 1.0, 0.0)) for row in z])
        return Reading(np.array([at.v for at in points]), values, np.array([at.scale for at in points]))

    @cached_property
    def _system(self) -> ByColumns:
        return ByColumns(self.program.matrix, self.program.column_give, LAG)

    @cached_property
    def _everything(self) -> Basis:
        return Basis.picking(np.arange(self.program.width), self.program.width)

    def _ordered(self, lower: np.ndarray) -> np.ndarray:
        blas.mirror(lower)
        return lower.take(self.order, 0).take(self.order, 1) if (np.diff(self.order) != 1).any() else lower


class Quadratic(Curved):
    """Parabolas, whose Hessian is formed once, so that a gradient need not read the rows."""

    widest = WIDEST

    def __init__(self, program: Program, order: np.ndarray) -> None:
        super().__init__(program, order)
        self.curvature = float(self.at.stiffness @ self.loss_give) / np.count_nonzero(program.in_loss)
        self.lam: float | None = None

    def gradient(self, lam: float, theta: np.ndarray, out: np.ndarray) -> float:
        if lam != self.lam:
            loss, *priced = self._forms
            self.lam, self.form = (
                lam,
                (loss[0] + lam * priced[0][0], loss[1] + lam * priced[0][1]) if priced else loss,
            )
        square = self.first_force**2 + 2 * self.curvature * _gradient(*self.form, theta, out)
        return max(square, 0.0) ** 0.5 + SLACK * self.first_force

    def hessian(self) -> np.ndarray:
        return self.form[0]

    def read(self, lams: np.ndarray, z: np.ndarray) -> Reading:
        program, values = self.program, np.zeros((len(lams), 3))
        pulls = self.at.v + self.at.stiffness * (z - program.offset)
        for function, entries, role in program.coupled.parts:
            if not isinstance(function, Box):
                values[:, role] += function.values(z.take(entries, 1))
        pulls[:, ~program.in_loss] *= lams[:, None]
        return Reading(pulls, values, np.ones((len(lams), len(program.coupled.parts))))

    @cached_property
    def _forms(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The Hessian and the gradient at 0 of the loss; then of the penalty, if it has coupled terms."""
        program, forms = self.program, []
        for role in LOSS, PENALTY:
            if (mask := program.coupled.mask(role)).any():
                lower = square(program.width)
                for band in program.matrix.bands:
                    if mask[band.rows.start]:
                        full = band.matrix.shape[1] == program.width
                        add_gram(
                            lower,
                            band.matrix if full else band.padded(program.width),
                            self.at.stiffness[band.rows],
                        )
                forms.append(
                    (self._ordered(lower), program.matrix.transposed_times(mask * self.at.v)[self.order])
                )
        return forms


def smooth_kind(program: Program) -> type[Curved] | None:
    """The class that suits the coupled terms; None unless all are smooth, but for a few equalities."""
    functions = [part.function for part in program.coupled.parts]
    boxes, others = ([f for f in functions if isinstance(f, Box) == box] for box in (True, False))
    if sum(box.size for box in boxes) > MOST_EQUALITIES or any(
        (box.lower < box.upper).any() for box in boxes
    ):
        return None
    if all(isinstance(f, Table) and not (f.knots.size or f.fitted) for f in others):
        return Quadratic
    return Curved if all(map(_is_smooth, others)) else None


def _is_smooth(function: Rewritable) -> bool:
    """Whether it is, except perhaps where a scale or a norm is 0."""
    return function.precedence in (FITTED, SMOOTH) or function.square_weights() is not None


@kernel
def _gradient(gram: np.ndarray, linear: np.ndarray, theta: np.ndarray, out: np.ndarray) -> float:
    """Returns the quadratic's value."""
    blas.gram_times(gram, theta, blas.mostly_zero(theta), out)
    value = 0.0
    for i in range(len(theta)):
        value += theta[i] * (linear[i] + out[i] / 2)
        out[i] += linear[i]
    return value

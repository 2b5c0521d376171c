"""Coupled terms that are parabolas, so that their Hessian is known once and for all."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from ....compiled import blas
from ....compiled.block import Block, dot_row, transposed_times
from ....compiled.compile import inner, kernel
from ....terms.box import Box
from ....terms.table import Table
from ..dense import add_gram, square
from ..program import Program
from ..settings import SLACK, VANISHING, WIDEST
from ..stack import CONSTRAINT, LOSS, PENALTY, only
from .by_rows import ByRows
from .hessian import Hessian
from .smooth import Curved, Reading


class Quadratic(Curved):
    """The Hessian is a Gram matrix, so a gradient need not read the rows."""

    widest = WIDEST

    @staticmethod
    def suits(program: Program) -> bool:
        others = (part.function for part in program.coupled.parts if not isinstance(part.function, Box))
        return all(isinstance(f, Table) and not (f.knots.size or f.fitted) for f in others)

    def __init__(self, program: Program, order: np.ndarray) -> None:
        super().__init__(program, order)
        self.curvature = float(self.at.stiffness @ self.loss_give) / np.count_nonzero(program.in_loss)
        self.priced, self.lam = bool(program.coupled.mask(PENALTY).any()), 0.0

    def gradient(self, lam: float, theta: np.ndarray, out: np.ndarray) -> float:
        if lam != self.lam and (self.priced or not self.lam):  # lam is positive
            self.lam, self.form = lam, self._form(lam)
        square = self.first_force**2 + 2 * self.curvature * self._evaluate(*self.form, theta, out)
        return max(square, 0.0) ** 0.5 + SLACK * self.first_force

    def hessian(self) -> Any:
        return self.form[0]

    def read(self, lams: np.ndarray, z: np.ndarray) -> Reading:
        program, values = self.program, np.zeros((len(lams), 3))
        pulls = self.at.v + self.at.stiffness * (z - program.offset)
        for function, entries, role in program.coupled.parts:
            if not isinstance(function, Box):
                values[:, role] += function.values(z.take(entries, 1))
        pulls[:, ~program.in_loss] *= lams[:, None]
        return Reading(pulls, values, np.ones((len(lams), len(program.coupled.parts))))

    def _evaluate(self, hessian: Any, slope: np.ndarray, theta: np.ndarray, out: np.ndarray) -> float:
        """Write the gradient, and return the rise from 0."""
        return _by_gram(hessian.gram, slope, theta, out)

    def _form(self, lam: float) -> tuple[Any, np.ndarray]:
        """The Hessian, and the gradient at 0."""
        if not self.priced:
            return Hessian(self._gram_of[LOSS]), self._slope_of[LOSS]
        return Hessian(self._gram_of[LOSS] + lam * self._gram_of[PENALTY]), self._slope(lam)

    def _slope(self, lam: float) -> np.ndarray:
        return self._slope_of[LOSS] + lam * self._slope_of[PENALTY]

    @cached_property
    def _slope_of(self) -> np.ndarray:
        """Each role's gradient at 0."""
        program, slopes = self.program, np.zeros((3, self.program.width))
        for part, band in zip(program.coupled.parts, program.matrix.bands, strict=True):
            slopes[part.role, : band.matrix.shape[1]] += band.transposed_times(self.at.v)
        return slopes.take(self.order, 1)

    @cached_property
    def _gram_of(self) -> list[np.ndarray]:
        """The loss's Hessian; then the penalty's, if it has coupled terms."""
        program, width = self.program, self.program.width
        grams = [square(width) for _ in range(1 + self.priced)]
        for part, band in zip(program.coupled.parts, program.matrix.bands, strict=True):
            if part.role != CONSTRAINT:
                matrix = band.matrix if band.matrix.shape[1] == width else band.padded(width)
                add_gram(grams[part.role], matrix, self.at.stiffness[band.rows])
        for gram in grams:
            blas.mirror(gram)
        return [*map(self._ordered, grams)]


class Wide(Quadratic):
    """The Hessian is ``A'A + diag(ridge)``, and A has too few rows for that to be worth forming."""

    formed = False

    @staticmethod
    def suits(program: Program) -> bool:
        """Whether a `Quadratic` has one loss, no equalities, at most ridges, and no blocks that press."""
        loss, *others = program.matrix.bands
        typical = program.size * program.column_unit
        return (
            loss.matrix.shape[1] == program.width
            and all(part.role == PENALTY for part in program.coupled.parts[1:])
            and all(((band.matrix != 0).sum(axis=1) <= 1).all() for band in others)
            and not program.direct.prox(typical, VANISHING * program.column_step, only(PENALTY)).press.any()
        )

    def __init__(self, program: Program, order: np.ndarray) -> None:
        super().__init__(program, order)
        (loss, *others), stiffness = program.matrix.bands, self.at.stiffness
        ridges = (stiffness[band.rows] @ band.matrix**2 for band in others)
        self.ridge = sum(ridges, np.zeros(len(order)))[order]
        self.rows = ByRows.of(loss.matrix.T[order] * np.sqrt(stiffness[loss.rows]))
        self.image = np.empty(loss.matrix.shape[0])

    def _evaluate(self, hessian: ByRows, slope: np.ndarray, theta: np.ndarray, out: np.ndarray) -> float:
        return _by_rows(hessian.columns, hessian.ridge, slope, theta, self.image, out)

    def _form(self, lam: float) -> tuple[ByRows, np.ndarray]:
        self.rows.ridge[:] = lam * self.ridge
        return self.rows, self._slope(lam)


@kernel
def _by_gram(gram: np.ndarray, slope: np.ndarray, theta: np.ndarray, out: np.ndarray) -> float:
    blas.gram_times(gram, theta, blas.mostly_zero(theta), out)
    return _add_slope(slope, theta, out)


@kernel
def _by_rows(
    columns: Block,
    ridge: np.ndarray,
    slope: np.ndarray,
    theta: np.ndarray,
    image: np.ndarray,
    out: np.ndarray,
) -> float:
    transposed_times(columns, theta, image)
    for i in range(len(theta)):
        out[i] = dot_row(columns, i, image) + ridge[i] * theta[i]
    return _add_slope(slope, theta, out)


@inner
def _add_slope(slope: np.ndarray, theta: np.ndarray, out: np.ndarray) -> float:
    """Turn ``Hessian @ theta`` into the gradient. Returns the quadratic's value."""
    value = 0.0
    for i in range(len(theta)):
        value += theta[i] * (slope[i] + out[i] / 2)
        out[i] += slope[i]
    return value

"""The coupled terms, where they are smooth, as a function of theta with a gradient and a Hessian."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ....compiled.blas import norm
from ....compiled.block import as_block
from ....compiled.compile import kernel
from ....compiled.gram import Gram
from ....terms.box import Box
from ....terms.rewritable import FITTED, SMOOTH
from ....terms.table import Table
from ..dense import square
from ..program import Program
from ..settings import FEWEST_COLUMNS, LAG, MOST_EQUALITIES, SLACK, SPARSER, VANISHING
from .hessian import Hessian


class Reading(NamedTuple):
    """The coupled terms at several fits, one in each row."""

    pulls: np.ndarray
    values: np.ndarray  # of each role, before its price
    scales: np.ndarray  # of each term


class Curved:
    """Any smooth terms. Vectors have the entries of theta in ``order``."""

    widest = 2  # times the rows: on more columns a Newton step is cheaper by rows
    formed = True  # whether the Hessian is a matrix, which can be factored
    exact_step = 0.0  # a multiple of `Program.column_step` that is the last Hessian's inverse, if any is

    @staticmethod
    def suits(program: Program) -> bool:
        """Whether all coupled terms are smooth, away from a scale or norm of 0, but for a few equalities."""
        functions = [part.function for part in program.coupled.parts]
        boxes, others = ([f for f in functions if isinstance(f, Box) == box] for box in (True, False))
        return (
            sum(box.size for box in boxes) <= MOST_EQUALITIES
            and not any((box.lower < box.upper).any() for box in boxes)
            and all(f.precedence in (FITTED, SMOOTH) or f.square_weights() is not None for f in others)
        )

    def __init__(self, program: Program, order: np.ndarray) -> None:
        self.program, self.order, self.steps = program, order, VANISHING * program.row_step
        self.loss_give, self.shuffled = program.row_give * program.in_loss, (np.diff(order) != 1).any()
        self.at = program.coupled.prox(program.offset, self.steps, (1.0, 1.0, 0.0))  # the latest point
        self.first_force = norm(self.at.v, self.loss_give)

    def gradient(self, lam: float, theta: np.ndarray, out: np.ndarray) -> float:
        """Write the gradient, and return the size of the loss's forces."""
        program, unordered = self.program, np.empty(len(theta))
        unordered[self.order] = theta
        self.at = program.coupled.prox(program.arguments(unordered), self.steps, (1.0, lam, 0.0))
        program.matrix.transposed_times(self.at.v).take(self.order, out=out)
        return norm(self.at.v, self.loss_give) + SLACK * self.first_force

    def hessian(self) -> Any:
        """Where the last gradient was, roughly; None at a kink, such as a fitted scale of 0."""
        at, bands = self.at, self.program.matrix.bands
        if not at.stiffness.max() < np.inf:
            return None
        forces, pulls = at.stiffness * at.slide, np.zeros((len(bands), self.program.width))
        for band, pull in zip(bands, pulls, strict=True):  # a smooth term slides as a whole, if at all
            if resistance := forces[band.rows] @ at.slide[band.rows]:
                pull[: band.matrix.shape[1]] = band.transposed_times(forces) / resistance**0.5
        return self._hessian(at.stiffness, pulls)

    def read(self, lams: np.ndarray, z: np.ndarray) -> Reading:
        coupled, values = self.program.coupled, np.zeros((len(lams), 3))
        points = [coupled.prox(row, self.steps, (1.0, lam, 0.0)) for lam, row in zip(lams, z, strict=True)]
        scales = np.array([at.scale for at in points])
        for (function, entries, role), own in zip(coupled.parts, scales.T, strict=True):
            if not isinstance(function, Box):
                rows = z.take(entries, 1)
                known = isinstance(function, Table) and function.fitted  # which saves a search for each scale
                values[:, role] += (
                    [*map(function.costs, rows, own)] @ function.weights if known else function.values(rows)
                )
        return Reading(np.array([at.v for at in points]), values, scales)

    def _hessian(self, stiffness: np.ndarray, pulls: np.ndarray) -> Hessian:
        total = square(self.program.width)
        for band, gram, pull in zip(self.program.matrix.bands, self._grams, pulls, strict=True):
            _add_band(*gram.at(stiffness[band.rows]), pull, total)
        return Hessian(self._ordered(total))

    @cached_property
    def _grams(self) -> list[Gram]:
        bands = self.program.matrix.bands
        return [Gram(band.block, band.matrix.shape, self.program.column_give, LAG) for band in bands]

    def _ordered(self, matrix: np.ndarray) -> np.ndarray:
        return matrix.take(self.order, 0).take(self.order, 1) if self.shuffled else matrix


class Scattered(Curved):
    """Smooth terms of a large, sparse K, whose Hessian is left unformed."""

    formed = False

    @staticmethod
    def suits(program: Program) -> bool:
        """Whether a product with K costs a small part of one with a Gram matrix."""
        bands = [band.matrix for band in program.matrix.bands]
        few = SPARSER * sum(matrix.size for matrix in bands) < program.width**2
        return few and program.width > FEWEST_COLUMNS and sparse.issparse(bands[0])

    def __init__(self, program: Program, order: np.ndarray) -> None:
        super().__init__(program, order)
        bands = [sparse.csr_array(band.padded(program.width)) for band in program.matrix.bands]
        matrix = sparse.vstack(bands, format="csr")[:, order]
        self.rows, self.squares = as_block(matrix), matrix.T**2

    def _hessian(self, stiffness: np.ndarray, pulls: np.ndarray) -> Hessian:
        return Hessian.unformed(self.rows, stiffness, pulls.take(self.order, 1), self.squares @ stiffness)


@kernel
def _add_band(multiple: float, gram: np.ndarray, pull: np.ndarray, total: np.ndarray) -> None:
    """Add ``multiple * gram - pull pull'`` to the leading block."""
    for i in range(len(gram)):
        row, source, amount = total[i], gram[i], pull[i]
        for j in range(len(source)):
            row[j] += multiple * source[j] - amount * pull[j]

"""Squares of single entries, as when a signal is denoised. The fit is then one proximal map."""

from __future__ import annotations

import numpy as np

from ....terms.pieces import close
from ..program import Program
from .hessian import Hessian
from .quadratic import Quadratic
from .smooth import Scattered


class Diagonal(Scattered):
    """With the Hessian's inverse for steps the imbalance is linear in a, so one Newton step ends it."""

    @staticmethod
    def suits(program: Program) -> bool:
        """Whether the Hessian is a multiple of ``1 / column_step`` at every lam."""
        bands, step = program.matrix.bands, program.column_step
        if not all(band.thin and np.diff(band.matrix.indptr).max() == 1 for band in bands):
            return False
        if not Quadratic.suits(program):
            return False
        stiffness = program.coupled.prox(program.offset, program.row_step, (1.0, 1.0, 1.0)).stiffness
        shares = (stiffness[band.rows] @ band.padded(program.width) ** 2 * step for band in bands)
        return all(close(share, share[:1]).all() and 0 < share[0] < np.inf for share in shares)

    def _hessian(self, stiffness: np.ndarray, pulls: np.ndarray) -> Hessian:
        hessian = super()._hessian(stiffness, pulls)
        self.exact_step = float(1 / (hessian.diagonal[0] * self.program.column_step[self.order[0]]))
        return hessian

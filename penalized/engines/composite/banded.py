"""The Newton system of the thin bands, by a sparse factorisation."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from .basis import Basis
from .faces import Faces
from .matrix import Matrix
from .points import Sides
from .settings import JITTER


class Banded:
    """The unknowns are y, the rows' slides, and the pulls of stiff rows. Other bands are left out."""

    def __init__(self, matrix: Matrix, faces: Faces) -> None:
        rows, basis, apart, steps, rigid = faces
        slides, self.basis = Basis.of(rows, steps).slides(), basis
        self.image = sparse.hstack([basis.image(matrix.thin), -slides.matrix()], format="csr")
        self.apart = apart = apart[np.diff(self.image.indptr)[apart] > 0]
        self.soft = rows.softened(rigid * steps).stiffness * (np.diff(matrix.thin.indptr) > 0)
        self.soft[apart] = 0.0
        hessian, border = self.image.T @ (self.image * self.soft[:, None]), self.image[apart]
        stiffness = np.append(basis.stiffness, slides.stiffness)
        sizes = hessian.diagonal() + stiffness + np.append(basis.usual, slides.usual)
        diagonal = np.append(stiffness + JITTER * sizes, -1 / rows.stiffness[apart] - JITTER * steps[apart])
        whole = (
            sparse.block_array([[hessian, border.T], [border, None]]) + sparse.diags_array(diagonal)
        ).tocsc()
        self.unit = np.append(sizes, border**2 @ (1 / sizes)) ** -0.5
        whole.data *= self.unit[whole.indices] * np.repeat(self.unit, np.diff(whole.indptr))
        self.factor = splu(whole, diag_pivot_thresh=0.1, panel_size=1, relax=1)

    def solve(self, errors: Sides) -> Sides:
        rhs = np.append(self.image.T @ (self.soft * errors.rows), errors.rows[self.apart])
        rhs[: self.basis.width] += self.basis.transposed_times(errors.columns)
        x, width = -self.unit * self.factor.solve(self.unit * rhs), self.image.shape[1]
        pull = self.soft * (self.image @ x[:width] + errors.rows)
        pull[self.apart] = x[width:]
        return Sides(pull, self.basis.times(x[: self.basis.width]))

    def motion(self, forces: np.ndarray) -> np.ndarray:
        """How y yields to each column of ``forces``."""
        width, unit = self.basis.width, self.unit[: self.basis.width, None]
        rhs = np.zeros((len(self.unit), forces.shape[1]), order="F")
        rhs[:width] = unit * forces
        return unit * self.factor.solve(rhs)[:width]

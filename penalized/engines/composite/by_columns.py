"""The Newton system in the coordinates of the face: ``S' K' Ho K S + diag(stiffness)``."""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from ...compiled.gram import Gram
from .basis import Basis, add_projected
from .dense import add_gram, solve_semidefinite, square
from .faces import Faces
from .matrix import Matrix
from .points import Sides
from .settings import JITTER, KEPT_GRAM
from .springs import Springs


class ByColumns:
    """On tall data it keeps each band's Gram matrix, and updates it by the rows whose stiffness changes."""

    def __init__(self, matrix: Matrix, column_give: np.ndarray, lag: float = JITTER) -> None:
        self.matrix, self.column_give, self.lag = matrix, column_give, lag
        self.tall = matrix.width <= min(matrix.bands[0].matrix.shape[0] * 2, KEPT_GRAM)
        self.grams: dict[int, Gram] = {}

    def solve(self, faces: Faces, errors: Sides) -> Sides:
        matrix, (rows, basis, apart, steps, rigid) = self.matrix, faces
        border = basis.image(matrix.combinations(Basis.picking(apart, matrix.height))) if apart.size else None
        if border is not None:
            apart, border = apart[border.any(axis=1)], border[border.any(axis=1)]
        soft = rows.softened(rigid * steps)
        soft.stiffness[apart] = 0.0
        hessian, sizes = self.hessian(soft, basis, steps)
        rhs = -basis.transposed_times(errors.columns + matrix.transposed_times(soft.force(errors.rows)))
        if border is None or not apart.size:
            y, pulls = solve_semidefinite(hessian, sizes, rhs), np.empty(0)
        else:
            give = 1 / rows.stiffness[apart] + JITTER * steps[apart]
            y, pulls = _solve_bordered(hessian, sizes, border, give, np.append(rhs, -errors.rows[apart]))
        move = basis.times(y)
        pull = soft.force(matrix.times(move) + errors.rows)
        pull[apart] = pulls
        return Sides(pull, move)

    def hessian(self, rows: Springs, basis: Basis, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Its lower triangle, and its diagonal before the slides of the rows are minimised out."""
        hessian = square(basis.width)
        for k, band in enumerate(self.matrix.bands):
            if not self.tall:
                add_gram(hessian, basis.image(band.matrix), rows.stiffness[band.rows])
                continue
            if k not in self.grams:
                self.grams[k] = Gram(band.block, band.matrix.shape, self.column_give, self.lag)
            multiple, gram = self.grams[k].at(rows.stiffness[band.rows])
            add_projected(basis, multiple, gram, np.zeros((basis.width - basis.free, len(gram))), hessian)
        diagonal = hessian.reshape(-1)[:: basis.width + 1]
        diagonal += basis.stiffness
        sizes = diagonal + basis.usual
        if rows.slide.any():
            slides = Basis.of(rows, steps).slides()
            forces = slides._replace(values=slides.values * rows.stiffness[slides.rows])
            resistance = forces.transposed_times(rows.slide) + slides.stiffness
            pulls = basis.image(self.matrix.combinations(forces))
            add_gram(hessian, pulls, 1 / np.where(resistance > 0, resistance, np.inf), -1.0)
        return hessian, sizes


def _solve_bordered(
    lower: np.ndarray, sizes: np.ndarray, border: np.ndarray, give: np.ndarray, rhs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Solve with ``[[H, B'], [B, -diag(give)]]``, scaled so that pivoting compares like with like."""
    width = len(lower)
    whole = square(len(rhs))
    whole[:width, :width], whole[width:, :width] = lower, border
    whole.reshape(-1)[:: len(rhs) + 1] += np.append(JITTER * sizes, -give)
    unit = 1 / np.sqrt(sizes)
    unit = np.append(unit, 1 / np.linalg.norm(border * unit, axis=1))
    whole *= unit * unit[:, None]
    x = unit * lapack.dsysv(whole.T, unit * rhs, 64 * len(rhs), overwrite_a=True)[2]
    return x[:width], x[width:]

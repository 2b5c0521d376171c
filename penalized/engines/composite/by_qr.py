"""The Newton system as weighted least squares, for springs too unequal to be squared into a Hessian."""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack, qr, solve_triangular

from ...data import as_array
from .basis import Basis
from .faces import Faces
from .matrix import Matrix
from .points import Sides
from .settings import VANISHING


def solve_by_qr(matrix: Matrix, faces: Faces, errors: Sides) -> Sides:
    """Solve ``stretch = A @ y + b`` and ``A' @ stretch + forces = 0``, where A has a row for each spring.

    The unknowns are the face's y and the slides of the rows. With the stiffest rows first and the columns
    pivoted, Householder's method is accurate row by row, and so are the pulls that are read from Q.
    """
    rows, basis, _, steps, rigid = faces
    slides, roots = Basis.of(rows, steps).slides(), np.sqrt(rows.softened(rigid * steps).stiffness)
    usual = np.append(basis.usual, slides.usual)
    if not (width := len(usual)):
        return Sides(roots**2 * errors.rows, np.zeros(matrix.width))
    image = np.vstack([band.sign * as_array(basis.image(band.matrix)) for band in matrix.bands])
    own, unit = np.append(basis.stiffness, slides.stiffness) + (rigid + VANISHING) * usual, usual**-0.5
    A = np.vstack([np.hstack([image, -slides.matrix().toarray()]) * roots[:, None], np.diag(own**0.5)]) * unit
    b = np.pad(roots * errors.rows, (0, width))
    forces = unit * np.pad(basis.transposed_times(errors.columns), (0, slides.width))

    order = np.argsort(-np.abs(A).max(axis=1))
    Q, R, pivots = qr(A[order], mode="raw", pivoting=True, overwrite_a=True, check_finite=False)
    turned, y, stretch = lapack.dormqr("L", "T", *Q, b[order], 1)[0], np.empty(width), np.empty(len(b))
    borne = -solve_triangular(R, forces[pivots], trans="T", check_finite=False)
    y[pivots] = solve_triangular(R, borne - turned[:width], check_finite=False)
    stretch[order] = lapack.dormqr("L", "N", *Q, np.append(borne, turned[width:]), 1)[0]
    return Sides(roots * stretch[: matrix.height], basis.times((unit * y)[: basis.width]))

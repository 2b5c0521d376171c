"""The Newton system of the thin bands, by a sparse factorisation."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from ...compiled.compile import kernel
from .basis import Basis
from .faces import Faces
from .matrix import Matrix
from .points import Sides
from .settings import FULL, JITTER, LAST_PIVOT, RIGID

# COLAMD's order stays sparse whatever the pivots, and sets full rows aside. A definite system can keep to its
# diagonal, and so to an order for its own pattern, which fills in far less where groups overlap.
PIVOTING = {"permc_spec": "COLAMD", "diag_pivot_thresh": 0.1, "panel_size": 1, "relax": 1}
DEFINITE = PIVOTING | {"permc_spec": "MMD_AT_PLUS_A", "diag_pivot_thresh": 0.0}


class BySparseLU:
    """The unknowns are y, the rows' slides, and the pulls of stiff rows. Other bands are left out."""

    def __init__(self, matrix: Matrix, faces: Faces) -> None:
        rows, basis, apart, steps, rigid = faces
        slides, self.basis, thin = Basis.of(rows, steps).slides(), basis, matrix.thin
        self.image = _image(thin, basis, slides)
        counts, width = np.diff(self.image.indptr), self.image.shape[1]
        self.apart = apart = apart[counts[apart] > 0]
        self.soft = rows.softened(rigid * steps).stiffness * (np.diff(thin.indptr) > 0)
        self.soft[apart] = 0.0

        stiffness = np.append(basis.stiffness, slides.stiffness)
        sizes = np.bincount(self.image.indices, self.soft.repeat(counts) * self.image.data**2, width)
        sizes = sizes + stiffness + np.append(basis.usual, slides.usual)
        diagonal = np.append(stiffness + JITTER * sizes, -1 / rows.stiffness[apart] - JITTER * steps[apart])
        whole = _assemble(self.image, self.soft, apart, diagonal)
        # Scaled so that pivoting compares like with like. A fitted scale is in every equation: if its own
        # became a pivot before the last, the factors would fill up.
        shares = self.image.data**2 / sizes[self.image.indices]
        lengths = np.bincount(np.arange(len(counts)).repeat(counts), shares, len(counts))
        self.unit = np.append(sizes, lengths[apart]) ** -0.5
        filled = np.diff(whole.indptr)
        full = filled > FULL * len(filled) ** 0.5
        self.equation_unit = self.unit * np.where(full, LAST_PIVOT, 1.0)
        whole.data *= self.equation_unit[whole.indices] * self.unit.repeat(filled)
        options = PIVOTING if apart.size or full.any() else DEFINITE
        try:
            self.factor = splu(whole, **options)
        except RuntimeError:  # stiff rows that depend on each other, like the edges of a cycle, must yield
            yielding = np.sign(diagonal) * RIGID * self.equation_unit / self.unit
            self.factor = splu((whole + sparse.diags_array(yielding)).tocsc(), **options)

    def solve(self, errors: Sides) -> Sides:
        rhs = np.append((self.soft * errors.rows) @ self.image, errors.rows[self.apart])
        rhs[: self.basis.width] += self.basis.transposed_times(errors.columns)
        x, width = -self.unit * self.factor.solve(self.equation_unit * rhs), self.image.shape[1]
        pull = self.soft * (self.image @ x[:width] + errors.rows)
        pull[self.apart] = x[width:]
        return Sides(pull, self.basis.times(x[: self.basis.width]))

    def motion(self, forces: np.ndarray) -> np.ndarray:
        """How y yields to each column of ``forces``."""
        width = self.basis.width
        rhs = np.zeros((len(self.unit), forces.shape[1]), order="F")
        rhs[:width] = self.equation_unit[:width, None] * forces
        return self.unit[:width, None] * self.factor.solve(rhs)[:width]


def _image(thin: sparse.csr_array, basis: Basis, slides: Basis) -> sparse.csr_array:
    """``[K @ S, -W]``, where W holds the slides of the rows."""
    image = thin @ basis.matrix()
    return sparse.hstack([image, -slides.matrix()], format="csr") if slides.width else image


def _assemble(
    image: sparse.csr_array, soft: np.ndarray, apart: np.ndarray, diagonal: np.ndarray
) -> sparse.csc_array:
    """``[[T' diag(soft) T, B'], [B, 0]] + diag(diagonal)``, where B is the rows of T that stay ``apart``."""
    starts, size = image.indptr.astype(np.int64), len(diagonal)
    counts, places = np.diff(starts), np.full(len(soft), -1)
    places[apart] = image.shape[1] + np.arange(len(apart))
    total = size + (counts[soft > 0] ** 2).sum() + 2 * counts[apart].sum()
    (rows, columns), values = np.empty((2, total), np.int32), np.empty(total)
    rows[:size], columns[:size], values[:size] = np.arange(size), np.arange(size), diagonal
    _list_entries(
        starts,
        image.indices.astype(np.int64),
        image.data,
        soft,
        places,
        rows[size:],
        columns[size:],
        values[size:],
    )
    return sparse.csc_array((values, (rows, columns)), (size, size))


@kernel
def _list_entries(
    starts: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    soft: np.ndarray,
    places: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
) -> None:
    k = 0
    for i in range(len(soft)):
        for e in range(starts[i], starts[i + 1]):
            if places[i] >= 0:
                rows[k], columns[k], values[k] = places[i], indices[e], data[e]
                rows[k + 1], columns[k + 1], values[k + 1] = indices[e], places[i], data[e]
                k += 2
            elif soft[i] > 0:
                for other in range(starts[i], starts[i + 1]):
                    rows[k], columns[k], values[k] = (
                        indices[e],
                        indices[other],
                        soft[i] * data[e] * data[other],
                    )
                    k += 1

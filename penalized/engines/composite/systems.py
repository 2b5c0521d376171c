"""The linear system of a Newton step. With Ho and Hi the springs of the rows and of the columns,

    pull = Ho @ (K @ move + mismatch)        Hi @ move + K' @ pull + imbalance = 0

The move is confined to the face of the columns, ``move = S @ y``. What is factored depends on the shape:

    K                               unknowns                          module
    some bands are not thin         y, if the face is small enough    `by_columns`
    the same, with a large face     the pulls of the dense rows       `by_rows`
    all thin, as for a signal       y, and the pulls of stiff rows    `by_sparse_lu`

Those square K, so no spring may be stiffer than `RIGID` allows. A system that needs more goes to `by_qr`.
"""

from __future__ import annotations

import numpy as np

from .basis import Basis
from .by_columns import ByColumns
from .by_qr import solve_by_qr
from .by_rows import ByRows
from .by_sparse_lu import BySparseLU
from .faces import Faces
from .matrix import Matrix
from .points import Point, Sides
from .presses import Pressed
from .settings import LONG, QR_WORK, RIGID, STIFF
from .springs import Springs


class System:
    def __init__(self, matrix: Matrix, column_give: np.ndarray) -> None:
        self.matrix, self.by_columns, self.by_rows = matrix, ByColumns(matrix, column_give), ByRows(matrix)

    def solve(self, rows: Springs, columns: Springs, errors: Sides, steps: Sides, rigid: float) -> Sides:
        """The pull and the move that cancel ``errors``, which are the mismatch and the imbalance."""
        if np.count_nonzero(rows.press) or np.count_nonzero(columns.press):
            pressed = Pressed(self.matrix, rows, columns, errors, steps)
            taller = System(pressed.matrix, self.by_columns.column_give)
            taller.by_columns.grams = self.by_columns.grams
            found = taller.solve(*pressed.arguments, rigid)
            self.by_columns.grams.pop(len(self.matrix.bands), None)  # the others' are still of use
            return pressed.answer(found)
        faces = Faces(rows, Basis.of(columns, steps.columns), self._stiff(rows, steps), steps.rows, rigid)
        if (rigid or 1 / (rows.stiffness * steps.rows).max()) < RIGID:
            if (self.matrix.height + faces.basis.width) * faces.basis.width**2 <= QR_WORK:
                return solve_by_qr(self.matrix, faces, errors)
            faces = faces._replace(rigid=rigid and RIGID)
        dense_rows = len(self.by_rows.which)
        if not dense_rows:
            return BySparseLU(self.matrix, faces).solve(errors)
        method = self.by_rows if faces.basis.free > max(dense_rows, LONG) else self.by_columns
        return method.solve(faces, errors)

    def _stiff(self, rows: Springs, steps: Sides) -> np.ndarray:
        """The rows of mixing bands that are far stiffer than the columns in them.

        More such rows than columns depend on each other, and could not all keep pulls of their own.
        """
        found, mixing = [np.empty(0, np.int64)], self.matrix.mixing
        for band in mixing if sum(band.matrix.shape[0] for band in mixing) < self.matrix.width else ():
            stiff = rows.stiffness[band.rows] * band.squared_times(steps.columns) > STIFF
            found.append(band.rows.start + (stiff & (rows.slide[band.rows] == 0)).nonzero()[0])
        return np.concatenate(found)

    def newton_step(self, point: Point, steps: Sides, rigid: float = RIGID) -> tuple[Sides, Sides]:
        """The changes in z and in v that would solve the conditions if the point kept its faces."""
        rows, columns, matrix = Springs.at(point.rows), Springs.at(point.columns), self.matrix
        pull, move = self.solve(rows, columns, Sides(point.mismatch, point.imbalance), steps, rigid)
        dz = Sides(point.mismatch + matrix.times(move), move)
        return dz, Sides(pull, -point.imbalance - matrix.transposed_times(pull))

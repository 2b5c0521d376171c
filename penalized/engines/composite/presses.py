"""A spring that a block presses on is, for one Newton step, one more row of K with a stiffness of 1."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from ...terms.face import presses
from .matrix import Matrix
from .points import Sides
from .springs import Springs


class Pressed:
    """The same Newton system, with those rows in a last band and nothing that presses."""

    def __init__(self, matrix: Matrix, rows: Springs, columns: Springs, errors: Sides, steps: Sides) -> None:
        self.of_rows = presses(rows.press, rows.block)
        images = sparse.csr_array((self.of_rows.shape[0], matrix.width))
        for band in matrix.bands:
            if rows.press[band.rows].any():
                images += sparse.csr_array(self.of_rows[:, band.rows] @ band.padded(matrix.width))
        added = sparse.vstack([images, presses(columns.press, columns.block)])
        bands = [*((band.matrix, band.sign) for band in matrix.bands), (added, 1.0)]
        self.matrix, count = Matrix(bands, matrix.width, matrix.losses), added.shape[0]

        longer = Springs(*(np.pad(x, (0, count)) for x in rows))
        longer.stiffness[matrix.height :], longer.press[:] = 1.0, 0.0
        mismatch = np.pad(np.append(errors.rows, self.of_rows @ errors.rows), (0, count - images.shape[0]))
        self.arguments = (
            longer,
            columns._replace(press=0 * columns.press),
            Sides(mismatch, errors.columns),
            Sides(np.append(steps.rows, np.ones(count)), steps.columns),
        )

    def answer(self, found: Sides) -> Sides:
        """The pull and the move of the system that was given."""
        count, height = self.of_rows.shape
        return Sides(found.rows[:height] + found.rows[height : height + count] @ self.of_rows, found.columns)

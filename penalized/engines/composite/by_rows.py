"""The Newton system in the pulls of the dense rows: ``inv(Ho) + K @ inv(Hi) @ K'``, for wide data."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ...compiled.block import as_block
from ...compiled.gram import Gram
from ...data import as_array
from .basis import Basis
from .by_sparse_lu import BySparseLU
from .dense import add_gram, solve_semidefinite, square
from .faces import Faces
from .matrix import Matrix, combine
from .points import Sides
from .settings import VANISHING


class ByRows:
    """Thin bands count as part of Hi, which a sparse factorisation then inverts."""

    def __init__(self, matrix: Matrix) -> None:
        self.matrix, self.bands = matrix, [band for band in matrix.bands if not band.thin]
        self.which = np.r_[(*(band.rows for band in self.bands), slice(0))].astype(np.int64)
        self.grams: dict[
            bool, Gram
        ] = {}  # one for exact faces and one for smoothed, which differ in most rows

    @cached_property
    def flipped(self) -> Any:
        """The transpose of the dense rows of K."""
        parts = [band.padded(self.matrix.width).T for band in self.bands]
        if all(map(sparse.issparse, parts)):
            return sparse.hstack(parts, format="csr")
        return np.ascontiguousarray(np.hstack([*map(as_array, parts)]))

    @cached_property
    def block(self) -> Any:
        return as_block(self.flipped)

    def solve(self, faces: Faces, errors: Sides) -> Sides:
        matrix, which, (rows, basis, _, steps, rigid) = self.matrix, self.which, faces
        basis = basis._replace(stiffness=basis.stiffness + rigid * basis.usual)
        give = square(len(which))
        if len(self.bands) == len(matrix.bands):
            respond = self._add_springs(give, basis, bool(rigid))
        else:
            thin = BySparseLU(matrix, faces._replace(basis=basis))
            forces = as_array(basis.matrix().T @ self.flipped)
            give += forces.T @ thin.motion(forces)

            def respond(imbalance: np.ndarray) -> Sides:
                return thin.solve(Sides(errors.rows, imbalance))

        give.reshape(-1)[:: len(which) + 1] += 1 / (rows.stiffness + VANISHING / steps)[which]
        pull = np.zeros(matrix.height)
        rhs = (errors.rows + matrix.times(respond(errors.columns).columns))[which]
        pull[which] = _pulls(give, rhs, rows.slide[which], rows.block[which], steps[which])
        others, move = respond(errors.columns + matrix.transposed_times(pull))
        return Sides(pull + others, move)

    def _add_springs(self, give: np.ndarray, basis: Basis, exact: bool) -> Callable[[np.ndarray], Sides]:
        """Add ``K @ inv(Hi) @ K'``, and return how the columns respond to an imbalance."""
        if exact not in self.grams:
            self.grams[exact] = Gram(self.block, self.flipped.shape, np.ones(len(give)))
        weights, slides = np.zeros(basis.height), basis.slides()
        weights[basis.rows[: basis.free]] = 1 / basis.stiffness[: basis.free]
        give += np.multiply(*self.grams[exact].at(weights))
        images = np.zeros((slides.width, len(give)))
        combine(slides, 1.0, self.block, 0, *self.flipped.shape, images)
        add_gram(give, images, 1 / slides.stiffness)
        none = np.zeros(self.matrix.height)
        return lambda imbalance: Sides(
            none, -basis.times(basis.transposed_times(imbalance) / basis.stiffness)
        )


def _pulls(
    give: np.ndarray, rhs: np.ndarray, slide: np.ndarray, block: np.ndarray, steps: np.ndarray
) -> np.ndarray:
    """Solve ``give @ pull + W @ alpha = rhs`` and ``W' @ pull = 0``, where W holds the rows' slides."""
    sizes = np.where(give.diagonal() > 0, give.diagonal(), steps)
    if not slide.any():
        return solve_semidefinite(give, sizes, rhs)
    slides = slide * (block == np.unique(block[slide != 0])[:, None])
    solved = solve_semidefinite(give, sizes, np.vstack([rhs, slides]))
    small = solved[1:] @ slides.T
    return solved[0] - solve_semidefinite(small, small.diagonal().copy(), slides @ solved[0]) @ solved[1:]

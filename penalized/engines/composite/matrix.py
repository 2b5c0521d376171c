"""The linear maps of all coupled terms, one above the other."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ...compiled import block as kernels
from ...compiled.block import add_row
from ...compiled.compile import kernel
from .basis import Basis
from .settings import LONG, THIN


class Band(NamedTuple):
    """Some rows of the matrix: ``sign * matrix``, then zeros. The sign saves a copy of X."""

    matrix: Any
    sign: float
    rows: slice
    block: kernels.Block
    thin: bool  # whether it is long, with a few entries in each row, as differences and selections are

    def padded(self, width: int) -> Any:
        """A copy of the band as it stands in K."""
        matrix = self.sign * self.matrix
        if isinstance(matrix, np.ndarray):
            return np.pad(matrix, ((0, 0), (0, width - matrix.shape[1])))
        matrix.resize((matrix.shape[0], width))
        return matrix

    def transposed_times(self, v: np.ndarray) -> np.ndarray:
        """This band's part in ``K' @ v``."""
        out = np.empty(self.matrix.shape[1])
        kernels.transposed_times(self.block, self.sign * v[self.rows], out)
        return out

    def squared_times(self, x: np.ndarray) -> np.ndarray:
        out = np.empty(self.matrix.shape[0])
        kernels.row_norms(self.block, x[: self.matrix.shape[1]], out)
        return out


class Matrix:
    """K. The first ``losses`` bands belong to the loss."""

    def __init__(self, bands: Sequence[tuple[Any, float]], width: int, losses: int) -> None:
        self.bands: list[Band] = []
        self.height, self.width, self.losses = 0, width, losses
        for matrix, sign in bands:
            if sparse.issparse(matrix):
                matrix = sparse.csr_array(matrix)
                matrix.sum_duplicates()  # now, or SciPy would later reorder the values under the kernels
            else:
                matrix = np.require(matrix, float, ["C", "W"])
            rows = slice(self.height, self.height + matrix.shape[0])
            # Overlapping groups copy an entry of theta many times, but one entry a row is thin at any height.
            thin = (
                sparse.issparse(matrix)
                and min(matrix.shape) > LONG
                and matrix.nnz <= max(THIN * min(matrix.shape), matrix.shape[0])
            )
            self.bands.append(Band(matrix, sign, rows, kernels.as_block(matrix), thin))
            self.height = rows.stop
        # Rows that mix entries of theta may be nearly dependent. Those of X are so only as far as X is.
        self.mixing = [band for band in self.bands[losses:] if 1 < band.matrix.shape[0] < band.matrix.size]

    @cached_property
    def thin(self) -> Any:
        """K as a sparse matrix, with zeros in the bands that are not thin."""
        empty = (sparse.csr_array((band.matrix.shape[0], self.width)) for band in self.bands)
        parts = [
            band.padded(self.width) if band.thin else zeros
            for band, zeros in zip(self.bands, empty, strict=True)
        ]
        return sparse.vstack(parts, format="csr")

    def combinations(self, basis: Basis) -> np.ndarray:
        """``S' @ K``, for a basis with one entry at most in each row."""
        out = np.zeros((basis.width, self.width))
        for matrix, sign, rows, block, _ in self.bands:
            combine(basis, sign, block, rows.start, *matrix.shape, out)
        return out

    def times(self, x: np.ndarray) -> np.ndarray:
        out = np.empty(self.height)
        for matrix, sign, rows, block, _ in self.bands:
            kernels.times(block, sign * x[: matrix.shape[1]], out[rows])
        return out

    def transposed_times(self, v: np.ndarray) -> np.ndarray:
        out = np.zeros(self.width)
        for band in self.bands:
            out[: band.matrix.shape[1]] += band.transposed_times(v)
        return out

    def each_times(self, xs: np.ndarray) -> np.ndarray:
        """`times` for each row. It skips the columns that none of them uses, if those are most."""
        images = []
        for matrix, sign, *_ in self.bands:
            own = xs[:, : matrix.shape[1]]
            if 2 * len(used := np.flatnonzero(own.any(axis=0))) < matrix.shape[1]:
                own, matrix = own.take(used, 1), kernels.take_columns(matrix, used)
            images.append(kernels.products(sign * own, matrix, transposed=True))
        return np.hstack(images)

    def each_transposed_times(self, vs: np.ndarray) -> np.ndarray:
        """`transposed_times` for each row."""
        out = np.zeros((len(vs), self.width))
        for matrix, sign, rows, *_ in self.bands:
            out[:, : matrix.shape[1]] += kernels.products(sign * vs[:, rows], matrix)
        return out

    def squared_times(self, x: np.ndarray) -> np.ndarray:
        """``K**2 @ x``."""
        return np.concatenate([band.squared_times(x) for band in self.bands])

    def squared_transposed_times(self, v: np.ndarray) -> np.ndarray:
        """``v @ K**2``."""
        out = np.zeros(self.width)
        for matrix, _, rows, *_ in self.bands:
            dense = isinstance(matrix, np.ndarray)
            part = np.einsum("i,ij,ij->j", v[rows], matrix, matrix) if dense else v[rows] @ matrix**2
            out[: len(part)] += part
        return out


@kernel
def combine(
    basis: Basis, sign: float, block: kernels.Block, start: int, height: int, width: int, out: np.ndarray
) -> None:
    for e in range(len(basis.rows)):
        if start <= basis.rows[e] < start + height:
            add_row(block, basis.rows[e] - start, sign * basis.values[e], out[basis.columns[e]][:width])

"""Faces as sparse linear algebra: which moves they resist, and which they forbid."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..terms.face import presses
from .faces import Face
from .matrices import SINGULAR, STIFFEST


class Springs(NamedTuple):
    """A move x costs ``stiffness @ (matrix @ x - slides @ alpha)**2``, at the best alpha: see `Prox`."""

    matrix: Any
    slides: Any  # a column for each auxiliary variable and each block
    stiffness: np.ndarray  # positive, and infinite on a kink

    @staticmethod
    def of(faces: Sequence[Face], reader: Any, factor: float = 1.0) -> Springs:
        """``factor`` times the faces, which are of the vector ``reader @ x`` followed by any auxiliaries."""
        size, width = reader.shape
        if not faces:
            return Springs(sparse.csr_array((0, width)), sparse.csr_array((0, 0)), np.empty(0))
        function, matrix, _ = faces[0].term
        auxiliaries = (function.size if matrix is None else matrix.shape[1]) - size
        if not auxiliaries:
            return Springs.join([_springs(face, reader, factor) for face in faces])
        wide = Springs.of(faces, sparse.block_diag([reader, sparse.eye_array(auxiliaries)], "csr"), factor)
        slides = sparse.hstack([wide.matrix[:, width:], wide.slides], "csr")
        return Springs(wide.matrix[:, :width], slides, wide.stiffness)

    @staticmethod
    def join(parts: Sequence[Springs]) -> Springs:
        if len(parts) == 1:
            return parts[0]
        matrices, slides, stiffness = zip(*parts, strict=True)
        return Springs(sparse.vstack(matrices, "csr"), sparse.block_diag(slides, "csr"), np.hstack(stiffness))

    @property
    def rows(self) -> Any:
        """The stretch of each spring, from x followed by alpha."""
        return sparse.hstack([self.matrix, -self.slides], "csr") if self.slides.shape[1] else self.matrix


def _springs(face: Face, reader: Any, factor: float) -> Springs:
    at, matrix = face.at, face.term.matrix
    live = np.flatnonzero(at.stiffness > 0)
    sliding = np.flatnonzero(at.slide[live])
    blocks, which = np.unique(at.block[live[sliding]], return_inverse=True)
    slides = sparse.csr_array((at.slide[live[sliding]], (sliding, which)), (len(live), len(blocks)))
    with np.errstate(over="ignore"):
        stiffness = at.stiffness[live] * (factor or 1.0)  # at factor 0 only constraints have faces
    rows = reader[live] if matrix is None else sparse.csr_array(matrix[live]) @ reader
    own = Springs(rows, slides, np.where(stiffness < STIFFEST, stiffness, np.inf))
    if not at.press.any():
        return own
    shared = presses(at.press, at.block) @ (reader if matrix is None else sparse.csr_array(matrix) @ reader)
    return Springs.join([own, Springs(shared, shared[:, :0], np.full(shared.shape[0], factor))])


def contract(kinks: Any, held: np.ndarray) -> tuple[Any, Any]:
    """A sparse basis for the moves that keep zeros and ties, and the other kinks in terms of that basis.

    A zero is an entry that is ``held``, or a kink of one entry. A tie is a kink that says ``x[i] = +-x[j]``.
    Each column of the basis is the signed indicator of one cluster of ties.
    """
    size = len(held)
    kinks = scaled(kinks, columns=~held)
    rows = np.flatnonzero(np.isin(np.diff(kinks.indptr), (1, 2)))
    ends = np.array([kinks.indptr[rows], kinks.indptr[rows + 1] - 1])
    simple = np.abs(kinks.data[ends[0]]) == np.abs(kinks.data[ends[1]])
    (i, j), signs = kinks.indices[ends[:, simple]], np.sign(kinks.data[ends[:, simple]])
    # Node i stands for x[i] and node size + i for -x[i]. A zero is an entry that equals its own negative.
    zeros = np.flatnonzero(held)
    i, j = np.append(i, zeros), np.append(j + size * (signs[0] == signs[1]), zeros + size)
    edges = np.append(i, i + size), np.append(j, (j + size) % (2 * size))
    graph = sparse.coo_array((np.ones(2 * len(i)), edges), (2 * size, 2 * size))
    plus, minus = connected_components(graph, directed=False)[1].reshape(2, size)
    moving = np.flatnonzero(plus != minus)
    clusters, which = np.unique(np.minimum(plus, minus)[moving], return_inverse=True)
    basis = sparse.csr_array((1.0 * np.sign(minus - plus)[moving], (moving, which)), (size, len(clusters)))
    others = product(kinks[np.delete(np.arange(kinks.shape[0]), rows[simple])], basis)
    return basis, others[np.diff(others.indptr) > 0]


def product(first: Any, second: Any) -> Any:
    """A product of sparse matrices, with no entry where the summands cancel."""
    full = sparse.csr_array(first @ second)
    full.sort_indices()
    if full.nnz == np.diff(second.tocsr().indptr)[first.tocsr().indices].sum():  # each has one summand
        return full
    kept = sparse.csr_array(full.multiply(abs(full) > SINGULAR * (abs(first) @ abs(second))))
    kept.eliminate_zeros()
    kept.sort_indices()
    return kept


def scaled(matrix: Any, rows: Any = 1.0, columns: Any = 1.0) -> Any:
    """``diag(rows) @ matrix @ diag(columns)``, with no stored zero, in a fraction of SciPy's time."""
    matrix = sparse.csr_array(matrix, dtype=float, copy=True)
    matrix.data *= np.repeat(np.broadcast_to(rows, matrix.shape[0]), np.diff(matrix.indptr))
    matrix.data *= np.broadcast_to(columns, matrix.shape[1])[matrix.indices]
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix

"""Products, ranks and traces that tolerate sparse, singular and badly scaled matrices."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..data import as_array

SINGULAR = 1e-11  # a Cholesky pivot below this share of its diagonal entry is rounding error
LARGEST = 5000  # the side of the largest dense matrix to factor
ROOMY = 1000  # and of one that costs little
STIFFEST = 1e250  # a stiffer spring is a kink, and would overflow


class Bend(NamedTuple):
    """A function of a small move x."""

    hessian: np.ndarray
    kinks: np.ndarray  # x stays on the kinks while ``kinks @ x == 0``

    def plus(self, factor: float, other: Bend) -> Bend:
        return Bend(self.hessian + factor * other.hessian, np.vstack([self.kinks, other.kinks]))

    def widened(self, extra: int) -> Bend:
        """The same function of a longer x."""
        return Bend(np.pad(self.hessian, (0, extra)), np.pad(self.kinks, ((0, 0), (0, extra))))


def fitted_by(design: Any, thetas: np.ndarray) -> np.ndarray:
    """``design @ theta`` for each row of ``thetas``, as a C-ordered (k, n) array."""
    used = thetas.any(axis=0)
    if 4 * np.count_nonzero(used) < thetas.shape[1]:
        design, thetas = design[:, used], thetas[:, used]
    return np.ascontiguousarray(thetas @ design.T)


def residuals_of(design: Any, y: np.ndarray, thetas: np.ndarray) -> np.ndarray:
    """Likewise ``y - design @ theta``."""
    fitted = fitted_by(design, thetas)
    return np.subtract(y, fitted, out=fitted)


def block(design: Any, rows: np.ndarray, columns: np.ndarray) -> Any:
    """The part of the design that two masks select, copying little else."""
    if rows.all():
        return design if columns.all() else design[:, columns]
    if isinstance(design, np.ndarray) and rows.sum() * len(columns) < columns.sum() * len(rows):
        return design[rows].compress(columns, axis=1)
    return design[:, columns][rows]


def side_by_side(first: Any, second: Any) -> Any:
    """The columns of both: sparse if the first is, or if the second is and has more of them."""
    from scipy import sparse

    if sparse.issparse(first) or (sparse.issparse(second) and second.shape[1] > first.shape[1]):
        return sparse.hstack([sparse.csr_array(first), sparse.csr_array(second)], "csr")
    return np.hstack([first, as_array(second)])


def refusal(reason: str) -> ValueError:
    return ValueError(
        f'Degrees of freedom {reason}. Choose lam on held-out rows, which needs none: with select("cv"), or '
        "for a signal by giving some rows a sample_weight of 0."
    )


def require_room(size: int) -> None:
    if size > LARGEST:
        raise refusal(f"here need a dense matrix of side {size:,}, and the limit is {LARGEST:,}")


def gram(matrix: Any, weights: np.ndarray) -> np.ndarray:
    """``matrix.T @ diag(weights) @ matrix`` for non-negative weights."""
    require_room(matrix.shape[1])
    if not isinstance(matrix, np.ndarray):
        return (matrix.T @ (matrix * weights[:, None])).toarray(order="C")
    if weights.size and (weights == weights[0]).all():
        return weights[0] * (matrix.T @ matrix)
    total = np.zeros((matrix.shape[1],) * 2)
    rows, step = weights.nonzero()[0], max(2**18 // max(len(total), 1), len(total))
    for start in range(0, len(rows), step):
        part = rows[start : start + step]
        scaled = matrix[part] * np.sqrt(weights[part])[:, None]
        total += scaled.T @ scaled
    return total


def inverse_roots(values: np.ndarray) -> np.ndarray:
    """``1 / sqrt(values)``, and 0 where that does not exist."""
    return 1 / np.sqrt(np.where(values > 0, values, np.inf))


def independent(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A largest independent set of columns of a unit-diagonal semidefinite matrix, and their upper factor."""
    from scipy.linalg.lapack import dpstrf

    if not matrix.size or matrix.diagonal().max() <= SINGULAR:
        return np.zeros(0, int), np.zeros((0, 0))
    factor, order, count, _ = dpstrf(matrix.T, SINGULAR)
    return order[:count] - 1, factor[:count, :count]


def span_of(square: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For the Gram matrix of A: lengths and vectors such that ``A @ vectors / lengths`` is a basis."""
    unit = inverse_roots(square.diagonal())
    values, vectors = np.linalg.eigh(square * unit * unit[:, None])
    return np.sqrt(values[values > SINGULAR]), unit[:, None] * vectors[:, values > SINGULAR]


def whitener(hessian: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A largest independent set of columns, and an upper triangle W: ``W @ W.T`` inverts their block."""
    from scipy.linalg.lapack import dtrtri

    unit = inverse_roots(hessian.diagonal())
    kept, factor = independent(hessian * unit * unit[:, None])
    return kept, np.triu(dtrtri(factor)[0]) * unit[kept, None] if kept.size else factor


def in_echelon(matrix: Any) -> bool:
    """Whether each row of a sparse matrix starts in a column of its own, which makes the rows independent."""
    rows = matrix.tocsr().sorted_indices()
    filled = np.diff(rows.indptr).all() and rows.data.all()
    return bool(filled) and len(np.unique(rows.indices[rows.indptr[:-1]])) == rows.shape[0]


def rank(matrix: Any) -> int:
    """The rank of a matrix, whatever the units of its columns."""
    if not min(matrix.shape):
        return 0
    if not isinstance(matrix, np.ndarray) and min(matrix.shape) > ROOMY:
        from scipy.sparse.csgraph import structural_rank

        return int(structural_rank(matrix))
    rows, columns = matrix.shape
    if rows < columns:
        square = gram(matrix.T, inverse_roots(np.ones(rows) @ (matrix * matrix)) ** 2)
    else:
        square = gram(matrix, np.ones(rows))
    unit = inverse_roots(square.diagonal())
    return len(independent(square * unit * unit[:, None])[0])


def share(first: np.ndarray, second: np.ndarray, diagonal: np.ndarray | None = None) -> float:
    """``trace(pinv(first + second) @ first)``. ``diagonal`` is the sum's, before any cancelling."""
    from scipy.linalg.lapack import dpotrs

    total = first + second
    unit = inverse_roots(total.diagonal() if diagonal is None else diagonal)
    units = unit * unit[:, None]
    kept, factor = independent(total * units)
    return float(dpotrs(factor, (first * units)[kept][:, kept])[0].trace()) if kept.size else 0.0


def null_space(rows: np.ndarray) -> np.ndarray:
    """Orthonormal columns that span the vectors orthogonal to all ``rows``."""
    from scipy.linalg import qr

    size = rows.shape[1]
    if not rows.any():
        return np.eye(size)
    rows = rows * inverse_roots(np.square(rows).sum(axis=1))[:, None]
    basis, triangle, _ = qr(rows.T, pivoting=True, check_finite=False)
    return basis[:, np.count_nonzero(np.abs(triangle.diagonal()) > 1e-8) :]

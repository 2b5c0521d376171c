"""The divergence when the loss and the penalty are both piecewise quadratic, along a whole path at once."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .bends import Pieces
from .matrices import (
    block,
    dense,
    gram,
    inverse_roots,
    null_space,
    rank,
    rank_less_trace,
    require_room,
    share,
)


class Local(NamedTuple):
    """A path near its k solutions, where it is a weighted ridge regression on the free columns."""

    design: Any
    rows: Pieces  # (k, n)
    free: np.ndarray  # (k, m): the entries of theta that can move
    ridge: np.ndarray  # (k, m): the penalty's curvature, relative to that of ``rows``
    residuals: np.ndarray | None  # (k, n), if the loss has a fitted scale
    thetas: np.ndarray | None  # (k, m), if the penalty has one


def all_independent(local: Local, which: np.ndarray) -> bool:
    """Whether a sample of the rows that count at every point gives all their free columns full rank."""
    columns = local.free[which].any(axis=0)
    count = np.count_nonzero(columns)
    sample = np.zeros(local.design.shape[0], bool)
    sample[:: max(len(sample) // (8 * count + 64), 1)] = True
    sample[sample] = (local.rows.curvature[:, sample][which] > 0).all(axis=0)
    return bool(count <= sample.sum()) and rank(block(local.design, sample, columns)) == count


def by_spectrum(local: Local, which: np.ndarray) -> np.ndarray:
    """For points that differ only by a factor on the penalty: one spectrum, in the smaller space."""
    weights, free, ridges = local.rows.curvature[which[0]], local.free[which[0]], local.ridge[which]
    shape = ridges[0] * free
    matrix = block(local.design, weights > 0, free) * np.sqrt(weights[weights > 0])[:, None]
    shrunk = shape[free] > 0
    plain, matrix = dense(_columns(matrix, ~shrunk)), _columns(matrix * inverse_roots(shape[free]), shrunk)
    vectors, values, _ = np.linalg.svd(
        plain * inverse_roots(np.square(plain).sum(axis=0)), full_matrices=False
    )
    span = vectors[:, values > 1e-8]
    rows, columns = matrix.shape
    if columns <= rows:
        along = span.T @ matrix
        whole = gram(matrix, np.ones(rows))
        square = whole - along.T @ along
    else:
        whole = gram(matrix.T, np.ones(columns))
        square = whole - span @ (span.T @ whole)
        square -= square @ span @ span.T
    spectrum = np.linalg.eigvalsh(square)
    spectrum = spectrum[spectrum > 1e-14 * whole.trace()]
    factors = ridges[:, shape.argmax()] / shape.max()
    return span.shape[1] + (spectrum / (spectrum + factors[:, None])).sum(axis=1)


def _columns(matrix: Any, mask: np.ndarray) -> Any:
    return (matrix if isinstance(matrix, np.ndarray) else matrix.tocsc())[:, mask]


def by_columns(local: Local, which: np.ndarray) -> np.ndarray:
    """For points with no pinned row. The Gram matrix is carried along, and updated for rows that change."""
    columns = local.free[which].any(axis=0)
    matrix = local.design if columns.all() else local.design[:, columns]
    curvature, free = local.rows.curvature[which], local.free[which][:, columns]
    ridge = local.ridge[which][:, columns] * free
    # Minimising a scale out takes a term of rank one from the Hessian.
    loss_term, penalty_term = np.zeros((2, *free.shape))
    if local.residuals is not None:
        pulls = curvature * local.residuals[which]
        loss_term = (
            pulls @ matrix * inverse_roots(np.einsum("ij,ij->i", pulls, local.residuals[which]))[:, None]
        )
    if local.thetas is not None:
        pulls = local.ridge[which] * local.thetas[which]
        penalty_term = pulls[:, columns] * inverse_roots((pulls * local.thetas[which]).sum(axis=1))[:, None]
    found: list[float] = []
    for part, grams in _running_grams(matrix, curvature):
        used = free[part].any(axis=0).nonzero()[0]
        grams, ridges = grams.take(used, 1).take(used, 2), ridge[part][:, used]
        unit = inverse_roots(np.einsum("kii->ki", grams) + ridges) * free[part][:, used]
        v, u = loss_term[part][:, used] * unit, penalty_term[part][:, used] * unit
        penalties = -u[:, :, None] * u[:, None]
        np.einsum("kii->ki", penalties)[:] += ridges * unit**2
        totals = grams * (unit[:, :, None] * unit[:, None]) - v[:, :, None] * v[:, None] + penalties
        found += map(rank_less_trace, totals, penalties)
    return np.array(found)


def _running_grams(matrix: Any, weights: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """The Gram matrix for each row of ``weights``, in stacks small enough to stay in cache."""
    current = gram(matrix, weights[0])
    matrix = matrix if isinstance(matrix, np.ndarray) else matrix.tocsr()
    points, rows = np.divmod((weights[1:] != weights[:-1]).ravel().nonzero()[0], weights.shape[1])
    changes = weights[points + 1, rows] - weights[points, rows]
    starts = np.searchsorted(points + 1, np.arange(len(weights) + 1)).tolist()
    step = max(2**15 // current.size, 1)
    for first in range(0, len(weights), step):
        stack = np.empty((min(step, len(weights) - first), *current.shape))
        for i in range(len(stack)):
            start, stop = starts[first + i : first + i + 2]
            if stop > start:
                moved = matrix[rows[start:stop]]
                current += dense((moved.T * changes[start:stop]) @ moved)
            stack[i] = current
        yield slice(first, first + step), stack


def by_rank(local: Local, i: int, live: np.ndarray) -> int:
    """For one point at which only the loss or only the penalty has curvature, so that nothing is shrunk."""
    rows, free = (local.rows.curvature[i] > 0) | local.rows.pinned[i], local.free[i]
    found, plain = rank(block(local.design, rows, free)), free & (local.ridge[i] == 0)
    fixed = found if (plain == free).all() else rank(block(local.design, rows, plain))
    if fixed == plain.sum() or (rows == live).all():
        return found
    # The fit is not unique, like the median of an even number of values. Count what any vertex would.
    return found + rank(block(local.design, live, plain)) - fixed


def by_rows(local: Local, i: int) -> float:
    """For one point with fewer rows than free columns, in the space of those rows."""
    curvature, free, ridge = local.rows.curvature[i], local.free[i], local.ridge[i]
    rows, shrunk = (curvature > 0) | local.rows.pinned[i], free & (ridge > 0)
    require_room(int(rows.sum()))
    matrix = block(local.design, rows, shrunk)
    kernel = gram(matrix.T, 1 / ridge[shrunk])
    plain = [dense(block(local.design, rows, free & ~shrunk)).T]
    # A fitted scale acts as one more column. Tau's is unpenalised unless a bound holds a coefficient.
    if local.thetas is not None:
        column, stiffness = matrix @ local.thetas[i, shrunk], (ridge * ~free) @ local.thetas[i] ** 2
        if stiffness > 0:
            kernel += np.outer(column, column) / stiffness
        else:
            plain.append(column[None])
    moving_sigma = local.residuals is not None and (curvature * local.residuals[i]).any()
    if local.residuals is not None and moving_sigma:
        plain.append(np.where(curvature > 0, local.residuals[i], 0.0)[None, rows])
    basis = null_space(np.vstack(plain))
    slack = gram(basis, inverse_roots(curvature[rows]) ** 2)
    return len(basis) - basis.shape[1] + share(basis.T @ kernel @ basis, slack) - moving_sigma

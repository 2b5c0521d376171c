"""The divergence when the loss and the penalty are both piecewise quadratic, along a whole path at once."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..atoms import Table
from ..data import as_array
from .matrices import block, gram, inverse_roots, null_space, rank, require_room, share, span_of


class Pieces(NamedTuple):
    """Where each entry of k vectors lies in a table."""

    curvature: np.ndarray  # (k, m): weight times f'', not yet divided by a fitted scale; 0 where pinned
    pinned: np.ndarray  # (k, m): on a kink


def locate(table: Table, z: np.ndarray, scales: np.ndarray, tol: float) -> Pieces:
    """Classify the rows of ``z``. An entry within ``tol`` of a kink, or relatively close to it, is on it."""
    if not table.knots.size and not table.fitted:
        return Pieces(
            np.broadcast_to(table.weights * table.curvatures[:, 0], z.shape), np.zeros(z.shape, bool)
        )
    scales = scales[:, None] if table.fitted else np.ones((len(z), 1))
    jumps = np.diff(table.slopes) + table.knots * np.diff(table.curvatures)
    sizes = np.abs(table.slopes[:, 1:]) + np.abs(table.slopes[:, :-1])
    piece, pinned = np.zeros(z.shape, np.min_scalar_type(len(table.knots))), np.zeros(z.shape, bool)
    for knot, kinked in zip(table.knots, (jumps > 1e-10 * sizes).T, strict=True):
        piece += z > knot * scales
        if kinked.any():
            pinned |= kinked & (np.abs(z - knot * scales) <= tol + 1e-7 * abs(knot) * scales)
    shared = len(table.curvatures) == 1
    curvature = table.curvatures[0].take(piece) if shared else table.curvatures[np.arange(z.shape[1]), piece]
    curvature *= table.weights
    # At scale 0 the function is its linear tails, which meet in a kink at 0.
    collapsed = scales[:, 0] <= tol if table.fitted else np.zeros(len(z), bool)
    curvature[collapsed], pinned[collapsed] = 0.0, np.abs(z[collapsed]) <= tol
    if pinned.any():
        pinned &= table.weights > 0
        curvature[pinned] = 0.0
    return Pieces(curvature, pinned)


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
    per_column = 2 if local.rows.curvature[which[-1]].all() else 8
    sample[:: max(len(sample) // (per_column * count + 64), 1)] = True
    sample[sample] = (local.rows.curvature[:, sample][which] > 0).all(axis=0)
    return bool(count <= sample.sum()) and rank(block(local.design, sample, columns)) == count


def by_spectrum(local: Local, which: np.ndarray) -> np.ndarray:
    """For points that differ only by a factor on the penalty: one spectrum, in the smaller space."""
    weights, free, ridges = local.rows.curvature[which[0]], local.free[which[0]], local.ridge[which]
    matrix, shape = local.design if free.all() else local.design[:, free], ridges[0, free]
    plain, unit = shape == 0, inverse_roots(shape)
    if matrix.shape[1] <= matrix.shape[0]:
        whole = gram(matrix, weights)
        roots, span = span_of(whole[plain][:, plain])
        along = (span / roots).T @ whole[plain] * unit
        whole *= unit * unit[:, None]
        square = whole - along.T @ along
    else:
        sizes = np.sqrt(weights)[:, None]
        columns, whole = as_array(matrix[:, plain]) * sizes, gram(matrix.T, unit**2) * sizes * sizes.T
        roots, span = span_of(columns.T @ columns)
        span = columns @ (span / roots)
        square = whole - span @ (span.T @ whole)
        square -= square @ span @ span.T
    spectrum = np.linalg.eigvalsh(square)
    factors = ridges[:, free][:, shape.argmax()] / shape.max()
    spectrum = spectrum[spectrum > 1e-14 * whole.trace()]
    return len(roots) + (spectrum / (spectrum + factors[:, None])).sum(axis=1)


def by_columns(local: Local, which: np.ndarray) -> np.ndarray:
    """For points with no pinned row. The Gram matrix is carried along, and updated for rows that change."""
    from .kernels import Hessians, Work, traces

    points = slice(which[0], which[-1] + 1) if which[-1] - which[0] < len(which) else which
    columns = local.free[points].any(axis=0)
    matrix = local.design if columns.all() else local.design[:, columns]
    curvature, ridge, thetas = local.rows.curvature[points], local.ridge[points], local.thetas
    # Minimising a scale out takes a term of rank one from the Hessian.
    v, u = np.zeros((2, len(which), matrix.shape[1]))
    if local.residuals is not None:
        pulls = curvature * local.residuals[points]
        v[:] = pulls @ matrix * inverse_roots(np.vecdot(pulls, local.residuals[points]))[:, None]
    if thetas is not None:
        pulls = ridge * thetas[points]
        u[:] = pulls[:, columns] * inverse_roots(np.vecdot(pulls, thetas[points]))[:, None]
    free, ridge = (np.ascontiguousarray(part[:, columns]) for part in (local.free[points], ridge))
    current, found = gram(matrix, curvature[0]), np.empty(len(which))
    work = Work.of(len(current))
    for first, moved, marks in _changes(matrix, curvature):
        traces(current, moved, marks, first, Hessians(free, ridge, v, u), work, found)
    return found


def _changes(matrix: Any, weights: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Scaled copies of the rows whose weight changes, for a few points at a time, as `traces` takes them."""
    matrix = matrix if isinstance(matrix, np.ndarray) else matrix.tocsr()
    before, rows = np.divmod((weights[1:] != weights[:-1]).ravel().nonzero()[0], weights.shape[1])
    changes = weights[before + 1, rows] - weights[before, rows]
    keys = 2 * (before + 1) + (changes < 0)
    order = np.argsort(keys, kind="stable")
    marks = np.searchsorted(keys[order], np.arange(2 * len(weights) + 1))
    # Short runs also give Ctrl-C its turn.
    size = matrix.shape[1]
    step = max(min(2**18 * len(weights) // (len(rows) * size + 1), 2**30 // size**3), 1)
    for first in range(0, len(weights), step):
        own = marks[2 * first : 2 * (first + step) + 1]
        part = order[own[0] : own[-1]]
        moved = as_array(matrix[rows[part]]) * np.sqrt(np.abs(changes[part]))[:, None]
        yield first, np.ascontiguousarray(moved), own - own[0]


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
    plain = [as_array(block(local.design, rows, free & ~shrunk)).T]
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

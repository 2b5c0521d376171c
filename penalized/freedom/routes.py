"""The divergence of a `Local` model: one trace, taken at each point by the cheapest linear algebra."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..data import as_array
from ..model import Model
from .local import Local, is_tabled
from .matrices import LARGEST, ROOMY, block, gram, inverse_roots, null_space, rank, share, span_of

WIDEST_SPECTRUM = 1e7  # in columns whose sizes are further apart, the small eigenvalues are lost


def divergences(model: Model, local: Local) -> np.ndarray:
    """The divergence at each point, or NaN where no route suits."""
    rows, free, ridge, tables = local.rows, local.free, local.ridge, (model.loss_table, model.penalty_table)
    width, touched = free.sum(axis=1), local.touched.sum(axis=1)
    height, bound = np.array([np.count_nonzero(row) for row in rows.curvature > 0]), local.binding.sum(axis=1)
    shrunk, smooth = np.vecdot(free, ridge) > 0, local.complete & ~rows.pinned.any(axis=1)
    df = np.where(local.complete & (touched == 0), 0.0, np.nan)

    which = (smooth & ~shrunk & (touched > 0) & (bound == 0)).nonzero()[0]
    if model.data.signal and not is_tabled(model):
        df[which] = width[which]
        return df
    if which.size and touched[which].max() <= ROOMY and _all_independent(local, which):
        df[which] = width[which]
    which = (smooth & shrunk).nonzero()[0]
    if len(which) > 2 and is_tabled(model) and not any(t and (t.knots.size or t.fitted) for t in tables):
        which = which[(free[which] == free[which[-1]]).all(axis=1)]
        sizes = (local.norms * inverse_roots(ridge[which[0]]) ** 2)[free[which[0]]]
        if sizes.max() <= WIDEST_SPECTRUM * sizes.min(where=sizes > 0, initial=np.inf):
            df[which] = _by_spectrum(local, which)
    # Ties can leave far fewer unknowns than columns, and a large sparse matrix shows its rank in its pattern.
    worth_squaring = (touched <= width) & (shrunk | isinstance(local.design, np.ndarray))
    most = np.minimum(height + bound, np.where(worth_squaring, LARGEST, ROOMY))
    which = (np.isnan(df) & smooth & (touched <= most)).nonzero()[0]
    if which.size:
        df[which] = _by_columns(local, which)
    live = (tables[0].weights if tables[0] else model.data.weight) > 0
    for i in (np.isnan(df) & local.explicit).nonzero()[0]:
        counted = (rows.curvature[i] > 0) | rows.pinned[i]
        if not shrunk[i] or not height[i]:
            df[i] = _by_rank(local, i, counted, live)
        elif np.count_nonzero(counted) < min(touched[i], LARGEST + 1):
            df[i] = _by_rows(local, i, counted)
    return df


def _all_independent(local: Local, which: np.ndarray) -> bool:
    """Whether a sample of the rows that count at every point gives all the columns that move full rank."""
    columns = local.touched[which].any(axis=0)
    count = np.count_nonzero(columns)
    sample = np.zeros(local.design.shape[0], bool)
    per_column = 2 if local.rows.curvature[which[-1]].all() else 8
    sample[:: max(len(sample) // (per_column * count + 64), 1)] = True
    sample[sample] = (local.rows.curvature[:, sample][which] > 0).all(axis=0)
    return bool(count <= sample.sum()) and rank(block(local.design, sample, columns)) == count


def _by_spectrum(local: Local, which: np.ndarray) -> np.ndarray:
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


def _by_columns(local: Local, which: np.ndarray) -> np.ndarray:
    """For points with no pinned row. The Gram matrix is carried along, and updated for rows that change."""
    from .kernels import Hessians, Work, traces

    points = slice(which[0], which[-1] + 1) if which[-1] - which[0] < len(which) else which
    columns, blocks = local.touched[points].any(axis=0), local.free.shape[1] - local.slide.shape[1]
    unknowns, curvature = np.append(columns, np.ones(blocks, bool)), local.rows.curvature[points]
    matrix = local.design if columns.all() else local.design[:, columns]
    count = matrix.shape[1]
    current, v = np.zeros((count + blocks,) * 2), np.zeros((len(which), count + blocks))
    current[:count, :count] = gram(matrix, curvature[0])
    if local.residuals is not None:  # minimising sigma out takes a term of rank one from the Hessian
        pulls = curvature * local.residuals[points]
        v[:, :count] = pulls @ matrix * inverse_roots(np.vecdot(pulls, local.residuals[points]))[:, None]
    free, ridge = (part[points].compress(unknowns, 1) for part in (local.free, local.ridge))
    slide, labels = (part[points].compress(columns, 1) for part in (local.slide, local.block))
    at = Hessians(free, ridge, slide, labels, v, local.kinks.compress(columns, 1), local.binding[points])
    work, found = Work.of(len(current), len(at.kinks)), np.empty(len(which))
    for first, moved, marks in _changes(matrix, curvature):
        traces(current, moved, marks, first, at, work, found)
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


def _by_rank(local: Local, i: int, rows: np.ndarray, live: np.ndarray) -> int:
    """For one point at which only the loss or only the penalty has curvature, so that nothing is shrunk."""
    free = local.free[i]
    found, plain = rank(local.columns(i, rows, free)), free & (local.ridge[i] == 0)
    fixed = found if (plain == free).all() else rank(local.columns(i, rows, plain))
    if fixed == plain.sum() or (rows == live).all():
        return found
    # The fit is not unique, like the median of an even number of values. Count what any vertex would.
    return found + rank(local.columns(i, live, plain)) - fixed


def _by_rows(local: Local, i: int, rows: np.ndarray) -> float:
    """For one point with fewer ``rows`` that count than columns that move, in the space of those rows."""
    curvature, free, ridge = local.rows.curvature[i], local.free[i], local.ridge[i]
    shrunk = local.shrunk(i)
    kernel = gram(local.columns(i, rows, shrunk).T, 1 / ridge[shrunk])
    plain = [as_array(local.columns(i, rows, free & ~shrunk)).T]
    moving_sigma = local.residuals is not None and (curvature * local.residuals[i]).any()
    if local.residuals is not None and moving_sigma:  # it acts as one more unpenalised column
        plain.append(np.where(curvature > 0, local.residuals[i], 0.0)[None, rows])
    basis = null_space(np.vstack(plain))
    slack = gram(basis, inverse_roots(curvature[rows]) ** 2)
    return len(basis) - basis.shape[1] + share(basis.T @ kernel @ basis, slack) - moving_sigma

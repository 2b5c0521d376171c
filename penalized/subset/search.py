"""Sets up the exact search, within its limit, and drives it in short stretches."""

from __future__ import annotations

import math

import numpy as np

from ..data import Data
from ..least_squares import DEPENDENT, Triangle, triangulate, varying
from ..progress import Progress

MOST_COLUMNS = 64  # when all sizes are searched
MOST_DEPENDENT = 4  # with more, too many subsets fit as well as all columns do, and the floor stays flat
MOST_SUBSETS = 10**9  # otherwise
STRETCH = 10**7  # operations between returns to Python: a few hundredths of a second
TICKS = 1000


def search(data: Data, max_size: int, progress: bool | None) -> tuple[np.ndarray, list[np.ndarray]]:
    """For k = 0, ..., max_size, theta and the columns of the best fit with at most k columns."""
    from scipy.linalg import qr

    columns = np.flatnonzero(varying(data))
    rows = int(np.count_nonzero(data.weight)) - data.fit_intercept
    if len(columns) > 2 * MOST_COLUMNS:  # refuse before any factorisation
        _check_size(len(columns), min(rows, len(columns)), max_size)
    triangle = triangulate(data)
    columns = _distinct(triangle, columns)
    chosen = [columns[:0]] * (max_size + 1)
    if columns.size and max_size:
        Q, R, order = qr(triangle.X[:, columns], mode="economic", pivoting=True)
        rank = int(np.sum(np.abs(R.diagonal()) > 1e-4 * DEPENDENT))
        _check_size(len(columns), rank, max_size)
        y = Q[:, :rank].T @ triangle.y
        floor = np.sum((triangle.y - Q[:, :rank] @ y) ** 2)
        members = _branch_and_bound(R[:rank], y, floor, columns[order], min(max_size, rank), progress)
        chosen = [np.sort(row[row >= 0]) for row in members[np.minimum(np.arange(max_size + 1), rank)]]
    return np.array([triangle.solve(subset) for subset in chosen]), chosen


def _check_size(p: int, rank: int, max_size: int) -> None:
    if p <= MOST_COLUMNS and p - rank <= MOST_DEPENDENT:
        return
    subsets = 0
    for size in range(1, min(max_size, rank) + 1):
        subsets += math.comb(p, size)
        if subsets > MOST_SUBSETS:
            of_rank = f" of rank {rank:,}" if rank < p else ""
            raise ValueError(
                f"Exact best subset up to size {max_size:,} is out of reach for {p:,} columns{of_rank}. "
                f"The limit is {MOST_COLUMNS} columns, at most {MOST_DEPENDENT} of them combinations of the "
                f"others, or else {MOST_SUBSETS:,} subsets. Pass max_size={size - 1} or less, drop columns, "
                "or use the lasso or the garotte."
            )


def _distinct(triangle: Triangle, columns: np.ndarray) -> np.ndarray:
    """The first of each set of proportional columns. Their copies would only multiply the ties."""
    X = triangle.X[:, columns]
    # Proportional columns have the same projection on any direction, so sorting makes them neighbours.
    projection = np.cos(np.arange(len(X)) ** 2.0) @ X
    order = np.argsort(np.abs(projection))
    steps = np.diff((X * np.where(projection < 0, -1, 1))[:, order], axis=1)
    starts = np.flatnonzero(np.r_[True, np.linalg.norm(steps, axis=0) > 1e-4 * DEPENDENT])
    return np.sort(np.minimum.reduceat(columns[order], starts)) if columns.size else columns


def _branch_and_bound(
    R: np.ndarray, y: np.ndarray, floor: float, columns: np.ndarray, size: int, progress: bool | None
) -> np.ndarray:
    """Row k lists the best subset of at most k columns, padded with -1."""
    from scipy.special import comb

    from .kernels import Records, Stack, advance

    (rank, p), norm = R.shape, math.sqrt(y @ y + floor) or 1.0
    guided = p if size > 1 and (p <= MOST_COLUMNS or p - rank <= MOST_DEPENDENT) else 0
    stack = Stack(
        factor=np.zeros((size, rank, p + 1)),
        columns=np.tile(columns.astype(np.int64), (size, 1)),
        width=np.full(size, p, np.int64),
        floor=np.full(size, floor / norm**2),
        fixed=np.zeros(size, np.int64),
        inverse=np.zeros((size, guided, guided)),
        coef=np.zeros((size, guided)),
        share=np.ones(size),
        ways=comb(np.arange(p + 1)[:, None], np.arange(size + 1)).cumsum(axis=1),
        scratch=np.zeros((2, p + 1)),
    )
    stack.factor[0] = np.c_[y / norm, R]
    if guided:
        stack.inverse[0] = np.linalg.inv(R.T @ R + 1e-10 * np.eye(p))
        stack.coef[0] = stack.inverse[0] @ (y / norm @ R)
    rounding = 1e-14
    bar = np.full(size + 1, (y @ y + floor) / norm**2 * (1 - 2 * rounding))
    records = Records(bar, np.full((size + 1, size), -1, np.int64), rounding, DEPENDENT)
    level = 0
    with Progress(TICKS, "best subset", progress) as ticks:
        while level >= 0:
            level = advance(stack, records, level, STRETCH)
            done = int((TICKS - 1) * (1 - stack.share[: level + 1].sum()))
            ticks.update(max(done - ticks.done, 0))
    return records.members

"""The compiled branch and bound.

A node has some columns fixed in the model and others still open. It holds an upper-trapezoidal factor of the
open columns and of y, with the fixed columns projected out. What the open columns cannot reach of y is the
node's *floor*: no subset below the node has a smaller residual sum of squares (RSS). A node branches on one
open column. Taking it in makes a child; leaving it out changes the node in place and raises its floor. Both
are plane rotations, so the accuracy is that of QR however ill-conditioned the data.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..compiled.blas import copy
from ..compiled.compile import inner, kernel


class Stack(NamedTuple):
    """The nodes from the root to the current one. The first index is the number of fixed columns."""

    factor: np.ndarray  # (K, m, p + 1): y in column 0, then the open columns
    columns: np.ndarray  # (K, p) which columns are open
    width: np.ndarray  # (K,) how many
    floor: np.ndarray
    fixed: np.ndarray  # (K,) the column that each node has taken in
    # Rough values, which only decide the order of branching. They are empty if the order cannot help.
    inverse: np.ndarray  # (K, p, p) of the open columns' Gram matrix
    coef: np.ndarray  # (K, p) their least-squares coefficients
    share: np.ndarray  # (K,) each node's estimated share of the whole search
    ways: np.ndarray  # (p + 1, K + 1) the number of subsets of at most k among t columns
    scratch: np.ndarray  # (2, p + 1)


class Records(NamedTuple):
    """The best subsets found so far, of at most 0, 1, ..., K columns."""

    bar: np.ndarray  # the RSS to beat: the record, less its rounding error
    members: np.ndarray  # (K + 1, K), padded with -1
    rounding: float  # in the norm of a residual
    dependent: float  # the norm under which a projected column is rounding alone


@kernel
def advance(stack: Stack, records: Records, level: int, budget: int) -> int:
    """Search on from the node at ``level`` for about ``budget`` operations. Returns the level, -1 if done."""
    while level >= 0 and budget > 0:
        t, depth = stack.width[level], _depth(stack, records, level)
        budget -= 20 + t * min(t, stack.factor.shape[1]) * (depth > 0)
        if depth <= 1:
            if depth == 1:
                _try_each(stack, records, level)
            level -= 1
            continue
        if stack.coef.shape[1]:
            _bring_forward(stack, level, _most_missed(stack, level))
        useful = abs(stack.factor[level, 0, 1]) > records.dependent
        if useful:
            _take_first(stack, records, level)
        _leave_first(stack, level)
        if useful:
            taken, left = stack.ways[t - 1, depth - 1], stack.ways[t - 1, _depth(stack, records, level)]
            stack.share[level + 1] = stack.share[level] * taken / (taken + left)
            stack.share[level] -= stack.share[level + 1]
            level += 1
    return level


@inner
def _height(stack: Stack, level: int) -> int:
    return min(stack.width[level], stack.factor.shape[1] - level)


@inner
def _depth(stack: Stack, records: Records, level: int) -> int:
    """The most columns that a subset below this node could add and still set a record."""
    depth, most = 0, min(_height(stack, level), len(records.bar) - 1 - level)
    while depth < most and stack.floor[level] < records.bar[level + depth + 1]:
        depth += 1
    return depth


@inner
def _record(stack: Stack, records: Records, size: int, rss: float) -> None:
    """Enter the first ``size`` fixed columns for every size at which they beat the record."""
    for k in range(size, len(records.bar)):
        if rss >= records.bar[k]:
            break
        records.bar[k] = max(np.sqrt(rss) - records.rounding, 0.0) ** 2
        for i in range(k):
            records.members[k, i] = stack.fixed[i] if i < size else -1


@inner
def _try_each(stack: Stack, records: Records, level: int) -> None:
    """Score every subset that adds one open column."""
    R, t, height = stack.factor[level], stack.width[level], _height(stack, level)
    dots, squares = stack.scratch[0], stack.scratch[1]
    for j in range(t + 1):
        dots[j] = squares[j] = 0.0
    for i in range(height):
        row, dot, square = R[i, i + 1 : t + 1], dots[i + 1 :], squares[i + 1 :]
        y = R[i, 0]
        squares[0] += y * y
        for j in range(len(row)):
            dot[j] += y * row[j]
            square[j] += row[j] * row[j]
    for j in range(1, t + 1):
        # This difference cancels when the fit is close, so it only screens, with a margin.
        needed = stack.floor[level] + squares[0] * (1 - 1e-11) - records.bar[level + 1]
        if squares[j] > records.dependent**2 and dots[j] * dots[j] > needed * squares[j]:
            rss, slope = stack.floor[level], dots[j] / squares[j]
            for i in range(height):
                rss += (R[i, 0] - (slope * R[i, j] if i < j else 0.0)) ** 2
            stack.fixed[level] = stack.columns[level, j - 1]
            _record(stack, records, level + 1, rss)


@inner
def _most_missed(stack: Stack, level: int) -> int:
    """The open column whose absence would raise the floor most."""
    best, most = 0, 0.0
    for j in range(stack.width[level]):
        rise = stack.coef[level, j] ** 2 / stack.inverse[level, j, j]
        if rise > most:
            best, most = j, rise
    return best


@inner
def _cycle(values: np.ndarray, c: int) -> None:
    """Move entry c to the front."""
    moved = values[c]
    for j in range(c, 0, -1):
        values[j] = values[j - 1]
    values[0] = moved


@inner
def _rotate(R: np.ndarray, i: int, pivot: int, start: int, stop: int) -> None:
    """Rotate rows i and i + 1 to clear ``R[i + 1, pivot]``, in y and in columns start to stop."""
    a, b = R[i, pivot], R[i + 1, pivot]
    norm = np.sqrt(a * a + b * b)
    if norm < 1e-100:
        return
    cos, sin = a / norm, b / norm
    R[i, pivot] = norm
    R[i, 0], R[i + 1, 0] = cos * R[i, 0] + sin * R[i + 1, 0], cos * R[i + 1, 0] - sin * R[i, 0]
    upper, lower = R[i, start:stop], R[i + 1, start:stop]
    for j in range(len(upper)):
        upper[j], lower[j] = cos * upper[j] + sin * lower[j], cos * lower[j] - sin * upper[j]


@inner
def _bring_forward(stack: Stack, level: int, c: int) -> None:
    """Make open column c the first."""
    if c == 0:
        return
    R, inverse, t = stack.factor[level], stack.inverse[level], stack.width[level]
    last = min(c, _height(stack, level) - 1)
    for i in range(last + 1):
        moved = R[i, c + 1]
        for j in range(c + 1, i + 1, -1):
            R[i, j] = R[i, j - 1]
        R[i, i + 1] = 0.0
        R[i, 1] = moved
    for i in range(last - 1, -1, -1):
        _rotate(R, i, 1, i + 2, t + 1)
    for j in range(t):
        _cycle(inverse[j], c)
    copy(inverse[c, :t], stack.scratch[0])
    for j in range(c, 0, -1):
        copy(inverse[j - 1, :t], inverse[j])
    copy(stack.scratch[0, :t], inverse[0])
    _cycle(stack.coef[level], c)
    moved = stack.columns[level, c]
    for j in range(c, 0, -1):
        stack.columns[level, j] = stack.columns[level, j - 1]
    stack.columns[level, 0] = moved


@inner
def _take_first(stack: Stack, records: Records, level: int) -> None:
    """Make the child that fixes the first open column: the factor without that row and column."""
    R, child, t = stack.factor[level], stack.factor[level + 1], stack.width[level]
    stack.width[level + 1], stack.fixed[level] = t - 1, stack.columns[level, 0]
    rss = stack.floor[level + 1] = stack.floor[level]
    for i in range(1, _height(stack, level)):
        child[i - 1, 0] = R[i, 0]
        rss += R[i, 0] ** 2
        copy(R[i, i + 1 : t + 1], child[i - 1, i:])
    for j in range(1, t):
        stack.columns[level + 1, j - 1] = stack.columns[level, j]
    if stack.coef.shape[1]:
        copy(stack.coef[level, 1:t], stack.coef[level + 1])
        for j in range(1, t):
            copy(stack.inverse[level, j, 1:t], stack.inverse[level + 1, j - 1])
    _record(stack, records, level + 1, rss)


@inner
def _leave_first(stack: Stack, level: int) -> None:
    """Delete the first open column, and make the factor trapezoidal again."""
    R, t, height = stack.factor[level], stack.width[level], _height(stack, level)
    for i in range(height):
        row = R[i, max(i, 1) : t + 1]
        for j in range(len(row) - 1):
            row[j] = row[j + 1]
    for i in range(height - 1):
        _rotate(R, i, i + 1, i + 2, t)
    if height == t:
        stack.floor[level] += R[t - 1, 0] ** 2
    stack.width[level] = t - 1
    for j in range(1, t):
        stack.columns[level, j - 1] = stack.columns[level, j]
    if stack.coef.shape[1]:
        inverse, coef, first = stack.inverse[level], stack.coef[level], stack.scratch[0]
        pivot, lead = inverse[0, 0], coef[0]
        copy(inverse[0, 1:t], first)
        for i in range(t - 1):
            ratio, target, source = first[i] / pivot, inverse[i], inverse[i + 1, 1:t]
            coef[i] = coef[i + 1] - ratio * lead
            for j in range(t - 1):
                target[j] = source[j] - ratio * first[j]

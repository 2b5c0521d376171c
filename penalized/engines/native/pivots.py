"""The simplex method's steps from vertex to vertex, each as long as it pays (Barrodale and Roberts, 1973).

The residuals and then the coefficients are the entries z. Each costs ``low * z`` below 0 and ``high * z``
above, and its slope v is u for a row and X'u for a column. At a vertex as many entries as there are columns
are held at 0, each in a slot. An edge lets one of them go, and keeps the others there.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...compiled import blas
from ...compiled.block import Block, add_row, dot_row
from ...compiled.compile import inline, inner, kernel

OPTIMAL, PAUSED, UNBOUNDED = range(3)


class Vertex(NamedTuple):
    block: Block
    metric: np.ndarray  # of the columns
    slots: np.ndarray  # the entry in each
    free: np.ndarray  # the columns that are not held, after their number
    edges: np.ndarray  # how fast each free coefficient moves with the entry of each slot
    held: np.ndarray
    z: np.ndarray
    v: np.ndarray
    low: np.ndarray
    high: np.ndarray
    slack: np.ndarray  # how far v may lie outside them
    imbalance: np.ndarray  # X'u less the columns' v
    work: np.ndarray  # (4, width)
    rates: np.ndarray  # scratch: how fast each entry moves along the edge
    ahead: np.ndarray  # scratch: the entries that head for their kink


@inline
def _set_slope(vertex: Vertex, entry: int, slope: float) -> None:
    n = len(vertex.z) - len(vertex.slots)
    if entry < n:
        add_row(vertex.block, entry, slope - vertex.v[entry], vertex.imbalance)
    else:
        vertex.imbalance[entry - n] -= slope - vertex.v[entry]
    vertex.v[entry] = slope


@inner
def _price(vertex: Vertex) -> int:
    """Write the slopes that would balance the held entries. Returns the slot of the steepest edge, or -1."""
    slopes, lengths, n = vertex.work[0], vertex.work[1], len(vertex.z) - len(vertex.slots)
    for slot, entry in enumerate(vertex.slots):
        slopes[slot] = vertex.v[entry] + (vertex.imbalance[entry - n] if entry >= n else 0.0)
        lengths[slot] = vertex.metric[entry - n] if entry >= n else 0.0
    for k in range(vertex.free[0]):
        j, row = vertex.free[k + 1], vertex.edges[k]
        pull, metric = vertex.imbalance[j], vertex.metric[j]
        for slot in range(len(row)):
            slopes[slot] += pull * row[slot]
            lengths[slot] += metric * row[slot] * row[slot]
    best, steepest = -1, 0.0
    for slot, entry in enumerate(vertex.slots):
        excess = max(slopes[slot] - vertex.high[entry], vertex.low[entry] - slopes[slot])
        if excess > vertex.slack[entry] and excess * excess > steepest * lengths[slot]:
            best, steepest = slot, excess * excess / lengths[slot]
    return best


@inner
def _release(vertex: Vertex, slot: int) -> float:
    """Let a slot's entry go, and write the coefficients' direction. Returns how fast the objective falls."""
    entry, wanted, direction = vertex.slots[slot], vertex.work[0, slot], vertex.work[2]
    sign, n = 1.0 if wanted > vertex.high[entry] else -1.0, len(vertex.z) - len(direction)
    vertex.held[entry] = False
    _set_slope(vertex, entry, vertex.high[entry] if sign > 0 else vertex.low[entry])
    if entry >= n:
        row = vertex.edges[vertex.free[0]]
        blas.fill(row, 0.0)
        row[slot], vertex.free[vertex.free[0] + 1] = 1.0, entry - n
        vertex.free[0] += 1
    blas.fill(direction, 0.0)
    for k in range(vertex.free[0]):
        direction[vertex.free[k + 1]] = sign * vertex.edges[k, slot]
    return abs(wanted - vertex.v[entry])


@inline
def _distance(vertex: Vertex, entry: int) -> float:
    return max(-vertex.z[entry] / vertex.rates[entry], 0.0)


@inline
def _nears_kink(vertex: Vertex, entry: int) -> bool:
    rate, v = vertex.rates[entry], vertex.v[entry]
    return ((rate > 0) & (v < vertex.high[entry])) | ((rate < 0) & (v > vertex.low[entry]))


@inner
def _blocker(vertex: Vertex, entries: np.ndarray, fall: float) -> int:
    """The entry at whose kink the objective stops falling along the direction, or -1: a weighted median."""
    direction, ahead, count = vertex.work[2], vertex.ahead, 0
    n = len(vertex.z) - len(direction)
    for entry in entries:
        if not vertex.held[entry]:
            vertex.rates[entry] = (
                -dot_row(vertex.block, entry, direction) if entry < n else direction[entry - n]
            )
            ahead[count] = entry
            count += _nears_kink(vertex, entry)
    while count:
        trial = ahead[count // 2]
        distance, before, there = _distance(vertex, trial), 0.0, 0.0
        for entry in ahead[:count]:
            rise = (vertex.high[entry] - vertex.low[entry]) * abs(vertex.rates[entry])
            own = _distance(vertex, entry)
            before += rise if own < distance else 0.0
            there += rise if own == distance else 0.0
        if before < fall <= before + there:
            return trial
        side, left = -1.0 if fall <= before else 1.0, 0
        fall -= before + there if side > 0 else 0.0
        for entry in ahead[:count]:
            ahead[left] = entry
            left += side * (_distance(vertex, entry) - distance) > 0
        count = left
    return -1


@inner
def _advance(vertex: Vertex, entries: np.ndarray, distance: float) -> None:
    for entry in entries:
        if not vertex.held[entry]:
            if _nears_kink(vertex, entry) and _distance(vertex, entry) < distance:
                _set_slope(
                    vertex, entry, vertex.high[entry] if vertex.rates[entry] > 0 else vertex.low[entry]
                )
            vertex.z[entry] += distance * vertex.rates[entry]


@inner
def _hold(vertex: Vertex, slot: int, entry: int) -> None:
    """Put an entry in the empty slot, and change the other edges so that they leave it at 0."""
    rates, x, edges, free = vertex.work[3], vertex.work[1], vertex.edges, vertex.free
    n = len(vertex.z) - len(x)
    blas.fill(x, 0.0)
    if entry < n:
        add_row(vertex.block, entry, -1.0, x)
    else:
        x[entry - n] = 1.0
    for other, occupant in enumerate(vertex.slots):
        rates[other] = x[occupant - n] if occupant >= n and other != slot else 0.0
    for k in range(free[0] - 1, -1, -1):
        amount, row = x[free[k + 1]], edges[k]
        for other in range(len(row) if amount else 0):
            rates[other] += amount * row[other]
        if free[k + 1] == entry - n:  # the last row takes its place
            free[k + 1], free[0] = free[free[0]], free[0] - 1
            for other in range(len(row)):
                row[other] = edges[free[0], other]
    for k in range(free[0]):
        share, row = edges[k, slot] / rates[slot], edges[k]
        for other in range(len(row)):
            row[other] -= share * rates[other]
        row[slot] = share
    vertex.slots[slot], vertex.held[entry], vertex.z[entry] = entry, True, 0.0


@kernel
def pivot(vertex: Vertex, entries: np.ndarray, most: int) -> tuple[int, int]:
    """Step as if only ``entries`` could reach a kink. Returns why it stopped, and after how many steps."""
    refined = False
    for count in range(most):
        slot = _price(vertex)
        if slot < 0:
            for other, entry in enumerate(vertex.slots):
                _set_slope(vertex, entry, vertex.work[0, other])
            if refined:
                return OPTIMAL, count
            refined = True  # the edges have gathered rounding, which a second pricing takes out of the slopes
            continue
        entry = _blocker(vertex, entries, _release(vertex, slot) * (1 - 1e-9))  # a level edge ends the fall
        if entry < 0:
            _hold(vertex, slot, vertex.slots[slot])
            return UNBOUNDED, count
        _advance(vertex, entries, _distance(vertex, entry))
        _hold(vertex, slot, entry)
    return PAUSED, most

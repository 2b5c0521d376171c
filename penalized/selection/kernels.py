"""A table's value on many vectors at once: scoring a path must cost less than fitting it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..atoms import Table
from ..compiled.compile import inline, inner, kernel


class Shape(NamedTuple):
    """The arrays of a `Table`, in a form that kernels accept."""

    knots: np.ndarray
    constants: np.ndarray
    slopes: np.ndarray
    curvatures: np.ndarray
    weights: np.ndarray
    cost: float

    @classmethod
    def of(cls, table: Table) -> Shape:
        arrays = table.knots, table.constants, table.slopes, table.curvatures, table.weights
        knots, constants, slopes, curvatures, weights = (np.array(a, float, order="C") for a in arrays)
        return cls(knots, constants, slopes, curvatures, weights, table.scale_cost if table.fitted else 0.0)


class Units(NamedTuple):
    """The independent units that entries fall into: observations, or groups of them."""

    of_entry: np.ndarray
    shares: np.ndarray  # of the total weight
    copies: np.ndarray  # how many equal units each one stands for
    sums: np.ndarray  # room for each one's terms


@inline
def _locate(shape: Shape, i: int, z: float, scale: float) -> tuple[int, int]:
    """The row of the table for entry i, and the piece that z is in."""
    piece = 0
    for k in range(len(shape.knots)):
        piece += z > shape.knots[k] * scale
    return min(i, len(shape.slopes) - 1), piece


@inline
def _entry(shape: Shape, i: int, z: float, scale: float) -> tuple[float, float, float]:
    """Entry i adds ``level * scale + linear + square / scale`` to the value."""
    row, piece = _locate(shape, i, z, scale)
    weight = shape.weights[i]
    level = weight * (shape.cost + shape.constants[row, piece])
    return level, weight * shape.slopes[row, piece] * z, weight * shape.curvatures[row, piece] * z * z / 2


@inner
def _sums(shape: Shape, z: np.ndarray, scale: float) -> tuple[float, float, float]:
    level = linear = square = 0.0
    if not len(shape.knots) and len(shape.slopes) == 1:  # one piece for all entries: this loop vectorises
        for i in range(len(z)):
            weight = shape.weights[i]
            level, linear, square = level + weight, linear + weight * z[i], square + weight * z[i] * z[i]
        level *= shape.cost + shape.constants[0, 0]
        return level, linear * shape.slopes[0, 0], square * shape.curvatures[0, 0] / 2
    for i in range(len(z)):
        a, b, c = _entry(shape, i, z[i], scale)
        level, linear, square = level + a, linear + b, square + c
    return level, linear, square


@kernel
def evaluate(
    shape: Shape, z: np.ndarray, start: float, search: bool, values: np.ndarray, scales: np.ndarray
) -> None:
    """The value of each row of z, at the scale ``start`` or, with ``search``, at its best scale.

    While no entry changes piece the best scale is ``sqrt(square / level)``. That step is repeated from
    the last row's answer, inside a bracket that shrinks.
    """
    guess = start
    for k in range(len(z)):
        scale, low, high = guess, 0.0, np.inf
        while True:
            level, linear, square = _sums(shape, z[k], scale)
            root = np.sqrt(square / level) if level > 0 else np.inf
            low, high = (scale, high) if root > scale else (low, scale)
            settled = abs(root - scale) <= 1e-12 * scale or high - low <= 1e-14 * low
            if not search or settled or not 1e-30 * start < scale < 1e200:
                break
            scale = (
                root
                if low < root < high
                else 4 * low
                if high == np.inf
                else (low + high) / 2
                if low
                else high / 16
            )
        collapsed = scale <= 1e-30 * start
        values[k] = level * scale + linear + square / scale
        scales[k], guess = (0.0, start) if collapsed else (scale, scale)


@kernel
def add_entries(shape: Shape, z: np.ndarray, scales: np.ndarray, out: np.ndarray) -> None:
    """Add to ``out`` what each entry of z costs, at the scale of its row."""
    for k in range(len(z)):
        for i in range(z.shape[1]):
            level, linear, square = _entry(shape, i, z[k, i], scales[k])
            out[k, i] += level * scales[k] + linear + square * (1 / scales[k])


@kernel
def scatter(
    shape: Shape, z: np.ndarray, scales: np.ndarray, caps: np.ndarray, units: Units, out: np.ndarray
) -> None:
    """For each capped row of z, the squared deviations of the units' terms from their shares of the total."""
    sums = units.sums
    for k in range(len(z)):
        scale, cap = max(scales[k], 1e-30 * min(caps[k], 1.0)), caps[k]
        sums[:] = 0.0
        total = squares = 0.0
        for i in range(z.shape[1]):
            level, linear, square = _entry(shape, i, min(max(z[k, i], -cap), cap), scale)
            term = level * scale + linear + square * (1 / scale)
            sums[units.of_entry[i]] += term
            total += term
        for u in range(len(sums)):
            squares += (sums[u] - units.shares[u] * total) ** 2 / units.copies[u]
        out[k] = squares


@kernel
def derivatives(shape: Shape, z: np.ndarray, scale: float, slopes: np.ndarray, costs: np.ndarray) -> None:
    """The slope and the cost of each entry of z, at this scale."""
    for i in range(len(z)):
        level, linear, square = _entry(shape, i, z[i], scale)
        slopes[i], costs[i] = _slope(shape, i, z[i], scale), level * scale + linear + square * (1 / scale)


@kernel
def derivatives_of_many(shape: Shape, z: np.ndarray, scale: float, slopes: np.ndarray) -> None:
    """The slopes alone, for each row of z."""
    for k in range(len(z)):
        for i in range(z.shape[1]):
            slopes[k, i] = _slope(shape, i, z[k, i], scale)


@inline
def _slope(shape: Shape, i: int, z: float, scale: float) -> float:
    row, piece = _locate(shape, i, z, scale)
    return shape.weights[i] * (shape.slopes[row, piece] + shape.curvatures[row, piece] * z * (1 / scale))

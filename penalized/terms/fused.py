"""Total variation along a chain, and the fused lasso."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ..compiled.compile import kernel
from .base import Function, Prox, Term
from .rewritable import Rewritable, uniform
from .table import ABS, l1_weights, tabulate


@dataclass(frozen=True, eq=False)
class Fused(Rewritable):
    """``sum_i weights[i] * abs(z[i + 1] - z[i]) + l1 * sum(abs(z))``."""

    weights: np.ndarray  # (m - 1,)
    l1: float = 0.0

    @property
    def size(self) -> int:
        return len(self.weights) + 1

    @property
    def bundles(self) -> np.ndarray | None:
        return np.zeros(self.size, np.int64) if self.l1 else None

    def value(self, z: np.ndarray) -> float:
        return float(self.weights @ np.abs(np.diff(z)) + self.l1 * np.abs(z).sum())

    def prox(self, a: np.ndarray, step: np.ndarray, out: Prox) -> None:
        _fuse(self.weights, self.l1, a, step, np.empty((2 * self.size, 3)), out)

    def as_kinks(self) -> list[Term]:
        each = sparse.eye_array(self.size, format="csr")
        pairs = (self.weights, each[1:] - each[:-1]), (np.full(self.size, self.l1), each)
        return [Term(tabulate(ABS, w[w > 0]), matrix[w > 0]) for w, matrix in pairs if w.any()]

    def plus(self, other: Function) -> Function | None:
        if isinstance(other, Fused):
            return Fused(self.weights + other.weights, self.l1 + other.l1)
        l1 = l1_weights(other)
        return None if l1 is None or np.ptp(l1) else replace(self, l1=self.l1 + float(l1[0]))

    def times(self, factor: float) -> Fused:
        return Fused(factor * self.weights, factor * self.l1)

    def stretched(self, gain: np.ndarray, shift: np.ndarray) -> Fused | None:
        return self.times(abs(float(gain[0]))) if uniform(gain) and not shift.any() else None

    def idle(self, zero: np.ndarray) -> np.ndarray:
        return np.full(self.size, not (self.l1 or self.weights.any()))

    def drift(self, move: np.ndarray) -> float | None:
        return None if self.value(move) else 0.0

    def gathered(self, positions: np.ndarray, size: int) -> Fused | None:
        moves, linked = np.diff(positions), self.weights > 0
        if (moves <= 0).any() or (moves[linked] > 1).any() or (self.l1 and size > self.size):
            return None
        return Fused(np.bincount(positions[:-1], self.weights, size - 1), self.l1)


@kernel
def find_levels(
    weights: np.ndarray, a: np.ndarray, step: np.ndarray, knots: np.ndarray, low: np.ndarray, high: np.ndarray
) -> None:
    """Write the proximal map without ``l1`` to ``low``. It follows z[i + 1] within a range (Johnson, 2013).

    The derivative of the least cost of entries 0 to i, as a function of z[i], is piecewise linear. Its
    knots, each a position and the changes there in slope and height, are ``knots[first:last]``. The next
    entry sees that derivative clipped to ``+-weights[i]``, which cuts knots off both ends.
    """
    first = last = len(a)
    before = 0.0
    for i in range(len(a)):
        weight = weights[i] if i < len(weights) else 0.0
        mass = 1 / step[i]
        slope, height = mass, -a[i] * mass - before
        while first < last and slope * knots[first, 0] + height < -weight:
            slope, height, first = slope + knots[first, 1], height + knots[first, 2], first + 1
        if first == last:  # the right tail, free of what the sums have lost
            slope, height = mass, -a[i] * mass + before
        low[i], first = (-weight - height) / slope, first - 1
        knots[first, 0], knots[first, 1], knots[first, 2] = low[i], slope, height + weight
        left_slope, left_height = slope, height
        slope, height = mass, -a[i] * mass + before
        while first + 1 < last and slope * knots[last - 1, 0] + height > weight:
            slope, height, last = slope - knots[last - 1, 1], height - knots[last - 1, 2], last - 1
        if first + 1 == last:
            slope, height = left_slope, left_height
        high[i] = (weight - height) / slope
        knots[last, 0], knots[last, 1], knots[last, 2] = high[i], -slope, weight - height
        last, before = last + 1, weight
    for i in range(len(a) - 2, -1, -1):
        low[i] = min(max(low[i + 1], low[i]), high[i])


@kernel
def _fuse(
    weights: np.ndarray, l1: float, a: np.ndarray, step: np.ndarray, knots: np.ndarray, out: Prox
) -> None:
    """Find the runs from right to left, then balance the pulls on the ends of each and soft-threshold it."""
    z, v, stiffness, slide, block = out.z, out.v, out.stiffness, out.slide, out.block
    find_levels(weights, a, step, knots, z, v)
    end, from_right = len(a), 0.0
    for start in range(len(a) - 1, -1, -1):
        if start and weights[start - 1] > 0 and z[start - 1] == z[start]:
            continue
        from_left = np.sign(z[start] - z[start - 1]) * weights[start - 1] if start else 0.0
        heaviest = start  # the mean is taken about this entry, since a light one may be far away
        for i in range(start, end):
            heaviest = i if step[i] < step[heaviest] else heaviest
        mass, mean, centre = 0.0, 0.0, a[heaviest]
        for i in range(start, end):
            mass, mean = mass + 1 / step[i], mean + (a[i] - centre) / step[i]
        mean, pull = mean / mass, from_left + from_right
        height = centre + mean - pull / mass
        for i in range(start, end):
            if l1 > 0 and abs(height) <= step[i] * l1:
                z[i], v[i], stiffness[i], slide[i] = 0.0, a[i] / step[i], np.inf, 0.0
            else:
                z[i] = height - np.sign(height) * step[start] * l1
                v[i] = (a[i] - centre - mean) / step[i] + pull / (mass * step[i]) + np.sign(height) * l1
                stiffness[i], slide[i] = (np.inf, 1.0) if end - start > 1 else (0.0, 0.0)
            block[i] = start
        end, from_right = start, -from_left

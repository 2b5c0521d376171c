"""The exclusive lasso: the entries of a group compete, and no group is left out."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from ..compiled.compile import kernel
from .base import Prox
from .rewritable import Rewritable, end_to_end, repeats


@dataclass(frozen=True, eq=False)
class Exclusive(Rewritable):
    """``sum_g (sum of weights[i] * abs(z[i]) over labels[i] == g)**2``. An entry of weight 0 is free."""

    labels: np.ndarray  # (m,) int64, below m
    weights: np.ndarray

    @property
    def size(self) -> int:
        return len(self.labels)

    @property
    def symmetric(self) -> bool:
        return True

    def value(self, z: np.ndarray) -> float:
        sums = np.bincount(self.labels, self.weights * np.abs(z))
        return float(sums @ sums)

    def prox(self, a: np.ndarray, step: np.ndarray, out: Prox) -> None:
        limits = np.divide(np.abs(a), 2 * step * self.weights, np.zeros(self.size), where=self.weights > 0)
        order, groups = np.argsort(-limits), np.zeros((4, self.size))
        _compete(self.labels, self.weights, a, step, limits, order, groups, out)

    def times(self, factor: float) -> Exclusive:
        return Exclusive(self.labels, factor**0.5 * self.weights)

    def stretched(self, gain: np.ndarray, shift: np.ndarray) -> Exclusive | None:
        return None if shift.any() else Exclusive(self.labels, self.weights * np.abs(gain))

    def tangent(self) -> Exclusive:
        return self.times(0.0)

    def idle(self, zero: np.ndarray) -> np.ndarray:
        return zero | (self.weights == 0)

    def take(self, entries: np.ndarray) -> Exclusive:
        return squared_sums(self.labels[entries], self.weights[entries])

    def gathered(self, positions: np.ndarray, size: int) -> Exclusive | None:
        if repeats(positions):
            return None
        labels = np.zeros(size, np.int64)
        labels[positions] = self.labels
        return Exclusive(labels, np.bincount(positions, self.weights, size))

    @property
    def kind(self) -> Hashable:
        return Exclusive

    def joined(self, others: Sequence[Exclusive]) -> Exclusive:
        parts = [self, *others]
        sizes = [part.size for part in parts]
        firsts = np.repeat(np.cumsum(sizes) - sizes, sizes)
        return Exclusive(end_to_end(parts, "labels") + firsts, end_to_end(parts, "weights"))


def squared_sums(labels: np.ndarray, weights: np.ndarray) -> Exclusive:
    """`Exclusive`, for labels of any size."""
    return Exclusive(np.unique(labels, return_inverse=True)[1], weights)


@kernel
def _compete(
    labels: np.ndarray,
    weights: np.ndarray,
    a: np.ndarray,
    step: np.ndarray,
    limits: np.ndarray,
    order: np.ndarray,
    groups: np.ndarray,
    out: Prox,
) -> None:
    """Soft thresholding at ``2 * step * weights * s``, where s is the group's sum in the result.

    An entry survives while s is below its limit, so they are admitted by falling limit. For each group,
    ``edge`` is the last limit admitted, and ``held`` is the sum that thresholding at that edge would leave.
    Measuring z from the edge, and not from a, keeps its digits under a long step.
    """
    edge, held, mass, total = groups[0], groups[1], groups[2], groups[3]
    for i in order:
        g = labels[i]
        ahead = held[g] + mass[g] * (edge[g] - limits[i])
        if limits[i] > ahead:
            edge[g], held[g] = limits[i], ahead
            mass[g] += 2 * step[i] * weights[i] ** 2
            total[g] += weights[i] * abs(a[i])
    for i in range(len(a)):
        g, slope = labels[i], np.sign(a[i]) * weights[i]
        if weights[i] == 0:
            z, v, stiffness, press = a[i], 0.0, 0.0, 0.0
        elif limits[i] >= edge[g] > 0:
            z = 2 * step[i] * slope * (limits[i] - edge[g] + (edge[g] - held[g]) / (1 + mass[g]))
            v, stiffness, press = 2 * slope * total[g] / (1 + mass[g]), 0.0, np.sqrt(2.0) * slope
        else:
            z, v, stiffness, press = 0.0, a[i] / step[i], np.inf, 0.0
        out.z[i], out.v[i], out.stiffness[i], out.press[i], out.block[i] = z, v, stiffness, press, g

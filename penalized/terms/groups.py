"""The group lasso, the sparse group lasso, and the 2-norm."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..compiled.compile import kernel
from .base import Function, Prox
from .rewritable import Rewritable, common_size, end_to_end, repeats
from .table import ABS, SQUARE, Table, l1_weights, tabulate


@dataclass(frozen=True, eq=False)
class Groups(Rewritable):
    """``sum_g weights[g] * norm(z[labels == g]) + sum_i l1[i] * abs(z[i])``. Groups do not overlap."""

    labels: np.ndarray  # (m,) int64; each of 0 to len(weights) - 1 occurs
    weights: np.ndarray
    l1: np.ndarray

    @property
    def size(self) -> int:
        return len(self.labels)

    @property
    def bundles(self) -> np.ndarray:
        return self.labels

    @property
    def symmetric(self) -> bool:
        return True

    def value(self, z: np.ndarray) -> float:
        return float(self.weights @ np.sqrt(np.bincount(self.labels, z * z)) + self.l1 @ np.abs(z))

    def prox(self, a: np.ndarray, step: np.ndarray, out: Prox) -> None:
        _shrink(self.labels, self.weights, self.l1, a, step, np.zeros(len(self.weights)), out)

    def plus(self, other: Function) -> Function | None:
        if isinstance(other, Groups) and np.array_equal(self.labels, other.labels):
            return Groups(self.labels, self.weights + other.weights, self.l1 + other.l1)
        l1 = l1_weights(other)
        return None if l1 is None else replace(self, l1=self.l1 + l1)

    def times(self, factor: float) -> Groups:
        return Groups(self.labels, factor * self.weights, factor * self.l1)

    def stretched(self, gain: np.ndarray, shift: np.ndarray) -> Rewritable | None:
        if shift.any():
            return None
        if (sizes := common_size(gain, self.labels)) is not None:
            return Groups(self.labels, self.weights * sizes, self.l1 * np.abs(gain))
        return self.as_table(gain)

    def as_table(self, gain: np.ndarray) -> Table | None:
        """A lone 2-norm of ``gain * z`` is a sum of squares with a fitted scale, which takes any weights."""
        if len(self.weights) > 1 or self.l1.any():
            return None
        half = float(self.weights[0]) / 2
        return tabulate(SQUARE, half * gain**2).with_fitted_scale(half)

    def idle(self, zero: np.ndarray) -> np.ndarray:
        return zero | (self.weights[self.labels] + self.l1 == 0)

    def take(self, entries: np.ndarray) -> Groups:
        kept, labels = np.unique(self.labels[entries], return_inverse=True)
        return Groups(labels, self.weights[kept], self.l1[entries])

    def gathered(self, positions: np.ndarray, size: int) -> Groups | None:
        if repeats(positions):
            return None
        labels, free = np.full(size, -1), np.arange(size - self.size)
        labels[positions] = self.labels
        labels[labels < 0] = len(self.weights) + free
        return Groups(labels, np.append(self.weights, 0.0 * free), np.bincount(positions, self.l1, size))

    def square_weights(self) -> np.ndarray | None:
        one_norm = np.count_nonzero(self.weights) == 1 and not self.l1.any()
        return self.weights[self.labels] if one_norm else None

    @property
    def kind(self) -> Hashable:
        return Groups

    def joined(self, others: Sequence[Groups]) -> Groups:
        parts = [self, *others]
        firsts = np.cumsum([0, *(len(part.weights) for part in parts[:-1])])
        labels = end_to_end(parts, "labels") + np.repeat(firsts, [part.size for part in parts])
        return Groups(labels, end_to_end(parts, "weights"), end_to_end(parts, "l1"))


def group_norms(lengths: np.ndarray, weights: np.ndarray) -> Rewritable:
    """The weighted sum of the 2-norms of consecutive stretches of these lengths."""
    labels = np.repeat(np.arange(len(lengths)), lengths)
    if len(labels) == len(lengths):
        return tabulate(ABS, weights)
    return Groups(labels, weights, np.zeros(len(labels)))


@kernel
def _shrink(
    labels: np.ndarray,
    weights: np.ndarray,
    l1: np.ndarray,
    a: np.ndarray,
    step: np.ndarray,
    norms: np.ndarray,
    out: Prox,
) -> None:
    """Soft thresholding, then block shrinkage. A group that survives can grow along itself for free."""
    z, v, stiffness, slide, block = out.z, out.v, out.stiffness, out.slide, out.block
    for i in range(len(a)):  # as if every entry stayed at 0, which most do on wide data
        z[i] = np.sign(a[i]) * max(abs(a[i]) - step[i] * l1[i], 0.0)
        v[i], stiffness[i], slide[i], block[i] = a[i] / step[i], np.inf, 0.0, labels[i]
    for i in range(len(a)):
        norms[labels[i]] += z[i] * z[i]
    for g in range(len(norms)):
        norms[g] = np.sqrt(norms[g])
    for i in range(len(a)):
        weight, norm = weights[labels[i]], norms[labels[i]]
        left = norm - step[i] * weight
        if (left <= 0 and weight > 0) or (z[i] == 0 and l1[i] > 0):
            z[i] = 0.0
        elif weight == 0:
            v[i], stiffness[i] = np.sign(a[i]) * l1[i], 0.0
        else:
            unit = z[i] / norm
            z[i], v[i] = left * unit, weight * unit + np.sign(a[i]) * l1[i]
            stiffness[i], slide[i] = weight / left, unit

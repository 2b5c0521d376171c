"""The group lasso, the sparse group lasso, and the 2-norm."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..compiled.compile import kernel
from .base import Function, Prox
from .table import l1_weights


@dataclass(frozen=True, eq=False)
class Groups(Function):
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

    def value(self, z: np.ndarray) -> float:
        return float(self.weights @ np.sqrt(np.bincount(self.labels, z * z)) + self.l1 @ np.abs(z))

    def prox(self, a: np.ndarray, step: np.ndarray, out: Prox) -> None:
        _shrink(self.labels, self.weights, self.l1, a, step, np.zeros(len(self.weights)), *out[:5])

    def plus(self, other: Function) -> Function | None:
        l1 = l1_weights(other)
        return None if l1 is None else replace(self, l1=self.l1 + l1)


@kernel
def _shrink(
    labels: np.ndarray,
    weights: np.ndarray,
    l1: np.ndarray,
    a: np.ndarray,
    step: np.ndarray,
    squares: np.ndarray,
    z: np.ndarray,
    v: np.ndarray,
    stiffness: np.ndarray,
    slide: np.ndarray,
    block: np.ndarray,
) -> None:
    """Soft thresholding, then block shrinkage. A group that survives can grow along itself for free."""
    for i in range(len(a)):
        z[i] = np.sign(a[i]) * max(abs(a[i]) - step[i] * l1[i], 0.0)
        squares[labels[i]] += z[i] * z[i]
    for i in range(len(a)):
        weight, norm = weights[labels[i]], np.sqrt(squares[labels[i]])
        left = norm - step[i] * weight
        block[i] = labels[i]
        if (left <= 0 and weight > 0) or (z[i] == 0 and l1[i] > 0):
            z[i], v[i], stiffness[i], slide[i] = 0.0, a[i] / step[i], np.inf, 0.0
        elif weight == 0:
            v[i], stiffness[i], slide[i] = np.sign(a[i]) * l1[i], 0.0, 0.0
        else:
            unit = z[i] / norm
            z[i], v[i] = left * unit, weight * unit + np.sign(a[i]) * l1[i]
            stiffness[i], slide[i] = weight / left, unit

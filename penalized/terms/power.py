"""Powers above 1, of either sign or of one."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from ..compiled.compile import kernel
from .base import Prox
from .rewritable import Rewritable, Weighted


@dataclass(frozen=True, eq=False)
class Power(Weighted):
    """``sum_i w_i * abs(z[i])**q``, with ``w = right`` where z is positive and ``left`` where negative."""

    q: float
    left: np.ndarray
    right: np.ndarray
    weight_fields = ("left", "right")

    @property
    def size(self) -> int:
        return len(self.left)

    def value(self, z: np.ndarray) -> float:
        return float(self.costs(z).sum())

    def costs(self, z: np.ndarray) -> np.ndarray:
        """What each entry adds to the value."""
        weights = np.where(z > 0, self.right, self.left)
        return weights * np.abs(z * (weights > 0)) ** self.q

    def prox(self, a: np.ndarray, step: np.ndarray, out: Prox) -> None:
        _solve(self.q, self.left, self.right, a, step, out)

    def conjugate(self, at: Prox) -> float:
        return float(at.v @ at.z) * (1 - 1 / self.q)

    def stretched(self, gain: np.ndarray, shift: np.ndarray) -> Power | None:
        with np.errstate(over="ignore"):
            factors = np.abs(gain) ** self.q
        if shift.any() or not (np.isfinite(factors) & (factors > 0)).all():
            return None
        left, right = np.where(gain > 0, (self.left, self.right), (self.right, self.left))
        return Power(self.q, factors * left, factors * right)

    def tangent(self) -> Rewritable:
        return self.times(0.0)

    def square_weights(self) -> np.ndarray | None:
        return self.left if self.q == 2 and np.array_equal(self.left, self.right) else None

    @property
    def kind(self) -> Hashable:
        return Power, self.q


@kernel
def _solve(q: float, left: np.ndarray, right: np.ndarray, a: np.ndarray, step: np.ndarray, out: Prox) -> None:
    """Solve ``x + c * x**(q - 1) = |a|``. The left side is convex in log x, so Newton descends from above."""
    z, v, stiffness = out.z, out.v, out.stiffness
    for i in range(len(a)):
        weight, size = right[i] if a[i] > 0 else left[i], abs(a[i])
        if weight == 0 or size == 0:
            z[i], v[i], stiffness[i] = a[i], 0.0, np.inf if weight > 0 and q < 2 else 2 * weight * (q == 2)
            continue
        # With x = size * exp(t), the equation is exp(t) + exp(gain + (q - 1) * t) = 1.
        gain = np.log(step[i] * weight * q) + (q - 2) * np.log(size)
        t = min(0.0, -gain / (q - 1))
        kept, spent = np.exp(t), np.exp(gain + (q - 1) * t)
        for _ in range(100):
            change = (kept + spent - 1) / (kept + (q - 1) * spent)
            t -= change
            if change * max(q, 2.0) < 1e-8:  # the next change would be under rounding
                kept, spent = kept * (1 - change), spent * (1 - (q - 1) * change)
                break
            kept, spent = np.exp(t), np.exp(gain + (q - 1) * t)
        z[i], v[i], stiffness[i] = a[i] * kept, a[i] * spent / step[i], (q - 1) * spent / (kept * step[i])

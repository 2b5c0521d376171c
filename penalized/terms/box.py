"""Bounds, and so linear equalities and inequalities."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .base import Function, Prox


@dataclass(frozen=True, eq=False)
class Box(Function):
    """0 where ``lower <= z <= upper``, and infinite elsewhere. Its subgradients are the multipliers."""

    lower: np.ndarray
    upper: np.ndarray

    @property
    def size(self) -> int:
        return len(self.lower)

    def value(self, z: np.ndarray) -> float:
        return 0.0 if ((self.lower <= z) & (z <= self.upper)).all() else np.inf

    def prox(self, a: np.ndarray, step: np.ndarray, out: Prox) -> None:
        np.minimum(np.maximum(a, self.lower), self.upper, out=out.z)
        np.divide(a - out.z, step, out=out.v)
        out.stiffness[:] = np.where((self.lower < a) & (a < self.upper), 0.0, np.inf)

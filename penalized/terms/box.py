"""Bounds, and so linear equalities and inequalities."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from .base import Prox
from .rewritable import KINKED, Rewritable, end_to_end


@dataclass(frozen=True, eq=False)
class Box(Rewritable):
    """0 where ``lower <= z <= upper``, and infinite elsewhere. Its subgradients are the multipliers."""

    lower: np.ndarray
    upper: np.ndarray

    @property
    def size(self) -> int:
        return len(self.lower)

    def value(self, z: np.ndarray) -> float:
        return 0.0 if ((self.lower <= z) & (z <= self.upper)).all() else np.inf

    @property
    def kink(self) -> np.ndarray | None:
        floor, ceiling = np.isfinite(self.lower), np.isfinite(self.upper)
        if (floor & ceiling & (self.lower < self.upper)).any():
            return None
        knots = np.where(floor, self.lower, np.where(ceiling, self.upper, 0.0))
        return np.array([knots, np.where(floor, -np.inf, 0.0), np.where(ceiling, np.inf, 0.0)])

    def prox(self, a: np.ndarray, step: np.ndarray, out: Prox) -> None:
        np.minimum(np.maximum(a, self.lower), self.upper, out=out.z)
        np.divide(a - out.z, step, out=out.v)
        out.stiffness[:] = np.where((self.lower < a) & (a < self.upper), 0.0, np.inf)

    @property
    def precedence(self) -> int:
        return KINKED

    @property
    def separable(self) -> bool:
        return True

    def times(self, factor: float) -> Box:
        return self

    def stretched(self, gain: np.ndarray, shift: np.ndarray) -> Box:
        lower, upper = (self.lower - shift) / gain, (self.upper - shift) / gain
        return Box(np.where(gain > 0, lower, upper), np.where(gain > 0, upper, lower))

    def idle(self, zero: np.ndarray) -> np.ndarray:
        return (self.lower == -np.inf) & (self.upper == np.inf)

    def take(self, entries: np.ndarray) -> Box:
        return Box(self.lower[entries], self.upper[entries])

    def gathered(self, positions: np.ndarray, size: int) -> Box | None:
        lower, upper = np.full(size, -np.inf), np.full(size, np.inf)
        np.maximum.at(lower, positions, self.lower)
        np.minimum.at(upper, positions, self.upper)
        return Box(lower, upper) if (lower <= upper).all() else None

    @property
    def kind(self) -> Hashable:
        return Box

    def joined(self, others: Sequence[Box]) -> Box:
        return Box(end_to_end([self, *others], "lower"), end_to_end([self, *others], "upper"))

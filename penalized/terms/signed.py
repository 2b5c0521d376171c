"""A function of the entries' sizes, with the signs of some of them fixed: the non-negative group lasso."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..compiled.compile import kernel
from .base import Prox
from .rewritable import Rewritable


@dataclass(frozen=True, eq=False)
class Signed(Rewritable):
    """A `symmetric` function within bounds that are each 0 or infinite, and infinite elsewhere."""

    function: Rewritable
    lower: np.ndarray
    upper: np.ndarray

    @property
    def size(self) -> int:
        return len(self.lower)

    @property
    def bundles(self) -> np.ndarray | None:
        return self.function.bundles

    @property
    def precedence(self) -> int:
        return self.function.precedence

    def value(self, z: np.ndarray) -> float:
        return np.inf if ((z < self.lower) | (z > self.upper)).any() else self.function.value(z)

    def prox(self, a: np.ndarray, step: np.ndarray, out: Prox) -> None:
        """The function's own map keeps signs and zeros, so the bounds can act first."""
        self.function.prox(np.minimum(np.maximum(a, self.lower), self.upper), step, out)
        _hold(self.lower, self.upper, a, step, out)

    def times(self, factor: float) -> Signed:
        return replace(self, function=self.function.times(factor))

    def tangent(self) -> Signed:
        return self if (flat := self.function.tangent()) is self.function else replace(self, function=flat)

    def idle(self, zero: np.ndarray) -> np.ndarray:
        return zero & (self.function.separable | self.function.idle(zero))

    def take(self, entries: np.ndarray) -> Signed:
        return Signed(self.function.take(entries), self.lower[entries], self.upper[entries])


@kernel
def _hold(lower: np.ndarray, upper: np.ndarray, a: np.ndarray, step: np.ndarray, out: Prox) -> None:
    for i in range(len(a)):
        if a[i] <= lower[i] or a[i] >= upper[i]:
            out.v[i], out.stiffness[i], out.slide[i], out.press[i] = a[i] / step[i], np.inf, 0.0, 0.0

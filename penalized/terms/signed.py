"""A function of the entries' sizes, with the signs of some of them fixed: the non-negative group lasso."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..compiled.compile import kernel
from .base import Prox
from .rewritable import Rewritable


@dataclass(frozen=True, eq=False)
class Signed(Rewritable):
    """A `symmetric` function where ``signs * z >= 0``, and infinite elsewhere. Signs are -1, 0 or 1."""

    function: Rewritable
    signs: np.ndarray

    @property
    def size(self) -> int:
        return len(self.signs)

    @property
    def bundles(self) -> np.ndarray | None:
        return self.function.bundles

    def value(self, z: np.ndarray) -> float:
        return np.inf if (self.signs * z < 0).any() else self.function.value(z)

    def prox(self, a: np.ndarray, step: np.ndarray, out: Prox) -> None:
        """The function's own map keeps signs and zeros, so the bounds can act first."""
        self.function.prox(np.where(self.signs * a < 0, 0.0, a), step, out)
        _hold(self.signs, a, step, out)

    def times(self, factor: float) -> Signed:
        return Signed(self.function.times(factor), self.signs)

    def idle(self, zero: np.ndarray) -> np.ndarray:
        return zero & (self.function.separable | self.function.idle(zero))

    def take(self, entries: np.ndarray) -> Signed:
        return Signed(self.function.take(entries), self.signs[entries])


@kernel
def _hold(signs: np.ndarray, a: np.ndarray, step: np.ndarray, out: Prox) -> None:
    for i in range(len(a)):
        if signs[i] != 0 and signs[i] * a[i] <= 0:
            out.v[i], out.stiffness[i], out.slide[i], out.press[i] = a[i] / step[i], np.inf, 0.0, 0.0

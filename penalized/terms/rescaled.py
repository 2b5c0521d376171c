"""Any function, with each entry stretched and shifted first."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .base import Prox
from .rewritable import Rewritable


@dataclass(frozen=True, eq=False)
class Rescaled(Rewritable):
    """``function(gain * z + shift)``. No gain is 0, and gains are of one size within each bundle."""

    function: Rewritable
    gain: np.ndarray
    shift: np.ndarray

    @property
    def size(self) -> int:
        return self.function.size

    @property
    def fitted(self) -> bool:  # type: ignore[override]
        return self.function.fitted

    @property
    def bundles(self) -> np.ndarray | None:
        return self.function.bundles

    def value(self, z: np.ndarray) -> float:
        return self.function.value(self.gain * z + self.shift)

    def prox(self, a: np.ndarray, step: np.ndarray, out: Prox) -> None:
        inside = out._replace(slide=np.zeros(self.size), press=np.zeros(self.size))
        self.function.prox(self.gain * a + self.shift, step * self.gain**2, inside)
        out.z[:] = (inside.z - self.shift) / self.gain
        out.v[:] = inside.v * self.gain
        out.stiffness[:] = inside.stiffness * self.gain**2
        out.slide[:] = inside.slide / self.gain
        out.press[:] = inside.press * self.gain

    def conjugate(self, at: Prox) -> float:
        inside = at._replace(z=self.gain * at.z + self.shift, v=at.v / self.gain)
        return self.function.conjugate(inside) - float(inside.v @ self.shift)

    @property
    def precedence(self) -> int:
        return self.function.precedence

    def times(self, factor: float) -> Rescaled:
        return Rescaled(self.function.times(factor), self.gain, self.shift)

    def tangent(self) -> Rescaled:
        inner = self.function if self.shift.any() else self.function.tangent()
        return self if inner is self.function else Rescaled(inner, self.gain, self.shift)

    def drift(self, move: np.ndarray) -> float | None:
        return self.function.drift(self.gain * move)

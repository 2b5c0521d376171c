"""A concomitant scale for any smooth, separable function. For a power this gives the q-norm."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .base import Prox
from .power import Power
from .rewritable import FITTED, Rewritable
from .table import SQUARE, tabulate

COLLAPSED = 1e-30  # a scale under this share of the largest entry is 0


@dataclass(frozen=True, eq=False)
class Fitted(Rewritable):
    """``min over s >= 0 of cost * s + s * function(z / s)``, where ``cost + function(0)`` is positive.

    At the best s > 0 the conjugate of the function at its gradient equals ``cost``; it falls as s grows.
    """

    function: Rewritable
    cost: float
    fitted = True

    @property
    def size(self) -> int:
        return self.function.size

    def value(self, z: np.ndarray) -> float:
        if not z.any():
            return 0.0
        at = self.split(z, 1e-100 * np.abs(z).max())  # a step this small leaves z as it is
        scale = float(at.scale[0])
        return scale * (self.cost + self.function.value(z / scale)) if scale else float(at.v @ z)

    def prox(self, a: np.ndarray, step: np.ndarray, out: Prox) -> None:
        least = COLLAPSED * (np.abs(a).max() or step.min())
        scale, low, high = max(out.scale[0], least), 0.0, np.inf
        floor = -self.function.value(0 * a)  # the least that the conjugate can be
        for _ in range(200):
            self.function.prox(a / scale, step / scale, out)
            used = self.function.conjugate(out) - floor
            low, high = (scale, high) if used > self.cost - floor else (low, scale)
            # Newton's method on log(used) against log(scale), which is close to a line for a power.
            with np.errstate(all="ignore"):
                fall = out.z**2 @ (1 / (1 / out.stiffness + step / scale))
                new = scale * np.exp(np.log(used / (self.cost - floor)) * used / fall)
            if high <= least or abs(new - scale) <= 1e-15 * scale or high - low <= 1e-15 * scale:
                break
            if not max(low, least) < new < min(high, 1e4 * scale):
                new = least if low == 0 else 1e4 * scale if high == np.inf else np.sqrt(low * high)
            scale = new
        out.scale[0] = scale
        out.block[:], out.slide[:] = 0, out.z
        with np.errstate(over="ignore"):  # a power near 1 is as good as kinked
            out.stiffness[:] /= scale
        if high <= least:  # only a linear tail is off 0, and the scale no longer moves
            at_zero = np.abs(out.z) < COLLAPSED**-0.5
            out.z[at_zero], out.slide[:], out.scale[0] = 0.0, 0.0, 0.0
            out.stiffness[:] = np.where(at_zero, np.inf, 0.0)
        out.z[:] *= scale

    @property
    def precedence(self) -> int:
        return FITTED

    def times(self, factor: float) -> Rewritable:
        if factor == 0:
            return replace(tabulate(SQUARE, np.zeros(self.size)), fitted=True)
        return Fitted(self.function.times(factor), factor * self.cost)

    def stretched(self, gain: np.ndarray, shift: np.ndarray) -> Rewritable | None:
        return None if shift.any() else self._around(self.function.stretched(gain, shift))

    def idle(self, zero: np.ndarray) -> np.ndarray:
        return self.function.idle(zero)

    def take(self, entries: np.ndarray) -> Rewritable:
        return Fitted(self.function.take(entries), self.cost)

    def gathered(self, positions: np.ndarray, size: int) -> Rewritable | None:
        return self._around(self.function.gathered(positions, size))

    def square_weights(self) -> np.ndarray | None:
        return self.function.square_weights()

    def _around(self, function: Rewritable | None) -> Rewritable | None:
        return function and Fitted(function, self.cost)


def q_norm(power: Power) -> Fitted:
    """``power(z) ** (1 / q)``, which is also the best scale."""
    return Fitted(power.times(1 / power.q), 1 - 1 / power.q)

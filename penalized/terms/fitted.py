"""A concomitant scale for any smooth, separable function. For a power this gives the q-norm."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .base import Function, Prox

COLLAPSED = 1e-30  # a scale under this share of the largest entry is 0


@dataclass(frozen=True, eq=False)
class Fitted(Function):
    """``min over s >= 0 of cost * s + s * function(z / s)``, where ``cost + function(0)`` is positive.

    At the best s > 0 the conjugate of the function at its gradient equals ``cost``; it falls as s grows.
    """

    function: Function
    cost: float
    fitted = True

    @property
    def size(self) -> int:
        return self.function.size

    def value(self, z: np.ndarray) -> float:
        # The function is positively homogeneous, and a step this small leaves z as it is.
        return float(self.split(z, 1e-100 * np.abs(z).max()).v @ z) if z.any() else 0.0

    def prox(self, a: np.ndarray, step: np.ndarray, out: Prox) -> None:
        least = COLLAPSED * (np.abs(a).max() or 1.0)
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
        out.stiffness[:] /= scale
        if high <= least:  # only a linear tail is off 0, and the scale no longer moves
            at_zero = np.abs(out.z) < COLLAPSED**-0.5
            out.z[at_zero], out.slide[:], out.scale[0] = 0.0, 0.0, 0.0
            out.stiffness[:] = np.where(at_zero, np.inf, 0.0)
        out.z[:] *= scale

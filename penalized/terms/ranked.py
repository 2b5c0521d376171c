"""Weights by rank: SLOPE, OSCAR, the maximum, and the sum of the k largest."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..compiled.compile import kernel
from .base import Function, Prox
from .pieces import close
from .rewritable import Rewritable, repeats, uniform
from .table import l1_weights


@dataclass(frozen=True, eq=False)
class Ranked(Rewritable):
    """``sum_k weights[k] * (the k-th largest entry)``, of ``abs(z)`` if ``absolute`` and else of z.

    The weights do not increase. If ``absolute`` they are not negative.
    """

    weights: np.ndarray
    absolute: bool = True

    @property
    def size(self) -> int:
        return len(self.weights)

    @property
    def bundles(self) -> np.ndarray:
        return np.zeros(self.size, np.int64)

    @property
    def symmetric(self) -> bool:
        return self.absolute

    def value(self, z: np.ndarray) -> float:
        return float(self.weights @ np.sort(np.abs(z) if self.absolute else z)[::-1])

    def prox(self, a: np.ndarray, step: np.ndarray, out: Prox) -> None:
        order = np.argsort(-np.abs(a) if self.absolute else -a)
        _pool(self.weights, self.absolute, a, step[0], order, np.empty((self.size, 3)), out)

    def plus(self, other: Function) -> Function | None:
        if isinstance(other, Ranked) and other.absolute == self.absolute:
            return replace(self, weights=self.weights + other.weights)
        l1 = l1_weights(other)
        return None if l1 is None or np.ptp(l1) or not self.absolute else Ranked(self.weights + l1[0])

    def times(self, factor: float) -> Ranked:
        return replace(self, weights=factor * self.weights)

    def stretched(self, gain: np.ndarray, shift: np.ndarray) -> Ranked | None:
        gain = np.abs(gain) if self.absolute else gain
        if shift.any() or not uniform(gain):
            return None
        return replace(self, weights=gain[0] * (self.weights if gain[0] > 0 else self.weights[::-1]))

    def idle(self, zero: np.ndarray) -> np.ndarray:
        return (zero & self.absolute) | (not self.weights.any())

    def take(self, entries: np.ndarray) -> Ranked:
        return replace(self, weights=self.weights[: np.count_nonzero(entries)])

    def drift(self, move: np.ndarray) -> float | None:
        if self.absolute or not uniform(move):
            return super().drift(move)
        gain, loss = self.weights.clip(0).sum(), -self.weights.clip(None, 0).sum()
        return 0.0 if close(gain, loss) else float((gain - loss) * move[0])

    def gathered(self, positions: np.ndarray, size: int) -> Ranked | None:
        return self if size == self.size and not repeats(positions) else None


@kernel
def _pool(
    weights: np.ndarray,
    absolute: bool,
    a: np.ndarray,
    step: float,
    order: np.ndarray,
    pools: np.ndarray,
    out: Prox,
) -> None:
    """Pool adjacent violators among the sorted ``a - step * weights``. Each pool is a cluster of ties.

    A row of ``pools`` is its size, and its means of a and of the weights. They are kept apart so that a
    tiny step is not lost beside a.
    """
    z, v, stiffness, slide, block = out.z, out.v, out.stiffness, out.slide, out.block
    count = 0
    for k in range(len(a)):
        size, level, weight = 1.0, abs(a[order[k]]) if absolute else a[order[k]], weights[k]
        while count and pools[count - 1, 1] - level < step * (pools[count - 1, 2] - weight):
            count -= 1
            size += pools[count, 0]
            level += (pools[count, 1] - level) * (pools[count, 0] / size)
            weight += (pools[count, 2] - weight) * (pools[count, 0] / size)
        pools[count, 0], pools[count, 1], pools[count, 2] = size, level, weight
        count += 1
    start = 0
    for c in range(count):
        size, level, weight = pools[c, 0], pools[c, 1], pools[c, 2]
        for i in order[start : start + int(size)]:
            sign = -1.0 if absolute and a[i] < 0 else 1.0
            if absolute and level <= step * weight and weight > 0:
                z[i], v[i], stiffness[i], slide[i] = 0.0, a[i] / step, np.inf, 0.0
            else:
                z[i], v[i] = sign * (level - step * weight), sign * weight + (a[i] - sign * level) / step
                stiffness[i], slide[i] = (np.inf, sign) if size > 1 else (0.0, 0.0)
            block[i] = c
        start += int(size)

"""One side of the problem, loss or penalty, in the form that kernels read.

The subdifferential of a piecewise-quadratic f is a chain of straight segments in the plane of t = z / s and
slope v: one for each piece, and an upright one for each kink. All obey ``A * t - B * v + C = 0``:

    piece  f = E + C * t + A * t**2 / 2    B = 1
    kink   t = -C, where f = E             B = 0, A = 1
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...compiled.compile import inline, inner, kernel

A, B, C, E, T_END, V_END = np.arange(6)  # a segment's equation, and the point where it ends
TINY = 1e-60  # stands for a scale of 0, so that z / s needs no special case


class Side(NamedTuple):
    """``sum_i weights[i] * s * f_i(z_i / s) + budget * s``, with s = 1 unless ``budget`` is positive.

    Each f_i is lowered so that its minimum is 0. The last four fields are empty for a loss.
    """

    segments: np.ndarray  # (1 or m, count, 6)
    weights: np.ndarray
    metric: np.ndarray  # positive; metric * z**2 is on the scale of a squared residual
    budget: float
    offset: float  # what lowering the f_i took off the value; a fitted scale has it in the budget instead
    lower: np.ndarray
    upper: np.ndarray
    low: np.ndarray  # z = 0 is optimal while lam * low <= v <= lam * high
    high: np.ndarray

    def take(self, which: np.ndarray) -> Side:
        """Some entries of a penalty. The others stay at 0, where they still count in the budget."""
        segments = self.segments if len(self.segments) == 1 else self.segments[which]
        limits = (part[which] for part in self[5:])
        return Side(segments, self.weights[which], self.metric[which], self.budget, self.offset, *limits)


@inline
def owner(side: Side, i: int) -> int:
    """Where the segments of entry i are."""
    return i if len(side.segments) > 1 else 0


@inline
def left_piece(f: np.ndarray, t: float) -> int:
    """The piece that holds t, or ends at it."""
    k = 0
    for c in range(len(f) - 1):
        k += t > f[c, T_END]
    return k


@inline
def right_piece(f: np.ndarray, t: float) -> int:
    """The piece that holds t, or starts at it."""
    k = 0
    for c in range(len(f) - 1):
        k += t >= f[c, T_END]
    return k


@inline
def slope(f: np.ndarray, k: int, t: float) -> float:
    return f[k, A] * t + f[k, C]


@inline
def height(f: np.ndarray, k: int, t: float) -> float:
    return f[k, E] + t * (f[k, C] + 0.5 * f[k, A] * t)


@inline
def conjugate_at(f: np.ndarray, k: int, t: float, v: float) -> float:
    """f*(v) = t * v - f(t), for a point (t, v) on segment k."""
    return (f[k, B] * 0.5 * f[k, A] * t + (1 - f[k, B]) * v) * t - f[k, E]


@inner
def conjugate(f: np.ndarray, v: float) -> tuple[float, float]:
    """f* and its derivative, with v first moved into their domain."""
    k = 0
    for c in range(len(f) - 1):
        k += v > f[c, V_END]
    t = (f[k, B] * v - f[k, C]) / f[k, A] if f[k, A] > 0 else f[max(k - 1, 0), T_END]
    return conjugate_at(f, k, t, v) if f[k, A] > 0 else -f[k, E], t


@inline
def reach(f: np.ndarray, v: float) -> float:
    """The end of the domain of f* on the side of v."""
    k = len(f) - 1 if v > 0 else 0
    return f[k, C] if f[k, A] == 0 else np.inf if v > 0 else -np.inf


@inner
def value(side: Side, z: np.ndarray, s: float) -> float:
    total = side.budget
    for i in range(len(z)):
        f, t = side.segments[owner(side, i)], z[i] / s
        total += side.weights[i] * height(f, left_piece(f, t), t)
    return total * s


@inner
def dual_square(side: Side, v: np.ndarray) -> float:
    """The squared norm of a subgradient."""
    total = 0.0
    for i in range(len(v)):
        total += v[i] * v[i] / side.metric[i]
    return total


@kernel
def derivatives(side: Side, z: np.ndarray, scales: np.ndarray, out: np.ndarray) -> None:
    """The gradient at each row of ``z``, taken from the left at kinks."""
    for point in range(len(z)):
        inverse = 1 / scales[point]
        for i in range(z.shape[1]):
            f, t = side.segments[owner(side, i)], z[point, i] * inverse
            out[point, i] = side.weights[i] * slope(f, left_piece(f, t), t)

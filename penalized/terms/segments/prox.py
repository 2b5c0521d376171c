"""The proximal map of a side, scale included, and its Jacobian.

It splits a point a into ``z + step / metric * v`` with v a subgradient of ``lam * side`` at z.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...compiled.compile import inner, kernel
from .side import T_END, TINY, V_END, A, B, C, E, Side, left_piece, owner

AT_BOUND = -1


class Graph(NamedTuple):
    """A point on the graph of the subdifferential."""

    z: np.ndarray
    v: np.ndarray
    segment: np.ndarray
    scale: np.ndarray  # one number; also the warm start for the next root

    @staticmethod
    def empty(size: int) -> Graph:
        return Graph(np.zeros(size), np.zeros(size), np.zeros(size, np.int64), np.ones(1))


@inner
def _split(
    side: Side, lam: float, a: np.ndarray, step: float, s: float, out: Graph
) -> tuple[float, float, float]:
    """The map at a given s. Returns sum w f*(v) as its quadratic part and the rest, and its rate of fall."""
    curved = rest = rate = 0.0
    bounded, fitted = len(side.lower) > 0, side.budget > 0
    for i in range(len(a)):
        f, w, gamma = side.segments[owner(side, i)], side.weights[i], step / side.metric[i]
        pull, k = gamma * lam * w, 0
        for c in range(len(f) - 1):
            k += a[i] > s * f[c, T_END] + pull * f[c, V_END]
        # Selected by products: exact on upright and flat segments, with no branch to mispredict.
        inverse, bends = 1 / (f[k, B] * s + pull * f[k, A]), f[k, A] > 0
        t = f[k, B] * ((a[i] - pull * f[k, C]) * inverse) - (1 - f[k, B]) * f[k, C]
        v = bends * ((f[k, A] * a[i] + f[k, C] * s) * inverse) + (1 - bends) * f[k, C]
        out.z[i], out.v[i], out.segment[i] = s * t, lam * w * v, k
        if bounded and (s * t < side.lower[i]) | (s * t > side.upper[i]) | (side.lower[i] == side.upper[i]):
            z = min(max(s * t, side.lower[i]), side.upper[i])
            out.z[i], out.v[i], out.segment[i] = z, (a[i] - z) / gamma, AT_BOUND
            t, inverse = z / s, 1 / s
            k = left_piece(f, t)
        if fitted:
            square = w * f[k, A] * t * t
            rest += w * ((1 - f[k, B]) * v * t - f[k, E])
            curved += 0.5 * square * f[k, B]
            rate += square * inverse
    return curved, rest, rate


@kernel
def prox(side: Side, lam: float, a: np.ndarray, step: float, out: Graph) -> None:
    """Fill ``out``. A fitted scale solves sum w f*(v) = budget, or is 0 if that leaves budget over."""
    s = out.scale[0] if side.budget > 0 else 1.0
    low, high = 0.0, np.inf
    for _ in range(200):
        out.scale[0] = s
        curved, rest, rate = _split(side, lam, a, step, s, out)
        room = side.budget - rest  # kept apart from `curved`, which a tiny s makes huge
        excess = curved - room
        if abs(excess) <= 3e-14 * side.budget or (excess < 0 and s == TINY):
            return
        low, high = (s, high) if excess > 0 else (low, s)
        if curved > 0 and room > 0:  # Newton on 1 / sqrt(curved), which is close to linear in s
            new = s + 2 * curved / rate * (np.sqrt(curved / room) - 1)
        else:
            new = s + excess / rate
        if abs(new - s) <= 1e-15 * s or high - low <= 1e-15 * s:
            return
        if (
            not max(low, TINY) < new < min(high, 1 / TINY)
        ):  # a rate of nearly 0 throws s far enough to overflow
            if low == 0:
                new = TINY
            elif high == np.inf:
                new = 4 * s if s > TINY else 1e-8 * _largest(a)
            else:
                new = np.sqrt(high * max(low, 1e-2 * high))
        s = new


@inner
def _largest(a: np.ndarray) -> float:
    largest = 0.0
    for x in a:
        largest = max(largest, abs(x))
    return largest


@kernel
def jacobian(
    side: Side, lam: float, at: Graph, step: float, primal: bool, diagonal: np.ndarray, vector: np.ndarray
) -> None:
    """Write dv/dz = ``diagonal - vector vector'`` if ``primal``, else dz/dv = ``diagonal + vector vector'``.

    Each is smoothed by ``step``, so that neither is infinite. The vector carries the response of the scale.
    """
    s = at.scale[0]
    moves, total = side.budget > 0 and s > TINY, 0.0
    for i in range(len(diagonal)):
        f, k, gamma = side.segments[owner(side, i)], at.segment[i], step / side.metric[i]
        t = at.z[i] / s if moves else 0.0
        if k == AT_BOUND:
            total += lam * side.weights[i] * f[left_piece(f, t), A] * t * t / s
            stiff, give, t = 1.0, 0.0, 0.0
        else:
            stiff, give = lam * side.weights[i] * f[k, A], f[k, B] * s
        inverse = 1 / (give + gamma * stiff)
        total += stiff * inverse * t * t
        diagonal[i] = stiff * inverse if primal else gamma * give * inverse
        vector[i] = stiff * inverse * t * (1.0 if primal else gamma)
    shrink = 1 / np.sqrt(total) if total > 0 else 0.0
    for i in range(len(vector)):
        vector[i] *= shrink

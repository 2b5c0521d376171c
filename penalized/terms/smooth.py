"""Smooth functions of one entry whose curvature has a single peak."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from ..compiled.compile import inner, kernel
from .base import Prox
from .rewritable import Rewritable, Weighted

SOFTPLUS, LOG_COSH, PSEUDO_HUBER, EXP = range(4)
EVEN = LOG_COSH, PSEUDO_HUBER


@dataclass(frozen=True, eq=False)
class Smooth(Weighted):
    """``sum_i weights[i] * f(z[i])``, where ``shape`` names f.

    SOFTPLUS is ``log(1 + exp(z))``, LOG_COSH is ``log(cosh(z))``, PSEUDO_HUBER is ``sqrt(1 + z**2) - 1``,
    and EXP is ``exp(z)``.
    """

    shape: int
    weights: np.ndarray
    weight_fields = ("weights",)

    @property
    def size(self) -> int:
        return len(self.weights)

    def value(self, z: np.ndarray) -> float:
        return _totals(self.shape, self.weights, np.array(z, dtype=float))[0]

    def costs(self, z: np.ndarray) -> np.ndarray:
        """What each entry adds to the value."""
        costs = np.array(z, dtype=float)
        _to_costs(self.shape, self.weights, costs)
        return costs

    def prox(self, a: np.ndarray, step: np.ndarray, out: Prox) -> None:
        _solve(self.shape, self.weights, a, step, out)

    def conjugate(self, at: Prox) -> float:
        return _totals(self.shape, self.weights, at.z)[1]

    def stretched(self, gain: np.ndarray, shift: np.ndarray) -> Smooth | None:
        return self if self.shape in EVEN and (np.abs(gain) == 1).all() and not shift.any() else None

    def tangent(self) -> Rewritable:
        return self.times(0.0) if self.shape in EVEN else self

    @property
    def kind(self) -> Hashable:
        return Smooth, self.shape


@inner
def _derivatives(shape: int, z: float) -> tuple[float, float]:
    if shape == PSEUDO_HUBER:
        inverse = 1 / np.sqrt(1 + z * z)
        return z * inverse, inverse**3
    if shape == EXP:
        return np.exp(z), np.exp(z)
    if shape == LOG_COSH:
        return np.tanh(z), 1 / np.cosh(z) ** 2
    tail = np.exp(-abs(z))
    return (1.0 if z > 0 else tail) / (1 + tail), tail / (1 + tail) ** 2


@inner
def _value_and_conjugate(shape: int, z: float) -> tuple[float, float]:
    """f(z) and ``z * f'(z) - f(z)``, in forms that do not cancel near 0 or far out."""
    size = abs(z)
    if shape == PSEUDO_HUBER:
        root = np.sqrt(1 + z * z)
        return z * z / (root + 1), z * z / (root + 1) / root
    if shape == EXP:
        return np.exp(z), (z - 1) * np.exp(z)
    if shape == SOFTPLUS:
        tail = np.exp(-size)
        return max(z, 0.0) + np.log1p(tail), -size * tail / (1 + tail) - np.log1p(tail)
    if size < 1:
        value = np.log1p(2 * np.sinh(z / 2) ** 2)
        return value, z * np.tanh(z) - value
    tail = np.exp(-2 * size)
    return size + np.log((1 + tail) / 2), -2 * size * tail / (1 + tail) - np.log((1 + tail) / 2)


@kernel
def _totals(shape: int, weights: np.ndarray, z: np.ndarray) -> tuple[float, float]:
    value = conjugate = 0.0
    for i in range(len(z)):
        if weights[i] > 0:
            here, dual = _value_and_conjugate(shape, z[i])
            value, conjugate = value + weights[i] * here, conjugate + weights[i] * dual
    return value, conjugate


@kernel
def _to_costs(shape: int, weights: np.ndarray, z: np.ndarray) -> None:
    for i in range(len(z)):
        z[i] = weights[i] * _value_and_conjugate(shape, z[i])[0] if weights[i] > 0 else 0.0


@kernel
def _solve(shape: int, weights: np.ndarray, a: np.ndarray, step: np.ndarray, out: Prox) -> None:
    """Solve ``x + c * f'(x) = a`` by Newton's method, which never overshoots from where f'' is largest."""
    z, v, stiffness = out.z, out.v, out.stiffness
    for i in range(len(a)):
        c = step[i] * weights[i]
        if c == 0:
            z[i], v[i], stiffness[i] = a[i], 0.0, 0.0
            continue
        x = min(a[i], np.log(max(a[i] / c, 1.0))) if shape == EXP else 0.0
        for _ in range(200):
            slope, curvature = _derivatives(shape, x)
            change = (a[i] - x - c * slope) / (1 + c * curvature)
            x, slope = x + change, slope + curvature * change
            if abs(change) <= max(1e-8 * min(abs(x), 1.0), 1e-15 * abs(x)):  # the next would be rounding
                break
        z[i], v[i], stiffness[i] = x, weights[i] * slope, weights[i] * curvature

"""Projection on a product of cones, and its derivative."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...atoms.standard import Cone


class Split(NamedTuple):
    """``v = s - z``, with s in the cones, z in their duals, and ``s'z = 0``.

    In each cone the derivative of s with respect to v is 1 along the unit vector ``along``, 0 along
    ``across``, and ``share`` in every other direction. Either vector may be 0.
    """

    s: np.ndarray
    z: np.ndarray
    share: np.ndarray
    along: np.ndarray
    across: np.ndarray


class Cones:
    """Cones in Clarabel's order: zero, non-negative, then the curved ones."""

    def __init__(self, cones: list[Cone]) -> None:
        self.zero, self.nonneg = (sum(c.size for c in cones if c.kind == kind) for kind in ("zero", "nonneg"))
        self.flat = self.zero + self.nonneg
        self.curved = [cone for cone in cones if cone.kind not in ("zero", "nonneg")]
        self.kinds = np.array([cone.kind for cone in self.curved], dtype=str)
        self.sizes = np.array([cone.size for cone in self.curved], dtype=int)
        self.starts = self.flat + np.cumsum(self.sizes) - self.sizes
        self.owner = np.repeat(np.arange(len(self.curved)), self.sizes)  # the cone of each curved row
        self.exponents = np.array([cone.parameter for cone in self.curved if cone.kind == "pow"])
        self.projectable = not np.isin(self.kinds, ("psd", "genpow")).any()
        self.rows = {
            kind: self.flat + np.flatnonzero((self.kinds == kind)[self.owner])
            for kind in ("soc", "exp", "pow")
        }

    def totals(self, values: np.ndarray) -> np.ndarray:
        """The sum over each curved cone of a vector with one entry per row."""
        return np.bincount(self.owner, values[self.flat :], len(self.curved))

    def distances(self, s: np.ndarray) -> np.ndarray:
        """For each row, roughly how far s is from its cone."""
        distances = np.abs(self.split(s).z)
        for k in np.flatnonzero(np.isin(self.kinds, ("psd", "genpow"))):
            kind, size, parameter = self.curved[k]
            rows = slice(self.starts[k], self.starts[k] + size)
            if kind == "psd":
                matrix, (i, j) = np.zeros((parameter, parameter)), np.tril_indices(parameter)
                matrix[i, j] = s[rows] * np.where(i == j, 1.0, 0.5**0.5)
                margin = np.linalg.eigvalsh(matrix)[0]
            else:
                base = s[rows][:-1]
                margin = min(base.min(), np.prod(base.clip(0) ** parameter) - abs(s[rows][-1]))
            distances[rows] = max(-margin, 0.0)
        return distances

    def split(self, v: np.ndarray) -> Split:
        share = (v > 0).astype(float)
        share[: self.zero] = 0
        s, along, across = share * v, np.zeros(len(v)), np.zeros(len(v))
        for kind, rows in self.rows.items():
            if not rows.size:
                continue
            with np.errstate(all="ignore"):
                if kind == "soc":
                    parts = _second_order(v[rows], self.sizes[self.kinds == kind])
                else:
                    triples = np.ascontiguousarray(v[rows].reshape(-1, 3).T)
                    parts = _exponential(triples) if kind == "exp" else _power(triples, self.exponents)
                    parts = tuple(np.broadcast_to(part, triples.shape).T.ravel() for part in parts)
            s[rows], share[rows], along[rows], across[rows] = parts
        return Split(s, s - v, share, along, across)


Parts = tuple[np.ndarray, ...]  # s, share, along, across


def _second_order(v: np.ndarray, sizes: np.ndarray) -> Parts:
    heads = np.cumsum(sizes) - sizes
    height, tail = v[heads], v.copy()
    tail[heads] = 0
    radius = np.sqrt(np.add.reduceat(tail**2, heads))
    edge = radius > np.abs(height)
    share = np.repeat(np.where(edge, (1 + height / radius) / 2, height > 0), sizes)
    along = tail * np.repeat(np.where(edge, 0.5**0.5 / radius, 0.0), sizes)
    s, across = share * v, -along
    s[heads] = np.where(edge, (height + radius) / 2, s[heads])
    along[heads] = across[heads] = edge * 0.5**0.5
    return s, share, along, across


def _bisect(above: Callable[[np.ndarray], np.ndarray], low: np.ndarray, high: np.ndarray) -> np.ndarray:
    step = high - low
    for _ in range(56):
        step = step / 2
        middle = low + step
        low = np.where(above(middle), low, middle)
    return low + step / 2


def _unit(vectors: np.ndarray) -> np.ndarray:
    length = np.sqrt((vectors**2).sum(axis=0))
    return np.where(length > 0, vectors / length, 0.0)


def _exponential(v: np.ndarray) -> Parts:
    """The cone ``y * exp(x / y) <= t``, by the root in rho = x / y of Friberg (2023)."""
    x, y, t = v
    inside = (y > 0) & (y * np.exp(x / y) <= t)
    opposite = (x > 0) & (x * np.exp(y / x - 1) <= -t)
    face = (x <= 0) & (y <= 0)

    def above(rho: np.ndarray) -> np.ndarray:
        grown = np.exp(np.clip(rho, -600, 600))
        return ((rho - 1) * x + y) * grown - (x - rho * y) / grown > (rho * (rho - 1) + 1) * t

    low = np.clip(
        np.maximum(np.where(x > 0, 1 - y / x, -np.inf), np.where(y < 0, x / y, -np.inf)), -1e17, 1e17
    )
    high = np.clip(
        np.minimum(np.where(x < 0, 1 - y / x, np.inf), np.where(y > 0, x / y, np.inf)), -1e17, 1e17
    )
    rho = np.sinh(_bisect(lambda u: above(np.sinh(u)), np.arcsinh(low), np.arcsinh(high)))
    up, down = np.exp(-np.maximum(rho, 0)), np.exp(np.minimum(rho, 0))
    along, across = _unit(np.array([rho * up, up, down])), _unit(np.array([-down, (rho - 1) * down, up]))
    primal, dual = np.maximum((along * v).sum(axis=0), 0), np.maximum(-(across * v).sum(axis=0), 0)
    third = np.cross(along, across, axis=0)
    bend = -dual * across[0] / (primal * along[1]) * (third[0] - rho * third[1]) ** 2
    # Far along the cone, where exp underflows, the surface is flat on one side and an edge on the other.
    share = np.where(np.isnan(bend), rho < 0, 1 / (1 + bend))
    on_face = np.array([np.ones_like(x), np.zeros_like(x), t > 0])
    cases = [inside, face, opposite]
    return (
        np.select(cases, [v, v * on_face, 0.0], primal * along),
        np.select(cases, [1.0, t > 0, 0.0], share),
        np.select(cases, [0.0, [[1.0], [0.0], [0.0]], 0.0], along),
        np.select(cases, [0.0, [[0.0], [1.0], [0.0]], 0.0], across),
    )


def _power(v: np.ndarray, a: np.ndarray) -> Parts:
    """The cone ``x**a * y**(1 - a) >= |t|``, by the root in r = |t| of Hien (2015)."""
    powers, height = np.array([a, 1 - a]), np.abs(v[2])
    inside = (v[:2] > 0).all(axis=0) & ((v[:2] ** powers).prod(axis=0) >= height)
    opposite = (v[:2] <= 0).all(axis=0) & (((-v[:2] / powers) ** powers).prod(axis=0) >= height)

    def base(r: np.ndarray) -> np.ndarray:
        lift = powers * r * (height - r)
        root = (np.sqrt(v[:2] ** 2 + 4 * lift) + np.abs(v[:2])) / 2
        return np.where(v[:2] >= 0, root, lift / root)

    r = _bisect(lambda r: (base(r) ** powers).prod(axis=0) < r, np.zeros_like(a), height)
    s = np.vstack([base(r), np.sign(v[2]) * r])
    along = _unit(s)
    across = _unit(s - v - along * (along * (s - v)).sum(axis=0))
    third = np.cross(along, across, axis=0)
    bend = (height - r) * r * a * (1 - a) * (third[0] / s[0] - third[1] / s[1]) ** 2
    cases = [inside, opposite]
    return (
        np.select(cases, [v, 0.0], s),
        np.select(cases, [1.0, 0.0], np.nan_to_num(1 / (1 + bend), nan=0.5)),
        np.select(cases, [0.0, 0.0], along),
        np.select(cases, [0.0, 0.0], across),
    )

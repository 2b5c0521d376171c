"""Exact arithmetic on piecewise-quadratic functions of one number, whose knots may differ between entries."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .rewritable import uniform

ROUNDING = 1e-14  # numbers that agree to this share are one number, reached by two routes


def close(a: Any, b: Any) -> Any:
    """Where two finite arrays differ by rounding alone."""
    return np.abs(a - b) <= ROUNDING * np.abs(a)


def _column(numbers: Any) -> np.ndarray:
    """A number for each entry, as (m, 1), or as (1, 1) if they are all equal."""
    column = np.asarray(numbers, dtype=float).reshape(-1, 1)
    return column[:1] if uniform(column) else column


def _add(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """``a + b``, and exactly 0 where they cancel."""
    return np.where(close(a, -b), 0.0, a + b)


def _pick(array: np.ndarray, places: np.ndarray) -> np.ndarray:
    """``array[..., i, places[i]]`` for each row i, where either may have one row for all."""
    return array[..., np.arange(array.shape[-2])[:, None], places]


def _side_by_side(*blocks: Any) -> np.ndarray:
    """Blocks of columns, where a number or a single row stands for all rows."""
    blocks = tuple(np.array(block, ndmin=2) for block in blocks)
    rows = max(map(len, blocks))
    return np.concatenate([block if len(block) == rows else block.repeat(rows, 0) for block in blocks], 1)


@dataclass(frozen=True, eq=False)
class Pieces:
    """For each entry, ``c + b * t + a * t**2`` between one knot and the next.

    Attributes
    ----------
    knots : (r, K), not decreasing along a row. r is 1 if all entries share one function.
    coefficients : (3, r, K + 1): c, b and a
    """

    knots: np.ndarray
    coefficients: np.ndarray

    @staticmethod
    def shared(knots: Any, *pieces: tuple[float, float, float]) -> Pieces:
        """One function for all entries, from the (c, b, a) of each piece."""
        return Pieces(np.array([knots], dtype=float), np.array(pieces, dtype=float).T[:, None])

    @staticmethod
    def line(constant: Any, slope: Any) -> Pieces:
        return Pieces._of(np.zeros((1, 0)), _column(constant), _column(slope), np.zeros((1, 1)))

    @staticmethod
    def _of(knots: np.ndarray, *coefficients: np.ndarray) -> Pieces:
        rows = max(map(len, (knots, *coefficients)))
        stacked = np.empty((3, rows, knots.shape[1] + 1))
        stacked[0], stacked[1], stacked[2] = coefficients
        return Pieces(knots if len(knots) == rows else knots.repeat(rows, 0), stacked)

    def take(self, entries: np.ndarray) -> Pieces:
        return self if len(self.knots) == 1 else Pieces(self.knots[entries], self.coefficients[:, entries])

    def times(self, factor: Any) -> Pieces:
        return Pieces._of(self.knots, *(self.coefficients * _column(factor)))

    def stretched(self, gain: Any, shift: Any) -> Pieces:
        """``f(gain * t + shift)``. No gain is 0."""
        gain, shift, (c, b, a) = _column(gain), _column(shift), self.coefficients
        slope = _add(b, 2 * a * shift)
        parts = _add(self.knots, -shift) / gain, _add(c, shift * (b + a * shift)), gain * slope, a * gain**2
        return Pieces._of(*(np.where(gain < 0, part[:, ::-1], part) for part in parts))

    def on(self, knots: np.ndarray) -> Pieces:
        """The same function, with these sorted knots, which include its own."""
        if knots.shape == self.knots.shape and (knots == self.knots).all():
            return self
        passed = (self.knots[:, None, :] <= _side_by_side(-np.inf, knots)[:, :, None]).sum(axis=2)
        return Pieces._of(knots, *_pick(self.coefficients, passed))

    def plus(self, other: Pieces) -> Pieces:
        return self._plus(other, 1.0).tidy()

    def _plus(self, other: Pieces, sign: float) -> Pieces:
        knots = np.sort(_side_by_side(self.knots, other.knots))
        return Pieces._of(knots, *_add(self.on(knots).coefficients, sign * other.on(knots).coefficients))

    def maximum(self, other: Pieces) -> Pieces:
        lead = self._plus(other, -1.0)
        knots = np.sort(_side_by_side(lead.knots, lead._crossings(0.0)))
        ahead = lead.on(knots)._inside() > 0
        larger = np.where(ahead, self.on(knots).coefficients, other.on(knots).coefficients)
        return Pieces._of(knots, *larger).tidy()

    def after(self, inner: Pieces) -> Pieces | None:
        """This function, which entries share, of another; None if some piece is of a degree above 2."""
        knots = np.sort(_side_by_side(inner.knots, *map(inner._crossings, self.knots[0])))
        inner = inner.on(knots)
        C, B, A = self.coefficients[:, 0, np.searchsorted(self.knots[0], inner._inside())]
        c, b, a = inner.coefficients
        slope = _add(B, 2 * A * c)
        result = Pieces._of(knots, _add(C, c * (B + A * c)), slope * b, slope * a + A * b**2)
        wide = _side_by_side(True, ~close(knots[:, 1:], knots[:, :-1]), True)[:, : c.shape[1]]
        return None if (A * a * wide).any() else result.tidy()

    def is_convex(self) -> bool:
        _, b, a = self.coefficients
        bends = 2 * a[:, :-1] * self.knots, 2 * a[:, 1:] * self.knots
        jumps = b[:, 1:] + bends[1] - b[:, :-1] - bends[0]
        noise = 10 * ROUNDING * sum(map(np.abs, (*bends, b[:, 1:], b[:, :-1])))
        return bool((a >= 0).all() and (jumps >= -noise).all())

    def tidy(self) -> Pieces:
        """The same function, without empty pieces, or knots at which nothing changes."""
        if not self.knots.size:
            return self
        wide = self._keep(_side_by_side(~close(self.knots[:, :-1], self.knots[:, 1:]), True))
        return wide._keep(~close(wide.coefficients[..., 1:], wide.coefficients[..., :-1]).all(axis=0))

    def _keep(self, kept: np.ndarray) -> Pieces:
        """Only these knots, each with the piece on its right. A short row repeats its last."""
        if kept.all():
            return self
        counts = kept.sum(axis=1, keepdims=True)
        places = _pick(np.argsort(~kept, kind="stable"), np.minimum(np.arange(counts.max()), counts - 1))
        pieces = _side_by_side(0, (places + 1) * (counts > 0))
        return Pieces(_pick(self.knots, places) * (counts > 0), _pick(self.coefficients, pieces))

    def _inside(self) -> np.ndarray:
        """The value at one point inside each piece."""
        knots, (c, b, a) = self.knots, self.coefficients
        if not knots.size:
            return c
        reach = np.abs(knots).max(axis=1, keepdims=True) + 1
        t = np.hstack([knots[:, :1] - reach, (knots[:, :-1] + knots[:, 1:]) / 2, knots[:, -1:] + reach])
        return c + t * (b + a * t)

    def _crossings(self, level: float) -> np.ndarray:
        """Points that, with the knots, part the line into stretches on one side of the level.

        A parabola that misses the level gives its vertex, since rounding may hide that it touches.
        """
        c, b, a = self.coefficients
        c = _add(c, np.array(-level))
        gap = _add(b * b, -4 * a * c)
        q = -(b + np.copysign(np.sqrt(np.maximum(gap, 0.0)), b)) / 2
        low, high = _side_by_side(-np.inf, self.knots), _side_by_side(self.knots, np.inf)
        with np.errstate(all="ignore"):
            roots = np.array([q / a, np.where(gap > 0, c / q, np.nan)])
            inside = (roots - low > ROUNDING * abs(roots)) & (high - roots > ROUNDING * abs(roots))
        found = np.hstack([*np.where(inside, roots, self.knots[:, :1] if self.knots.size else 0.0)])
        return found[:, np.hstack([*inside]).any(axis=0)]

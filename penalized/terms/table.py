"""Piecewise-quadratic functions as plain numbers."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from .base import Function, Prox, Term, Terms
from .pieces import Pieces, close
from .rewritable import FITTED, KINKED, SMOOTH, Rewritable, end_to_end, uniform

ABS = Pieces.shared([0], (0, -1, 0), (0, 1, 0))
SQUARE = Pieces.shared([], (0, 0, 1))
MOST_EXTRA_KNOTS = 4  # entries share their knots, so each pays for those that only others need
MOST_SHIFT = 100.0  # multiplying out (z - shift)**2 loses the digits of shift**2


@dataclass(frozen=True, eq=False)
class Table(Rewritable):
    """A separable, convex, piecewise-quadratic function of a vector of m entries.

    Between ``knots[k - 1]`` and ``knots[k]`` entry i has

        f_i(z) = constants[i, k] + slopes[i, k] * z + curvatures[i, k] * z**2 / 2

    and the function is ``sum_i weights[i] * f_i(z_i)``, or, when ``fitted``,

        min over s >= 0 of  sum_i weights[i] * s * (scale_cost + f_i(z_i / s)).

    Attributes
    ----------
    knots : (K,) increasing; may be empty
    constants, slopes, curvatures : (1, K + 1) when all entries share one f, else (m, K + 1)
    weights : (m,) finite and non-negative
    fitted : whether the scale is minimised out. A fixed scale is already folded into the pieces.
    scale_cost : unused unless ``fitted``
    """

    knots: np.ndarray
    constants: np.ndarray
    slopes: np.ndarray
    curvatures: np.ndarray
    weights: np.ndarray
    fitted: bool = False
    scale_cost: float = 1.0

    @property
    def size(self) -> int:
        return len(self.weights)

    def pieces(self, z: np.ndarray, scale: float = 1.0) -> np.ndarray:
        """The piece of each ``z / scale``, or its limit at scale 0. A knot joins the piece nearer 0."""
        knots = self.knots * scale
        left, right = np.searchsorted(knots, z, "left"), np.searchsorted(knots, z, "right")
        return np.where(z > 0, left, np.where(z < 0, right, np.searchsorted(self.knots, 0.0)))

    def coefficients(self, pieces: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The constant, slope and curvature of the given piece of each entry (the last axis)."""
        rows = 0 if len(self.slopes) == 1 else np.arange(len(self.slopes))
        return self.constants[rows, pieces], self.slopes[rows, pieces], self.curvatures[rows, pieces]

    def best_scale(self, z: np.ndarray) -> float:
        """The least s that attains the minimum; 1 unless ``fitted``."""
        if not self.fitted:
            return 1.0
        size = np.abs(z[self.weights > 0]).max(initial=0.0)
        if size == 0:
            return 0.0
        z = z / size
        # The derivative in s is level - square / s**2. Both terms jump when an entry crosses a knot.
        halves = self.weights * z**2 / 2
        constant, _, curvature = self.coefficients(self.pieces(z, 0.0))
        entry, knot = np.nonzero(z[:, None] * self.knots > 0)
        crossings = z[entry] / self.knots[knot]
        order = np.argsort(crossings)
        entry, knot, crossings = entry[order], knot[order], crossings[order]
        row, inward = entry % len(self.slopes), -np.sign(z[entry])
        level_steps = inward * self.weights[entry] * np.diff(self.constants)[row, knot]
        square_steps = inward * halves[entry] * np.diff(self.curvatures)[row, knot]
        level = np.cumsum(np.append(self.weights @ (self.scale_cost + constant), level_steps))
        square = np.maximum(np.cumsum(np.append(halves @ curvature, square_steps)), 0.0)
        rising = (level[:-1] >= 0) & (level[:-1] * crossings**2 >= square[:-1])  # both sides may underflow
        k = np.argmax(np.append(rising, True))
        root = np.sqrt(square[k] / level[k]) if level[k] > 0 else 0.0
        return float(size * max(root, crossings[k - 1] if k else 0.0))

    def value(self, z: np.ndarray) -> float:
        """The function at ``z``, with a fitted scale minimised out."""
        return float(self.weights @ self.costs(z, self.best_scale(z)))

    def values(self, rows: np.ndarray) -> np.ndarray:
        return super().values(rows) if self.fitted else self.costs(rows, 1.0) @ self.weights

    def costs(self, z: np.ndarray, scale: float) -> np.ndarray:
        """What each entry (the last axis) costs at this scale, before its weight."""
        constant, slope, curvature = self.coefficients(self.pieces(z, scale))
        if scale == 0:
            return slope * z
        cost = self.scale_cost if self.fitted else 0.0
        return scale * (cost + constant) + z * (slope + curvature * (z / scale) / 2)

    def prox(self, a: np.ndarray, step: np.ndarray, out: Prox) -> None:
        _kernels().prox_with_face(
            *self._compiled, a, 1 / step, out.z, out.v, out.stiffness, out.slide, out.block, out.scale
        )

    @cached_property
    def _compiled(self) -> tuple[np.ndarray, np.ndarray, float]:
        return _kernels().read_from_zero(self)

    @cached_property
    def bounded_below(self) -> bool:
        """Whether each f is, and high enough that a fitted scale pays for growing."""
        left, right = tail_slopes(self)
        if left.max() > 0 or right.min() < 0:
            return False
        return not self.fitted or self.scale_cost + minima(self).min() > 0

    @property
    def is_squares(self) -> bool:
        """Whether all entries share one parabola about 0, which sees rows only by their cross products."""
        return self.slopes.shape == (1, 1) and not self.slopes.any()

    def plus(self, other: Function) -> Function | None:
        if isinstance(other, Table) and not (self.fitted or other.fitted):
            return add_tables([self, other])
        return None

    @property
    def kink(self) -> np.ndarray | None:
        if len(self.knots) != 1 or self.fitted or self.curvatures.any():
            return None
        return np.vstack([np.full(self.size, self.knots[0]), self.weights * self.slopes.T])

    def as_kinks(self) -> list[Term] | None:
        """If no piece curves: the kink nearest 0, and a hinge that rises outwards from each other knot."""
        if len(self.knots) < 2 or self.fitted or self.curvatures.any():
            return None
        from scipy import sparse

        kinked, middle = [], np.abs(self.knots).argmin()
        for k in range(len(self.knots)):
            pair = np.array([self.constants, self.slopes])[..., k : k + 2]
            if k != middle:
                pair = pair - pair[..., [int(k < middle)]]
            constants, slopes = pair.copy()
            table = Table(self.knots[k : k + 1], constants, slopes, 0 * slopes, self.weights)
            kinked.append(Term(table, sparse.eye_array(self.size, format="csr")))
        return kinked

    @property
    def precedence(self) -> int:
        return FITTED if self.fitted else KINKED if kinks(self).any() else SMOOTH

    @property
    def separable(self) -> bool:
        return not self.fitted

    @property
    def symmetric(self) -> bool:
        pairs = (self.knots, -self.knots), (self.slopes, -self.slopes), (self.curvatures, self.curvatures)
        return all(np.array_equal(own, mirrored[..., ::-1]) for own, mirrored in pairs)

    def times(self, factor: float) -> Table:
        return replace(self, weights=factor * self.weights)

    def with_fitted_scale(self, cost: float) -> Table:
        """``min over s >= 0 of cost * s + s * f(z / s)``."""
        return replace(self, fitted=True, scale_cost=cost / float(self.weights.sum()))

    def stretched(self, gain: np.ndarray, shift: np.ndarray) -> Table | None:
        if np.abs(shift).max() > (0.0 if self.fitted else MOST_SHIFT if self.curvatures.any() else np.inf):
            return None
        knots = np.broadcast_to(self.knots, (len(self.slopes), len(self.knots)))
        pieces = Pieces(knots, np.array([self.constants, self.slopes, self.curvatures / 2]))
        shared = share_knots(pieces.stretched(gain, shift))
        if shared is None:
            return None
        table = tabulate(shared, self.weights)
        if self.fitted:
            total = float(self.weights.sum())
            return table.with_fitted_scale(self.scale_cost * total) if total else self
        return table

    def idle(self, zero: np.ndarray) -> np.ndarray:
        flat = ~self.rows.any(axis=(0, 2)) & (not self.fitted)
        return flat | (self.weights == 0)

    def take(self, entries: np.ndarray) -> Table:
        return self._with(
            self.rows if len(self.slopes) == 1 else self.rows[:, entries], self.weights[entries]
        )

    def gathered(self, positions: np.ndarray, size: int) -> Table:
        rows, weights = self.rows, np.bincount(positions, self.weights, size)
        if len(self.slopes) > 1:
            shares = self.weights / np.where(weights > 0, weights, 1.0)[positions]
            rows = np.zeros((3, size, rows.shape[2]))
            np.add.at(rows.swapaxes(0, 1), positions, (self.rows * shares[:, None]).swapaxes(0, 1))
        return self._with(rows, weights)

    def tangent(self) -> Table:
        beside = [np.searchsorted(self.knots, 0.0, side) for side in ("left", "right")]
        if self.fitted or not self.curvatures.any() or self.constants[:, beside].any():
            return self
        slopes = self.slopes[:, beside]
        return Table(np.zeros(1), 0 * slopes, slopes, 0 * slopes, self.weights)

    def square_weights(self) -> np.ndarray | None:
        if self.slopes.any() or np.ptp(self.curvatures, axis=1).any() or not self.curvatures.any():
            return None
        return self.weights * self.curvatures[:, 0]

    def drift(self, move: np.ndarray) -> float | None:
        bent = self.curvatures.any(axis=1) | (np.ptp(self.slopes, axis=1) > 0)
        move = self.weights * move
        return None if (move * bent).any() else float((move * self.slopes[:, 0]).sum())

    @property
    def kind(self) -> Hashable:
        return None if self.fitted else (Table, *self.knots.tolist())

    def joined(self, others: Sequence[Table]) -> Table:
        tables = [self, *others]
        rows = np.hstack([table.rows for table in tables])
        if uniform(rows.swapaxes(0, 1)):
            return self._with(rows[:, :1], end_to_end(tables, "weights"))
        copies = np.concatenate([np.full(len(t.slopes), t.size // len(t.slopes)) for t in tables])
        return self._with(np.repeat(rows, copies, axis=1), end_to_end(tables, "weights"))

    @property
    def rows(self) -> np.ndarray:
        """The constants, slopes and curvatures in one array."""
        return np.array([self.constants, self.slopes, self.curvatures])

    def _with(self, rows: np.ndarray, weights: np.ndarray) -> Table:
        """The table with other pieces and weights. Rows that are multiples of one row become weights."""
        if rows.shape[1] > 1 and not self.fitted:
            sizes = np.abs(rows).max(axis=(0, 2))
            units = rows[:, sizes > 0] / sizes[sizes > 0, None]
            if units.size and close(units, units[:, :1]).all():
                rows, weights = units[:, :1], weights * sizes
        constants, slopes, curvatures = np.array(rows, order="C")
        return Table(self.knots, constants, slopes, curvatures, weights, self.fitted, self.scale_cost)


def share_knots(pieces: Pieces) -> Pieces | None:
    """The same functions with one set of knots for all entries, unless that takes too many."""
    if len(pieces.knots) == 1:
        return pieces
    knots = np.unique(pieces.knots)
    knots = knots[np.append(True, ~close(knots[1:], knots[:-1]))[: len(knots)]]
    if len(knots) > pieces.knots.shape[1] + MOST_EXTRA_KNOTS:
        return None
    snapped = knots[np.searchsorted(knots, pieces.knots, "right") - 1]
    return Pieces(snapped, pieces.coefficients).on(knots[None])


def tabulate(pieces: Pieces, weights: np.ndarray) -> Table:
    """The weighted sum of convex pieces whose entries share their knots."""
    c, b, a = pieces.coefficients
    table = Table(pieces.knots[0] + 0.0, c + 0.0, b + 0.0, 2 * a, weights)
    return table if len(c) == 1 else table._with(table.rows, weights)


def sole_table(terms: Terms) -> Table | None:
    """The table, if it is the only term and reads x as it is."""
    if len(terms.terms) != 1:
        return None
    function, matrix, offset = terms.terms[0]
    return function if isinstance(function, Table) and matrix is None and offset is None else None


def l1_weights(function: Function) -> np.ndarray | None:
    """The weights w, if the function is ``sum(w * abs(z))``."""
    if not isinstance(function, Table) or function.knots.tolist() != [0.0] or function.fitted:
        return None
    if function.constants.any() or function.curvatures.any() or function.slopes.sum(axis=1).any():
        return None
    return function.weights * function.slopes[:, 1]


def add_tables(tables: Sequence[Table]) -> Table:
    """The sum of tables with fixed scales."""
    knots = np.array(sorted({knot for table in tables for knot in table.knots.tolist()}))
    starts = np.append(-np.inf, knots)
    weights = tables[0].weights
    shared = all(np.array_equal(table.weights, weights) for table in tables[1:])
    if not shared:
        weights = np.max([table.weights for table in tables], axis=0)
    total = [np.zeros((1, len(starts)))] * 3
    for table in tables:
        share = np.ones((1, 1)) if shared else (table.weights / np.where(weights > 0, weights, 1.0))[:, None]
        share = share[:1] if uniform(share) else share
        pieces = np.searchsorted(table.knots, starts, "right")
        parts = table.constants, table.slopes, table.curvatures
        total = [so_far + share * part[:, pieces] for so_far, part in zip(total, parts, strict=True)]
    constants, slopes, curvatures = map(np.ascontiguousarray, total)
    return Table(knots, constants, slopes, curvatures, weights)


def tail_slopes(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """The slopes far to the left and far to the right; infinite for a quadratic tail."""
    left = np.where(table.curvatures[:, 0] > 0, -np.inf, table.slopes[:, 0])
    return left, np.where(table.curvatures[:, -1] > 0, np.inf, table.slopes[:, -1])


def minima(table: Table) -> np.ndarray:
    """The least value of each f, which must be bounded below."""
    ends = np.concatenate([[-np.inf], table.knots, [np.inf]])
    vertices = -table.slopes / np.where(table.curvatures > 0, table.curvatures, np.inf)
    nearest = np.minimum(np.maximum(vertices, ends[:-1]), ends[1:])
    return (table.constants + nearest * (table.slopes + table.curvatures * nearest / 2)).min(axis=1)


def knot_slopes(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """The slopes just left and just right of each knot."""
    left = table.slopes[:, :-1] + table.curvatures[:, :-1] * table.knots
    return left, table.slopes[:, 1:] + table.curvatures[:, 1:] * table.knots


def kinks(table: Table) -> np.ndarray:
    """At which knots the slope jumps by more than rounding."""
    left, right = knot_slopes(table)
    return (right - left > 1e-13 * (np.abs(left) + np.abs(right))).any(axis=0)


@cache
def _kernels() -> Any:
    """Imported late, as they load numba, and once, as an import statement costs as much as a short `prox`."""
    from .segments import face

    return face

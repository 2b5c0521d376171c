"""Chains of entrywise functions that stay piecewise quadratic, such as ``huber(pos(abs(z) - 1))``."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.atoms.elementwise.huber import HuberAtom

from ...terms.affine import Affine
from ...terms.parts import Part
from ...terms.pieces import Pieces, close
from ...terms.table import ABS, SQUARE, share_knots, tabulate
from .linear import Space, lanes, numbers
from .refusal import POWERS, NoRule, exponent, require

IDENTITY = Pieces.line(0, 1)
POSITIVE_PART = Pieces.shared([0], (0, 0, 0), (0, 1, 0))
PARTS = {cp.maximum: POSITIVE_PART, cp.minimum: Pieces.shared([0], (0, 1, 0), (0, 0, 0))}
MOST_OPERANDS = 16  # a maximum of more is not tried as a function of one number


class Curve(NamedTuple):
    """``pieces(argument(x))``, entry by entry. Where the argument does not vary, neither do the pieces."""

    pieces: Pieces
    argument: Affine

    def take(self, entries: np.ndarray) -> Curve:
        return Curve(self.pieces.take(entries), self.argument.take(entries))

    def times(self, factors: Any) -> Curve:
        return self._replace(pieces=self.pieces.times(factors))

    def inside(self, outer: Pieces) -> Curve:
        """``outer`` of this curve."""
        pieces = outer if self.pieces is IDENTITY else outer.after(self.pieces)
        if pieces is None:
            raise NoRule
        return Curve(pieces, self.argument)

    def part(self, weights: np.ndarray) -> Part:
        """The weighted sum of the entries, as a table."""
        if not weights.all():
            return self.take(weights != 0).part(weights[weights != 0])
        pieces = self.pieces if weights.min() > 0 else self.pieces.times(np.sign(weights))
        require(pieces is ABS or pieces is SQUARE or pieces.is_convex())
        # Knots that differ between entries may agree once each argument has its own unit, or origin too.
        shared, argument = share_knots(pieces), self.argument
        for origin in () if shared else (0.0, pieces.knots[:, 0]):
            unit = np.abs(pieces.knots.T - origin).max(axis=0)
            unit[unit == 0] = 1.0
            if shared := share_knots(pieces.stretched(unit, origin)):
                argument = argument.shifted(-origin).times(1 / unit)
                break
        if shared is None:
            raise NoRule
        return Part(tabulate(shared, np.abs(weights)), argument)


class Wedge(NamedTuple):
    """``right * t`` where ``t = argument(x)`` is positive, and ``left * abs(t)`` where it is negative."""

    left: np.ndarray
    right: np.ndarray
    argument: Affine


def curve(space: Space, affine: Affine) -> Curve:
    """Entries of an expression as a curve, if each is a function of one linear form."""
    summands: list[Curve] = []
    for node, rows, entries, factors in space.nonlinear_parts(affine):
        require(type(node) in RULES)
        summands += _readings(node_curve(space, node), affine.size, rows, entries, factors)
    linear = space.linear_part(affine)
    if not summands or linear.values.size or linear.offset.any():
        varies = linear.counts > 0
        summands.append(
            Curve(IDENTITY if varies.all() else Pieces.line(linear.offset * ~varies, varies), linear)
        )
    return _combine(Pieces.plus, summands)


def _readings(
    source: Curve, size: int, rows: np.ndarray, entries: np.ndarray, factors: np.ndarray
) -> Iterator[Curve]:
    """Curves that add up to ``factors * source[entries]`` in these rows. A row reads one entry in each."""
    if len(rows) == size and (rows == np.arange(size)).all():
        yield source.take(entries) if (factors == 1).all() else source.take(entries).times(factors)
        return
    require(np.bincount(rows).max() <= MOST_OPERANDS)
    while len(rows):
        which, gain = np.zeros(size, np.int64), np.zeros(size)
        first = np.unique(rows, return_index=True)[1]
        which[rows[first]], gain[rows[first]] = entries[first], factors[first]
        pieces, argument = source.take(which).times(gain)
        yield Curve(pieces, argument.times(1.0 * (gain != 0)))
        rows, entries, factors = (np.delete(part, first) for part in (rows, entries, factors))


def wedge(space: Space, affine: Affine) -> Wedge:
    """Entries of an expression, if each is linear, or is linear on both sides of a kink where it is 0."""
    if space.is_linear(affine):
        return Wedge(-np.ones(affine.size), np.ones(affine.size), affine)
    pieces, argument = curve(space, affine)
    require(pieces.knots.shape[1] <= 1 and not pieces.coefficients[2].any())
    c, b, _ = np.broadcast_to(pieces.coefficients[..., [0, -1]], (3, affine.size, 2))
    bent, knot = b[:, 0] != b[:, 1], pieces.knots.sum(axis=1)
    require(close(c, -b * knot[:, None])[bent].all())
    argument = argument.times(np.where(bent, 1.0, b[:, 0])).shifted(np.where(bent, -knot, c[:, 0]))
    return Wedge(np.where(bent, -b[:, 0], -1.0), np.where(bent, b[:, 1], 1.0), argument)


def node_curve(space: Space, node: Any) -> Curve:
    return RULES[type(node)](space, node)


def operands(space: Space, node: Any) -> tuple[Affine, np.ndarray]:
    """The numbers that a maximum or minimum compares, and their positions for each of its entries."""
    if isinstance(node, cp.max | cp.min):
        return space.affine(node.args[0]), lanes(node)
    stack = Affine.stack([space.affine(arg, node.shape) for arg in node.args])
    return stack, np.arange(stack.size).reshape(-1, node.size).T


def _combine(operation: Callable[[Pieces, Pieces], Pieces], curves: list[Curve]) -> Curve:
    """An operation on curves whose arguments are, row by row, multiples of each other up to a constant."""

    def step(a: Curve, b: Curve) -> Curve:
        argument, gain, shift = _common_argument(a.argument, b.argument)
        same = (gain == 1).all() and not shift.any()
        return Curve(operation(a.pieces, b.pieces if same else b.pieces.stretched(gain, shift)), argument)

    return reduce(step, curves)


def _common_argument(a: Affine, b: Affine) -> tuple[Affine, np.ndarray, np.ndarray]:
    """The map t that is a where a varies and else b, and how b is ``gain * t + shift`` where it varies."""
    gain, shift, both = np.ones(a.size), np.zeros(a.size), (a.counts > 0) & (b.counts > 0)
    if both.any():
        mine, theirs = a.take(both), b.take(both)
        require(np.array_equal(mine.counts, theirs.counts) and np.array_equal(mine.columns, theirs.columns))
        gain[both] = theirs.values[theirs.starts] / mine.values[mine.starts]
        mine = mine.times(gain[both])
        require(close(mine.values, theirs.values).all())
        shift[both] = np.where(close(mine.offset, theirs.offset), 0.0, theirs.offset - mine.offset)
    if not b.counts[a.counts == 0].any():
        return a, gain, shift
    return Affine.stack([a, b]).take(np.arange(a.size) + a.size * (a.counts == 0)), gain, shift


def _first(space: Space, node: Any) -> Curve:
    return curve(space, space.affine(node.args[0]))


def _huber(space: Space, node: Any) -> Curve:
    M = numbers(node.M)
    require(M.size == 1 and M.item() > 0)
    M = M.item()
    return _first(space, node).inside(
        Pieces.shared([-M, M], (-M * M, -2 * M, 0), (0, 0, 1), (-M * M, 2 * M, 0))
    )


def _power(space: Space, node: Any) -> Curve:
    require(exponent(node) in (1, 2))
    return _first(space, node) if exponent(node) == 1 else _first(space, node).inside(SQUARE)


def _is_zero(node: Any) -> bool:
    return node.is_constant() and not numbers(node).any()


def _extreme(space: Space, node: Any) -> Curve:
    if (
        type(node) in PARTS
        and len(node.args) == 2
        and node.args[0].shape == node.shape
        and _is_zero(node.args[1])
    ):
        return _first(space, node).inside(PARTS[type(node)])
    stack, positions = operands(space, node)
    require(positions.shape[1] <= MOST_OPERANDS)
    curves = [curve(space, stack.take(column)) for column in positions.T]
    if isinstance(node, cp.maximum | cp.max):
        return _combine(Pieces.maximum, curves)
    return _combine(Pieces.maximum, [each.times(-1.0) for each in curves]).times(-1.0)


def _norm_of_one_entry(space: Space, node: Any) -> Curve:
    require(node.size == node.args[0].size)
    return _first(space, node).inside(ABS)


RULES: dict[type, Callable[[Space, Any], Curve]] = {
    **dict.fromkeys((cp.abs, cp.norm1), _norm_of_one_entry),
    **dict.fromkeys((cp.maximum, cp.minimum, cp.max, cp.min), _extreme),
    **dict.fromkeys(POWERS, _power),
    HuberAtom: _huber,
}

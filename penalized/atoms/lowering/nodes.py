"""One rule for each of cvxpy's nonlinear nodes: the terms of ``weights @ node``.

The weights have the sign that makes the sum convex. A rule that does not apply raises `NoRule`.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from math import log2
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.atoms.elementwise.huber import HuberAtom
from cvxpy.atoms.quad_form import QuadForm

from ...terms.affine import Affine
from ...terms.exclusive import squared_sums
from ...terms.fitted import q_norm
from ...terms.groups import group_norms
from ...terms.parts import Part
from ...terms.pieces import close
from ...terms.power import Power
from ...terms.ranked import Ranked
from ...terms.smooth import EXP, PSEUDO_HUBER, SOFTPLUS, Smooth
from ...terms.table import ABS, SQUARE, tabulate
from .curves import POSITIVE_PART, Wedge, curve, node_curve, operands, wedge
from .linear import Space, lanes, numbers, spread
from .quadratic import square_root
from .refusal import NORMS, POWERS, NoRule, exponent, require

MOST_TERMS = 1000  # from one node; a solver calls each in turn


class Weighed(NamedTuple):
    """``weights @ affine``, which is still to be lowered."""

    affine: Affine
    weights: np.ndarray


Found = list[Part | Weighed]


def _linear(space: Space, node: Any) -> Affine:
    affine = space.affine(node)
    require(space.is_linear(affine))
    return affine


def _table(space: Space, node: Any, weights: np.ndarray) -> Found:
    return [node_curve(space, node).part(weights)]


def _absolute(space: Space, node: Any, weights: np.ndarray) -> Found:
    inner = space.affine(node.args[0])
    weights = spread(node, weights) if isinstance(node, cp.norm1) else weights
    if not space.is_linear(inner) and node.args[0].is_nonneg():
        return [Weighed(inner, weights)]
    return [curve(space, inner).inside(ABS).part(weights)]


# Powers


def _is_even(q: float) -> bool:
    """Whether cvxpy takes ``t**q`` for ``abs(t)**q``. Other powers confine t to positive numbers."""
    return log2(q).is_integer()


def _power(space: Space, node: Any, weights: np.ndarray) -> Found:
    q, base = exponent(node), space.affine(node.args[0])
    require(q >= 1)
    return [Weighed(base, weights)] if q == 1 else _powers(space, base, q, weights, _is_even(q))


def _squares(space: Space, node: Any, weights: np.ndarray) -> Found:
    divisor = numbers(node.args[1]).item()
    require(divisor > 0)
    return _powers(space, space.affine(node.args[0]), 2.0, spread(node, weights) / divisor, True)


def _powers(space: Space, base: Affine, q: float, weights: np.ndarray, signed: bool) -> Found:
    """``weights @ abs(base)**q``. Unless ``signed``, the base must be seen not to be negative."""
    if q == 2 and signed:
        with suppress(NoRule):
            return [curve(space, base).inside(SQUARE).part(weights)]
        with suppress(NoRule):
            return _exclusive(space, base, weights)
    inner, entries = space.sole_source(base)
    if type(inner) in POWERS + NORMS and exponent(inner) > 1:
        require(not base.offset.any() and (signed or (base.values > 0).all()))
        weights = np.bincount(entries, weights * np.abs(base.values) ** q, inner.size)
        base, r = space.affine(inner.args[0]), exponent(inner)
        if type(inner) in POWERS:
            return _powers(space, base, q * r, weights, _is_even(r))
        require(r == q)
        return _powers(space, base, q, spread(inner, weights), True)
    left, right, argument = wedge(space, base)
    require(signed or min(left.min(), right.min()) >= 0)
    return [Part(Power(q, weights * np.abs(left) ** q, weights * np.abs(right) ** q), argument)]


def _exclusive(space: Space, base: Affine, weights: np.ndarray) -> Found:
    """``weights @ base**2``, if each row of the base is a sum of absolute values with positive factors."""
    require(base.values.size and base.values.min() > 0)
    require(not (space.linear_part(base).values.size or base.offset.any()))
    labels, gains, arguments = [], [], []
    for node, rows, entries, factors in space.nonlinear_parts(base):
        require(type(node) in (cp.abs, cp.norm1))
        positions = lanes(node)[entries]
        labels.append(np.repeat(rows, positions.shape[1]))
        gains.append(np.repeat(factors * np.sqrt(weights[rows]), positions.shape[1]))
        arguments.append(_magnitudes(wedge(space, space.affine(node.args[0]))).take(positions.ravel()))
    return [Part(squared_sums(np.concatenate(labels), np.concatenate(gains)), Affine.stack(arguments))]


def _quadratic_form(space: Space, node: Any, weights: np.ndarray) -> Found:
    factors, root = square_root(weights[0] * numbers(node.args[1], dense=False))
    return [Part(tabulate(SQUARE, factors), root.after(_linear(space, node.args[0])))]


# Norms and ranks


def _magnitudes(sides: Wedge) -> Affine:
    """A map whose entries are as large as those of a wedge, which must be symmetric."""
    require(close(np.abs(sides.left), np.abs(sides.right)).all())
    return sides.argument.times(np.abs(sides.right))


def _each_lane(positions: np.ndarray, weights: np.ndarray) -> list[tuple[np.ndarray, float]]:
    require(np.count_nonzero(weights) <= MOST_TERMS)
    return list(zip(positions[weights != 0], np.abs(weights[weights != 0]).tolist(), strict=True))


def _norm(space: Space, node: Any, weights: np.ndarray) -> Found:
    q, positions, inner = exponent(node), lanes(node), space.affine(node.args[0])
    require(q > 1)
    if q == 2 and space.is_linear(inner):
        return _two_norms(inner.take(positions.ravel()), weights)
    left, right, argument = sides = wedge(space, inner)
    if q == 2:
        with suppress(NoRule):
            return _two_norms(_magnitudes(sides).take(positions.ravel()), weights)
    return [
        Part(q_norm(Power(q, abs(left[lane]) ** q, abs(right[lane]) ** q)).times(weight), argument.take(lane))
        for lane, weight in _each_lane(positions, weights)
    ]


def _two_norms(entries: Affine, weights: np.ndarray) -> Found:
    """The norms of equally long stretches. One entry beside constants is the pseudo-Huber function."""
    count, length = len(weights), entries.size // len(weights)
    varies = entries.counts > 0
    if length > 1 and not varies.all() and (varies.reshape(count, length).sum(axis=1) == 1).all():
        floor = np.hypot.reduce((entries.offset * ~varies).reshape(count, length), axis=1)
        if floor.all():
            smooth = Part(Smooth(PSEUDO_HUBER, weights * floor), entries.take(varies).times(1 / floor))
            return [smooth, Weighed(Affine.constant(floor), weights)]
    return [Part(group_norms(np.full(count, length), weights), entries)]


def ranked(
    space: Space, inner: Affine, positions: np.ndarray, weights: np.ndarray, ranks: np.ndarray
) -> Found:
    """For each row of positions, ``ranks @ (the entries there, largest first)``."""
    if absolute := not space.is_linear(inner):
        sides = wedge(space, inner)
        require(min(sides.left.min(), sides.right.min(), ranks.min()) >= 0)
        inner = _magnitudes(sides)
    return [Part(Ranked(w * ranks, absolute), inner.take(lane)) for lane, w in _each_lane(positions, weights)]


def largest(count: float, positions: np.ndarray) -> np.ndarray:
    """The weights by rank that add up this many of the largest entries."""
    return np.clip(float(count) - np.arange(positions.shape[1]), 0.0, 1.0)


def _largest_magnitude(space: Space, node: Any, weights: np.ndarray) -> Found:
    inner, positions = _magnitudes(wedge(space, space.affine(node.args[0]))), lanes(node)
    ranks = largest(1, positions)
    return [Part(Ranked(w * ranks), inner.take(lane)) for lane, w in _each_lane(positions, weights)]


def _sum_largest(space: Space, node: Any, weights: np.ndarray) -> Found:
    positions = lanes(node)
    require(node.k <= positions.shape[1])  # beyond that cvxpy's value and its conic form disagree
    return ranked(space, space.affine(node.args[0]), positions, weights, largest(node.k, positions))


def _dot_sorted(space: Space, node: Any, weights: np.ndarray) -> Found:
    given = numbers(node.args[1]).ravel()
    ranks = np.sort(np.pad(given, (0, node.args[0].size - len(given))))[::-1]
    return ranked(space, space.affine(node.args[0]), lanes(node), weights, ranks)


def _extreme(space: Space, node: Any, weights: np.ndarray) -> Found:
    with suppress(NoRule):
        return _table(space, node, weights)
    stack, positions = operands(space, node)
    if isinstance(node, cp.minimum | cp.min):
        stack, weights = stack.times(-1.0), -weights
    if positions.shape[1] == 1:
        return [Weighed(stack.take(positions[:, 0]), weights)]
    if positions.shape[1] == 2 and space.is_linear(stack):
        lead, other = _lead(stack, positions)
        return [Part(tabulate(POSITIVE_PART, weights), lead), Weighed(other, weights)]
    return ranked(space, stack, positions, weights, largest(1, positions))


def _lead(stack: Affine, pairs: np.ndarray) -> tuple[Affine, Affine]:
    """``a - b`` and b, for each pair of rows."""
    a, b = map(stack.take, pairs.T)
    return Affine.total([a, b.times(-1.0)]), b


# Smooth functions


def _smooth(shape: int) -> Callable[[Space, Any, np.ndarray], Found]:
    return lambda space, node, weights: [Part(Smooth(shape, weights), _linear(space, node.args[0]))]


def _log_sum_exp(space: Space, node: Any, weights: np.ndarray) -> Found:
    positions = lanes(node)
    require(positions.shape[1] == 2)
    lead, other = _lead(_linear(space, node.args[0]), positions)
    return [Part(Smooth(SOFTPLUS, weights), lead), Weighed(other, weights)]


# By exact type, since a subclass may mean something else.
RULES: dict[type, Callable[[Space, Any, np.ndarray], Found]] = {
    **dict.fromkeys((cp.abs, cp.norm1), _absolute),
    **dict.fromkeys((cp.maximum, cp.minimum, cp.max, cp.min), _extreme),
    **dict.fromkeys(POWERS, _power),
    **dict.fromkeys(NORMS, _norm),
    HuberAtom: _table,
    cp.quad_over_lin: _squares,
    QuadForm: _quadratic_form,
    cp.norm_inf: _largest_magnitude,
    cp.sum_largest: _sum_largest,
    cp.dotsort: _dot_sorted,
    cp.logistic: _smooth(SOFTPLUS),
    cp.exp: _smooth(EXP),
    cp.log_sum_exp: _log_sum_exp,
}

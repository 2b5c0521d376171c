"""The walk from the root of an expression down to its terms."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ...terms import Terms
from ...terms.affine import Affine
from ...terms.parts import Part
from ...terms.pieces import close
from ...terms.rules import rewrite
from ...terms.smooth import LOG_COSH, SOFTPLUS, Smooth
from ...terms.table import tabulate
from .constraints import bounds_of, boxes, space_of
from .curves import IDENTITY
from .levels import eliminate_level
from .linear import Space
from .nodes import RULES, Found, Weighed
from .refusal import NoRule, refusal, require


def lower_expression(value: Any, constraints: Sequence[Any], z: Any, scale: float = 1.0) -> Terms:
    """``scale * f(z / scale)``, where f is the least value, under the constraints, over other variables."""
    space, bounds = space_of(z, [value, *constraints])
    if scale != 1:
        space.substitute(z, space.affine(z).times(1 / scale))
    try:
        total, found = _eliminate_levels(space, space.affine(value).times(scale), constraints)
        items = list(_walk(space, [*found, Weighed(total, np.ones(1))]))
    except NoRule:
        raise refusal(value) from None
    linear = [item for item in items if isinstance(item, Affine)]
    parts, total = _find_log_cosh([item for item in items if isinstance(item, Part)], linear)
    if total.values.size:
        parts.append(Part(tabulate(IDENTITY, np.ones(len(total.values))), _one_by_one(total)))
    parts, auxiliaries = _close_gaps([*parts, *boxes(space, constraints), *bounds], z.size, space.width)
    return rewrite(parts, total.offset[0], z.size, auxiliaries)


def _eliminate_levels(space: Space, total: Affine, constraints: Sequence[Any]) -> tuple[Affine, Found]:
    found: Found = []
    constrained = {id(variable) for constraint in constraints for variable in constraint.variables()}
    for variable in space.variables[1:]:
        if variable.size == 1 and id(variable) not in constrained and bounds_of(variable) is None:
            with suppress(NoRule):
                total, terms = eliminate_level(space, total, variable)
                found += terms
    return total, found


def _close_gaps(parts: list[Part], size: int, width: int) -> tuple[list[Part], int]:
    """The parts without the auxiliaries that none of them reads, and how many are left."""
    if width == size:
        return parts, 0
    used = np.arange(width) < size
    for part in parts:
        used[part.argument.columns] = True
    places = np.cumsum(used) - 1
    return [Part(f, replace(a, columns=places[a.columns])) for f, a in parts], int(used[size:].sum())


def _walk(space: Space, found: Found) -> Iterator[Any]:
    """Finish lowering: the terms, each a `Part`, and the linear parts, each an `Affine` of one row."""
    for item in found:
        yield from _split(space, item) if isinstance(item, Weighed) else [item]


def _split(space: Space, weighed: Weighed) -> Iterator[Any]:
    total = _total(*weighed)
    yield space.linear_part(total)
    for node, _, entries, factors in space.nonlinear_parts(total):
        weights = np.bincount(entries, factors, node.size)
        try:
            require(type(node) in RULES and _is_convex(node, factors))
            yield from _walk(space, RULES[type(node)](space, node, weights))
        except NoRule:
            raise refusal(node) from None


def _is_convex(node: Any, factors: np.ndarray) -> bool:
    return (factors.min() > 0 and node.is_atom_convex()) or (factors.max() < 0 and node.is_atom_concave())


def _total(affine: Affine, weights: np.ndarray) -> Affine:
    return affine.times(weights).summed(np.zeros(affine.size, np.int64), 1)


def _one_by_one(row: Affine) -> Affine:
    return Affine.picks(row.columns).times(row.values)


def _find_log_cosh(parts: list[Part], linear: list[Affine]) -> tuple[list[Part], Affine]:
    """Write softplus(t) as ``log(cosh(t / 2)) + t / 2 + log(2)`` if that cancels the linear part.

    Returns the parts, and the sum of the linear ones.
    """
    total, even, halves = Affine.total(linear), list(parts), []
    for k, (function, argument) in enumerate(parts):
        if isinstance(function, Smooth) and function.shape == SOFTPLUS:
            even[k] = Part(Smooth(LOG_COSH, function.weights), argument.times(0.5))
            halves.append(_total(even[k].argument.shifted(np.log(2)), function.weights))
    if not halves:
        return parts, total
    both, width = Affine.stack([total, *halves]), max(half.columns.max(initial=0) for half in halves) + 1
    gains, losses = (np.bincount(both.columns, np.maximum(s * both.values, 0.0), width) for s in (1, -1))
    if not close(gains, losses).all():
        return parts, total
    return even, Affine.constant(both.offset.sum(keepdims=True))

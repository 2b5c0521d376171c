"""Linear constraints, and the bounds of auxiliary variables, as boxes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality, Inequality, NonNeg, NonPos, Zero

from ...terms import Terms
from ...terms.affine import Affine
from ...terms.box import Box
from ...terms.parts import Part, assemble
from ..captured import COMPILING
from ..checks import checked_constraints
from . import Unlowered
from .linear import Space, lanes
from .refusal import NoRule, describe, require

# Each constraint says that ``sign * expr`` is 0, or at most 0. cvxpy's dual multiplies that.
SIGNS: dict[type, float] = {Equality: 1.0, Zero: 1.0, Inequality: 1.0, NonPos: 1.0, NonNeg: -1.0}
EQUALITIES = (Equality, Zero)


def lower(function: Callable[[Any], Any], p: int) -> Terms:
    with COMPILING:
        coef = cp.Variable(p, name="coef")
        constraints = checked_constraints(function, coef)
        space, bounds = space_of(coef, constraints)
        return assemble([*boxes(space, constraints), *bounds], 0.0, p, space.width - p)


def duals(function: Callable[[Any], Any], p: int, multipliers: Sequence[np.ndarray]) -> list[np.ndarray]:
    with COMPILING:
        constraints = checked_constraints(function, cp.Variable(p, name="coef"))
    # An entry that stands for several rows, or for two sides, has the total of their multipliers.
    return [
        (v if isinstance(c, EQUALITIES) else np.abs(v)).reshape(*c.shape, -1).sum(axis=-1)
        for c, v in zip(constraints, multipliers, strict=False)
    ]


def space_of(z: Any, trees: Sequence[Any]) -> tuple[Space, list[Part]]:
    """The space of z and then of the trees' other variables, and the bounds that those were given."""
    others = {id(v): v for tree in trees for v in tree.variables() if v is not z}
    space = Space([z, *others.values()])
    return space, [Part(box, space.affine(v)) for v in others.values() if (box := bounds_of(v))]


def bounds_of(variable: Any) -> Box | None:
    given = {
        name: value for name, value in variable.attributes.items() if value is not None and value is not False
    }
    if strange := given.keys() - {"nonneg", "nonpos", "bounds"}:
        raise Unlowered(f"a variable that is {min(strange)} has no native form")
    if not given:
        return None
    ends = given.get("bounds", (None, None))
    lower, upper = (
        np.full(variable.shape, default if end is None else getattr(end, "value", end), dtype=float).ravel()
        for end, default in zip(ends, (-np.inf, np.inf), strict=True)
    )
    lower = np.maximum(lower, 0.0) if given.get("nonneg") else lower
    upper = np.minimum(upper, 0.0) if given.get("nonpos") else upper
    if not (lower <= upper).all():  # or a bound has no value
        raise Unlowered("a variable has bounds that no value meets")
    return Box(lower, upper)


def boxes(space: Space, constraints: Sequence[Any]) -> Iterator[Part]:
    """One part for each constraint. Its rows follow the constraint's entries."""
    for k, constraint in enumerate(constraints):
        try:
            require(type(constraint) in SIGNS)
            yield _box(space, constraint)
        except NoRule:
            on = describe(constraint.expr) if type(constraint) in SIGNS else "..."
            what = f"a {type(constraint).__name__} cone" if on == "..." else f"on {on}"
            raise Unlowered(f"constraint {k}, {what}, is not linear") from None


def _box(space: Space, constraint: Any) -> Part:
    rows, limit = _sides(space, constraint)
    if isinstance(constraint, EQUALITIES):
        require(space.is_linear(rows) and np.isfinite(limit).all())
        return Part(Box(limit, limit.copy()), rows)
    rows, two_sided = _expand(space, rows)
    upper = np.repeat(limit, rows.size // len(limit))
    lower = -upper if two_sided else np.full(rows.size, -np.inf)
    require(((lower <= upper) & (upper > -np.inf)).all())
    return Part(Box(lower - rows.offset, upper - rows.offset), rows.shifted(-rows.offset))


def _sides(space: Space, constraint: Any) -> tuple[Affine, np.ndarray]:
    """The constraint as rows with no offset, and their limits. Only these may be infinite."""
    rows, limit = [Affine.constant(np.zeros(constraint.size))], np.zeros(constraint.shape)
    for side, sign in zip(constraint.args, SIGNS[type(constraint)] * np.array([1, -1]), strict=False):
        if side.is_constant() and isinstance(side.value, np.ndarray) and not side.is_complex():
            limit = limit - sign * side.value
        else:
            rows.append(space.affine(side, constraint.shape).times(sign))
    total = Affine.total(rows)
    return total.shifted(-total.offset), limit.ravel() - total.offset


def _expand(space: Space, rows: Affine) -> tuple[Affine, bool]:
    """The linear rows, equally many for each, that each row is the largest of; and whether in size."""
    if space.is_linear(rows):
        return rows, False
    node, entries = space.sole_source(rows)
    require(type(node) in (cp.abs, cp.norm_inf, cp.max, cp.min))
    require(((rows.values < 0) == isinstance(node, cp.min)).all())
    positions = entries[:, None] if isinstance(node, cp.abs) else lanes(node)[entries]
    inner = (
        space.affine(node.args[0]).take(positions.ravel()).times(np.repeat(rows.values, positions.shape[1]))
    )
    require(not rows.offset.any())
    if isinstance(node, cp.max | cp.min):
        return _expand(space, inner)
    require(space.is_linear(inner))
    return inner, True

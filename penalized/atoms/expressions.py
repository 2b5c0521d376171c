"""Atoms known only by a cvxpy expression: weighting it, evaluating it, and giving it a scale."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.optimize import minimize_scalar

from ..terms import Terms
from .auxiliary import Least
from .base import Atom, Form
from .checks import checked_form
from .parameters import repeat_entries
from .separable import Separable, separate
from .standard import membership, standard_form


def _evaluate(expression: Any, variable: Any, z: np.ndarray) -> Any:
    variable.save_value(z)
    with np.errstate(all="ignore"):
        return expression.value


def _substitute(form: Form, variable: Any, value: Any) -> Form:
    first, *rest = (tree.tree_copy({id(variable): value}) for tree in (form.value, *form.constraints))
    return Form(first, rest)


def _repeats_like_a_sum(atom: Atom, parts: Separable) -> bool:
    """Whether weights on the terms act as repeats. They do not for a mean, which looks like a sum."""
    for size in {3, parts.size + 1} - {parts.size}:
        z = cp.Variable(size)
        try:
            value = checked_form(atom, z).value
        except ValueError:  # written for one length, so there is nothing to compare with
            continue
        other = separate(value, z)
        if other is None or not parts.matches(other):
            return False
    return True


class Function:
    """An atom's expression, weights included, on a variable of its own. For one thread at a time."""

    def __init__(self, atom: Atom, weights: np.ndarray) -> None:
        self.atom, self.weights = atom, weights
        self.variable = cp.Variable(len(weights), name="z")
        self.expression, self.constraints, _ = self._weighted()
        self.cost = atom.scale_cost * float(weights.sum())
        if atom.fitted and self.cost > 0 and self._unbounded():
            raise ValueError(
                f"The fitted scale of {atom!r} grows without bound, since f(0) <= -scale_cost per entry. "
                "Add a constant so that f(0) = 0."
            )

    @cached_property
    def _least(self) -> Least | None:
        """What evaluates the function, if that takes a solver."""
        if not self.constraints and all(v is self.variable for v in self.expression.variables()):
            return None
        fixed = None if self.atom.fitted else float(self.atom.scale)
        return Least(Form(self.expression, self.constraints), self.variable, fixed, self.cost)

    def _unbounded(self) -> bool:
        zero = np.zeros(len(self.weights))
        return self._least.solve(zero)[1] == -np.inf if self._least else self.at(zero, 1.0) <= 0

    def _weighted(self) -> Form:
        atom, weights, z = self.atom, self.weights, self.variable
        form = checked_form(atom, z)
        if (weights == 1).all():
            return form
        if not weights.any():
            return Form(cp.Constant(0.0), [])
        parts = None if form.constraints else separate(form.value, z)
        if parts is not None and _repeats_like_a_sum(atom, parts):
            return Form(parts.weighted(weights), [])
        if (entries := repeat_entries(weights)) is None:
            raise ValueError(
                f"{atom!r} is not a sum over entries, so its weights must be small integers, which repeat "
                "entries. Write it as cp.sum(...) of an entrywise expression, or put the weights inside it."
            )
        longer = cp.Variable(len(entries))
        return _substitute(checked_form(atom, longer), longer, z[entries])

    def is_sum(self) -> bool:
        """Whether the expression is seen to be a sum over entries."""
        return not self.constraints and separate(self.expression, self.variable) is not None

    def lower(self) -> Terms:
        from .lowering.scales import fit_scale
        from .lowering.walk import lower_expression

        if not self.atom.fitted:
            return lower_expression(self.expression, self.constraints, self.variable, float(self.atom.scale))
        terms = lower_expression(self.expression, self.constraints, self.variable)
        return fit_scale(terms, self.cost, self.expression)

    def at(self, z: np.ndarray, scale: float) -> float:
        """The value at a positive scale, with its cost if it is fitted."""
        value = np.asarray(_evaluate(self.expression, self.variable, z / scale), dtype=float).item()
        return np.inf if np.isnan(value) else scale * (value + self.cost * self.atom.fitted)

    def value(self, z: np.ndarray, scale: float | None) -> float:
        if self._least:
            return self._least.solve(z)[1]
        if not self.atom.fitted:
            return self.at(z, float(self.atom.scale))
        return self.at(z, scale) if scale else self._search(z)[1]

    def best_scale(self, z: np.ndarray) -> float:
        return (self._least.solve(z) if self._least else self._search(z))[0]

    def _search(self, z: np.ndarray) -> tuple[float, float]:
        sizes = np.abs(z[(z != 0) & (self.weights > 0)])
        return _minimise(lambda s: self.at(z, s), float(np.median(sizes))) if sizes.size else (0.0, 0.0)

    def perspective(self, z: Any, scale: Any) -> Form:
        """``scale * f(z / scale)``, where the scale is a number or a variable."""
        if isinstance(scale, float):
            inner = z if scale == 1 else z / scale
            form = _substitute(Form(self.expression, self.constraints), self.variable, inner)
            return form._replace(value=scale * form.value)
        # A conic program for f becomes one for its perspective when every constant is multiplied by the
        # scale. cp.perspective has the same aim, but merges batches of cones and so changes the function.
        _, c, offset, A, b, cones = standard_form(
            self.expression, self.constraints, [self.variable], quadratic=False
        )
        x = cp.hstack([z, cp.Variable(len(c) - z.size)]) if len(c) > z.size else z
        return Form(c @ x + offset * scale, membership(b * scale - A @ x, cones))


def _minimise(function: Callable[[float], float], start: float) -> tuple[float, float]:
    """The least point and value of a convex function on s > 0; the point is 0 if the infimum is there."""
    scale, value = start, function(start)
    for factor in (4.0, 0.25):
        for _ in range(200):
            trial = function(scale * factor)
            if not (trial < value - 1e-15 * abs(trial) or (value == np.inf and factor > 1)):
                break
            scale, value = scale * factor, trial
    if value == np.inf:
        return np.nan, value
    with np.errstate(invalid="ignore"):
        found = minimize_scalar(
            lambda t: function(scale * t), bounds=(0.25, 4), method="bounded", options={"xatol": 1e-10}
        )
    if found.fun < value:
        scale, value = scale * float(found.x), float(found.fun)
    limit = function(scale * 1e-12)
    return (0.0, min(limit, value)) if limit <= value + 1e-14 * abs(value) else (scale, value)

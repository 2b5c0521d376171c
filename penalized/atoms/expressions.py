"""Atoms known only by a cvxpy expression: checking it, weighting it, and giving it a scale."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.optimize import minimize_scalar

from .base import Atom, Form
from .captured import call
from .separable import Separable, separate
from .standard import membership, standard_form


def checked_expression(atom: Atom, z: Any) -> Any:
    """``atom.expression(z)``, if it is a scalar, convex function of the variable z alone.

    Parameters are replaced by their values.
    """
    try:
        value = call(atom.expression, z)
    except NotImplementedError:
        raise
    except Exception as error:
        reason = str(error).strip().partition("\n")[0][:120]
        raise ValueError(
            f"{atom!r} failed on a cvxpy vector of {z.size} entries ({type(error).__name__}: {reason}). "
            "Write it with cvxpy's functions, not NumPy's, and give per-entry weights as weights=."
        ) from error
    if not isinstance(value, cp.Expression):
        raise ValueError(f"{atom!r} must return a cvxpy expression, not a {type(value).__name__}.")
    if value.size != 1 or value.is_complex():
        raise ValueError(f"{atom!r} must return a real scalar, not shape {value.shape}. Wrap it in cp.sum.")
    if not value.is_convex():
        raise ValueError(
            f"{atom!r} is not convex by cvxpy's DCP rules, which find it {value.curvature.lower()}. "
            "Build it from convex atoms, such as cp.norm(v) in place of cp.sqrt(cp.sum_squares(v))."
        )
    if any(v is not z for v in value.variables()) or value.parameters():
        raise ValueError(
            f"{atom!r} must depend on its argument alone, not on other variables or unset parameters."
        )
    return value if value.ndim == 0 else cp.sum(value)


def _evaluate(expression: Any, variable: Any, z: np.ndarray) -> Any:
    variable.save_value(z)
    with np.errstate(all="ignore"):
        return expression.value


def _repeats_like_a_sum(atom: Atom, parts: Separable) -> bool:
    """Whether weights on the terms act as repeats. They do not for a mean, which looks like a sum."""
    for size in {3, parts.size + 1} - {parts.size}:
        z = cp.Variable(size)
        try:
            value = checked_expression(atom, z)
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
        self.variable = cp.Variable(len(weights))
        self.expression = self._weighted()
        self.cost = atom.scale_cost * float(weights.sum())
        if atom.fitted and self.cost > 0 and self.at(np.zeros(len(weights)), 1.0) <= 0:
            raise ValueError(
                f"The fitted scale of {atom!r} grows without bound, since f(0) <= -scale_cost per entry. "
                "Add a constant so that f(0) = 0."
            )

    def _weighted(self) -> Any:
        atom, weights, z = self.atom, self.weights, self.variable
        value = checked_expression(atom, z)
        if (weights == 1).all():
            return value
        if not weights.any():
            return cp.Constant(0.0)
        parts = separate(value, z)
        if parts is not None and _repeats_like_a_sum(atom, parts):
            return parts.weighted(weights)
        if (weights % 1).any() or weights.sum() > max(1e6, 100 * z.size):
            raise ValueError(
                f"{atom!r} is not a sum over entries, so its weights must be small integers, which repeat "
                "entries. Write it as cp.sum(...) of an entrywise expression, or put the weights inside it."
            )
        longer = cp.Variable(int(weights.sum()))
        repeated = z[np.repeat(np.arange(z.size), weights.astype(int))]
        return checked_expression(atom, longer).tree_copy({id(longer): repeated})

    def is_sum(self) -> bool:
        """Whether the expression is seen to be a sum over entries."""
        return separate(self.expression, self.variable) is not None

    def at(self, z: np.ndarray, scale: float) -> float:
        """The value at a positive scale, with its cost if it is fitted."""
        value = np.asarray(_evaluate(self.expression, self.variable, z / scale), dtype=float).item()
        return np.inf if np.isnan(value) else scale * (value + self.cost * self.atom.fitted)

    def value(self, z: np.ndarray, scale: float | None) -> float:
        if not self.atom.fitted:
            return self.at(z, float(self.atom.scale))
        return self.at(z, scale) if scale else self._search(z)[1]

    def best_scale(self, z: np.ndarray) -> float:
        return self._search(z)[0]

    def _search(self, z: np.ndarray) -> tuple[float, float]:
        sizes = np.abs(z[(z != 0) & (self.weights > 0)])
        return _minimise(lambda s: self.at(z, s), float(np.median(sizes))) if sizes.size else (0.0, 0.0)

    def perspective(self, z: Any, scale: Any) -> Form:
        """``scale * f(z / scale)``, where the scale is a number or a variable."""
        if isinstance(scale, float):
            inner = z if scale == 1 else z / scale
            return Form(scale * self.expression.tree_copy({id(self.variable): inner}), [])
        # A conic program for f becomes one for its perspective when every constant is multiplied by the
        # scale. cp.perspective has the same aim, but merges batches of cones and so changes the function.
        _, c, offset, A, b, cones = standard_form(self.expression, [], [self.variable], quadratic=False)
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

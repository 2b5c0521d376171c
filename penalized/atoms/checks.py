"""Calling a user's cvxpy function, and refusing what is not a convex program."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import cvxpy as cp
from cvxpy.atoms.affine.add_expr import AddExpression

from .base import Atom, Form
from .captured import call, unset_parameters
from .lowering.loops import vectorised


def checked_form(atom: Atom, z: Any) -> Form:
    """``atom.expression(z)``, if it is a scalar, convex function of z and of variables that it makes.

    Parameters are replaced by their values.
    """
    raw = []  # the result before `call` renews it, with the very variables that the function used

    def recorded(z: Any) -> Any:
        raw.append(atom.expression(z))
        return raw[0]

    try:
        given = call(recorded, z)
    except NotImplementedError:
        raise
    except Exception as error:
        reason = str(error).strip().partition("\n")[0][:120]
        raise ValueError(
            f"{atom!r} failed on a cvxpy vector of {z.size} entries ({type(error).__name__}: {reason}). "
            "Write it with cvxpy's functions, not NumPy's, and give per-entry weights as weights=."
        ) from error
    value, constraints = given if isinstance(given, list) and len(given) == 2 else (given, [])
    _check_value(atom, value)
    try:
        constraints = _check_each(constraints)
    except ValueError as error:
        raise ValueError(f"In {atom!r}: {error}") from None
    if others := [v for tree in (value, *constraints) for v in tree.variables() if v is not z]:
        if _has_integers(others):
            raise ValueError(f"{atom!r} is not convex, since it has integer variables.")
        _refuse_outside_variables(atom, z, raw[0])
    return Form(value if value.ndim == 0 else cp.sum(value), constraints)


def _check_value(atom: Atom, value: Any) -> None:
    if not isinstance(value, cp.Expression):
        raise ValueError(
            f"{atom!r} must return a cvxpy expression, or one and a list of constraints, not a "
            f"{type(value).__name__}."
        )
    if value.size != 1 or value.is_complex():
        raise ValueError(f"{atom!r} must return a real scalar, not shape {value.shape}. Wrap it in cp.sum.")
    if unset_parameters(value):
        raise ValueError(f"{atom!r} must not depend on unset parameters. Give each Parameter a value.")
    # cvxpy takes as long to judge a Python sum of many groups as to build it.
    summands = [part for _, part in vectorised(value.args)] if type(value) is AddExpression else [value]
    if not (all(part.is_convex() for part in summands) or value.is_convex()):
        raise ValueError(
            f"{atom!r} is not convex by cvxpy's DCP rules, which find it {value.curvature.lower()}. "
            "Build it from convex atoms, such as cp.norm(v) in place of cp.sqrt(cp.sum_squares(v))."
        )


def _refuse_outside_variables(atom: Atom, z: Any, first: Any) -> None:
    """A variable that two calls share may be in a constraint or another atom too, so it is not ours."""
    if (_variables(first) & _variables(atom.expression(z))) - {id(z)}:
        raise ValueError(
            f"{atom!r} must depend on its argument alone, not on a variable from outside the function. "
            "To minimise over a variable, make it inside the function."
        )


def _variables(trees: Any) -> set[int]:
    """The addresses of the variables in some trees. cvxpy's own list trusts ids, which may collide."""
    seen, pending = {}, [trees]
    while pending:
        if id(node := pending.pop()) not in seen:
            seen[id(node)] = node
            pending += node if isinstance(node, list | tuple) else getattr(node, "args", [])
    return {address for address, node in seen.items() if isinstance(node, cp.Variable)}


def checked_constraints(function: Callable[[Any], Any], coef: Any) -> list[Any]:
    """The result of a ``constraints`` function at ``coef``, with Parameters replaced by their values."""
    return _check_each(call(function, coef))


def _check_each(given: Any) -> list[Any]:
    constraints = list(given) if isinstance(given, list | tuple) else [given]
    for k, constraint in enumerate(constraints):
        if not isinstance(constraint, cp.Constraint):
            raise ValueError(
                f"constraints must return cvxpy constraints, such as [cp.sum(coef) == 1]; item {k} is a "
                f"{type(constraint).__name__}."
            )
        if unset := unset_parameters(constraint):
            raise ValueError(
                f"Constraint {k} uses the Parameter {unset[0].name()}, which has no value. Set one."
            )
        if not constraint.is_dcp() or _has_integers(constraint.variables()):
            raise ValueError(
                f"Constraint {k} is not convex by cvxpy's DCP rules. Use convex <= concave, or "
                "affine == affine, with no integer variables."
            )
    return constraints


def _has_integers(variables: list[Any]) -> bool:
    return any(v.attributes["boolean"] or v.attributes["integer"] for v in variables)

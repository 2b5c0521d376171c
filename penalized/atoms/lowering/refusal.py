"""Saying which part of an expression has no rule."""

from __future__ import annotations

from typing import Any

import cvxpy as cp
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.elementwise.power import Power, PowerApprox
from cvxpy.atoms.pnorm import Pnorm, PnormApprox

from . import Unlowered

POWERS, NORMS = (Power, PowerApprox), (Pnorm, PnormApprox)
NAMES = {"PowerApprox": "power", "Power": "power", "PnormApprox": "norm", "Pnorm": "norm"}
NAMES |= {"HuberAtom": "huber", "HuberPerspectiveAtom": "huber", "QuadForm": "quad_form"}


class NoRule(Exception):
    """A pattern does not match. Whoever catches this tries another, or raises `refusal`."""


def require(condition: Any) -> None:
    if not condition:
        raise NoRule


def refusal(node: Any) -> Unlowered:
    return Unlowered(f"{describe(node)} has no native form")


def describe(node: Any, depth: int = 3) -> str:
    """An expression's nonlinear skeleton, such as ``power(norm1(z), 2)``. It shows no arrays."""
    if isinstance(node, cp.Variable):
        return node.name() if node.name() in ("z", "coef") else "variable"
    if not hasattr(node, "is_constant") or node.is_constant() or depth == 0:
        return "..."
    if isinstance(node, AffAtom):
        inner = next((arg for arg in node.args if not arg.is_affine()), None)
        return "..." if inner is None else describe(inner, depth)
    shown = [describe(arg, depth - 1) for arg in node.args[:2]]
    name = NAMES.get(type(node).__name__, type(node).__name__)
    if name in ("power", "norm"):
        shown.append(f"{exponent(node):g}")
    return f"{name}({', '.join(shown)})"


def exponent(node: Any) -> float:
    """The exponent that the user wrote, which cvxpy may have rounded to a fraction."""
    return float(node.original_p if isinstance(node, Pnorm) else node.p.value)
